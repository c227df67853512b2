# shellcheck shell=bash disable=SC2016,SC2154

need_node

step "A 32-bit system is refused (dpkg is made to say armhf)"
old=$(release)
printf '#!/bin/sh\necho armhf\n' | install /dev/stdin "$root/usr/sbin/dpkg"
fails 'armhf.*64-bit' inside "$INSTALL"
rm "$root/usr/sbin/dpkg"
[[ $(release) == "$old" ]]

step "The dashboard on https"
inside install -D -m 644 -t /etc/systemd/system/fermwatch-dashboard.service.d \
    /opt/fermwatch/current/deploy/systemd/dashboard-https.conf
inside sh -c 'systemctl daemon-reload && systemctl restart fermwatch-dashboard'
page https://localhost:8443/

step "A bad config fails the reload, and stops a restart without a loop"
pid=$(property MainPID)
echo 'colour = "red"' >>"$root$CONFIG"
fails . inside systemctl reload fermwatch
[[ $(property MainPID) == "$pid" ]]
fails 'no way back' online "$INSTALL"
fails 'old version was not touched' online "$INSTALL" --no-backup
[[ $(property MainPID) == "$pid" ]]
fails . inside systemctl restart fermwatch
[[ $(property SubState) == failed && $(property ExecMainStatus) == 2 ]]
cp "$work/config" "$root$CONFIG"
inside systemctl start fermwatch

# Freezes the daemon while a GPIO line is high, and wants the line low again in time.
freeze() { # LINE SECONDS
    local pid began line=$root/var/lib/fermwatch/line-$1
    eventually grep -q 1 "$line"
    pid=$(property MainPID) began=$SECONDS
    inside kill -STOP "$pid"
    eventually grep -q 0 "$line"
    echo "Line $1 was low after $((SECONDS - began)) s"
    ((SECONDS - began <= $2))
    eventually restarted "$pid"
}
add_output() { # LINE...
    printf '%s\n' "$@" | cat "$work/config" - >"$root$CONFIG"
    inside systemctl reload fermwatch
}

step "The watchdog replaces a frozen daemon, and its heater and its pump go off"
site=$(echo "$root$(release)"/lib/*/site-packages)
cp "$here/install/gpio_in_files.py" "$site/"
echo 'import gpio_in_files' >"$site/gpio_in_files.pth"
inside systemctl restart fermwatch
inside systemd-run --quiet --unit probes --uid fermwatch /opt/fermwatch/current/bin/python -c '
import pathlib, signal
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
ports = pathlib.Path("/var/lib/fermwatch/ports")
with EzoRtdEmulator(ports / "cold", lambda: 10.0), EzoPhEmulator(ports / "sour", lambda: 4.0):
    signal.pause()'
add_output '[vessels.r1]' \
    'instruments = [{ driver = "ezo-rtd", port = "/var/lib/fermwatch/ports/cold", every = "2s" }]' \
    'outputs.heater = { driver = "gpio", line = 4, min_off = "0s" }' \
    'control.temperature = { set_point = 20, up = "heater" }'
freeze 4 80
add_output '[vessels.r1]' \
    'instruments = [{ driver = "ezo-ph", port = "/var/lib/fermwatch/ports/sour", every = "2s" }]' \
    'outputs.base = { driver = "gpio", line = 5, flow = 6, dose = 1, max_per_hour = 9, max_per_batch = 9 }' \
    'control.ph = { set_point = 5, up = "base", mixing = "1s" }'
freeze 5 20
cp "$work/config" "$root$CONFIG"
inside systemctl reload fermwatch
inside systemctl stop probes
rm "$site"/gpio_in_files.*
shows 'Watchdog timeout' journalctl --unit fermwatch
shows '^2$' systemctl show -P NRestarts fermwatch
shows '^0$' systemctl show -P NRestarts fermwatch-notify

step "Reboot"
halt
boot "$root"
emulate
data_is_kept
shows '^running' systemctl is-system-running --wait
[[ $(inside journalctl) != *"$(<"$root/etc/fermwatch/mqtt.password")"* ]]

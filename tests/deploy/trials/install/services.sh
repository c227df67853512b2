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

step "The watchdog replaces a frozen daemon"
pid=$(property MainPID)
inside kill -STOP "$pid"
eventually restarted "$pid"
shows 'Watchdog timeout' journalctl --unit fermwatch
shows '^0$' systemctl show -P NRestarts fermwatch-notify

step "Reboot"
halt
boot "$root"
emulate
data_is_kept
shows '^running' systemctl is-system-running --wait
[[ $(inside journalctl) != *"$(<"$root/etc/fermwatch/mqtt.password")"* ]]

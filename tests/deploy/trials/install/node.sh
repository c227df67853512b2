# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# What the parts of the trial share.

INSTALL=/root/fermwatch/deploy/install.sh CONFIG=/etc/fermwatch/fermwatch.toml
PACKAGE=$root/root/fermwatch/firmware_host/fermwatch

step() { echo "--- [$SECONDS s] $*"; }
shows() { # PATTERN COMMAND...
    local said
    said=$(inside "${@:2}" 2>&1) || true
    grep -qE -- "$1" <<<"$said" || { echo "No '$1' from ${*:2}: $said" >&2 && return 1; }
}
fails() { # PATTERN RUNNER COMMAND...
    local said
    if said=$("${@:2}" 2>&1); then echo "This should have failed: ${*:2}" >&2 && return 1; fi
    grep -qE -- "$1" <<<"$said" || { echo "No '$1' from ${*:2}: $said" >&2 && return 1; }
}
property() { inside systemctl show -P "$1" fermwatch; }
release() { inside readlink /opt/fermwatch/current; }
restarted() { [[ $(property MainPID) != "$1" && $(property ActiveState) == active ]]; }
change_source() { # FILE LINE
    git -C "$root/root/fermwatch" checkout -q .
    echo "$2" >>"$PACKAGE/$1"
}
emulate() {
    inside systemd-run --quiet --unit emulate --uid fermwatch /usr/local/bin/fermwatch emulate "$CONFIG"
}
fresh_readings() {
    local since
    since=$(date -u +%FT%TZ)
    eventually shows ',od600,[0-9.-]' fermwatch history fv1 --since "$since"
}
data_is_kept() {
    cmp "$work/config" "$root$CONFIG"
    cmp "$work/od.onnx" "$root/etc/fermwatch/models/od.onnx"
    shows 'pitched at noon' fermwatch history fv1
    eventually shows 'temperature_high +acknowledged' fermwatch status
    fresh_readings
}
as_ann() { inside env FERMWATCH_PASSWORD="$password" runuser -u nobody -- fermwatch "$@" --user ann; }
page() { shows '^200' python3 -c 'import ssl, sys, urllib.request as r
print(r.urlopen(sys.argv[1], context=ssl.create_default_context(cafile=sys.argv[2])).status)' \
    "$1" /etc/mosquitto/fermwatch/ca.crt; }

fresh_machine() {
    step "A fresh Debian"
    halt
    rm -rf --one-file-system "$root"
    fresh_root "$root"
    git clone -q "$(git -C "$here" rev-parse --show-toplevel)" "$root/root/fermwatch"
    boot "$root"
    inside sh -c '. /etc/os-release; echo "$PRETTY_NAME"; systemctl --version | head -1'
}

set_up_node() {
    step "Install"
    online "$INSTALL"
    shows 'cellar-1 is online' fermwatch status
    page http://127.0.0.1:8080/
    fails 'Permission denied' inside runuser -u nobody -- cat /etc/fermwatch/mqtt.password
    du -sh "$root/opt/fermwatch"

    step "Instruments, models, a watched folder and a first alarm, in the sandbox"
    cp "$PACKAGE/demo/models/od.onnx" "$root/etc/fermwatch/models/"
    cp "$PACKAGE/demo/models/od.onnx" "$work/"
    mkdir -p "$root/home/lab/spectra"
    sed -i '/^\[vessels/,$d' "$root$CONFIG"
    cat >>"$root$CONFIG" <<'END'
[vessels.fv1]
kind = "fermenter"
simulated = true
models = ["models/od.onnx", "builtin:beta-glucosidase"]
instruments = [
  { driver = "ezo-rtd", port = "/var/lib/fermwatch/ports/rtd", every = "2s" },
  { driver = "ezo-ph", port = "/var/lib/fermwatch/ports/ph", every = "2s" },
  { driver = "spectrum-link", port = "/var/lib/fermwatch/ports/nir" },
]
limits.temperature = { high = 20, delay = "1s" }

[vessels.fv2]
kind = "fermenter"
simulated = true
models = ["models/od.onnx"]
instruments = [{ driver = "folder", path = "/home/lab/spectra" }]
END
    cp "$root$CONFIG" "$work/config"
    emulate
    inside systemctl reload fermwatch
    eventually shows 'temperature_high' fermwatch status
    fresh_readings
    inside /opt/fermwatch/current/bin/python -c '
from fermwatch_device.emulators.plant import Fermenter
s = Fermenter().spectrum(3600)
open("/home/lab/spectra/a.csv", "w").writelines(f"{x},{y}\n" for x, y in zip(s.axis.points, s.values))'
    eventually shows ',od600,[0-9.-]' fermwatch history fv2

    step "A user's login, and the notifier"
    inside systemd-run --quiet --unit pager python3 -u -m http.server --bind 127.0.0.1 8000
    echo 'low = ["json://127.0.0.1:8000/paged"]' | install -m 600 /dev/stdin "$root/etc/fermwatch/notify.toml"
    inside systemctl start fermwatch-notify
    eventually shows 'POST /paged' journalctl --unit pager
    password=$(inside fermwatch-broker add ann operator)
    as_ann ack fv1 temperature_high
    as_ann note fv1 "pitched at noon" --broker mqtts://localhost --ca-file /etc/mosquitto/fermwatch/ca.crt
    data_is_kept
}

# A part goes on with the node that the part before it left, if there is one.
need_node() {
    [[ ! -e $root/opt/fermwatch ]] || return 0
    fresh_machine
    set_up_node
}

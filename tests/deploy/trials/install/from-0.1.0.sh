# shellcheck shell=bash disable=SC2016,SC2154

OLD_RELEASE=b1c9630

# Saves what the node has recorded so far. `history_is_whole` looks for all of it again.
export_history() { # SUFFIX
    inside fermwatch history fv1 >"$work/fv1.$1"
    inside fermwatch history fv2 >"$work/fv2.$1"
    inside fermwatch samples fv1 >"$work/samples.$1"
}
history_is_whole() {
    local table
    export_history after
    for table in fv1 fv2 samples; do
        python3 "$here/install/same_rows.py" "$work/$table".{before,after}
    done
}
node_carries_on() {
    data_is_kept
    history_is_whole
    shows 'batch +B7, W-34.70, started' fermwatch status
    eventually shows ',od600,[0-9.-]' fermwatch history fv1 --batch B7 --since "$(date -u +%FT%TZ)"
    shows '^running' systemctl is-system-running --wait
    inside systemctl --quiet is-active fermwatch-notify
    page http://127.0.0.1:8080/
    as_ann status
}

fresh_machine
newest=$(git -C "$root/root/fermwatch" rev-parse HEAD)
git -C "$root/root/fermwatch" checkout -q "$OLD_RELEASE"
set_up_node

step "0.1.0 runs a batch"
as_ann start-batch fv1 B7 --strain W-34/70
fresh_readings
as_ann lab fv1 od600 0.2
eventually shows temperature_high fermwatch status
as_ann ack fv1 temperature_high
as_ann status
export_history before
git -C "$root/root/fermwatch" checkout -q "$newest"

step "An edit of the upgrade steps, made in place, is refused: 0.1.0 could not come back"
old=$(release)
sed '/^\[vessels.fv1\]/a filter = false' "$work/config" | tee "$root/root/new.toml" >"$root$CONFIG"
fails 'no way back.*--config' online "$INSTALL"
cp "$work/config" "$root$CONFIG"

step "A failed upgrade of 0.1.0: the daemon converts the history, but the dashboard crashes"
inside systemctl stop fermwatch
change_source dashboard/__init__.py 'raise SystemExit(1)'
fails 'old version is running again' online "$INSTALL" --gateway --config /root/new.toml
[[ $(release) == "$old" ]]
node_carries_on
inside fermwatch-broker add vic viewer >/dev/null
export_history before
git -C "$root/root/fermwatch" checkout -q .

step "Upgrade 0.1.0"
inside fermwatch backup -o /root/0.1.0.zip
online "$INSTALL" --gateway --config /root/new.toml
cmp "$work/config" "$root/etc/fermwatch/before-upgrade.toml"
cp "$root/root/new.toml" "$work/config"
[[ $(release) != "$old" ]]
node_carries_on

step "The upgraded node has no alarm of its own, and the new roles work"
eventually shows 'fermwatch_node_online.* 1' python3 -c 'import urllib.request as r
print(r.urlopen("http://127.0.0.1:9464/metrics").read().decode())'
[[ ! $(inside fermwatch status | sed -n '/^The node/,$p') == *'!'* ]]
inside fermwatch-broker add bob controller >/dev/null
for service in fermwatch{,-dashboard,-notify,-gateway}; do
    shows '^0$' systemctl show -P NRestarts "$service"
done

step "The upgraded node reboots, and reports on its batch"
halt
boot "$root"
emulate
node_carries_on
inside fermwatch report fv1 --batch B7 -o /root/B7.html

# shellcheck shell=bash disable=SC2016,SC2154

need_node

step "A backup and a bundle"
inside fermwatch backup -o /root/backup.zip
inside tar -C / -c --exclude fermwatch.toml --exclude models etc/fermwatch etc/mosquitto/fermwatch \
    >"$work/secrets.tar"
online /root/fermwatch/deploy/bundle.sh "$(dpkg --print-architecture)" /root
mv "$root"/root/{backup.zip,fermwatch-*.tar.gz} "$work/"
du -h "$work"/*.tar.gz

step "Uninstall keeps the data, and an install finds it again"
inside /opt/fermwatch/current/deploy/install.sh --uninstall
[[ ! -e $root/opt/fermwatch && ! -L $root/usr/local/bin/fermwatch ]]
shows '^0 unit files' systemctl list-unit-files 'fermwatch*'
online "$INSTALL"
data_is_kept
as_ann status >/dev/null

step "Purge"
inside systemctl stop emulate
inside "$INSTALL" --purge
left=$(find "$root"/{etc,opt,usr/local,var} -name '*fermwatch*')
[[ ! $left ]] || { echo "Left behind: $left" >&2 && false; }
fails 'no such user' inside id fermwatch

step "A new card with no network: the bundle, as a central broker, then as a node"
halt
mv "$root/root/fermwatch" "$work/"
rm -rf --one-file-system "$root"
fresh_root "$root"
mv "$work"/{fermwatch,backup.zip} "$root/root/"
tar -C "$root/root" -xf "$work"/*.tar.gz
boot "$root"
bundled=$(inside sh -c 'echo /root/fermwatch-*/deploy/install.sh')
inside "$bundled" --broker-only
page http://127.0.0.1:8080/
[[ ! -e $root$CONFIG ]]
inside fermwatch-broker add cellar-1 node >"$root/root/password"
inside "$bundled" --broker mqtts://localhost:8883 --password-file /root/password \
    --ca-file /etc/mosquitto/fermwatch/ca.crt
shows 'Connected to mqtts://localhost' journalctl --unit fermwatch

step "Restore"
inside systemctl stop fermwatch
inside fermwatch restore /root/backup.zip
inside systemctl start fermwatch
emulate
data_is_kept
inside tar -C / -x <"$work/secrets.tar"
halt
boot "$root"
emulate
data_is_kept
as_ann status >/dev/null
eventually shows 'Connected' journalctl --boot --unit fermwatch-notify

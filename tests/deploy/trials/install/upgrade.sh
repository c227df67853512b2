# shellcheck shell=bash disable=SC2016,SC2154

need_node

step "Upgrade"
old=$(release)
change_source __init__.py '# the second version'
online "$INSTALL"
[[ $(release) != "$old" && ! -e $root$old ]]
shows 'second version' sh -c 'cat /opt/fermwatch/current/lib/*/site-packages/fermwatch/__init__.py'
data_is_kept
as_ann status >/dev/null

step "A failed upgrade: it does not build"
old=$(release) pid=$(property MainPID)
change_source ../../pyproject.toml '['
fails 'old version was not touched' online "$INSTALL"
[[ $(release) == "$old" && $(property MainPID) == "$pid" ]]

step "A failed upgrade: it converts the history, reports ready, then crashes"
change_source daemon/main.py '
def serve(config: Path) -> None:
    import sqlite3, time
    from fermwatch.systemd import notify
    from fermwatch.store.schema import FILE
    sqlite3.connect(f"/var/lib/fermwatch/{FILE}").execute("PRAGMA user_version = 999")
    notify("READY=1")
    time.sleep(3)
    raise SystemExit(1)'
fails 'old version is running again' online "$INSTALL"
[[ $(release) == "$old" && $(ls "$root/opt/fermwatch/releases") == "${old##*/}" ]]
data_is_kept
git -C "$root/root/fermwatch" checkout -q .

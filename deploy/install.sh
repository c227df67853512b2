#!/bin/bash
set -euo pipefail
shopt -s inherit_errexit nullglob

usage() {
    cat <<'END'
Installs Fermwatch on 64-bit Raspberry Pi OS or Debian, or upgrades it. Run it with sudo.

  --node NAME            The node's name (the host name)
  --broker URL           Use this broker, and set none up here. With it:
    --password-file FILE   the password of the node's login, which is the node's name
    --ca-file FILE         the CA that signed the broker's certificate
  --broker-only          A central machine: broker, dashboard and notifier, but no daemon
  --gateway              Add the gateway to OPC UA, Modbus TCP, Sparkplug B and Prometheus
  --config FILE          Upgrade, and change to this config at the same moment
  --no-backup            Upgrade without making a backup first
  --uninstall            Remove the program; keep config, models, history and logins
  --purge                Remove those too

--node, --broker and --broker-only count at the first install only.
END
}

SOURCE=$(dirname "$(dirname "$(readlink -f "$0")")")
RELEASES=/opt/fermwatch/releases CURRENT=/opt/fermwatch/current
ETC=/etc/fermwatch CONFIG=/etc/fermwatch/fermwatch.toml
NEXT_CONFIG=$ETC/during-upgrade.toml OLD_CONFIG=$ETC/before-upgrade.toml
BROKER=/etc/mosquitto/fermwatch BACKUPS=/var/backups/fermwatch UNITS=/etc/systemd/system
SERVICES=(fermwatch fermwatch-dashboard fermwatch-notify fermwatch-gateway)
EXTRAS=dashboard,formats,gpio,notify,plant
SETTLE=15 # seconds for which a new version must stay up

say() { echo "==> $*"; }
refuse() {
    echo "install.sh: $*" >&2
    exit 2
}
booted() { [[ -d /run/systemd/system ]]; } # not while an image is being prepared in a chroot
has_broker() { [[ -f $BROKER/options ]]; }
as_daemon() { (cd / && runuser -u fermwatch -- "$@"); }

check_system() {
    local arch target
    command -v apt-get >/dev/null || refuse "this needs Raspberry Pi OS or Debian"
    arch=$(dpkg --print-architecture) # not uname: the 32-bit Pi OS may run a 64-bit kernel
    [[ $arch == arm64 || $arch == amd64 ]] ||
        refuse "this system is $arch. ONNX Runtime is built only for 64-bit systems (arm64, amd64):" \
            "write the 64-bit Raspberry Pi OS to the card"
    command -v systemctl >/dev/null || refuse "this needs systemd"
    # shellcheck source=/dev/null
    source /etc/os-release
    [[ $ID != debian || ${VERSION_ID:-99} -ge 12 ]] ||
        refuse "$PRETTY_NAME is too old: Python 3.11 comes with release 12 (bookworm)"
    if [[ -f $SOURCE/target ]]; then
        target=$(<"$SOURCE/target")
        [[ $target == "$VERSION_CODENAME-$arch" ]] ||
            refuse "this bundle is for $target, but the system is $VERSION_CODENAME-$arch"
    else
        [[ -f $SOURCE/pyproject.toml ]] || refuse "run the install.sh of a checkout or of a bundle"
    fi
}

check_first_options() {
    local file
    [[ $node =~ ^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$ && $node != notifier ]] ||
        refuse "'$node' cannot name a node: give --node up to 64 letters, digits, _ and -"
    [[ $url || ! $password_file$ca_file ]] || refuse "--password-file and --ca-file need --broker"
    [[ ! $url || ! $broker_only ]] || refuse "--broker and --broker-only exclude each other"
    [[ ! $url || $url =~ ^mqtts?://[][A-Za-z0-9._:-]+/?$ ]] ||
        refuse "--broker must be mqtts://HOST:PORT or mqtt://HOST:PORT, with no login in it"
    [[ ! $ca_file || $url == mqtts://* ]] || refuse "--ca-file needs a --broker with mqtts://"
    [[ ! $password_file || $url =~ ^mqtts:|^mqtt://(localhost|127\.0\.0\.1)(:|/|$) ]] ||
        refuse "the password would travel to $url in the clear: use mqtts://"
    for file in "$password_file" "$ca_file"; do
        [[ ! $file || (-r $file && ! -d $file) ]] || refuse "$file cannot be read"
    done
    if [[ ! $url ]] && ! has_broker && grep -sqE \
        '^\s*(listener|port|password_file|acl_file|allow_anonymous|(auth_)?plugin|connection)\s' \
        /etc/mosquitto/mosquitto.conf /etc/mosquitto/conf.d/*.conf; then
        refuse "Mosquitto is set up here already, and its clients would be locked out." \
            "To use it as it is, give --broker mqtt://127.0.0.1:1883 and --password-file"
    fi
}

# A failed upgrade goes back to the installed version, which must then be able to start.
check_way_back() {
    [[ ! $new_config || -f $CONFIG ]] || refuse "--config is for an upgrade, and there is no $CONFIG"
    [[ ! $new_config || -f $new_config ]] || refuse "$new_config cannot be read"
    [[ $previous && -f $CONFIG && ! $no_backup ]] || return 0
    as_daemon "$previous/bin/fermwatch" check --no-instruments "$CONFIG" >/dev/null ||
        refuse "the installed version cannot run on $CONFIG, so there would be no way back." \
            "Undo your edit there, make it in a copy, and give that with --config." \
            "Or upgrade with --no-backup"
}

install_packages() {
    local package missing=() apt=(apt-get -qq -o DPkg::Lock::Timeout=300)
    while read -r package; do
        [[ $package != mosquitto || $own_broker ]] || continue
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done <"$SOURCE/deploy/packages"
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    if [[ -d $SOURCE/debs ]]; then
        ln -s "$SOURCE/debs" "$scratch/debs" # a path that needs no quoting in a source list
        echo "deb [trusted=yes] copy:$scratch/debs ./" >"$scratch/sources.list"
        mkdir -p "$scratch/lists/partial"
        apt+=(-o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=/dev/null
            -o "Dir::State::Lists=$scratch/lists" -o APT::Sandbox::User=root)
    fi
    "${apt[@]}" update
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends --no-remove \
        "${missing[@]}" >/dev/null
}

build_release() {
    local wanted=("${SOURCE}[$EXTRAS]")
    [[ ! -d $SOURCE/wheels ]] || wanted=(--no-index --find-links "$SOURCE/wheels" "fermwatch[$EXTRAS]")
    say "Building $release"
    /usr/bin/python3 -m venv "$release"
    "$release/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check --prefer-binary \
        "${wanted[@]}"
    cp -r --no-preserve=mode "$SOURCE/deploy" "$release/"
    chmod +x "$release/deploy/install.sh" "$release/deploy/mosquitto/fermwatch-broker"
    getent passwd fermwatch >/dev/null ||
        useradd --system --user-group --groups dialout --home-dir /var/lib/fermwatch \
            --shell /usr/sbin/nologin fermwatch
    install -d -m 750 -o fermwatch -g fermwatch /var/lib/fermwatch
    mkdir -p "$ETC/models"
}

broker_tool() { "$CURRENT/deploy/mosquitto/fermwatch-broker" "$@"; }

# Prints a new password for a login, which an install that was cut short may have left behind.
new_login() {
    if grep -qx "$1:$2" "$BROKER/logins"; then broker_tool password "$1"; else broker_tool add "$@"; fi
}

write_config() {
    local login=
    if [[ $own_broker ]]; then
        password_file=$scratch/password
        new_login "$node" node >"$password_file"
    fi
    if [[ $password_file ]]; then
        install -m 640 -g fermwatch "$password_file" "$ETC/mqtt.password"
        login+=$'\n'"username = \"$node\""$'\npassword_file = "mqtt.password"'
    fi
    if [[ $ca_file ]]; then
        install -m 644 "$ca_file" "$ETC/ca.crt"
        login+=$'\nca_file = "ca.crt"'
    fi
    cat >"$CONFIG" <<END
# After a change: sudo systemctl reload fermwatch
node = "$node"
state_dir = "/var/lib/fermwatch"

[mqtt]
url = "${url:-mqtt://127.0.0.1:1883}"$login

[vessels.fv1]
kind = "fermenter"  # or "storage", for pitching yeast
instruments = [
  # \`sudo fermwatch ports\` lists the ports.
  # { driver = "ezo-rtd", port = "/dev/serial/by-id/...", every = "5s" },
]
END
}

# Makes a release the one in use, and restarts the services on it.
activate() {
    ln -sfn "$1" "$CURRENT.next"
    sync -f "$1" # or a power cut could leave the link leading to empty files
    mv -T "$CURRENT.next" "$CURRENT"
    ln -sfn "$CURRENT/bin/fermwatch" /usr/local/bin/fermwatch
    install -m 644 "$1"/deploy/systemd/*.service "$UNITS/"
    if booted; then systemctl daemon-reload; fi
    if [[ $own_broker ]]; then
        ln -sfn "$CURRENT/deploy/mosquitto/fermwatch-broker" /usr/local/sbin/fermwatch-broker
        broker_tool setup
    fi
}

finish_first_install() {
    local password
    if [[ $own_broker ]]; then
        systemctl --quiet enable mosquitto
        if [[ ! -f $ETC/notify.env ]]; then
            password=$(new_login notifier viewer)
            (umask 077 && printf 'FERMWATCH_USER=notifier\nFERMWATCH_PASSWORD=%s\n' "$password" \
                >"$ETC/notify.env")
        fi
    fi
    [[ -f $CONFIG || $broker_only ]] || write_config
    systemctl --quiet enable fermwatch-dashboard fermwatch-notify
    [[ ! -f $CONFIG ]] || systemctl --quiet enable fermwatch
}

# It starts on loopback, and a gateway.toml that is there already is kept.
add_gateway() {
    local password
    if [[ ! -f $ETC/gateway.env && $own_broker ]]; then
        password=$(new_login fermwatch-gateway gateway)
        (umask 077 && printf 'FERMWATCH_USER=fermwatch-gateway\nFERMWATCH_PASSWORD=%s\n' "$password" \
            >"$ETC/gateway.env")
    fi
    [[ -f $ETC/gateway.env ]] || (umask 077 && cat >"$ETC/gateway.env") <<END
# A login on the broker, with the role "gateway"
#FERMWATCH_USER=
#FERMWATCH_PASSWORD=
END
    [[ -f $ETC/gateway.toml ]] || install -m 644 "$CURRENT/deploy/gateway.toml" "$ETC/"
    systemctl --quiet enable fermwatch-gateway
}

restart_services() {
    local service
    booted || return 0
    for service in "${SERVICES[@]}"; do
        if systemctl --quiet is-enabled "$service" 2>/dev/null || systemctl --quiet is-active "$service"; then
            systemctl restart "$service" || true # `stay_up` is the judge
        fi
    done
}

# The services that run, and the daemon even if someone has stopped it for the upgrade.
needed_services() {
    local service
    for service in "${SERVICES[@]}"; do
        if booted && systemctl --quiet is-active "$service"; then echo "$service"; fi
    done
    if systemctl --quiet is-enabled fermwatch 2>/dev/null; then echo fermwatch; fi
}

# Whether the services named run, and are the same processes a while later. It fails at the first
# sign, since nothing watches the vessels while the daemon is down.
stay_up() {
    local service deadline=$((SECONDS + SETTLE))
    local -A started
    booted || return 0
    for service; do started[$service]=$(systemctl show -P InvocationID "$service"); done
    while ((SECONDS < deadline)); do
        sleep 1
        for service; do
            if ! systemctl --quiet is-active "$service" ||
                [[ $(systemctl show -P InvocationID "$service") != "${started[$service]}" ]]; then
                journalctl --no-pager --lines 15 --unit "$service" >&2
                echo "$service did not stay up." >&2
                return 1
            fi
        done
    done
}

reports_online() {
    booted && [[ -f $CONFIG ]] &&
        systemd-run --quiet --wait --pipe --collect --uid fermwatch \
            "$CURRENT/bin/fermwatch" status --json --config "$CONFIG" 2>/dev/null |
        grep '"online":true' >/dev/null
}

back_up() {
    say "Backing up to $BACKUPS/before-upgrade.zip"
    install -d -m 700 -o fermwatch -g fermwatch "$BACKUPS"
    as_daemon "$previous/bin/fermwatch" backup --config "$CONFIG" -o "$BACKUPS/before-upgrade.zip" ||
        refuse "the backup failed. Mend that, or upgrade with --no-backup"
    backed_up=yes
}

# The copy lies beside the config, since paths in it start at its folder.
try_new_version() {
    say "Trying the config and models with the new version"
    if [[ $new_config ]]; then
        cp -p "$CONFIG" "$NEXT_CONFIG"
        cat "$new_config" >"$NEXT_CONFIG"
        as_daemon "$release/bin/fermwatch" check --no-instruments "$NEXT_CONFIG"
    elif ! as_daemon "$release/bin/fermwatch" check --no-instruments "$CONFIG"; then
        refuse "the new version refuses $CONFIG. See the upgrade steps in CHANGELOG.md," \
            "mend a copy of the file, and give that with --config"
    fi
}

change_config() {
    cp -p "$CONFIG" "$OLD_CONFIG"
    config_changed=yes
    sync "$NEXT_CONFIG" "$OLD_CONFIG"
    mv "$NEXT_CONFIG" "$CONFIG"
}

remove_service() {
    [[ -f $UNITS/$1.service ]] || return 0
    if booted; then
        systemctl stop "$1"
        systemctl reset-failed "$1" 2>/dev/null || true
    fi
    systemctl --quiet disable "$1"
    rm "$UNITS/$1.service"
}

roll_back() {
    local service
    say "Going back to the old version"
    for service in "${SERVICES[@]}"; do
        [[ -f $previous/deploy/systemd/$service.service ]] || remove_service "$service"
    done
    activate "$previous"
    restart_services
    stay_up "${needed[@]}" && return
    [[ $backed_up ]] || return 1
    say "The old version cannot use the state as the new one left it: restoring the backup"
    systemctl stop fermwatch
    "$CURRENT/bin/fermwatch" restore "$BACKUPS/before-upgrade.zip" --config "$CONFIG"
    restart_services
    stay_up "${needed[@]}"
}

clean_up() {
    local status=$?
    trap '' INT TERM PIPE
    set +e
    rm -rf "$scratch" "$NEXT_CONFIG"
    ((status)) || return
    [[ ! $config_changed ]] || mv "$OLD_CONFIG" "$CONFIG"
    if [[ $(readlink "$CURRENT") != "$release" ]]; then
        rm -rf "$release"
        echo "The install failed.${previous:+ The old version was not touched.}" >&2
    elif [[ ! $previous ]]; then
        uninstall
        echo "The install failed. Mend the cause above, and run it again." >&2
    elif roll_back; then
        rm -rf "$release"
        echo "The upgrade failed. The old version is running again." >&2
    else
        echo "The upgrade failed, and the old version does not start: see journalctl -u fermwatch" >&2
    fi
    exit "$status"
}

install_or_upgrade() {
    local old first='' was_online='' must_run
    check_system
    if [[ -f $CONFIG ]]; then
        [[ ! $named ]] || say "$CONFIG exists, so --node and --broker change nothing"
    elif has_broker && [[ -f $ETC/notify.env && ! $named ]]; then
        broker_only=yes
    else
        check_first_options
        first=yes
    fi
    if has_broker || [[ ! -f $CONFIG && ! $url ]]; then own_broker=yes; fi
    previous=$(readlink -e "$CURRENT" || true)
    check_way_back
    release=$RELEASES/$(date -u +%Y%m%dT%H%M%SZ)-$$
    scratch=$(mktemp -d)
    trap clean_up EXIT
    trap 'exit 1' INT TERM
    trap '' HUP # a dropped SSH session must not stop it halfway

    install_packages
    build_release
    if [[ -f $CONFIG ]]; then
        try_new_version
        [[ ! $previous || $no_backup ]] || back_up
    fi
    mapfile -t needed < <(needed_services)
    if reports_online; then was_online=yes; fi

    say "Starting the services"
    [[ ! $new_config ]] || change_config
    activate "$release"
    must_run=("${needed[@]}")
    if [[ ! $previous || (! -f $CONFIG && ! $broker_only) ]]; then
        finish_first_install
        must_run+=(fermwatch-dashboard)
    fi
    if systemctl --quiet is-enabled fermwatch; then must_run+=(fermwatch); fi
    restart_services
    stay_up "${must_run[@]}"
    if booted && [[ -f $CONFIG ]] && ! reports_online; then
        echo "The node does not reach its broker: see journalctl -u fermwatch" >&2
        [[ ! $was_online ]]
    fi

    trap 'rm -r "$scratch"' EXIT
    for old in "$RELEASES"/*; do [[ $old == "$release" ]] || rm -r "$old"; done
    say "Fermwatch is installed"
    # Only now, since an old version that came back would not know the gateway's login.
    if [[ $gateway ]]; then
        add_gateway
        if booted; then systemctl restart fermwatch-gateway || true; fi
        [[ ! $own_broker ]] || stay_up fermwatch-gateway
    fi
    booted || echo "systemd is not running here, so the services start at the next boot."
    if [[ $first ]]; then
        [[ ! $own_broker ]] || echo "Add yourself: sudo fermwatch-broker add NAME operator"
        [[ ! -f $CONFIG ]] || echo "Add instruments: sudoedit $CONFIG"
    fi
    [[ ! $gateway ]] || echo "Choose the gateway's protocols: sudoedit $ETC/gateway.toml"
    [[ ! $gateway || $own_broker ]] || echo "Give it a login: sudoedit $ETC/gateway.env"
    who_would_notice "$ETC/notify.toml" "$(has_broker && echo yes)"
}

# Arguments: the notifier's file, and whether the broker is on this machine.
who_would_notice() {
    if [[ -f $1 ]] && grep -qE '^\s*heartbeat\s*=' "$1"; then
        echo "If this machine dies, its heartbeat stops. Make sure that its receiver pages someone."
    elif [[ ! $2 ]]; then
        echo "If this machine dies, only a notifier on another machine would notice. Check that one runs."
    else
        [[ -f $1 ]] || echo "WARNING: nobody is paged about alarms from here until $1 exists."
        echo "WARNING: if this machine dies, nothing here would notice. Set heartbeat = \"URL\" in $1,"
        echo "or run a notifier on another machine: see docs/integrations.md."
    fi
}

uninstall() {
    local service
    for service in "${SERVICES[@]}"; do remove_service "$service"; done
    if [[ -L /etc/mosquitto/conf.d/fermwatch.conf ]]; then
        # Without these settings it would let anyone on this machine in.
        if booted; then systemctl stop mosquitto; fi
        systemctl --quiet disable mosquitto
        rm /etc/mosquitto/conf.d/fermwatch.conf
    fi
    if booted; then systemctl daemon-reload; fi
    rm -rf /opt/fermwatch /usr/local/bin/fermwatch /usr/local/sbin/fermwatch-broker
}

purge() {
    if has_broker; then rm -f /var/lib/mosquitto/mosquitto.db; fi
    rm -rf "$ETC" "$BROKER" "$BACKUPS" "$UNITS"/fermwatch{,-dashboard,-notify,-gateway}.service.d \
        /var/lib/fermwatch /var/lib/{,private/}fermwatch-{dashboard,notify,gateway}
    if getent passwd fermwatch >/dev/null; then userdel fermwatch; fi
}

action=install node=${HOSTNAME%%.*} url='' password_file='' ca_file='' named=''
broker_only='' no_backup='' own_broker='' backed_up='' gateway='' new_config='' config_changed=''
while (($#)); do
    case $1 in
    --node | --broker | --password-file | --ca-file | --config) [[ ${2:-} ]] || refuse "$1 needs a value" ;;&
    --node) node=$2 named=yes && shift ;;
    --broker) url=$2 named=yes && shift ;;
    --password-file) password_file=$2 && shift ;;
    --ca-file) ca_file=$2 && shift ;;
    --config) new_config=$2 && shift ;;
    --broker-only) broker_only=yes ;;
    --gateway) gateway=yes ;;
    --no-backup) no_backup=yes ;;
    --uninstall | --purge) action=${1#--} ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown option '$1': see --help" ;;
    esac
    shift
done
((EUID == 0)) || refuse "run this as root, with sudo"
umask 022
PATH=/usr/sbin:/usr/bin:/sbin:/bin
exec 9>/run/fermwatch-install.lock
flock --nonblock 9 || refuse "another install is running"

case $action in
install) install_or_upgrade ;;
uninstall)
    uninstall
    say "Fermwatch is removed. Kept for a later install: $ETC, /var/lib/fermwatch and the logins."
    ;;
purge)
    uninstall
    purge
    say "Fermwatch is removed, with its config, models, history and logins."
    ;;
esac

# shellcheck shell=bash
# Boots a fresh Debian in a container with a network of its own. To be sourced, as root.
#
#   SUITE   the Debian release (bookworm)
#   MIRROR  its mirror (the one that apt uses here)
#   FRESH   a root that debootstrap made earlier, to copy
#   NSPAWN  systemd-nspawn, if it is not on the PATH

fresh_root() { # FOLDER
    if [[ ${FRESH:-} ]]; then
        cp -a "$FRESH" "$1"
    else
        # shellcheck disable=SC2016
        : "${MIRROR:=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}"
        debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,ca-certificates \
            "${SUITE:-bookworm}" "$1" "$MIRROR" >/dev/null
    fi
    echo cellar-1 >"$1/etc/hostname"
    echo "127.0.0.1 localhost cellar-1" >"$1/etc/hosts"
    cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$1/etc/host-ca.crt"
}

boot() { # FOLDER
    local nspawn=("${NSPAWN:-systemd-nspawn}" --quiet --boot --directory "$1" --register=no
        --private-network --link-journal=no --console=passive --resolv-conf=off)
    if [[ -d /run/systemd/system ]]; then
        "${nspawn[@]}" >"$1.log" 2>&1 &
    else # nobody makes a control group for it
        cgroup=fermwatch-trial-$$-$RANDOM
        # shellcheck disable=SC2016
        in_cgroups 'mkdir "$0" && echo $$ >"$0/cgroup.procs" && exec "$@" --keep-unit' \
            "${nspawn[@]}" >"$1.log" 2>&1 &
    fi
    container=$!
    eventually find_init
    eventually inside systemctl --quiet is-active multi-user.target
}

in_cgroups() { # SCRIPT ARGUMENT...
    exec unshare --mount sh -c "mount -t cgroup2 none /sys/fs/cgroup && $1" \
        "/sys/fs/cgroup/$cgroup" "${@:2}"
}

find_init() { init=$(pgrep --parent "$container" --exact systemd); }

halt() {
    [[ ${container:-} ]] || return 0
    kill "$container" || true
    wait "$container" || true
    container=
    # shellcheck disable=SC2016
    [[ ! ${cgroup:-} ]] || (in_cgroups 'find "$0" -depth -type d -exec rmdir {} +')
}

# The command has this machine's network, to fetch packages. The services never have.
online() {
    local name kept=(PIP_CERT=/etc/host-ca.crt)
    for name in PIP_INDEX_URL PIP_DEFAULT_TIMEOUT http_proxy https_proxy; do
        [[ ! ${!name:-} ]] || kept+=("$name=${!name}")
    done
    nsenter --target "$init" --mount --uts --ipc --pid --cgroup \
        env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 \
        "${kept[@]}" "$@"
}

inside() { online nsenter --target 1 --net "$@"; }

eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-120}))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { echo "Never came true: $*" >&2 && return 1; }
        sleep 0.5
    done
}

#!/bin/bash
# Takes the installer through a node's life in a fresh Debian, under a real systemd.
#
#   tests/deploy/trials/install.sh [services] [upgrade] [new-card] [from-0.1.0]
#
# With no part named, it runs all four. Run it as root, from a checkout whose last commit is to be
# tried. It needs debootstrap, systemd-container and the internet, and changes nothing outside a
# temporary folder. container.sh has more settings.
# shellcheck source-path=SCRIPTDIR
set -Eeuo pipefail
trap 'echo "Failed at ${BASH_SOURCE[0]##*/}:$LINENO" >&2' ERR
here=$(dirname "$(readlink -f "$0")")
(($#)) || set -- services upgrade new-card from-0.1.0
for part; do
    [[ -f $here/install/$part.sh && $part != node ]] || { sed -n '4s/^# */Usage: /p' "$0" >&2 && exit 2; }
done
work=$(mktemp -d)
root=$work/root
source "$here/container.sh"
source "$here/install/node.sh"
trap '(($? == 0)) || inside journalctl --no-pager --lines 30 | cut -c -200; halt; rm -rf --one-file-system "$work"' EXIT

for part; do
    # shellcheck source=/dev/null
    source "$here/install/$part.sh"
done
step "All passed"

#!/bin/bash
# Builds an archive that installs Fermwatch on a node with no internet.
#
#   deploy/bundle.sh [arm64|amd64] [FOLDER]
#
# Run it on the same Debian release as the node's; the architecture may differ.
set -euo pipefail
shopt -s inherit_errexit

SOURCE=$(dirname "$(dirname "$(readlink -f "$0")")")
arch=${1:-arm64} folder=${2:-.}
case $arch in
arm64) machine=aarch64 ;;
amd64) machine=x86_64 ;;
*) sed -n '2,6s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
# shellcheck source=/dev/null
target=$(source /etc/os-release && echo "$VERSION_CODENAME")-$arch
name=fermwatch-$target
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
bundle=$scratch/$name
mkdir -p "$folder" "$bundle"/{debs/partial,wheels} "$scratch/lists/partial"

echo "==> Fetching Debian packages for $target"
touch "$scratch/status" # as if nothing were installed, so that every dependency is fetched
apt=(apt-get -qq -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o Debug::NoLocking=1
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::Status=$scratch/status"
    -o "Dir::Cache=$scratch" -o "Dir::Cache::Archives=$bundle/debs" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update --error-on=any
xargs "${apt[@]}" install -y --download-only --no-install-recommends <"$SOURCE/deploy/packages"
rmdir "$bundle/debs/partial"
for deb in "$bundle"/debs/*.deb; do
    file=$(basename "$deb" | tr % _) # apt would read the % of a version's epoch as an escape
    dpkg-deb --field "$deb"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' \
        "$file" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -d' ' -f1)"
    [[ $deb == */"$file" ]] || mv "$deb" "$bundle/debs/$file"
done >"$bundle/debs/Packages"

echo "==> Fetching Python packages"
/usr/bin/python3 -m venv "$scratch/venv"
pip=("$scratch/venv/bin/pip" --quiet --disable-pip-version-check)
extras=$(sed -n 's/^EXTRAS=//p' "$SOURCE/deploy/install.sh")
# Built here first, since pip takes only ready wheels for another platform.
"${pip[@]}" wheel --prefer-binary --wheel-dir "$scratch/built" "${SOURCE}[$extras]"
glibc=$(getconf GNU_LIBC_VERSION)
platforms=(--platform "manylinux2014_$machine")
for ((minor = 17; minor <= ${glibc##*.}; minor++)); do
    platforms+=(--platform "manylinux_2_${minor}_$machine")
done
"${pip[@]}" download --only-binary :all: "${platforms[@]}" --find-links "$scratch/built" \
    --dest "$bundle/wheels" "$(echo "$scratch"/built/fermwatch-*.whl)[$extras]"

cp -r "$SOURCE"/{deploy,docs,LICENSE} "$bundle/"
echo "$target" >"$bundle/target"
tar -C "$scratch" -czf "$folder/$name.tar.gz" "$name"
echo "==> Wrote $folder/$name.tar.gz. On the node:"
echo "tar -xf $name.tar.gz && sudo $name/deploy/install.sh"

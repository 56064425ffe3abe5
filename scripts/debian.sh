#!/bin/sh
# Usage: debian.sh FOLDER RELEASE source NAME...         unpacks a Debian release's sources in FOLDER
#        debian.sh FOLDER RELEASE ARCHITECTURE NAME...   or its packages, with all that they need
# It needs no privilege, and leaves the system's apt alone. Outside Debian, set DEBIAN_MIRROR.
set -eu
mkdir -p "$1"
cd "$1"
release=$2 what=$3
shift 3

# shellcheck disable=SC2016 # apt expands it
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" 'Component: main' | head -n 1)}
archive="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main"

state=$(mktemp -d)
trap 'rm -r "$state"' EXIT
mkdir "$state/lists" "$state/archives"
touch "$state/status"
cat >"$state/apt.conf" <<END
Dir { State "$state"; State::status "$state/status"; Cache "$state"; Etc::SourceParts "-"; };
Dir::Etc::SourceList "$state/sources.list";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
#clear APT::Update;
END
apt() {
    apt-get -qq --config-file "$state/apt.conf" "$@"
}

if [ "$what" = source ]; then
    echo "deb-src $archive" >"$state/sources.list"
    apt update --error-on=any
    apt source "$@" >/dev/null
    exit
fi

echo "deb $archive" >"$state/sources.list"
echo "APT { Architecture \"$what\"; Architectures \"$what\"; };" >>"$state/apt.conf"
apt update --error-on=any
apt install --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" .
done
find . -lname '/*' | while read -r link; do
    ln -sfrn ".$(readlink "$link")" "$link"
done

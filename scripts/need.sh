#!/bin/sh
# Usage: need.sh GROUP...   where a group is build, test, browser, cluster, fuzz, lld, nats, python,
# shells, slurm, deb, wheel or aarch64.
# Installs the groups' missing packages on Debian and Ubuntu, and elsewhere lists them.
set -eu

missing=
want() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}

compiles() {
    echo "#include <$1>" | "${CC:-cc}" -E -
}

for group; do
    case $group in
    build)
        want gcc "${CC:-cc}" --version
        want libc6-dev compiles stdio.h
        want cmake cmake --version
        want pkg-config pkg-config --version
        want libjansson-dev pkg-config --exists jansson
        want libexpat1-dev pkg-config --exists expat
        want zlib1g-dev compiles zlib.h
        want libkissfft-dev pkg-config --exists kissfft-float
        want libinih-dev pkg-config --exists inih
        want libevent-dev pkg-config --exists libevent_extra
        want libnats-dev pkg-config --exists libnats
        want libcurl4-openssl-dev pkg-config --exists libcurl
        want libncurses-dev pkg-config --exists ncursesw
        ;;
    test)
        want libcmocka-dev pkg-config --exists cmocka
        want python3 python3 -c 'import unittest, ctypes'
        want libmpich-dev pkg-config --exists mpich
        want mpich command -v mpiexec.hydra
        want bubblewrap bwrap --version
        want openssl openssl version
        want tmux tmux -V
        ;;
    shells)
        want mandoc command -v mandoc
        want bash-completion test -f /usr/share/bash-completion/bash_completion
        want zsh command -v zsh
        want fish command -v fish
        ;;
    browser)
        want chromium chromium --version
        want chromium-driver chromedriver --version
        ;;
    fuzz)
        want clang clang --version
        want libclang-rt-dev sh -c 'ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*'
        ;;
    lld)
        want lld ld.lld --version
        ;;
    cluster)
        want prometheus command -v promtool
        want systemd command -v systemd-analyze
        ;;
    nats)
        want nats-server test -x /usr/sbin/nats-server
        ;;
    deb)
        want debhelper command -v dh
        ;;
    wheel)
        want dpkg-dev command -v dpkg-source
        want debian-archive-keyring test -f /usr/share/keyrings/debian-archive-keyring.gpg
        ;;
    aarch64)
        want gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
        want libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
        want qemu-user command -v qemu-aarch64
        ;;
    python)
        want python3-venv "${PYTHON:-python3}" -c 'import venv, ensurepip'
        ;;
    slurm)
        want bubblewrap bwrap --version
        want iproute2 command -v ip
        want munge test -x /usr/sbin/munged
        want slurmctld test -x /usr/sbin/slurmctld
        want slurmd test -x /usr/sbin/slurmd
        want slurm-client command -v srun
        ;;
    esac
done
[ -n "$missing" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
if ! command -v apt-get >/dev/null || ! command -v "${as_root:-env}" >/dev/null; then
    echo "Install these packages (by their Debian names), and run this again:$missing" >&2
    exit 1
fi
echo "Installing:$missing" >&2
$as_root apt-get update -qq
# shellcheck disable=SC2086 # the names are meant to be split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null

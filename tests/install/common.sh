# shellcheck shell=bash
# Shared by the installation checks: a scratch directory, minimal Debian roots, and a check of the demo's output.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=scripts/dependencies.sh
source "$root/scripts/dependencies.sh"
scratch_directory=$(mktemp -d "${TMPDIR:-/var/tmp}/beamrig-check-XXXXXX")
cd "$scratch_directory"

log_step() { printf '== %s\n' "$*" >&2; }
fail_check() { log_step "FAILED: $*" && exit 1; }

report_result() {
    if (($?)); then
        log_step "The check failed. Its files are in $scratch_directory"
    else
        rm -rf --one-file-system "$scratch_directory"
        log_step "Passed at $commit in $SECONDS s"
    fi
}
commit=$(git -C "$root" rev-parse --short HEAD)
trap report_result EXIT

# run_quietly COMMAND...: shows the command's output only if it fails.
run_quietly() {
    "$@" >"$scratch_directory/last.log" 2>&1 && return
    sed '/^\[[0-9]/d' "$scratch_directory/last.log" | tail -n 60 >&2
    fail_check "$*"
}

# clone_repository DIRECTORY: clones the last commit, without uncommitted changes.
clone_repository() { git clone --quiet "file://$root" "$1"; }

# run_in_root ROOT COMMAND...: runs in a chroot with an empty environment. Its mounts and processes end with the command.
run_in_root() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    unshare --mount --pid --fork --kill-child bash -ec '
        mount --bind "$0" "$0"
        mount -t proc proc "$0/proc"
        mount -t sysfs -o ro sysfs "$0/sys"
        mount -t tmpfs tmpfs "$0/dev/shm"
        mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/dev/pts"
        chroot "$0" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
        exit' "$@"
}

# install_in_root ROOT PACKAGE...
install_in_root() {
    run_quietly run_in_root "$1" apt-get update
    run_quietly run_in_root "$1" apt-get install --yes --no-install-recommends "${@:2}"
}

# create_root SUITE DIRECTORY: creates a Debian root with only the essential packages and apt.
create_root() {
    ((EUID == 0)) || fail_check "creating a Debian root requires root; run this check with sudo"
    create_cached "check/$1" run_quietly debootstrap --variant=minbase "$1"
    cp -a "$cache_directory/check/$1" "$2"
    cp /etc/resolv.conf "$2/etc/"
    printf '127.0.0.1 localhost %s\n' "$(hostname)" >"$2/etc/hosts"
}

# add_toolchain ROOT: installs GCC 16 and CMake 4.4 in the root, as docs/installing.md describes for Debian 12.
add_toolchain() {
    local toolchain=$cache_directory/check/toolchain program
    create_cached check/toolchain install_conda_packages gcc_impl_linux-64=16 gxx_impl_linux-64=16 cmake=4.4
    cp -a "$toolchain" "$1/opt/toolchain"
    for program in cc gcc c++ g++; do
        printf '#!/bin/sh\nexec /opt/toolchain/bin/x86_64-conda-linux-gnu-%s --sysroot=/ "$@"\n' "$program" \
            >"$1/usr/local/bin/$program"
        chmod +x "$1/usr/local/bin/$program"
    done
    ln -s /opt/toolchain/bin/{cmake,ctest} "$1/usr/local/bin/"
    cp -a "$toolchain"/lib/lib{asan,ubsan,gomp,gcc_s,stdc++}.so.* "$1/usr/local/lib/"
    run_in_root "$1" ldconfig
}

# check_demo_output FILE: each class of event occurred, and every injected event was recorded.
check_demo_output() {
    grep -A 99 '^SIMULATED' "$1" >&2
    awk '$2 ~ /^(sdc|critical_sdc|due)$/ && $3 ~ /^[0-9]+$/ { injected[$2] += $3; mismatches += $3 != $4 }
         END { exit !(injected["sdc"] && injected["critical_sdc"] && injected["due"] && !mismatches) }' "$1" ||
        fail_check "the demo did not record exactly the events that it injected"
}

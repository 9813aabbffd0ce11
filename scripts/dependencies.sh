# shellcheck shell=bash disable=SC2154
# Installs what the commands of ./dev require. The script that sources this file defines `root` and `log_step`.

cache_directory=${XDG_CACHE_HOME:-$HOME/.cache}/beamrig
venv=$cache_directory/venv

# is_installed PACKAGE[|PACKAGE...]: succeeds if one of the alternatives is installed.
is_installed() {
    local alternatives status
    IFS='|' read -ra alternatives <<<"$1"
    status=$(dpkg-query --show --showformat='${db:Status-Status} ' "${alternatives[@]}" 2>/dev/null || true)
    [[ " $status" == *" installed "* ]]
}

run_as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages PACKAGE...: installs the missing ones. For A|B, either one suffices, and A is installed otherwise.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        log_step "This is not Debian or Ubuntu, so nothing is installed. Install the equivalents of: $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("${package%%|*}")
    done
    ((${#missing[@]})) || return 0
    log_step "Installing with apt-get, as root: ${missing[*]}"
    run_as_root apt-get update -qq >&2 || log_step "Some package lists could not be updated; continuing with the others."
    run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# list_build_dependencies [SIDE]: prints the Build-Depends of debian/control for the host, the board or both.
list_build_dependencies() {
    awk -v side="${1:-}" '
        /^[^ ]/ { in_list = /^Build-Depends:/; next }
        in_list && !/debhelper/ && (!/</ || index($0, ".no" side)) { sub(/ *[<,].*/, ""); gsub(/ /, ""); print }
    ' "$root/debian/control"
}

# install_build_dependencies [SIDE [PACKAGE...]]: SIDE is host, board or '' for both.
install_build_dependencies() {
    local listed
    mapfile -t listed < <(list_build_dependencies "${1:-}")
    install_packages build-essential ca-certificates tzdata "${listed[@]}" "${@:2}"
}

# install_server_packages PACKAGE...: Debian starts a server when it installs it, so the services are masked first.
# The tests start their own instances, on loopback.
install_server_packages() {
    local service new_services=()
    for service in influxdb prometheus; do
        is_installed "$service" || new_services+=("$service")
    done
    is_installed openssh-server || new_services+=(ssh.service ssh.socket)
    if ((${#new_services[@]})) && [[ -d /run/systemd/system ]]; then
        log_step "Masking these services, so that installing them starts nothing: ${new_services[*]}"
        run_as_root systemctl mask "${new_services[@]}"
    fi
    install_packages "$@"
}

# Installs PyTorch and the other reference implementations. They take several GiB, so they are kept outside the tree.
install_venv() {
    install_packages python3-venv
    cmp -s "$root/tests/requirements.txt" "$venv/requirements.txt" && return
    log_step "Installing tests/requirements.txt into $venv"
    /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --requirement "$root/tests/requirements.txt"
    cp "$root/tests/requirements.txt" "$venv/"
}

# create_cached NAME FUNCTION [ARGUMENT...]: calls the function with the directory $cache_directory/NAME as an
# additional last argument, unless the same function and arguments have already created that directory.
create_cached() {
    local directory=$cache_directory/$1 signature
    signature="$* $(declare -f "$2")"
    [[ $(cat "$directory.signature" 2>/dev/null) != "$signature" ]] || return 0
    log_step "Creating $directory"
    rm -rf --one-file-system "$directory" "$directory.signature"
    mkdir -p "$(dirname "$directory")"
    "${@:2}" "$directory"
    echo "$signature" >"$directory.signature"
}

# install_conda_packages PACKAGE... DIRECTORY
install_conda_packages() {
    if ! command -v micromamba >/dev/null; then
        log_step "micromamba is required to install ${*:1:$#-1} from conda-forge. Install it on the PATH and try again."
        return 1
    fi
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "${*: -1}" "${@:1:$#-1}" >&2 && return
    log_step "micromamba could not install ${*:1:$#-1} from conda-forge. Check the network and the package versions."
    return 1
}

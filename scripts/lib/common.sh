# shellcheck shell=bash
# Messages and clean-up, for every script. Sets TOP to the top of the sources.

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export TOP
declare -a EXIT_ACTIONS

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    ((status == 0)) || say "$output"
    return "$status"
}

# at_exit FUNCTION: calls it however the script ends; the last one given goes first.
at_exit() {
    EXIT_ACTIONS=("$1" "${EXIT_ACTIONS[@]}")
    trap run_exit_actions EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 141' PIPE
    trap 'exit 143' TERM
}

run_exit_actions() {
    local action
    # A second Ctrl-C must not cut the clean-up short.
    trap '' HUP INT PIPE TERM
    for action in "${EXIT_ACTIONS[@]}"; do
        "$action" || true
    done
}

# The archive from which this machine gets its own release, if it runs Debian.
machine_mirror() {
    # shellcheck source=/dev/null
    source /etc/os-release
    [[ ${ID:-} == debian ]] || return 0
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Created-By: Packages' \
        "Release: ${VERSION_CODENAME:-sid}" 'Component: main' | sed -n 1p
}

# shellcheck shell=bash
# What the build scripts of this directory start with.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"

# Each of these programs comes in a package of its own name.
need_programs() {
    local program
    for program in "$@"; do
        command -v "$program" >/dev/null || die "install the package $program"
    done
}

is_supported() {
    [[ -f $TOP/pgbench-patch/postgresql-$1.patch ]]
}

require_supported() {
    is_supported "$1" || die "PostgreSQL $1 is not supported: there are patches for 15 and 18 only"
}

# source_major TREE: prints nothing unless the tree is PostgreSQL's.
source_major() {
    grep -qs "^PACKAGE_NAME='PostgreSQL'" "$1/configure" || return 0
    sed -n "s/^PACKAGE_VERSION='\([0-9]*\).*/\1/p" "$1/configure"
}

# shellcheck shell=bash
# What every step in .ci/steps starts with. A step also runs alone, after scripts/check.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib/common.sh
source scripts/lib/packages.sh

export CI=${CI:-true}
JOBS=$(nproc)

remove_ci_work() {
    chmod -R u+w "$CI_WORK"
    rm -rf "$CI_WORK"
}

# Scratch space for the whole run. The server's user must be able to read what is put there.
if [[ -z ${CI_WORK:-} ]]; then
    CI_WORK=$(mktemp -d /tmp/pqbatch-ci-XXXXXXXX)
    export CI_WORK
    at_exit remove_ci_work
    chmod 755 "$CI_WORK"
fi
export PGBENCH_CACHE=$CI_WORK/pgbench-cache

# A tree that is configured in place cannot serve other builds, so they share a copy.
copy_sources() {
    [[ ! -x $CI_WORK/src/configure ]] || return 0
    mkdir -p "$CI_WORK/src"
    git ls-files -z --cached --others --exclude-standard |
        tar --null --files-from=- -cf - | tar -xf - -C "$CI_WORK/src"
    (cd "$CI_WORK/src" && quietly autoreconf -i)
}

# configure_in NAME [OPTION...]: configures an out-of-tree build in $CI_WORK/NAME.
configure_in() {
    copy_sources
    mkdir -p "$CI_WORK/$1"
    (cd "$CI_WORK/$1" && quietly ../src/configure --enable-werror "${@:2}")
}

# make_in NAME [ARGUMENT...]: "make_in NAME check TEST_FILES=t/x.t" builds and runs one file.
make_in() {
    make -s -C "$CI_WORK/$1" -j"$JOBS" LIBTOOLFLAGS=--silent \
        PROVE_FLAGS="--timer -j$((2 * JOBS))" "${@:2}" | sed -u -E '/^  (CC|CCLD|AR) /d'
}

# conda_postgres MAJOR: installs conda-forge's build once, and prints its prefix.
# micromamba is no Debian package, so a step that needs it starts with need_micromamba.
conda_postgres() {
    local prefix=$CI_WORK/postgres-$1
    if [[ ! -x $prefix/bin/initdb ]]; then
        quietly micromamba create -y -q -p "$prefix" --override-channels -c conda-forge \
            "postgresql=$1" || die "cannot install PostgreSQL $1 from conda-forge"
    fi
    printf '%s\n' "$prefix"
}

need_micromamba() {
    command -v micromamba >/dev/null || skip_step "it needs micromamba, to install from conda-forge"
}

# skip_step WHY: the summary shows the step as skipped.
skip_step() {
    say "SKIPPED: $1"
    exit 77
}

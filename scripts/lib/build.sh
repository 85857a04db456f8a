# shellcheck shell=bash
# Builds in the source tree. Needs common.sh.

# True if the tree is configured, with the libpq that PG_CONFIG names if it is set.
is_configured() {
    [[ -f $TOP/Makefile && -f $TOP/t/build.conf ]] || return
    [[ -z ${PG_CONFIG:-} ]] || grep -qFx "pg_config=$(command -v "$PG_CONFIG")" "$TOP/t/build.conf"
}

# configure_tree [OPTION...]: with no option, it keeps a configuration that is there.
configure_tree() {
    (($# > 0)) || ! is_configured || return 0
    say "Configuring"
    (
        cd "$TOP" || exit
        quietly autoreconf -i && quietly ./configure "$@" && quietly make clean
    ) || die "configure failed"
}

# make_targets [TARGET...]
make_targets() {
    say "Building"
    quietly make -s -C "$TOP" -j"$(nproc)" "$@" || die "the build failed"
}

# shellcheck shell=bash
# Builds in the source tree. Needs common.sh.

# True if the tree is configured, with the libpq that PG_CONFIG names if it is set.
is_configured() {
    [[ -f $TOP/Makefile && -f $TOP/t/build.conf ]] || return
    [[ -z ${PG_CONFIG:-} ]] || grep -qFx "pg_config=$(command -v "$PG_CONFIG")" "$TOP/t/build.conf"
}

# is_new NAME HEADER: the library came after the tree was configured, as when the demo was first.
is_new() {
    ! grep -qFx "have_$1=yes" "$TOP/t/build.conf" &&
        cc -E - <<<"#include <$2>" >/dev/null 2>&1
}

# With the options that it had before.
configure_again() {
    say "Configuring again"
    (cd "$TOP" && quietly ./config.status --recheck && quietly ./config.status) ||
        die "configure failed"
}

# configure_tree [OPTION...]: with no option, it keeps the options of a configured tree.
configure_tree() {
    if (($# == 0)) && is_configured; then
        if is_new libuv uv.h || is_new microhttpd microhttpd.h; then
            configure_again
        fi
        return
    fi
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

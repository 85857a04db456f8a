# shellcheck shell=bash
# Builds libpq from Debian's source, for a system that Debian has no libpq for.
# Needs .ci/lib.sh.

# build_libpq PREFIX LIBRARY [OPTION...]: LIBRARY is the file to make, and the options are
# configure's. Leaves PREFIX/include and PREFIX/lib, as --with-libpq wants them.
build_libpq() {
    local prefix=$1 library=$2 tarball
    [[ ! -e $prefix/lib/$library ]] || return 0
    need_packages bison bzip2 flex make perl
    tarball=$("$TOP/scripts/fetch-debian-source" postgresql-15 "$PGBENCH_CACHE" bookworm)
    mkdir -p "$prefix"/{source,include,lib}
    tar -xf "$tarball" -C "$prefix/source" --strip-components=1
    say "Building $library"
    (
        cd "$prefix/source"
        quietly ./configure --without-zlib --without-readline CFLAGS=-O0 "${@:3}" &&
            quietly make -C src/backend generated-headers &&
            quietly make -j"$JOBS" -C src/port libpgport_shlib.a &&
            quietly make -j"$JOBS" -C src/common libpgcommon_shlib.a &&
            # Otherwise it would also build the server's copies of those two, and link them.
            quietly make -j"$JOBS" -C src/interfaces/libpq -o submake-libpgport LIBS= "$library" &&
            cp src/include/{postgres_ext,pg_config_ext}.h src/interfaces/libpq/libpq-{fe,events}.h \
                ../include &&
            cp -P src/interfaces/libpq/libpq.[ads]* ../lib
    ) || die "cannot build libpq"
}

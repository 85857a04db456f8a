AC_PREREQ([2.69])
AC_INIT([libpqbatch], [1.2.0])
AC_CONFIG_SRCDIR([include/pqbatch.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
PQB_INSTALL_PATHS
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
: ${AR_FLAGS=cr}
AM_PROG_AR
LT_INIT([win32-dll])

PQB_COMPILER_FLAGS
PQB_SYSTEM
PQB_LIBPQ
PQB_OPENSSL

# Only one example needs libuv.
have_libuv=no
AC_CHECK_HEADER([uv.h], [AC_CHECK_LIB([uv], [uv_poll_init], [have_libuv=yes])])
AC_SUBST([have_libuv])
AM_CONDITIONAL([HAVE_LIBUV], [test "$have_libuv" = yes])

# And one needs libmicrohttpd.
have_microhttpd=no
AC_CHECK_HEADER([microhttpd.h],
    [AC_CHECK_LIB([microhttpd], [MHD_start_daemon], [have_microhttpd=yes])])
AC_SUBST([have_microhttpd])
AM_CONDITIONAL([HAVE_MICROHTTPD], [test "$have_microhttpd" = yes])

AC_CONFIG_FILES([Makefile lib/libpqbatch.pc t/build.conf])
AC_OUTPUT

AC_MSG_NOTICE([libpq: $LIBPQ_VERSION; OpenSSL: $with_openssl; sanitizers: $enable_sanitizers])

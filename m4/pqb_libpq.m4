# PQB_LIBPQ
# Finds libpq, through pg_config or in a given folder, and probes for the calls that libpq 17 added.
AC_DEFUN([PQB_LIBPQ], [
AC_REQUIRE([PQB_SYSTEM])
AC_ARG_VAR([PG_CONFIG], [the pg_config of the libpq to build with])
AC_ARG_WITH([libpq],
  [AS_HELP_STRING([--with-libpq=DIR],
    [take libpq from DIR/include and DIR/lib, where its pg_config cannot run])])
pqb_wanted=${PG_CONFIG:-pg_config}
PG_CONFIG=`command -v "$pqb_wanted"`
AS_CASE([$PG_CONFIG], [/* | ''], [], [PG_CONFIG=`pwd`/$PG_CONFIG])
PG_BINDIR=`"$PG_CONFIG" --bindir 2>/dev/null`
AS_CASE([$with_libpq],
  ['' | yes], [
    LIBPQ_VERSION=`"$PG_CONFIG" --version 2>/dev/null` ||
      AC_MSG_ERROR([cannot run $pqb_wanted: install libpq-dev, or set PG_CONFIG])
    pqb_includedir=`"$PG_CONFIG" --includedir`
    pqb_libdir=`"$PG_CONFIG" --libdir`],
  [/*], [
    LIBPQ_VERSION="the one in $with_libpq"
    pqb_includedir=$with_libpq/include
    pqb_libdir=$with_libpq/lib],
  [AC_MSG_ERROR([--with-libpq needs a full path, not "$with_libpq"])])

LIBPQ_CPPFLAGS=
AS_IF([test "x$pqb_includedir" != x/usr/include], [LIBPQ_CPPFLAGS="-I$pqb_includedir"])

# Without an rpath, the loader would quietly take the system's libpq instead. Windows has none.
AS_CASE([$is_windows:$pqb_libdir],
  [yes:*], [LIBPQ_LIBS="-L$pqb_libdir -lpq"],
  [no:/lib | no:/lib64 | no:/usr/lib | no:/usr/lib64 | no:/lib/*-linux-* | no:/usr/lib/*-linux-*],
  [LIBPQ_LIBS="-lpq"],
  [LIBPQ_LIBS="-L$pqb_libdir -Wl,-rpath,$pqb_libdir -lpq"])

pqb_saved_CPPFLAGS=$CPPFLAGS
pqb_saved_LIBS=$LIBS
CPPFLAGS="$LIBPQ_CPPFLAGS $CPPFLAGS"
LIBS="$LIBPQ_LIBS $LIBS"
AC_CHECK_HEADER([libpq-fe.h], [],
  [AC_MSG_ERROR([libpq-fe.h is not in $pqb_includedir: install libpq-dev, or set PG_CONFIG])])
AC_CHECK_FUNC([PQenterPipelineMode], [],
  [AC_MSG_ERROR([libpq 14 or later is needed, not $LIBPQ_VERSION])])
# Only a warning, since it is the libpq at run time that counts.
AS_CASE(["$LIBPQ_VERSION "],
  [["PostgreSQL 14."[0-9]" "* | "PostgreSQL 14.10 "* | "PostgreSQL 15."[0-5]" "* | \
    "PostgreSQL 16."[01]" "*]],
  [AC_MSG_WARN([with libpq before 14.11, 15.6 or 16.2, a refused commit costs the connection])])
# It stands for all the calls that libpq 17 added.
AC_CHECK_FUNCS([PQsendPipelineSync])
CPPFLAGS=$pqb_saved_CPPFLAGS
LIBS=$pqb_saved_LIBS

AC_SUBST([PG_BINDIR])
AC_SUBST([LIBPQ_CPPFLAGS])
AC_SUBST([LIBPQ_LIBS])
])

# PQB_OPENSSL
# The library looks into libpq's SSL objects, so it must use the same OpenSSL.
# Probing with libpq's paths first finds one that was installed beside it.
AC_DEFUN([PQB_OPENSSL], [
AC_REQUIRE([PQB_LIBPQ])
AC_ARG_WITH([openssl],
  [AS_HELP_STRING([--without-openssl], [for a libpq that was built without OpenSSL])],
  [], [with_openssl=yes])
OPENSSL_LIBS=
AS_IF([test "x$with_openssl" != xno], [
  pqb_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$LIBPQ_CPPFLAGS $CPPFLAGS"
  AC_CHECK_HEADER([openssl/ssl.h],
    [AC_CHECK_LIB([ssl], [SSL_has_pending], [OPENSSL_LIBS=-lssl], [], [$LIBPQ_LIBS])])
  CPPFLAGS=$pqb_saved_CPPFLAGS
  AS_IF([test "x$OPENSSL_LIBS" = x],
    [AC_MSG_ERROR([OpenSSL 1.1 or later is needed: install libssl-dev, or use --without-openssl])])
  AC_DEFINE([HAVE_OPENSSL], [1], [Define to 1 to ask OpenSSL for the bytes that it holds.])
])
AC_SUBST([OPENSSL_LIBS])
])

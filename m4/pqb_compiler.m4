# PQB_COMPILER_FLAGS
# Sets WARNING_CFLAGS and SANITIZER_FLAGS. They stay out of CFLAGS, which is the
# user's, and so out of configure's own probes.
AC_DEFUN([PQB_COMPILER_FLAGS], [
WARNING_CFLAGS="-Wall -Wextra -Wmissing-prototypes -Wstrict-prototypes -Wshadow -Wvla"
AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
    [build with -fsanitize=LIST @<:@address,undefined@:>@])],
  [], [enable_sanitizers=no])
AS_IF([test "x$enable_sanitizers" = xyes], [enable_sanitizers=address,undefined])
SANITIZER_FLAGS=
AS_IF([test "x$enable_sanitizers" != xno], [
  SANITIZER_FLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
  pqb_saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS $SANITIZER_FLAGS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [],
    [AC_MSG_ERROR([$CC cannot link with -fsanitize=$enable_sanitizers])])
  CFLAGS=$pqb_saved_CFLAGS
])
AC_SUBST([SANITIZER_FLAGS])

AC_ARG_ENABLE([assertions],
  [AS_HELP_STRING([--enable-assertions],
    [abort on a broken invariant, for testing only @<:@with sanitizers@:>@])],
  [], [AS_IF([test "x$enable_sanitizers" = xno], [enable_assertions=no], [enable_assertions=yes])])
AS_IF([test "x$enable_assertions" != xyes], [ASSERTION_CPPFLAGS=-DNDEBUG])
AC_SUBST([ASSERTION_CPPFLAGS])
AC_SUBST([enable_assertions])
])

# PQB_SYSTEM
# Chooses the port in lib/base/os, what it may call, and how the shared library is linked.
AC_DEFUN([PQB_SYSTEM], [
AC_REQUIRE([AC_CANONICAL_HOST])
AS_CASE([$host_os], [mingw*], [is_windows=yes], [is_windows=no])
AM_CONDITIONAL([WINDOWS], [test "$is_windows" = yes])

AS_IF([test "$is_windows" = yes], [
  LIBS="-lws2_32 $LIBS"
  AC_DEFINE([_CRT_RAND_S], [1], [Define to 1 to have Windows declare rand_s.])
], [
  AC_SEARCH_LIBS([dladdr], [dl])
  AC_SEARCH_LIBS([pthread_mutex_trylock], [pthread])
  AC_CHECK_FUNCS([pthread_condattr_setclock])
  AC_CHECK_HEADERS([sys/eventfd.h sys/random.h])
])

AC_CHECK_DECL([__ELF__], [is_elf=yes], [is_elf=no])
AM_CONDITIONAL([ELF], [test "$is_elf" = yes])

# Some tests take the place of glibc's own functions.
AC_CHECK_DECL([__GLIBC__], [has_glibc=yes], [has_glibc=no])
AM_CONDITIONAL([GLIBC], [test "$has_glibc" = yes])
AC_SUBST([has_glibc])
])

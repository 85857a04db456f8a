ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include $(INTERNAL_CPPFLAGS) -I$(top_srcdir)/t/lib \
	$(LIBPQ_CPPFLAGS)
AM_CFLAGS = -std=c11 $(WARNING_CFLAGS) $(SANITIZER_FLAGS)

# Only the library and its unit tests see the private headers.
lib/% t/unit/%: INTERNAL_CPPFLAGS = -I$(top_srcdir)/lib $(ASSERTION_CPPFLAGS)

# Programs link the shared library, as a user's do.
PQBATCH_LDADD = lib/libpqbatch.la $(LIBPQ_LIBS) $(OPENSSL_LIBS)
# They run in place, with no wrapper script. Libtool can do that only with ELF.
if ELF
AM_LDFLAGS = -no-install
endif

# Each fragment adds to these.
noinst_PROGRAMS =
noinst_LIBRARIES =
noinst_HEADERS =
EXTRA_PROGRAMS =
EXTRA_DIST = COPYING scripts
CLEANFILES =
.PHONY:

# Libtool would split such a path, and so write or remove files outside it.
refuse_space = $(if $(word 2,$(DESTDIR)$(libdir)),\
	$(error cannot install into "$(DESTDIR)$(libdir)": choose a path without a space))
$(if $(filter install% uninstall%,$(MAKECMDGOALS)),$(refuse_space))

include lib/local.am
include cli/local.am
include pgbench-patch/local.am
include t/local.am
include bench/local.am
include examples/exactly_once.am
include examples/basic.am
include man/local.am
include docs/local.am
include debian/local.am
include examples/service.am

# Only lib/base/os/ calls the operating system, so that a port changes only that folder.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build   qw(library_objects);
use PQBatch::Command qw(must_run);

# What any folder may use: ISO C, and what the compiler and the sanitizers put in.
my %PORTABLE = map { $_ => 1 } qw(
  bsearch calloc free malloc qsort realloc snprintf vsnprintf strtod strtof strtol strtoull
  memchr memcmp memcpy memmove memset strchr strcmp strcpy strcspn strlen strncmp strpbrk strrchr
  strspn strstr bcmp _GLOBAL_OFFSET_TABLE_
);
my $ELSEWHERE = qr/\A(?:pqbi?_|PQ|pg_|SSL_pending\z|__)/;

# An object's undefined symbols. The C library's variants, such as __read_chk, count as the call.
sub references {
    my ($object) = @_;
    return map { s/\A__(\w+)_chk\z/$1/r } must_run([ 'nm', '-u', $object ]) =~ /(\S+)$/mg;
}

my %objects = library_objects();
my (%inside, @outside);
for my $source (sort keys %objects) {
    my @calls = grep { !$PORTABLE{$_} && !/$ELSEWHERE/ } references($objects{$source});
    if ($source =~ m{\Alib/base/os/}) { $inside{$_} = 1 for @calls }
    else                       { push @outside, map { "$source: $_" } @calls }
}
ok($inside{poll} && $inside{getpid}, 'the symbols were understood');
is(join("\n", @outside), q{}, 'no object outside lib/base/os/ calls the system');
done_testing();

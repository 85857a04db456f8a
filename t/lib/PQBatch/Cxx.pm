package PQBatch::Cxx;

# Compiles C++ against the library as built. configure does not look for a C++ compiler, so that a
# build needs none.

use strict;
use warnings;

use Exporter qw(import);

use PQBatch::Build   qw(build_path build_setting source_path);
use PQBatch::Command qw(must_run run_command);

our @EXPORT_OK = qw(cxx_command has_cxx link_cxx);

# By default the C compiler's sibling, since a sanitizer's parts must match.
my @CXX = split q{ }, $ENV{CXX} // (build_setting('cc') =~ /clang/ ? 'clang++' : 'g++');

sub has_cxx {
    return run_command([ @CXX, '--version' ])->{status} == 0;
}

sub cxx_command {
    my (@arguments) = @_;
    return [
        @CXX,
        qw(-std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Werror),
        '-I' . source_path('include'),
        @arguments,
        map { split q{ }, build_setting($_) } qw(sanitizer_flags libpq_cppflags)
    ];
}

# Returns the program's path, and dies with the compiler's messages if there are any.
sub link_cxx {
    my ($program, @arguments) = @_;
    my $libs = build_path('lib/.libs');
    my @link = ("-L$libs", "-Wl,-rpath,$libs", '-lpqbatch', split q{ }, build_setting('libpq_libs'));
    must_run(cxx_command('-o', $program, @arguments, @link));
    return $program;
}

1;

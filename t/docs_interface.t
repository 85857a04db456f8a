# The header, the shared library, the man pages and the packaging tell of the same interface.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Basename qw(basename);
use File::Glob     qw(bsd_glob);
use File::Temp     qw(tempdir);
use List::Util     qw(uniq);
use Test::More;

use PQBatch::Build   qw(build_path build_setting source_path);
use PQBatch::Command qw(must_run read_file);
use PQBatch::Samples qw(compile_program manual_pages);

my $header = read_file(source_path('include/pqbatch.h'));
my $pages  = build_path('man/pages');

# Read through the preprocessor, so that a mistake in man/Header.pm cannot hide itself.
my @cc       = split q{ }, build_setting('cc') . q{ } . build_setting('libpq_cppflags');
my $expanded = must_run([ @cc, qw(-E -P), source_path('include/pqbatch.h') ]);
my @declared = sort { $a cmp $b } $expanded =~ /\b(pqb_\w+)\s*\((?!\*)/g;
my @callable = sort 'pqb_add', @declared;

sub page_for {
    my ($name) = @_;
    my $text = read_file("$pages/man3/$name.3");
    return $text =~ /\A[.]so (\S+)/ ? read_file("$pages/$1") : $text;
}

subtest 'functions' => sub {
    my $symbols = must_run([ qw(nm -D --defined-only), build_path('lib/.libs/libpqbatch.so') ]);
    cmp_ok(scalar @declared, '>', 50, 'the header was understood');
    is_deeply([ sort { $a cmp $b } $symbols =~ / [^A] (\w+)/g ], \@declared, 'each is exported');
    is_deeply([ sort map { basename($_, '.3') } bsd_glob("$pages/man3/*") ],
        \@callable, 'each has a page');
    is_deeply([ grep { page_for($_) !~ /^[.]SH NAME\n.*\b$_\b/m } @callable ], [], 'that names it');
    is_deeply([ grep { page_for($_) !~ /^[.]SS $_\(\)\n[^.]/m } @declared ], [], 'and tells of it');
    is_deeply([ sort { $a cmp $b } read_file("$pages/man7/libpqbatch.7") =~ /^[.]BR (\w+) \(3\),?$/mg ],
        \@callable, 'the overview lists them');
};

subtest 'constants' => sub {
    my $all       = join q{}, map { page_for($_) } @callable;
    my @constants = uniq $expanded =~ /\b(PQB_\w+)/g;
    cmp_ok(scalar @constants, '>', 50, 'the header was understood');
    is_deeply([ grep { $all !~ /^[.]TP\n.*\\fB$_\\fP/m } @constants ], [], 'each has an entry');
};

subtest 'the manual names nothing that the header lacks' => sub {
    for my $page (grep { !/pgbench|benchmarks|testing|CONTRIBUTING/ } manual_pages()) {
        my @names = uniq read_file(source_path($page)) =~ /\b((?:pqb|PQB)_\w*[[:alnum:]])\b/g;
        is_deeply([ grep { $header !~ /\b$_\b/ && $_ ne 'PQB_NO_INSTALL' } @names ], [], $page);
    }
};

subtest 'versions' => sub {
    my $version = build_setting('version');
    my ($major, $minor, $patch) = split /[.]/, $version;
    my $number  = $major * 10_000 + $minor * 100 + $patch;
    my $program = compile_program(<<'C', tempdir(CLEANUP => 1));
#include <pqbatch.h>
#include <stdio.h>
int main(void)
{
    printf("%d.%d.%d %d %d", PQB_VERSION_MAJOR, PQB_VERSION_MINOR, PQB_VERSION_PATCH, PQB_VERSION,
           pqb_version());
    return 0;
}
C
    is(must_run([$program]), "$version $number $number", 'the macros and the call');
    like(read_file(source_path('debian/changelog')), qr/\Alibpqbatch \(\Q$version\E\)/, 'Debian');
};

done_testing();

# The library as a user gets it: installed, linked through pkg-config, and a guest in the process.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Cwd        qw(abs_path);
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build qw(build_path build_setting source_path);
use PQBatch::Cluster;
use PQBatch::Command qw(must_run read_file run_command write_file);

my $scratch = tempdir(CLEANUP => 1);
my @cc      = map { split q{ }, build_setting($_) } qw(cc sanitizer_flags);
my @strict  = qw(-Wall -Wextra -Wpedantic -Werror);
my @include = ('-I' . source_path('include'), split q{ }, build_setting('libpq_cppflags'));

sub compiles {
    my ($compiler, $values) = @_;
    write_file("$scratch/add.c", <<"C");
#include <pqbatch.h>
int add(pqb_batch *batch, pqb_value v) { (void)v; return pqb_add(batch, "SELECT"$values); }
C
    return run_command([ @{$compiler}, @include, '-fsyntax-only', "$scratch/add.c" ])->{status} == 0;
}

subtest 'pqb_add takes values only' => sub {
    my %compiler = (C => [ @cc, '-std=c11' ], 'C++' => [qw(g++ -x c++ -std=c++11)]);
    for my $language (sort keys %compiler) {
        my $compiler = $compiler{$language};
        for my $count (0, 1, 20) {
            ok(compiles([ @{$compiler}, @strict ], ', v' x $count), "$language: $count values");
        }

        # Without warnings, so that only a true error counts.
        for my $bad (', 7', ', "x"', ', v, 0', ', 1.5, v', ', NULL', ', &v', ', v' x 18 . ', 7') {
            ok(!compiles([ @{$compiler}, '-w' ], $bad), "$language: not (sql$bad)");
        }
    }
};

my $prefix = "$scratch/prefix";
must_run(
    [
        'make', '-C', build_path(q{.}), "DESTDIR=$prefix",
        qw(libdir=/lib includedir=/include install-libLTLIBRARIES install-includeHEADERS),
        'install-pkgconfigDATA'
    ],
    env => { MAKEFLAGS => undef }
);
my ($shared, $static) = map { "$prefix/lib/libpqbatch.$_" } qw(so a);

subtest 'the exports are the calls in the header' => sub {
    my @declared = read_file(source_path('include/pqbatch.h')) =~ /^\w[\w *]*\b(pqb_\w*[a-z])\(/mg;
    my @exported = must_run([ qw(nm -D --defined-only), $shared ]) =~ / [^A] (\S+)$/mg;
    cmp_ok(scalar @declared, '>', 50, 'the header was understood');
    my %released =
      read_file(source_path('abi/1.1.0/libpqbatch.abi')) =~ /<elf-symbol name='(\w+)' version='(\S+)'/g;
    is_deeply(
        [ sort @exported ],
        [ sort map { "$_\@\@" . ($released{$_} // 'PQBATCH_1.2') } @declared ],
        'and each has the version that brought it'
    );
    like(must_run([ qw(readelf -d), $shared ]), qr/NODELETE/, 'dlclose leaves it loaded');
};

subtest 'programs link the shared library, unless they are unit tests' => sub {
    my @targets  = read_file(build_path('Makefile')) =~ m{^((?:t|examples)/\S+)\$[(]EXEEXT[)]:}mg;
    my @programs = map { build_path($_) } grep { !m{^t/unit/} } @targets;
    cmp_ok(scalar @programs, '>', 50, 'the programs were found');
    like(must_run([ 'nm', build_path('t/unit/tokens') ]), qr/ pqbi_/, 'a unit test has the insides');
    is_deeply([ grep { must_run([ 'nm', $_ ]) =~ / pqbi_/ } @programs ], [], 'no other program has');

    my ($loaded) = must_run([ 'ldd', build_path('t/values/getters') ]) =~ /libpqbatch\S* => (.*) [(]/;
    is(abs_path($loaded), abs_path(build_path('lib/.libs/libpqbatch.so')), 'they load this build');
};

subtest 'it is a guest' => sub {
    my $symbols = must_run([ 'nm', $static ]);
    my %used    = map { s/^__(\w+)_chk$/$1/r => 1 } $symbols =~ / U (\w+)/g;
    ok($used{PQgetResult}, 'the symbols were understood');
    my @banned = qw(
      exit _exit _Exit quick_exit abort atexit
      printf vprintf fprintf vfprintf dprintf puts fputs putchar fwrite perror stdout stderr syslog
      signal sigaction raise alarm setlocale pthread_create thrd_create system strtok rand srand
    );
    is_deeply([ grep { $used{$_} } @banned ], [], 'no exit, printing, handlers or threads');
    is(
        $used{__assert_fail} ? 'yes' : 'no',
        build_setting('assertions'),
        'assertions only if they were asked for'
    );
    is_deeply([ grep { !/^(?:pqbi?_|__)/ } $symbols =~ / [A-TV-Z] (\S+)/g ],
        [], 'every global name has the prefix');

    return if build_setting('sanitizer_flags');    # they add data and libraries of their own
    is_deeply([ must_run([ qw(objdump -t), $static ]) =~ / O [.]t?(?:data|bss)\s+\w+ (.*)/g ],
        ['abandoned'], 'no global state, but for cancel requests that outlast their connection');
    my @needed = must_run([ qw(readelf -d), $shared ]) =~ /NEEDED.*\[(.*?)[.]so/g;
    is_deeply([ grep { !/^lib(?:pq|ssl|crypto|c)$/ } @needed ], [], 'only libpq, OpenSSL and libc');
};

subtest 'the first example builds against it' => sub {
    my $cluster = PQBatch::Cluster->new;
    my @query   = (
        'pkg-config', "--define-variable=libdir=$prefix/lib",
        "--define-variable=includedir=$prefix/include", "$prefix/lib/pkgconfig/libpqbatch.pc"
    );
    my %flags = (
        shared => must_run([ @query, qw(--cflags --libs) ]) . " -Wl,-rpath,$prefix/lib",
        static => must_run([ @query, qw(--cflags --libs --static) ]) =~ s/-lpqbatch/$static/r,
    );
    for my $kind (sort keys %flags) {
        my @build = (@cc, @strict, '-std=c11', source_path('examples/first.c'));
        must_run([ @build, '-o', "$scratch/first", split q{ }, $flags{$kind} ]);
        is(must_run([ "$scratch/first", $cluster->dsn ]), "stored: cold, mild, warm\n", $kind);
    }
    my $failure = run_command([ "$scratch/first", $cluster->dsn . ' dbname=absent' ]);
    is($failure->{status}, 1, 'a failed connection fails it');
    like($failure->{err}, qr/"absent" does not exist/, 'with the reason');
};

done_testing();

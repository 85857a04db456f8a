# The C++ interface, with exceptions and without, and its example. CXX names another compiler.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build qw(build_path source_path);
use PQBatch::Cluster;
use PQBatch::Command   qw(finish_command must_run read_file run_command start_command write_file);
use PQBatch::Cxx       qw(cxx_command has_cxx link_cxx);
use PQBatch::Scenarios qw(run_scenarios);

if (!has_cxx()) {
    diag('SKIPPED the C++ interface: there is no C++ compiler');
    plan skip_all => 'no C++ compiler';
}

my $scratch = tempdir(CLEANUP => 1);
my $cluster = PQBatch::Cluster->new;

# As one unit, since the standard headers take most of the time.
my @parts = map { source_path("t/cxx/$_.cpp") } qw(values rows owners callbacks allocations);
write_file("$scratch/all.cpp", join q{}, map { qq{#include "$_"\n} } @parts);
for my $mode (qw(exceptions no-exceptions)) {
    my $program = link_cxx(
        "$scratch/$mode", "-f$mode", qw(-Wconversion -Wsign-conversion -pthread),
        '-I' . source_path('t/lib'),
        "$scratch/all.cpp", (map { build_path("t/lib/lib$_.a") } qw(harness interpose)), '-ldl'
    );
    run_scenarios($program, cluster => $cluster);
}

subtest 'what could dangle or change its meaning does not compile' => sub {
    my $source = source_path('t/cxx/refused.cpp');
    my @lines  = split /\n/, read_file($source);
    my @marked = grep { $lines[ $_ - 1 ] =~ m{/[*] refused} } 1 .. @lines;
    my @all    = must_run(cxx_command('--version')) =~ /clang/ ? '-ferror-limit=0' : ();
    my $errors = run_command(cxx_command(qw(-fsyntax-only -DREFUSED), @all, $source))->{err};
    my %blamed = map { $_ => 1 } $errors =~ /refused[.]cpp:(\d+):\d+:/g;
    cmp_ok(scalar @marked, '>', 10, 'the marks were understood');
    is_deeply([ sort { $a <=> $b } keys %blamed ], \@marked, 'each marked line') or diag($errors);
};

subtest 'the example tells each change once' => sub {
    my $folder  = "$scratch/folder";
    my $program = link_cxx("$scratch/changes", source_path('examples/changes.cpp'));
    my @changes = ($program, $folder, $cluster->dsn);
    my @names   = sort "a\xFF'", 'link', map { "sub/$_" } 1 .. 100;
    make_path("$folder/sub");
    write_file("$folder/$_", 'old') for grep { $_ ne 'link' } @names;
    symlink 'nowhere', "$folder/link";

    my @results = map { finish_command($_, 60) } map { start_command(\@changes) } 1 .. 3;
    is(join(q{}, map { "$_->{status}$_->{err}" } @results), '000', 'three runs at once succeed');
    is(join(q{}, map { $_->{out} } @results), join(q{}, map { "added $_\n" } @names), 'one tells');
    is($cluster->sql('SELECT count(*), count(size), sum(size) FROM watched_file'),
        '102|101|303', 'the table');

    write_file("$folder/sub/1", 'longer');
    utime 1, 1, "$folder/sub/2";
    unlink "$folder/a\xFF'";
    $cluster->sql('ALTER TABLE watched_file ADD CONSTRAINT small CHECK (size < 4)');
    my $refused = run_command(\@changes);
    like("$refused->{status} $refused->{out}$refused->{err}", qr/\A1 changes: .*small/, 'a failure');
    $cluster->sql('ALTER TABLE watched_file DROP CONSTRAINT small');
    is(must_run(\@changes), "changed sub/1\nchanged sub/2\nremoved a\xFF'\n", 'loses no change');
    is(must_run(\@changes), q{}, 'and then there is none');
};

done_testing();

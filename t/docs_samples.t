# Every sample in the manual runs.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use English    qw(-no_match_vars);
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build qw(build_path source_path);
use PQBatch::Cluster;
use PQBatch::Command qw(read_file run_command write_file);
use PQBatch::Cxx     qw(has_cxx link_cxx);
use PQBatch::Samples qw(compile_program manual_pages needs_driver program_of samples_in);

my $cluster = PQBatch::Cluster->new;
my $scratch = tempdir(CLEANUP => 1);
my %server  = (PGHOST => $cluster->dir, PGPORT => $cluster->port, PGUSER => 'postgres');

sub check_program {
    my ($sample, $name, $build) = @_;
    my $program = eval { $build->() };
    ok($program, "$name compiles") or return diag($EVAL_ERROR);

    my $result = run_command([$program], env => \%server, timeout => 60);
    is("$result->{status} $result->{err}", '0 ', "$name runs without complaint");
    is($result->{out}, $sample->{output}, "$name prints what is shown") if $sample->{output};
    return;
}

sub check_c {
    my ($sample, $name) = @_;
    return check_program($sample, $name, sub { compile_program(program_of($sample), $scratch) });
}

sub check_cpp {
    my ($sample, $name) = @_;
    if (!has_cxx()) {
        diag("SKIPPED $name: there is no C++ compiler");
        return;
    }
    write_file("$scratch/sample.cpp", program_of($sample));
    return check_program($sample, $name, sub { link_cxx("$scratch/sample", "$scratch/sample.cpp") });
}

sub check_sql {
    my ($sample, $name) = @_;
    return ok(eval { $cluster->sql($sample->{code}); 1 } // 0, "$name runs") || diag($EVAL_ERROR);
}

# Shell blocks that need root or a setting of their own, by how they begin, and what runs them.
my %RUN_ELSEWHERE = (
    'scripts/demo'       => 't/demo.t and .ci/run',
    'autoreconf'         => 'scripts/check-install',
    'dpkg-buildpackage'  => 'scripts/check-install',
    'apt-get'            => 't/packages.t',
    'pgbench-batch'      => 't/pgbench_runs.t',
);

sub check_pqbatch {
    my ($sample, $name) = @_;
    $cluster->sql($_) for 'DROP DATABASE IF EXISTS shop', 'CREATE DATABASE shop';
    write_file("$scratch/seed.sql", 'SELECT 6 * 7;');
    my %env    = (%server, PATH => build_path('cli') . ":$ENV{PATH}");
    my $result = run_command([ qw(bash -ec), $sample->{code} ], env => \%env, dir => $scratch);
    return like("$result->{status} $result->{out}", qr/\A0 .*42/s, "$name runs") || diag($result->{err});
}

sub check_shell {
    my ($sample, $name) = @_;
    my ($program) = split q{ }, $sample->{code};
    return check_pqbatch($sample, $name) if $program eq 'pqbatch';
    is(run_command([ qw(bash -n -c), $sample->{code} ])->{err}, q{}, "$name parses");
    return ok(delete $RUN_ELSEWHERE{$program}, "$name is run by another test");
}

sub indented_blocks {
    my ($text) = @_;
    return $text =~ s/^```.*?^```$//gmsr =~ /\n\n {4}(.*)/g;
}

sub check_pgbench {
    my ($sample, $name) = @_;
    return is($sample->{page}, 'docs/pgbench.md', "$name is where pgbench's tests find it");
}

sub check_phase_diagram {
    my ($sample, $name) = @_;
    my %drawn  = map { $_ => 1 } $sample->{code} =~ /--> (\w+)/g;
    my @phases = read_file(source_path('lib/core/pipeline/internal.h')) =~ /^ +PQBI_PHASE_(\w+)/mg;
    return is_deeply([ sort keys %drawn ], [ sort @phases ], "$name has every phase of a flight");
}

my %check = (
    c       => \&check_c,
    cpp     => \&check_cpp,
    sql     => \&check_sql,
    sh      => \&check_shell,
    pgbench => \&check_pgbench,
    mermaid => \&check_phase_diagram,
);

for my $page (manual_pages()) {
    $cluster->wipe;

    # t/drivers/page.t runs the samples that need other drivers.
    for my $sample (grep { !needs_driver($_) } samples_in($page)) {
        my $name  = "$page:$sample->{line}";
        my $check = $check{ $sample->{language} };
        $check ? $check->($sample, $name) : fail("$name: no test runs '$sample->{language}'");
    }
    is_deeply([ indented_blocks(read_file(source_path($page))) ], [],
        "$page has no sample outside a fence");
}

my ($first) = grep { $_->{language} eq 'c' } samples_in('README.md');
is($first->{code}, read_file(source_path('examples/first.c')), 'the README shows examples/first.c');

done_testing();

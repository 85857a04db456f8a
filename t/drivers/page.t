# Runs and lints the samples of docs/languages.md that need other drivers. PQB_TEST_DRIVERS names
# the prefix that has them, which .ci/steps/65-drivers makes.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/../lib";
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build qw(build_path source_path);
use PQBatch::Cluster;
use PQBatch::Command qw(run_command write_file);
use PQBatch::Cxx     qw(link_cxx);
use PQBatch::Samples qw(needs_driver samples_in);

my $prefix  = $ENV{PQB_TEST_DRIVERS} or BAIL_OUT('PQB_TEST_DRIVERS is not set');
my $cluster = PQBatch::Cluster->new;
my $scratch = tempdir(CLEANUP => 1);
my @python  = map { source_path($_) } qw(examples/consumers/batches.py t/drivers/transactions.py);
my %env     = (
    PGHOST                  => $cluster->dir,
    PGPORT                  => $cluster->port,
    PGUSER                  => 'postgres',
    LD_LIBRARY_PATH         => build_path('lib/.libs'),
    PYTHONPATH              => source_path('examples/consumers'),
    PYTHONDONTWRITEBYTECODE => 1,
);

sub succeeds {
    my ($name, @command) = @_;
    my $result = run_command(\@command, env => \%env, dir => $scratch);
    is($result->{status}, 0, $name) or diag("$result->{out}$result->{err}");
    return $result->{out};
}

sub command_for {
    my ($sample) = @_;
    my $is_python = $sample->{language} eq 'python';
    my $file      = "$scratch/line_$sample->{line}." . ($is_python ? 'py' : 'cpp');
    write_file($file, $sample->{code});
    if ($is_python) {
        push @python, $file;
        return ("$prefix/bin/python", $file);
    }
    my @pqxx = ('-isystem', "$prefix/include", "-L$prefix/lib", "-Wl,-rpath,$prefix/lib", '-lpqxx');
    return link_cxx("$scratch/sample", $file, @pqxx);
}

my %count;
for my $sample (grep { needs_driver($_) } samples_in('docs/languages.md')) {
    my $name = "the sample at line $sample->{line}";
    $count{ $sample->{language} }++;
    if ($sample->{language} eq 'sql') {
        $cluster->sql($sample->{code});
        next;
    }
    is(succeeds("$name runs", command_for($sample)), $sample->{output}, 'and prints what is shown');
}
ok($count{python} && $count{cpp}, 'the page was understood');

for my $implementation (qw(c python)) {
    local $env{PSYCOPG_IMPL} = $implementation;
    succeeds("transactions, with psycopg in $implementation", "$prefix/bin/python", $python[1]);
}

my @ruff = (qw(--quiet --no-cache --line-length 100), @python);
succeeds('lint',   "$prefix/bin/ruff", qw(check --select), 'ANN,B,E,F,UP,W', @ruff);
succeeds('layout', "$prefix/bin/ruff", qw(format --diff),  @ruff);
succeeds('types',  "$prefix/bin/mypy", qw(--strict --cache-dir=/dev/null), @python);

done_testing();

# Random work gives the same results through the library as a statement at a time.
#
#   PQB_TEST_FULL=1 prove t/differential.t                 over 100,000 batches
#   PQB_TEST_SEED=7 PQB_TEST_ROUNDS=1 prove t/differential.t :: random
#
# PQB_TEST_VERBOSE=1 with prove -v shows all that a round does.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(source_path);
use PQBatch::Cluster;
use PQBatch::Command   qw(read_file);
use PQBatch::Scenarios qw(list_scenarios run_rounds run_scenarios);

my $PROGRAM = 't/differential/rounds';
my %DEFAULT_ROUNDS =
  $ENV{PQB_TEST_FULL}
  ? (random => 2100, settled => 300, ordinary => 100)
  : (random => 30, settled => 3, ordinary => 6);

my $cluster = PQBatch::Cluster->new(
    settings => { shared_preload_libraries => 'pg_stat_statements', log_min_messages => 'fatal' });
$cluster->sql(read_file(source_path('t/differential/fixture.sql')));
$cluster->sql("CREATE DATABASE $_ TEMPLATE postgres") for qw(subject twin);
$cluster->sql('CREATE EXTENSION pg_stat_statements');

for my $scenario (list_scenarios($PROGRAM)) {
    my %total = run_rounds($PROGRAM, $scenario, $cluster, $DEFAULT_ROUNDS{$scenario});
    cmp_ok($total{quick_guards}, '>', 0, 'some chunks had the quick guard')
      if $scenario eq 'settled' && !$ENV{PQB_TEST_ROUNDS};
    next if $scenario ne 'random' || $ENV{PQB_TEST_ROUNDS};
    cmp_ok($total{merged}, '>', $total{statements} / 10, 'a good part of the work was merged');
    cmp_ok($total{$_}, '>', 0, "the work had some $_") for qw(failed resends);
}
run_scenarios('t/differential/reduced', cluster => $cluster);
run_scenarios('t/differential/chains', cluster => $cluster, transport => 'unix', timeout => 3600);
done_testing();

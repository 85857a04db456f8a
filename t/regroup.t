# PQB_REGROUP: set cases, and random mixes against their statements run one at a time.
#
#   PQB_TEST_FULL=1 prove t/regroup.t                       over 100,000 batches
#   PQB_TEST_SEED=7 PQB_TEST_ROUNDS=1 prove t/regroup.t :: random_mixes
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(list_scenarios run_rounds run_scenarios);

my $MIXES = 't/differential/mixes';
my %DEFAULT_ROUNDS =
  $ENV{PQB_TEST_FULL}
  ? (random_mixes => 9000, harmless_mixes => 50)
  : (random_mixes => 5, harmless_mixes => 1);

my $cluster = PQBatch::Cluster->new(
    settings => { shared_preload_libraries => 'pg_stat_statements', log_min_messages => 'fatal' });
run_scenarios("t/regroup/$_", cluster => $cluster) for qw(passing failures ties payoff);

$cluster->sql("CREATE DATABASE $_") for qw(subject twin);
$cluster->sql('CREATE EXTENSION pg_stat_statements');
for my $scenario (list_scenarios($MIXES)) {
    my %total = run_rounds($MIXES, $scenario, $cluster, $DEFAULT_ROUNDS{$scenario});
    cmp_ok($total{regrouped}, '>', $total{statements} / 40, 'a good part was regrouped and merged')
      if !$ENV{PQB_TEST_ROUNDS};

    # Chance does this to about one batch in 10,000. More would point to statements out of order.
    cmp_ok($total{reordered}, '<=', $total{batches} / 2000, 'serial values kept their order')
      if !$ENV{PQB_TEST_ROUNDS};
}
done_testing();

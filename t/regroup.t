# PQB_REGROUP: set cases, and random mixes against their statements run one at a time.
#
#   PQB_TEST_FULL=1 prove t/regroup.t                       over 100,000 batches
#   PQB_TEST_SEED=7 PQB_TEST_ROUNDS=1 prove t/regroup.t :: random_mixes
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Differential qw(differential_cluster play_scenarios);
use PQBatch::Scenarios    qw(run_scenarios);

my $cluster = differential_cluster();
run_scenarios("t/regroup/$_", cluster => $cluster) for qw(passing failures ties payoff);
$cluster->wipe;
play_scenarios(
    't/differential/mixes', $cluster,
    random_mixes   => { rounds => [ 5, 9000 ], least => { regrouped => 0.025 } },
    long_mixes     => { rounds => [ 2, 200 ],  least => { regrouped => 0.025 } },
    harmless_mixes => { rounds => [ 1, 50 ],   least => { regrouped => 0.5 } },
);
done_testing();

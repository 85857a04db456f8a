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

use PQBatch::Differential qw(differential_cluster play_scenarios);
use PQBatch::Scenarios    qw(run_scenarios);

my @kinds   = qw(timestamps uuids decimals arrays);
my $cluster = differential_cluster();
play_scenarios(
    't/differential/rounds', $cluster,
    random    => { rounds => [ 30, 2100 ], least => { merged => 0.1, failed => 0, resends => 0 } },
    written   => { rounds => [ 12, 1000 ], least => { merged => 0.05, failed => 0, resends => 0 } },
    unmerged  => { rounds => [ 4,  400 ],  least => { cache_hits => 0.4, failed => 0 } },
    long_runs => { rounds => [ 2,  200 ],  least => { merged_by_default => 0.02 } },
    settled   => { rounds => [ 3,  300 ],  least => { merged_by_default => 0, quick_guards => 0 } },
    ordinary  => { rounds => [ 6,  100 ],  least => { merged => 0.5 } },
    everyday  => { rounds => [ 4,  100 ],  least => { map { ("merged_$_" => 0.02) } @kinds } },
    clocks    => { rounds => [ 24, 2000 ], least => { merged => 0.02 } },
    sums      => { rounds => [ 16, 2000 ], least => { merged => 0.1, sums => 0.001, failed => 0 } },
    locks     => { rounds => [ 8,  400 ],  least => { blocked => 0.002, resends => 0.002, merged => 0 } },

    # Here the schema changes before every other batch.
    changes => {
        rounds => [ 22, 2000 ],
        least  => { cache_hits => 0.05, merged_by_default => 0.02, resends => 0 },
        caps   => { overtaken  => 50 }
    },
);
run_scenarios('t/differential/reduced', cluster => $cluster);
run_scenarios('t/differential/chains', cluster => $cluster, transport => 'unix', timeout => 3600);
done_testing();

# Transactions, savepoints, chained batches and retries.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios("t/transactions/$_", cluster => $cluster) for qw(atomicity savepoints random);
run_mostly_on_tcp("t/transactions/$_", cluster => $cluster) for qw(modes chain retry helper);

done_testing();

# A connection for each of many threads, and cancels from another.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

run_scenarios('t/faults/threads', cluster => PQBatch::Cluster->new, timeout => 86_400);
done_testing();

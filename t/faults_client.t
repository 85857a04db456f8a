# Faults in the client: failed allocations, wrong calls, signals and fork.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my @common = (cluster => PQBatch::Cluster->new, timeout => 86_400);

run_scenarios('t/faults/memory',  @common, transport  => 'unix');
run_scenarios('t/faults/model',   @common, transport  => 'unix');
run_scenarios('t/faults/process', @common, transports => [qw(tcp tls)]);
done_testing();

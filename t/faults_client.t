# Faults in the client: failed allocations, wrong calls, signals, fork, and a failed probe.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(failing_probes run_scenarios);

my @common = (cluster => PQBatch::Cluster->new, timeout => 86_400);

run_scenarios('t/faults/memory',  @common, transport  => 'unix');
run_scenarios('t/faults/model',   @common, transport  => 'unix');
run_scenarios('t/faults/process', @common, transports => [qw(tcp tls)]);
run_scenarios('t/faults/probe',   @common, transport  => 'unix');
run_scenarios(
    "t/faults/$_", @common, failing_probes(),
    only      => qr/^(?:one_allocation_fails|random_calls)$/,
    transport => 'unix'
) for qw(memory model);
done_testing();

# Several batches in flight, and the caller's own event loop.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios('t/event_loop/queue', cluster => $cluster, transports => [qw(tcp tls unix)]);
run_mostly_on_tcp('t/event_loop/readiness', cluster => $cluster, everywhere => qr/^loop_edge/);

done_testing();

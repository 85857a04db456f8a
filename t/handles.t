# The lifetimes of handles, and what they leave of the caller's connection.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios('t/handles/lifetimes', cluster => $cluster, transports => [qw(tcp tls unix)]);
run_scenarios('t/handles/guest', cluster => $cluster);

done_testing();

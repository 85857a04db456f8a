# Lifetimes, the queue and flow control, on every kind of connection.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
for my $program (qw(lifetimes queue flow)) {
    run_scenarios("t/core/$program", cluster => $cluster, transports => [qw(tcp tls unix)]);
}

done_testing();

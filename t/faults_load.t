# Backends are ended and the server is restarted under load, with fsync on.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new(settings => { fsync => 'on' });

run_scenarios(
    't/faults/load',
    cluster => $cluster,
    env     => { PQB_TEST_BINDIR => $cluster->bindir },
    timeout => 86_400
);
done_testing();

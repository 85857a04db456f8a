# Streams, and where to resume one that stops early.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp);

my $cluster = PQBatch::Cluster->new;
run_mostly_on_tcp("t/streams/$_", cluster => $cluster) for qw(running stopping);

done_testing();

# References, and what the server carries for them and for row counts.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp);

my $cluster = PQBatch::Cluster->new;
run_mostly_on_tcp("t/references/$_", cluster => $cluster) for qw(values failures schema trips counts);

done_testing();

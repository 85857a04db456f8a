# Statements that each have their own fate.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_mostly_on_tcp('t/independent/fates', cluster => $cluster);
run_scenarios("t/independent/$_", cluster => $cluster) for qw(backoff groups);

done_testing();

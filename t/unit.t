# The library's insides, called directly.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios('t/unit/answers', cluster => $cluster);
run_scenarios("t/unit/$_", cluster => $cluster, transport => 'unix') for qw(tokens classes);
run_scenarios("t/unit/$_", cluster => $cluster) for qw(splitting order);
run_scenarios("t/unit/$_") for qw(planner shapes triggers);

done_testing();

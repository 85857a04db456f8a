# Statements are prepared by themselves, and that never shows.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

# The server speaks Spanish to a session whose lc_messages is not C.
local $ENV{LANGUAGE} = 'es';
my $cluster = PQBatch::Cluster->new;
run_scenarios("t/prepared/$_", cluster => $cluster) for qw(cache changes unseen);

done_testing();

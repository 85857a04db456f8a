# The scanner and the classifier agree with the server.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios($_, cluster => $cluster, transport => 'unix') for qw(t/sql/tokens t/sql/classes);
done_testing();

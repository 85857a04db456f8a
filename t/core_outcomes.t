# Outcomes, transactions and prepared statements, checked from a second connection.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios("t/core/$_", cluster => $cluster)
  for qw(outcomes transactions savepoints cache unseen verbosity random guest);

done_testing();

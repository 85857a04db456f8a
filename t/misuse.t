# Bad input and calls that make no sense are refused, and harm nothing.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios("t/misuse/$_", cluster => $cluster) for qw(bad_input nulls);
run_mostly_on_tcp("t/misuse/$_", cluster => $cluster) for qw(combinations reentry);

done_testing();

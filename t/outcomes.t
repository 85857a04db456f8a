# Outcomes, error messages, expected row counts and the trace hook.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios("t/outcomes/$_", cluster => $cluster) for qw(reports verbosity commits);
run_mostly_on_tcp("t/outcomes/$_", cluster => $cluster) for qw(row_counts trace);

done_testing();

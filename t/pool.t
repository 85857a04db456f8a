# The pool: company, isolation, waiting, state, connecting and failed allocations.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

my $cluster = PQBatch::Cluster->new;
my @common  = (cluster => $cluster, env => { PQB_TEST_BINDIR => $cluster->bindir });

run_mostly_on_tcp('t/pool/company', @common, everywhere => qr/^threads_that/);
run_scenarios("t/pool/$_", @common) for qw(isolation hidden waiting state connecting);
run_scenarios('t/pool/memory', @common, transport => 'unix', timeout => 86_400);
done_testing();

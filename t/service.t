# Independent statements, conditions, deadlines, event loops, streams and COPY.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $PROGRAM = 't/service/scenarios';

# A cancel request opens a connection of its own, and readiness depends on the transport.
my $BY_TRANSPORT = join q{|},
  qw(loop_edge deadline_covers cancel_delivered cancel_blocks copy_in_reads);

my $cluster = PQBatch::Cluster->new;
run_scenarios($PROGRAM, cluster => $cluster);
run_scenarios(
    $PROGRAM,
    cluster    => $cluster,
    transports => [qw(tls unix)],
    only       => $ENV{PQB_TEST_FULL} ? undef : qr/^(?:$BY_TRANSPORT)/
);
done_testing();

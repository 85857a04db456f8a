# Cancel requests and deadlines.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp);

my $cluster = PQBatch::Cluster->new;

# A cancel request opens a connection of its own, so the transport matters.
my $EVERYWHERE = qr/^(?:deadline_covers|cancel_delivered|cancel_blocks)/;
run_mostly_on_tcp("t/cancel/$_", cluster => $cluster, everywhere => $EVERYWHERE)
  for qw(deadlines late outside);

done_testing();

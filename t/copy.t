# COPY in and out as items of a batch.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_mostly_on_tcp);

my $cluster = PQBatch::Cluster->new;
run_mostly_on_tcp('t/copy/items', cluster => $cluster, everywhere => qr/^copy_in_reads/);

done_testing();

# Settling lost commits, standbys and failover, checked TLS, and client encodings.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

# A log writer that sleeps leaves asynchronous commits for a crash to lose.
my $main   = PQBatch::Cluster->new(settings => { wal_writer_delay => '10s' });
my $other  = PQBatch::Cluster->new;
my @common = (
    cluster => $main,
    env     => {
        PQB_TEST_BINDIR         => $main->bindir,
        PQB_TEST_DSN_other      => $other->dsn,
        PQB_TEST_OTHER_DATA_DIR => $other->data_dir,
    },
);

run_scenarios('t/faults/settle', @common, $ENV{PQB_TEST_FULL} ? () : (only => qr/^(?!long_)/));
run_scenarios('t/faults/surroundings', @common);
done_testing();

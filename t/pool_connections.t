# A pool's connections: logins, lifetimes, dropped links, failover and fork.
# CI also runs it under ThreadSanitizer.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Command   qw(read_file write_file);
use PQBatch::Scenarios qw(run_scenarios);

my $main   = PQBatch::Cluster->new;
my $other  = PQBatch::Cluster->new;
my @common = (
    cluster => $main,
    env     => {
        PQB_TEST_BINDIR         => $main->bindir,
        PQB_TEST_DSN_other      => $other->dsn,
        PQB_TEST_OTHER_DATA_DIR => $other->data_dir,
    },
);

my $rules = $main->data_dir . '/pg_hba.conf';
write_file($rules, "host all guarded 127.0.0.1/32 scram-sha-256\n" . read_file($rules));
$main->sql('SELECT pg_reload_conf()');

run_scenarios("t/pool/$_", @common) for qw(logins lifetimes retrying process);
run_scenarios('t/pool/dropped', @common, transports => [ 'tcp', $ENV{PQB_TEST_FULL} ? 'tls' : () ]);
done_testing();

# A pool under load, straight to the server and through PgBouncer. CI runs it under ThreadSanitizer.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Bouncer;
use PQBatch::Cluster;
use PQBatch::Scenarios qw(list_scenarios run_scenario run_scenarios);

my @programs = PQBatch::Bouncer::programs() or die "install pgbouncer, or run scripts/check\n";
my $cluster  = PQBatch::Cluster->new;
my %env      = (PQB_TEST_BINDIR => $cluster->bindir);
my @common   = (cluster => $cluster, timeout => 86_400);

run_scenarios('t/pool/load', @common, env => \%env);
for my $program (@programs) {
    my $bouncer = PQBatch::Bouncer->new(
        $program, $cluster,
        pool_mode          => 'transaction',
        default_pool_size  => 2,
        server_round_robin => 1
    );
    my %through = (%env, PQB_TEST_DSN => $bouncer->dsn);
    if (PQBatch::Bouncer::has_fragile_cancels($program)) {
        diag 'SKIPPED cancels while connections are cut, which can crash PgBouncer ',
            PQBatch::Bouncer::version($program);
        $through{PQB_TEST_FRAGILE_CANCELS} = 1;
    }
    run_scenario(
        't/pool/load', $_, @common,
        env   => \%through,
        label => 'through ' . PQBatch::Bouncer::version($program)
    ) for grep { !/restarts/ } list_scenarios('t/pool/load');

    my $narrow =
      PQBatch::Bouncer->new($program, $cluster, pool_mode => 'transaction', default_pool_size => 1);
    run_scenario(
        't/pool/pooled', $_, @common,
        env   => { %env, PQB_TEST_DSN => $narrow->dsn },
        label => 'through ' . PQBatch::Bouncer::version($program)
    ) for list_scenarios('t/pool/pooled');
}
done_testing();

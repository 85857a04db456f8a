# PgBouncer in session and transaction mode, without and with statement tracking.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Bouncer;
use PQBatch::Cluster;
use PQBatch::Scenarios qw(list_scenarios run_scenario);

my @programs = PQBatch::Bouncer::programs() or die "install pgbouncer, or run scripts/check\n";
my $cluster  = PQBatch::Cluster->new(
    settings => { synchronous_standby_names => 'absent', synchronous_commit => 'local' });

my %CLIENTS = (
    default   => {},
    named     => { PQB_TEST_POOLER_NO => 1 },
    disguised => { PQB_TEST_DISGUISED => 1 },
);

# $tracked is the number of statements that PgBouncer keeps: few, so that its cache fills too.
sub test_pooler {
    my ($program, $mode, $tracked, $client) = @_;
    my $bouncer = PQBatch::Bouncer->new(
        $program, $cluster,
        pool_mode          => $mode,
        default_pool_size  => $mode eq 'session' ? 4 : 2,
        server_round_robin => 1,
        PQBatch::Bouncer::can_track($program) ? (max_prepared_statements => $tracked) : ()
    );
    my @tests = ('t/faults/pooler', $tracked && $client eq 'named' ? 't/prepared/changes' : ());
    for my $test (@tests) {
        run_scenario(
            $test, $_,
            cluster => $cluster,
            env     => { PQB_TEST_DSN => $bouncer->dsn, %{ $CLIENTS{$client} } },
            label   => sprintf('%s %s tracking=%d %s',
                PQBatch::Bouncer::version($program), $mode, $tracked, $client)
        ) for list_scenarios($test);
    }
    return;
}

for my $program (@programs) {
    test_pooler($program, 'session',     0, $_) for qw(default named);
    test_pooler($program, 'transaction', 0, $_) for qw(default disguised);
    next if !PQBatch::Bouncer::can_track($program);
    test_pooler($program, 'session',     5, 'named');
    test_pooler($program, 'transaction', 5, $_) for qw(default named disguised);
}
if (!grep { PQBatch::Bouncer::can_track($_) } @programs) {
    diag 'SKIPPED statement tracking, which needs PgBouncer 1.21: see scripts/build-pgbouncer';
}
done_testing();

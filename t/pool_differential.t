# A pool's callers get the results of some order on connections of their own, also behind PgBouncer.
# CI also runs it under ThreadSanitizer.
#
#   PQB_TEST_SEED=7 PQB_TEST_ROUNDS=1 prove t/pool_differential.t :: warm
#
# A seed decides the work but not its timing, so a failure may take a few tries to show again.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Bouncer;
use PQBatch::Cluster;
use PQBatch::Scenarios qw(list_scenarios run_rounds);

my $PROGRAM = 't/differential/pool';

# For each scenario, its rounds in the short and the long form.
my %DIRECT = (
    cold    => [ 6,  400 ],
    warm    => [ 1,  40 ],
    eager   => [ 8,  400 ],
    changes => [ 20, 1000 ]
);
my %POOLED = (
    cold    => [ 4, 100 ],
    warm    => [ 0, 12 ],
    eager   => [ 4, 100 ],
    changes => [ 6, 200 ]
);

# The share of all batches that each sum must exceed.
my %LEAST = (
    shared_sends   => 0.15,
    shared_commits => 0.1,
    merged         => 0.005,
    failed         => 0.01,
    loans          => 0
);

my @bouncers = PQBatch::Bouncer::programs()
  or die "install pgbouncer, or run scripts/check\n";
my $cluster =
  PQBatch::Cluster->new(settings => { log_min_messages => 'fatal', client_min_messages => 'error' });

# Row security spares a superuser.
$cluster->sql($_)
  for 'CREATE DATABASE twin', 'CREATE ROLE caller', 'CREATE ROLE stranger',
  'ALTER ROLE postgres SET role = caller';

sub play {
    my ($label, $plan, %env) = @_;
    my %total;
    for my $name (list_scenarios($PROGRAM)) {
        my $rounds = $plan->{$name}[ $ENV{PQB_TEST_FULL} ? 1 : 0 ];
        my %sums   = run_rounds(
            $PROGRAM, $name, $cluster, $rounds,
            label => $label,
            env   => \%env
        );
        $total{$_} += $sums{$_} for keys %sums;
    }
    return if @ARGV || $ENV{PQB_TEST_ROUNDS} || !%total;
    cmp_ok($total{$_}, '>', $total{batches} * $LEAST{$_}, "$label: enough $_") for sort keys %LEAST;
    cmp_ok($total{locks_held}, '>', 0,                    "$label: locks were held");
    cmp_ok($total{resends},    '>', 0,                    "$label: batches were sent again");
    is($total{reconnects}, 0, "$label: no connection was replaced");
    return if $env{PQB_TEST_POOLER};
    cmp_ok($total{merged_tenants}, '>', 0, "$label: tenants' statements were merged");
    cmp_ok($total{merged_turns},   '>', 0, "$label: hot rows were summed");
    return;
}

play('direct', \%DIRECT);
for my $program (@bouncers) {
    my $bouncer = PQBatch::Bouncer->new(
        $program, $cluster,
        pool_mode          => 'transaction',
        default_pool_size  => 2,
        server_round_robin => 1
    );
    play(
        'through ' . PQBatch::Bouncer::version($program), \%POOLED,
        PQB_TEST_DSN    => $bouncer->dsn,
        PQB_TEST_POOLER => 1
    );
}
done_testing();

package PQBatch::Differential;

# What the tests that play the rounds of t/differential share.

use strict;
use warnings;

use Carp       qw(croak);
use Exporter   qw(import);
use Test::More ();

use PQBatch::Build qw(source_path);
use PQBatch::Cluster;
use PQBatch::Command   qw(read_file);
use PQBatch::Scenarios qw(list_scenarios run_rounds);

our @EXPORT_OK = qw(differential_cluster play_scenarios);

# An excuse of t/differential/excuses.c may be used once, and once more in so many batches.
my %BATCHES_PER_EXCUSE = (
    bad_value_too       => 5000,
    first_violation     => 500,
    gaps                => 6,
    gave_up             => 200,
    hidden_syntax_error => 2000,
    key_in_passing      => 1000,
    never_assigned      => 500,
    order_of_draws      => 2000,
    overtaken           => 500,
    stale_guard         => 8,
    value_taken_early   => 5000,
);

sub differential_cluster {
    return PQBatch::Cluster->new(settings =>
          { shared_preload_libraries => 'pg_stat_statements', log_min_messages => 'fatal' });
}

# Makes the two databases, and plays the program's scenarios. Each has an entry in the plan:
#   rounds    how many, in the short and in the long form
#   least     for sums of the tally, the share of the statements that each must exceed
#   caps      entries that take the place of those in %BATCHES_PER_EXCUSE
sub play_scenarios {
    my ($program, $cluster, %plan) = @_;
    my $test = Test::More->builder;

    $cluster->sql(read_file(source_path('t/differential/fixture.sql')));
    $cluster->sql("CREATE DATABASE $_ TEMPLATE postgres") for qw(subject twin);
    $cluster->sql('CREATE EXTENSION pg_stat_statements');

    for my $name (list_scenarios($program)) {
        $plan{$name} or croak "the plan lacks $name";
        my ($rounds, $least, $caps) = @{ $plan{$name} }{qw(rounds least caps)};
        my %cap   = (%BATCHES_PER_EXCUSE, %{ $caps // {} });
        my %total = run_rounds($program, $name, $cluster, $rounds->[ $ENV{PQB_TEST_FULL} ? 1 : 0 ]);

        for my $excuse (sort map { /\Aexcused_(.*)/ } keys %total) {
            $test->cmp_ok(
                $total{"excused_$excuse"},
                '<=',
                1 + $total{batches} / $cap{$excuse},
                "$name: the excuse $excuse is rare"
            );
        }
        next if $ENV{PQB_TEST_ROUNDS};
        for my $sum (sort keys %{$least}) {
            $test->cmp_ok($total{$sum} // 0, '>', ($total{statements} // 0) * $least->{$sum},
                "$name: enough $sum");
        }
    }
    return;
}

1;

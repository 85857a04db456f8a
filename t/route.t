# Through Pgpool-II, with a standby that gets the reads.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Pgpool;
use PQBatch::Scenarios qw(list_scenarios run_scenario);

PQBatch::Pgpool::program() or die "install pgpool2, or run scripts/check\n";
my $primary = PQBatch::Cluster->new;
my $standby = PQBatch::Cluster->new(standby_of => $primary);

# A table that a scenario has made must be on the standby before it is read.
$primary->sql($_)
  for q{ALTER SYSTEM SET synchronous_standby_names = '*'},
  'ALTER SYSTEM SET synchronous_commit = remote_apply', 'SELECT pg_reload_conf()';

# Scenarios that cannot pass through Pgpool-II, and why.
my %UNFIT = (
    'counts round trips, and batches do not overlap behind a pooler' => [
        qw(independent_goes_on_after_a_failure independent_merge_with_half_of_the_rows_bad
          stream_keeps_the_link_full)
    ],
    q{needs the backend's id, and is given the standby's} =>
      [qw(stream_bounds_what_is_unknown_after_a_lost_connection a_change_by_another_connection_is_not_lost)],
    q{reads the primary's statistics, and is given the standby's} =>
      [qw(many_transactions_of_tpcb_change_a_branch_once)],
    'sets its role in a text of several statements, which the standby is not sent' =>
      [qw(each_statement_has_its_own_answer what_could_tell_goes_in_rounds)],
    'needs a commit to be sent behind a query that is unanswered' => [qw(stream_outlives_its_connection)],
    'Pgpool-II cannot look up a table with a quote in its name' => [qw(inserts)],
    'needs a Sync to commit'                                => [qw(a_refused_commit_with_an_old_libpq)],
    'Pgpool-II ends the session at a PREPARE TRANSACTION' =>
      [qw(a_prepared_transaction_is_not_committed)],
);
my %is_unfit = map { $_ => 1 } map { @{$_} } values %UNFIT;

sub run_through {
    my ($label, $dsn, %only) = @_;
    for my $program (sort keys %only) {
        run_scenario($program, $_, cluster => $primary, env => { PQB_TEST_DSN => $dsn }, label => $label)
          for grep { $_ =~ $only{$program} && !$is_unfit{$_} } list_scenarios($program);
    }
    return;
}

my $ALL = qr/./;
{
    my $pgpool = PQBatch::Pgpool->new($primary, $standby, host => '127.0.0.1');
    run_through(
        'through Pgpool-II', $pgpool->dsn,
        (map { ("t/$_" => $ALL) } qw(route/atomic route/balanced outcomes/reports)),
        't/transactions/atomicity' => $ALL,
        't/transactions/helper' => qr/^(?:begin_and|nothing_commits|independent)_/,
        't/references/failures' => qr/^(?:no_row|independent|a_value)_/,
        't/references/values' => qr/^every_(?:kind|place)_/,
        't/pool/pooled'       => qr/^an_idle_connection_/,
        't/merge/shapes'      => $ALL,
        't/merge/payoff'      => qr/^(?:answers_from_before|a_failure_behind)_/,
        't/faults/pooler'     => qr/^(?:every_workload|unfinished_batch)/,
        (
            map { ("t/$_" => qr/^(?:independent|expect|stream|outside_cancel_fails)_/) }
              qw(outcomes/row_counts independent/fates independent/groups cancel/outside streams/running streams/stopping)
        ),
    );
}
{
    # Now the id that it passes on is the primary's, and neither side of it has an address.
    my $pgpool = PQBatch::Pgpool->new($primary, $standby, primary_last => 1);
    local $ENV{PQB_TEST_PRIMARY_LAST} = 1;
    run_through('through Pgpool-II on Unix sockets', $pgpool->dsn('unix'), 't/route/atomic' => $ALL);
}
for my $setting (qw(off dml_adaptive)) {
    my $pgpool = PQBatch::Pgpool->new($primary, $standby, settings => { disable_load_balance_on_write => $setting });
    run_through("with $setting", $pgpool->dsn, 't/route/balanced' => qr/^(?:split_|a_query_on_the_standby)/);
}
for my $primary_last (0, 1) {
    my %settings = (
        disable_load_balance_on_write => 'off',
        statement_level_load_balance  => 'on',
        "backend_weight$primary_last" => 1
    );
    my $pgpool = PQBatch::Pgpool->new($primary, $standby, settings => \%settings, primary_last => $primary_last);
    local $ENV{PQB_TEST_PRIMARY_LAST} = $primary_last;
    run_through("with a server for each query, primary $primary_last",
        $pgpool->dsn, 't/route/balanced' => qr/^split_/);
}
done_testing();

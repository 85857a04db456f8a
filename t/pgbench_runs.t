# Whole runs of pgbench-batch: many clients, pgbench's own options, retries and the samples.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use List::Util qw(sum0);
use File::Glob qw(:bsd_glob);
use Test::More;

use PQBatch::Build qw(source_path);
use PQBatch::Cluster;
use PQBatch::Command qw(read_file);
use PQBatch::Pgbench qw(built_versions each_version figure is_aborted is_success);
use PQBatch::Samples qw(samples_in);

my @versions = built_versions();
my $cluster  = PQBatch::Cluster->new(settings => { deadlock_timeout => '20ms' });
my @MODES    = qw(-Msimple -Mextended -Mprepared);
my $DONE     = 'number of transactions actually processed';

is_success $versions[0]->with(dsn => $cluster->dsn)->run(qw(-i -q)), 'the tables are made';
$cluster->sql('CREATE TABLE pair AS SELECT k, 0 AS n FROM generate_series(0, 1) k');

sub sample { return source_path("pgbench-patch/scripts/$_[0].sql") }

sub history_rows { return $cluster->sql('SELECT count(*) FROM pgbench_history') }

# Runs a form of TPC-B, and checks that exactly the reported transactions are in the books.
sub books_balance {
    my ($pgbench, @arguments) = @_;
    my $before = history_rows();
    my $result = $pgbench->run('-n', @arguments);
    is_success $result, "@arguments";
    cmp_ok figure($result, $DONE), '>', 0, 'something ran';
    is history_rows() - $before, figure($result, $DONE), 'one row of history for each';
    is $cluster->sql(<<'SQL'), 1, 'the balances add up';
SELECT count(*) FROM (SELECT sum(abalance) FROM pgbench_accounts
    UNION SELECT sum(tbalance) FROM pgbench_tellers UNION SELECT sum(bbalance) FROM pgbench_branches
    UNION SELECT sum(delta) FROM pgbench_history) totals
SQL
    return $result;
}

sub tpcb {
    my ($pgbench) = @_;
    for my $mode (@MODES) {
        my $result = books_balance($pgbench, $mode, qw(--batch -c8 -j1 -t10));
        is figure($result, 'number of batches'), 80, 'a batch for each transaction';

        # The first of each client's ten mixes a query with writes, and so waits for the probe.
        is figure($result, "$_->[0] per batch"), $_->[1], "$_->[0] per batch"
          for [ statements => 7 ], [ flushes => 1.1 ], [ waits => 1.1 ];
        my $ratio = figure($result, 'statements per second') / figure($result, 'tps');
        is sprintf('%.3f', $ratio), '7.000', 'statements per second';
    }
    books_balance($pgbench, qw(--batch=merge -Mprepared -c4 -j2 -t10));
    books_balance($pgbench->with(dsn => $cluster->dsn($_)), '-f', sample('tpcb'), qw(-c3 -t10))
      for qw(tls unix);

    my $result = books_balance($pgbench, qw(--batch -Mprepared -C -c2 -t4));
    is figure($result, 'number of batches'), 8, '-C counts the batches of every connection';
    unlike books_balance($pgbench, '-t2')->{out}, qr/batch|merged/, 'a stock run, a stock report';
    return;
}

sub pool {
    my ($pgbench) = @_;
    my @regrouped = qw(-c64 -t10 --batch=regroup --batch-option=merge_least=4);
    books_balance($pgbench, @regrouped, '--pool=16');
    my $result = books_balance($pgbench, @regrouped, '--pool=1');
    like $result->{out}, qr/^query mode: prepared$/m, 'the mode in which batches share';
    is figure($result, 'number of batches'),    640, 'a batch for each transaction';
    is figure($result, 'statements per batch'), 5,   'without BEGIN and END';
    cmp_ok figure($result, 'callers per commit'),          '>', 1, 'they share commits';
    cmp_ok figure($result, 'number of statements merged'), '>', 0, 'and merge';
    cmp_ok figure($result, 'batch latency 99th percentile'), '>=',
      figure($result, 'batch latency median') || 'Inf', 'the latencies';

    $result = books_balance($pgbench, qw(-c7 -j3 -t10 -Msimple --pool=2 -R2000));
    is figure($result, 'callers per commit'), 1, 'without merging, each commits alone';
    books_balance($pgbench->with(dsn => $cluster->dsn('unix')), '-f', sample('tpcb'), qw(-c4 -t5 --pool=1));
    return;
}

sub pool_and_transactions {
    my ($pgbench) = @_;
    my $before = history_rows();
    my $insert = 'INSERT INTO pgbench_history (delta) VALUES (0);';
    is_aborted $pgbench->script("BEGIN;\n$insert\n\\sleep 1 us\nEND;", '--pool=1'), 3,
      'must be one batch';
    is_aborted $pgbench->script("BEGIN;\n$insert\nSELECT 1 / 0;\nEND;", '--pool=1'), 3, 'by zero';
    is_aborted $pgbench->script("BEGIN READ ONLY;\n$insert\nEND;", '--pool=1'), 2, 'read-only';
    is history_rows(), $before, 'no part of them is kept';
    is_success $pgbench->script("SELECT 2 AS n \\gset\n\\sleep 1 us\nSELECT 1 / (:n - 1);",
        qw(--pool=1 -c3)), 'results are stored';
    return;
}

sub many_passes {
    my ($pgbench) = @_;
    my @regrouped = qw(-n -Mprepared -t3 --batch-passes=50 --batch=regroup);
    for my $case ([ 252, qw(-b tpcb-like) ], [ 250, '-f', sample('tpcb') ]) {
        my ($size, @script) = @{$case};
        my $before = history_rows();
        my $result = $pgbench->run(@regrouped, qw(--batch-option merge_least=20), @script);
        is_success $result, "@script";
        is history_rows() - $before,                150,   'a row of history for each pass';
        is figure($result, 'statements per batch'), $size, 'the frame is sent once';
        cmp_ok figure($result, 'number of statements merged'), '>', 700, 'the kinds have met';
    }
    books_balance($pgbench, '-t1');

    my $result = $pgbench->run(@regrouped);
    my @reasons = $result->{out} =~ /^not merged: (.*)$/mg;
    like $reasons[0], qr/not yet sent enough.* [(]99[.]206%[)]$/, 'the commonest reason';
    like $reasons[1], qr/^only INSERT.* [(]0[.]794%[)]$/,         'and the next';

    my $script = <<'SCRIPT';
BEGIN;
UPDATE pair SET n = n + 1 WHERE k = 0;
\if false
ROLLBACK;
\endif
END;
SCRIPT
    is figure($pgbench->script($script, '--batch-passes=4'), 'statements per batch'), 12,
      'other transaction control keeps the passes apart';
    $cluster->sql('UPDATE pair SET n = 0');
    return;
}

sub throttled_and_logged {
    my ($pgbench) = @_;
    my $result =
      books_balance($pgbench, qw(--batch -Mprepared -c3 -T2 -R100 -L5000 -P1 -r -l --log-prefix=tx));
    like $result->{err}, qr/^progress: /m,                  '-P';
    like $result->{out}, qr/^rate limit schedule lag/m,     '-R';
    like $result->{out}, qr/above the 5000.0 ms latency/,   '-L';
    like $result->{out}, qr/^ +(?!0[.]000)[\d.]+ +0 +END;/m, '-r has the wait at the last statement';
    my ($log) = glob $pgbench->dir . '/tx.*';
    is read_file($log) =~ tr/\n//, figure($result, $DONE), '-l';
    return;
}

sub samples {
    my ($pgbench) = @_;
    for my $mode (@MODES) {
        my $before = history_rows();
        for my $case ([ lookups => 20, 40 ], [ inserts => 20, 40 ], [ 'large-values' => 4, 0 ]) {
            my $result =
              $pgbench->run(qw(-n -c2 -t1 --batch-option=merge_least=16), $mode, '-f', sample($case->[0]));
            is_success $result, "$case->[0] $mode";
            is figure($result, 'statements per batch'), $case->[1], 'its statements';
            is figure($result, 'number of statements merged'), $case->[2], 'of which merged';
        }
        is history_rows() - $before, 40, 'the inserts are there';
    }
    return;
}

sub manual {
    my ($pgbench) = @_;
    my %code = map { $_->{language} => $_->{code} } samples_in('docs/pgbench.md');
    is figure($pgbench->script($code{pgbench}, '-Mprepared'), 'statements per batch'), 2,
      'its script runs';
    my @commands = $code{sh} =~ /^pgbench-batch (.*) mydb/mg;
    is scalar @commands, $code{sh} =~ tr/\n//, 'its commands are all of this program';
    is_success $pgbench->run(split q{ }, s/-T 10/-t 1/r), $_ for @commands;
    return;
}

# Client 0 holds a lock until its second batch. Client 1 waits for the lock with megabytes
# unsent, so a thread that blocked on either socket would never finish.
sub one_thread_never_blocks {
    my ($pgbench) = @_;
    my $result = $pgbench->script(<<'SCRIPT', qw(-Mprepared -c2 -j1));
\if :client_id = 0
  \beginbatch
  SELECT pg_advisory_lock(1);
  \endbatch
  \sleep 300 ms
  \beginbatch
  SELECT pg_advisory_unlock(1);
  \endbatch
\else
  SELECT repeat('x', 8000000) AS big \gset
  DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')
    AND clock_timestamp() < now() + '1 s' LOOP END LOOP; END $$;
  \beginbatch
  SELECT pg_advisory_xact_lock(1);
  SELECT length(:big) + length(:big) AS length \gset
  \endbatch
  SELECT 1 / (:length = 16000000)::int;
\endif
SCRIPT
    is_success $result, 'both clients finish';
    return;
}

# On loopback Linux may start a socket at over 4 MB, and it doubles the size that is set.
sub send_buffer_option {
    my ($pgbench) = @_;
    my $result = $pgbench->script('SELECT 1', qw(--batch --batch-option send_buffer_min=8MB));
    is_success $result, 'a run with a larger minimum';
  SKIP: {
        skip 'net.core.wmem_max forbids a send buffer of 8 MB', 1
          if read_file('/proc/sys/net/core/wmem_max') < 2**22;
        my ($size) = $result->{out} =~ /^send buffer: raised from \d+ to (\d+) bytes$/m;
        cmp_ok $size, '>=', 2**23, 'the socket has it';
    }
    return;
}

sub system_calls {
    my ($pgbench) = @_;
    my $traced = $pgbench->with(wrapper => [qw(strace -f -o calls -e trace=!%memory)]);
    is_success $traced->run(qw(-n -Mprepared -f), sample('lookups'), '-t120'), 'traced';

    # Connecting takes a varying number of calls, so count those of 100 batches near the end.
    my @calls = split /\n/, read_file($pgbench->dir . '/calls');
    my @sends = grep { $calls[$_] =~ /\bsendto[(]/ } 0 .. $#calls;
    cmp_ok scalar(@sends), '>=', 120, 'each batch was sent';
    cmp_ok scalar(@sends), '<',  140, 'in one piece';
    cmp_ok $sends[-5] - $sends[-105], '>=', 300, 'a send, a poll and a read for each batch';
    cmp_ok $sends[-5] - $sends[-105], '<=', 400, 'and at most one more call';
    return;
}

# Runs a script in which each success adds $step to the pair, and checks that failures add none.
sub contend {
    my ($pgbench, $script, $step, @arguments) = @_;
    $cluster->sql('UPDATE pair SET n = 0');
    my $result = $pgbench->script($script, qw(-Mprepared -c2 -r --failures-detailed), @arguments);
    is_success $result, "@arguments";
    is $cluster->sql('SELECT sum(n) FROM pair'), $step * figure($result, $DONE), 'the data';
    return $result;
}

sub is_retried {
    my ($pgbench, $kind, $script, $step, @arguments) = @_;
    my $result = contend($pgbench, $script, $step, qw(-t2 --verbose-errors), @arguments);
    my $failed = figure($result, "number of $kind failures");
    cmp_ok $failed, '>', 0, "one try ends in a $kind failure";
    is $failed + figure($result, $DONE), 4, 'the others succeed';
    is sum0($result->{out} =~ /^ +[\d.]+ +(\d+) +UPDATE/mg), $failed, '-r blames the UPDATE';
    like $result->{err}, qr/s[.]sql:\d: client \d got an error/, '--verbose-errors';

    $result = contend($pgbench, $script, $step, qw(-t2 --max-tries=20), @arguments);
    is figure($result, $DONE), 4, 'with more tries all succeed';
    cmp_ok figure($result, 'total number of retries'), '>', 0, 'after a retry';
    return;
}

sub retries {
    my ($pgbench) = @_;
    is_retried($pgbench, 'serialization', <<'SCRIPT', 1, '--batch');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pg_sleep(0.08);
UPDATE pair SET n = n + 1 WHERE k = 0;
END;
SCRIPT
    is_retried($pgbench, 'deadlock', <<'SCRIPT', 2);
\if true
\beginbatch
UPDATE pair SET n = n + 1 WHERE k = :client_id;
SELECT pg_sleep(0.08);
UPDATE pair SET n = n + 1 WHERE k <> :client_id;
\endbatch
\endif
SCRIPT
    return;
}

sub retry_after_refused_commit {
    my ($pgbench) = @_;
    $cluster->sql(<<'SQL');
DROP SEQUENCE IF EXISTS tries; CREATE SEQUENCE tries;
CREATE OR REPLACE FUNCTION refuse_twice() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN IF nextval('tries') < 3 THEN RAISE serialization_failure; END IF; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON pair INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.n = 1) EXECUTE FUNCTION refuse_twice();
SQL
    my $result =
      contend($pgbench, 'UPDATE pair SET n = n + 1 WHERE k = 0', 1, qw(--batch -c1 --max-tries=3));
    is figure($result, 'total number of retries'), 2, 'two retries';
    is figure($result, $DONE),                     1, 'and then success';
    $cluster->sql('DROP TRIGGER refuse ON pair');
    return;
}

each_version(
    \@versions, $cluster,
    tpcb                       => \&tpcb,
    pool                       => \&pool,
    pool_and_transactions      => \&pool_and_transactions,
    many_passes                => \&many_passes,
    throttled_and_logged       => \&throttled_and_logged,
    samples                    => \&samples,
    manual                     => \&manual,
    one_thread_never_blocks    => \&one_thread_never_blocks,
    send_buffer_option         => \&send_buffer_option,
    system_calls               => \&system_calls,
    retries                    => \&retries,
    retry_after_refused_commit => \&retry_after_refused_commit,
);
done_testing();

# Runs the service, event loop, export and TPC-C examples, and checks the data that they leave.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command qw(read_file);
use PQBatch::Example qw(scratch_dir run_with_input start_with_pipe await_sql hold_open release);

my $cluster  = PQBatch::Cluster->new(settings => { deadlock_timeout => '10ms' });
my $dir      = scratch_dir();
my $BLOCKED  = 'SELECT count(*) FROM pg_locks WHERE NOT granted';
my $BALANCES = q{SELECT string_agg(name || cents, ' ' ORDER BY name) FROM account};

sub example {
    my ($name, @arguments) = @_;
    return [ build_path("examples/$name"), '--dsn', $cluster->dsn, @arguments ];
}

sub bank_answers_requests {
    my $result = run_with_input(example('bank'), <<'REQUESTS');
open a 100 b 0 a 5 c -1 d 0
transfer a b 30
transfer a b 71
transfer a nobody 1
transfer a b -5
pay a b 10 d 100 d 1
close b nobody
close b d
dance
audit
REQUESTS
    is($result->{status}, 1, 'some were refused');
    is(
        join(q{ }, $result->{out} =~ /^(\w+)/mg),
        'ok ok refused refused ok ok refused refused refused ok refused refused refused ok '
          . 'refused ok',
        'each has its answer'
    );
    like($result->{out}, qr/^refused b: no such payer, or too little money$/m, 'a missed debit');
    like($result->{out}, qr/^ok 100 cents, 2 transfers$/m,                     'the audit');
    unlike($result->{err}, qr/reconnecting/, 'every request left the connection clean');
    is($cluster->sql($BALANCES), 'a60 d40', 'the balances');
    return;
}

sub bank_retries_conflicts {
    my @jobs = map { start_with_pipe(example('bank', '--deadline-ms', 60_000)) } 1 .. 2;
    $jobs[0]{in}->print("transfer a d 1\n" x 30);
    $jobs[1]{in}->print("transfer d a 2\n" x 10);
    is(release($_)->{status},    0,         'every transfer went through') for @jobs;
    is($cluster->sql($BALANCES), 'a50 d50', 'the balances');
    is($cluster->sql('SELECT count(*) FROM ledger'), 42, 'each is in the ledger once');
    return;
}

sub bank_survives_a_lock {
    my $holder = hold_open($cluster, q{SELECT FROM account WHERE name = 'd' FOR UPDATE});
    my $result = run_with_input(example('bank', qw(--deadline-ms 300 --slow-ms 250)),
        "transfer a d 13\naudit\n");
    like($result->{out}, qr/\Arefused d: .*(?:time|deadline).*\nok 100 /, 'the deadline ends it');
    like($result->{err}, qr/^slow: \d+ ms at or after: UPDATE account/m,  'it is logged as slow');
    unlike($result->{err}, qr/\b13\b/, 'without its values');

    my $job = start_with_pipe(example('bank', qw(--deadline-ms 0)));
    $job->{in}->print("transfer a d 1\naudit\n");
    await_sql($cluster, $BLOCKED, 1);
    kill 'INT', $job->{pid};
    like(release($job)->{out}, qr/\Arefused d: .*cancel.*\n\z/, 'Ctrl-C cancels it');
    release($holder);
    is($cluster->sql($BALANCES), 'a50 d50', 'nothing was kept');
    return;
}

sub bank_replaces_a_dead_connection {
    my $job = start_with_pipe(example('bank'));
    $job->{in}->print("transfer a d 1\n");
    await_sql($cluster, $BALANCES, 'a49 d51');
    $cluster->sql('SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity '
          . q{WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()});
    $job->{in}->print("transfer a d 2\ntransfer a d 4\n");
    like(release($job)->{err}, qr/^reconnecting$/m, 'the pool check finds it');
    is($cluster->sql($BALANCES), 'a45 d55', 'the next request works');
    return;
}

sub poll_log_stores_lines {
    my $command = [ build_path('examples/poll_log'), $cluster->dsn ];
    my $stored  = 'SELECT line FROM log_line ORDER BY id';
    my $lines   = join "\n", 'first', q{}, map { "line $_ it's \\ {x}" } 1 .. 30_000;
    my $result  = run_with_input($command, $lines);
    is($result->{status}, 0, 'a flood succeeds');
    like($result->{out}, qr/committed through line 30002\n\z/, 'it says how far');
    ok($cluster->sql($stored) eq $lines, 'every line is stored, in order');

    $cluster->sql('TRUNCATE log_line');
    my $job = start_with_pipe($command);
    $job->{in}->print("one\r\ntw");
    await_sql($cluster, $stored, 'one');
    $job->{in}->print("o\n");
    await_sql($cluster, $stored, "one\ntwo");
    $job->{in}->print("zero \0 byte\nlater\n");
    $result = release($job);
    is($result->{status}, 1, 'a bad line stops it');
    like($result->{err}, qr/^from line 3 on: skipped: .*zero byte/, 'it says where and why');
    is($cluster->sql($stored), "one\ntwo", 'lone lines were stored at once');
    return;
}

sub uv_rowcount_counts_tables {
    my $command = example('uv_rowcount', qw(--connections 3));
    if (!-x $command->[0]) {
        diag('SKIPPED examples/uv_rowcount: configure did not find libuv');
        plan skip_all => 'no libuv';
    }
    $cluster->wipe;
    $cluster->sql(join ';', map { qq{CREATE TABLE "T $_" AS SELECT generate_series(1, $_)} } 0 .. 9);
    my @expected = map { qq{"T $_"\t$_} } 0 .. 9;
    my $result   = run_with_input($command, q{});
    is($result->{status}, 0, 'it succeeds');
    is_deeply([ sort split /\n/, $result->{out} ], \@expected, 'the counts');

    my $holder = hold_open($cluster, 'LOCK "T 0"');
    $result = run_with_input([ @{$command}, qw(--deadline-ms 1000) ], q{});
    release($holder);
    is($result->{status}, 1, 'a locked table fails');
    like($result->{err}, qr/^"T 0": .*deadline/, 'by its deadline');
    is_deeply([ sort split /\n/, $result->{out} ], [ @expected[ 1 .. 9 ] ], 'and no other does');
    return;
}

sub export_writes_both_forms {
    $cluster->sql(q{CREATE TABLE item AS SELECT id, 'a,"b' || id AS "Note" }
          . 'FROM generate_series(1, 20000) id');
    my $result = run_with_input(example('export', qw(item all.csv all.json)), q{});
    is($result->{out}, "exported 20000 rows\n", 'the whole table');
    ok(read_file("$dir/all.csv") eq join(q{}, "id,Note\n", map { qq{$_,"a,""b$_"\n} } 1 .. 20_000),
        'as CSV');
    ok(
        read_file("$dir/all.json") eq
          join(q{}, map { qq[{"id": $_, "Note": "a,\\"b$_"}\n] } 1 .. 20_000),
        'as JSON'
    );

    $result = run_with_input(example('export', qw(--keys id item a.csv a.json)), "7\r\n7\r\n0\r\n");
    is(read_file("$dir/a.csv"),  qq{id,Note\n7,"a,""b7"\n},          'chosen rows as CSV');
    is(read_file("$dir/a.json"), qq[{"id": 7, "Note": "a,\\"b7"}\n], 'and as JSON');

    $result = run_with_input(example('export', qw(--keys id item b.csv b.json)), "7\nseven\n");
    is($result->{status}, 1, 'a bad key fails');
    like($result->{err}, qr/seven/, 'and is named');
    ok(!-e "$dir/b.csv" && !-e "$dir/b.json", 'no file is left');

    $result = run_with_input(example('export', qw(item c.csv a.json)), q{});
    is($result->{status}, 1, 'an existing file fails it');
    like(read_file("$dir/a.json"), qr/\A[{]"id": 7,/, 'and is kept');
    return;
}

sub tpcc_keeps_its_books {
    my $COUNTS = q{SELECT (SELECT count(*) FROM tpcc.orders), count(*) - 600 FROM tpcc.history};
    for my $mode ([qw(--transactions 80)], [qw(--transactions 20 --serializable)]) {
        my $result = run_with_input(example('tpcc/tpcc', qw(--clients 3 --percent 1), @{$mode}), q{});
        is($result->{status}, 0, "@{$mode} succeeds") or diag($result->{err});
        my ($orders, $refused, $payments) = $result->{out} =~ /(\d+)/g;
        is($orders + $refused + $payments, 3 * $mode->[1],      'each transaction is accounted for');
        is($cluster->sql($COUNTS),         "$orders|$payments", 'and is in the tables');
    }

    $cluster->sql('DELETE FROM tpcc.order_line WHERE number = 2');
    my $result = run_with_input(example('tpcc/tpcc', qw(--transactions 0)), q{});
    is($result->{status}, 1, 'a lost line fails the check');
    like($result->{err}, qr/an order has its lines/, 'which names the condition');
    return;
}

subtest 'bank answers requests'           => \&bank_answers_requests;
subtest 'bank retries conflicts'          => \&bank_retries_conflicts;
subtest 'bank survives a lock'            => \&bank_survives_a_lock;
subtest 'bank replaces a dead connection' => \&bank_replaces_a_dead_connection;
subtest 'poll_log stores lines'           => \&poll_log_stores_lines;
subtest 'uv_rowcount counts tables'       => \&uv_rowcount_counts_tables;
subtest 'export writes both forms'        => \&export_writes_both_forms;
subtest 'tpcc keeps its books'            => \&tpcc_keeps_its_books;
done_testing();

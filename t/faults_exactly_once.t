# The example writes each line once, while its commits are lost in every way.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use Time::HiRes qw(sleep);

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command qw(finish_command run_command start_command write_file);

my $example = build_path('examples/exactly_once');
my $lines   = 1050;

# A standby that never comes holds each commit after it has been made.
my $cluster = PQBatch::Cluster->new(
    settings => { synchronous_standby_names => 'absent', synchronous_commit => 'local' });
my $input = $cluster->dir . '/input';
write_file($input, join "\n", map { "line $_" } 1 .. $lines);

# The first commit of all ends its own backend instead.
$cluster->sql(<<'SQL');
CREATE TABLE journal (run uuid, number bigint, line text);
CREATE SEQUENCE commits;
CREATE FUNCTION die_once() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60) WHERE nextval('commits') = 1;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER die AFTER INSERT ON journal INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.number = 1) EXECUTE FUNCTION die_once();
SQL

my $held = q{FROM pg_stat_activity WHERE wait_event = 'SyncRep'};

sub await_held_commit {
    for (1 .. 2000) {
        return if $cluster->sql("SELECT pid $held");
        sleep 0.01;
    }
    die "no commit is waiting\n";
}

my $job = start_command([ $example, $cluster->dsn . q{ options='-c synchronous_commit=on'} ],
    stdin => $input);
await_held_commit();
$cluster->sql("SELECT pg_terminate_backend(pid, 20000) $held");
await_held_commit();
$cluster->restart('fast');
await_held_commit();
$cluster->restart('immediate', synchronous_standby_names => q{});

my $result = finish_command($job, 60);
is($result->{status}, 0, 'it finishes') or diag $result->{err};
is($result->{out}, "wrote $lines lines\n", 'and says how much it wrote');
is_deeply(
    [ $result->{err} =~ /^lost commit: (.*)$/mg ],
    [ 'rolled back', 'committed', 'committed', 'unknown' ],
    'each lost commit is settled as far as it can be'
);
is(
    $cluster->sql(
        q{SELECT count(*), count(DISTINCT number) FILTER (WHERE line = 'line ' || number)}
          . ' FROM journal'
    ),
    "$lines|$lines",
    'each line is there once'
);

write_file($input, "good\nbad \xff\n");
$result = run_command([ $example, $cluster->dsn ], stdin => $input);
is($result->{status}, 1, 'a line that the server refuses ends it');
like($result->{err}, qr/invalid byte sequence/, 'with the reason');
is(run_command([$example])->{status}, 2, 'it needs a connection string');

done_testing();

# A Citus cluster, which must exist already: PQB_TEST_CITUS_DSN is the connection string of its
# coordinator, in keywords, for the superuser postgres. Use a cluster that is for tests, and that
# trusts its clients. The tests make and drop the schema pqbatch_test, the databases subject and twin,
# and the roles app and clerk. They move shards, and for a moment set synchronous_standby_names.
use strict;
use warnings;

use File::Temp ();
use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build     qw(build_path server_bindir source_path);
use PQBatch::Command   qw(must_run read_file run_command write_file);
use PQBatch::Scenarios qw(list_scenarios run_rounds run_scenario);

my $coordinator = $ENV{PQB_TEST_CITUS_DSN};
if (!$coordinator) {
    my $why = 'set PQB_TEST_CITUS_DSN to the coordinator of a Citus cluster with two workers';
    diag "SKIPPED Citus: $why";
    plan skip_all => $why;
}

# The keywords say where it differs from the coordinator.
sub sql_at {
    my ($keywords, @statements) = @_;
    my @psql = (server_bindir() . '/psql', qw(-XqAt -v ON_ERROR_STOP=1 -d), "$coordinator $keywords");
    return must_run([ @psql, map { ('-c', $_) } @statements ]);
}

sub sql {
    my @statements = @_;
    return sql_at(q{}, @statements);
}

sub release_workers {
    return sql(map { "SELECT run_command_on_workers('$_')" } 'ALTER SYSTEM RESET synchronous_standby_names',
        'SELECT pg_reload_conf()');
}

cmp_ok(sql('SELECT count(*) FROM citus_get_active_worker_nodes()'), '>=', 2, 'there are two workers');

my %env = (
    PQB_TEST_DISTRIBUTE => 1,
    PGOPTIONS           => '-c search_path=pqbatch_test',
    map { $_ => $coordinator } qw(PQB_TEST_DSN PQB_TEST_DSN_unix)
);
my $DROP = 'DROP SCHEMA IF EXISTS pqbatch_test CASCADE';
for my $program (qw(t/route/atomic t/citus/merged t/citus/commits)) {
    for my $name (list_scenarios($program)) {
        sql($DROP, 'CREATE SCHEMA pqbatch_test');
        run_scenario($program, $name, env => \%env);
        release_workers() if $program =~ /commits/;
    }
}

# ---- pqbatch, with values in the SQL ----

# The rows that the file leaves, when the command runs it.
sub rows_left_by {
    my ($text, @command) = @_;
    my $file = File::Temp->new;
    write_file("$file", $text);
    sql($DROP, 'CREATE SCHEMA pqbatch_test');
    my $result = run_command([ @command, '-d', $coordinator, '-f', "$file" ], env => \%env);
    is($result->{status}, 0, "$command[0] runs the file") or diag $result->{err};
    return (sql('SELECT * FROM pqbatch_test.line ORDER BY id'), $result->{err});
}

if (!@ARGV || grep { $_ eq 'pqbatch' } @ARGV) {
    my @ids  = 1 .. 3000;
    my $text = join "\n", 'CREATE TABLE line (tenant int, id serial, note text, PRIMARY KEY (tenant, id));',
      q{SELECT create_distributed_table('line', 'tenant');},
      (map { sprintf q{INSERT INTO line (tenant, note) VALUES (%d, 'it''s %d');}, $_ % 5, $_ } @ids),
      (map { sprintf q{INSERT INTO line VALUES (1, -%d, 'a'), (2, -%d, NULL);}, 2 * $_, 2 * $_ + 1 } @ids),
      (map { sprintf q{UPDATE line SET note = 'n%d' WHERE tenant = %d AND id = %d;}, $_, $_ % 4, $_ } @ids),
      (map { sprintf 'DELETE FROM line WHERE tenant = 1 AND id = -%d;', 3 * $_ } @ids), q{};
    my ($ours, $summary) = rows_left_by($text, build_path('cli/pqbatch'));
    my ($theirs) = rows_left_by($text, server_bindir() . '/psql', qw(-Xq -v ON_ERROR_STOP=1));
    ok($ours eq $theirs, 'pqbatch leaves the rows that psql does');
    my ($merged) = $summary =~ /(\d+) of them merged/;
    cmp_ok($merged, '>', 2.5 * @ids, 'and merges all kinds that draw no serial numbers');
}
sql($DROP);

# ---- The differential test: both of its databases span the cluster ----

my @nodes = map { [ split /[|]/ ] } split /\n/,
  sql('SELECT nodename, nodeport FROM pg_dist_node WHERE noderole = $$primary$$ ORDER BY groupid');
my (undef, @workers) = map { "host=$_->[0] port=$_->[1]" } @nodes;

sub drop_databases {
    for my $node (q{}, @workers) {
        sql_at($node, map { "DROP DATABASE IF EXISTS $_ (FORCE)" } qw(subject twin));
    }
    for my $node (q{}, @workers) {
        sql_at($node, 'SET citus.enable_ddl_propagation = off', 'DROP ROLE IF EXISTS clerk, app');
    }
    return;
}

sub create_databases {
    sql('CREATE DATABASE subject');
    sql_at('dbname=subject', read_file(source_path('t/differential/fixture.sql')));
    sql('CREATE DATABASE twin TEMPLATE subject');
    for my $database (qw(subject twin)) {
        sql_at($_,                    "CREATE DATABASE $database") for @workers;
        sql_at("$_ dbname=$database", 'CREATE EXTENSION citus')    for q{}, @workers;
        sql_at(
            "dbname=$database",
            "SELECT citus_set_coordinator_host('$nodes[0][0]', $nodes[0][1])",
            (map { "SELECT citus_add_node('$_->[0]', $_->[1])" } @nodes[ 1 .. $#nodes ]),
            q{SELECT create_reference_table('owner')},
            'GRANT ALL ON owner TO app, clerk',
            'ALTER ROLE clerk LOGIN'
        );
    }
    return;
}

my %ROUNDS = (random => [ 10, 200 ], written => [ 6, 100 ], long_runs => [ 2, 20 ], sums => [ 8, 100 ]);
my @names  = grep { $ROUNDS{$_} } list_scenarios('t/differential/rounds');
if (@names) {
    drop_databases();
    create_databases();
    for my $name (@names) {
        my $rounds = $ROUNDS{$name}[ $ENV{PQB_TEST_FULL} ? 1 : 0 ];
        my %total  = run_rounds('t/differential/rounds', $name, undef, $rounds, env => \%env);
        cmp_ok($total{merged} // 0, '>', 0, "$name: some statements merged") if !$ENV{PQB_TEST_ROUNDS};
    }
    drop_databases();
}
done_testing();

# A Citus cluster, which must exist already: PQB_TEST_CITUS_DSN is the connection string of its
# coordinator, for a superuser. The tests make and drop a schema named pqbatch_test. For a
# moment they also set synchronous_standby_names on the workers, so use a cluster that is for tests.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build     qw(server_bindir);
use PQBatch::Command   qw(must_run);
use PQBatch::Scenarios qw(list_scenarios run_scenario);

my $coordinator = $ENV{PQB_TEST_CITUS_DSN};
if (!$coordinator) {
    my $why = 'set PQB_TEST_CITUS_DSN to the coordinator of a Citus cluster with two workers';
    diag "SKIPPED Citus: $why";
    plan skip_all => $why;
}

sub sql {
    my @statements = @_;
    my @commands   = map { ('-c', $_) } @statements;
    return must_run([ server_bindir() . '/psql', qw(-XqAt -v ON_ERROR_STOP=1 -d), $coordinator, @commands ]);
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
sql($DROP);
done_testing();

# pqbatch against psql: both run the same files, and must leave the same database.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(source_path);
use PQBatch::Cli;
use PQBatch::Cluster;
use PQBatch::Command qw(must_run read_file write_file);

my $cluster = PQBatch::Cluster->new;
my $cli     = PQBatch::Cli->new($cluster);

my $TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad'));\n";

sub inserts {
    my ( $first, $end ) = @_;
    return join q{}, map { "INSERT INTO t VALUES ($_, 'it''s $_');\n" } $first .. $end;
}

my $BAD = "INSERT INTO t VALUES (0, 'bad');\n";

subtest 'statements are split as psql splits them' => sub {
    my $text  = read_file( source_path('t/cli/splitting.sql') );
    my $clean = $cli->same_as_psql( 'quotes, comments, bodies, settings and COPY', $text );
    is( $clean->{status}, 0, 'and all of them ran' );

    my $dump = $cli->dump_of('ours');
    $cli->wipe;
    my $windows = $cli->run( "\xEF\xBB\xBF" . $text =~ s/\n/\r\n/gr );
    is_deeply(
        [ $windows->{status}, $windows->{out}, $cli->dump_of('ours') ],
        [ 0,                  $clean->{out},   $dump ],
        'a byte order mark and Windows line ends change nothing'
    );
    $cli->same_as_psql(
        'Windows line ends as data, characters that end in a backslash, and binary COPY',
        "${TABLE}INSERT INTO t VALUES (1, 'a\r\nb'); INSERT INTO t VALUES (2, 'c\r\nd');\n"
          . "SET client_encoding = SJIS;\nINSERT INTO t VALUES (3, E'\x95\x5C');\n"
          . "\\encoding LATIN1\nINSERT INTO t VALUES (4, 'caf\xE9');\n"
          . "COPY t FROM stdin (FORMAT binary);\nPGCOPY\n\xFF\r\n\0"
          . pack( 'NN nNN Na4 n', 0, 0, 2, 4, 5, 4, "\n\\.\n", 0xFFFF )
    );
};

subtest 'merged statements do what single ones would' => sub {
    my $dates = join q{}, map { "INSERT INTO d VALUES ($_, '01/02/2024'), (-$_, NULL);\n" } 1 .. 400;
    my $rows  = join q{}, map { "UPDATE d SET n = n + 1 WHERE id = $_ RETURNING *;\n" } 1 .. 400;
    my $result = $cli->same_as_psql( 'with several rows, RETURNING, and changes between runs', <<"SQL" );
CREATE TABLE d (id int, day date, n int DEFAULT 0);
CREATE FUNCTION day_first() RETURNS text LANGUAGE sql AS 'SELECT set_config(''datestyle'', ''dmy'', false)';
$dates INSERT INTO d (id) VALUES (length(day_first()));
$dates ALTER TABLE d ALTER day TYPE text;
$dates CREATE INDEX ON d (id); SELECT * FROM d ORDER BY 1, 2; DELETE FROM d WHERE day NOT LIKE '%/%';
$rows
TRUNCATE d;
SQL
    cmp_ok( ( $result->{err} =~ /(\d+) of them merged/ )[0], '>=', 1200, 'and they did merge' );

    $cli->wipe;
    like(
        $cli->run( join q{}, map { ( $TABLE . inserts( 1, 150 ) ) =~ s/ t / t$_ /gr } 1 .. 5 )->{err},
        qr/ 750 of them merged/,
        'as do the rows of small tables, which would each have a commit'
    );
};

subtest 'at a failure all before it is kept, and nothing after it has run' => sub {
    my $text   = $TABLE . inserts( 1, 1500 ) . $BAD . inserts( 1501, 2000 ) . "DROP TABLE t;\n";
    my $result = $cli->same_as_psql( 'among inserts', $text );
    like( $result->{err}, qr/^pqbatch:a.sql:1502: ERROR: .*t_v_check/m,   'the line and the message' );
    like( $result->{err}, qr/ [1-9]\d+ of them merged/,                   'though they merged' );
    like( $result->{err}, qr/all before line 1502 of a.sql is committed/, 'and how far it came' );

    $cli->same_as_psql( 'with the serial numbers of psql',
        "CREATE TABLE drawn (id serial, n int CHECK (n <> 1400));\n" . join q{},
        map { "INSERT INTO drawn (n) VALUES ($_);\n" } 1 .. 1500 );

    like( $cli->same_as_psql( 'with -1', $text, '-1' )->{err}, qr/nothing was committed/, 'it says so' );
    $result = $cli->same_as_psql( 'at the commit of a transaction', <<'SQL' . inserts( 1, 2 ) );
CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, v text);
BEGIN; INSERT INTO t VALUES (1); COMMIT AND CHAIN;
INSERT INTO t VALUES (2);
INSERT INTO t VALUES (2);
COMMIT;
SQL
    like( $result->{err}, qr/a.sql:5: ERROR.*--from-line=3$/s, 'which is where to go on' );
    $cli->same_as_psql(
        'text in the wrong encoding',
        $TABLE . "INSERT INTO t VALUES (1, 'caf\xE9');\n" . inserts( 2, 3 ),
        '--keep-going'
    );
};

subtest 'each statement has its own fate' => sub {
    my $result = $cli->same_as_psql( 'with --keep-going', <<"SQL", '--keep-going' );
$TABLE@{[ inserts(1, 700), $BAD, inserts(700, 1400) ]}
LOCK t;
COPY absent FROM stdin;
\\.
CREATE TABLE drawn (id serial, n int CHECK (n <> 500));
@{[ map { "INSERT INTO drawn (n) VALUES ($_);" } 1 .. 700 ]}
SELECT 1 / (2 - n) FROM generate_series(1, 2) n;
BEGIN; @{[ inserts(2000, 2001) ]} SAVEPOINT s; $BAD @{[ inserts(2002, 2003) ]} ROLLBACK TO s; COMMIT;
BEGIN; @{[ inserts(3000, 3001), $BAD ]} COMMIT;
CREATE TABLE stamp (at timestamptz PRIMARY KEY DEFAULT now(), n int);
@{[ map { "INSERT INTO stamp (n) VALUES ($_);" } 1 .. 700 ]}
SELECT count(*) FROM stamp; DROP TABLE stamp;
CREATE TYPE mood AS ENUM (); ALTER TYPE mood ADD VALUE 'ok'; SELECT 'ok'::mood;
BEGIN; DELETE FROM t;
SQL
    like( $result->{err}, qr/, 10 failed$/m,                        'the failures are counted' );
    like( $result->{err}, qr/has no COMMIT, so it is rolled back/, 'an open transaction is named' );
};

subtest 'a run can be resumed' => sub {
    my $head = <<'SQL';
CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT current_setting('my.v') CHECK (v <> 'bad'));
SET my.v = 'set'; BEGIN; SET my.v = 'undone'; ROLLBACK;
COPY t FROM stdin;
1	SET my.v = 'data';
\.
SQL
    my $line = "INSERT INTO t VALUES (2); INSERT INTO t VALUES (3, 'bad'); INSERT INTO t VALUES (4);\n";
    $cli->wipe;
    write_file( $cli->dir . '/b.sql', $line );
    like( $cli->run( $head, qw(-f b.sql) )->{err}, qr/--from-line=b.sql:1[+]1$/m, 'within a line' );
    write_file( $cli->dir . '/b.sql', $line =~ s/bad/mended/r );
    is( $cli->run( $head, qw(-f b.sql --from-line=b.sql:1+1) )->{status}, 0, 'it goes on' );
    is( $cli->sql(q{SELECT string_agg(v, ',' ORDER BY id) FROM t WHERE id > 1}),
        'set,mended,set', 'with the settings' );
    like( $cli->run( $head, '--from-line=4' )->{err}, qr/within the statement .* line 3/,
        'not in data' );
    like( $cli->run( $head, '--from-line=9' )->{err}, qr/has no line 9/, 'nor past the end' );

    my $setting = q{SELECT set_config('my.v', 'a' || current_setting('port')::text, false) AS v;};
    $cli->run( "$setting\nINSERT INTO t VALUES (5);", '--from-line=2' );
    is( $cli->sql(q{SELECT v = 'a' || current_setting('port') FROM t WHERE id = 5}),
        't', 'a setting that is computed is repeated' );
    like(
        $cli->run( "CREATE TEMP TABLE u (); CREATE TEMP TABLE T(a int);\nDROP TABLE t;", '--from-line=2' )
          ->{err},
        qr/the lasting table t\n.*nothing was committed by this run/,
        'a lasting table does not stand in for a temporary one'
    );
    like( $cli->run("SELECT\n1; /*\n*/ SELECT '")->{err}, qr/--from-line=2$/m, 'the line of a comment' );
    is( $cli->run( "SELECT\n1; /*\n*/ SELECT 2", '--from-line=2' )->{out}, "2\n", 'is one to go on at' );
};

subtest 'notices appear once' => sub {
    $cli->wipe;
    my $result = $cli->run(<<"SQL");
${TABLE}DROP TABLE IF EXISTS absent;
CREATE FUNCTION loud() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''hello''; RETURN -1; END';
BEGIN;
@{[ inserts(1, 3000) ]}INSERT INTO t VALUES (loud());
@{[ inserts(3001, 4000), $BAD ]}
SQL
    is_deeply(
        [ $result->{err} =~ /^pqbatch:a.sql:(\d+: NOTICE: +\w+)/mg ],
        [ '2: NOTICE:  table', '3005: NOTICE:  hello' ],
        'with their lines, though the work was sent twice'
    );
};

subtest 'what pg_dump and pg_dumpall write' => sub {
    my $name = qq{odd "name'\\ =x};
    my $dsn  = $cli->dsn( q{'} . $name =~ s/(['\\])/\\$1/gr . q{'} );
    my $drop = 'DROP DATABASE "' . $name =~ s/"/""/gr . q{"};
    $cluster->sql( $drop =~ s/DROP/CREATE/r );
    write_file( $cli->dir . '/source.sql', $TABLE . inserts( 1, 800 ) . <<'SQL');
INSERT INTO t VALUES (-1, E'a\r\nb\\.\n\\.\n'), (-2, NULL);
CREATE TABLE child (id serial PRIMARY KEY, t int REFERENCES t, b bytea DEFAULT '\x00ff');
INSERT INTO child (t) VALUES (1), (2);
CREATE MATERIALIZED VIEW seen AS TABLE child;
SELECT lo_from_bytea(4242, convert_to(repeat('large', 9000), 'UTF8'));
SQL
    must_run( [ $cli->tool('psql'), '-Xq', '-d', $dsn, '-f', $cli->dir . '/source.sql' ] );
    my $dump   = sub { must_run( [ $cli->tool('pg_dump'), '-d', $dsn, @_ ] ) };
    my $wanted = $dump->() =~ s/^\\(?:un)?restrict .*//mgr;

    for my $form ( [], ['--inserts'], $ENV{PQB_TEST_FULL} ? ['--rows-per-insert=7'] : () ) {
        my $result = $cli->run( $dump->( qw(--create --clean), @{$form} ) );
        is( $result->{status},                         0, "pg_dump @{$form}" ) or diag( $result->{err} );
        is( $dump->() =~ s/^\\(?:un)?restrict .*//mgr, $wanted, 'gives the same database' );
    }
    my $all = must_run(
        [
            $cli->tool('pg_dumpall'),  '-d',
            $cluster->dsn,             '--column-inserts',
            '--exclude-database=ours', '--exclude-database=theirs'
        ]
    );
    $cluster->sql($drop);
    my $result = $cli->run( $all =~ s/^CREATE ROLE postgres;//mr );
    is( $result->{status},                         0,       'pg_dumpall' ) or diag( $result->{err} );
    is( $dump->() =~ s/^\\(?:un)?restrict .*//mgr, $wanted, 'gives the same database' );
};

done_testing();

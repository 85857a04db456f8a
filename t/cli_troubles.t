# pqbatch with bad input, pipes, interrupts, lost connections, passwords and terminals.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Carp    qw(croak);
use English qw(-no_match_vars);
use POSIX   qw(mkfifo);
use Test::More;
use Time::HiRes qw(sleep);

use PQBatch::Cli;
use PQBatch::Cluster;
use PQBatch::Command qw(finish_command read_file run_command write_file);

my $cluster = PQBatch::Cluster->new;
my $cli     = PQBatch::Cli->new($cluster);
my $dir     = $cli->dir;
my $INSERT  = "INSERT INTO t VALUES (1);\n";

$cli->sql('CREATE TABLE t (id int)');

sub rows_taken { return $cli->sql('WITH gone AS (DELETE FROM t RETURNING 1) SELECT count(*) FROM gone') }

sub await {
    my ($sql) = @_;
    for ( 1 .. 2000 ) {
        return 1 if $cli->sql($sql) eq 't';
        sleep 0.01;
    }
    return 0;
}

subtest 'a file that is no SQL is refused, with the cause' => sub {
    for my $case (
        [ "\xFF\xFE" . $INSERT =~ s/(.)/$1\0/gsr, qr/UTF-16/ ],
        [ $INSERT              =~ s/(.)/\0$1/gsr, qr/UTF-16/ ],
        [ "\x1F\x8B\x08\0\0\0\0\0\0\x03",   qr/compressed with gzip/ ],
        [ "\x28\xB5\x2F\xFD\x24\0\x01\0\0", qr/compressed with zstd/ ],
      )
    {
        my $result = $cli->run( $case->[0] );
        like( "$result->{status} $result->{err}", qr/^1 .*a.sql is .*$case->[1]/, "$case->[1]" );
    }
    like( $cli->run("SELECT\xC2\xA01;")->{err}, qr/has a no-break space/, 'text from a web page' );
    like( $cli->run("SELECT 'caf\xE9';")->{err}, qr/PGCLIENTENCODING/,     'another encoding' );
    for my $format (qw(custom tar directory)) {
        run_command( [ $cli->tool('pg_dump'), '-d', $cli->dsn, "-F$format", '-f', "$dir/$format" ] );
        like( finish_command( $cli->start( [ '-f', $format ] ) )->{err}, qr/use pg_restore/, $format );
    }
    like( finish_command( $cli->start( [qw(-f absent)] ) )->{err}, qr/cannot open absent/, 'no file' );
    like( finish_command( $cli->start( ['a.sql'] ) )->{err},       qr/a file needs -f/,    'no -f' );
};

subtest 'what cannot be read stops the run, also with --keep-going' => sub {
    my @cases = (
        [ "\\! touch ran\n",                 qr/2: \\! is not supported; use psql/ ],
        [ "\\connect `touch ran`\n",         qr/2: \\connect has arguments .* use psql/ ],
        [ "SELECT 1\n\\gexec\n",             qr/3: a backslash command .* use psql/ ],
        [ "\\restrict a\n\\c postgres\n",    qr/3: \\c is not allowed/ ],
        [ "\\restrict a\n\\unrestrict b\n",  qr/3: \\unrestrict does not have the key/ ],
        [ "BEGIN;\n\\c postgres\n",          qr/3: \\c would lose the transaction/ ],
        [ "SELECT\n'a;\n\n",                 qr/3: the quote that opens here is never closed/ ],
        [ "SELECT\n\$a\$;\n",                qr/3: the quote that opens here is never closed/ ],
        [ "/* a /* b */\n",                  qr/2: the comment that opens here is never closed/ ],
        [ "DELETE FROM t\n\0 WHERE false;",  qr/3: this line has a zero byte/ ],
        [ "COPY t FROM stdin; SELECT 1;\n1", qr/2: a COPY FROM STDIN must be the last/ ],
    );
    for my $case (@cases) {
        my $result = $cli->run( $INSERT . $case->[0] . $INSERT, '--keep-going' );
        like( "$result->{status} $result->{err}", qr/^3 pqbatch:a.sql:$case->[1]/, "$case->[1]" );
    }
    is( rows_taken(), scalar @cases, 'what came before was kept, and nothing after it ran' );
    ok( !-e "$dir/ran", 'nor did a shell' );
};

# Starts pqbatch on a pipe, and returns its job and the other end.
sub start_on_pipe {
    my (@arguments) = @_;
    unlink "$dir/pipe";
    mkfifo( "$dir/pipe", oct 600 ) or croak "mkfifo: $OS_ERROR";
    local $SIG{INT} = 'DEFAULT';
    my $job = $cli->start( \@arguments, stdin => "$dir/pipe" );
    open my $pipe, '>', "$dir/pipe" or croak "pipe: $OS_ERROR";    ## no critic (RequireBriefOpen)
    $pipe->autoflush;
    return ( $job, $pipe );
}

subtest 'a pipe that goes quiet' => sub {
    my ( $job, $pipe ) = start_on_pipe();
    print {$pipe} $INSERT, 'INSERT INTO t VAL' or croak $OS_ERROR;
    ok( await('SELECT count(*) = 1 FROM t'), 'what has come is sent' );
    print {$pipe} "UES (2);\nCOPY t FROM stdin;\n3\n" or croak $OS_ERROR;
    ok( await('SELECT count(*) = 1 FROM pg_stat_progress_copy'), 'a COPY waits for its data' );
    kill 'INT', $job->{pid};
    my $result = finish_command( $job, 30 );
    like( "$result->{status} $result->{err}", qr/^3 .*interrupted.*--from-line=3$/s, 'until Ctrl-C' );
    is( rows_taken(), 2, 'which undoes it' );

    ( $job, $pipe ) = start_on_pipe();
    print {$pipe} "SELECT 1/0;\n" or croak $OS_ERROR;
    is( finish_command( $job, 30 )->{status}, 3, 'a failure ends the run while the pipe is open' );
};

my $SLEEPER = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep'};

sub start_sleeper {
    write_file( "$dir/a.sql", $INSERT x 2 . "INSERT INTO t SELECT 1 FROM pg_sleep(60);\n" . $INSERT );
    local $SIG{INT} = 'DEFAULT';
    my $job = $cli->start( [qw(-f a.sql)] );
    ok( await("SELECT count(*) = 1 $SLEEPER"), 'it runs' );
    return $job;
}

subtest 'an interrupt' => sub {
    my $job = start_sleeper();
    kill 'INT', $job->{pid};
    my $result = finish_command( $job, 30 );
    is( $result->{status}, 3, 'has the exit code of psql' );
    like( $result->{err}, qr/before line 3 of a.sql is committed, and nothing/, 'says' );
    is( rows_taken(), 2, 'what is true' );
};

subtest 'a lost connection' => sub {
    my $job = start_sleeper();
    $cluster->restart('immediate');
    my $result = finish_command( $job, 30 );
    my ($first) = $result->{err} =~ /unknown how much .* line (\d) of a.sql to line 4 of a.sql/;
    is( $result->{status}, 2, 'has the exit code of psql' );
    ok( $first && $first <= 3, 'names the lines that are unknown' ) or diag( $result->{err} );
    is( rows_taken(), 2, 'among which the run had stopped' );
};

subtest 'a password' => sub {
    my $rules = $cluster->data_dir . '/pg_hba.conf';
    $cluster->sql(q{CREATE ROLE guest LOGIN PASSWORD 'open sesame'});
    write_file( $rules, "host all guest 127.0.0.1/32 scram-sha-256\n" . read_file($rules) );
    $cluster->restart;
    write_file( "$dir/typed", "open sesame\n\\connect postgres\nSELECT user, current_database();" );

    # In a session of its own it has no terminal, and asks on standard input.
    my @command = ( qw(setsid -w), PQBatch::Cli::program(), '-q', '-d', $cli->dsn . ' user=guest' );
    my $result  = run_command( \@command, stdin => "$dir/typed", env => { HOME => $dir } );
    is( "$result->{err}$result->{out}", "Password for user guest: \nguest|postgres\n", 'is asked once' );
    is( run_command( [ @command, '-w' ], env => { HOME => $dir } )->{status}, 2, 'and never with -w' );
};

subtest 'progress and reasons' => sub {
    write_file( "$dir/a.sql", "DO 'BEGIN PERFORM pg_sleep(0.25); END';\n$INSERT" );
    my $words = join q{ }, map { "'$_'" } PQBatch::Cli::program(), '-d', $cli->dsn;
    my $result =
      run_command( [ qw(script -qec), "$words --reasons -f a.sql", '/dev/null' ], dir => $dir );
    like( $result->{out}, qr{\d+% of 0.0 MB, \d+ statements/s, \d+:\d\d left\r +\r}, 'on a terminal' );
    like( $result->{out}, qr/2 statements ran in .* 0 of them merged/,               'the summary' );
    like( $result->{out}, qr/1 not merged: it is not an INSERT/,                     'the reasons' );
    like( $result->{out}, qr/1 not merged: no neighbour [^;]*; put statements/,      'and advice' );
};

subtest 'a statement past the limit' => sub {
    plan skip_all => 'it takes 1 GB; set PQB_TEST_FULL' if !$ENV{PQB_TEST_FULL};
    local $SIG{PIPE} = 'IGNORE';
    my ( $job, $pipe ) = start_on_pipe();
    my $sent = print {$pipe} "SELECT 1;\nSELECT '";
    $sent = print {$pipe} 'x' x 1_000_000 while $sent;
    like( finish_command($job)->{err}, qr/<stdin>:2: .* not closed within 1 GB/, 'is refused' );
};

done_testing();

# Runs the loader example, and checks the table, the refused rows and the exit status.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command qw(finish_command read_file run_command write_file);
use PQBatch::Example qw(scratch_dir run_with_input start_with_pipe await_sql hold_open release);
use PQBatch::Samples qw(shell_sample);

my $cluster = PQBatch::Cluster->new;
my @LOAD    = (build_path('examples/load/load'), '--dsn', $cluster->dsn, 'item');
my $REFUSED = scratch_dir() . '/refused.csv';
my $HEADER  = "id,name,unit_price,added\n";
my $COUNT   = 'SELECT count(*) FROM item';

sub start_afresh {
    unlink $REFUSED;
    $cluster->sql('SET client_min_messages = warning; DROP TABLE IF EXISTS item; '
          . 'CREATE TABLE item (id int PRIMARY KEY, name text UNIQUE, '
          . 'unit_price numeric CHECK (unit_price >= 0), added date)');
    return;
}

sub load {
    my ($input, @options) = @_;
    return run_with_input([ @LOAD, @options ], $input);
}

sub stored { return $cluster->sql('SELECT item FROM item ORDER BY id') }

sub rows {
    my (@ids) = @_;
    return join q{}, map { "$_,n$_,1,\n" } @ids;
}

sub upserts {
    start_afresh();
    my $result = load(qq{${HEADER}1,old,1,\n2,"a ""b"",\n c",2.50,2024-01-31\n3,"",,\n1,new,3,\n});
    is_deeply($result, { status => 0, out => "4 loaded, 0 refused\n", err => q{} }, 'all loaded');
    is(stored(), qq{(1,new,3,)\n(2,"a ""b"",\n c",2.50,2024-01-31)\n(3,"",,)}, 'the later row wins');
    ok(!-e $REFUSED, 'there is no file of refused rows');
    is(load("name,id\nnew,7\n", qw(--key name))->{status}, 0, 'by another key');
    like(stored(), qr/^\(7,new,3,\)$/m, 'which keeps the other columns');
    return;
}

sub refusals {
    start_afresh();
    my $bad    = qq{x,a,1,\n5,b,-1,\n6,c\n7,"d"e,1,\n8,n1,1,\n9,\xE9,1,\n10,f,1,01/02/2024\n};
    my $result = load($HEADER . rows(1) . $bad . rows(11 .. 12_000) . qq{4,"open,1,\n});
    is($result->{status},     1, 'the status says that some were refused');
    is($result->{out},        "11991 loaded, 8 refused (see refused.csv)\n", 'the summary');
    is($cluster->sql($COUNT), 11_991,                                        'the rest is loaded');

    my $text    = read_file($REFUSED);
    my @reasons = ('integer', 'check', 'has 2', 'quote', 'unique', 'UTF8', 'date-order');
    like($text, qr/\Arefused_line,refused_because,\Q$HEADER\E/, 'the file has a header');
    my @lines = split /\n/, $text;
    my @given = split /\n/, $bad;
    for my $i (0 .. $#given) {
        my $line = $i + 3;
        like($lines[ $i + 1 ], qr/\A$line,".*$reasons[$i].*",\Q$given[$i]\E\z/, "line $line");
    }
    like($lines[8], qr/\A12000,"a quote is never closed/, 'the last line');

    is(load($HEADER)->{status}, 2,     'a second run does not touch that file');
    is(read_file($REFUSED),     $text, 'which is unchanged');
    load("$lines[0]\n" . ($lines[2] =~ s/,-1,\z/,1,/r), qw(--refused again.csv));
    like(stored(), qr/^\(5,b,1,\)$/m, 'a mended file loads');
    return;
}

sub spellings {
    my $clean = "${HEADER}1,caf\xC3\xA9,1234.5,2024-02-01\n2,,,\n";
    my %same  = (
        'CRLF and a byte order mark' => [ "\xEF\xBB\xBF" . $clean =~ s/\n/\r\n/gr ],
        'CR'                         => [ $clean =~ tr/\n/\r/r ],
        'no last newline'            => [ $clean =~ s/\n\z//r ],
        'tabs'                       => [ $clean =~ tr/,/\t/r ],
        'padding'                    => [ $clean =~ s/,/ , /gr ],
        'empty rows and columns'     => [ $clean =~ s/\n/,,\n\n,,,\n/gr ],
        'headings in words'          => [ $clean =~ s/unit_price/"Unit Price"/r ],
        'a title'                    => ["Price list,,,\n\n$clean"],
        'the header again'           => ["$clean$clean"],
        'NA'                         => [ $clean =~ s/2,,,/2,NA,NA,NA/r,  qw(--null NA) ],
        'thousands'                  => [ $clean =~ s/1234.5/"1,234.5"/r, qw(--decimal-mark .) ],
        'a German spreadsheet'       => [
            "sep=;\nID;Name;Unit price;Added\n1;caf\xE9;1.234,5;01.02.2024\n2;;;\n",
            qw(--encoding WIN1252 --date-order dmy --decimal-mark), q{,}
        ],
    );
    for my $name (sort keys %same) {
        start_afresh();
        my $status = load(@{ $same{$name} })->{status};
        is("$status " . stored(), "0 (1,caf\xC3\xA9,1234.5,2024-02-01)\n(2,,,)", $name);
    }
    start_afresh();
    load("id;unit_price\n1;1.234\n2;1,5\n3;1.25\n");
    is(stored(), '(3,,1.25,)', 'a number that can be read in two ways is not guessed');
    like(read_file($REFUSED), qr/^2;"unit_price: 1.234 .*--decimal-mark/m, 'the fix is named');
    return;
}

sub mistakes {
    my @cases = (
        [ qr/needs a header row/,       q{} ],
        [ qr/needs a header row/,       rows(1) ],
        [ qr/"colour" is not a column/, "id,colour\n1,red\n" ],
        [ qr/"ID" comes twice/,         "id,ID\n1,2\n" ],
        [ qr/lacks the key column "id/, "name\nx\n" ],
        [ qr/UTF-16/,                   "\xFF\xFEi\0d\0" ],
        [ qr/does not have/,            $HEADER, '--key',        'id,nothing' ],
        [ qr/--date-order cannot be/,   $HEADER, '--date-order', 'german' ],
        [ qr/No such file/,             $HEADER, '--refused',    'missing/file' ],
    );
    start_afresh();
    for my $case (@cases) {
        my ($message, @arguments) = @{$case};
        my $result = load(@arguments);
        like("$result->{status} $result->{err}", qr/\A2 .*$message/s, "status 2: $message");
    }
    my $result = load($HEADER . rows(1 .. 9), qw(--key added));
    like($result->{err}, qr/no unique.*--from-line 2$/s, 'a fault of no row stops the load');
    ok($result->{status} == 3 && !-e $REFUSED, 'and refuses none');
    $result = load($HEADER . rows(1, 'x', 2), qw(--refused /dev/full));
    like("$result->{status} $result->{err}", qr/\A3 .*--from-line 3$/s, 'so does a full disk');
    return;
}

sub resumes_after_a_lost_connection {
    start_afresh();
    my $input  = $HEADER . rows(1 .. 50, 'x', 51 .. 3000, 'y');
    my $holder = hold_open($cluster, 'INSERT INTO item VALUES (2500)');
    my $job    = start_with_pipe(\@LOAD);
    my $split  = index $input, "\n100,";
    $job->{in}->print(substr $input, 0, $split + 1);
    await_sql($cluster, $COUNT, 99);
    $job->{in}->print(substr $input, $split + 1);
    await_sql($cluster, 'SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted', 't');
    my $result = release($job);
    release($holder);

    is($result->{status}, 3, 'the status says that it stopped');
    my ($line) = $result->{err} =~ /resume with --from-line (\d+)$/m;
    my $last_id = $line - 3;
    is($cluster->sql("$COUNT WHERE id <= $last_id"), $last_id, "all before line $line is in");
    cmp_ok($last_id, '>=', 99, 'quiet input was sent without waiting for more');
    is(load($input, '--from-line', $line)->{status}, 1,    'the second run ends');
    is($cluster->sql($COUNT),                        3000, 'no row is missing');
    is(join(q{ }, read_file($REFUSED) =~ /^(\w+)/mg), 'refused_line 52 3003', 'none refused twice');
    return;
}

sub stops_at_ctrl_c {
    start_afresh();
    my $job = start_with_pipe(\@LOAD);
    $job->{in}->print($HEADER . rows(1, 2) . '3,unfinis');
    await_sql($cluster, $COUNT, 2);
    kill 'INT', $job->{pid};
    my $result = finish_command($job, 60);
    is($result->{status}, 3, 'the status says that it stopped');
    like($result->{err}, qr/interrupted.*--from-line 4$/s, 'it says where to resume');
    return;
}

sub shows_progress_on_a_terminal {
    start_afresh();
    local @ENV{qw(SHELL LOAD DSN)} = ('/bin/sh', @LOAD[ 0, 2 ]);
    my $command = q{script -qec '"$LOAD" --dsn "$DSN" item < input' /dev/null < /dev/null};
    my $result  = run_with_input([ 'sh', '-c', $command ], $HEADER . rows(1 .. 100));
    like($result->{out}, qr/\d+ loaded, 0 refused\r(?!\n).*100 loaded, 0 refused\r\n\z/s,
        'a line that is written over');
    return;
}

sub as_in_the_manual {
    my $dir = scratch_dir();
    local @ENV{qw(PGHOST PGPORT PGUSER)} = ($cluster->dir, $cluster->port, 'postgres');
    start_afresh();
    $cluster->sql('CREATE DATABASE shop TEMPLATE postgres');
    symlink build_path('examples'), "$dir/examples";
    write_file("$dir/items.csv", $HEADER . rows(1 .. 3));

    my $command = shell_sample('docs/streams.md', 'examples/load/load');
    my $result  = run_command([ 'sh', '-c', $command ], dir => $dir);
    is_deeply($result, { status => 0, out => "3 loaded, 0 refused\n", err => q{} }, 'all loaded');
    return;
}

subtest 'as in the manual'                => \&as_in_the_manual;
subtest 'upserts'                         => \&upserts;
subtest 'refusals'                        => \&refusals;
subtest 'spellings'                       => \&spellings;
subtest 'mistakes'                        => \&mistakes;
subtest 'resumes after a lost connection' => \&resumes_after_a_lost_connection;
subtest 'stops at Ctrl-C'                 => \&stops_at_ctrl_c;
subtest 'shows progress on a terminal'    => \&shows_progress_on_a_terminal;
done_testing();

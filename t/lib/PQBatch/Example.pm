package PQBatch::Example;

# Runs the example programs on a test cluster, with input from a string or a pipe.

use strict;
use warnings;

use Carp        qw(croak);
use English     qw(-no_match_vars);
use Exporter    qw(import);
use File::Temp  qw(tempdir);
use IO::Handle  ();
use POSIX       qw(mkfifo);
use Time::HiRes qw(sleep time);

use PQBatch::Command qw(finish_command run_command start_command write_file);

our @EXPORT_OK = qw(scratch_dir run_with_input start_with_pipe await_sql hold_open release);

my $SCRATCH = tempdir(CLEANUP => 1);
my $PIPES   = 0;

# The folder that the programs run in.
sub scratch_dir { return $SCRATCH }

sub run_with_input {
    my ($command, $input) = @_;
    write_file("$SCRATCH/input", $input);
    return run_command($command, stdin => "$SCRATCH/input", dir => $SCRATCH, timeout => 60);
}

# Returns a job whose {in} is a pipe to the program. release() ends it.
sub start_with_pipe {
    my ($command) = @_;
    my $path = "$SCRATCH/pipe" . $PIPES++;
    mkfifo($path, oct 600) or croak "mkfifo: $OS_ERROR";
    my $job = start_command($command, stdin => $path, dir => $SCRATCH);
    open $job->{in}, '>', $path or croak "$path: $OS_ERROR";
    $job->{in}->autoflush(1);
    return $job;
}

sub release {
    my ($job) = @_;
    close $job->{in} or croak "close: $OS_ERROR";
    return finish_command($job, 60);
}

sub await_sql {
    my ($cluster, $sql, $expected) = @_;
    my $limit = time + 30;
    until ($cluster->sql($sql) eq $expected) {
        time < $limit or croak "$sql never gave $expected";
        sleep 0.01;
    }
    return;
}

# Runs SQL in a transaction that stays open until release() rolls it back.
sub hold_open {
    my ($cluster, $sql) = @_;
    my $job = start_with_pipe([ $cluster->bindir . '/psql', '-Xq', '-d', $cluster->dsn ]);
    $job->{in}->print("BEGIN; $sql; SET application_name = holder;\n");
    await_sql($cluster, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'holder'},
        1);
    return $job;
}

1;

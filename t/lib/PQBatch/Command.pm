package PQBatch::Command;

# Runs programs without a shell, and reads and writes whole files.

use strict;
use warnings;

use Carp       qw(croak);
use English    qw(-no_match_vars);
use Exporter   qw(import);
use File::Temp ();
use POSIX      ();

our @EXPORT_OK = qw(run_command must_run start_command finish_command read_file write_file);

my $DEFAULT_TIMEOUT = 300;
my $CANNOT_RUN      = 127;

sub read_file {
    my ($path) = @_;
    open my $file, '<', $path or croak "cannot read $path: $OS_ERROR";
    my $text = _rest_of($file);
    close $file or croak "cannot read $path: $OS_ERROR";
    return $text;
}

sub write_file {
    my ($path, $text) = @_;
    open my $file, '>', $path or croak "cannot write $path: $OS_ERROR";
    print {$file} $text or croak "cannot write $path: $OS_ERROR";
    close $file         or croak "cannot write $path: $OS_ERROR";
    return;
}

sub _rest_of {
    my ($file) = @_;
    local $INPUT_RECORD_SEPARATOR = undef;
    return readline($file) // q{};
}

sub _become {
    my ($user) = @_;
    my (undef, undef, $uid, $gid) = getpwnam $user or croak "there is no user $user";
    $EFFECTIVE_GROUP_ID = "$gid $gid";    ## no critic (RequireLocalizedPunctuationVars)
    POSIX::setgid($gid) or croak "setgid: $OS_ERROR";
    POSIX::setuid($uid) or croak "setuid: $OS_ERROR";
    return;
}

sub _exec {
    my ($job, $command, %option) = @_;
    my %env = (%ENV, %{ $option{env} // {} });
    local %ENV = map { defined $env{$_} ? ($_ => $env{$_}) : () } keys %env;
    open STDOUT, '>&', $job->{out}                   or croak "stdout: $OS_ERROR";
    open STDERR, '>&', $job->{err}                   or croak "stderr: $OS_ERROR";
    open STDIN,  '<',  $option{stdin} // '/dev/null' or croak "stdin: $OS_ERROR";
    if ($option{own_group}) { POSIX::setpgid(0, 0) }
    if ($option{dir})       { chdir $option{dir} or croak "$option{dir}: $OS_ERROR" }
    if ($option{user})      { _become($option{user}) }
    exec { $command->[0] } @{$command} or croak "cannot run $command->[0]: $OS_ERROR";
}

# Starts a program and returns a job, whose {pid} is its process. Options: env (a hash, where
# undef removes a variable), dir, stdin (a path), user (for root only), own_group.
sub start_command {
    my ($command, %option) = @_;
    my $job = { out => scalar File::Temp::tempfile(), err => scalar File::Temp::tempfile() };
    $job->{pid} = fork // croak "fork: $OS_ERROR";
    if ($job->{pid} == 0) {
        eval { _exec($job, $command, %option) } or syswrite STDERR, $EVAL_ERROR;
        POSIX::_exit($CANNOT_RUN);
    }
    return $job;
}

# Waits for a job, and kills it after $timeout seconds. Returns {status, out, err}, where the
# status is the exit code, or 128 plus the signal.
sub finish_command {
    my ($job, $timeout) = @_;
    local $CHILD_ERROR = 0;
    local $SIG{ALRM} = sub { kill 'KILL', $job->{pid} };
    alarm($timeout // $DEFAULT_TIMEOUT);
    waitpid $job->{pid}, 0;
    alarm 0;
    my %result = (status => $CHILD_ERROR & 127 ? 128 + ($CHILD_ERROR & 127) : $CHILD_ERROR >> 8);
    for my $stream (qw(out err)) {
        seek $job->{$stream}, 0, 0 or croak "seek: $OS_ERROR";
        $result{$stream} = _rest_of($job->{$stream});
    }
    return \%result;
}

# Both steps in one. It takes the option timeout too.
sub run_command {
    my ($command, %option) = @_;
    return finish_command(start_command($command, %option), $option{timeout});
}

# As run_command, but returns the standard output, and dies if the program fails.
sub must_run {
    my ($command, %option) = @_;
    my $result = run_command($command, %option);
    $result->{status} == 0
      or croak "@{$command} ended with $result->{status}:\n$result->{out}$result->{err}";
    return $result->{out};
}

1;

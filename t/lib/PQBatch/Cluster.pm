package PQBatch::Cluster;

# A private PostgreSQL server, on loopback TCP (plain and TLS) and a Unix socket.

use strict;
use warnings;

use Carp             qw(croak);
use English          qw(-no_match_vars);
use File::Path       qw(remove_tree);
use File::Temp       qw(tempdir);
use IO::Socket::INET ();
use POSIX            ();

use PQBatch::Build   qw(has_transport server_bindir);
use PQBatch::Command qw(must_run read_file run_command write_file);

# The server refuses to run as root.
my $SERVER_USER = $EFFECTIVE_USER_ID == 0 ? 'nobody' : undef;

my %DEFAULT_SETTINGS = (
    autovacuum                => 'off',
    fsync                     => 'off',
    jit                       => 'off',
    listen_addresses          => '127.0.0.1',
    log_min_error_statement   => 'panic',
    max_prepared_transactions => 8,
    shared_buffers            => '32MB',
    ssl                       => 'on',
    timezone                  => 'UTC',
);

# The user's own settings must not steer a test to another server, or change its sessions.
delete @ENV{ grep { /^PG[A-Z]/ } keys %ENV };

# Creates a cluster and starts it. Options: settings (a hash for postgresql.conf), bindir, and
# standby_of (a cluster to follow).
sub new {
    my ($class, %option) = @_;
    my $self = bless { bindir => $option{bindir} // server_bindir(), owner => $PID }, $class;

    # Not TMPDIR: the server's user must reach it, and a socket's path must be short.
    $self->{dir} = tempdir('pqbatch-test-XXXXXXXX', DIR => '/tmp');
    $self->_start_keeper;
    if ($SERVER_USER) {
        chown +(getpwnam $SERVER_USER)[ 2, 3 ], $self->dir or croak "chown: $OS_ERROR";
    }
    $option{standby_of} ? $self->_follow($option{standby_of}) : $self->_create;
    $self->{settings} = { %DEFAULT_SETTINGS, %{ $option{settings} // {} } };

    # Another process can take the port between the probe and the server's bind.
    for (1 .. 5) {
        $self->{port} = free_port();
        return $self if $self->_try_start;
    }
    croak "the server did not start:\n", $self->log_text;
}

sub bindir   { my ($self) = @_; return $self->{bindir} }
sub dir      { my ($self) = @_; return $self->{dir} }
sub port     { my ($self) = @_; return $self->{port} }
sub data_dir { my ($self) = @_; return "$self->{dir}/data" }
sub log_text { my ($self) = @_; return read_file("$self->{dir}/server.log") }

# The options for PQBatch::Command that run a program as the server's user, in its folder.
sub as_server_user {
    my ($self) = @_;
    return (user => $SERVER_USER, dir => $self->dir, env => { HOME => $self->dir, LC_ALL => 'C' });
}

# A port below the ephemeral range, so that no client takes it during a restart.
sub free_port {
    for (1 .. 1000) {
        my $port = 15_000 + int rand 17_000;
        return $port
          if IO::Socket::INET->new(LocalAddr => '127.0.0.1', LocalPort => $port, Listen => 1);
    }
    croak 'found no free port on 127.0.0.1';
}

# The connection string for 'tcp' (the default), 'tls' or 'unix'.
sub dsn {
    my ($self, $transport) = @_;
    my %route = (
        tcp  => 'host=127.0.0.1 sslmode=disable',
        tls  => "host=127.0.0.1 sslmode=require sslrootcert=$self->{dir}/data/server.crt",
        unix => "host=$self->{dir}",
    );
    my $route = $route{ $transport // 'tcp' } // croak "unknown transport $transport";
    return "$route port=$self->{port} user=postgres dbname=postgres gssencmode=disable";
}

# The variables through which a C scenario finds this server. TCP can stand in for a Unix socket,
# but nothing for TLS.
sub env {
    my ($self, $transport) = @_;
    my %dsn = map { $_ => $self->dsn($_) } qw(tcp tls unix);
    $dsn{unix} = $dsn{tcp} if !has_transport('unix');
    $dsn{tls}  = 'none'    if !has_transport('tls');
    return (
        PQB_TEST_DSN      => $dsn{ $transport // 'tcp' },
        PQB_TEST_DATA_DIR => $self->data_dir,
        map { ("PQB_TEST_DSN_$_" => $dsn{$_}) } keys %dsn,
    );
}

# Runs SQL that must succeed, and returns psql's unaligned output without the last newline.
sub sql {
    my ($self, $sql) = @_;
    my $out = must_run([ "$self->{bindir}/psql", '-XqAt', '-d', $self->dsn('unix'), '-c', $sql ]);
    chomp $out;
    return $out;
}

# Ends every session, and leaves an empty public schema.
sub wipe {
    my ($self) = @_;
    $self->sql(<<'SQL');
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
 WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
DROP SCHEMA IF EXISTS public CASCADE;
CREATE SCHEMA public;
GRANT ALL ON SCHEMA public TO PUBLIC;
SQL
    return;
}

# Starts a stopped server on the same port. Any settings given stay in force.
sub start {
    my ($self, %settings) = @_;
    $self->{settings} = { %{ $self->{settings} }, %settings };
    $self->_try_start or croak "the server did not start:\n", $self->log_text;
    return;
}

# The mode is 'fast' (the default), 'smart', or 'immediate', which acts as a crash.
sub stop {
    my ($self, $mode) = @_;
    $self->_pg_ctl('stop', '-m', $mode // 'fast')
      or croak "the server did not stop:\n", $self->log_text;
    return;
}

sub restart {
    my ($self, $mode, %settings) = @_;
    $self->stop($mode);
    $self->start(%settings);
    return;
}

sub _create {
    my ($self) = @_;
    my $data = $self->data_dir;
    must_run(
        [
            "$self->{bindir}/initdb", '-D', $data,
            qw(--no-sync --auth=trust --username=postgres --encoding=UTF8 --locale=C)
        ],
        $self->as_server_user
    );
    must_run(
        [
            qw(openssl req -x509 -nodes -days 2 -subj /CN=localhost),
            qw(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1),
            '-keyout', "$data/server.key", '-out', "$data/server.crt"
        ],
        $self->as_server_user
    );
    chmod 0600, "$data/server.key" or croak "chmod: $OS_ERROR";
    $self->{initial_conf} = read_file("$data/postgresql.conf");
    return;
}

sub _follow {
    my ($self, $primary) = @_;
    must_run(
        [
            "$self->{bindir}/pg_basebackup", '-d', $primary->dsn('unix'), '-D', $self->data_dir,
            qw(--no-sync --checkpoint=fast --write-recovery-conf)
        ],
        $self->as_server_user
    );
    $self->{initial_conf} = $primary->{initial_conf};
    return;
}

sub _try_start {
    my ($self) = @_;
    my %settings =
      (%{ $self->{settings} }, port => $self->port, unix_socket_directories => $self->dir);
    write_file($self->data_dir . '/postgresql.conf',
        join q{}, $self->{initial_conf}, map { "$_ = '$settings{$_}'\n" } sort keys %settings);
    return $self->_pg_ctl('start', '-l', "$self->{dir}/server.log");
}

sub _pg_ctl {
    my ($self, @arguments) = @_;
    my @command = ("$self->{bindir}/pg_ctl", '-w', '-D', $self->data_dir, @arguments);
    return run_command(\@command, $self->as_server_user)->{status} == 0;
}

# The keeper cleans up when it is told to, or when its pipe closes. So the server
# goes away however the test ends, even by SIGKILL.
sub _start_keeper {
    my ($self) = @_;
    pipe my $reader, $self->{keeper_pipe} or croak "pipe: $OS_ERROR";
    $self->{keeper} = fork // croak "fork: $OS_ERROR";
    return if $self->{keeper};

    POSIX::setsid();
    close $self->{keeper_pipe} or POSIX::_exit(1);
    sysread $reader, my $word, 1;
    my $cleaned = eval { $self->_remove; 1 };
    return POSIX::_exit($cleaned ? 0 : 1);
}

# An initdb or pg_ctl that outlived the test may still be at work, so try until nothing is left.
sub _remove {
    my ($self) = @_;
    for (1 .. 10) {
        $self->_pg_ctl(qw(stop -m immediate -t 10));
        remove_tree($self->dir, { error => \my $ignored });
        return if !-e $self->dir;
        sleep 1;
    }
    return;
}

sub DESTROY {
    my ($self) = @_;
    return if $self->{owner} != $PID || !$self->{keeper};
    local ($CHILD_ERROR, $OS_ERROR) = (0, 0);
    local $SIG{PIPE} = 'IGNORE';
    syswrite $self->{keeper_pipe}, 'x' if $self->{keeper_pipe};
    waitpid $self->{keeper}, 0 if $self->{keeper_pipe};
    return;
}

1;

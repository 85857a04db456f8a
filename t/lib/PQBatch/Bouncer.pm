package PQBatch::Bouncer;

# A private PgBouncer in front of a PQBatch::Cluster.

use strict;
use warnings;

use Carp             qw(croak);
use English          qw(-no_match_vars);
use IO::Socket::INET ();
use Time::HiRes      qw(sleep);

use PQBatch::Command qw(finish_command must_run start_command write_file);

my $FIRST_WITH_TRACKING       = 21;
my $FIRST_WITH_STURDY_CANCELS = 21;

# The machine's own PgBouncer, and the one that PQB_TEST_PGBOUNCER names.
sub programs {
    my ($own) = grep { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';
    return grep { $_ } $own, $ENV{PQB_TEST_PGBOUNCER};
}

sub version {
    my ($program) = @_;
    my ($version) = must_run([ $program, '--version' ]) =~ /PgBouncer (\S+)/;
    return $version;
}

sub _is_at_least {
    my ($program, $wanted) = @_;
    my ($major,   $minor)  = split /[.]/, version($program);
    return $major > 1 || $minor >= $wanted;
}

sub can_track {
    my ($program) = @_;
    return _is_at_least($program, $FIRST_WITH_TRACKING);
}

# True if it can exit when a backend dies while a cancel request is under way.
sub has_fragile_cancels {
    my ($program) = @_;
    return !_is_at_least($program, $FIRST_WITH_STURDY_CANCELS);
}

sub new {
    my ($class, $program, $cluster, %settings) = @_;
    my $self = bless { port => $cluster->free_port, cluster => $cluster, owner => $PID }, $class;
    my %user = $cluster->as_server_user;
    my $ini  = $cluster->dir . '/pgbouncer.ini';

    %settings = (
        auth_type       => 'any',
        listen_addr     => '127.0.0.1',
        listen_port     => $self->{port},
        unix_socket_dir => q{},
        $user{user} ? (user => $user{user}) : (),
        %settings
    );
    write_file(
        $ini, join "\n", '[databases]',
        'postgres = host=127.0.0.1 user=postgres port=' . $cluster->port,
        '[pgbouncer]', (map { "$_ = $settings{$_}" } sort keys %settings), q{}
    );
    $self->{job} = start_command([ $program, $ini ]);
    for (1 .. 2000) {
        return $self if IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $self->{port});
        sleep 0.01;
    }
    croak "$program did not start:\n", $self->_stop->{err};
}

sub dsn {
    my ($self) = @_;
    return $self->{cluster}->dsn('tcp') . " port=$self->{port}";
}

sub _stop {
    my ($self) = @_;
    my $job = delete $self->{job};
    kill 'KILL', $job->{pid};
    return finish_command($job);
}

sub DESTROY {
    my ($self) = @_;
    $self->_stop if $self->{owner} == $PID && $self->{job};
    return;
}

1;

package PQBatch::Pgpool;

# A private Pgpool-II in front of a primary and its standby, which gets every read that it can.

use strict;
use warnings;

use Carp        qw(croak);
use English     qw(-no_match_vars);
use File::Temp  qw(tempdir);
use Time::HiRes qw(sleep);

use PQBatch::Command qw(finish_command run_command start_command write_file);

sub program {
    my ($program) = grep { -x } map { "$_/pgpool" } split(/:/, $ENV{PATH}), '/usr/sbin';
    return $program;
}

sub _backend {
    my ($number, $cluster, $weight, $host) = @_;
    return (
        "backend_hostname$number" => $host // $cluster->dir,
        "backend_port$number"     => $cluster->port,
        "backend_weight$number"   => $weight,
        "backend_flag$number"     => 'DISALLOW_TO_FAILOVER',
    );
}

# Options: host (of the backends; the default is their Unix sockets), settings (a hash), and
# primary_last (Pgpool-II passes on the id of its last backend).
sub new {
    my ($class, $primary, $standby, %option) = @_;
    my $self = bless { port => $primary->free_port, primary => $primary, owner => $PID }, $class;
    my $dir  = $self->{dir} = tempdir('pgpool-XXXXXXXX', DIR => $primary->dir);

    my %settings = (
        backend_clustering_mode => 'streaming_replication',
        _backend($option{primary_last} ? 1 : 0, $primary, 0, $option{host}),
        _backend($option{primary_last} ? 0 : 1, $standby, 1, $option{host}),
        listen_addresses     => '127.0.0.1',
        port                 => $self->{port},
        pcp_listen_addresses => q{},
        (map { $_ => $dir } qw(socket_dir pcp_socket_dir logdir)),
        pid_file_name     => "$dir/pid",
        pool_passwd       => q{},
        num_init_children => 8,
        load_balance_mode => 'on',
        log_min_messages  => 'warning',
        sr_check_user     => 'postgres',
        sr_check_period   => 0,

        # The tests end backends, which must neither count as a server's failure nor reach a later session.
        failover_on_backend_error    => 'off',
        failover_on_backend_shutdown => 'off',
        connection_cache             => 'off',
        child_max_connections        => 1,
        %{ $option{settings} // {} }
    );
    write_file("$dir/pgpool.conf", join q{}, map { "$_ = '$settings{$_}'\n" } sort keys %settings);
    write_file("$dir/pcp.conf", q{});
    $self->{job} = start_command([ program(), '-n', '-f', "$dir/pgpool.conf", '-F', "$dir/pcp.conf" ],
        own_group => 1);

    my @ask = ($primary->bindir . '/psql', '-XAt', '-d', $self->dsn, '-c', q{SELECT current_setting('in_hot_standby')});
    for (1 .. 400) {
        return $self if run_command(\@ask, timeout => 20)->{out} eq "on\n";
        sleep 0.05;
    }
    croak "Pgpool-II did not start, or sends no read to the standby:\n", $self->_stop->{err};
}

# The connection string for 'tcp' (the default) or 'unix'.
sub dsn {
    my ($self, $transport) = @_;
    my $host = ($transport // 'tcp') eq 'unix' ? $self->{dir} : '127.0.0.1';
    return $self->{primary}->dsn('tcp') . " host=$host port=$self->{port}";
}

# It removes its shared memory only if it is asked to stop.
sub _stop {
    my ($self) = @_;
    my $job = delete $self->{job};
    kill 'INT', $job->{pid};
    my $result = finish_command($job, 10);
    kill 'KILL', -$job->{pid};
    return $result;
}

sub DESTROY {
    my ($self) = @_;
    $self->_stop if $self->{owner} == $PID && $self->{job};
    return;
}

1;

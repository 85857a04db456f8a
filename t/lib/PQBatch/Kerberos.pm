package PQBatch::Kerberos;

# Turns on GSS encryption for a PQBatch::Cluster, with a realm of its own in the cluster's folder.

use strict;
use warnings;

use Carp        qw(croak);
use English     qw(-no_match_vars);
use Exporter    qw(import);
use POSIX       ();
use Time::HiRes qw(sleep);

use PQBatch::Command qw(finish_command must_run run_command start_command write_file);

our @EXPORT_OK = qw(enable_gss missing_kerberos_programs);

my $REALM = 'PQBATCH.TEST';
my $HOST  = 'db.pqbatch.test';    # only names the service: the address is given beside it

sub _find {
    my ($name)    = @_;
    my ($program) = grep { -x } map { "$_/$name" } split(/:/, $ENV{PATH}), '/usr/sbin';
    return $program;
}

sub missing_kerberos_programs {
    return grep { !_find($_) } qw(kadmin.local kdb5_util kinit krb5kdc kvno);
}

# Returns the variables that keep Kerberos away from the machine's own files and from DNS.
sub _configure {
    my ($dir, $port) = @_;
    write_file("$dir/krb5.conf", <<"CONF");
[libdefaults]
default_realm = $REALM
dns_canonicalize_hostname = false
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
qualify_shortname = ""
rdns = false
[domain_realm]
$HOST = $REALM
[logging]
default = FILE:$dir/kdc.log
[kdcdefaults]
kdc_listen = 127.0.0.1:$port
kdc_tcp_listen = 127.0.0.1:$port
[realms]
$REALM = {
    kdc = 127.0.0.1:$port
    database_name = $dir/principals
    key_stash_file = $dir/stash
}
CONF
    return (
        KRB5_CONFIG        => "$dir/krb5.conf",
        KRB5_KDC_PROFILE   => "$dir/krb5.conf",
        KRB5_CLIENT_KTNAME => "$dir/client.keytab",
        KRB5CCNAME         => "FILE:$dir/tickets",
        KRB5RCACHETYPE     => 'none',
    );
}

sub _create_realm {
    my ($cluster) = @_;
    my %keytab = (postgres => 'client', "postgres/$HOST" => 'server');
    must_run([ _find('kdb5_util'), qw(create -s -P unimportant) ], $cluster->as_server_user);
    for my $principal (sort keys %keytab) {
        must_run([ _find('kadmin.local'), qw(-p admin), @{$_}, $principal ], $cluster->as_server_user)
          for [qw(addprinc -randkey)], [ 'ktadd', '-k', "$keytab{$principal}.keytab" ];
    }
    return;
}

# Runs the KDC until the returned pipe closes, as it does however the test ends, even by SIGKILL.
sub _start_kdc {
    my ($cluster) = @_;
    pipe my $reader, my $writer or croak "pipe: $OS_ERROR";
    my $keeper = fork // croak "fork: $OS_ERROR";
    return ($keeper, $writer) if $keeper;

    POSIX::setsid();
    close $writer or POSIX::_exit(1);
    my $kdc = start_command([ _find('krb5kdc'), '-n' ], $cluster->as_server_user);
    sysread $reader, my $nothing, 1;
    kill 'KILL', $kdc->{pid};
    finish_command($kdc);
    return POSIX::_exit(0);
}

# A client that has the service's ticket asks for no other, so the KDC is stopped at once.
sub _get_tickets {
    my ($cluster) = @_;
    my ($keeper, $pipe) = _start_kdc($cluster);
    my @kinit = (_find('kinit'), qw(-k -i postgres));
    for (1 .. 400) {
        last if run_command(\@kinit)->{status} == 0;
        sleep 0.05;
    }
    must_run(\@kinit);
    must_run([ _find('kvno'), "postgres/$HOST" ]);
    close $pipe or croak "close: $OS_ERROR";
    waitpid $keeper, 0;
    return;
}

# Restarts the server, and returns the variables with which a scenario connects through GSS.
sub enable_gss {
    my ($cluster) = @_;
    my %env = _configure($cluster->dir, $cluster->free_port);
    local @ENV{ keys %env } = values %env;

    _create_realm($cluster);
    _get_tickets($cluster);
    $cluster->restart('fast', krb_server_keyfile => $cluster->dir . '/server.keytab');
    return (%env,
        PQB_TEST_DSN => $cluster->dsn('tcp') . " host=$HOST hostaddr=127.0.0.1 gssencmode=require");
}

1;

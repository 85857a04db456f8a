# Connections with GSS encryption, through a private KDC.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Kerberos  qw(enable_gss missing_kerberos_programs);
use PQBatch::Scenarios qw(run_scenarios);

sub skip_loudly {
    my ($why) = @_;
    diag("SKIPPED GSS encryption: $why");
    return plan(skip_all => $why);
}

my @missing = missing_kerberos_programs();
skip_loudly("no @missing; install krb5-admin-server, krb5-kdc and krb5-user") if @missing;

my $cluster = PQBatch::Cluster->new;
skip_loudly('the server was built without GSSAPI')
  if $cluster->sql('SHOW krb_server_keyfile') eq q{};
diag('this server sends no GSS packet over 8 kB, so libpq holds none back: try 17 or later')
  if $cluster->sql('SHOW server_version_num') < 170_000;

run_scenarios('t/faults/gss', cluster => $cluster, env => { enable_gss($cluster) }, timeout => 86_400);
done_testing();

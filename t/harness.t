# The harness itself: it reaches the server, its checks can fail, and it leaves nothing behind.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use English qw(-no_match_vars);
use Test::More;

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command   qw(run_command);
use PQBatch::Scenarios qw(run_scenarios);

my $probe   = 't/harness/probe';
my $cluster = PQBatch::Cluster->new(settings => { work_mem => '5MB' });
run_scenarios($probe, cluster => $cluster, only => qr/^good_/, transports => [qw(tcp tls unix)]);

my %complaint = (
    bad_int  => qr/expected: 3\s+actual: 2\s+in case: row 3/,
    bad_seen => qr/expected: "that"\s+actual: "this"/,
    bad_hang => qr/watchdog/,
);
for my $name (sort keys %complaint) {
    my $result = run_command([ build_path($probe), $name ], env => { $cluster->env });
    is($result->{status}, 1, "$name fails");
    like($result->{err}, $complaint{$name}, "$name says why");
}

$cluster->restart('immediate');
is($cluster->sql('SHOW work_mem'), '5MB', 'settings outlast a crash');

my $dir = $cluster->dir;
undef $cluster;
ok(!-e $dir, 'the cluster goes with its object');

# The keeper shares the child's standard output, so reading to the end waits for it.
my $script = '$| = 1; my $c = PQBatch::Cluster->new; print $c->dir; kill KILL => $$';
open my $child, q{-|}, $EXECUTABLE_NAME, "-I$FindBin::Bin/lib", '-MPQBatch::Cluster', '-e', $script
  or BAIL_OUT("cannot run perl: $OS_ERROR");
($dir) = readline $child;
ok(!close $child, 'a test is killed');
like($dir, qr/pqbatch-test/, 'after it made a cluster');
ok(!-e $dir, 'and the cluster goes too');

done_testing();

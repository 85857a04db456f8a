# PostgreSQL's own pgbench tests, from the source that each patched version was built of.

use strict;
use warnings;

use English        qw(-no_match_vars);
use File::Basename qw(basename dirname);
use File::Glob qw(:bsd_glob);
use File::Temp     qw(tempdir);
use FindBin;
use lib "$FindBin::Bin/lib";
use List::Util qw(first);
use Test::More;

use PQBatch::Build   qw(server_bindir);
use PQBatch::Command qw(must_run run_command);
use PQBatch::Pgbench qw(built_versions each_version);

delete @ENV{ grep { /^PG[A-Z]/ } keys %ENV };

# The tests start a server, so root runs them as nobody, who may not see the build tree.
my $USER = $EFFECTIVE_USER_ID == 0 ? 'nobody' : undef;

sub stage {
    my ($pgbench) = @_;
    my $source    = dirname($pgbench->program) . '/source/src';
    my $dir       = tempdir('pqbatch-test-XXXXXXXX', DIR => '/tmp', CLEANUP => 1);
    must_run([ qw(cp -R), $pgbench->program, "$source/bin/pgbench/t", "$source/test/perl", $dir ]);
    must_run([ qw(chown -R), $USER, $dir ]) if $USER;
    return $dir;
}

# They match the server's own messages, so it must be of their version.
sub matching_server {
    my ($major) = @_;
    return first { -x "$_/initdb" && must_run([ "$_/initdb", '-V' ]) =~ /[)] $major\D/ }
      server_bindir(), "/usr/lib/postgresql/$major/bin";
}

sub upstream_tests {
    my ($pgbench) = @_;
    my $dir       = stage($pgbench);
    my $server    = matching_server($pgbench->major);
    my %env       = (
        $pgbench->env,
        PATH        => join(':', $dir, $server // (), $ENV{PATH}),
        HOME        => $dir,
        TMPDIR      => $dir,
        TESTDIR     => $dir,
        TESTDATADIR => "$dir/data",
        TESTLOGDIR  => "$dir/log",
        PG_REGRESS  => 'true',    # all that they ask of it is a setup for Windows
    );
    my @files = map { 't/' . basename($_) } glob "$dir/t/*.pl";
    cmp_ok scalar @files, '>=', 2, 'the source has its tests';
    if (!$server) {
        diag 'SKIPPED the tests with a server: point PQB_TEST_BINDIR at PostgreSQL ',
          $pgbench->major;
        @files = grep { /no_server/ } @files;
    }
    for my $file (@files) {
        my $result =
          run_command([ qw(prove -I perl), $file ], dir => $dir, user => $USER, env => \%env);
        like $result->{out}, qr/^Result: PASS/m, $file or diag $result->{err};
        note $result->{out};
    }
    return;
}

each_version([ built_versions() ], undef, upstream_tests => \&upstream_tests);
done_testing();

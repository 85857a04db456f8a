# How the scripts get their packages. apt-get and sudo are stand-ins, so nothing is installed.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use English    qw(-no_match_vars);
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build   qw(source_path);
use PQBatch::Command qw(must_run read_file run_command write_file);
use PQBatch::Samples qw(shell_sample);

my $is_root = $EFFECTIVE_USER_ID == 0;
my $helpers = join "\n", map { read_file(source_path("scripts/lib/$_.sh")) } qw(common packages);

sub need {
    my ($packages, %option) = @_;
    my %programs = (
        'dpkg-query' => q{printf 'installed here virtual (= 1), other,\nconfig-files removed ,\n'},
        'apt-get'    => q{echo "apt-get $*" >>"${0%/*}/log"; exit } . ($option{apt_status} // 0),
        $option{sudo} ? (sudo => q{echo sudo >>"${0%/*}/log"; exec "$@"}) : (),
    );
    my $bin = tempdir(DIR => '/tmp', CLEANUP => 1);
    write_file("$bin/$_", "#!/bin/sh\n$programs{$_}\n") for keys %programs;
    write_file("$bin/log", q{});
    symlink -x "/bin/$_" ? "/bin/$_" : "/usr/bin/$_", "$bin/$_" for qw(dirname env grep tr true);
    chmod 0755, $bin, map { "$bin/$_" } keys %programs;
    my $user = $is_root && !$option{root} ? 'nobody' : undef;
    chown scalar getpwnam $user, -1, "$bin/log" if $user;

    my $result = run_command(
        [ '/bin/bash', '-ec', "$helpers\nneed_packages $packages" ],
        env  => { PATH => $bin, PQB_NO_INSTALL => $option{no_install} },
        dir  => $bin,
        user => $user
    );
    return { %{$result}, log => read_file("$bin/log") };
}

my $result = need('here virtual', sudo => 1);
is_deeply([ @{$result}{qw(status log)} ], [ 0, q{} ], 'nothing is run for packages that are there');

$result = need('here removed her', sudo => 1);
is($result->{status}, 0, 'a user with sudo installs');
like($result->{log}, qr/update\nsudo\napt-get .* install \S+ \S+ removed her$/, 'what is missing');

for my $case ([ 'no sudo', () ], [ 'a failed install', sudo => 1, apt_status => 100 ]) {
    my ($title, %option) = @{$case};
    $result = need('here absent', %option);
    is($result->{status}, 1, "$title ends the script");
    like($result->{err}, qr/apt-get install absent$/m, 'which names the packages');
}

$result = need('absent', no_install => 1, sudo => 1);
is_deeply([ @{$result}{qw(status log)} ], [ 0, q{} ], 'PQB_NO_INSTALL goes on without them');

SKIP: {
    skip 'only root can try what root does', 1 if !$is_root;
    like(need('absent', root => 1)->{log}, qr/install .* absent$/, 'root needs no sudo');
}

my (undef, undef, @shown) = split q{ }, shell_sample('docs/installing.md', 'apt-get');
my $needed = must_run([ 'bash', '-c', $helpers . 'echo "${BUILD_PACKAGES[@]}" pkg-config' ],
    env => { PG_CONFIG => undef });
is_deeply([ sort @shown ], [ sort split q{ }, $needed ], 'the manual names what a build installs');

done_testing();

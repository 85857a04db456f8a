# How "make pgbench" treats its source, and what "make install" then installs.

use strict;
use warnings;

use File::Glob qw(:bsd_glob);
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build   qw(build_path source_path);
use PQBatch::Command qw(must_run read_file run_command write_file);
use PQBatch::Pgbench qw(built_versions);

my ($pgbench) = built_versions();
my $dir = tempdir(CLEANUP => 1);

sub is_refused {
    my ($env, $pattern, $name) = @_;
    my $result =
      run_command([ source_path('pgbench-patch/select-source'), "$dir/build", "$dir/cache" ],
        env => { PG_SOURCE => undef, PG_MAJOR => undef, %{$env} });
    isnt $result->{status}, 0, "$name is refused";
    like $result->{err}, qr/$pattern[^\n]*\n\z/, 'with its reason last';
    return;
}

make_path("$dir/old/src/bin/pgbench", "$dir/mirror");
write_file("$dir/old/src/bin/pgbench/pgbench.c", q{});
write_file("$dir/old/configure", "PACKAGE_NAME='PostgreSQL'\nPACKAGE_VERSION='13.4'\n");
must_run([ qw(tar -czf old.tar.gz old) ], dir => $dir);

my $unsupported = 'PostgreSQL 13 is not supported: there are patches for 15 and 18';
is_refused { PG_MAJOR  => 13 },                   $unsupported,       'an unsupported version';
is_refused { PG_SOURCE => "$dir/old" },           $unsupported,       'its tree';
is_refused { PG_SOURCE => "$dir/old.tar.gz" },    $unsupported,       'its tarball';
is_refused { PG_SOURCE => "$dir/none" },          'does not exist',   'a missing source';
is_refused { PG_SOURCE => "$dir/mirror" },        q{not PostgreSQL's}, 'another folder';
is_refused { PG_SOURCE => "$dir/old/configure" }, 'could not unpack', 'another file';
is_refused { PG_MAJOR => 15, DEBIAN_MIRROR => "file:$dir/mirror" }, 'PG_SOURCE=', 'an empty mirror';
is_deeply [ glob "$dir/cache/p*" ], [], 'no part of a source stays in the cache';

must_run([ qw(make pgbench-install prefix=/p), "DESTDIR=$dir" ],
    dir => build_path(q{.}), env => { MAKEFLAGS => undef });
like must_run([ "$dir/p/bin/pgbench-batch", '--help' ], env => { $pgbench->env }), qr/--batch/,
  'the installed program runs';
is read_file("$dir/p/share/libpqbatch/pgbench/tpcb.sql"),
  read_file(source_path('pgbench-patch/scripts/tpcb.sql')), 'the samples are installed';
like read_file("$dir/p/share/man/man1/pgbench-batch.1"), qr/^[.]TP\n\\fB\\ebeginbatch merge\\fR$/m,
  'and the manual, as a man page';

done_testing();

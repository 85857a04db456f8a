# A path that libtool would split is refused, before any file is written or removed.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build   qw(build_path source_path);
use PQBatch::Command qw(run_command write_file);

my $scratch = tempdir(CLEANUP => 1);
my $path    = "$scratch/one $scratch/two";

sub is_refused {
    my ($command, $name) = @_;
    my $result = run_command($command, dir => $scratch, env => { MAKEFLAGS => undef });
    isnt($result->{status}, 0, "$name fails");
    return like($result->{err}, qr/cannot install into "\Q$path\E.*without a space/, 'and says why');
}

is_refused([ source_path('configure'), "$_=$path" ], "configure $_") for qw(--prefix --libdir);

write_file("$scratch/one", q{});
for my $target (qw(install install-library uninstall)) {
    is_refused([ 'make', '-C', build_path(q{.}), $target, "$_=$path" ], "make $target $_")
      for qw(DESTDIR libdir);
}
ok(-f "$scratch/one", 'the file that the first word names is left alone');

done_testing();

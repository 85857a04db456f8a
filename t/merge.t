use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(source_path);
use PQBatch::Cluster;
use PQBatch::Command   qw(read_file);
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
$cluster->sql(read_file(source_path('t/merge/traps.sql')));
for my $program (
    qw(shapes values refusals meaning formats changes locks differences memory),
    qw(queries sharing triggers references payoff plans waits keeping written))
{
    run_scenarios("t/merge/$program", cluster => $cluster);
}
done_testing();

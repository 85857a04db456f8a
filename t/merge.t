use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(run_scenarios);

my $cluster = PQBatch::Cluster->new;
for my $program (qw(shapes values refusals changes locks splitting memory)) {
    run_scenarios("t/merge/$program", cluster => $cluster);
}
done_testing();

# Values on their way in and out.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Cluster;
use PQBatch::Command   qw(must_run);
use PQBatch::Scenarios qw(run_mostly_on_tcp run_scenarios);

# Few machines have a locale with a decimal comma, so make one.
my $locales = tempdir(CLEANUP => 1);
must_run([ qw(localedef -i de_DE -f ISO-8859-1), "$locales/de_DE" ]);

my $cluster = PQBatch::Cluster->new;
run_scenarios('t/values/parameters', cluster => $cluster, env => { PQB_TEST_LOCALES => $locales });
run_scenarios("t/values/$_", cluster => $cluster) for qw(getters kept_rows);
run_mostly_on_tcp('t/values/row_callback', cluster => $cluster);

done_testing();

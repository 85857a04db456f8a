# The link is cut, stalled and split at each byte, with and without TLS.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Scenarios qw(failing_probes run_scenarios);

my @common = (cluster => PQBatch::Cluster->new, timeout => 86_400);
my $over_tls = $ENV{PQB_TEST_FULL} ? qr/^(?:cut|split|stall)$/ : qr/^cut$/;

run_scenarios('t/faults/link', @common, transport => 'tcp');
run_scenarios('t/faults/link', @common, transport => 'tls', only => $over_tls);
run_scenarios('t/faults/link', @common, failing_probes(), only => qr/^cut$/);
run_scenarios('t/pool/cuts', @common, transport => 'tcp');
run_scenarios('t/faults/records', @common);
done_testing();

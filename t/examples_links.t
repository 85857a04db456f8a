# The link shortener: its answers, and its table after a load from wrk.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use HTTP::Tiny;
use Test::More;
use Time::HiRes qw(sleep);

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command qw(finish_command must_run read_file run_command start_command);

my $CLIENTS = 32;
my $program = build_path('examples/links');
if (!-x $program) {
    diag('SKIPPED examples/links: configure did not find libmicrohttpd');
    plan skip_all => 'no libmicrohttpd';
}

sub address_of {
    my ($job) = @_;
    for (1 .. 3000) {
        my ($address) = read_file('/dev/fd/' . fileno $job->{out}) =~ m{(http://\S+)/\n};
        return $address if $address;
        sleep 0.01;
    }
    return BAIL_OUT('examples/links did not start');
}

my $cluster = PQBatch::Cluster->new;
my $service = start_command([ $program, 0, $cluster->dsn ]);
my $address = address_of($service);
my $http    = HTTP::Tiny->new(max_redirect => 0, no_proxy => ['127.0.0.1']);
my $url     = "$address/it's;--";

is($http->post("$address/", { content => $url })->{content}, "/1\n", 'a link is stored');
is($http->get("$address/1")->{headers}{location},            $url,   'and leads to its URL');
is($http->get("$address/$_")->{status}, 404, "/$_ is not found") for qw(2 x);
is($http->post("$address/", { content => $_ })->{status}, 400, 'a bad URL is refused')
  for q{}, "$url\r\nX: y", $url x 1000;

my $load = must_run([ qw(wrk -t 1 -d 1 -c), $CLIENTS, "$address/1" ]);
my ($answered) = $load =~ /(\d+) requests in/;
unlike($load, qr/Non-2xx/, 'under load every request succeeds');
my %counter = split q{ }, $http->get("$address/stats")->{content};
cmp_ok($counter{batches}, '>', $counter{sends}, 'and they share their sends');

kill 'TERM', $service->{pid};
is(finish_command($service, 30)->{status}, 0, 'a signal ends it');
my $visits = $cluster->sql('SELECT count(*) - 1 FROM visit WHERE link = 1');
ok($visits >= $answered && $visits <= $answered + $CLIENTS, "$visits visits for $answered answers");

like(run_command([ $program, 0, 'colour=blue' ])->{err}, qr/"colour"/, 'a bad connection string');
done_testing();

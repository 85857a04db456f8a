# The write path, seen from outside: system calls, the socket's options, and allocations.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Temp ();
use Test::More;

use PQBatch::Build qw(build_setting);
use PQBatch::Cluster;
use PQBatch::Command   qw(read_file);
use PQBatch::Scenarios qw(run_scenario run_scenarios);

my $cluster = PQBatch::Cluster->new;
run_scenarios('t/wire/sending', cluster => $cluster, transports => [qw(tcp unix)]);
run_scenarios("t/wire/$_", cluster => $cluster) for qw(sockets send_buffer memory);
run_scenarios('t/wire/flow', cluster => $cluster, transports => [qw(tcp tls unix)]);

# For each mark that the scenario sets, the system calls up to the next one.
sub calls_by_mark {
    my ($transport) = @_;
    my $trace = File::Temp->new;
    run_scenario(
        't/wire/sending', 'marked_for_strace',
        cluster   => $cluster,
        transport => $transport,
        label     => 'under strace',
        wrapper   => [ qw(strace -e), 'trace=!%memory,clock_gettime', '-o', $trace->filename ],

        # LeakSanitizer cannot run in a traced process.
        env => { ASAN_OPTIONS => 'detect_leaks=0' }
    );
    my (undef, %text) = split /^.*"pqbatch-mark-(\w+)".*\n/m, read_file($trace->filename);
    return map { $_ => [ split /\n/, $text{$_} ] } keys %text;
}

sub count {
    my ($pattern, $calls) = @_;
    return scalar grep { $_ =~ $pattern } @{$calls};
}

my $can_trace = !@ARGV && build_setting('has_glibc') eq 'yes';
for my $transport ($can_trace ? qw(tcp tls unix) : ()) {
    my %calls = calls_by_mark($transport);
    is_deeply($calls{adding}, [], "$transport: adding makes no system call");
    for my $run (qw(cold warm)) {
        my $calls = $calls{$run};
        subtest "$transport: a $run batch" => sub {
            is(count(qr/^(?:send|write)/, $calls), 1, 'one send');
            cmp_ok(count(qr/^recv/, $calls), '>', 0, 'the reply is read');
            is(count(qr/EAGAIN/,               $calls), 0, 'no read comes back empty');
            is(count(qr/^setsockopt|sleep\(/, $calls), 0, 'no option is set, and no timer runs');
          }
          or diag(join "\n", @{$calls});
    }
    is(count(qr/^(?!send|recv|p?poll)/, $calls{warm}), 0, "$transport: a warm batch does nothing else")
      or diag(join "\n", @{ $calls{warm} });
}

done_testing();

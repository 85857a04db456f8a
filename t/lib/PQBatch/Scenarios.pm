package PQBatch::Scenarios;

# Turns the scenarios of a C program into TAP tests.

use strict;
use warnings;

use Carp       qw(croak);
use Exporter   qw(import);
use List::Util qw(min);
use Test::More ();

use PQBatch::Build   qw(build_setting has_transport program_command);
use PQBatch::Command qw(must_run run_command);

our @EXPORT_OK = qw(failing_probes run_mostly_on_tcp run_rounds run_scenarios run_scenario list_scenarios);

my $SKIPPED            = 77;
my $ROUNDS_PER_PROCESS = 10;

# Says loudly that something cannot run here.
sub _skip {
    my ($title, $why) = @_;
    Test::More->builder->diag("SKIPPED $title: $why");
    Test::More->builder->skip("$title: $why");
    return;
}

# Some programs are built only with glibc: see t/local.am.
sub _is_left_out {
    my ($program) = @_;
    return 0 if build_setting('has_glibc') eq 'yes' || -e (program_command($program))[-1];
    _skip($program, 'it is built only with glibc');
    return 1;
}

# The program's scenarios; or, after "prove FILE :: NAME...", those of them that were named.
sub list_scenarios {
    my ($program) = @_;
    my @names     = split /\n/, must_run([ program_command($program), '--list' ]);
    @names or croak "$program has no scenarios";
    my %asked = map { $_ => 1 } @ARGV;
    return grep { !@ARGV || $asked{$_} } @names;
}

# One test for one scenario. Returns what run_command does. Options:
#   cluster    a PQBatch::Cluster; leave it out for a unit test
#   transport  'tcp' (the default), 'tls' or 'unix'
#   keep       true: do not empty the database first
#   env        more variables, which may override PQB_TEST_DSN
#   wrapper    words to put before the command, such as ['strace', ...]
#   label      more words for the test's name
#   timeout    seconds, behind the program's own watchdog
sub run_scenario {
    my ($program, $name, %option) = @_;
    my $cluster = $option{cluster};
    $cluster->wipe if $cluster && !$option{keep};

    my %env    = ($cluster ? $cluster->env($option{transport}) : (), %{ $option{env} // {} });
    my $result = run_command(
        [ program_command($program, @{ $option{wrapper} // [] }), $name ],
        env     => \%env,
        timeout => $option{timeout}
    );
    _report(join(q{ }, grep { defined } $program, $name, @option{qw(transport label)}), $result);
    return $result;
}

sub _report {
    my ($title, $result) = @_;
    my $test = Test::More->builder;
    if ($result->{status} == $SKIPPED) {
        _skip($title, $result->{out} =~ /(.*)\n\z/);
    }
    elsif ($test->ok($result->{status} == 0, $title)) {
        $test->note($result->{out}) if length $result->{out};
    }
    else {
        $test->diag("exit status $result->{status}\n$result->{out}$result->{err}");
    }
    return;
}

# Every scenario of a program. It takes run_scenario's options, and also transports (a list)
# and only (a pattern for the names).
sub run_scenarios {
    my ($program, %option) = @_;
    return if _is_left_out($program);
    my @names = grep { !$option{only} || $_ =~ $option{only} } list_scenarios($program);
    croak "no scenario of $program matches $option{only}" if !@names && !@ARGV;
    for my $transport (@{ $option{transports} // [ $option{transport} ] }) {
        if ($option{transports} && !has_transport($transport)) {
            _skip("$program $transport", 'this build lacks that transport');
            next;
        }
        run_scenario($program, $_, %option, transport => $transport) for @names;
    }
    return;
}

# Every scenario over TCP. Those that match the pattern in the option "everywhere" also run over
# TLS and a Unix socket, and in the long form all do.
sub run_mostly_on_tcp {
    my ($program, %option) = @_;
    return if _is_left_out($program);
    run_scenarios($program, %option);
    my $again = $ENV{PQB_TEST_FULL} ? qr/./ : $option{everywhere};
    return if !$again || !grep { $_ =~ $again } list_scenarios($program);
    return run_scenarios($program, %option, transports => [qw(tls unix)], only => $again);
}

# Plays a scenario's seeded rounds: so many, or PQB_TEST_ROUNDS. Returns the sums of its tallies.
# It takes run_scenario's options env and label.
sub run_rounds {
    my ($program, $name, $cluster, $usual_rounds, %option) = @_;
    my $first = $ENV{PQB_TEST_SEED} // 1;
    my $end   = $first + ($ENV{PQB_TEST_ROUNDS} // $usual_rounds);
    my %total;
    while ($first < $end) {
        my $rounds = min($ROUNDS_PER_PROCESS, $end - $first);
        my $result = run_scenario(
            $program, $name,
            cluster   => $cluster,
            transport => 'unix',
            keep      => 1,
            label     => join(q{ }, $option{label} // (), "from seed $first"),
            env       => { %{ $option{env} // {} }, PQB_TEST_SEED => $first, PQB_TEST_ROUNDS => $rounds }
        );
        my ($tally) = $result->{out} =~ /^(batches=.*)$/m;
        my %count = split /[ =]/, $tally // q{};
        $total{$_} += $count{$_} for keys %count;
        $first += $rounds;
    }
    Test::More::note("$name: ", join ', ', map { "$_ $total{$_}" } sort keys %total);
    return %total;
}

# Options that repeat a sweep with the probe for a pooler failing. Its long form takes a tenth.
sub failing_probes {
    my $slice = $ENV{PQB_TEST_SLICE} // ($ENV{PQB_TEST_FULL} ? '1/10' : undef);
    my %env   = (PQB_TEST_PROBES_FAIL => 1, PQB_TEST_SLICE => $slice);
    return (env => \%env, label => 'while probes fail');
}

1;

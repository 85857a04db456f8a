# The shape of the library: its files call each other one way, and one file changes a flight's state.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Find qw(find);
use File::Temp;
use List::Util qw(any);
use Test::More;

use PQBatch::Build   qw(library_objects source_path);
use PQBatch::Command qw(must_run read_file run_command);

my %objects = library_objects();

subtest 'no call cycles' => sub {
    my (%defined_in, %uses);
    for my $source (keys %objects) {
        my $symbols = must_run([ 'nm', $objects{$source} ]);
        $defined_in{$_} = $source for $symbols =~ / [TRD] (pqbi?_\w+)/g;
        $uses{$source}  = [ $symbols =~ / U (pqbi?_\w+)/g ];
    }
    my %calls;
    for my $source (keys %uses) {
        $calls{"$source $defined_in{$_}\n"} = 1 for @{ $uses{$source} };
    }
    cmp_ok(scalar keys %calls, '>', 100, 'the symbols were understood');

    my $pairs = File::Temp->new;
    print {$pairs} sort keys %calls;
    close $pairs or BAIL_OUT("$pairs: $!");
    my $sorted = run_command([ 'tsort', "$pairs" ]);
    is($sorted->{status}, 0, 'tsort finds an order') or diag($sorted->{err});
};

# Each may use those before it.
my @layers = qw(base sql batch catalog speed core calls);

# What the calls above the core may include of it. xact_info.h is only the text of a query.
my @cores_interface = qw(core/layer.h core/terms.h core/plan/xact_info.h);

subtest 'each folder includes only the layers below it' => sub {
    my %rank = map { $layers[$_] => $_ } 0 .. $#layers;
    my ($includes, @wrong) = (0);
    my $check = sub {
        my ($file, $layer) = $File::Find::name =~ m{.*(lib/(\w+)/.*\.[ch])\z} or return;
        for my $header (read_file($File::Find::name) =~ m{^\#include\ "(\w+/[^"]+)"}mgx) {
            my ($used) = $header =~ m{\A(\w+)};
            $includes++;
            push @wrong, "$file includes $header"
              if !exists $rank{$layer}
              || $rank{$used} > $rank{$layer}
              || ($layer eq 'calls'
                && ($used eq 'speed' || ($used eq 'core' && !any { $_ eq $header } @cores_interface)));
        }
    };
    find({ wanted => $check, no_chdir => 1 }, source_path('lib'));
    cmp_ok($includes, '>', 100, 'the includes were understood');
    is_deeply([ sort @wrong ], [], 'and the calls see the core through its interface');
};

subtest 'one file makes the transitions of a flight' => sub {
    my @writers =
      grep { -e source_path($_) && read_file(source_path($_)) =~ /flight->(?:phase|stop) = / }
      sort keys %objects;
    is_deeply(\@writers, ['lib/core/pipeline/flight.c'], 'and no other');
};

subtest 'a kind of statement is told by a switch, or by pqbi_verb_does' => sub {
    my $compares = qr/[!=]=\s*PQBI_VERB_|PQBI_VERB_\w+\s*[!=]=/;
    my @comparers =
      grep { -e source_path($_) && read_file(source_path($_)) =~ /$compares/ }
      sort keys %objects;
    is_deeply(\@comparers, [], 'no file compares one, which would pass over a new kind');
};

done_testing();

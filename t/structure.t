# The shape of the library: its files call each other one way, and one file changes a flight's state.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Temp;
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

subtest 'one file makes the transitions of a flight' => sub {
    my @writers =
      grep { -e source_path($_) && read_file(source_path($_)) =~ /flight->(?:phase|stop) = / }
      sort keys %objects;
    is_deeply(\@writers, ['lib/core/pipeline/flight.c'], 'and no other');
};

done_testing();

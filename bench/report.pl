#!/usr/bin/perl

# usage: report.pl [--update] RESULT_FILE <SAMPLES
# Judges samples against their targets, prints the figures, and writes them to the file.
# With --update, the file's other cases stay. A line of input has six tab-separated fields:
#   case, measure, unit (x, MB or count), target (>=N, <=N or -), samples, detail
# The samples are numbers with spaces between them, or the word "skipped" or "failed".

use strict;
use warnings;
use open qw(:std :encoding(UTF-8));

use Carp qw(croak);
use FindBin;
use lib "$FindBin::Bin/lib";
use Getopt::Long qw(GetOptions);
use List::Util   qw(uniq);

use Results qw(read_results write_results figure spread target);

sub quantile {
    my ($share, @sorted) = @_;
    my $place = $share * $#sorted;
    my ($below, $above) = ($sorted[$place], $sorted[ $place + 1 ] // $sorted[$place]);
    return sprintf '%.5g', $below + ($above - $below) * ($place - int $place);
}

sub verdict {
    my ($median, $target) = @_;
    return q{-} if $target eq q{-};
    my ($sense, $bound) = $target =~ /^([<>])=([\d.]+)$/ or croak "bad target: $target";
    return ($sense eq '<' ? $median <= $bound : $median >= $bound) ? 'met' : 'missed';
}

sub judge {
    my ($line) = @_;
    my %row = (median => q{}, low => q{}, high => q{}, rounds => 0);
    (@row{qw(case measure unit target)}, my $samples, $row{detail}) = split /\t/, $line, -1;
    defined $row{detail} or croak "not six fields: $line";
    return { %row, verdict => $samples } if $samples =~ /^(?:skipped|failed)$/;

    $samples =~ /^\d[\d.e+ -]*$/ or croak "bad samples: $line";
    my @sorted = sort { $a <=> $b } split q{ }, $samples;
    @row{qw(low median high)} = map { quantile($_, @sorted) } 0.25, 0.5, 0.75;
    return { %row, rounds => scalar @sorted, verdict => verdict(@row{qw(median target)}) };
}

sub show {
    my ($row) = @_;
    my $verdict = { met => 'met', q{-} => q{} }->{ $row->{verdict} } // uc $row->{verdict};
    my $rounds  = $row->{rounds} > 1 ? "n=$row->{rounds}" : q{};
    printf "%-30s %-34s %8s %-11s %-5s %-8s %-7s %s\n", @{$row}{qw(case measure)}, figure($row),
      spread($row), $rounds, target($row), $verdict, $row->{detail};
    return;
}

# Each case keeps its place in the file.
sub updated {
    my ($old, $new) = @_;
    my (%old_rows, %new_rows);
    push @{ $old_rows{ $_->{case} } }, $_ for @{$old};
    push @{ $new_rows{ $_->{case} } }, $_ for @{$new};
    return map { @{ $new_rows{$_} // $old_rows{$_} } } uniq map { $_->{case} } @{$old}, @{$new};
}

my $update;
croak 'usage: report.pl [--update] RESULT_FILE' if !GetOptions(update => \$update) || @ARGV != 1;
my ($path) = @ARGV;
my @rows;
STDOUT->autoflush;
while (defined(my $line = STDIN->getline)) {
    chomp $line;
    push @rows, judge($line);
    show($rows[-1]);
}
exit 1 if !@rows;
write_results($path, $update && -e $path ? updated([ read_results($path) ], \@rows) : @rows);

my %count;
$count{ $_->{verdict} }++ for @rows;
printf "   %s\n", join ', ', map { ($count{$_} // 0) . " $_" } qw(met missed skipped failed);

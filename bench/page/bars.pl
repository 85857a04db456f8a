#!/usr/bin/perl

# usage: bars.pl RESULTS_DIRECTORY
# Writes bars.tsv for chart.gp: the peers' results, but with libpqbatch's own figures taken from the
# suites that the page's tables show. Otherwise one case would stand there with two figures.

use strict;
use warnings;

use Carp qw(croak);
use FindBin;
use lib "$FindBin::Bin/../lib";

use Results qw(read_results write_results);

my %SUITE_OF = (libpqbatch => 'core', 'libpqbatch with PQB_MERGE' => 'merge');

@ARGV == 1 or croak 'usage: bars.pl RESULTS_DIRECTORY';
my ($directory) = @ARGV;

sub as_in_tables {
    my ($bar) = @_;
    my $suite = $SUITE_OF{ $bar->{measure} } // return $bar;
    my ($row) = grep { $_->{case} eq $bar->{case} && $_->{measure} =~ /hand-tuned/ }
      read_results("$directory/$suite.tsv");
    return { %{ $row // $bar }, measure => $bar->{measure} };
}

write_results("$directory/bars.tsv", map { as_in_tables($_) } read_results("$directory/peers.tsv"));

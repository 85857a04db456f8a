#!/usr/bin/perl

# usage: figures.pl RESULTS_DIRECTORY PAGE...
# Rewrites the word in front of each "<!--SUITE/CASE/MEASURE-->" in the pages. The case and the
# measure may have * and {a,b}, and several results are given as a range. A figure whose results
# are missing stays as it is. That draws a warning, and so does a loss that no figure covers.

use strict;
use warnings;

use Carp           qw(croak);
use File::Basename qw(basename);
use File::Glob     qw(bsd_glob);
use FindBin;
use lib "$FindBin::Bin/../lib";
use List::Util qw(uniq);

use Results qw(read_lines write_text read_results figure is_loss);

@ARGV >= 2 or croak 'usage: figures.pl RESULTS_DIRECTORY PAGE...';
my ($directory, @pages) = @ARGV;

sub rows_in {
    my ($path) = @_;
    my $suite = basename($path, '.tsv');
    return map { +{ %{$_}, name => "$suite/$_->{case}/$_->{measure}" } }
      grep { $_->{rounds} && $suite ne 'peers' } read_results($path);
}

my @rows = map { rows_in($_) } bsd_glob("$directory/*.tsv");

sub matching {
    my ($glob) = @_;
    my %meaning = (q{*} => '[^/]*', '{' => '(?:', q{,} => q{|}, '}' => ')');
    my $pattern = $glob =~ s/(\W)/$meaning{$1} \/\/ quotemeta $1/ger;
    return grep { $_->{name} =~ /\A$pattern\z/ } @rows;
}

sub refreshed {
    my ($old, $glob) = @_;
    my @found = sort { $a->{median} <=> $b->{median} } matching($glob);
    if (!@found) {
        print {*STDERR} "WARNING: the figure $glob is left as it was: it has no results\n";
        return $old;
    }
    $_->{is_shown} = 1 for @found;
    my @ends = uniq map { figure($_) } @found[ 0, -1 ];
    return join("\N{EN DASH}", @ends) =~ s/\N{MULTIPLICATION SIGN}(?=.)//r;
}

for my $page (@pages) {
    my $text = join q{}, map { "$_\n" } read_lines($page);
    $text =~ s{(\S+?)<!--([^\s/]+/[^\s/]+/\S+?)-->}{my $glob = $2; refreshed("$1", $glob) . "<!--$glob-->"}ge;
    write_text($page, $text);
}
print {*STDERR} "WARNING: no figure covers the loss in $_->{name}\n"
  for grep { is_loss($_) && !$_->{is_shown} } @rows;

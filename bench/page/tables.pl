#!/usr/bin/perl

# usage: tables.pl RESULTS_DIRECTORY PAGE
# Rewrites what stands between "<!-- table: NAME -->" and "<!-- end -->" in the page.
# A table whose results are missing stays as it is, with a warning.

use strict;
use warnings;

use Carp qw(croak);
use FindBin;
use lib "$FindBin::Bin/../lib";
use List::Util qw(uniq);

use Results qw(read_lines write_text read_results figure spread target);

my @SUITES = qw(core merge limit reach harmless costs independent durable distant pgbench
  transactions pool pool-durable pool-distant);

# A ratio nearer to 1 than this is within the noise.
my $LOSS = 0.95;

@ARGV == 2 or croak 'usage: tables.pl RESULTS_DIRECTORY PAGE';
my ($directory, $page) = @ARGV;

sub markdown {
    my ($header, @rows) = @_;
    return map { '| ' . join(' | ', @{$_}) . ' |' } $header, [ ('---') x @{$header} ], @rows;
}

sub result {
    my ($row) = @_;
    return "**$row->{verdict}**" if !$row->{rounds};
    return figure($row) . (spread($row) ? ' (' . spread($row) . ')' : q{});
}

sub judgement {
    my ($row) = @_;
    my $mark = { met => ', met', missed => ', **missed**' }->{ $row->{verdict} } // q{};
    return target($row) . $mark;
}

sub list_table {
    my (@rows) = @_;
    return markdown([qw(case measure result target detail)],
        map { [ "`$_->{case}`", $_->{measure}, result($_), judgement($_), $_->{detail} ] } @rows);
}

# One line for each value of one column, and one column for each value of another.
sub cross_table {
    my ($down, $across, @rows) = @_;
    my %cell;
    for my $row (@rows) {
        my $mark = $row->{verdict} eq 'missed' ? ' **missed**' : q{};
        $cell{ $row->{$down} }{ $row->{$across} } = result($row) . $mark;
    }
    my @columns = uniq map { $_->{$across} } @rows;
    my @lines;
    for my $name (uniq map { $_->{$down} } @rows) {
        push @lines, [ $down eq 'case' ? "`$name`" : $name, map { $_ // q{} } @{ $cell{$name} }{@columns} ];
    }
    return markdown([ $down eq 'case' ? 'case' : 'driver', @columns ], @lines);
}

sub shortcomings {
    my ($row) = @_;
    my $is_slower = $row->{rounds} && $row->{measure} =~ /^against/ && $row->{median} < $LOSS;
    my $verdict   = { missed => 'misses its target', failed => 'failed' }->{ $row->{verdict} };
    return join ', and ', $is_slower ? 'slower' : (), $verdict // ();
}

# It names the cases and repeats no figure.
sub losses_table {
    my @lines;
    for my $suite (@SUITES) {
        push @lines, map { [ "`$suite/$_->{case}`", $_->{measure}, shortcomings($_) ] }
          grep { shortcomings($_) } read_results("$directory/$suite.tsv");
    }
    return @lines ? markdown([qw(case measure how)], @lines) : 'None in this run.';
}

sub files_of {
    my ($name) = @_;
    return "$directory/machine.txt" if $name eq 'machine';
    return map { "$directory/$_.tsv" } $name eq 'losses' ? @SUITES : split q{ }, $name;
}

sub table {
    my ($name) = @_;
    my @files = files_of($name);
    return losses_table() if $name eq 'losses';
    return markdown([qw(part what)], map { [ split /\t/ ] } read_lines(@files))
      if $name eq 'machine';
    my @rows = map { read_results($_) } @files;
    return cross_table(qw(case measure), @rows) if $name =~ /^(?:core|harmless)$/;
    return list_table(@rows)                    if $name ne 'peers';
    $_->{case} =~ s/-.*// for @rows;
    return cross_table(qw(measure case), @rows);
}

sub refreshed {
    my ($name, $old) = @_;
    my ($missing) = grep { !-e } files_of($name);
    return join "\n", q{}, table($name), "\n" if !$missing;
    print {*STDERR} "WARNING: the table \"$name\" is left as it was: there is no $missing\n";
    return $old;
}

my $text = join q{}, map { "$_\n" } read_lines($page);
$text =~ s/^(<!-- table: ([a-z -]+) -->\n)(.*?)(?=^<!-- end -->)/$1 . refreshed("$2", "$3")/gmse
  or croak "$page has no tables";
write_text($page, $text);

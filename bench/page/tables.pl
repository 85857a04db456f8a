#!/usr/bin/perl

# usage: tables.pl RESULTS_DIRECTORY PAGE
# Rewrites the paragraph under each line "<!-- table: LAYOUT SUITE... -->" in the page.
# A table whose results are missing stays as it is, with a warning.

use strict;
use warnings;

use Carp qw(croak);
use FindBin;
use lib "$FindBin::Bin/../lib";
use List::Util qw(uniq);

use Results qw(read_lines write_text read_results figure spread target is_loss);

my $OTHER_POOL = qr/\A(?:16 connections|2 connections, no flag)/;

@ARGV == 2 or croak 'usage: tables.pl RESULTS_DIRECTORY PAGE';
my ($directory, $page) = @ARGV;

sub markdown {
    my ($header, @rows) = @_;
    return map { '| ' . join(' | ', @{$_}) . ' |' } $header, [ ('---') x @{$header} ], @rows;
}

sub short_result {
    my ($row) = @_;
    return "**$row->{verdict}**" if !$row->{rounds};
    return $row->{suite} ne 'peers' && is_loss($row) ? '**' . figure($row) . '**' : figure($row);
}

sub result {
    my ($row) = @_;
    return short_result($row) . (spread($row) ? ' (' . spread($row) . ')' : q{});
}

sub result_with_miss {
    my ($row) = @_;
    return result($row) . ($row->{verdict} eq 'missed' ? ', target ' . target($row) : q{});
}

sub list_table {
    my (@rows) = @_;
    return markdown([qw(case measure result target detail)],
        map { [ "`$_->{case}`", $_->{measure}, result($_), target($_), $_->{detail} ] } @rows);
}

# Each cell is its line's name, its column's name and its text. Texts in one place share it.
sub cross_table {
    my ($corner, @cells) = @_;
    my %texts;
    push @{ $texts{ $_->[0] }{ $_->[1] } }, $_->[2] for @cells;
    my @columns = uniq map { $_->[1] } @cells;
    my @lines;
    for my $name (uniq map { $_->[0] } @cells) {
        push @lines, [ $name, map { join ' / ', @{ $_ // [] } } @{ $texts{$name} }{@columns} ];
    }
    return markdown([ $corner, @columns ], @lines);
}

sub by_measure {
    my (@rows) = @_;
    return cross_table('case', map { [ "`$_->{case}`", $_->{measure}, result_with_miss($_) ] } @rows);
}

# Such a case is named STATEMENT-BATCH.
sub statement_of { my ($row) = @_; return $row->{case} =~ s/-.*//r }
sub batch_of     { my ($row) = @_; return q{`} . $row->{case} =~ s/.*?-//r . q{`} }

# Only the baseline that has a target gets quartiles, so that three figures fit a cell.
sub baselines_cell {
    my ($row) = @_;
    return [ batch_of($row), statement_of($row), target($row) ? result($row) : short_result($row) ];
}

my %LAYOUTS = (
    list        => \&list_table,
    measures    => \&by_measure,
    'main-pool' => sub {
        list_table(grep { $_->{measure} !~ $OTHER_POOL } @_);
    },
    'other-pools' => sub {
        by_measure(grep { $_->{measure} =~ $OTHER_POOL } @_);
    },
    baselines => sub {
        cross_table('batch', map { baselines_cell($_) } @_);
    },
    drivers => sub {
        my @others = grep { $_->{measure} !~ /libpqbatch/ } @_;
        cross_table('driver', map { [ $_->{measure}, statement_of($_), result($_) ] } @others);
    },
    statements => sub {
        cross_table('batch',
            map { [ batch_of($_) . ", $_->{measure}", statement_of($_), result_with_miss($_) ] } @_);
    },
);

sub rows_of {
    my ($suite) = @_;
    return map { +{ %{$_}, suite => $suite } } read_results("$directory/$suite.tsv");
}

sub refreshed {
    my ($marker, $old)    = @_;
    my ($layout, @suites) = split q{ }, $marker;
    return join('; ', map { s/\t/: /r } read_lines("$directory/machine.txt")) . ".\n"
      if $layout eq 'machine';

    my $draw = $LAYOUTS{$layout} // croak "$page asks for the unknown layout $layout";
    my ($missing) = grep { !-e "$directory/$_.tsv" } @suites;
    return join "\n", $draw->(map { rows_of($_) } @suites), q{} if !$missing;
    print {*STDERR} "WARNING: the table \"$marker\" is left as it was: $missing has no results\n";
    return $old;
}

my $text = join q{}, map { "$_\n" } read_lines($page);
$text =~ s/^(<!-- table: ([a-z -]+) -->\n)((?:.+\n)*)/$1 . refreshed("$2", "$3")/gme
  or croak "$page has no tables";
write_text($page, $text);

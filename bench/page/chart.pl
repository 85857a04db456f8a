#!/usr/bin/perl

# usage: chart.pl PAGE SVG_FILE
# Draws the page's first table, whose columns are the work, what it needs, its baseline and a
# figure. So the chart cannot disagree with the page. The bar of a range ends at its lower end.

use strict;
use warnings;

use Carp qw(croak);
use FindBin;
use lib "$FindBin::Bin/../lib";
use List::Util qw(max);

use Results qw(read_lines write_text);

my ($WIDTH, $BARS_LEFT, $BARS_WIDTH) = (860, 440, 320);
my ($TOP, $ROW_HEIGHT) = (44, 42);

@ARGV == 2 or croak 'usage: chart.pl PAGE SVG_FILE';
my ($page, $svg_file) = @ARGV;

sub plain {
    my ($cell) = @_;
    return $cell =~ s/<!--.*?-->|`//gr =~ s/\[(.*?)\][(].*?[)]/$1/gr =~ s/&/&amp;/gr =~ s/</&lt;/gr;
}

# A row that has not been measured has no bar.
sub bar_of {
    my ($line) = @_;
    my (undef, @cells) = map { plain($_) } split / *[|] */, $line;
    my %bar;
    @bar{qw(work needs baseline figure)} = @cells;
    ($bar{ratio}) = $bar{figure} =~ /\A([\d.]+)/ or return;
    return \%bar;
}

my ($table) = join("\n", read_lines($page), q{}) =~ /^[|]-.*\n((?:[|].*\n)+)/m;
my @bars = map { bar_of($_) } split /\n/, $table // q{};
@bars or croak "$page has no table of figures";
my $scale  = $BARS_WIDTH / max map { $_->{ratio} } @bars;
my $bottom = $TOP + @bars * $ROW_HEIGHT;

sub text {
    my ($x, $y, $style, $words) = @_;
    return sprintf qq{<text x="%d" y="%d" %s>%s</text>\n}, $x, $y, $style, $words;
}

sub drawn {
    my ($bar, $y) = @_;
    my $length = $bar->{ratio} * $scale;
    return text(12, $y + 14, 'font-size="14"', $bar->{work}),
      text(12, $y + 30, 'font-size="12" fill="#555"', "with $bar->{needs}, against $bar->{baseline}"),
      sprintf(qq{<rect x="%d" y="%d" width="%d" height="24" fill="#1f5fa8"/>\n},
        $BARS_LEFT, $y + 5, $length),
      text($BARS_LEFT + $length + 6, $y + 22, 'font-size="14" font-weight="bold"', $bar->{figure});
}

my ($height, $one) = ($bottom + 24, int($BARS_LEFT + $scale));
write_text(
    $svg_file, join q{},
    qq{<svg xmlns="http://www.w3.org/2000/svg" width="$WIDTH" height="$height"},
    qq{ viewBox="0 0 $WIDTH $height" font-family="Helvetica, Arial, sans-serif">\n},
    qq{<rect width="$WIDTH" height="$height" fill="white"/>\n},
    text(12, 24, 'font-size="15" font-weight="bold"', 'How many times as fast as each baseline'),
    (map { drawn($bars[$_], $TOP + $_ * $ROW_HEIGHT) } 0 .. $#bars),
    qq{<line x1="$one" y1="$TOP" x2="$one" y2="$bottom" stroke="#999"/>\n},
    text($one, $bottom + 14, 'font-size="12" fill="#555" text-anchor="middle"', '1&#215;'),
    "</svg>\n"
);

package Results;

# The result files: tab-separated, with a header line, and one figure a row.

use strict;
use warnings;

use Carp     qw(croak);
use English  qw(-no_match_vars);
use Exporter qw(import);

our @EXPORT_OK = qw(read_lines write_text read_results write_results figure spread target is_loss);

my @COLUMNS = qw(case measure unit median low high rounds target verdict detail);

# A ratio nearer to 1 than this is within the noise.
my $LOSS = 0.95;

# These measures are against a bound, or the library's own speed on easier work. No user has them
# as a choice.
my $NO_BASELINE = join q{|}, qw(limit binding loopback),
  map { "against $_" } 'a stream', '100,000', 'no comments', 'no casts', 'no deadline';

sub read_lines {
    my ($path) = @_;
    open my $file, '<:encoding(UTF-8)', $path or croak "cannot read $path: $OS_ERROR";
    chomp(my @lines = <$file>);
    close $file or croak "cannot read $path: $OS_ERROR";
    return @lines;
}

sub write_text {
    my ($path, $text) = @_;
    open my $file, '>:encoding(UTF-8)', "$path.new" or croak "cannot write $path: $OS_ERROR";
    print {$file} $text;
    close $file or croak "cannot write $path: $OS_ERROR";
    rename "$path.new", $path or croak "cannot write $path: $OS_ERROR";
    return;
}

sub read_results {
    my ($path) = @_;
    my (undef, @lines) = read_lines($path);
    my @rows;
    for my $line (@lines) {
        my %row;
        @row{@COLUMNS} = split /\t/, $line, -1;
        push @rows, \%row;
    }
    return @rows;
}

sub write_results {
    my ($path, @rows) = @_;
    my @lines = (\@COLUMNS, map { [ @{$_}{@COLUMNS} ] } @rows);
    return write_text($path, join q{}, map { join("\t", @{$_}) . "\n" } @lines);
}

sub number {
    my ($value, $unit) = @_;
    return sprintf '%.1f', $value if $unit eq 'MB' || $value >= 10;
    return $unit eq 'x' ? sprintf('%.2f', $value) : sprintf('%.3f', $value) + 0;
}

sub with_unit {
    my ($text, $unit) = @_;
    return $text . ({ x => "\N{MULTIPLICATION SIGN}", MB => ' MB' }->{$unit} // q{});
}

sub figure {
    my ($row) = @_;
    return $row->{rounds} ? with_unit(number(@{$row}{qw(median unit)}), $row->{unit}) : q{};
}

sub spread {
    my ($row) = @_;
    return q{} if $row->{rounds} < 2;
    return join "\N{EN DASH}", map { number($_, $row->{unit}) } @{$row}{qw(low high)};
}

sub target {
    my ($row) = @_;
    my ($sense, $bound) = $row->{target} =~ /^([<>])=(.+)/ or return q{};
    my $sign = $sense eq '<' ? "\N{LESS-THAN OR EQUAL TO}" : "\N{GREATER-THAN OR EQUAL TO}";
    return with_unit("$sign $bound", $row->{unit});
}

# Whether a baseline was quicker. A ratio with an upper bound is a cost, of which less is better.
sub is_loss {
    my ($row) = @_;
    return
         $row->{rounds}
      && $row->{unit} eq 'x'
      && $row->{target}  !~ /\A</
      && $row->{measure} !~ /$NO_BASELINE/
      && $row->{median} < $LOSS;
}

1;

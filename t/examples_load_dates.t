# Each spelling of a date is stored by the loader as COPY stores it, or is refused for a stated cause.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build qw(build_path);
use PQBatch::Cluster;
use PQBatch::Command qw(read_file);
use PQBatch::Example qw(scratch_dir run_with_input);

# These mean one thing wherever they are read, and must be loaded with no option.
my @CLEAR = split /\s*[|\n]\s*/, <<'DATES';
2024-03-04 | 2024-3-4 | 2024/03/04 | 2024.03.04 | 2024 03 04 | 20240304 | 2024.064 | J2460374
4-Mar-2024 | 15-JAN-2023 | 25 Nov 2024 | 4Mar2024 | 4/Mar/2024 | Mar-04-2024 | March 4, 2024
2024-Mar-04 | 2024 4 March | Mar 2024 4 | Monday, March 4, 2024 | Mon, 4 Mar 2024 10:30:00 +0100
2024-03-04 10:30 | 2024-03-04T10:30:15.25Z | 20240304T103015 | 2024-03-04 10:30:15-05
2024-03-04 23:30 America/New_York | 4 Mar 2024 10:30 PM | Mon Mar 4 10:30:15 2024 PST
Mon Mar 04 10:30:15 -0500 2024 | Mar 4 10:30:15.5+01 2024
0044-03-15 BC | 15 March 0044 BC | 0099-01-08 | 12024-03-04 | epoch | infinity | -infinity
DATES

# These depend on the order, or have a year that could be a day.
my @UNCLEAR = split /\s*[|\n]\s*/, <<'DATES';
4-Mar-24 | 15-JAN-23 | 25 Nov 24 | 4Mar24 | Mar-04-24 | March 4, 24 | 24-Mar-04 | 4 (Mar) 24
01/02/2024 | 1.2.2024 | 01-02-03 | 1 2 3 | 1 2 2024 | 13/02/2024 | 02/13/24 | 99-01-08 | 24.064
Mon 01/02/03 | Mon, 4 Mar 24 10:30:00 +0100 | 10:30 01/02/03 | 4-Mar-24 10:30 | 4 Mar 24 1030
Mar 4 10:30:15-1000 24 | Mar 4 +1000 24 | Mar 4 -1000 24 | Mar 4 103015 24 | 15 March 44 BC
01/02/03 10:30 Europe/Berlin
DATES

# The server takes these as year, month and day, whatever order it is told.
my @PACKED = qw(010224 240304 010224T103015 2020101);

my @INVALID = ('2024-02-30', '2024-13-01', '04032024', '45355', '4th March 2024', 'soon');
my @DATES   = (@CLEAR, @UNCLEAR, @PACKED, @INVALID);

# Each column's type, and how it writes a date.
my %FORM = (
    date           => '%s',
    timestamp      => '%s',
    timestamptz    => '%s',
    birthday       => '%s',
    'date[]'       => '{2000-01-01,"%s"}',
    'birthday[]'   => '{{"%s"},{NULL}}',
    daterange      => '["%s",)',
    'tsrange[]'    => '{"(,\"%s\"]"}',
    tstzmultirange => '{["%s",)}',
    visit          => '(somebody,"%s")',
);
my @TYPES = sort keys %FORM;

my $cluster = PQBatch::Cluster->new;
my $REFUSED = scratch_dir() . '/refused.csv';

sub quoted {
    my ($text) = @_;
    return q{"} . $text =~ s/"/""/gr . q{"};
}

# A row for each date in each type, with the other columns empty.
my @CASES;
for my $column (0 .. $#TYPES) {
    for my $date (@DATES) {
        my @fields = (scalar @CASES, (q{}) x @TYPES);
        $fields[ $column + 1 ] = quoted(sprintf $FORM{ $TYPES[$column] }, $date);
        push @CASES, { date => $date, type => $TYPES[$column], line => join(q{,}, @fields) . "\n" };
    }
}

$cluster->sql('CREATE DOMAIN day AS date; CREATE DOMAIN birthday AS day; '
      . 'CREATE TYPE visit AS (who text, day date); '
      . 'CREATE TABLE t (id int PRIMARY KEY, '
      . join(', ', map { "c$_ $TYPES[$_]" } 0 .. $#TYPES)
      . ')');

sub take_stored {
    return { map { /\A[(](\d+),(.*)/ } split /\n/, $cluster->sql('DELETE FROM t RETURNING t') };
}

# One COPY for each row, since it stops at the first that is bad.
sub copied {
    my ($order) = @_;
    run_with_input([ $cluster->bindir . '/psql', '-Xq', '-d', $cluster->dsn ],
        join q{}, "SET DateStyle = $order;\n",
        map { "COPY t FROM STDIN (FORMAT csv);\n$_->{line}\\.\n" } @CASES);
    return take_stored();
}

# Returns the stored rows and the reasons for the others, both by id.
sub loaded {
    my ($style, @options) = @_;
    my $dsn    = $cluster->dsn . " options=-cDateStyle=$style";
    my $header = join(q{,}, 'id', map { "c$_" } 0 .. $#TYPES) . "\n";
    unlink $REFUSED;
    run_with_input([ build_path('examples/load/load'), '--dsn', $dsn, @options, 't' ],
        join q{}, $header, map { $_->{line} } @CASES);
    return (take_stored(), { reverse read_file($REFUSED) =~ /^\d+,"((?:[^"]|"")*)",(\d+),/mg });
}

my %copied = map { $_ => copied($_) } qw(dmy mdy ymd);

# The loader must refuse these dates and name its option, and treat the others as COPY does.
sub check {
    my ($style, $order, $doubtful, @options) = @_;
    my ($stored, $reasons) = loaded($style, @options);
    my %is_doubtful = map { $_ => 1 } @{$doubtful};
    my @wrong;
    for my $id (0 .. $#CASES) {
        my ($date, $type) = @{ $CASES[$id] }{qw(date type)};
        my $reason   = $reasons->{$id} // 'lost';
        my $got      = $stored->{$id}  // ($reason =~ /--date-order/ ? 'doubted' : 'invalid');
        my $doubted  = $is_doubtful{$date} && !(@options && $type eq 'visit');
        my $expected = $doubted ? 'doubted' : $copied{$order}{$id} // 'invalid';
        push @wrong, "$date as $type: $got ($reason), not $expected" if $got ne $expected;
    }
    is(keys(%{$stored}) + keys(%{$reasons}), scalar @CASES, 'each row is loaded or refused');
    return is(join("\n", @wrong), q{}, "DateStyle $style @options");
}

my %is_clear  = map  { $_ => 1 } @CLEAR;
my @clear_ids = grep { $is_clear{ $CASES[$_]{date} } } 0 .. $#CASES;
is_deeply([ map { $CASES[$_]{line} } grep { !$copied{ymd}{$_} } @clear_ids ],
    [], 'COPY takes the clear dates');
is_deeply([ @{ $copied{$_} }{@clear_ids} ], [ @{ $copied{ymd} }{@clear_ids} ], "the same in $_")
  for qw(dmy mdy);

check('ISO,MDY',      'mdy', [ @UNCLEAR, @PACKED ]);
check('German',       'dmy', [ @UNCLEAR, @PACKED ]);
check('SQL,YMD',      'ymd', [ @UNCLEAR, @PACKED ]);
check('Postgres,MDY', 'dmy', \@PACKED, qw(--date-order dmy));
check('SQL,DMY',      'mdy', \@PACKED, qw(--date-order MDY --decimal-mark), q{,});
check('ISO,DMY',      'ymd', ['2020101'], qw(--date-order ymd --null NA --encoding WIN1252));

$cluster->sql('CREATE TABLE other (id int PRIMARY KEY, a time, b timetz, c interval, d int[])');
run_with_input([ build_path('examples/load/load'), '--dsn', $cluster->dsn, qw(--refused x other) ],
    qq{id,a,b,c,d\n1,103015,103015-05,1-2,"{1,2,3}"\n});
is(
    $cluster->sql('TABLE other'),
    '1|10:30:15|10:30:15-05|1 year 2 mons|{1,2,3}',
    'types with no date in them need no option'
);
done_testing();

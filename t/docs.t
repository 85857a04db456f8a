# The manual stays short, its links lead somewhere, and its figures follow the results.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Basename qw(dirname);
use File::Temp     qw(tempdir);
use List::Util     qw(sum);
use Test::More;

use PQBatch::Build   qw(source_path);
use PQBatch::Command qw(must_run read_file run_command write_file);
use PQBatch::Samples qw(manual_pages user_pages);

my $MOST_WORDS = 20_000;
my $TIMES      = "\xC3\x97";
my $DASH       = "\xE2\x80\x93";
my $scratch    = tempdir(CLEANUP => 1);

# As "wc -w" counts them.
sub words_in {
    my ($page) = @_;
    return scalar(() = read_file(source_path($page)) =~ /\S+/ga);
}

sub anchors_in {
    my ($path) = @_;
    return map { lc s/[^\w\- ]//gr =~ tr/ /-/r } read_file($path) =~ /^#+ (.*)/mg;
}

sub is_broken {
    my ($page, $link) = @_;
    my ($file, $anchor) = split /#/, $link;
    my $path = source_path($file eq q{} ? $page : dirname($page) . "/$file");
    return !-e $path || (defined $anchor && !grep { $_ eq $anchor } anchors_in($path));
}

# Returns the page as the program leaves it, and its warnings.
sub refreshed {
    my ($program, $text) = @_;
    write_file("$scratch/page.md", $text);
    my $result = run_command([ 'perl', source_path("bench/page/$program"), $scratch, "$scratch/page.md" ]);
    return (read_file("$scratch/page.md"), $result->{err});
}

cmp_ok(sum(map { words_in($_) } user_pages()), '<=', $MOST_WORDS, q{the users' pages are short})
  or diag(map { words_in($_) . " $_\n" } user_pages());

for my $page (manual_pages(), 'NEWS.md') {
    my @links = read_file(source_path($page)) =~ s/^```.*?^```$//gmsr =~ /\]\((?!https?:)([^)]+)\)/g;
    is_deeply([ grep { is_broken($page, $_) } @links ], [], "$page has no broken link");
}

must_run([ 'perl', (map { source_path($_) } qw(bench/page/chart.pl docs/speed.md)), "$scratch/chart" ]);
is(read_file(source_path('docs/speed.svg')), read_file("$scratch/chart"), 'the chart is that of the page');

subtest 'refreshing' => sub {
    write_file("$scratch/run.tsv", <<'TSV' =~ tr/ /\t/r);
case measure unit median low high rounds target verdict detail
short pipeline x 2 2 2 1 >=3 missed -
long pipeline x 2.5 2.5 2.5 1 - - -
slow pipeline x 0.5 0.5 0.5 1 - - -
TSV
    my ($page, $warnings) = refreshed('figures.pl', 'a<!--run/{short,long}/*--> b<!--idle/*/*-->');
    is($page, "2.00${DASH}2.50$TIMES<!--run/{short,long}/*--> b<!--idle/*/*-->\n",
        'a figure follows its results, or stays if it has none');
    like($warnings, qr{loss in run/slow/pipeline}, 'a loss that no figure covers is named');

    ($page) = refreshed('tables.pl', "<!-- table: list run -->\nold\n\n<!-- table: list idle -->\nkept\n");
    is_deeply([ $page =~ /^(old|kept)$/mg ], ['kept'], 'the same goes for a table');
    is_deeply([ $page =~ /[*][*]([\d.]+)/g ], ['0.50'], 'a missed target is no loss');
};

done_testing();

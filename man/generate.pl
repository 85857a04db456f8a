# Makes the man pages from pqbatch.h: one for each of its sections, a link for each further
# function, and the overview.
# usage: perl man/generate.pl TOP_OF_SOURCES VERSION OUTPUT_FOLDER

use strict;
use warnings;

use Carp  qw(croak);
use POSIX qw(strftime);

my ($top, $version, $folder) = @ARGV;
defined $folder or die "usage: $0 TOP_OF_SOURCES VERSION OUTPUT_FOLDER\n";
unshift @INC, "$top/man";
require Header;

my $SYNOPSIS_WIDTH = 70;
my $DATE = strftime('%Y-%m-%d', gmtime($ENV{SOURCE_DATE_EPOCH} // (stat "$top/include/pqbatch.h")[9]));

# Parameters whose names the comments also use as plain words, and so are not set in italics.
my %PLAIN_WORD = map { $_ => 1 } qw(
  batch binary bytes code column data event flags option outcome position row rows stream text
  tries type types value values
);

# The one macro that acts as a function. It is described with the function that it calls.
my %MACRO = (
    pqb_add_values => {
        name       => 'pqb_add',
        opening    => 'int pqb_add(',
        parameters => [ 'pqb_batch *batch', 'const char *sql', '...' ]
    }
);

my $header   = Header::parse(slurp('include/pqbatch.h'));
my @sections = @{ $header->{sections} };
my %section_of;
for my $section (@sections) {
    my @functions = grep { $_->{kind} eq 'function' } @{ $section->{items} };
    @functions or croak "the section $section->{title} has no function to name its page";
    $section->{calls} = [ map { ($MACRO{ $_->{name} } // (), $_) } @functions ];
    $section->{names} = [ map { $_->{name} } @{ $section->{calls} } ];
    $section->{page}  = $section->{names}[0];
    $section_of{$_}   = $section for @{ $section->{names} };
}

for my $section (@sections) {
    my ($page, @others) = @{ $section->{names} };
    save("man3/$page.3", section_page($section));
    save("man3/$_.3",    ".so man3/$page.3\n") for @others;
}
save('man7/libpqbatch.7', overview());

sub slurp {
    my ($path) = @_;
    open my $file, '<', "$top/$path" or croak "cannot read $top/$path: $!";
    my $text = join q{}, readline $file;
    close $file or croak "cannot read $top/$path: $!";
    return $text;
}

sub save {
    my ($path, @text) = @_;
    open my $file, '>', "$folder/$path" or croak "cannot write $folder/$path: $!";
    print {$file} @text or croak "cannot write $folder/$path: $!";
    close $file         or croak "cannot write $folder/$path: $!";
    return;
}

sub escape {
    my ($text) = @_;
    $text =~ s/\\/\\e/g;
    $text =~ s/^[.]/\\&./mg;
    $text =~ s/'/\\(aq/g;
    return $text;
}

sub example {
    my ($code) = @_;
    chomp $code;
    return ".EX\n" . (escape($code) =~ s/-/\\-/gr) . "\n.EE\n";
}

sub paragraph {
    my ($prose, @parameters) = @_;
    my %is_name = map { $_ => !$PLAIN_WORD{$_} } map { /(\w+)\z/ } @parameters;
    my $text    = escape($prose) =~ s/(?<!\w)-(?=\d)/\\-/gr;
    $text =~ s/\b(\w+)/$is_name{$1} ? "\\fI$1\\fP" : $1/ge;
    $text =~ s/\b(pqb_\w+|PQB_\w+|PQ[a-z]\w+)/\\fB$1\\fP/g;
    $text =~ s/(?<=[.]) (?=[A-Z\\])/\n/g;
    return "$text\n";
}

sub prose {
    my ($paragraphs, @parameters) = @_;
    return join ".PP\n", map { paragraph($_, @parameters) } @{$paragraphs};
}

sub references {
    my @pages = @_;
    return join(",\n", map { '.BR ' . s/[(]/ (/r } @pages) . "\n";
}

sub signature {
    my ($call) = @_;
    my @lines  = ($call->{opening});
    my $indent = q{ } x length $lines[0];
    my @pieces = map { "$_," } @{ $call->{parameters} };
    $pieces[-1] =~ s/,\z/);/;

    $lines[0] .= shift @pieces;
    for my $piece (@pieces) {
        if (length("$lines[-1] $piece") > $SYNOPSIS_WIDTH) { push @lines, $indent . $piece }
        else                                              { $lines[-1] .= " $piece" }
    }
    return map { '\fB' . s/(?<=[ *])(\w+)(?=,|\);)/\\fI$1\\fB/gr . "\\fR\n" } @lines;
}

sub member {
    my ($member) = @_;
    my @tags = map { "\\fB$_->{name}\\fP" . (defined $_->{value} ? " = $_->{value}" : q{}) }
      @{ $member->{constants} };
    return ".TP\n", join(', ', @tags) =~ s/-/\\-/gr, "\n", prose($member->{prose});
}

sub item {
    my ($item) = @_;
    my @text   = prose($item->{prose}, @{ $item->{parameters} // [] });
    return ".SS $item->{name}()\n", @text if $item->{kind} eq 'function';
    if ($item->{kind} eq 'enum') {
        return '.SS ', $item->{name} || 'Constants', "\n", @text,
          map { member($_) } @{ $item->{members} };
    }
    return if !@{ $item->{prose} };    # a bare macro is explained where it is used
    my @code = $item->{parameters} ? (".nf\n", signature($item), ".fi\n") : example($item->{code});
    return ".SS $item->{name}\n", @code, ".PP\n", @text;
}

sub opening {
    my ($title, $number, $names, $summary) = @_;
    return <<"END";
.\\" Made from pqbatch.h by man/generate.pl.
.TH \U$title\E $number $DATE "libpqbatch $version" "libpqbatch manual"
.nh
.ad l
.SH NAME
$names \\- $summary
.SH SYNOPSIS
.nf
.B #include <pqbatch.h>
END
}

sub section_page {
    my ($section) = @_;
    my %mentioned = map { $_ => 1 }
      grep { $section_of{$_} && $section_of{$_} != $section }
      map { /\b(pqb_\w+)/g } map { @{ $_->{prose} } } @{ $section->{items} };
    my $topic = $section->{title} =~ s/\A([A-Z])(?=[a-z])/\l$1/r;

    return opening($section->{page}, 3, join(', ', @{ $section->{names} }), "libpqbatch: $topic"),
      ".PP\n", (map { signature($_) } @{ $section->{calls} }), ".fi\n",
      ".SH DESCRIPTION\n", (map { item($_) } @{ $section->{items} }),
      ".SH NOTES\n", prose([ @{ $header->{prose} }[ 1 .. $#{ $header->{prose} } ] ]),
      ".SH SEE ALSO\n", references((map { "$_(3)" } sort keys %mentioned), 'libpqbatch(7)');
}

sub list_of_calls {
    my ($section) = @_;
    my $calls = references(map { "$_(3)" } @{ $section->{names} });
    return "$section->{title}\n.RS\n$calls.RE\n";
}

sub overview {
    my ($title, @rules) = @{ $header->{prose} };
    my %part = (
        RULES   => prose(\@rules),
        EXAMPLE => example(slurp('examples/first.c')),
        CALLS   => join(".PP\n", map { list_of_calls($_) } @sections),
    );
    return opening('libpqbatch', 7, $title =~ /\A(\w+): (.*)[.]\z/),
      slurp('man/overview.in') =~ s/^@(\w+)@\n/$part{$1}/mgr;
}

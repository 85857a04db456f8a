package Header;

# Reads pqbatch.h: its opening comment, and each section's declarations with their comments.

use strict;
use warnings;

use Carp qw(croak);

sub _prose {
    my ($comment) = @_;
    $comment =~ s{\A\s*/\*+|\*/\s*\z}{}g;
    $comment =~ s/^[ ]*\*?[ ]*//mg;
    return grep { length } map { join q{ }, split } split /\n\n/, $comment;
}

# A member's comment is on its line or above it. One above serves those below until the next.
sub _members {
    my ($body) = @_;
    my (@members, $shared);
    my $comment = qr{/\*.*?\*/}s;
    while ($body =~ /\G\s*($comment)?\s*(\w+)(?: = ([^,\s]+))?,?[ ]*($comment)?/gc) {
        my ($above, $name, $value, $beside) = ($1, $2, $3, $4);
        if (!$shared || $above || $beside) {
            push @members, { constants => [], prose => [ _prose($above // $beside // q{}) ] };
            $shared = $above;
        }
        push @{ $members[-1]{constants} }, { name => $name, value => $value };
    }
    $body =~ /\G\s*\z/ or croak "cannot read this enum:\n$body";
    return \@members;
}

sub _item {
    my ($text)  = @_;
    my $comment = $text =~ s{\A(/\*.*?\*/)\n}{}s ? $1 : q{};
    my %item    = (prose => [ _prose($comment) ], code => $text);

    if ($text =~ /\A(?:typedef )?enum \{(.*)\} ?(\w*);\z/s) {
        my ($body, $name) = ($1, $2);
        return { %item, kind => 'enum', name => $name, members => _members($body) };
    }
    if ($text =~ /\A(?:typedef struct|#define) (\w+)/) {
        return { %item, kind => 'type', name => $1 };
    }
    if ($text =~ /\A([\w *(]+?(pqb_\w+)\)?\()([^()]*)\);\z/) {
        @item{qw(opening name parameters)} = ($1, $2, [ split /,\s+/, $3 ]);
        $comment or croak "$item{name} has no comment";
        return { %item, kind => $text =~ /\Atypedef/ ? 'type' : 'function' };
    }
    croak "cannot read this declaration:\n$text";
}

# Returns {prose, sections}. A section is {title, items}; an item is {kind, name, prose, code},
# with members if it is an enum, and with opening and parameters if it can be called.
sub parse {
    my ($header)  = @_;
    my ($opening) = $header =~ m{\A(/\*.*?\*/)}s or croak 'the header has no opening comment';
    $header =~ s/^#ifdef __cplusplus\n\}\n.*//ms or croak 'the end of extern "C" is missing';

    my (undef, @parts) = split m{^/\* ---- (.*) ---- \*/$}m, $header;
    my @sections;
    while (my ($title, $body) = splice @parts, 0, 2) {
        $body =~ s/\A\s+|\s+\z//g;
        push @sections, { title => $title, items => [ map { _item($_) } split /\n{2,}/, $body ] };
    }
    return { prose => [ _prose($opening) ], sections => \@sections };
}

1;

#!/usr/bin/perl
# Turns the SQL files of this directory into C, on standard output.
#
#   perl embed.pl FILE.sql...
#
# A file is a row of blocks, each of which starts with one of these lines:
#
#   -- question: NAME              is asked for the topic PQBI_ASK_NAME
#   -- template: NAME              is found by that name
#   -- fragment: NAME(PARAMETER)   is pasted wherever a block says @NAME(ARGUMENT), with
#   -- fragment: NAME              the argument in place of :PARAMETER
#
# Any other :WORD is a blank, which pqbi_fill fills in. In a question, each column with an
# AS fills the member of that name in a struct. After "-- into: TYPE" all rows are combined in one
# struct of that type, and after "-- each: TYPE" each row has its own.
#
# The SQL runs under the caller's search_path, where any name may have been taken. So pg_catalog is
# put before every function, operator, catalog and type, and what cannot be qualified is refused:
# see %UNQUALIFIABLE. Write keywords in upper case, casts with ::, and AS before an alias that has
# a list of columns.
#
# A cast cannot be qualified either, and users can create any that pg_cast lacks. So cast only
# literals, or where PostgreSQL ships a row in pg_cast; otherwise call input and output functions.
use strict;
use warnings;

use Carp qw(croak);

# These look up an operator by its bare name, or hide a type from this script.
my %UNQUALIFIABLE =
  map { $_ => 1 } qw(BETWEEN CAST DISTINCT ILIKE IN LIKE NATURAL NULLIF SIMILAR USING);

my $OPERATOR = qr{[-+*/<>=~!%^&|]+};
my $TOKEN    = qr{ '[^']*' | [(][*][)] | :: | [:\$]?\w+ | $OPERATOR | \s+ | . }x;
my $GROUP    = qr{( [(] (?: '[^']*' | [^()'] | (?-1) )* [)] )}x;

my %blocks = map { $_ => {} } qw(question template fragment);

sub read_blocks {
    my ($path) = @_;
    open my $file, '<', $path or croak "$path: $!";
    my $text = do { local $/ = undef; <$file> };
    close $file or croak "$path: $!";

    my (undef, @blocks) = split /^-- (?=question:|template:|fragment:)/m, $text;
    for my $block (@blocks) {
        my ($kind, $name, $parameter, $body) = $block =~ /\A(\w+): (\w+)(?:[(](\w+)[)])?\n(.*)/s
          or croak "$path: a block has a bad first line";
        croak "$path: $name is defined twice" if $blocks{$kind}{$name};
        $blocks{$kind}{$name} = { parameter => $parameter, body => $body };
    }
    return;
}

sub fragment {
    my ($name, $group) = @_;
    my $fragment = $blocks{fragment}{$name} or croak "there is no fragment $name";
    my ($parameter, $body) = @{$fragment}{qw(parameter body)};

    croak "\@$name has the wrong number of arguments" if defined $parameter xor defined $group;
    if (defined $parameter) {
        my $argument = substr $group, 1, -1;
        $body =~ s/(?<!:):$parameter\b/$argument/g;
    }
    return expand($body);
}

sub expand {
    my ($sql) = @_;
    $sql =~ s/--.*//g;
    $sql =~ s/@(\w+)$GROUP?/fragment($1, $2)/ge;
    $sql =~ s/\s+/ /g;
    return $sql =~ s/\A | \z//gr;
}

# All qualified operators have the same precedence, so each needs an expression to itself.
sub check_tokens {
    my ($name, @tokens) = @_;
    my @has_operator = (0);    # for each depth of brackets

    while (defined(my $token = shift @tokens)) {
        croak "$name: $token cannot be qualified" if $UNQUALIFIABLE{ uc $token };
        croak "$name: write CASE WHEN"            if uc $token eq 'CASE' && $tokens[0] ne 'WHEN';
        croak "$name: the meaning of a backslash depends on a setting" if $token =~ /\\/;
        croak "$name: put parentheses around $token or the operator before it"
          if $token =~ /\A$OPERATOR\z/ && $has_operator[-1]++;
        push @has_operator, 0 if $token =~ /\A[(\[]\z/;
        pop @has_operator     if $token =~ /\A[)\]]\z/;
        $has_operator[-1] = 0 if $token =~ /\A(?:,|[A-Z]+)\z/;
    }
    return;
}

sub qualified {
    my ($before, $token, $after) = @_;

    return "OPERATOR(pg_catalog.$token)" if $token =~ /\A$OPERATOR\z/;
    return $token                        if $token !~ /\A[a-z]/ || $before eq 'AS';
    return $before eq q{::} || $token =~ /\Apg_/ || $after =~ /\A[(]/ ? "pg_catalog.$token" : $token;
}

# The text as C. C11 promises string literals of only 4095 characters, so it is a list of numbers.
sub text {
    my ($name, $body) = @_;
    my @tokens = expand($body) =~ /$TOKEN/g;
    my @rest   = grep { /\S/ } @tokens;
    my ($text, $before) = (q{}, q{});

    check_tokens($name, @rest);
    for my $token (@tokens) {
        if ($token !~ /\S/) {
            $text .= $token;
            next;
        }
        shift @rest;
        $text .= $token =~ /\A:(\w+)/ ? "\@$1\@" : qualified($before, $token, $rest[0] // q{});
        $before = $token;
    }
    return '    .text = (const char[]){' . join(q{,}, unpack('C*', $text), 0) . "},\n";
}

sub print_question {
    my ($name, $body) = @_;
    my (undef, @records) = split /-- (into|each): (\w+)/, $body;

    print "[PQBI_ASK_\U$name\E] = {\n", text($name, $body);
    while (my ($way, $type, $sql) = splice @records, 0, 3) {
        my $list = expand($sql) =~ s/'[^']*'|$GROUP//gr =~ s/ FROM .*//r;
        print "    .row_size = sizeof($type),\n" if $way eq 'each';
        print "    .$way = (const pqbi_field[]){\n";
        print "        PQBI_FIELD($type, $_),\n" for $list =~ / AS (\w+)/g;
        print "        {0}},\n";
    }
    print "},\n";
    return;
}

read_blocks($_) for @ARGV;
print "/* Made by embed.pl from the SQL files beside it. */\n";
print qq{#include "catalog/questions.h"\n\nconst pqbi_template pqbi_questions[] = \{\n};
print_question($_, $blocks{question}{$_}{body}) for sort keys %{ $blocks{question} };
print "};\n\nconst pqbi_template pqbi_templates[] = {\n";
print qq[{   .name = "$_",\n], text($_, $blocks{template}{$_}{body}), "},\n"
  for sort keys %{ $blocks{template} };
print qq[{.text = ""}};\n];
close STDOUT or croak "cannot write: $!";

package PQBatch::Samples;

# Finds the code samples in the manual, and compiles them. CONTRIBUTING.md tells how to write one.

use strict;
use warnings;

use Carp           qw(croak);
use Exporter       qw(import);
use File::Basename qw(basename);
use File::Glob     qw(bsd_glob);

use PQBatch::Build   qw(build_path build_setting source_path);
use PQBatch::Command qw(must_run read_file write_file);

our @EXPORT_OK = qw(user_pages manual_pages samples_in needs_driver shell_sample program_of compile_program);

sub pages_in {
    my ($folder) = @_;
    return map { "$folder/" . basename($_) } bsd_glob(source_path("$folder/*.md"));
}

sub user_pages {
    return ('README.md', pages_in('docs'));
}

sub manual_pages {
    return (user_pages(), 'CONTRIBUTING.md', pages_in('docs/internals'));
}

# Returns {language, code, page, line} for each fenced block or hidden SQL, in order. A program
# may also have output, and one in C before and after.
sub samples_in {
    my ($page) = @_;
    my $text = read_file(source_path($page));
    my (@samples, $before);

    while ($text =~ /^```(\w*)\n(.*?)^```$|^<!-- (before|after|sql):(.*?)-->$/gms) {
        my ($kind, $code, $start) = ($1 // $3, $2 // $4, $-[0]);
        my $follows_program = @samples && $samples[-1]{language} =~ /\A(?:c|cpp|python)\z/;
        if ($kind eq 'before') {
            $before = $code;
        }
        elsif ($follows_program && ($kind eq 'after' || $kind eq 'text')) {
            $samples[-1]{ $kind eq 'text' ? 'output' : 'after' } = $code;
        }
        else {
            my $line = 1 + (substr($text, 0, $start) =~ tr/\n//);
            push @samples,
              { language => $kind, code => $code, before => $before, page => $page, line => $line };
            undef $before;
        }
    }
    return @samples;
}

# Whether the sample stands in the section whose programs need libpqxx, psycopg or SQLAlchemy.
sub needs_driver {
    my ($sample) = @_;
    my @lines    = split /\n/, read_file(source_path($sample->{page}));
    my @headings = grep { /\A## / } @lines[ 0 .. $sample->{line} - 1 ];
    return @headings && $headings[-1] eq '## Beside another driver';
}

# The page's block of shell that begins with this program.
sub shell_sample {
    my ($page, $program) = @_;
    my ($sample) = grep { $_->{language} eq 'sh' && $_->{code} =~ /\A\Q$program\E / } samples_in($page);
    return $sample ? $sample->{code} : croak "$page does not show $program";
}

# A sample with no main is the body of a function that has a connection.
sub program_of {
    my ($sample) = @_;
    my $code = sprintf qq{#line %d "%s"\n%s}, $sample->{line} + 1, @{$sample}{qw(page code)};
    return $code if $code =~ /^int main\(/m;

    my $includes = join q{},
      map { "#include <$_.h>\n" } qw(assert inttypes poll pqbatch stdio stdlib string);
    my ($before, $after) = map { $_ // q{} } @{$sample}{qw(before after)};
    return <<"C";
$includes
int main(void)
{
    PGconn *pg = PQconnectdb("");
    pqb_conn *conn = pqb_attach(pg);
    {
$before
$code
$after
    }
    pqb_detach(conn);
    PQfinish(pg);
    return 0;
}
C
}

# Returns the path of the program, and dies with the compiler's messages if there are any.
sub compile_program {
    my ($code, $folder) = @_;
    write_file("$folder/sample.c", $code);
    must_run(
        [
            (map { split q{ }, build_setting($_) } qw(cc sanitizer_flags libpq_cppflags)),
            qw(-std=gnu11 -Wall -Wextra -Werror),
            '-I' . source_path('include'),
            '-o', "$folder/sample", "$folder/sample.c",
            build_path('lib/.libs/libpqbatch.a'),
            map { split q{ }, build_setting($_) } qw(libpq_libs openssl_libs)
        ]
    );
    return "$folder/sample";
}

1;

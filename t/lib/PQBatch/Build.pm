package PQBatch::Build;

# Where the sources, the built programs and PostgreSQL's programs are.

use strict;
use warnings;

use Carp           qw(croak);
use Cwd            qw(abs_path);
use Exporter       qw(import);
use File::Basename qw(dirname);

use PQBatch::Command qw(read_file);

our @EXPORT_OK = qw(source_path build_path build_setting library_objects server_bindir);

my $SOURCE_DIR = abs_path(dirname(__FILE__) . '/../../..');
my $BUILD_DIR  = abs_path($ENV{PQB_BUILD_DIR} // $SOURCE_DIR);

sub source_path {
    my ($relative) = @_;
    return "$SOURCE_DIR/$relative";
}

sub build_path {
    my ($relative) = @_;
    return "$BUILD_DIR/$relative";
}

# A value that configure wrote: see t/build.conf.in.
sub build_setting {
    my ($name) = @_;
    my $file = build_path('t/build.conf');
    -e $file or croak "$file is missing: build first, or run scripts/check";
    my ($value) = read_file($file) =~ /^\Q$name\E=(.*)$/m or croak "$file has no $name";
    return $value;
}

# The library's objects, by their sources. The Makefile names them: the folders may also hold
# those of files that have gone.
sub library_objects {
    my @stems = read_file(build_path('Makefile')) =~ m{\b(lib/\S*libinternal_la-\w+)[.]lo\b}g;
    return map { s/libinternal_la-(\w+)\z/$1.c/r => build_path(s{([^/]+)\z}{.libs/$1.o}r) } @stems;
}

sub server_bindir {
    my $bindir = $ENV{PQB_TEST_BINDIR} || build_setting('pg_bindir');

    # Debian's libpq can be newer than any server that is installed.
    if (!-x "$bindir/initdb" && !$ENV{PQB_TEST_BINDIR}) {
        $bindir = dirname((glob '/usr/lib/postgresql/[1-9][0-9]/bin/initdb')[-1] // "$bindir/initdb");
    }
    -x "$bindir/initdb"
      or croak "$bindir has no initdb: install the PostgreSQL server, or set PQB_TEST_BINDIR";
    return $bindir;
}

1;

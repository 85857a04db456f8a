package PQBatch::Build;

# Where the sources, the built programs and PostgreSQL's programs are.

use strict;
use warnings;

use Carp           qw(croak);
use Cwd            qw(abs_path);
use Exporter       qw(import);
use File::Basename qw(dirname);

use PQBatch::Command qw(read_file);

our @EXPORT_OK = qw(
  build_path build_setting has_transport is_for_windows library_objects program_command
  server_bindir source_path
);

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

sub is_for_windows {
    return build_setting('exeext') ne q{};
}

# The server's Unix socket is out of a Windows program's reach.
sub has_transport {
    my ($transport) = @_;
    return !is_for_windows()                    if $transport eq 'unix';
    return build_setting('openssl_libs') ne q{} if $transport eq 'tls';
    return 1;
}

# The words that run a program, which is named from the top of the build tree unless the test has
# built it elsewhere. For Windows, libtool keeps the program itself in .libs.
sub program_command {
    my ($program, @wrapper) = @_;
    my $path = $program =~ m{\A/} ? $program : build_path($program);
    $path =~ s{([^/]+)\z}{.libs/$1.exe} if is_for_windows();
    return (split(q{ }, $ENV{PQB_TEST_WRAPPER} // q{}), @wrapper, $path);
}

# The library's objects, by their sources. The Makefile names them: the folders may also hold
# those of files that have gone.
sub library_objects {
    my @stems = read_file(build_path('Makefile')) =~ m{\b(lib/\S*libinternal_la-\w+)[.]lo\b}g;
    my $other_system = is_for_windows() ? 'posix' : 'windows';
    @stems = grep { !m{\Alib/base/os/libinternal_la-$other_system\z} } @stems;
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

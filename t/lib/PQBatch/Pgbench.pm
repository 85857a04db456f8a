package PQBatch::Pgbench;

# Runs one built version of pgbench-batch, and reads its report.

use strict;
use warnings;

use Carp           qw(croak);
use Exporter       qw(import);
use File::Basename qw(basename dirname);
use File::Glob qw(:bsd_glob);
use File::Temp     qw(tempdir);
use Test::More;

use PQBatch::Build   qw(build_path);
use PQBatch::Command qw(finish_command start_command write_file);

our @EXPORT_OK = qw(built_versions each_version figure is_aborted is_success);

my $TIMEOUT = 60;

# pgbench leaves its scripts and clients for the end of the process to free.
my %SANITIZER_ENV = (ASAN_OPTIONS => join ':', $ENV{ASAN_OPTIONS} // (), 'detect_leaks=0');

# One object for each version that was built. With none the file is skipped, or fails in CI.
sub built_versions {
    my @programs = glob build_path('pgbench-build/*/pgbench');
    if (!@programs) {
        my $why = 'pgbench-batch is NOT TESTED: run "make pgbench" first';
        croak $why if $ENV{CI};
        diag $why;
        plan skip_all => $why;
    }
    return map { bless { program => $_, dir => tempdir(CLEANUP => 1) }, __PACKAGE__ } @programs;
}

# Runs each test, given as name => code, on each version. With a cluster, the code's one
# argument connects to it.
sub each_version {
    my ($versions, $cluster, @tests) = @_;
    while (my ($name, $code) = splice @tests, 0, 2) {
        next if @ARGV && !grep { $_ eq $name } @ARGV;
        for my $pgbench (@{$versions}) {
            $pgbench->{dsn} = $cluster && $cluster->dsn;
            subtest "$name, pgbench " . $pgbench->major, $code, $pgbench;
        }
    }
    return;
}

sub program { my ($self) = @_; return $self->{program} }
sub dir     { my ($self) = @_; return $self->{dir} }
sub major   { my ($self) = @_; return basename(dirname($self->program)) }
sub env     { return %SANITIZER_ENV }

# The same version, with another connection string or with words to put before it.
sub with {
    my ($self, %changes) = @_;
    return bless { %{$self}, %changes }, ref $self;
}

sub start {
    my ($self, @arguments) = @_;
    my @command = (@{ $self->{wrapper} // [] }, $self->program, @arguments);

    # No test without a cluster may reach a server of the machine's.
    my $dsn = $self->{dsn} // "host=$self->{dir}";
    return start_command([ @command, $dsn ], dir => $self->dir, env => { $self->env });
}

sub run {
    my ($self, @arguments) = @_;
    return finish_command($self->start(@arguments), $TIMEOUT);
}

# Starts the text as the file s.sql: once, unless the arguments have their own -t or -T.
sub start_script {
    my ($self, $text, @arguments) = @_;
    write_file($self->dir . '/s.sql', $text);
    my @once = (grep { /^-[tT]/ } @arguments) ? () : '-t1';
    return $self->start('-n', '-f', 's.sql', @once, @arguments);
}

sub script {
    my ($self, @arguments) = @_;
    return finish_command($self->start_script(@arguments), $TIMEOUT);
}

# The number after a label of the report.
sub figure {
    my ($result, $label) = @_;
    my ($number) = $result->{out} =~ /^\Q$label\E(?::|[ ]=)[ ]([\d.]+)/m;
    return defined $number ? $number + 0 : undef;
}

sub is_success {
    my ($result, $name) = @_;
    return is($result->{status}, 0, $name) || diag $result->{out}, $result->{err};
}

sub is_aborted {
    my ($result, $line, $pattern) = @_;
    is $result->{status}, 2, 'the run is aborted';
    return like $result->{err}, qr/error: s[.]sql:$line: client \d+ .*$pattern/,
      "line $line is blamed";
}

1;

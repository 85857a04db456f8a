package PQBatch::Cli;

# Runs pqbatch and psql on files, each in a database of its own, and compares what they leave.

use strict;
use warnings;

use File::Temp qw(tempdir);
use Test::More;

use PQBatch::Build   qw(build_path);
use PQBatch::Command qw(finish_command must_run run_command start_command write_file);

# The cluster gets the databases "ours" and "theirs".
sub new {
    my ( $class, $cluster ) = @_;
    $cluster->sql("CREATE DATABASE $_") for qw(ours theirs);
    return bless { cluster => $cluster, dir => tempdir( CLEANUP => 1 ) }, $class;
}

sub dir { my ($self) = @_; return $self->{dir} }

sub dsn {
    my ( $self, $database ) = @_;
    return $self->{cluster}->dsn . ' dbname=' . ( $database // 'ours' );
}

# The path of one of the server's programs.
sub tool {
    my ( $self, $name ) = @_;
    return $self->{cluster}->bindir . "/$name";
}

sub program { return build_path('cli/pqbatch') }

sub sql {
    my ( $self, $sql, $database ) = @_;
    return must_run( [ $self->tool('psql'), '-XqAt', '-d', $self->dsn($database), '-c', $sql ] ) =~
      s/\n\z//r;
}

sub wipe {
    my ( $self, $database ) = @_;
    return $self->sql( 'DROP SCHEMA public CASCADE; CREATE SCHEMA public', $database );
}

sub dump_of {
    my ( $self, $database ) = @_;
    return must_run( [ $self->tool('pg_dump'), '-d', $self->dsn($database) ] ) =~
      s/^\\(?:un)?restrict .*//mgr;
}

# Starts pqbatch on "ours". The options are those of start_command.
sub start {
    my ( $self, $arguments, %option ) = @_;
    return start_command( [ program(), '-d', $self->dsn, @{$arguments} ], dir => $self->dir, %option );
}

# Runs pqbatch on the text, as the file a.sql, in the database as it is.
sub run {
    my ( $self, $text, @arguments ) = @_;
    write_file( "$self->{dir}/a.sql", $text );
    return finish_command( $self->start( [ qw(-f a.sql), @arguments ] ) );
}

# Runs both programs from an empty schema. The exit codes, rows and dumps must be equal. Returns
# the result of pqbatch.
sub same_as_psql {
    my ( $self, $title, $text, @arguments ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    $self->wipe($_) for qw(ours theirs);
    my $ours   = $self->run( $text, @arguments );
    my @psql   = grep { $_ ne '--keep-going' } @arguments;
    my $theirs = run_command(
        [
            $self->tool('psql'), '-XqAt', '-d', $self->dsn('theirs'),
            qw(-f a.sql),        @psql,   @psql == @arguments ? qw(-v ON_ERROR_STOP=1) : ()
        ],
        dir => $self->dir
    );
    is_deeply( [ $ours->{status}, map { split /\r?\n/ } $ours->{out}, $self->dump_of('ours') ],
        [ $theirs->{status}, map { split /\r?\n/ } $theirs->{out}, $self->dump_of('theirs') ], $title )
      or diag( $ours->{err} );
    return $ours;
}

1;

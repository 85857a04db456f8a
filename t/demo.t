# scripts/demo: its counts, its errors, and its clean-up.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use File::Temp qw(tempdir);
use Test::More;
use Time::HiRes qw(sleep);

use PQBatch::Build qw(build_path server_bindir source_path);
use PQBatch::Cluster;
use PQBatch::Command qw(finish_command read_file run_command start_command write_file);

my $scratch = tempdir('demo test XXXXXX', TMPDIR => 1, CLEANUP => 1);
my $demo    = source_path('scripts/demo');

# With a build directory given, the demo installs and builds nothing.
my %options = (
    dir => $scratch,
    env => { PQB_BUILD_DIR => build_path(q{.}), PQB_TEST_BINDIR => server_bindir() }
);

sub server_dir {
    my ($messages) = @_;
    my ($dir)      = $messages =~ m{(/tmp/pqbatch-server-\w+)};
    return $dir;
}

sub check_gone {
    my ($dir) = @_;
    ok(defined $dir && !-e $dir, 'the server\'s folder is gone');
    my @users = grep { (readlink "$_/cwd" // q{}) =~ /^\Q$dir/ } glob '/proc/[0-9]*';
    is_deeply(\@users, [], 'and so are its processes');
    return;
}

subtest 'with no arguments' => sub {
    my $result = run_command([$demo], %options);
    is($result->{status}, 0, 'it succeeds') or diag($result->{err});
    like($result->{out}, qr{^  $_ +[1-9]\d* words/s}m, "a rate for: $_")
      for 'one at a time', 'batched', 'merged', '64 threads';
    like($result->{out}, qr/tables are equal.*\n +\d+  the$/m, 'the commonest word');
    like($result->{out}, qr/^  pqbatch: 50001 statements ran/m,     'and a file of inserts');
    check_gone(server_dir($result->{err}));
};

my $cluster = PQBatch::Cluster->new;

sub count_words {
    my ($text) = @_;
    write_file("$scratch/a text", $text);
    return run_command([ $demo, '--dsn', $cluster->dsn('tls'), 'a text' ], %options);
}

subtest 'on a given server' => sub {
    $cluster->sql('CREATE TABLE batched AS SELECT 1');
    my $out = count_words("Żółw, żółw; ŻÓŁW\r\n“the”\tTHE caf_s " x 700 . 'end')->{out};
    like($out, qr/: 4901 words/, 'every word is counted');
    is(join(q{,}, $out =~ /^ +(\d+  \S+)$/mg),
        '2100  żółw,1400  the,700  caf,700  s,1  end', 'whatever lies between them');
    for my $word ("re\xcc\x81sume\xcc\x81", 'हिन्दी', "می\xe2\x80\x8cروم") {
        like(count_words("\xef\xbb\xbf$word, $word")->{out}, qr/^ +2  \Q$word\E$/m, 'marks stay');
    }
    is(count_words('x' x 50_000)->{status}, 0, 'an endless word is split');
    is($cluster->sql(q{SELECT relname FROM pg_stat_user_tables WHERE schemaname = 'public'}),
        'batched', 'no table is left');
    is($cluster->sql('TABLE batched'), '1', 'and none is changed');
};

subtest 'bad input' => sub {
    like(count_words(" 123\n")->{err}, qr/has no words/, 'a text with no words');
    like(count_words($_)->{err}, qr/not in UTF-8/, 'a text in another encoding')
      for "caf\xe9s", "caf\xe9", "\xff\xfea\0", "a\0b\0";
    write_file("$scratch/word", 'word');
    for my $case (
        [ ['absent'],      qr/cannot read the file absent/ ],
        [ [q{.}],          qr/cannot read the file/ ],
        [ ['--dsn'],       qr/needs a connection string/ ],
        [ ['--fast'],      qr/unknown option --fast/ ],
        [ [qw(word word)], qr/one file at most/ ],
        [ [ '--dsn=' . $cluster->dsn . ' dbname=absent', 'word' ], qr/cannot connect.*"absent"/ ],
      )
    {
        my ($arguments, $complaint) = @{$case};
        my $result = run_command([ $demo, @{$arguments} ], %options);
        isnt($result->{status}, 0, "fails: $complaint");
        like($result->{err}, $complaint, 'and says why');
    }
};

sub await_output {
    my ($file, $pattern) = @_;
    for (1 .. 3000) {
        return 1 if read_file('/dev/fd/' . fileno $file) =~ $pattern;
        sleep 0.01;
    }
    return 0;
}

# Ctrl-C signals the whole process group, and kill signals the script alone.
write_file("$scratch/long", 'many words ' x 1_000_000);
for my $case (
    [ 'Ctrl-C while it counts',         '-INT', 130, out => qr/words/ ],
    [ 'Ctrl-C while the server starts', '-INT', 130, err => qr/pqbatch-server/ ],
    [ 'a kill while it counts',         'TERM', 143, out => qr/words/ ],
  )
{
    my ($title, $signal, $status, $stream, $sign) = @{$case};
    subtest $title => sub {
        local $SIG{INT} = 'DEFAULT';
        my $job = start_command([ $demo, 'long' ], %options, own_group => 1);
        ok(await_output($job->{$stream}, $sign), 'it got that far');
        kill $signal, $job->{pid};
        my $result = finish_command($job, 30);
        is($result->{status}, $status, 'it stops');
        check_gone(server_dir($result->{err}));
    };
}

done_testing();

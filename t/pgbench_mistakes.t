# Mistakes in scripts and options that pgbench-batch refuses before it connects.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Build   qw(source_path);
use PQBatch::Command qw(read_file);
use PQBatch::Pgbench qw(built_versions each_version);

# In the scripts a slash stands for a line's end.
my @SCRIPTS = (
    [ '\beginbatch/SELECT 1;/\beginbatch/\endbatch/\endbatch', 3, 'cannot be nested' ],
    [ 'SELECT 1;//\beginbatch/SELECT 2;',                      3, 'without matching \endbatch' ],
    [ '\beginbatch/\endbatch/-- again/\endbatch',              4, 'without matching \beginbatch' ],
    [ q{SELECT 'a/b';/\beginbatch merge fast/\endbatch},       3, 'merge or independent (fast)' ],
    [ '\beginbatch/\endbatch merge',                           2, 'unexpected argument (merge)' ],
    [ '\set a 1 + \/2/\beginbatch/\startpipeline/\endbatch',   4, 'pipeline cannot be used' ],
    [ '\beginbatch/\endpipeline/\endbatch',                    2, 'pipeline cannot be used' ],
    [ '\startpipeline/\beginbatch/\endbatch/\endpipeline',     2, 'inside a pipeline' ],
    [ '\if 1/\beginbatch/\else/\endbatch/\endif',              4, 'without matching \beginbatch' ],
    [ '\if 1/\beginbatch/\else/\beginbatch/\endif',            4, 'without matching \endbatch' ],
    [ 'SELECT 1 AS a \gset/\beginbatches',                     2, 'invalid command' ],
);

my @OPTIONS = (
    [ ['--batch=fast'],                          'invalid argument "fast" for --batch' ],
    [ ['--batch-passes=0'],                      '--batch-passes must be in range' ],
    [ ['--pool=0'],                              '--pool must be in range' ],
    [ [ '--pool=2', '-C' ],                      '--pool cannot be combined with -C' ],
    [ [ '--batch', '-i' ],                       'cannot be used in initialization' ],
    [ ['--batch-option=size=1'],                 'unknown batch option "size"' ],
    [ ['--batch-option=cache_size'],             'invalid value "" for batch option cache_size' ],
    [ ['--batch-option=cache_size=1kB'],         'invalid value "1kB"' ],
    [ ['--batch-option=merge_chunk=1'],          'at least 2' ],
    [ ['--batch-option=send_buffer_min=-1'],     'invalid value "-1"' ],
    [ ['--batch-option=pooler=maybe'],           'expected detect, no or yes' ],
    [ ['--batch-option=pooler=checked'],         'expected detect, no or yes' ],
    [ ['--batch-option=block=maybe'],            'expected detect, no, yes or checked' ],
    [ [ '--batch-option=cache_size=' . '9' x 20 ], 'invalid value' ],
);

sub is_refused {
    my ($result, $pattern, $name) = @_;
    is $result->{status}, 1, "$name is refused";
    return like $result->{err}, $pattern, 'with its reason';
}

sub scripts {
    my ($pgbench) = @_;
    for my $case (@SCRIPTS) {
        my ($script, $line, $reason) = @{$case};
        for my $end ("\n", "\r\n", "\r") {
            is_refused $pgbench->script($script =~ s{/}{$end}gr),
              qr/error: s[.]sql:$line: .*\Q$reason/, $script;
        }
    }
    is_refused $pgbench->script("SELECT 1;\n$_", '--pool=2'), qr/s[.]sql:2: .*only batches/, $_
      for 'VACUUM;', "\\startpipeline\n\\endpipeline";
    is_refused $pgbench->script("\xFF\xFES\0E\0"), qr/s[.]sql:1: .*UTF-16/, 'UTF-16';
    return;
}

sub options {
    my ($pgbench) = @_;
    is_refused $pgbench->run(@{ $_->[0] }), qr/\Q$_->[1]/, "@{ $_->[0] }" for @OPTIONS;
    like $pgbench->run('--help')->{out}, qr/^  --batch\[=merge.*\n  --batch-passes=.*\n  --batch-option=/m, 'help';
    return;
}

sub every_library_option_has_a_name {
    my ($pgbench) = @_;
    my $header = read_file(source_path('include/pqbatch.h'));
    is_deeply [ sort $pgbench->run('--batch-option=list')->{out} =~ /^(\w+)/mg ],
      [ sort map { lc } $header =~ /^ +PQB_OPT_(\w+) =/mg ], 'the list matches the header';
    return;
}

each_version(
    [ built_versions() ], undef,
    scripts                         => \&scripts,
    options                         => \&options,
    every_library_option_has_a_name => \&every_library_option_has_a_name,
);
done_testing();

# What \beginbatch and --batch do with a script, judged by the data that it leaves.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;

use PQBatch::Cluster;
use PQBatch::Pgbench qw(built_versions each_version figure is_aborted is_success);

my @versions = built_versions();
my $cluster  = PQBatch::Cluster->new;
my @MODES    = qw(-Msimple -Mextended -Mprepared);

$cluster->sql(<<'SQL');
CREATE TABLE t (n serial, a int UNIQUE);
CREATE TABLE late (a int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE VIEW seven AS SELECT 7 AS x;
SQL

# Empties the table, and returns what it held, in the order of insertion.
sub stored {
    return $cluster->sql(
        q{WITH d AS (DELETE FROM t RETURNING *) SELECT string_agg(a::text, ' ' ORDER BY n) FROM d});
}

sub leaves {
    my ($result, $rows, $batches, $name) = @_;
    is_success $result, $name;
    is stored(),                             $rows,    'the rows';
    is figure($result, 'number of batches'), $batches, 'the batches';
    return;
}

sub meta_commands {
    my ($pgbench) = @_;
    my $script = <<'SCRIPT';
\beginbatch
\set v 1
INSERT INTO t (a) VALUES (:v);
\set v :v + 1
\if :v = 1
  INSERT INTO t (a) VALUES (-1);
\elif :v = 2
  INSERT INTO t (a) VALUES (:v) RETURNING a * 10 AS tens \gset
\else
  INSERT INTO t (a) VALUES (-2);
\endif
SELECT g FROM generate_series(28, 30) g \aset last_
SELECT 0 AS v WHERE false \aset none_
SELECT 0 AS later \gset
\set later 40
INSERT INTO t (a) VALUES (:later);
\endbatch
INSERT INTO t (a) VALUES (:tens), (:last_g), (:later + 1);
\beginbatch
\endbatch
SCRIPT
    leaves $pgbench->script($script, $_), '1 2 40 20 30 41', 1, $_ for @MODES;

    my %saved = (
        'CRLF'             => $script =~ s/\n/\r\n/gr,
        'CR'               => $script =~ s/\n/\r/gr,
        'upper case'       => $script =~ s/(\\\w+)/\U$1/gr,
        'blank lines'      => $script =~ s/\n/ \t\n\n/gr,
        'no final newline' => $script =~ s/\n\z//r,
        'byte order mark'  => "\xEF\xBB\xBF$script",
    );
    leaves $pgbench->script($saved{$_}), '1 2 40 20 30 41', 1, $_ for sort keys %saved;
    return;
}

sub joined_statements {
    my ($pgbench) = @_;
    my $result = $pgbench->script(<<'SCRIPT');
\beginbatch
SELECT 1 AS a, ';' AS q \; SELECT 2 AS b /* ; */, $x$;$x$ AS r, E'\';' AS s \aset
SELECT 3 AS a \; SELECT 4 AS c \gset
\endbatch
INSERT INTO t (a) VALUES (:a), (:b), (:c);
SCRIPT
    leaves $result, '1 2 4', 1, '\aset keeps every result, and \gset the last';
    is figure($result, 'statements per batch'), 4, 'each part is a statement';
    is_aborted $pgbench->script("\nSELECT 1 \\;\n\nSELECT 1/0;\n", '--batch'), 4, 'by zero';
    return;
}

sub conditional_batch {
    my ($pgbench) = @_;
    my $script = <<'SCRIPT';
\if :begin
  \beginbatch
\endif
INSERT INTO t (a) VALUES (1);
\if :end
  \endbatch
\endif
SCRIPT
    leaves $pgbench->script($script, qw(-Dbegin=1 -Dend=1)), '1', 1,     'with the batch';
    leaves $pgbench->script($script, qw(-Dbegin=0 -Dend=0)), '1', undef, 'without it';
    is_aborted $pgbench->script($script, qw(-Dbegin=1 -Dend=0)), 2, 'without matching .endbatch';
    is stored(), q{}, 'an unclosed batch sends nothing';
    is_aborted $pgbench->script($script, qw(-Dbegin=0 -Dend=1)), 6, 'without matching .beginbatch';
    is stored(), '1', 'the statement before it ran alone';
    return;
}

sub result_used_early {
    my ($pgbench) = @_;
    my $early     = 'variable "x" is used before the batch ends, but the result of line 3';
    my $run       = sub {
        my ($query, $use, @arguments) = @_;
        return $pgbench->script(
            "\\beginbatch\nINSERT INTO t (a) VALUES (1);\n$query \\gset\n$use\n\\endbatch\n",
            @arguments);
    };
    is_aborted $run->('SELECT 7 AS x', 'SELECT :x;', '-Msimple'), 4, $early;
    for my $use ('\set y abs(:x)', "\\if :x\n\\endif", '\sleep :x us', '\shell true :x') {
        is_aborted $run->('SELECT 7 AS x', $use, '-Dx=0'), 4, $early;
    }
    for my $query (
        'SELECT 1 AS w, s.X FROM seven s',
        'WITH w AS (SELECT 1 AS y) SELECT (y), y AS "x" FROM w',
        'UPDATE t SET a = 2 RETURNING a AS x',
      )
    {
        is_aborted $run->($query, 'SELECT :x;', '-Dx=0'), 4, $early;
    }
    is_aborted $run->('SELECT * FROM seven', 'SELECT :x;'), 4, $early;
    is stored(), q{}, 'none of these was sent';

    is_aborted $run->('SELECT * FROM seven', 'SELECT :x;', '-Dx=0'), 4, $early;
    is stored(), '1', 'a name that only the server knows is caught afterwards';
    leaves $run->('SELECT * FROM seven', q{SELECT :y, 'HH24:MI';}, '-Dy=0'), '1', 1,
      'other variables are free';
    leaves $run->('SELECT count(x) FROM seven WHERE x = :x', 'SELECT :x;', '-Dx=7'), '1', 1,
      'a name elsewhere in the query is no result';
    return;
}

sub failures {
    my ($pgbench) = @_;
    my $around = sub {
        return "\\beginbatch\nINSERT INTO t (a)\n  VALUES (1);\n-- note\n\n$_[0]\nSELECT 2;\n"
          . "\\endbatch\n";
    };
    is_aborted $pgbench->script($around->('SELECT 1/0;'), $_), 6, 'command 2: .*by zero' for @MODES;
    is_aborted $pgbench->script($around->("/* a\nb */ SELEC;")),               7, 'syntax error';
    is_aborted $pgbench->script($around->('COPY t FROM STDIN;')),              6, 'COPY';
    is_aborted $pgbench->script($around->('INSERT INTO late VALUES (1), (1);')), 8, 'duplicate key';
    is_aborted $pgbench->script($around->('SELECT pg_terminate_backend(pg_backend_pid());')),
      '[68]', 'connection';
    is stored(), q{}, 'a failed batch keeps nothing';

    is_aborted $pgbench->script($around->('SELECT 1 AS a WHERE false \gset')), 6, 'one row, got 0';
    is stored(), '1', 'the rows of a \gset are counted after the commit';
    return;
}

sub inside_a_transaction {
    my ($pgbench) = @_;
    my $batch = "\\beginbatch\nINSERT INTO t (a) VALUES (%d);\n\\endbatch\n";
    my $script = sprintf "BEGIN;\n${batch}ROLLBACK;\nBEGIN;\n${batch}END;\n", 1, 2;
    leaves $pgbench->script($script, $_), '2', 2, $_ for @MODES;
    leaves $pgbench->script(<<'SCRIPT', $_), '1', 1, "serializable, $_" for @MODES;
\beginbatch
BEGIN ISOLATION LEVEL SERIALIZABLE;
INSERT INTO t (a) SELECT 1 WHERE current_setting('transaction_isolation') = 'serializable';
END;
\endbatch
SCRIPT
    return;
}

sub independent {
    my ($pgbench) = @_;
    my $script = join q{}, "\\beginbatch %s\n",
      (map { "\\set v $_\nINSERT INTO t (a) VALUES (:v);\n" } 1, 1, 2, 2, 3), "\\endbatch\n";
    for my $words ('independent', 'Independent MERGE') {
        for my $mode (@MODES) {
            my $result = $pgbench->script(sprintf($script, $words), $mode);
            is_aborted $result, $_, 'duplicate key' for 5, 9;
            is stored(), '1 2 3', "$words $mode keeps the other statements";
        }
    }
    leaves $pgbench->script("\\beginbatch independent\nINSERT INTO t (a) VALUES (1);\n\\endbatch"),
      '1', 1, 'with no failure';
    return;
}

sub merge {
    my ($pgbench) = @_;
    my $inserts = join q{}, map { "\\set v $_\nINSERT INTO t (a) VALUES (:v);\n" } 1 .. 20;
    my $lookups = join q{}, map { "\\set v $_\nSELECT a FROM t WHERE a = :v \\gset v$_\n" } 1 .. 20;
    my $script  = "\\beginbatch merge\n$inserts\\endbatch\n\\beginbatch merge\n$lookups\\endbatch\n"
      . "INSERT INTO t (a) VALUES (100 * :v3a + :v20a);\n";
    my $forced = '--batch-option=merge_least=16';
    for my $mode (@MODES) {
        my $result = $pgbench->script($script, $mode, $forced);
        leaves $result, "@{[ 1 .. 20 ]} 320", 2, $mode;
        is figure($result, 'number of statements merged'), 40, 'the merged statements';
    }
    for my $flag ([ '--batch=merge' => '20 (100.000%)' ], [ '--batch' => '0 (0.000%)' ]) {
        my $result = $pgbench->script($inserts, '-Mprepared', $forced, $flag->[0]);
        leaves $result, "@{[ 1 .. 20 ]}", 1, $flag->[0];
        like $result->{out}, qr/^number of statements merged: \Q$flag->[1]\E$/m, 'the share';
    }
    is_aborted $pgbench->script($inserts =~ s/v 12$/v 2/mr, qw(-Mprepared --batch=merge), $forced),
      24, 'duplicate key';
    is stored(), q{}, 'a failed merged batch keeps nothing';
    return;
}

sub result_passed_on {
    my ($pgbench) = @_;
    my $script = <<'SCRIPT';
\beginbatch
INSERT INTO t (a) SELECT count(*) + 1 FROM t RETURNING 0 AS b, a \gset new_
INSERT INTO t (a) VALUES (:new_a + 1);
\endbatch
SCRIPT
    leaves $pgbench->script($script, '-t3', $_), '1 2 3 4 5 6', 3, $_ for qw(-Mextended -Mprepared);
    is_aborted $pgbench->script($script =~ s/FROM t/FROM t HAVING false/r, '-Mprepared'), 3, 'no row';
    return;
}

sub automatic_batches {
    my ($pgbench) = @_;
    my @cases = (
        [ "\\set x 2",                                                       1 ],
        [ "SELECT 9 AS y \\gset\n\\set x 2",                                 1 ],
        [ "SELECT 9 AS x \\gset\n\\set x 2",                                 1 ],
        [ "SELECT 2 AS x \\gset",                                            1 ],
        [ "SELECT 9 AS x, 8 AS y, 2 AS x \\gset",                            1 ],
        [ "SELECT 2 AS x \\aset",                                            2 ],
        [ "SELECT 9 AS x \\gset\nSELECT * FROM (SELECT 2 AS x) s \\gset",    2 ],
        [ "\\set x 9\nSELECT * FROM (SELECT 2 AS x) s \\gset",               2 ],
        [ "SELECT count(*) FROM t \\gset t_\n\\set x :t_count + 1",          2 ],
        [ "SELECT 1 AS y \\gset\n\\if 0\n\\elif :y\n\\set x 2\n\\endif",     2 ],
        [ "SELECT 1 AS y \\gset\n\\if 1\n\\set x 2\n\\elif :y\n\\endif",     1 ],
        [ "\\set x 2\n\\sleep 1 us",                                         2 ],
        [ "\\setshell x echo 2",                                             2 ],
        [ "\\set x 2\nVACUUM t;",                                            2 ],
        [ "\\set x 2\n\\beginbatch\nSELECT 1;\n\\endbatch",                  3 ],
        [ "\\set x 2\n\\startpipeline\nSELECT 1;\nSELECT 2;\n\\endpipeline", 2 ],
    );
    for my $case (@cases) {
        my ($middle, $batches) = @{$case};
        my $script = "INSERT INTO t (a) VALUES (1);\n$middle\nINSERT INTO t (a) VALUES (:x);\n";
        leaves $pgbench->script($script, qw(--batch -Mprepared)), '1 2', $batches,
          $middle =~ tr/\n/ /r;
    }
    is_aborted $pgbench->script("INSERT INTO t (a) VALUES (1);\nSELECT 1/0;\nSELECT 1;", '--batch'),
      2, 'by zero';
    is stored(), q{}, 'a failed batch keeps nothing';
    return;
}

sub each_transaction_sees_its_own_results {
    my ($pgbench) = @_;
    my $script = <<'SCRIPT';
BEGIN;
SELECT coalesce(max(a), 0) + 1 AS next FROM t \gset
INSERT INTO t (a) VALUES (:next);
END;
SCRIPT
    leaves $pgbench->script($script, qw(--batch -t4), $_), '1 2 3 4', /simple/ ? 8 : 4, $_ for @MODES;
    return;
}

sub preparing {
    my ($pgbench) = @_;
    my $script =
      "SELECT 1;\nINSERT INTO t (a) SELECT 1 FROM pg_prepared_statements ON CONFLICT DO NOTHING;";
    my @cases = (
        [ q{}, '-Msimple' ],
        [ q{}, '-Mextended' ],
        [ '1', '-Mprepared' ],
        [ q{}, qw(-Mprepared --batch-option cache_size=0) ],
        [ q{}, qw(-Mprepared --batch-option Pooler=YES --batch-option cancel-grace-ms=9) ],
    );
    for my $case (@cases) {
        my ($prepares, @arguments) = @{$case};
        leaves $pgbench->script($script, qw(--batch -t3), @arguments), $prepares, 3, "@arguments";
    }
    return;
}

each_version(
    \@versions, $cluster,
    meta_commands                         => \&meta_commands,
    joined_statements                     => \&joined_statements,
    conditional_batch                     => \&conditional_batch,
    result_used_early                     => \&result_used_early,
    result_passed_on                      => \&result_passed_on,
    failures                              => \&failures,
    inside_a_transaction                  => \&inside_a_transaction,
    independent                           => \&independent,
    merge                                 => \&merge,
    automatic_batches                     => \&automatic_batches,
    each_transaction_sees_its_own_results => \&each_transaction_sees_its_own_results,
    preparing                             => \&preparing,
);
done_testing();

/* By default a statement merges only where a plan that cannot see its values is good enough. */
#include "thrift.h"

static const char table[] =
    "CREATE TABLE t (id int PRIMARY KEY, owner int, status text, name text, at int)"
    " WITH (autovacuum_enabled = off);"
    "INSERT INTO t SELECT g, g / 4, CASE g % 500 WHEN 0 THEN 'new' ELSE 'done' END, md5(g::text), g"
    " FROM generate_series(1, 20000) g;"
    "CREATE INDEX ON t (owner); CREATE INDEX ON t (at) WHERE status = 'new';"
    "CREATE INDEX ON t (name text_pattern_ops); ANALYZE t";
static const char by_owner[] = "SELECT name FROM t WHERE owner = $1";

SCENARIO(values_that_choose_the_plan_keep_it)
{
    static const struct {
        const char *sql;
        const char *values;
    } cases[] = {
        {"SELECT id FROM t WHERE status = $1 AND at > $2 ORDER BY at LIMIT 1", "'new', g"},
        {"SELECT id FROM t WHERE status = $1 AND name LIKE $2",
         "'done', left(md5(g::text), 6) || '%'"},
        {"UPDATE t SET at = 0 WHERE kind = $1 AND status = $2", "1, 'new'"},
    };

    observe(table);
    observe("ALTER TABLE t ADD kind int DEFAULT 1; CREATE INDEX ON t (kind); ANALYZE t");
    thrift t = thrift_open(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].sql);
        thrift_send(&t, cases[i].sql, cases[i].values, 600);
        CHECK_INT(t.merged, 0);
        CHECK_CONTAINS(thrift_reason(&t), "may depend on its values");
        thrift_send(&t, cases[i].sql, cases[i].values, 30);
        CHECK_INT(t.waits, 1);
        CHECK_CONTAINS(thrift_reason(&t), "may depend on its values");
    }
    thrift_close(&t);
}

SCENARIO(a_statement_with_a_generic_plan_merges_after_its_trial)
{
    observe(table);
    for (int independent = 0; independent < 2; independent++) {
        thrift t = thrift_open(independent ? PQB_INDEPENDENT : 0);
        thrift_send(&t, by_owner, "g", 600);
        check_merged(t.session.batch, "how the server plans it");
        CHECK_RANGE(t.merged, independent ? 584 : 592, 592);
        CHECK_INT(pqb_affected(t.session.batch, 599), 4);
        thrift_send(&t, by_owner, "g", 50);
        CHECK_INT(t.merged, 50);
        thrift_close(&t);
    }
}

SCENARIO(with_nothing_prepared_only_unique_keys_merge)
{
    observe(table);
    thrift t = thrift_open(PQB_NO_PREPARE);
    thrift_send(&t, by_owner, "g", 600);
    CHECK_INT(t.merged, 0);
    thrift_send(&t, "SELECT name FROM t WHERE id = $1 AND name LIKE $2", "g, '%'", 600);
    CHECK_INT(t.merged, 600);
    thrift_close(&t);
}

static const char scans[] = "SELECT pg_stat_get_xact_numscans('t'::regclass)";

/* Once nearly all rows have one owner, a generic plan reads the whole table for each statement. */
SCENARIO(new_statistics_stop_the_merging_before_any_work)
{
    observe(table);
    thrift t = thrift_open(0);
    thrift_send(&t, by_owner, "g", 600);
    CHECK_INT(t.merged, 592);
    observe("UPDATE t SET owner = 0");
    observe("VACUUM FULL ANALYZE t");
    observe("INSERT INTO t (id, owner) VALUES (0, 0); ANALYZE t");

    test_query(t.session.pg, "BEGIN");
    const char *const before = test_query(t.session.pg, scans);
    thrift_send(&t, by_owner, "g", 50);
    CHECK_INT(t.merged, 0);
    CHECK_STR(test_query(t.session.pg, scans), before);
    test_query(t.session.pg, "COMMIT");
    thrift_send(&t, by_owner, "g", 600);
    CHECK_CONTAINS(thrift_reason(&t), "may depend on its values");
    thrift_close(&t);
}

SCENARIO(new_statistics_that_keep_the_plan_cost_one_trial)
{
    observe(table);
    thrift t = thrift_open(0);
    thrift_send(&t, by_owner, "g", 600);
    observe("INSERT INTO t (id) VALUES (0); ANALYZE t");
    thrift_send(&t, by_owner, "g", 600);
    CHECK_INT(t.resends, 1);
    thrift_send(&t, by_owner, "g", 600);
    CHECK_INT(t.merged, 592);
    thrift_close(&t);
}

/* The server could share such a scan among workers, but not as a part of a merged statement. */
SCENARIO(a_scan_of_a_large_table_does_not_merge)
{
    static const char sql[] = "SELECT count(*) FROM s WHERE n = $1";

    observe("CREATE TABLE s WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 500) n; "
            "ANALYZE s");
    for (int large = 0; large < 2; large++) {
        thrift t = thrift_open(0);
        if (large)
            test_query(t.session.pg, "SET min_parallel_table_scan_size = '16kB'");
        thrift_send(&t, sql, "g", 600);
        CHECK_INT(t.merged, large ? 0 : 592);
        thrift_close(&t);
    }
}

/* Unmerged, each lookup is planned afresh, and so turns to the index as its partition grows. */
SCENARIO(partitions_that_grow_are_not_scanned)
{
    static const char sql[] = "SELECT n FROM p WHERE id = $1";
    static const char rows_scanned[] = "SELECT pg_stat_get_xact_tuples_returned('part'::regclass)";

    observe("CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id);"
            "CREATE TABLE part PARTITION OF p DEFAULT WITH (autovacuum_enabled = off);"
            "INSERT INTO p VALUES (0); ANALYZE p");
    thrift t = thrift_open(0);
    for (int batch = 0; batch < 7; batch++)
        thrift_send(&t, sql, "g", 600);
    observe("INSERT INTO p SELECT generate_series(1, 5000)");

    test_query(t.session.pg, "BEGIN");
    const char *const before = test_query(t.session.pg, rows_scanned);
    thrift_send(&t, sql, "g", 50);
    CHECK_INT(t.merged, 50);
    CHECK_STR(test_query(t.session.pg, rows_scanned), before);
    thrift_close(&t);
}

SCENARIO(a_join_is_tried_and_rests_on_all_its_tables)
{
    static const char join[] = "SELECT name FROM v WHERE id = $1";

    observe("CREATE TABLE a (id int PRIMARY KEY, b int); CREATE TABLE b (id int PRIMARY KEY, name "
            "text);"
            "INSERT INTO a SELECT g, g FROM generate_series(1, 2000) g; INSERT INTO b TABLE a;"
            "ANALYZE a, b; CREATE VIEW v AS SELECT a.id, name FROM a JOIN b ON b.id = a.b");
    thrift t = thrift_open(0);
    thrift_send(&t, join, "g", 600);
    CHECK_INT(t.merged, 592);
    observe("DELETE FROM b WHERE id > 1000; ANALYZE b");
    thrift_send(&t, join, "g", 600);
    CHECK_CONTAINS(thrift_reason(&t), "attempt failed");
    thrift_close(&t);
}

/* A bad plan costs little, and only once, whether or not anybody has foreseen it. */
#include "thrift.h"

#include <stdlib.h>

/*
 * drag takes 5 ms in a merged statement, for keys from 1000 on, and counts those calls. With a
 * negative key it takes 1 ms however it is sent.
 */
static void create_table(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY, n int) WITH (autovacuum_enabled = off);"
            "INSERT INTO t SELECT g, 0 FROM generate_series(-700, 2000) g; ANALYZE t;"
            "CREATE SEQUENCE drags; CREATE FUNCTION drag(k int) RETURNS int IMMUTABLE"
            " LANGUAGE plpgsql AS $$ BEGIN"
            " IF k < 0 THEN PERFORM pg_sleep(0.001); END IF;"
            " IF k >= 1000 AND strpos(current_query(), 'pqb:') > 0 THEN"
            " PERFORM nextval('drags'), pg_sleep(0.005); END IF; RETURN 1; END $$");
}

static long drags(void)
{
    return strtol(observe("SELECT last_value FROM drags"), NULL, 10);
}

static const char *const dragging[] = {"UPDATE t SET n = n + drag(id) WHERE id = $1",
                                       "SELECT drag(id) FROM t WHERE id = $1"};

/* With the allowance that a user has. */
static thrift open_timed(unsigned flags)
{
    const thrift t = thrift_open(flags);

    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_ALLOWANCE_MS, 40));
    return t;
}

/* A busy machine can make any chunk too slow, and so pause the merging for a while. */
static void send_until_merged(thrift *t, const char *sql, const char *values, int count)
{
    do
        thrift_send(t, sql, values, count);
    while (t->merged < count);
}

SCENARIO(a_bad_plan_is_stopped_and_left_alone)
{
    int stalls = 0;

    create_table();
    for (size_t i = 0; i < 4 * COUNT_OF(dragging); i++) {
        const char *const sql = dragging[i / 4];
        const bool is_warm = i & 1;
        test_context("%s, warm %d, independent %d", sql, is_warm, (i & 2) != 0);
        observe("UPDATE t SET n = 0; ALTER SEQUENCE drags RESTART");
        thrift t = open_timed(i & 2 ? PQB_INDEPENDENT : 0);
        if (is_warm)
            send_until_merged(&t, sql, "g", 700);

        thrift_send(&t, sql, "1000 + g", 700);
        /* If the machine stalled during the sample, the plan was not bad beside that. */
        if (t.resends == 0 && stalls++ < 2) {
            thrift_close(&t);
            i--;
            continue;
        }
        CHECK_RANGE(t.resends, 1, 2);
        CHECK_RANGE(drags(), 1, 200);
        CHECK_SEEN("SELECT sum(n) FROM t WHERE id > 1000", i < 4 ? "700" : "0");
        thrift_send(&t, sql, "1000 + g", 100);
        CHECK_INT(t.resends + t.merged, 0);
        CHECK_CONTAINS(thrift_reason(&t), "longer than by itself");
        thrift_close(&t);
    }
}

/* Each chunk alone would be within its limit. */
SCENARIO(short_chunks_share_one_limit)
{
    create_table();
    thrift t = open_timed(0);
    send_until_merged(&t, dragging[0], "g", 700);
    for (int run = 0; run < 50; run++) {
        thrift_add(&t, dragging[0], "CASE WHEN g <= 4 THEN 1000 + g ELSE g END", 30);
        pqb_add(t.session.batch, "SELECT 1");
    }
    thrift_run(&t);
    CHECK_INT(t.resends, 1);
    CHECK_RANGE(drags(), 1, 100);
    thrift_close(&t);
}

SCENARIO(a_plan_that_is_a_little_worse_is_left_alone)
{
    create_table();
    thrift t = open_timed(0);
    send_until_merged(&t, dragging[1], "g", 700);
    for (int batch = 0; batch < 200 && t.merged > 0; batch++)
        thrift_send(&t, dragging[1], "CASE WHEN g <= 3 THEN 1000 + g ELSE g END", 300);
    thrift_send(&t, dragging[1], "g", 100);
    CHECK_CONTAINS(thrift_reason(&t), "longer than by itself");
    thrift_close(&t);
}

SCENARIO(merging_comes_back_after_a_pause)
{
    create_table();
    thrift t = open_timed(0);
    thrift_send(&t, dragging[1], "1000 + g", 700);
    CHECK_INT(t.merged, 0);
    send_until_merged(&t, dragging[1], "g", 1000);
    thrift_close(&t);
}

SCENARIO(a_larger_allowance_lets_a_slow_chunk_finish)
{
    create_table();
    thrift t = thrift_open(0);
    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_ALLOWANCE_MS, 60000));
    thrift_send(&t, dragging[0], "g", 1000);
    for (int batch = 0; batch < 2; batch++) {
        thrift_send(&t, dragging[0], "1000 + g", 40);
        CHECK_INT(t.merged, 40);
    }
    CHECK_RANGE(drags(), 80, 100);
    thrift_close(&t);
}

SCENARIO(a_lookup_by_a_range_is_tried_only_after_a_while)
{
    static const char sql[] = "SELECT id FROM u WHERE k = $1 AND id > $2";

    create_table();
    observe("CREATE TABLE u AS SELECT id AS k, id FROM t; CREATE INDEX ON u (k); ANALYZE u");
    thrift t = thrift_open(0);
    thrift_send(&t, sql, "g, 0", 600);
    CHECK_INT(t.merged, 0);
    thrift_send(&t, "SELECT id FROM u WHERE k = $1", "g", 600);
    CHECK_STR(thrift_reason(&t), "");
    send_until_merged(&t, sql, "g % 900, 0", 3000);
    thrift_close(&t);
}

SCENARIO(an_insert_is_not_timed)
{
    create_table();
    thrift t = open_timed(0);
    thrift_send(&t, "INSERT INTO t VALUES ($1, drag($2))",
                "5000 + g, CASE WHEN g <= 20 THEN 1000 END", 700);
    CHECK_INT(t.merged, 700);
    CHECK_INT(drags(), 20);
    thrift_close(&t);
}

SCENARIO(the_callers_settings_come_back)
{
    static const char settings[] = "SELECT concat_ws(' ', current_setting('lock_timeout'), "
                                   "current_setting('statement_timeout'),"
                                   " current_setting('enable_seqscan'), current_setting('jit'))";

    create_table();
    for (int independent = 0; independent < 2; independent++) {
        thrift t = open_timed(independent ? PQB_INDEPENDENT : 0);
        test_query(t.session.pg, "SET lock_timeout = '3min'; SET jit = on;"
                                 "BEGIN; SET LOCAL statement_timeout = '2h'");
        send_until_merged(&t, dragging[0], "g", 700);
        CHECK_STR(test_query(t.session.pg, settings), "3min 2h on on");
        test_query(t.session.pg, "COMMIT");
        CHECK_STR(test_query(t.session.pg, settings), "3min 0 on on");
        thrift_close(&t);
    }
}

/* Each statement takes 1 ms, so their chunk cannot be done in time. */
SCENARIO(a_chunk_that_times_out_goes_again)
{
    static const char *const statements[] = {"SELECT drag(id) FROM t WHERE id = $1",
                                             "UPDATE t SET n = n + drag(id) WHERE id = $1",
                                             "INSERT INTO log VALUES (drag($1))"};

    create_table();
    observe("CREATE TABLE log (n int)");
    for (size_t i = 0; i < 3 * COUNT_OF(statements); i++) {
        test_context("%s, way %zu", statements[i / 3], i % 3);
        test_session s = test_open(PQB_MERGE | (i % 3 == 1 ? PQB_INDEPENDENT : 0));
        add_rows(&s, statements[i / 3], "SELECT g" FORTY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        pqb_batch_clear(s.batch);
        if (i % 3 == 2)
            pqb_add(s.batch, "SET LOCAL statement_timeout = 200");
        else
            test_query(s.pg, "SET statement_timeout = 200");
        add_rows(&s, statements[i / 3], "SELECT -g FROM generate_series(1, 220) g");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(pqb_counter(s.conn, PQB_COUNT_RESENDS) > 0);
        test_close(&s);
    }
    CHECK_SEEN("SELECT sum(n) FROM t WHERE id < 0", "660");
    CHECK_SEEN("SELECT count(*) FROM log", "780");
}

static long measure(test_session *s, const char *counter, const char *sql, const char *values)
{
    test_query(s->pg, "BEGIN");
    const long before = strtol(test_query(s->pg, counter), NULL, 10);
    add_rows(s, sql, values);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    check_merged(s->batch, NULL);
    return strtol(test_query(s->pg, counter), NULL, 10) - before;
}

SCENARIO(every_column_of_a_skewed_key_is_used)
{
    observe("CREATE TABLE t (ord int, line int, n int, PRIMARY KEY (ord, line));"
            "INSERT INTO t SELECT g, 1 FROM generate_series(1, 50000) g;"
            "INSERT INTO t SELECT 0, g FROM generate_series(1, 1000) g; ANALYZE t");
    test_session s = test_open(PQB_MERGE);
    CHECK_RANGE(measure(&s, "SELECT pg_stat_get_xact_tuples_returned('t_pkey'::regclass)",
                        "UPDATE t SET n = 1 WHERE ord = $1 AND line = $2", "SELECT 0, g" FORTY),
                40, 100);
    test_close(&s);
}

SCENARIO(a_key_of_two_columns_finds_its_partition)
{
    observe("CREATE TABLE t (a int, b int, n int, PRIMARY KEY (a, b)) PARTITION BY HASH (a, b);"
            "DO $$BEGIN FOR i IN 0..7 LOOP EXECUTE format('CREATE TABLE t%s PARTITION OF t"
            " FOR VALUES WITH (MODULUS 8, REMAINDER %s)', i, i); END LOOP; END$$;"
            "INSERT INTO t SELECT g, g FROM generate_series(1, 5000) g; ANALYZE t");
    test_session s = test_open(PQB_MERGE);
    CHECK_RANGE(measure(&s, "SELECT sum(idx_scan + seq_scan) FROM pg_stat_xact_user_tables",
                        "UPDATE t SET n = 1 WHERE a = $1 AND b = $2", "SELECT g, g" FORTY),
                40, 100);
    test_close(&s);
}

/* The merged plan was made for an empty partition. A sample, which goes unmerged, may scan. */
SCENARIO(partitions_that_grow_are_not_scanned)
{
    static const char sql[] = "SELECT n FROM p WHERE id = $1";
    static const char rows_scanned[] = "SELECT pg_stat_get_xact_tuples_returned('part'::regclass)";

    observe("CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id);"
            "CREATE TABLE part PARTITION OF p DEFAULT WITH (autovacuum_enabled = off);"
            "INSERT INTO p VALUES (0); ANALYZE p");
    thrift t = open_timed(0);
    for (int batch = 0; batch < 7; batch++)
        send_until_merged(&t, sql, "g", 600);
    observe("INSERT INTO p SELECT generate_series(1, 5000)");

    test_query(t.session.pg, "BEGIN");
    const char *before = NULL;
    do {
        before = test_query(t.session.pg, rows_scanned);
        thrift_send(&t, sql, "g", 50);
    } while (t.merged < 50);
    CHECK_STR(test_query(t.session.pg, rows_scanned), before);
    thrift_close(&t);
}

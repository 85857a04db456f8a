/* A batch that waits for a row holds those before it, and no others, whatever its plan. */
#include "support.h"
#include "system.h"
#include "twin.h"

enum { ROWS = 60 };

/* Each takes a key. */
static const char *const statements[] = {
    "UPDATE t SET n = n + 1 WHERE id = $1",
    "UPDATE t SET n = n + 1 WHERE id = $1 AND kind = 0",
    "INSERT INTO t VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1",
    "DELETE FROM t WHERE id = $1",
};

/* Neither the order of the keys, nor that of the rows on disk. */
static int key_at(int i)
{
    return i * 37 % ROWS;
}

static void create_table(bool partitioned)
{
    observe(test_format("SET client_min_messages = warning; DROP TABLE IF EXISTS t;"
                        "CREATE TABLE t (id int PRIMARY KEY, n int, kind int DEFAULT 0) %s;"
                        "CREATE INDEX ON t (kind)",
                        partitioned ? "PARTITION BY RANGE (id);"
                                      "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (30);"
                                      "CREATE TABLE high PARTITION OF t DEFAULT"
                                    : ""));
}

static void fill_table(void)
{
    observe(test_format("INSERT INTO t SELECT g, 0 FROM generate_series(0, %d) g", ROWS - 1));
}

static void add_keys(pqb_batch *batch, const char *sql, int count)
{
    pqb_batch_clear(batch);
    for (int i = 0; i < count; i++)
        pqb_add(batch, sql, pqb_int(key_at(i)));
}

/* Holds the lock on one statement's row, and sees which rows the batch has by then. */
static void check_order(test_session *s, const char *sql, int held)
{
    PGconn *const holder = test_connect();

    test_query(holder, test_format("BEGIN; SELECT FROM t WHERE id = %d FOR UPDATE", key_at(held)));
    add_keys(s->batch, sql, ROWS);
    CHECK_OK(pqb_seal(s->conn, s->batch));
    run_until_blocked(s);
    CHECK_SEEN("SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED",
               observe(test_format("SELECT i * 37 %% 60 FROM generate_series(%d, 59) i ORDER BY 1",
                                   held + 1)));
    PQfinish(holder);
    CHECK_OK(pqb_wait(s->conn, s->batch));
}

SCENARIO(in_statement_order)
{
    for (size_t i = 0; i < 4 * COUNT_OF(statements); i++) {
        const char *const sql = statements[i / 4];
        const bool planned_empty = i & 1;
        test_context("%s, planned empty %d, partitioned %d", sql, planned_empty, (i & 2) != 0);
        create_table(i & 2);
        if (!planned_empty)
            fill_table();
        observe("VACUUM ANALYZE t");

        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, "SET plan_cache_mode = force_generic_plan");
        test_query(s.pg, "BEGIN");
        add_keys(s.batch, sql, ROWS);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        test_query(s.pg, "ROLLBACK");
        if (planned_empty)
            fill_table();
        check_order(&s, sql, ROWS / 2);
        /* An upsert waits where the single statement would, and with the same result. */
        check_merged(s.batch, sql[0] == 'I' ? NULL : "attempt failed");
        test_close(&s);
    }
}

/*
 * In the order of the keys, statement 5 is the first that comes too late. The settings and the
 * statistics make the planner take that order.
 */
SCENARIO(a_plan_that_is_out_of_turn_never_waits_out_of_turn)
{
    static const char joined[] = "UPDATE t SET n = 1 WHERE id = $1 AND id + 0 IN (SELECT k FROM o)";
    static const struct {
        const char *setup;
        const char *sql;
    } cases[] = {
        {"SET enable_nestloop = off", joined},
        {"SET enable_nestloop = off; SET enable_hashjoin = off", joined},
        {"SET enable_nestloop = off", "DELETE FROM t WHERE id = $1 AND id IN (SELECT k FROM o)"},
        {"ALTER TABLE t DROP CONSTRAINT t_pkey;"
         "CREATE INDEX ON t (id); SET enable_nestloop = off",
         "UPDATE t SET n = 1 WHERE id = $1 AND kind = 0"},
    };

    observe("CREATE TABLE o AS SELECT generate_series(0, 59) AS k");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s; %s", cases[i].setup, cases[i].sql);
        create_table(false);
        fill_table();
        observe("ANALYZE t, o");
        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, cases[i].setup);
        check_order(&s, cases[i].sql, 5);
        check_merged(s.batch, "attempt failed");
        test_close(&s);
    }
}

SCENARIO(an_empty_table_still_gets_an_index_plan)
{
    create_table(false);
    observe("VACUUM ANALYZE t");
    test_session s = test_open(PQB_MERGE);
    add_keys(s.batch, statements[0], ROWS);
    for (int i = 0; i < 8; i++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    fill_table();

    static const char scans[] = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 't'";
    test_query(s.pg, "BEGIN");
    const char *const before = test_query(s.pg, scans);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(test_query(s.pg, scans), before);
    test_close(&s);
}

static void run_together(test_session *sessions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_OK(pqb_seal(sessions[i].conn, sessions[i].batch));
    for (size_t busy = count; busy > 0;) {
        busy = 0;
        for (size_t i = 0; i < count; i++) {
            const struct pollfd socket = {pqb_socket(sessions[i].conn), POLLIN, 0};
            CHECK(poll((struct pollfd[]){socket}, 1, pqb_in_flight(sessions[i].conn) > 0) >= 0);
            CHECK_OK(pqb_process(sessions[i].conn));
            busy += pqb_in_flight(sessions[i].conn);
        }
    }
    for (size_t i = 0; i < count; i++)
        CHECK_OK(pqb_wait(sessions[i].conn, sessions[i].batch));
}

/* Two merge and one does not. Every key comes five times. */
SCENARIO(connections_never_deadlock_or_lose_an_update)
{
    enum { REPEATS = 5 };
    const int rounds = test_full() ? 1000 : 40;
    test_session sessions[] = {test_open(PQB_MERGE), test_open(PQB_MERGE), test_open(0)};

    create_table(false);
    fill_table();
    for (int round = 0; round < rounds; round++) {
        for (size_t i = 0; i < COUNT_OF(sessions); i++)
            add_keys(sessions[i].batch, statements[((size_t)round + i) % 3], REPEATS * ROWS);
        run_together(sessions, COUNT_OF(sessions));
    }
    CHECK(pqb_counter(sessions[0].conn, PQB_COUNT_MERGED) > 0);
    CHECK_SEEN("SELECT DISTINCT n FROM t", test_format("%d", rounds * REPEATS * 3));
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        test_close(&sessions[i]);
}

SCENARIO(a_lock_timeout_fails_the_statement_that_waits)
{
    create_table(false);
    fill_table();
    observe(test_format("BEGIN; SELECT FROM t WHERE id = %d FOR UPDATE", key_at(19)));
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET lock_timeout = 10");
    add_keys(s.batch, statements[0], ROWS);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "55P03");
    CHECK_INT(pqb_error_index(s.batch), 19);
    observe("ROLLBACK");
    test_close(&s);
}

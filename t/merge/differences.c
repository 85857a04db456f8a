/* The differences that docs/merging.md lists are there, and are as it describes them. */
#include "twin.h"

static void create_table(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0" FORTY);
}

static void run_rows(test_session *s, const char *sql, const char *values, int status)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, values);
    CHECK_RUN(s->conn, s->batch, status);
}

SCENARIO(an_expression_of_parameters_needs_a_row)
{
    static const char update[] = "UPDATE t SET n = 100 / $2 WHERE id = $1";
    const char *const values[] = {"-1", "0"};

    create_table();
    test_session s = test_open(PQB_MERGE);
    PGresult *const alone = PQexecParams(s.pg, update, 2, NULL, values, NULL, NULL, 0);
    CHECK_STR(PQresultErrorField(alone, PG_DIAG_SQLSTATE), "22012");
    PQclear(alone);
    run_rows(&s, update, "SELECT -g, 0" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    test_close(&s);
}

static void hold_row(PGconn *holder, int id)
{
    test_query(holder, test_format("BEGIN; SELECT FROM t WHERE id = %d FOR UPDATE", id));
}

SCENARIO(one_snapshot_misses_updates)
{
    PGconn *const holder = test_connect();

    create_table();
    for (int merged = 0; merged < 2; merged++) {
        test_session s = test_open(merged ? PQB_MERGE : 0);
        observe("UPDATE t SET n = 0");
        hold_row(holder, 1);
        add_rows(&s, "UPDATE t SET n = 2 WHERE id = $1 AND n = $2", "SELECT g, (g > 1)::int" FORTY);
        CHECK_OK(pqb_seal(s.conn, s.batch));
        while (observe(test_format("SELECT pg_blocking_pids(%d)", PQbackendPID(s.pg)))[1] == '}') {
            CHECK_OK(pqb_process(s.conn));
            test_sleep_ms(1);
        }
        test_query(holder, "UPDATE t SET n = 1 WHERE id = 2; COMMIT");
        CHECK_OK(pqb_wait(s.conn, s.batch));
        CHECK_INT(pqb_affected(s.batch, 1), !merged);
        test_close(&s);
    }
    PQfinish(holder);
}

SCENARIO(all_partitions_are_locked)
{
    observe("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);"
            "CREATE TABLE high PARTITION OF t DEFAULT");
    for (int merged = 0; merged < 2; merged++) {
        test_session s = test_open(merged ? PQB_MERGE : PQB_NO_PREPARE);
        test_query(s.pg, "BEGIN");
        run_rows(&s, "DELETE FROM t WHERE id = $1", "SELECT g" FORTY, PQB_OK);
        CHECK_SEEN("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'high'::regclass",
                   merged ? "t" : "f");
        test_close(&s);
    }
}

SCENARIO(lock_timeout_is_waited_twice)
{
    create_table();
    hold_row(test_observer(), 20);
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET lock_timeout = 10");
    run_rows(&s, "UPDATE t SET n = 1 WHERE id = $1", "SELECT g" FORTY, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "55P03");
    CHECK_INT(pqb_error_index(s.batch), 19);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1);
    observe("ROLLBACK");
    test_close(&s);
}

/* The chunk's own tag would give every statement the count of them all. */
SCENARIO(results_have_no_command_tag)
{
    static const char *const statements[] = {"INSERT INTO t VALUES (-$1::int) RETURNING id",
                                             "SELECT n FROM t WHERE id = $1",
                                             "UPDATE t SET n = 1 WHERE id = $1 RETURNING n"};

    create_table();
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        run_rows(&s, statements[i], "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, NULL);
        CHECK_INT(pqb_affected(s.batch, 0), 1);
        PGresult *const result = pqb_take_result(s.batch, 0);
        CHECK_STR(PQcmdStatus(result), "");
        PQclear(result);
    }
    test_close(&s);
}

SCENARIO(rows_share_a_command_id)
{
    observe("CREATE TABLE t (n int)");
    for (int merged = 0; merged < 2; merged++) {
        test_session s = test_open(merged ? PQB_MERGE | PQB_REGROUP : 0);
        observe("TRUNCATE t");
        add_rows(&s, "INSERT INTO t VALUES ($1)", "SELECT g" FORTY);
        pqb_add(s.batch, "SELECT count(DISTINCT cmin::text) FROM t");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 40), 0, 0), merged ? "1" : "40");
        test_close(&s);
    }
}

/* Preparing must not change what a statement means, or when a transaction takes its snapshot. */
#include "support.h"

static const char *last_value(test_session *s)
{
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    return test_format("%s", first_value(s->batch, pqb_batch_size(s->batch) - 1));
}

/* The server works such a constant out when it parses the statement. */
SCENARIO(a_constant_that_means_now_moves_on)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 'now'::timestamptz = now()", "SELECT 'now'::timestamptz = now()");
    for (int run = 0; run < 4; run++)
        CHECK_STR(last_value(&s), "t");
    test_close(&s);
}

SCENARIO(a_constant_follows_the_time_zone)
{
    static const char *const ways[] = {"SET TIME ZONE '%s'", "SET LOCAL timezone = '%s'",
                                       "SELECT set_config('TimeZone', '%s', false)"};
    const char *sql = "SELECT extract(hour FROM '2020-01-01 12:00'::timestamptz)";
    test_session s = test_open(0);
    for (size_t i = 0; i < 3 * COUNT_OF(ways); i++) {
        const char *change = test_format(ways[i / 3], i % 2 ? "Asia/Tokyo" : "UTC");
        test_context("%s", change);
        FILL(s.batch, change, sql, sql);
        CHECK_STR(last_value(&s), "12");
        FILL(s.batch, sql, sql);
        CHECK_STR(last_value(&s), "12");
    }
    test_close(&s);
}

SCENARIO(text_follows_the_client_encoding)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT length('\xc3\xa9')", "SELECT length('\xc3\xa9')");
    CHECK_STR(last_value(&s), "1");
    CHECK_INT(PQsetClientEncoding(s.pg, "LATIN1"), 0);
    CHECK_STR(last_value(&s), "2");
    test_close(&s);
}

/* Leaves statements that the library wants to close, and one that it may reuse. */
static void crowd_the_cache(test_session *s)
{
    CHECK_OK(pqb_set_option(s->conn, PQB_OPT_CACHE_SIZE, 8));
    FILL(s->batch, "SELECT 1", "SELECT 1", "SELECT 2", "SELECT 2", "TABLE t", "TABLE t");
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    CHECK_OK(pqb_set_option(s->conn, PQB_OPT_CACHE_SIZE, 1));
}

SCENARIO(closing_a_statement_takes_no_early_snapshot)
{
    static const char *const openings[] = {"LOCK t", "SHOW work_mem", "SET LOCAL jit = off",
                                           "LISTEN news", ""};
    test_session s = open_with_table(0);
    for (size_t i = 0; i < 2 * COUNT_OF(openings); i++) {
        test_context("%s", openings[i / 2]);
        crowd_the_cache(&s);
        if (i % 2)
            test_query(s.pg, "BEGIN");
        FILL(s.batch, i % 2 ? "SHOW jit" : "BEGIN", openings[i / 2], openings[i / 2],
             "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "TABLE t",
             "SHOW transaction_isolation");
        CHECK_STR(last_value(&s), "serializable");
        test_query(s.pg, "COMMIT");
    }
    test_close(&s);
}

SCENARIO(the_transactions_mode_outlasts_the_batch_that_set_it)
{
    test_session s = open_with_table(0);
    crowd_the_cache(&s);
    test_query(s.pg, "BEGIN");
    FILL(s.batch, "TABLE t", "SET TRANSACTION READ ONLY", "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(test_query(s.pg, "SHOW transaction_read_only"), "on");
    test_close(&s);
}

SCENARIO(the_callers_savepoints_and_cursors_outlast_a_batch)
{
    test_session s = open_with_table(0);
    crowd_the_cache(&s);
    test_query(s.pg, "BEGIN");
    FILL(s.batch, "TABLE t", "INSERT INTO t VALUES (1)", "DECLARE c CURSOR FOR TABLE t",
         "SAVEPOINT mine", "INSERT INTO t VALUES (2)", "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(test_query(s.pg, "ROLLBACK TO mine; FETCH ALL c"), "1");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(KEYS_IN_T, "1");
    test_close(&s);
}

SCENARIO(a_cursor_or_statement_of_the_callers_may_change_its_columns)
{
    test_session s = test_open(0);
    for (int run = 0; run < 4; run++) {
        const char *query = run < 3 ? "SELECT 1" : "SELECT 'a', 'b'";
        test_query(s.pg,
                   test_format("BEGIN; DECLARE c CURSOR FOR %s; PREPARE p AS %s", query, query));
        FILL(s.batch, "FETCH c", "FETCH c", "EXECUTE p", "EXECUTE p");
        CHECK_STR(last_value(&s), run < 3 ? "1" : "a");
        CHECK_INT(PQnfields(pqb_result(s.batch, 0)), run < 3 ? 1 : 2);
        test_query(s.pg, "DEALLOCATE p; COMMIT");
    }
    test_close(&s);
}

SCENARIO(a_temporary_table_hides_the_one_that_was_prepared_for)
{
    test_session s = open_with_table(0);
    add_inserts(s.batch, 1, 2);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    FILL(s.batch, "SELECT ''::text AS a INTO TEMP t");
    for (int i = 0; i < 2; i++)
        pqb_add(s.batch, INSERT, pqb_text("007"));
    pqb_add(s.batch, "SELECT max(a) FROM t");
    CHECK_STR(last_value(&s), "007");
    test_close(&s);
}

SCENARIO(a_bad_value_for_a_prepared_statement_is_reported_as_it_is)
{
    test_session s = open_with_table(0);
    observe("CREATE SEQUENCE runs");
    add_inserts(s.batch, 1, 2);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    FILL(s.batch, "SELECT nextval('runs')");
    pqb_add(s.batch, INSERT, pqb_text("word"));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_STR(pqb_error_sqlstate(s.batch), "22P02");
    CHECK_SEEN("SELECT last_value FROM runs", "1");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(an_error_that_only_looks_stale_ends_the_run)
{
    static const char *const codes[] = {"0A000", "26000", "42P05", "42804"};
    observe("CREATE FUNCTION fail(code text) RETURNS int LANGUAGE plpgsql AS $$BEGIN"
            " IF code <> '' THEN RAISE 'mine' USING ERRCODE = code; END IF; RETURN 1; END$$;"
            "CREATE OPERATOR !! (RIGHTARG = text, FUNCTION = fail)");
    test_session s = test_open(0);
    for (size_t i = 0; i < 2 * COUNT_OF(codes); i++) {
        const char *code = i % 2 ? codes[i / 2] : "";
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "SELECT !!$1", pqb_text(""));
        pqb_add(s.batch, "SELECT !!$1", pqb_text(code));
        CHECK_RUN(s.conn, s.batch, i % 2 ? PQB_E_STATEMENT : PQB_OK);
        CHECK_STR(pqb_error_sqlstate(s.batch), code);
    }
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    CHECK_STR(test_query(s.pg, "SELECT count(*) FROM pg_prepared_statements"), "1");
    test_close(&s);
}

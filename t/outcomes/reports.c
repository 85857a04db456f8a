/* Outcomes, row counts, results and error messages. */
#include "interpose.h"
#include "support.h"

#include <string.h>

SCENARIO(counts_and_results)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "INSERT INTO t VALUES (1), (2), (3)", "UPDATE t SET a = 9 WHERE a = 7",
         "DELETE FROM t WHERE a = 3 RETURNING a", KEYS_IN_T, "SELECT a FROM t WHERE false",
         "SET work_mem = '5MB'", "CREATE TABLE u AS TABLE t", "", "/* nothing */ ;");
    CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_PENDING);
    CHECK(!pqb_nothing_kept(s.batch));
    CHECK_RUN(s.conn, s.batch, PQB_OK);

    const int64_t affected[] = {3, 0, 1, 2, 0, -1, 2, -1, -1};
    for (size_t i = 0; i < COUNT_OF(affected); i++) {
        test_context("%s", pqb_sql(s.batch, i));
        CHECK_INT(pqb_affected(s.batch, i), affected[i]);
        CHECK_INT(pqb_result(s.batch, i) != NULL, i >= 2 && i <= 4);
    }
    CHECK_OUTCOMES(s.batch, "CCCCCCCCC");
    CHECK_STR(first_value(s.batch, 2), "3");
    CHECK_STR(PQfname(pqb_result(s.batch, 4), 0), "a");
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_COMMITTED);
    CHECK_OK(pqb_status(s.batch));
    CHECK(!pqb_nothing_kept(s.batch));
    CHECK(pqb_error_index(s.batch) == PQB_NO_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "");
    CHECK_STR(pqb_error_message(s.batch), "");
    CHECK_SEEN(KEYS_IN_T, "1,2");
    test_close(&s);
}

SCENARIO(an_empty_batch)
{
    test_session s = test_open(0);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (pqb_next_done(s.conn) != s.batch)
        turn_loop(s.conn);
    CHECK_OK(pqb_status(s.batch));
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_syntax_error_is_blamed_on_its_own_statement)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1", "SELECT 2", "SELEC 3");
    for (int run = 0; run < 3; run++) {
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, "RRF");
        CHECK_INT(pqb_error_index(s.batch), 2);
        CHECK_STR(pqb_error_sqlstate(s.batch), "42601");
        CHECK_STR(PQresultErrorField(pqb_result(s.batch, 2), PG_DIAG_STATEMENT_POSITION), "1");
        CHECK_INT(pqb_batch_outcome(s.batch), PQB_ROLLED_BACK);
        CHECK(pqb_nothing_kept(s.batch));
        CHECK(!pqb_error_is_transient(s.batch));
    }
    test_close(&s);
}

SCENARIO(the_message_names_the_statement_and_the_cause)
{
    test_session s = test_open(0);
    for (int i = 0; i < 17; i++)
        pqb_add(s.batch, "SELECT");
    pqb_add(s.batch, "DO $$BEGIN RAISE 'cause %%s' USING DETAIL = 'more', HINT = 'advice'; END$$");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    static const char *const parts[] = {"statement 17", "cause %s", "more", "advice", "DO $$"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        CHECK_CONTAINS(pqb_error_message(s.batch), parts[i]);
    CHECK_CONTAINS(pqb_statement_error_message(s.batch, 17), "cause %s");
    CHECK(strchr(pqb_statement_error_message(s.batch, 17), '\n') == NULL);
    CHECK_STR(pqb_statement_error_message(s.batch, 0), "");
    test_close(&s);
}

/* A message that cuts a character in two could not be logged as UTF-8. */
SCENARIO(a_long_statement_is_shortened_between_characters)
{
    test_session s = test_open(0);
    for (size_t shift = 0; shift < 4; shift++) {
        const char *sql = test_format("SELECT 1/0, '%s", repeated('x', shift));
        for (int i = 0; i < 300; i++)
            sql = test_format("%s🐘", sql);
        FILL(s.batch, test_format("%s'", sql));
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        observe(test_format("SELECT $m$%s$m$", pqb_error_message(s.batch)));
    }
    test_close(&s);
}

SCENARIO(a_failure_deep_in_a_large_batch)
{
    test_session s = open_with_table(0);
    add_inserts(s.batch, 1, 8999);
    add_inserts(s.batch, 1, 1);
    add_inserts(s.batch, 9001, 10000);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, test_format("%sF%s", repeated('R', 8999), repeated('S', 1000)));
    CHECK_INT(pqb_error_index(s.batch), 8999);
    CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
    CHECK_CONTAINS(pqb_error_message(s.batch), "(a)=(1) already exists");
    CHECK_INT(pqb_affected(s.batch, 8999), -1);
    CHECK_INT(pqb_affected(s.batch, 9000), -1);
    CHECK(pqb_result(s.batch, 9000) == NULL);
    CHECK_SEEN("SELECT count(*) FROM t", "0");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_failure_before_most_of_the_batch_is_sent)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "INSERT INTO t VALUES (0)", "SELECT 1/0");
    add_inserts(s.batch, 1, 200000);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, test_format("RF%s", repeated('S', 200000)));
    CHECK_STR(pqb_error_sqlstate(s.batch), "22012");
    CHECK_SEEN(KEYS_IN_T, "");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_failure_after_some_rows)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1 / (5000 - g) FROM generate_series(1, 9000) g", "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FS");
    CHECK_INT(pqb_row_count(s.batch, 0), 0);
    CHECK_INT(PQresultStatus(pqb_result(s.batch, 0)), PGRES_FATAL_ERROR);
    test_close(&s);
}

static int pretended_version;

int PQlibVersion(void)
{
    return pretended_version != 0 ? pretended_version : REAL(PQlibVersion)();
}

SCENARIO(a_refused_commit_with_an_old_libpq)
{
    static const int versions[] = {140010, 150005, 160001};

    observe("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        test_session s = test_open(PQB_INDEPENDENT);
        pretended_version = versions[i];
        FILL(s.batch, "SELECT 1", "INSERT INTO t VALUES (1), (1)", "INSERT INTO t VALUES (2)");
        CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
        CHECK_OUTCOMES(s.batch, "CF?");
        CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
        CHECK_CONTAINS(pqb_error_message(s.batch), "libpq before");
        test_close(&s);
    }
}

SCENARIO(a_refused_commit)
{
    observe("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    test_session s = test_open(0);
    add_inserts(s.batch, 1, 1);
    add_inserts(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_OUTCOMES(s.batch, "RR");
    CHECK(pqb_error_index(s.batch) == PQB_NO_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
    CHECK_CONTAINS(pqb_error_message(s.batch), "commit");
    CHECK_CONTAINS(pqb_error_message(s.batch), "already exists");
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_ROLLED_BACK);
    CHECK(pqb_nothing_kept(s.batch));

    /* The same, where the library has to send a block of its own. */
    pqb_add(s.batch, "LOCK t");
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_OUTCOMES(s.batch, "RRR");
    CHECK(pqb_error_index(s.batch) == PQB_NO_STATEMENT);

    FILL(s.batch, "INSERT INTO t VALUES (1), (1)");
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_OUTCOMES(s.batch, "R");
    CHECK_SEEN(KEYS_IN_T, "");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(two_statements_in_one_string)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1; SELECT 2");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "42601");
    FILL(s.batch, "SELECT ';';");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 0), ";");
    test_close(&s);
}

SCENARIO(the_wrong_number_of_values)
{
    test_session s = open_with_table(0);
    add_inserts(s.batch, 1, 3);
    pqb_add(s.batch, INSERT);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RRRF");
    CHECK_STR(pqb_error_sqlstate(s.batch), "08P01");
    CHECK_SEEN(KEYS_IN_T, "");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_serialization_failure_is_transient)
{
    test_session s = open_with_table(0);
    observe("INSERT INTO t VALUES (1)");
    test_queries(s.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t");
    observe("UPDATE t SET a = 2");
    FILL(s.batch, "UPDATE t SET a = 3");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "40001");
    CHECK(pqb_error_is_transient(s.batch));
    test_close(&s);
}

SCENARIO(outcomes_wait_for_the_commit)
{
    test_session s = open_with_table(0);
    close_gate();
    add_inserts(s.batch, 1, 2000);
    pqb_add(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (pqb_counter(s.conn, PQB_COUNT_READS) == 0)
        turn_loop(s.conn);
    CHECK_OUTCOMES(s.batch, repeated('P', 2001));
    CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    CHECK_SEEN("SELECT count(*) FROM t", "0");
    open_gate();
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text) FROM t", "2000|1");
    test_close(&s);
}

SCENARIO(the_server_ends_the_session)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "INSERT INTO t VALUES (1)", "SELECT pg_terminate_backend(pg_backend_pid())",
         "INSERT INTO t VALUES (2)");
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK(strpbrk(test_outcomes(s.batch), "PCU") == NULL);
    /* Pgpool-II has words of its own if it writes to the backend before it reads. */
    if (strstr(pqb_error_message(s.batch), "unable to flush data to backend") == NULL)
        CHECK_CONTAINS(pqb_error_message(s.batch), "terminating connection");
    CHECK(pqb_conn_error_message(s.conn)[0] != '\0');
    CHECK_INT(pqb_in_flight(s.conn), 0);
    CHECK_SEEN(KEYS_IN_T, "");
    PQreset(s.pg);
    check_usable(s.conn);
    CHECK_STR(pqb_conn_error_message(s.conn), "");
    test_close(&s);
}

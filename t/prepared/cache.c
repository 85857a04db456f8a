/* Statements are prepared by themselves, and that never shows. */
#include "spy.h"
#include "support.h"

#include <stdlib.h>

#define PREPARED "SELECT statement FROM pg_prepared_statements ORDER BY 1"

/* Runs the batch until everything in it is prepared. */
static void warm(test_session *s)
{
    for (int run = 0; run < 3; run++)
        CHECK_RUN(s->conn, s->batch, PQB_OK);
}

static void use(test_session *s, const char *sql)
{
    FILL(s->batch, sql, sql);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
}

SCENARIO(a_repeated_statement_is_parsed_once)
{
    test_session s = open_with_table(0);
    test_learn_route(&s);
    spy_on(s.pg);
    add_inserts(s.batch, 1, 50);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(spy_messages('P'), 1);
    CHECK_INT(spy.round_trips, 1);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS), 49);

    pqb_batch *other = pqb_batch_new(0);
    add_inserts(other, 51, 60);
    CHECK_RUN(s.conn, other, PQB_OK);
    CHECK_INT(spy_messages('P'), 1);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS), 59);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 1);
    CHECK_STR(test_query(s.pg, PREPARED), INSERT);
    pqb_batch_free(other);
    test_close(&s);
}

SCENARIO(a_statement_repeated_across_batches_is_prepared)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1", "SELECT 2");
    warm(&s);
    spy_on(s.pg);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(spy_messages('P'), 0);
    CHECK_INT(spy_messages('E'), 2);
    test_close(&s);
}

SCENARIO(the_least_recently_used_goes_first)
{
    test_session s = test_open(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 3));
    static const char *const order[] = {"SELECT 1", "SELECT 2", "SELECT 3",
                                        "SELECT 1", "SELECT 4", "SELECT 4"};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        use(&s, order[i]);
    CHECK_STR(test_query(s.pg, PREPARED), "SELECT 1,SELECT 3,SELECT 4");

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 1));
    use(&s, "SELECT 4");
    use(&s, "SELECT 4");
    CHECK_STR(test_query(s.pg, PREPARED), "SELECT 4");
    test_close(&s);
}

/* Failures skip some of the closes, which must not be forgotten. */
SCENARIO(the_cache_stays_bounded)
{
    enum { SIZE = 4, KINDS = 40 };
    test_session s = test_open(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, SIZE));
    for (int run = 0; run < 21; run++) {
        pqb_batch_clear(s.batch);
        for (int i = 0; i < 3 * KINDS; i++)
            pqb_add(s.batch, test_format("SELECT %d / $1", i / 2 % KINDS + run),
                    pqb_int(run % 2 == 0 || i != run));
        CHECK_RUN(s.conn, s.batch, run % 2 ? PQB_E_STATEMENT : PQB_OK);
        for (int i = 0; run % 2 == 0 && i < 3 * KINDS; i++)
            CHECK_STR(first_value(s.batch, (size_t)i), test_format("%d", i / 2 % KINDS + run));
    }
    use(&s, "SELECT");
    use(&s, "SELECT");
    CHECK_STR(test_query(s.pg, "SELECT count(*) FROM pg_prepared_statements"), "4");
    test_close(&s);
}

/* Runs thirty lookups, and checks how many the server ran from a named statement. */
static void check_plans(test_session *s, pqb_batch *batch, const char *prepared)
{
    for (int i = 0; i < 10; i++)
        pqb_add(batch, "SELECT a FROM t WHERE a = $1", pqb_int(i));
    for (int run = 0; run < 3; run++)
        CHECK_RUN(s->conn, batch, PQB_OK);
    CHECK_STR(test_query(s->pg, "SELECT sum(generic_plans + custom_plans)"
                                " FROM pg_prepared_statements"),
              prepared);
}

SCENARIO(preparing_can_be_switched_off_for_a_connection)
{
    test_session s = open_with_table(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 0));
    check_plans(&s, s.batch, "NULL");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 0);
    test_close(&s);
}

SCENARIO(preparing_can_be_switched_off_for_a_batch)
{
    test_session s = open_with_table(0);
    pqb_batch *afresh = pqb_batch_new(PQB_NO_PREPARE);
    check_plans(&s, afresh, "NULL");
    check_plans(&s, s.batch, "30");

    /* Each execution is parsed: even the unnamed statement turns generic if it is reused. */
    spy_on(s.pg);
    CHECK_RUN(s.conn, afresh, PQB_OK);
    CHECK_INT(spy_messages('P'), 10);
    pqb_batch_free(afresh);
    test_close(&s);
}

SCENARIO(types_are_part_of_the_key)
{
    test_session s = test_open(0);
    for (int i = 0; i < 6; i++)
        pqb_add(s.batch, "SELECT $1 / 2", pqb_typed(i % 2 ? FLOAT8_OID : INT4_OID, pqb_int(3)));
    warm(&s);
    for (size_t i = 0; i < 6; i++)
        CHECK_STR(first_value(s.batch, i), i % 2 ? "1.5" : "1");
    test_close(&s);
}

SCENARIO(a_table_made_in_the_same_batch)
{
    test_session s = test_open(0);
    FILL(s.batch, "CREATE TABLE t (a int)");
    add_inserts(s.batch, 1, 3);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(KEYS_IN_T, "1,2,3");
    test_close(&s);
}

SCENARIO(a_skipped_or_failed_prepare_is_not_cached)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1/0", "SELECT 2", "SELECT 2");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    use(&s, "SELECT 2");
    FILL(s.batch, "TABLE t", "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "42P01");
    observe("CREATE TABLE t ()");
    use(&s, "TABLE t");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    test_close(&s);
}

/* The second batch is on the wire before anyone knows that the prepare was skipped. */
SCENARIO(a_batch_in_flight_does_not_lean_on_an_unanswered_prepare)
{
    test_session s = open_with_table(0);
    pqb_batch *second = pqb_batch_new(0), *third = pqb_batch_new(0);
    close_gate();
    FILL(s.batch, WAIT_AT_GATE, "SELECT 1/0");
    add_inserts(s.batch, 1, 3);
    add_inserts(second, 4, 6);
    add_inserts(third, 7, 9);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_seal(s.conn, second));
    CHECK_OK(pqb_seal(s.conn, third));
    open_gate();
    CHECK_OK(pqb_drain(s.conn));
    CHECK_OUTCOMES(second, "CCC");
    CHECK_OUTCOMES(third, "CCC");
    CHECK_SEEN(KEYS_IN_T, "4,5,6,7,8,9");
    pqb_batch_free(second);
    pqb_batch_free(third);
    test_close(&s);
}

SCENARIO(another_connection_adds_a_column)
{
    test_session s = open_with_table(0);
    observe("CREATE TABLE log (a int); CREATE TABLE u (a int)");
    FILL(s.batch, "INSERT INTO log VALUES (1)", "SELECT * FROM t", "SELECT * FROM u");
    warm(&s);
    observe("ALTER TABLE t ADD b int; ALTER TABLE u ADD b int");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(PQnfields(pqb_result(s.batch, 1)), 2);
    CHECK_INT(PQnfields(pqb_result(s.batch, 2)), 2);
    CHECK_STR(pqb_error_message(s.batch), "");
    CHECK_SEEN("SELECT count(*) FROM log", "4");
    test_close(&s);
}

SCENARIO(a_stale_statement_never_repeats_committed_work)
{
    test_session s = open_with_table(0);
    observe("CREATE TABLE log (a int)");
    FILL(s.batch, "BEGIN", "INSERT INTO log VALUES (1)", "COMMIT", "SELECT * FROM t");
    warm(&s);
    observe("ALTER TABLE t ADD b int");
    pqb_run(s.conn, s.batch);
    CHECK_INT(pqb_outcome_of(s.batch, 1), PQB_COMMITTED);
    CHECK_SEEN("SELECT count(*) FROM log", "4");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    test_close(&s);
}

SCENARIO(a_stale_statement_in_the_callers_transaction_is_repaired_for_the_next)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "SELECT * FROM t");
    warm(&s);
    observe("ALTER TABLE t ADD b int");
    test_queries(s.pg, "BEGIN; INSERT INTO t VALUES (1)");
    const int status = pqb_run(s.conn, s.batch);
    CHECK_INT(PQtransactionStatus(s.pg), status == PQB_OK ? PQTRANS_INTRANS : PQTRANS_INERROR);
    test_query(s.pg, "ROLLBACK; BEGIN");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(KEYS_IN_T, "");
    test_close(&s);
}

SCENARIO(a_stale_batch_is_not_sent_again_past_a_later_one)
{
    test_session s = open_with_table(0);
    observe("CREATE TABLE log (n serial, who text)");
    FILL(s.batch, WAIT_AT_GATE, "INSERT INTO log (who) VALUES ('first')", "SELECT * FROM t");
    warm(&s);
    observe("ALTER TABLE t ADD b int; DELETE FROM log");
    pqb_batch *later = pqb_batch_new(0);
    FILL(later, "INSERT INTO log (who) VALUES ('later')");
    close_gate();
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_seal(s.conn, later));
    open_gate();
    CHECK_OK(pqb_wait(s.conn, later));
    CHECK_SEEN("SELECT who FROM log ORDER BY n",
               pqb_wait(s.conn, s.batch) == PQB_OK ? "first,later" : "later");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    pqb_batch_free(later);
    test_close(&s);
}

SCENARIO(deallocated_statements)
{
    static const char *const ways[] = {"DEALLOCATE ALL", "DISCARD ALL", "deallocate prepare all"};
    test_session s = test_open(0);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        test_context("%s", ways[i]);
        use(&s, "SELECT 1");
        test_query(s.pg, ways[i]);
        use(&s, "SELECT 1");
        FILL(s.batch, ways[i]);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        test_query(s.pg, "BEGIN");
        use(&s, "SELECT 1");
        test_query(s.pg, "COMMIT");
    }
    FILL(s.batch, "SELECT 1", "SELECT 1", "DEALLOCATE ALL", "SELECT 1", "SELECT 1");
    warm(&s);
    test_close(&s);
}

/* A pool runs DISCARD ALL between users, and the next one may start with BEGIN. */
SCENARIO(a_discard_on_the_pgconn_does_not_fail_the_next_transaction)
{
    test_session s = test_open(0);
    use(&s, "SELECT 1");
    test_query(s.pg, "DISCARD ALL");
    test_query(s.pg, "BEGIN");
    use(&s, "SELECT 1");
    test_close(&s);
}

static void store_pi(test_session *s)
{
    for (int i = 0; i < 2; i++)
        pqb_add(s->batch, "INSERT INTO f VALUES ($1)", pqb_float(3.141592653589793));
}

/* A stale float4 parameter would round the value, with no error to show for it. */
SCENARIO(our_own_ddl_clears_the_cache)
{
    observe("CREATE TABLE f (x float4)");
    test_session s = test_open(0);
    store_pi(&s);
    warm(&s);
    FILL(s.batch, "ALTER TABLE f ALTER x TYPE float8", "DELETE FROM f");
    store_pi(&s);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT DISTINCT x FROM f", "3.141592653589793");

    FILL(s.batch, "ALTER TABLE f ALTER x TYPE float4");
    store_pi(&s);
    pqb_add(s.batch, "SELECT 1/0");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    pqb_batch_clear(s.batch);
    store_pi(&s);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT DISTINCT x FROM f", "3.141592653589793");
    test_close(&s);
}

SCENARIO(ddl_on_the_pgconn_clears_the_cache)
{
    observe("CREATE TABLE f (x float4)");
    test_session s = test_open(0);
    store_pi(&s);
    warm(&s);
    test_query(s.pg, "DELETE FROM f; ALTER TABLE f ALTER x TYPE float8");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT DISTINCT x FROM f", "3.141592653589793");
    test_close(&s);
}

SCENARIO(another_search_path_means_other_types)
{
    observe("CREATE TABLE f (x float4); DROP SCHEMA IF EXISTS other CASCADE; CREATE SCHEMA other;"
            "CREATE TABLE other.f (x float8)");
    test_session s = test_open(0);
    store_pi(&s);
    warm(&s);
    FILL(s.batch, "SET LOCAL search_path = other");
    store_pi(&s);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT DISTINCT x FROM other.f", "3.141592653589793");
    test_close(&s);
}

SCENARIO(an_error_from_a_stale_type_repairs_the_statement)
{
    static const struct {
        const char *type, *value;
    } changes[] = {{"int", "1"}, {"int8", "5000000000"}, {"text", "word"}, {"date", "2020-01-02"}};
    test_session s = test_open(0);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        test_context("%s", changes[i].type);
        observe(test_format("DROP TABLE IF EXISTS t; CREATE TABLE t (a %s)", changes[i].type));
        pqb_batch_clear(s.batch);
        for (int copy = 0; copy < 2; copy++)
            pqb_add(s.batch, INSERT, pqb_text(changes[i].value));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_SEEN("SELECT a, count(*) FROM t GROUP BY a", test_format("%s|2", changes[i].value));
    }
    test_close(&s);
}

SCENARIO(an_ordinary_error_does_not_run_the_batch_twice)
{
    test_session s = open_with_table(0);
    observe("CREATE SEQUENCE runs");
    FILL(s.batch, "SELECT nextval('runs')", "SELECT nextval('runs')");
    add_inserts(s.batch, 1, 2);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_SEEN("SELECT last_value FROM runs", "4");
    test_close(&s);
}

SCENARIO(the_cache_outlasts_the_handle_but_not_the_session)
{
    test_session s = test_open(0);
    for (int round = 0; round < 3; round++) {
        use(&s, "SELECT 1");
        use(&s, test_format("SELECT %d", 10 + round));
        CHECK_OK(pqb_detach(s.conn));
        s.conn = pqb_attach(s.pg);
    }
    CHECK_STR(test_query(s.pg, PREPARED), "SELECT 1,SELECT 10,SELECT 11,SELECT 12");
    PQreset(s.pg);
    test_query(s.pg, "BEGIN");
    use(&s, "SELECT 1");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    test_close(&s);
}

SCENARIO(a_failed_transaction_refuses_a_cached_statement_as_any_other)
{
    static const char short_of_a_value[] = "SELECT $1::int + $2::int";
    test_session s = test_open(0);

    pqb_add(s.batch, short_of_a_value, pqb_int(1));
    pqb_add(s.batch, short_of_a_value, pqb_int(2));
    PQclear(PQexec(s.pg, "BEGIN"));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "08P01");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "25P02");
    test_close(&s);
}

SCENARIO(large_statements_leave_the_backend_small)
{
    enum { COLUMNS = 6, MOST_ROWS = 500 };
    static const char memory[] = "SELECT sum(total_bytes) / 1024 FROM pg_backend_memory_contexts";
    const char **const values = (const char **)test_alloc(sizeof *values * COLUMNS * MOST_ROWS);
    test_session s = test_open(0);

    observe("CREATE TABLE t (a int, b int, c int, d int, e int, f int)");
    use(&s, "SELECT 1");
    const long before = strtol(test_query(s.pg, memory), NULL, 10);
    for (size_t rows = 200; rows < MOST_ROWS; rows += 10) {
        test_text text;
        FILE *const out = test_text_open(&text);
        for (size_t n = 0; n < rows * COLUMNS; n++) {
            fprintf(out, "%s$%zu",
                    n == 0        ? "INSERT INTO t VALUES ("
                    : n % COLUMNS ? ", "
                                  : "), (",
                    n + 1);
            values[n] = "1";
        }
        fputc(')', out);
        char *const sql = test_text_close(&text);
        pqb_batch_clear(s.batch);
        for (int copy = 0; copy < 2; copy++)
            pqb_add_params(s.batch, sql, (int)rows * COLUMNS, NULL, values, NULL, NULL, 0);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        free(sql);
    }
    CHECK_RANGE(strtol(test_query(s.pg, memory), NULL, 10) - before, 0, 1024);
    CHECK_STR(test_query(s.pg, PREPARED " DESC LIMIT 1"), "SELECT 1");
    test_close(&s);
}

SCENARIO(a_large_statement_that_repeats_is_prepared)
{
    test_session s = test_open(0);

    use(&s, test_format("SELECT 1 AS a %*s, 2 AS b", 20000, ""));
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 1);
    test_close(&s);
}

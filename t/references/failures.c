/* References that have no value, bad ones, and a schema that changes under them. */
#include "ways.h"

#define FIND "SELECT id FROM t WHERE id BETWEEN $1 AND $2"

static void add_find(pqb_batch *batch, int first, int last, const char *user)
{
    pqb_add(batch, FIND, pqb_int(first), pqb_int(last));
    pqb_add(batch, user, pqb_ref(pqb_last_index(batch), 0));
}

/* The first pair succeeds, so that its value is still in the slot which the second uses. */
SCENARIO(no_row_or_several_fail_the_statement_that_refers)
{
    static const char *const users[] = {"INSERT INTO log VALUES ($1)",
                                        "DELETE FROM log WHERE false AND a = $1"};
    static const unsigned modes[] = {0, PQB_NO_PREPARE};

    observe("CREATE TABLE t AS SELECT generate_series(1, 3) AS id; CREATE TABLE log (a int)");
    for (size_t n = 0; n < 8; n++) {
        const bool several = n & 1;
        test_session s = test_open(modes[n >> 1 & 1]);

        test_context("case %zu", n);
        add_find(s.batch, 1, 1, users[n >> 2]);
        add_find(s.batch, 2, several ? 3 : 0, users[n >> 2]);
        pqb_add(s.batch, "INSERT INTO log VALUES (0)");
        for (int run = 0; run < 2; run++) {
            CHECK(trips_of(&s, PQB_E_STATEMENT) > 0);
            CHECK_OUTCOMES(s.batch, "RRRFS");
            CHECK_INT(pqb_row_count(s.batch, 2), several ? 2 : 0);
            CHECK_STR(pqb_error_sqlstate(s.batch), "");
            CHECK(pqb_result(s.batch, 3) == NULL);
            CHECK_CONTAINS(pqb_statement_error_message(s.batch, 3),
                           several ? "several rows" : "no row");
            CHECK_CONTAINS(pqb_error_message(s.batch), "($1 is column 0 of statement 2)");
            CHECK_SEEN("SELECT count(*) FROM log", "0");
        }
        check_reusable(&s);
        test_close(&s);
    }
}

SCENARIO(a_missing_column_or_a_write_without_rows)
{
    static const char *const sources[] = {"SELECT 1", "DELETE FROM line RETURNING *",
                                          "DELETE FROM line"};
    test_session s = open_shop(0);

    add_order(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t n = 0; n < 3; n++) {
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, sources[n]);
        pqb_add(s.batch, ADD_LINE, pqb_ref(0, n + 1), pqb_int(2));
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, "RF");
        CHECK_CONTAINS(pqb_error_message(s.batch), n < 2 ? "did not return" : "no row");
    }
    test_close(&s);
}

SCENARIO(a_value_that_does_not_fit_fails_even_if_no_row_needs_it)
{
    static const char *const users[] = {"UPDATE t SET a = $1 WHERE a = -1",
                                        "INSERT INTO t (c) VALUES ($1)"};

    observe("CREATE DOMAIN code AS varchar(3); CREATE TABLE t (a int, c code)");
    test_session s = test_open(0);
    for (size_t n = 0; n < 6; n++) {
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "SELECT $1::text", pqb_text(n % 3 < 2 ? "1" : "four"));
        pqb_add(s.batch, users[n / 3], pqb_ref(0, 0));
        CHECK_RUN(s.conn, s.batch, n % 3 < 2 ? PQB_OK : PQB_E_STATEMENT);
        if (n % 3 == 2) {
            CHECK_OUTCOMES(s.batch, "RF");
            CHECK_STR(pqb_error_sqlstate(s.batch), n < 3 ? "22P02" : "22001");
        }
    }
    test_close(&s);
}

SCENARIO(independent_statements_refer_only_to_what_was_kept)
{
    test_session s = open_shop(PQB_INDEPENDENT);

    add_order(s.batch, -1, 1);
    add_order(s.batch, 1, 1);
    pqb_group_begin(s.batch, 0);
    add_order(s.batch, 2, 1);
    pqb_add(s.batch, "SELECT 1/0");
    pqb_group_end(s.batch);
    pqb_add(s.batch, "SELECT $1::int", pqb_ref(4, 0));
    for (int run = 0; run < 3; run++) {
        if (run == 2)
            test_query(s.pg, "BEGIN");
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, run == 2 ? "FFUURRFF" : "FFCCRRFF");
        CHECK_CONTAINS(pqb_statement_error_message(s.batch, 1), "failed or was undone");
        CHECK_CONTAINS(pqb_statement_error_message(s.batch, 7), "failed or was undone");
    }
    test_query(s.pg, "COMMIT");
    CHECK_SEEN("SELECT customer FROM orders JOIN line ON of = id", "1,1,1");
    test_close(&s);
}

SCENARIO(bad_references_are_refused_at_the_add)
{
    static const size_t statements[] = {2, 3, 1000, PQB_NO_STATEMENT, 0};
    test_session s = test_open(0);

    for (size_t n = 0; n < 2 * COUNT_OF(statements); n++) {
        const size_t statement = statements[n / 2];
        FILL(s.batch, "BEGIN", "SELECT 1");
        if (n % 2) {
            CHECK_INT(pqb_add(s.batch, "SELECT $1", pqb_ref(statement, 0)), PQB_E_USAGE);
        } else {
            CHECK_OK(pqb_add(s.batch, "SELECT $1", pqb_null()));
            CHECK_INT(pqb_set_ref(s.batch, 0, statement, 0), PQB_E_USAGE);
        }
        check_refused(&s, s.batch);
        CHECK_INT(pqb_error_index(s.batch), 2);
        CHECK_CONTAINS(pqb_error_message(s.batch), statement > 0 ? "earlier" : "returns no rows");
    }
    FILL(s.batch, "SELECT 1", "SELECT 2");
    CHECK_INT(pqb_set_ref(s.batch, 0, 0, 0), PQB_E_USAGE);
    CHECK_CONTAINS(pqb_error_message(s.batch), "no such value");
    pqb_batch_clear(s.batch);
    CHECK_INT(pqb_set_ref(s.batch, 0, 0, 0), PQB_E_USAGE);
    CHECK_INT(pqb_set_ref(NULL, 0, 0, 0), PQB_E_MEMORY);

    FILL(s.batch, "SELECT 1, 2, 3");
    pqb_add(s.batch, "SELECT $1 || $2", pqb_int(9), pqb_ref(0, 0));
    CHECK_OK(pqb_set_ref(s.batch, 0, 0, 2));
    CHECK_OK(pqb_set_ref(s.batch, 1, 0, 1));
    for (int run = 0; run < 2; run++) {
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 1), "32");
    }
    test_close(&s);
}

/* The library's own values come after the caller's, and must not stand in for a missing one. */
SCENARIO(too_few_values_are_still_an_error)
{
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT $1::text, $2::text", pqb_int(1));
    pqb_expect(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "08P01");
    test_close(&s);
}

SCENARIO(a_type_that_another_connection_widens)
{
    observe("CREATE TABLE t (a int)");
    for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
        test_session s = test_open(0);

        observe("TRUNCATE t; ALTER TABLE t ALTER a TYPE int");
        test_learn_route(&s);
        for (int run = 0; run < 6; run++) {
            if (run == 3)
                observe("ALTER TABLE t ALTER a TYPE bigint");
            pqb_batch_clear(s.batch);
            pqb_add(s.batch, "SELECT $1::int8", pqb_int(run < 3 ? 1 : INT64_C(1) << 40));
            pqb_add(s.batch, INSERT, pqb_ref(0, 0));
            if (in_transaction)
                test_query(s.pg, "BEGIN");
            CHECK_INT(trips_of(&s, PQB_OK), ((const int[]){2, 1, 1, -1, 2, 1})[run]);
            if (in_transaction)
                test_query(s.pg, "COMMIT");
        }
        CHECK_SEEN("SELECT sum(a) FROM t", "3298534883331");
        test_close(&s);
    }
}

SCENARIO(a_type_that_the_connection_changes_itself)
{
    observe("CREATE TABLE t (a date)");
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT '2024-01-02 10:00'");
    pqb_add(s.batch, INSERT, pqb_ref(0, 0));
    for (int run = 0; run < 4; run++) {
        if (run == 2)
            test_query(s.pg, "ALTER TABLE t ALTER a TYPE timestamp");
        CHECK(trips_of(&s, PQB_OK) > 0);
    }
    CHECK_SEEN("SELECT extract(hour FROM a)::int FROM t ORDER BY 1", "0,0,10,10");
    test_close(&s);
}

SCENARIO(a_function_that_empties_the_slots)
{
    test_session s = open_shop(0);

    observe("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'RESET ALL'");
    add_order(s.batch, 1, 0);
    pqb_add(s.batch, "SELECT wipe()");
    pqb_add(s.batch, ADD_LINE, pqb_ref(0, 0), pqb_int(1));
    for (int run = 0; run < 3; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(DISTINCT of) FROM line", "3");
    test_close(&s);
}

SCENARIO(the_callers_own_names_and_casts_are_not_used)
{
    observe("CREATE TABLE t (a int, b int[]); CREATE FUNCTION trap(text) RETURNS int "
            "LANGUAGE sql AS 'SELECT 666'; CREATE CAST (text AS int) WITH FUNCTION trap;"
            "CREATE FUNCTION traps(text) RETURNS int[] LANGUAGE sql AS 'SELECT ARRAY[666]';"
            "CREATE CAST (text AS int[]) WITH FUNCTION traps;"
            "CREATE FUNCTION current_setting(text) RETURNS text LANGUAGE sql AS 'SELECT 666';"
            "CREATE FUNCTION starts_with(text, text) RETURNS bool LANGUAGE sql AS 'SELECT false'");
    test_session s = test_open(0);

    test_query(s.pg, "SET search_path = public, pg_catalog");
    pqb_add(s.batch, "SELECT 1, '{2}'");
    pqb_expect(s.batch, 1, 1);
    pqb_add(s.batch, "INSERT INTO t (a) VALUES ($1)", pqb_ref(0, 0));
    pqb_add(s.batch, "UPDATE t SET b = $1", pqb_ref(0, 1));
    for (int run = 0; run < 2; run++)
        CHECK(trips_of(&s, PQB_OK) > 0);
    CHECK_SEEN("SELECT * FROM t", "1|{2},1|{2}");
    test_close(&s);
}

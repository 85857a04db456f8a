/* The savepoints that the library makes in the caller's transaction must not show. */
#include "support.h"

#include <stdlib.h>

enum { RUN = 20, USUAL_LIMIT = 32, BULK = 1000 };

static void check_refuses_delete(const test_session *s)
{
    PGresult *result = PQexec(s->pg, "DELETE FROM t");
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    CHECK_STR(sqlstate != NULL ? sqlstate : "it deleted", "25006");
    PQclear(result);
    test_query(s->pg, "ROLLBACK");
}

SCENARIO(read_only_lasts)
{
    static const char *const ways[] = {
        "SET TRANSACTION READ ONLY",
        "SET LOCAL transaction_read_only = on",
        "SELECT set_config('transaction_read_only', 'on', true)",
        "SELECT set_config('transaction_' || 'read_only', 'on', true)",
        "DO 'BEGIN SET TRANSACTION READ ONLY; END'",
        "SELECT make_read_only()"};

    observe("CREATE TABLE t (a int); CREATE FUNCTION make_read_only() RETURNS text"
            " RETURN set_config('transaction_read_only', 'on', true)");
    for (size_t n = 0; n < 4 * COUNT_OF(ways); n++) {
        test_session s = test_open(n % 2 ? PQB_INDEPENDENT : 0);
        test_context("%s, case %zu", ways[n / 4], n % 4);
        if (n % 4 >= 2)
            test_learn_route(&s);
        /* The second time, SELECT 1 is prepared, and so takes a savepoint. */
        for (int time = 0; time < 2; time++) {
            test_query(s.pg, "BEGIN");
            FILL(s.batch, "SELECT 1", ways[n / 4], "SELECT 1");
            CHECK_RUN(s.conn, s.batch, PQB_OK);
            check_refuses_delete(&s);
        }
        test_close(&s);
    }
}

SCENARIO(a_setting_that_fails_leaves_independent_statements_their_transaction)
{
    test_session s = open_with_table(PQB_INDEPENDENT);

    test_query(s.pg, "BEGIN");
    pqb_add(s.batch, "SELECT set_config($1, 'nonsense', true)", pqb_text("work_mem"));
    add_inserts(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FU");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(KEYS_IN_T, "1");
    test_close(&s);
}

SCENARIO(independent_statements_can_set_the_mode_and_the_snapshot)
{
    test_session s = open_with_table(PQB_INDEPENDENT);
    test_session other = test_open(PQB_INDEPENDENT);

    test_query(s.pg, "BEGIN");
    FILL(s.batch, "SET work_mem = '5MB'", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
         "SET TRANSACTION DEFERRABLE", "SELECT 1 / 0", "SELECT pg_export_snapshot()");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "UUUFU");
    CHECK_STR(test_query(s.pg, "SHOW transaction_isolation"), "serializable");

    observe("INSERT INTO t VALUES (1)");
    test_query(other.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ");
    FILL(other.batch, test_format("SET TRANSACTION SNAPSHOT '%s'", first_value(s.batch, 4)),
         "SELECT count(*) FROM t");
    CHECK_RUN(other.conn, other.batch, PQB_OK);
    CHECK_STR(first_value(other.batch, 1), "0");
    test_close(&other);
    test_close(&s);
}

/* It runs outside a savepoint, so it takes the transaction with it, as it would by itself. */
SCENARIO(a_mode_that_comes_too_late_fails_the_transaction)
{
    test_session s = open_with_table(PQB_INDEPENDENT);

    test_query(s.pg, "BEGIN");
    FILL(s.batch, "INSERT INTO t VALUES (1)", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
         "INSERT INTO t VALUES (2)");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RFF");
    CHECK_STR(pqb_error_sqlstate(s.batch), "25001");
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_close(&s);
}

/* Runs batches of inserts in one transaction. Returns the ids that it took, besides its own. */
static int64_t subtransactions_of(const test_session *s, int batches, int size, int *merged)
{
    observe("TRUNCATE t");
    test_query(s->pg, "BEGIN");
    const int64_t first = strtoll(test_query(s->pg, "SELECT txid_current()"), NULL, 10);
    *merged = 0;
    for (int n = 0; n < batches; n++) {
        pqb_batch_clear(s->batch);
        /* Each text is prepared in the first transaction, and is old in the second. */
        for (int i = 0; i < size; i++)
            pqb_add(s->batch, test_format(INSERT " -- %d", size < RUN ? n : 0),
                    pqb_int(n * size + i));
        CHECK_RUN(s->conn, s->batch, PQB_OK);
        *merged += pqb_merged(s->batch, 0, NULL);
        /* Its tag is that of a ROLLBACK, but the transaction goes on. */
        test_queries(s->pg, "SAVEPOINT own; ROLLBACK TO own; RELEASE own");
    }
    test_query(s->pg, "COMMIT");
    CHECK_SEEN("SELECT count(*) FROM t", test_format("%d", batches * size));
    return strtoll(observe("SELECT txid_current()"), NULL, 10) - first - 1;
}

SCENARIO(merging_stops_at_the_limit_until_the_next_transaction)
{
    test_session s = open_with_table(PQB_MERGE);
    const char *why = NULL;
    int merged = 0;

    for (int time = 0; time < 2; time++) {
        CHECK_INT(subtransactions_of(&s, 100, RUN, &merged), USUAL_LIMIT);
        CHECK_INT(merged, USUAL_LIMIT);
        CHECK(!pqb_merged(s.batch, 0, &why));
        CHECK_CONTAINS(why, "PQB_OPT_SAVEPOINT_LIMIT");
    }
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SAVEPOINT_LIMIT, 0));
    CHECK_INT(subtransactions_of(&s, 10, RUN, &merged), 0);
    CHECK_INT(subtransactions_of(&s, 3, BULK, &merged), 3);
    CHECK_INT(merged, 3);
    test_close(&s);
}

SCENARIO(prepared_statements_keep_to_the_limit)
{
    test_session s = open_with_table(0);
    int merged = 0;

    CHECK_INT(subtransactions_of(&s, 100, 2, &merged), 0);
    CHECK_INT(subtransactions_of(&s, 100, 2, &merged), USUAL_LIMIT);
    /* Before libpq 17 a statement is closed by SQL, which takes a savepoint too. */
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 2));
    CHECK_RANGE(subtransactions_of(&s, 100, 2, &merged), 0, USUAL_LIMIT);
    test_close(&s);
}

SCENARIO(lookups_take_no_id_and_so_keep_merging)
{
    test_session s = open_with_table(PQB_MERGE);

    for (int key = 0; key < RUN; key++)
        pqb_add(s.batch, "SELECT a FROM t WHERE a = $1", pqb_int(key));
    test_query(s.pg, "BEGIN");
    for (int n = 0; n < 2 * USUAL_LIMIT; n++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK(pqb_merged(s.batch, 0, NULL));
    CHECK_STR(test_query(s.pg, "SELECT txid_current_if_assigned()"), "NULL");
    test_close(&s);
}

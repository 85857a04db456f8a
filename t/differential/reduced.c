/* Differences that random rounds found, cut down so that they do not depend on a seed. */
#include "harness.h"

#include <string.h>

SCENARIO(one_key_in_both_formats)
{
    enum { KEYS = 20 };
    test_session s = test_open(PQB_MERGE);

    observe("CREATE TABLE t (id text PRIMARY KEY, n int);"
            "INSERT INTO t SELECT 'k' || i, 0 FROM generate_series(0, 19) i");
    for (int i = 0; i < 2 * KEYS; i++) {
        const char *key = test_format("k%d", i % KEYS);
        pqb_add(s.batch, "UPDATE t SET n = n + 1 WHERE id = $1",
                i < KEYS ? pqb_text(key) : pqb_binary(0, key, strlen(key)));
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < pqb_batch_size(s.batch); i++) {
        CHECK(pqb_merged(s.batch, i, NULL));
        CHECK_INT(pqb_affected(s.batch, i), 1);
    }
    CHECK_SEEN("SELECT min(n), max(n) FROM t", "2|2");
    test_close(&s);
}

static void add_increments(pqb_batch *batch, int keys)
{
    for (int i = 0; i < 2 * keys; i++)
        pqb_add(batch, "UPDATE t SET n = n + 1 WHERE id = $1", pqb_int(i % keys));
}

/* The chunk's first round succeeds and its second fails, behind a count that was missed. */
SCENARIO(chunk_fails_behind_a_missed_count)
{
    enum { KEYS = 20 };
    test_session s = test_open(PQB_MERGE);

    observe("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 4));"
            "INSERT INTO t SELECT i, 0 FROM generate_series(0, 19) i");
    add_increments(s.batch, KEYS);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK(pqb_merged(s.batch, 0, NULL));

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "SELECT WHERE false");
    pqb_expect(s.batch, 1, 1);
    add_increments(s.batch, KEYS);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 0);
    for (size_t i = 1; i < pqb_batch_size(s.batch); i++) {
        CHECK_INT(pqb_outcome_of(s.batch, i), PQB_ROLLED_BACK);
        CHECK_INT(pqb_affected(s.batch, i), -1);
    }
    CHECK_SEEN("SELECT min(n), max(n) FROM t", "2|2");
    test_close(&s);
}

/* To send the first statement again would put it behind the second, so it must not fail. */
SCENARIO(widened_column_with_a_statement_behind)
{
    const char *const insert = "INSERT INTO t VALUES ($1)";
    test_session s = test_open(PQB_INDEPENDENT);

    observe("CREATE TABLE t (n int)");
    pqb_add(s.batch, insert, pqb_int(1));
    pqb_add(s.batch, insert, pqb_int(2));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    observe("TRUNCATE t; ALTER TABLE t ALTER n TYPE bigint");

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, insert, pqb_int(3000000000));
    pqb_add(s.batch, insert, pqb_int(3));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT sum(n) FROM t", "3000000003");
    test_close(&s);
}

SCENARIO(widened_column_is_mended_behind_a_bad_value)
{
    const char *const insert = "INSERT INTO t VALUES ($1)";
    const char *const select = "SELECT $1::int";
    test_session s = test_open(PQB_INDEPENDENT);

    observe("CREATE TABLE t (n int)");
    for (int n = 0; n < 4; n++)
        pqb_add(s.batch, n < 2 ? select : insert, pqb_int(n));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    observe("ALTER TABLE t ALTER n TYPE bigint");

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, select, pqb_text("bad"));
    pqb_add(s.batch, select, pqb_int(1));
    pqb_add(s.batch, insert, pqb_int(3000000000));
    pqb_add(s.batch, insert, pqb_int(3));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FCCC");
    test_close(&s);
}

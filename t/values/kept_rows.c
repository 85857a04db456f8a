/* Rows that are gathered, copied out or discarded, and doubles that are written by hand. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum { LOOKUPS = 40 };

static const char lookup[] = "SELECT a, nullif(a % 5, 0)::text AS b FROM t WHERE a = $1";

/* Every seventh key has no row, and key 9 has two. */
static size_t rows_of(size_t key)
{
    if (key % 7 == 6)
        return 0;
    return key == 9 ? 2 : 1;
}

static test_session open_with_keys(unsigned flags)
{
    observe("CREATE TABLE t AS SELECT a FROM generate_series(0, 99) a WHERE a % 7 <> 6"
            " UNION ALL SELECT 9");
    return test_open(flags);
}

static void run_lookups(test_session *s)
{
    pqb_batch_clear(s->batch);
    for (int key = 0; key < LOOKUPS; key++)
        pqb_add(s->batch, lookup, pqb_int(key));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
}

static void check_by_getters(const pqb_batch *batch)
{
    for (size_t key = 0; key < LOOKUPS; key++) {
        CHECK_INT(pqb_row_count(batch, key), rows_of(key));
        for (size_t row = 0; row < rows_of(key); row++) {
            int64_t found = -1;
            const char *text = NULL;
            CHECK_INT(pqb_get_int(batch, key, row, 0, &found), PQB_OK);
            CHECK_INT(found, key);
            CHECK_INT(pqb_get_text(batch, key, row, 1, &text, NULL),
                      key % 5 == 0 ? PQB_E_NULL : PQB_OK);
        }
    }
}

SCENARIO(a_reused_batch_gives_the_same_results)
{
    test_session s = open_with_keys(0);
    for (int round = 0; round < 3; round++) {
        run_lookups(&s);
        check_by_getters(s.batch);
    }

    for (size_t key = 0; key < LOOKUPS; key++) {
        PGresult *const result = pqb_take_result(s.batch, key);
        CHECK_INT(PQresultStatus(result), PGRES_TUPLES_OK);
        CHECK_INT(PQntuples(result), rows_of(key));
        CHECK_STR(PQcmdStatus(result), test_format("SELECT %zu", rows_of(key)));
        CHECK_STR(PQfname(result, 1), "b");
        if (rows_of(key) > 0)
            CHECK_STR(PQgetvalue(result, 0, 0), test_format("%zu", key));
        PQclear(result);
    }
    test_close(&s);
}

static void check_discarded(unsigned flags)
{
    test_session s = open_with_keys(PQB_DISCARD_ROWS | flags);
    run_lookups(&s);
    CHECK_INT(pqb_merged(s.batch, 0, NULL), flags == PQB_MERGE);
    for (size_t key = 0; key < LOOKUPS; key++) {
        CHECK_INT(pqb_affected(s.batch, key), rows_of(key));
        CHECK_INT(pqb_row_count(s.batch, key), 0);
        CHECK(pqb_result(s.batch, key) == NULL);
    }

    pqb_add(s.batch, "SELECT 1/0");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(PQresultErrorField(pqb_result(s.batch, LOOKUPS), PG_DIAG_SQLSTATE), "22012");
    test_close(&s);
}

SCENARIO(discarded_rows_leave_counts_and_errors)
{
    check_discarded(0);
}

SCENARIO(merged_rows_are_discarded_too)
{
    check_discarded(PQB_MERGE);
}

static const char *sent_as(pqb_batch *batch, double value)
{
    const char *text = NULL;
    size_t length = 0;
    pqb_batch_clear(batch);
    pqb_add(batch, "SELECT $1", pqb_float(value));
    CHECK_INT(pqb_parameter(batch, 0, 0, &text, &length, NULL), PQB_OK);
    return text;
}

SCENARIO(long_decimals_are_short_and_exact)
{
    pqb_batch *const batch = pqb_batch_new(0);
    CHECK_STR(sent_as(batch, 0.1234567), "0.1234567");
    CHECK_STR(sent_as(batch, 0.1 + 0.2), "0.30000000000000004");
    CHECK_STR(sent_as(batch, -1895.0 / 7), "-270.7142857142857");

    for (uint64_t power = 1010; power < 1080; power++) {
        for (uint64_t step = 0; step < 2000; step++) {
            /* Around each power of two, where the gaps between doubles change, and all over. */
            const uint64_t spread = step * UINT64_C(0x9e3779b97f4a7c15) >> 12;
            const uint64_t bits = (power << 52) + (step < 9 ? step - 4 : spread);
            double value = 0;
            memcpy(&value, &bits, sizeof value);
            CHECK(strtod(sent_as(batch, value), NULL) == value);
        }
    }
    pqb_batch_free(batch);
}

/* Each filling differs from the one before it in one thing that a kept result could get wrong. */
SCENARIO(results_of_a_refilled_batch_show_nothing_of_the_last)
{
    static const char *const queries[] = {
        lookup,
        lookup,
        "SELECT a, nullif(a % 5, 0)::text AS b FROM t WHERE a = $1 + 1",
        "SELECT a, nullif(a % 5, 0)::text AS c FROM t WHERE a = $1",
        "SELECT a, nullif(a % 5, 0)::varchar AS c FROM t WHERE a = $1",
        "SELECT a, nullif(a % 5, 0)::varchar(3) AS c FROM t WHERE a = $1",
        "SELECT a + 0 AS a, nullif(a % 5, 0)::varchar(3) AS c FROM t WHERE a = $1",
        "SELECT a + 0 AS a FROM t WHERE a = $1",
    };
    test_session s = open_with_keys(PQB_MERGE);

    for (size_t q = 0; q < COUNT_OF(queries); q++) {
        pqb_batch_clear(s.batch);
        for (size_t key = 0; key < LOOKUPS; key++)
            pqb_add(s.batch, queries[q], pqb_int((int64_t)key));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(pqb_merged(s.batch, 0, NULL));

        for (size_t key = 0; key < LOOKUPS; key++) {
            test_context("%s with %zu", queries[q], key);
            const char *const value = test_format("%zu", key);
            PGresult *const plain = PQexecParams(s.pg, queries[q], 1, NULL, &value, NULL, NULL, 0);
            const PGresult *const copy = pqb_result(s.batch, key);
            CHECK_INT(PQntuples(copy), PQntuples(plain));
            CHECK_INT(PQnfields(copy), PQnfields(plain));
            for (int n = 0; n < PQnfields(plain); n++) {
                CHECK_STR(PQfname(copy, n), PQfname(plain, n));
                CHECK_INT(PQftype(copy, n), PQftype(plain, n));
                CHECK_INT(PQfmod(copy, n), PQfmod(plain, n));
                CHECK_INT(PQftable(copy, n), PQftable(plain, n));
                for (int row = 0; row < PQntuples(plain); row++) {
                    CHECK_STR(PQgetvalue(copy, row, n), PQgetvalue(plain, row, n));
                    CHECK_INT(PQgetisnull(copy, row, n), PQgetisnull(plain, row, n));
                }
            }
            PQclear(plain);
        }
    }
    test_close(&s);
}

SCENARIO(an_add_may_be_given_its_own_batchs_results)
{
    const size_t length = 100000;
    test_session s = test_open(0);

    observe("CREATE TABLE t (a text)");
    for (int way = 0; way < 3; way++) {
        const char *text = NULL;
        test_context("way %d", way);
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "SELECT repeat('x', $1)", pqb_int((int64_t)length));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 0, &text, NULL));
        if (way == 0)
            CHECK_OK(pqb_add(s.batch, INSERT, pqb_text(text)));
        else if (way == 1)
            CHECK_OK(pqb_add_params(s.batch, INSERT, 1, NULL, &text, NULL, NULL, 0));
        else
            CHECK_OK(pqb_add_copy_in(s.batch, "COPY t FROM STDIN", text, length));
        CHECK_OUTCOMES(s.batch, "PP");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    }
    CHECK_SEEN(test_format("SELECT count(*) FROM t WHERE a = repeat('x', %zu)", length), "3");

    FILL(s.batch, "SELECT 1 / count(*) FROM t WHERE a = ''");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OK(pqb_add(s.batch, INSERT, pqb_text(pqb_error_message(s.batch))));
    observe("INSERT INTO t VALUES ('')");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(*) FROM t WHERE a LIKE '%division by zero%'", "1");
    test_close(&s);
}

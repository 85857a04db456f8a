/* Each way in which programs write SQL merges in a batch, in a stream, and among a pool's callers.
 */
#include "fixture.h"

enum { STATEMENTS = 40, INT2 = 21, INT4 = 23, UUID = 2950 };

typedef enum {
    INSERTS,
    UPDATES,
    CASTS,
    UUID_CASTS,
    COMMENTS,
    ROWS,
    UNIQUE_IN_TURN,
    POLICY
} spelling;
typedef enum { NO_FLAG, BATCH, STREAM, POOL } way;

static const char setup[] =
    "SELECT set_config('role', 'written_clerk', false), set_config('my.org', '0', false)";

static void add_statement(pqb_batch *batch, spelling how, int n)
{
    const pqb_value key = pqb_typed(n % 3 ? INT2 : INT4, pqb_int(n));
    const pqb_value sized =
        n % 5 ? pqb_typed(n % 2 ? INT2 : INT4, pqb_int(n % 2 ? n : n << 16)) : pqb_null();

    switch (how) {
    case INSERTS:
        pqb_add(batch,
                test_format("INSERT INTO t (note, id, n) VALUES ('it''s %d', -%d, 1)", n, n));
        break;
    case UPDATES:
        pqb_add(batch, test_format("UPDATE \"t\" SET \"n\" = %d, \"note\" = %s, \"at\" ="
                                   " '2026-01-02'::timestamptz WHERE \"t\".\"id\" = %d",
                                   7 * n, n % 4 ? "'a'" : "NULL", n));
        break;
    case CASTS:
        pqb_add(batch, "UPDATE t SET n = $1::INTEGER WHERE id = $2::INTEGER", sized, key);
        break;
    case UUID_CASTS:
        pqb_add(batch, "UPDATE t SET n = $1::INTEGER WHERE u = $2::UUID", sized,
                pqb_typed(UUID, pqb_text(test_format("00000000-0000-0000-0000-%012d", n))));
        break;
    case COMMENTS:
        pqb_add(batch,
                test_format(n % 2 ? "/* traceparent='%d' */ DELETE FROM t WHERE id = $1"
                                  : "DELETE FROM t WHERE id = $1 /* traceparent='%d' */",
                            n),
                pqb_int(n));
        break;
    case ROWS:
        pqb_add(batch, test_format("INSERT INTO t (id) VALUES (-%d)%s", n,
                                   n % 3 ? test_format(", (%d)", 1000 + n) : ""));
        break;
    case UNIQUE_IN_TURN:
        pqb_add(batch,
                n % 2 ? "UPDATE t SET code = $1 WHERE id = $2"
                      : "UPDATE t SET code = $1, n = 1 WHERE id = $2",
                pqb_int(-n), pqb_int(n));
        break;
    case POLICY:
        pqb_add(batch, "UPDATE t SET n = $2 WHERE id = $1", pqb_int(n * 37 % 200), pqb_int(n));
        break;
    }
}

static int64_t merged_on_connection(spelling how, way by, unsigned flags)
{
    test_session s = test_open(flags);
    pqb_stream *const stream = by == STREAM ? pqb_stream_new(s.conn, flags) : NULL;

    test_query(s.pg, setup);
    for (int n = 1; n <= STATEMENTS; n++)
        add_statement(by == STREAM ? pqb_stream_next(stream) : s.batch, how, n);
    CHECK_OK(by == STREAM ? pqb_stream_finish(stream) : pqb_run(s.conn, s.batch));

    const int64_t merged = pqb_counter(s.conn, PQB_COUNT_MERGED);
    pqb_stream_free(stream);
    test_close(&s);
    return merged;
}

static int64_t merged_in_pool(spelling how, unsigned flags)
{
    pqb_pool *const pool = open_pool_with(1, setup);
    pqb_batch *batches[STATEMENTS];

    for (int n = 0; n < STATEMENTS; n++)
        add_statement(batches[n] = pqb_batch_new(flags), how, n + 1);
    run_together(pool, batches, STATEMENTS);

    const int64_t merged = COUNTER(pool, MERGED);
    pqb_pool_free(pool);
    free_batches(batches, STATEMENTS);
    return merged;
}

SCENARIO(every_spelling_merges_in_every_way)
{
    observe("DO 'BEGIN CREATE ROLE written_clerk; EXCEPTION WHEN duplicate_object THEN END';"
            "CREATE TABLE t (id int PRIMARY KEY, u uuid UNIQUE, code int UNIQUE, org int, n int,"
            " note text, at timestamptz); CREATE INDEX ON t (org);"
            "CREATE POLICY p ON t USING (org = current_setting('my.org')::int);"
            "GRANT USAGE ON SCHEMA public TO written_clerk; GRANT ALL ON t TO written_clerk");
    for (spelling how = INSERTS; how <= POLICY; how++) {
        const unsigned flags = PQB_MERGE | (how == UNIQUE_IN_TURN ? PQB_REGROUP : 0);
        const char *expected = NULL;
        if (how == POLICY)
            observe("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
        for (way by = NO_FLAG; by <= POOL; by++) {
            test_context("spelling %d, way %d", (int)how, (int)by);
            observe(
                "DELETE FROM t; INSERT INTO t SELECT g, lpad(g::text, 32, '0')::uuid, g, g % 4, 0"
                " FROM generate_series(1, 200) g");
            CHECK_INT(by == POOL ? merged_in_pool(how, flags)
                                 : merged_on_connection(how, by, by == NO_FLAG ? 0 : flags),
                      by == NO_FLAG ? 0 : STATEMENTS);

            const char *const table =
                observe("SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t");
            expected = by == NO_FLAG ? test_format("%s", table) : expected;
            CHECK_STR(table, expected);
        }
    }
}

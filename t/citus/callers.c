/* Streams and the pool on Citus. */
#include "../pool/fixture.h"

enum { CALLERS = 24 };

#define ADD "UPDATE item SET n = n + $2 WHERE id = $1 RETURNING n"
#define TOTAL "SELECT count(*), sum(n) FROM item"

static void create_items(int count)
{
    observe(test_format("CREATE TABLE item (id int PRIMARY KEY, n int CHECK (n >= 0));"
                        "SELECT create_distributed_table('item', 'id');"
                        "INSERT INTO item SELECT g, 0 FROM generate_series(0, %d) g",
                        count - 1));
}

static void count_merged(void *merged, uint64_t position, pqb_batch *batch, size_t i)
{
    if (pqb_outcome_of(batch, i) != PQB_COMMITTED)
        return;
    CHECK_STR(first_value(batch, i), test_format("%d", (int)position));
    *(int *)merged += pqb_merged(batch, i, NULL);
}

SCENARIO(a_stream_merges_up_to_its_failure)
{
    enum { CUT = 100, BAD = 450 };
    uint64_t unknown = 0;
    int merged = 0;

    create_items(0);
    test_session s = test_open(0);
    pqb_stream *const stream = pqb_stream_new(s.conn, PQB_MERGE);
    CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, CUT));
    CHECK_OK(pqb_stream_on_report(stream, count_merged, &merged));

    pqb_batch *batch = NULL;
    for (int id = 0; id < 2 * BAD && (batch = pqb_stream_next(stream)) != NULL; id++)
        pqb_add(batch, "INSERT INTO item VALUES ($1, $2) RETURNING id", pqb_int(id),
                pqb_int(id == BAD ? -1 : 1));
    CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
    CHECK_INT(pqb_stream_resume_at(stream, &unknown), 400);
    CHECK_INT(unknown, 0);
    CHECK_INT(merged, 400);
    CHECK_SEEN(TOTAL, "400|400");
    pqb_stream_free(stream);
    test_close(&s);
}

/* ---- The pool ---- */

/* Caller n names the row n % keys, and the amount n. */
static void run_callers(pqb_pool *pool, pqb_batch *batches[CALLERS], const char *sql, int keys)
{
    test_context("%s", sql);
    for (int n = 0; n < CALLERS; n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], sql, pqb_int(n % keys), pqb_int(n));
    }
    run_together(pool, batches, CALLERS);
}

SCENARIO(a_pools_callers_are_merged)
{
    static const struct {
        const char *sql;
        int times; /* its amount is what each caller gets */
    } cases[] = {
        {"INSERT INTO item VALUES ($1, $2) RETURNING n", 1},
        {ADD, 2},
        {"INSERT INTO item AS i VALUES ($1, $2) ON CONFLICT (id) DO UPDATE"
         " SET n = i.n + excluded.n RETURNING n",
         3},
        {"SELECT n FROM item WHERE id = $1 AND n >= $2", 3},
        {"DELETE FROM item WHERE id = $1 AND n >= $2 RETURNING n", 3},
    };
    pqb_batch *batches[CALLERS];

    create_items(0);
    pqb_pool *const pool = open_pool(1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int64_t merged = COUNTER(pool, MERGED);
        run_callers(pool, batches, cases[i].sql, CALLERS);
        for (int n = 0; n < CALLERS; n++) {
            CHECK_STATUS(batches[n], PQB_OK);
            CHECK_STR(first_value(batches[n], 0), test_format("%d", cases[i].times * n));
        }
        CHECK_RANGE(COUNTER(pool, MERGED) - merged, CALLERS / 2, CALLERS);
        free_batches(batches, CALLERS);
    }
    CHECK_SEEN(TOTAL, "0|NULL");
    pqb_pool_free(pool);
}

SCENARIO(a_pools_callers_add_to_hot_rows)
{
    static const char *const statements[] = {
        "UPDATE item SET n = n + $2 WHERE id = $1",
        "INSERT INTO item AS i VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = i.n + $2"};
    enum { TURNS = 6 };
    pqb_batch *batches[CALLERS];

    create_items(2);
    pqb_pool *const pool = open_impatient_pool(3);
    for (int turn = 0; turn < TURNS; turn++) {
        run_callers(pool, batches, statements[turn % 2], 2);
        for (int n = 0; n < CALLERS; n++) {
            CHECK_STATUS(batches[n], PQB_OK);
            CHECK_INT(pqb_affected(batches[n], 0), 1);
        }
        free_batches(batches, CALLERS);
    }
    CHECK_SEEN(TOTAL, test_format("2|%d", TURNS * CALLERS * (CALLERS - 1) / 2));
    pqb_pool_free(pool);
}

SCENARIO(one_callers_failure_fails_no_other)
{
    pqb_batch *batches[CALLERS];

    create_items(1);
    pqb_pool *const pool = open_pool(1);
    run_callers(pool, batches, "INSERT INTO item VALUES ($1, $2)", CALLERS);
    for (int n = 0; n < CALLERS; n++)
        CHECK_STR(pqb_error_sqlstate(batches[n]), n == 0 ? "23505" : "");
    CHECK_SEEN("SELECT count(*) FROM item", test_format("%d", CALLERS));
    free_batches(batches, CALLERS);
    pqb_pool_free(pool);
}

/* The pool's lock_timeout does not reach the worker, and this one's limit on time is ten minutes.
 */
SCENARIO(a_lock_on_a_worker_holds_up_no_company)
{
    pqb_batch *batches[CALLERS];

    create_items(CALLERS);
    pqb_pool *const pool = open_pool(1);
    run_callers(pool, batches, ADD, CALLERS);
    free_batches(batches, CALLERS);

    PGconn *const holder = test_connect();
    test_query(holder, "BEGIN; UPDATE item SET n = 100 WHERE id = 5");
    for (int n = 0; n < CALLERS; n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], ADD, pqb_int(n), pqb_int(1));
        CHECK_OK(pqb_pool_submit(pool, batches[n]));
    }
    for (int n = 1; n < CALLERS; n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
    test_query(holder, "COMMIT");
    CHECK(next_from_pool(pool) == batches[5]);
    for (int n = 0; n < CALLERS; n++)
        CHECK_STR(first_value(batches[n], 0), test_format("%d", n == 5 ? 101 : n + 1));
    free_batches(batches, CALLERS);
    PQfinish(holder);
    pqb_pool_free(pool);
}

/* Citus passes SET LOCAL on if it is told to, and set_config never. */
SCENARIO(a_worker_sees_no_other_callers_tenant)
{
    static const char *const settings[] = {"SET LOCAL app.tenant = 'a'",
                                           "SELECT set_config('app.tenant', 'b', true)",
                                           "SET LOCAL app.tenant = 'c'"};
    static const char *const seen[] = {"a", "", "c"};
    pqb_batch *batches[CALLERS];

    create_items(CALLERS);
    observe("ALTER TABLE item ADD setting text DEFAULT 'app.tenant'");
    pqb_pool *const pool = open_pool_with(1, "SET citus.propagate_set_commands = local");
    for (int n = 0; n < CALLERS; n++) {
        batches[n] = new_batch(PQB_MERGE, settings[n % 3]);
        pqb_add(batches[n],
                "SELECT coalesce(current_setting(setting, true), '') FROM item WHERE id = $1",
                pqb_int(n));
    }
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++) {
        CHECK_STATUS(batches[n], PQB_OK);
        CHECK_STR(first_value(batches[n], 1), seen[n % 3]);
    }
    CHECK_RANGE(COUNTER(pool, SENDS), 1, CALLERS / 2);
    free_batches(batches, CALLERS);
    pqb_pool_free(pool);
}

/* Each allocation of a pool's life fails in turn. Outcomes stay true. */
#include "../faults/allocator.h"
#include "fixture.h"

static const unsigned flags[] = {PQB_MERGE, PQB_MERGE, 0, 0, PQB_INDEPENDENT};

enum { BATCHES = COUNT_OF(flags) };

/* The pool then asks the catalog at once, and a reset has a statement to repeat. */
static int set_up(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg;
    pqb_add(batch, "SELECT set_config('app.region', $1, false)", pqb_text("north"));
    return pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 100) == PQB_OK ? 0 : -1;
}

/* False if the round needs no more than this many allocations. */
static bool starve(pqb_pool **pool, size_t successes, int64_t *key)
{
    pqb_batch *batches[BATCHES];
    size_t submitted = 0;

    for (size_t n = 0; n < BATCHES; n++) {
        batches[n] = pqb_batch_new(flags[n]);
        for (int copy = 0; copy < 2; copy++)
            pqb_add(batches[n], "INSERT INTO t VALUES ($1) RETURNING id", pqb_int(*key + (int)n));
    }
    allocator_fail_after(successes, false);
    if (*pool == NULL) {
        *pool = pqb_pool_new(test_dsn(NULL), 1);
        pqb_pool_on_setup(*pool, set_up, NULL);
    }
    for (size_t n = 0; n < BATCHES; n++)
        submitted += pqb_pool_submit(*pool, batches[n]) == PQB_OK;
    for (; submitted > 0; submitted--)
        next_from_pool(*pool);
    const bool starved = allocator_relent() > 0;

    for (size_t n = 0; n < BATCHES; n++, ++*key) {
        const pqb_outcome outcome = pqb_outcome_of(batches[n], 1);
        const char *const kept =
            observe(test_format("SELECT count(*) = 2 FROM t WHERE id = %d", (int)*key));
        test_context("batch %zu, after %zu allocations: %s", n, successes,
                     pqb_error_message(batches[n]));
        CHECK(outcome != PQB_PENDING && (starved || pqb_status(batches[n]) == PQB_OK));
        if (outcome != PQB_UNKNOWN && flags[n] != PQB_INDEPENDENT)
            CHECK_STR(kept, outcome == PQB_COMMITTED ? "t" : "f");
        if (pqb_status(batches[n]) == PQB_OK)
            CHECK_STR(first_value(batches[n], 1), test_format("%d", (int)*key));
    }
    free_batches(batches, BATCHES);
    return starved;
}

SCENARIO(one_allocation_fails)
{
    const size_t stride = test_full() ? 1 : 7;
    pqb_pool *pool = NULL;
    int64_t key = 0;

    if (PQlibVersion() / 10000 == 16)
        test_skip("libpq 16 can crash in PQfinish if memory ran out as it began to connect");
    test_watchdog(test_full() ? 600 : 60);
    observe("CREATE TABLE t (id int); CREATE INDEX ON t (id)");
    for (size_t successes = 0; starve(&pool, successes, &key); successes += stride) {
        pqb_pool_free(pool);
        pool = NULL;
    }
    CHECK(key > 10 * BATCHES);
    pqb_pool_free(pool);
}

/* A trial that fails for lack of memory is the fault of none of its callers' statements. */
SCENARIO(one_allocation_of_a_trial_fails)
{
    enum { CALLERS = 40, REFUSALS = 4 };
    pqb_batch *batches[CALLERS];
    pqb_batch *const refused = new_insert(0, -1);
    bool starved = true;

    test_watchdog(test_full() ? 600 : 60);
    observe("CREATE TABLE t (id int); CREATE TABLE u (id int)");
    pqb_expect(refused, 0, 0);
    for (size_t successes = 0; starved; successes += test_full() ? 1 : 1 + successes / 2) {
        pqb_pool *const pool = open_pool(1);
        int committed = 0;

        test_context("after %zu allocations", successes);
        for (int n = 0; n < CALLERS; n++) {
            batches[n] = new_insert(PQB_MERGE | PQB_REGROUP, n);
            pqb_add(batches[n], "INSERT INTO u VALUES ($1)", pqb_int(n));
        }
        CHECK_OK(pqb_pool_run(pool, batches[0]));
        for (int n = 0; n < REFUSALS; n++)
            CHECK_INT(pqb_pool_run(pool, refused), PQB_E_STATEMENT);
        observe("DELETE FROM t; DELETE FROM u");
        for (int n = 0; n < CALLERS; n++)
            CHECK_OK(pqb_pool_submit(pool, batches[n]));
        allocator_fail_after(successes, false);
        while (COUNTER(pool, RESENDS) + COUNTER(pool, FAILED) == REFUSALS)
            turn_pool(pool);
        starved = allocator_relent() > 0;

        for (int n = 0; n < CALLERS; n++)
            committed += pqb_status(next_from_pool(pool)) == PQB_OK;
        CHECK_SEEN("SELECT count(*) FROM t", test_format("%d", committed));
        const int64_t shared = COUNTER(pool, SHARED);
        run_together(pool, batches, CALLERS);
        CHECK_INT(COUNTER(pool, SHARED) - shared, CALLERS);
        pqb_pool_free(pool);
        free_batches(batches, CALLERS);
    }
    pqb_batch_free(refused);
}

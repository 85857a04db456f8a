/* Random batches with groups, references and row counts end as they do without regrouping. */
#include "script.h"
#include "support.h"

#include <stdlib.h>

enum { MOST_STATEMENTS = 24, KEYS = 12 };

/* Nothing is deleted, so no constraint can be broken only in passing. */
static const char *const forms[] = {
    "INSERT INTO t VALUES ($1, $2) RETURNING k",
    "INSERT INTO u VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = u.v + 1 RETURNING v",
    "UPDATE t SET v = (v * 3 + $2) % 13 WHERE k = $1 RETURNING v",
    "SELECT (v + $2) % 13 FROM t WHERE k = $1",
    "SELECT (v + $2) % 13 FROM u WHERE k = $1",
    /* A barrier. */
    "SELECT ($1::int + $2 + 0 * pg_backend_pid()) % 13",
};

static unsigned below(uint64_t *state, size_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)((*state >> 33) % bound);
}

static void add_statement(pqb_batch *batch, uint64_t *state)
{
    const size_t i = pqb_batch_size(batch);
    const size_t form = below(state, below(state, 4) == 0 ? COUNT_OF(forms) : COUNT_OF(forms) - 1);
    const bool misses = below(state, 25) == 0;
    const size_t key = (form == 0) != misses ? KEYS + 1 + i : below(state, KEYS + 1);
    const char *const values[] = {test_format("%zu", key), test_format("%u", below(state, KEYS))};

    CHECK_OK(pqb_add_params(batch, forms[form], 2, NULL, values, NULL, NULL, 0));
    if (i > 0 && below(state, 4) == 0) {
        const size_t value = form == 0 ? 1 : below(state, 2);
        CHECK_OK(pqb_set_ref(batch, value, below(state, i), 0));
    }
    if (below(state, 4) == 0)
        CHECK_OK(pqb_expect(batch, 1, 1));
}

static void fill_at_random(pqb_batch *batch, uint64_t state)
{
    pqb_batch_clear(batch);
    while (pqb_batch_size(batch) < MOST_STATEMENTS) {
        const bool grouped = below(&state, 3) == 0;
        if (grouped)
            CHECK_OK(pqb_group_begin(batch, 0));
        for (unsigned left = grouped ? 1 + below(&state, 5) : 1; left > 0; left--)
            add_statement(batch, &state);
        if (grouped)
            CHECK_OK(pqb_group_end(batch));
    }
}

/* What follows a failure may have been rolled back or skipped. */
static const char *describe(const char *before, pqb_batch *batch, size_t i)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);

    if (outcome == PQB_FAILED)
        return test_format("%s F%s", before, sqlstate_of(batch, i));
    if (outcome == PQB_ROLLED_BACK || outcome == PQB_SKIPPED)
        return test_format("%s -", before);
    return test_format("%s %d:%s", before, (int)outcome,
                       pqb_affected(batch, i) > 0 ? first_value(batch, i) : "");
}

static const char *run(const test_session *session, uint64_t seed)
{
    const bool in_transaction = seed % 2 == 1;

    observe("DELETE FROM t; DELETE FROM u; INSERT INTO t SELECT g, g FROM generate_series(0, 12) g;"
            "INSERT INTO u TABLE t");
    fill_at_random(session->batch, seed);
    if (in_transaction)
        test_query(session->pg, "BEGIN");

    const int status = pqb_run(session->conn, session->batch);
    const char *text = test_format("%d at %zu:", status, pqb_error_index(session->batch));
    for (size_t i = 0; i < pqb_batch_size(session->batch); i++)
        text = describe(text, session->batch, i);
    if (in_transaction)
        test_query(session->pg, "COMMIT");
    return test_format("%s\n%s", text,
                       observe("TABLE t UNION ALL SELECT k + 100, v FROM u ORDER BY 1"));
}

static void compare(unsigned flags)
{
    const char *const seed_text = getenv("PQB_TEST_SEED");
    const uint64_t first = seed_text != NULL ? strtoull(seed_text, NULL, 10) : 1;

    observe("CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE u (LIKE t INCLUDING ALL)");
    test_session plain = test_open(flags | PQB_NO_PREPARE);
    test_session regrouped = script_open(flags);
    for (uint64_t seed = first; seed < first + (test_full() ? 60 : 4); seed++) {
        test_watchdog(60);
        test_context("seed %llu", (unsigned long long)seed);
        const char *const expected = run(&plain, seed);
        CHECK_STR(run(&regrouped, seed), expected);
        /* Failures pause merging. */
        if (seed % 4 == 0) {
            CHECK(test_full() || first > 1 || pqb_counter(regrouped.conn, PQB_COUNT_MERGED) > 0);
            test_close(&regrouped);
            regrouped = script_open(flags);
        }
    }
    test_close(&plain);
    test_close(&regrouped);
}

SCENARIO(ties_in_one_transaction)
{
    compare(0);
}

SCENARIO(ties_among_independent_statements)
{
    compare(PQB_INDEPENDENT);
}

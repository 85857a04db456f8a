/* PQB_CHAINED: a batch runs only if the one sealed before it succeeded. */
#include "support.h"

/* Seals one insert for each id at once, and returns their outcomes. */
static const char *run_together(const test_session *s, const unsigned *flags, const int *ids,
                                size_t count)
{
    char *outcomes = test_alloc(count + 1);

    for (size_t i = 0; i < count; i++)
        CHECK_OK(pqb_seal(s->conn, new_insert(flags[i], ids[i])));
    for (size_t i = 0; i < count; i++) {
        pqb_batch *done = await_done(s->conn);

        outcomes[i] = *test_outcomes(done);
        if (outcomes[i] == 'S') {
            CHECK_INT(pqb_status(done), PQB_E_CHAIN);
            CHECK_INT(pqb_batch_outcome(done), PQB_SKIPPED);
            CHECK(pqb_nothing_kept(done) && *pqb_error_message(done) != '\0');
        }
        pqb_batch_free(done);
    }
    return outcomes;
}

static const unsigned all_chained[] = {PQB_CHAINED, PQB_CHAINED, PQB_CHAINED, PQB_CHAINED};

SCENARIO(chain_runs_while_all_succeed)
{
    test_session s = open_with_ids(0);

    CHECK_STR(run_together(&s, all_chained, (const int[]){1, 2, 3, 4}, 4), "CCCC");
    CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t", "4");
    test_close(&s);
}

SCENARIO(chain_breaks_at_a_failure_until_an_unchained_batch)
{
    static const unsigned flags[] = {0, PQB_CHAINED, PQB_CHAINED, PQB_CHAINED, 0, PQB_CHAINED};
    test_session s = open_with_ids(0);

    CHECK_STR(run_together(&s, flags, (const int[]){1, -2, 3, 4, 5, 6}, 6), "CFSSCC");
    CHECK_SEEN(IDS, "1,5,6");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(chain_breaks_at_a_refused_commit)
{
    test_session s = open_with_deferred_key(0);

    CHECK_STR(run_together(&s, all_chained, (const int[]){1, 1, 2, 3}, 4), "CRSS");
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

static void check_next_is_skipped(const test_session *s)
{
    pqb_batch *next = new_insert(PQB_CHAINED, 99);

    CHECK_RUN(s->conn, next, PQB_E_CHAIN);
    CHECK_OUTCOMES(next, "S");
    CHECK_SEEN("SELECT count(*) FROM t WHERE id = 99", "0");
    pqb_batch_free(next);
    check_reusable(s);
}

SCENARIO(chain_remembers_a_batch_that_is_gone)
{
    test_session s = open_with_ids(0);

    add_id(s.batch, -1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    pqb_batch_clear(s.batch);
    check_next_is_skipped(&s);

    add_id(s.batch, -1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    pqb_batch_clear(s.batch);
    check_next_is_skipped(&s);
    test_close(&s);
}

SCENARIO(chain_breaks_at_a_refused_seal_behind_a_good_batch)
{
    test_session s = open_with_ids(0);
    pqb_batch *good = new_insert(0, 1);

    CHECK_OK(pqb_seal(s.conn, good));
    pqb_add(s.batch, NULL);
    CHECK_INT(pqb_seal(s.conn, s.batch), PQB_E_USAGE);
    check_next_is_skipped(&s);
    CHECK_OUTCOMES(good, "C");
    pqb_batch_free(good);
    test_close(&s);
}

SCENARIO(chain_breaks_at_a_missed_count_or_a_deadline)
{
    test_session s = open_with_ids(0);

    pqb_add(s.batch, IDS);
    pqb_expect(s.batch, 1, 1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    check_next_is_skipped(&s);

    pqb_batch_clear(s.batch);
    pqb_batch_set_deadline(s.batch, 30);
    pqb_add(s.batch, "SELECT pg_sleep(100)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    check_next_is_skipped(&s);
    test_close(&s);
}

SCENARIO(chain_breaks_at_any_independent_failure)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_id(s.batch, -1);
    add_id(s.batch, 1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    check_next_is_skipped(&s);
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

SCENARIO(chain_guards_a_commit)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);
    pqb_batch *commit = pqb_batch_new(PQB_CHAINED);

    test_query(s.pg, "BEGIN");
    add_id(s.batch, 1);
    add_id(s.batch, -1);
    pqb_add(commit, "COMMIT");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, commit, PQB_E_CHAIN);
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INTRANS);
    CHECK_SEEN(IDS, "");
    pqb_batch_free(commit);
    test_close(&s);
}

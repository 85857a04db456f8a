/* The probe of the way to the server: when it is sent, and what becomes of the batch behind it. */
#include "control.h"
#include "sweep.h"
#include "workload.h"

enum { IN_A_ROW = 3 };

typedef struct {
    unsigned flags;
    const char *script;
} recipe;

static pqb_batch *build(recipe r, int64_t *id)
{
    pqb_batch *batch = pqb_batch_new(r.flags);
    for (const char *letter = r.script; *letter; letter++)
        workload_add(batch, *letter, ++*id);
    return batch;
}

static int64_t resends(const test_session *s)
{
    return pqb_counter(s->conn, PQB_COUNT_RESENDS);
}

static void seal_and_wait(const test_session *s)
{
    CHECK_OK(pqb_seal(s->conn, s->batch));
    pqb_wait(s->conn, s->batch);
    CHECK_STR(pqb_error_message(s->batch), "");
}

SCENARIO(a_first_batch_of_writes_needs_no_answer)
{
    test_session s = test_open(0);
    int64_t id = 0;
    pqb_batch *const batches[] = {build((recipe){0, "iii"}, &id),
                                  build((recipe){PQB_INDEPENDENT, "ii"}, &id),
                                  build((recipe){0, "BiC"}, &id)};

    workload_create_tables();
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        CHECK_OK(pqb_seal(s.conn, batches[i]));
    AWAIT_SEEN("SELECT id FROM ledger ORDER BY id", "1,2,3");
    CHECK_OK(pqb_wait(s.conn, batches[0]));
    AWAIT_SEEN("SELECT id FROM ledger ORDER BY id", "1,2,3,4,5,7");
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        CHECK_OK(pqb_wait(s.conn, batches[i]));
        pqb_batch_free(batches[i]);
    }
    CHECK_INT(resends(&s), 0);
    test_close(&s);
}

SCENARIO(first_statement_stays_first)
{
    static const char *const statements[] = {
        "VACUUM ledger", "CREATE INDEX CONCURRENTLY ON ledger (good)", "DISCARD ALL",
        "BEGIN ISOLATION LEVEL SERIALIZABLE", "DO 'BEGIN COMMIT; END'"};

    workload_create_tables();
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        test_session s = test_open(0);
        pqb_add(s.batch, statements[i]);
        seal_and_wait(&s);
        test_close(&s);
    }
}

/* Each probe fails here, and so shows as a second attempt. */
SCENARIO(sent_once_and_only_where_needed)
{
    workload_create_tables();
    make_probes_fail();
    test_session s = test_open(0);

    workload_add(s.batch, 's', 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    workload_add(s.batch, 'i', 1);
    test_query(s.pg, "BEGIN");
    seal_and_wait(&s);
    test_query(s.pg, "COMMIT");
    CHECK_INT(resends(&s), 0);

    seal_and_wait(&s);
    seal_and_wait(&s);
    CHECK_INT(resends(&s), 1);

    /* No option spares a connection its probe. */
    reconnect(s.pg);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_YES));
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_NO));
    seal_and_wait(&s);
    CHECK_INT(resends(&s), 2);
    CHECK_SEEN("SELECT count(*) FROM ledger", "4");
    test_close(&s);
}

/* All that a caller can see of these batches, sealed in a row on a new session. */
static const char *story(const recipe row[IN_A_ROW], bool is_first)
{
    test_session s = test_open(0);
    pqb_batch *batches[IN_A_ROW];
    const char *text = "";
    int64_t id = 0;

    without_notices(s.pg);
    if (!is_first)
        test_learn_route(&s);
    for (size_t i = 0; i < IN_A_ROW; i++)
        CHECK_OK(pqb_seal(s.conn, batches[i] = build(row[i], &id)));
    for (size_t i = 0; i < IN_A_ROW; i++) {
        const int status = pqb_wait(s.conn, batches[i]);
        text = test_format("%s%d %s %s; ", text, status, test_outcomes(batches[i]),
                           pqb_error_sqlstate(batches[i]));
        pqb_batch_free(batches[i]);
    }
    CHECK(!is_first || resends(&s) > 0 || (row[0].flags & PQB_AUTO_ROLLBACK));
    text = test_format("%sstate %d; rows %s", text, PQtransactionStatus(s.pg),
                       observe("WITH gone AS (DELETE FROM ledger RETURNING id)"
                               " SELECT id FROM gone ORDER BY id"));
    test_close(&s);
    return text;
}

SCENARIO(failure_does_not_show)
{
    static const recipe recipes[] = {{0, "ii"},
                                     {0, "ix"},
                                     {0, "C"},
                                     {0, "Ri"},
                                     {0, "BiCi"},
                                     {0, "ri"},
                                     {0, "ei"},
                                     {0, "iyi"},
                                     {PQB_CHAINED, "i"},
                                     {PQB_AUTO_ROLLBACK, "Bix"},
                                     {PQB_SERIALIZABLE, "ii"},
                                     {PQB_SETTLE, "i"},
                                     {PQB_MERGE, "iiiiiiiiiiiiiiii"},
                                     {PQB_INDEPENDENT, "ixi"},
                                     {PQB_INDEPENDENT | PQB_SERIALIZABLE, "iii"}};
    const size_t count = COUNT_OF(recipes);
    const size_t stride = sweep_size(3, 1);

    workload_create_tables();
    make_probes_fail();
    for (size_t n = sweep_seed() % stride; n < count * count; n += stride) {
        /* Each recipe comes first and second, whatever the stride. */
        const recipe row[] = {recipes[n / count], recipes[(n + n / count) % count], {0, "i"}};
        test_watchdog(30);
        test_context("%s with flags %u, then %s with flags %u", row[0].script, row[0].flags,
                     row[1].script, row[1].flags);
        CHECK_STR(story(row, true), story(row, false));
    }
}

SCENARIO(batches_given_up_are_not_sent_again)
{
    workload_create_tables();
    make_probes_fail();
    for (int cancels = 0; cancels <= 1; cancels++) {
        test_session s = test_open(0);
        int64_t id = 0;
        pqb_batch *first = build((recipe){0, "i"}, &id);

        workload_add(s.batch, 'i', 2);
        CHECK_OK(pqb_seal(s.conn, first));
        CHECK_OK(pqb_seal(s.conn, s.batch));
        if (cancels)
            pqb_cancel(s.conn);
        else
            pqb_batch_clear(first);
        CHECK_INT(pqb_wait(s.conn, s.batch), cancels ? PQB_E_CANCELLED : PQB_OK);
        CHECK_OUTCOMES(s.batch, cancels ? "S" : "C");
        CHECK(pqb_is_clean(s.conn));
        CHECK_SEEN("SELECT id FROM ledger", "2");
        pqb_batch_free(first);
        test_close(&s);
    }
}

static void replace_backend_pid(const char *body)
{
    observe(test_format("ALTER FUNCTION pg_backend_pid RENAME TO real_pid;"
                        "CREATE FUNCTION pg_catalog.pg_backend_pid() RETURNS int LANGUAGE plpgsql"
                        " AS 'BEGIN %s; END'",
                        body));
}

static void restore_backend_pid(void)
{
    observe("DROP FUNCTION pg_backend_pid; ALTER FUNCTION real_pid RENAME TO pg_backend_pid");
}

SCENARIO(a_cancel_that_lands_on_the_probe_has_come_too_early)
{
    test_session s = test_open(0);

    workload_create_tables();
    replace_backend_pid("PERFORM pg_cancel_backend(real_pid()), pg_sleep(30)");
    workload_add(s.batch, 'i', 1);
    const int status = pqb_run(s.conn, s.batch);
    restore_backend_pid();
    CHECK_OK(status);
    CHECK_OUTCOMES(s.batch, "C");
    CHECK(pqb_is_clean(s.conn));
    CHECK_SEEN("SELECT count(*) FROM ledger", "1");
    test_close(&s);
}

/* As under a statement_timeout that is too short for it. That is no sign of a pooler. */
SCENARIO(cancelled_probe_is_tried_by_the_next_batch)
{
    test_session s = test_open(0);

    replace_backend_pid("RAISE query_canceled");
    pqb_add(s.batch, "SELECT 1");
    seal_and_wait(&s);
    seal_and_wait(&s);
    restore_backend_pid();
    seal_and_wait(&s);
    CHECK_INT(resends(&s), 2);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 1);
    test_close(&s);
}

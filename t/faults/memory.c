/* Fails each allocation of each workload in turn, and watches memory over many batches. */
#include "allocator.h"
#include "sweep.h"
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUICK_STRIDE = 6, LEAK_TRIES = 3 };

/* Not observe(), whose answers stay allocated. */
static int64_t ask_number(PGconn *pg, const char *sql)
{
    PGresult *result = PQexec(pg, sql);
    CHECK_INT(PQntuples(result), 1);
    const int64_t number = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return number;
}

static void await_exit(int backend)
{
    char sql[80];
    snprintf(sql, sizeof sql, "SELECT count(*) FROM pg_stat_get_activity(%d)", backend);
    while (ask_number(test_observer(), sql) > 0)
        test_sleep_ms(1);
}

static void check_error_is_clear(const trial *t)
{
    const pqb_batch *batch = t->batches[0];
    const bool always_succeeds = !strchr(t->work->fates, '-');
    const int status = batch ? pqb_status(batch) : PQB_OK;
    const bool is_own_failure = status == PQB_E_STATEMENT || status == PQB_E_COMMIT;

    if (status != PQB_OK && (always_succeeds || !is_own_failure) &&
        !strstr(pqb_error_message(batch), "memory"))
        FAIL("the error does not name memory: %s: %s", pqb_strerror(pqb_status(batch)),
             pqb_error_message(batch));
}

/* Returns false if the workload needs no more than this many allocations. */
static bool starve(const workload *work, size_t successes, bool for_good, tally *sum)
{
    PGconn *pg = without_notices(PQconnectdb(getenv("PQB_TEST_DSN")));
    const int backend = PQbackendPID(pg);
    trial t = trial_new(work);
    tally others = {0};

    CHECK_INT(PQstatus(pg), CONNECTION_OK);
    allocator_fail_after(successes, for_good);
    pqb_conn *conn = test_attach(pg);
    trial_run(&t, conn);
    for (size_t i = 0; i < pqb_batch_size(t.batches[0]); i++)
        pqb_result(t.batches[0], i);
    const bool starved = allocator_relent() > 0;

    if (!starved)
        trial_check_undisturbed(&t);
    if (conn)
        check_error_is_clear(&t);
    else
        conn = test_attach(pg);
    trial_release(&t);

    const bool was_clean = pqb_is_clean(conn);
    const trial next = trial_follow(&t, pg, conn);
    if (was_clean)
        trial_check_undisturbed(&next);
    if (next.status != PQB_OK) {
        PQreset(pg);
        trial_expect_success(work, conn, &others);
        await_exit(backend);
    }
    pqb_detach(conn);
    PQfinish(pg);
    trial_verify(&t, sum);
    trial_verify(&next, &others);
    return starved;
}

/* The C library keeps a few blocks from the first use of something. A leak comes every time. */
static bool starve_without_leak(const workload *work, size_t successes, bool for_good, tally *sum)
{
    for (int tries = 1;; tries++) {
        const int64_t before = allocator_blocks();
        const bool starved = starve(work, successes, for_good, sum);
        if (allocator_blocks() <= before)
            return starved;
        if (tries == LEAK_TRIES)
            FAIL("%" PRId64 " blocks leak", allocator_blocks() - before);
    }
}

static void sweep_allocations(bool for_good)
{
    tally sum = {0};

    workload_create_tables();
    for (size_t which = 0; which < workload_count; which++) {
        /* Regrouping asks about two statements, so it has twice the trials, each twice as long. */
        const bool regroups = strstr(workloads[which].name, "regrouped") != NULL;
        const size_t stride = sweep_size(regroups ? 8 * QUICK_STRIDE : QUICK_STRIDE, 1);
        dice d = dice_for(which);
        bool starved = true;
        for (size_t n = roll(&d, stride); starved; n += 1 + roll(&d, 2 * stride - 1)) {
            test_watchdog(30);
            test_context("%s, after %zu allocations", workloads[which].name, n);
            if (sweep_takes(n))
                starved = starve_without_leak(&workloads[which], n, for_good, &sum);
        }
    }
    CHECK(sum.trials > 2 * workload_count);
    tally_print(for_good ? "allocations failing for good" : "one allocation failing", &sum);
}

SCENARIO(one_allocation_fails)
{
    sweep_allocations(false);
}

SCENARIO(allocations_fail_for_good)
{
    sweep_allocations(true);
}

/* ---- The soak ---- */

enum {
    CLIENT_SLACK = 64 * 1024,
    BACKEND_SLACK = 512 * 1024,
    MERGE_EVERY = 4,
    MERGED_ROWS = 8,
    FAIL_EVERY = 64
};

/* Returns the number of rows that it claims to have committed. */
static int64_t run_new_sql(pqb_conn *conn, int64_t n)
{
    const bool merges = n % MERGE_EVERY == 0;
    const bool fails = n % FAIL_EVERY == 1;
    const int64_t rows = merges ? MERGED_ROWS : 2;
    pqb_batch *batch = pqb_batch_new(merges ? PQB_MERGE : 0);
    int64_t committed = 0;
    char sql[96];

    snprintf(sql, sizeof sql, "INSERT INTO soak VALUES ($1, %" PRId64 ")", n);
    for (int64_t i = 0; i < rows; i++)
        pqb_add(batch, sql, fails && i == 1 ? pqb_null() : pqb_int(i));
    CHECK_RUN(conn, batch, fails ? PQB_E_STATEMENT : PQB_OK);
    for (int64_t i = 0; i < rows; i++)
        committed += pqb_outcome_of(batch, (size_t)i) == PQB_COMMITTED;
    pqb_batch_free(batch);
    return committed;
}

SCENARIO(soak)
{
    static const char backend_bytes[] = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts";
    const int64_t total = (int64_t)sweep_size(6000, 1000000);
    const int64_t warm_up = 2000;
    test_session s = test_open(0);
    int64_t committed = 0;
    int64_t client = allocator_bytes();
    int64_t backend = ask_number(s.pg, backend_bytes);

    observe("CREATE UNLOGGED TABLE soak (a int NOT NULL, n bigint)");
    for (int64_t n = 0; n < total; n++) {
        if (n % warm_up == 0)
            test_watchdog(300);
        if (n == warm_up) {
            backend = ask_number(s.pg, backend_bytes);
            client = allocator_bytes();
        }
        committed += run_new_sql(s.conn, n);
    }
    client = allocator_bytes() - client;
    backend = ask_number(s.pg, backend_bytes) - backend;
    printf("soak: %" PRId64 " batches; the client grew by %" PRId64 " B, the backend by %" PRId64
           " B\n",
           total, client, backend);
    CHECK_INT(ask_number(test_observer(), "SELECT count(*) FROM soak"), committed);
    CHECK_RANGE(client, INT64_MIN, CLIENT_SLACK);
    CHECK_RANGE(backend, INT64_MIN, BACKEND_SLACK);
    CHECK_RANGE(ask_number(s.pg, "SELECT count(*) FROM pg_prepared_statements"), 1,
                2 * pqb_option_value(s.conn, PQB_OPT_CACHE_SIZE));
    test_close(&s);
}

#include "trial.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STREAM_BATCH_SIZE = 2, MERGED_BATCH_SIZE = 16 };

/* All ids have as many digits, so that every run of a workload has as many bytes. */
static _Atomic int64_t next_id = 1000000000;

trial trial_new(const workload *work)
{
    return (trial){.work = work, .first_id = atomic_fetch_add(&next_id, TRIAL_ROWS)};
}

static size_t row_count(const trial *t)
{
    return strlen(t->work->fates);
}

static void note_status(trial *t, int status)
{
    if (t->status == PQB_OK)
        t->status = status;
}

static bool may_be_kept(pqb_outcome claim)
{
    return claim == PQB_COMMITTED || claim == PQB_UNKNOWN;
}

/* ---- Batches ---- */

static size_t part_count(const trial *t)
{
    size_t count = 0;
    while (count < WORKLOAD_PARTS && t->work->parts[count].script)
        count++;
    return count;
}

static void build(trial *t)
{
    int64_t id = t->first_id;
    for (size_t part = 0; part < part_count(t); part++) {
        pqb_batch *batch = t->batches[part] = pqb_batch_new(t->work->parts[part].flags);
        pqb_batch_set_deadline(batch, t->deadline_ms);
        for (const char *letter = t->work->parts[part].script; *letter; letter++) {
            workload_add(batch, *letter, id);
            id += workload_writes(*letter);
        }
    }
}

/* A statement that was never added, or whose batch was never sealed, did not run. */
static pqb_outcome claim_of(const trial *t, const pqb_batch *batch, size_t i)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);

    if (outcome == PQB_PENDING) {
        CHECK(t->status != PQB_OK);
        return PQB_SKIPPED;
    }
    if (may_be_kept(outcome))
        CHECK(!pqb_nothing_kept(batch));
    if (outcome == PQB_UNCOMMITTED && t->work->mode == RUN_IN_TRANSACTION)
        return pqb_batch_outcome(t->batches[WORKLOAD_PARTS - 1]);
    return outcome;
}

static void collect(trial *t)
{
    size_t row = 0;
    for (size_t part = 0; part < part_count(t); part++) {
        const char *script = t->work->parts[part].script;
        for (size_t i = 0; script[i]; i++)
            if (workload_writes(script[i]))
                t->claims[row++] = claim_of(t, t->batches[part], i);
    }
    CHECK_INT(row, row_count(t));
}

static void note_end(trial *t, const pqb_batch *batch, int status)
{
    note_status(t, status);
    if (!batch)
        return;
    CHECK_INT(pqb_status(batch), status);
    CHECK(pqb_batch_outcome(batch) != PQB_PENDING);
    CHECK_INT(*pqb_error_message(batch) == '\0', status == PQB_OK);
    for (size_t i = 0; i < pqb_batch_size(batch); i++) {
        const pqb_outcome outcome = pqb_outcome_of(batch, i);
        CHECK(outcome != PQB_PENDING);
        CHECK(status != PQB_OK || (outcome != PQB_UNKNOWN && outcome != PQB_SKIPPED));
    }
}

static void run_together(trial *t, pqb_conn *conn)
{
    int sealed[WORKLOAD_PARTS] = {0};

    for (size_t part = 0; part < part_count(t); part++)
        sealed[part] = pqb_seal(conn, t->batches[part]);
    for (size_t part = 0; part < part_count(t); part++) {
        pqb_batch *batch = t->batches[part];
        note_end(t, batch, sealed[part] == PQB_OK ? pqb_wait(conn, batch) : sealed[part]);
    }
}

static void run_in_transaction(trial *t, pqb_conn *conn)
{
    note_end(t, t->batches[0], pqb_run(conn, t->batches[0]));
    if (t->status != PQB_OK)
        return;
    for (size_t part = 1; part < part_count(t); part++)
        note_end(t, t->batches[part], pqb_run(conn, t->batches[part]));
}

static int run_each_statement(void *data, pqb_conn *conn, pqb_batch *batch)
{
    const trial *t = data;
    const char *script = t->work->parts[0].script;

    for (size_t i = 0; script[i]; i++) {
        pqb_batch_clear(batch);
        workload_add(batch, script[i], t->first_id + (int64_t)i);
        if (script[i + 1])
            pqb_run(conn, batch);
    }
    return PQB_OK;
}

static void run_as_function(trial *t, pqb_conn *conn)
{
    pqb_batch *batch = t->batches[0] = pqb_batch_new(t->work->parts[0].flags);

    pqb_batch_set_deadline(batch, t->deadline_ms);
    note_end(t, batch, pqb_transact(conn, batch, run_each_statement, t, 1, 0, NULL));
    CHECK_INT(pqb_nothing_kept(batch), !may_be_kept(pqb_batch_outcome(batch)));
    for (size_t row = 0; row < row_count(t); row++)
        t->claims[row] = pqb_batch_outcome(batch);
}

/* ---- Streams ---- */

typedef struct {
    uint64_t count;
    pqb_outcome outcomes[TRIAL_ROWS];
} reports;

static void note_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    reports *seen = data;
    CHECK_INT(position, seen->count);
    seen->outcomes[seen->count++] = pqb_outcome_of(batch, i);
}

/* The place to resume at makes the claims, and no report may contradict it. */
static void collect_stream(trial *t, const pqb_stream *stream, const reports *seen)
{
    uint64_t unknown = 0;
    const uint64_t resume = pqb_stream_resume_at(stream, &unknown);

    for (size_t row = 0; row < row_count(t); row++) {
        const pqb_outcome doubt = row < resume + unknown ? PQB_UNKNOWN : PQB_ROLLED_BACK;
        t->claims[row] = row < resume ? PQB_COMMITTED : doubt;
        if (row >= seen->count || seen->outcomes[row] == PQB_UNCOMMITTED)
            continue;
        if (may_be_kept(seen->outcomes[row]))
            CHECK(may_be_kept(t->claims[row]));
        if (t->claims[row] == PQB_COMMITTED || seen->outcomes[row] == PQB_COMMITTED)
            CHECK_INT(seen->outcomes[row], t->claims[row]);
    }
}

static void run_as_stream(trial *t, pqb_conn *conn)
{
    const char *script = t->work->parts[0].script;
    pqb_stream *stream = pqb_stream_new(conn, t->work->parts[0].flags);
    reports seen = {0};

    pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS,
                          (t->work->parts[0].flags & PQB_MERGE) ? MERGED_BATCH_SIZE
                                                                : STREAM_BATCH_SIZE);
    pqb_stream_set_option(stream, PQB_STREAM_DEADLINE_MS, t->deadline_ms);
    pqb_stream_on_report(stream, note_report, &seen);
    for (size_t i = 0; script[i]; i++)
        workload_add(pqb_stream_next(stream), script[i], t->first_id + (int64_t)i);
    note_status(t, pqb_stream_finish(stream));
    if (stream)
        CHECK_INT(*pqb_stream_error_message(stream) == '\0', t->status == PQB_OK);
    collect_stream(t, stream, &seen);
    pqb_stream_free(stream);
}

void trial_run(trial *t, pqb_conn *conn)
{
    if (t->work->mode == RUN_AS_STREAM) {
        run_as_stream(t, conn);
    } else if (t->work->mode == RUN_AS_FUNCTION) {
        run_as_function(t, conn);
    } else {
        build(t);
        (t->work->mode == RUN_TOGETHER ? run_together : run_in_transaction)(t, conn);
        collect(t);
    }
    CHECK_INT(pqb_in_flight(conn), 0);
}

bool trial_can_settle(const trial *t)
{
    return (t->work->parts[0].flags & PQB_SETTLE) && t->claims[0] == PQB_UNKNOWN;
}

int trial_settle(trial *t, pqb_conn *conn, int timeout_ms)
{
    const int status = pqb_settle(conn, t->batches[0], timeout_ms);
    collect(t);
    return status;
}

void trial_release(trial *t)
{
    for (size_t part = 0; part < WORKLOAD_PARTS; part++) {
        pqb_batch_free(t->batches[part]);
        t->batches[part] = NULL;
    }
}

/* ---- Checks ---- */

void trial_check_undisturbed(const trial *t)
{
    for (size_t row = 0; row < row_count(t); row++)
        if (t->work->fates[row] == '-' ? may_be_kept(t->claims[row])
                                       : t->claims[row] != PQB_COMMITTED)
            FAIL("%s: row %zu is %s (%s: %s)", t->work->name, row, pqb_outcome_name(t->claims[row]),
                 pqb_strerror(t->status), pqb_error_message(t->batches[0]));
}

static void count_copies(const trial *t, int copies[TRIAL_ROWS])
{
    char sql[400];
    snprintf(sql, sizeof sql,
             "SELECT id FROM ledger WHERE id >= %" PRId64 " AND id < %" PRId64 " UNION ALL"
             " SELECT id * %d + digit FROM purse, generate_series(0, %d) digit,"
             " generate_series(1, div(n, 10::numeric ^ digit) %% 10) WHERE id = %" PRId64,
             t->first_id, t->first_id + TRIAL_ROWS, TRIAL_ROWS, TRIAL_ROWS - 1,
             t->first_id / TRIAL_ROWS);

    PGresult *ids = PQexec(test_observer(), sql);
    CHECK_INT(PQresultStatus(ids), PGRES_TUPLES_OK);
    for (int i = 0; i < PQntuples(ids); i++)
        copies[strtoll(PQgetvalue(ids, i, 0), NULL, 10) - t->first_id]++;
    PQclear(ids);
}

void trial_verify(const trial *t, tally *sum)
{
    const char *fates = t->work->fates;
    int copies[TRIAL_ROWS] = {0};

    count_copies(t, copies);
    for (size_t row = 0; fates[row]; row++) {
        const pqb_outcome claim = t->claims[row];
        const size_t leader = (size_t)(strchr(fates, fates[row]) - fates);

        if (copies[row] < (claim == PQB_COMMITTED) || copies[row] > may_be_kept(claim))
            FAIL("false outcome: %s row %zu is \"%s\" (%s), and the table has it %d times",
                 t->work->name, row, pqb_outcome_name(claim), pqb_strerror(t->status), copies[row]);
        if (fates[row] == '-' ? copies[row] > 0
                              : fates[row] != '.' && copies[row] != copies[leader])
            FAIL("part of a transaction was kept: %s row %zu", t->work->name, row);
        sum->kept += claim == PQB_COMMITTED;
        sum->unknown += claim == PQB_UNKNOWN;
        sum->not_kept += !may_be_kept(claim);
    }
    sum->trials++;
}

void trial_expect_success(const workload *work, pqb_conn *conn, tally *sum)
{
    trial t = trial_new(work);
    trial_run(&t, conn);
    trial_check_undisturbed(&t);
    trial_release(&t);
    trial_verify(&t, sum);
}

void trial_every_workload(pqb_conn *conn, size_t rounds, const char *title)
{
    tally sum = {0};
    for (size_t n = 0; n < rounds * workload_count; n++)
        trial_expect_success(&workloads[n % workload_count], conn, &sum);
    tally_print(title, &sum);
}

void trial_check_own_transaction(const trial *t)
{
    if (!strchr(t->work->parts[0].script, 'B'))
        FAIL("%s: the library left a transaction of its own open (%s)", t->work->name,
             pqb_strerror(t->status));
}

trial trial_follow(const trial *t, PGconn *pg, pqb_conn *conn)
{
    const PGTransactionStatusType state = PQtransactionStatus(pg);
    const bool usable = PQstatus(pg) == CONNECTION_OK && !*pqb_conn_error_message(conn);
    trial next = trial_new(workload_named("plain"));

    if (usable && (state == PQTRANS_INTRANS || state == PQTRANS_INERROR)) {
        pqb_batch *batch = pqb_batch_new(0);
        CHECK(!pqb_is_clean(conn));
        trial_check_own_transaction(t);
        pqb_batch_set_deadline(batch, t->deadline_ms);
        workload_add(batch, 'R', 0);
        pqb_run(conn, batch);
        pqb_batch_free(batch);
    }
    next.deadline_ms = t->deadline_ms;
    trial_run(&next, conn);
    trial_release(&next);
    return next;
}

void tally_print(const char *title, const tally *sum)
{
    printf("%s: %zu trials; rows committed %zu, not kept %zu, unknown %zu\n", title, sum->trials,
           sum->kept, sum->not_kept, sum->unknown);
}

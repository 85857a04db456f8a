/* What the header promises, spelt out as plain statements that run one at a time. */
#include "round.h"

#include <string.h>

enum { MAX_SAVEPOINTS = 16 };

/* A batch as it runs: the statements from start to end of a job. */
typedef struct {
    PGconn *pg;
    const job *work;
    report *out;
    unsigned flags;
    size_t start, end;
    bool implicit;                     /* the open transaction stands in for the batch's own */
    bool opened;                       /* the open transaction comes from a BEGIN in the batch */
    bool refused;                      /* a COMMIT was answered with a rollback */
    size_t savepoints[MAX_SAVEPOINTS]; /* the statements that made those still in force */
    size_t depth;
} run;

static bool is_idle(const PGconn *pg)
{
    return PQtransactionStatus(pg) == PQTRANS_IDLE;
}

static void begin(PGconn *pg, unsigned flags)
{
    test_query(pg, flags & PQB_READ_ONLY         ? "BEGIN READ ONLY"
                   : flags & PQB_REPEATABLE_READ ? "BEGIN ISOLATION LEVEL REPEATABLE READ"
                   : flags & PQB_SERIALIZABLE    ? "BEGIN ISOLATION LEVEL SERIALIZABLE"
                                                 : "BEGIN");
}

static void note_failure(report *out, int status, size_t index, const PGresult *error)
{
    const char *sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    if (out->status != PQB_OK)
        return;
    out->status = status;
    out->error_index = index;
    out->sqlstate = test_format("%s", sqlstate ? sqlstate : "");
}

/* Gives an outcome to the statements from this one on that were still open. */
static void settle(const run *r, size_t from, pqb_outcome outcome)
{
    for (size_t i = from; i < r->end; i++) {
        if (r->out->answers[i].outcome == PQB_UNCOMMITTED)
            r->out->answers[i].outcome = outcome;
    }
}

static void transaction_ended(run *r, pqb_outcome outcome)
{
    settle(r, r->start, outcome);
    r->out->outcome = outcome;
    r->depth = 0;
    r->implicit = false;
    r->opened = !is_idle(r->pg) && r->opened;
}

/* The error, or NULL if it committed. */
static PGresult *commit(PGconn *pg)
{
    PGresult *result = PQexec(pg, "COMMIT");

    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        return result;
    PQclear(result);
    return NULL;
}

static void commit_own_transaction(run *r)
{
    PGresult *error = commit(r->pg);

    if (error)
        note_failure(r->out, PQB_E_COMMIT, PQB_NO_STATEMENT, error);
    transaction_ended(r, error ? PQB_ROLLED_BACK : PQB_COMMITTED);
    PQclear(error);
}

/* Drops the savepoints above the one named, and all of the batch's if that one is older. */
static void unwind_to(run *r, int name)
{
    while (r->depth > 0 && r->work->statements[r->savepoints[r->depth - 1]].savepoint != name)
        r->depth--;
}

static void undo_since_savepoint(const run *r)
{
    settle(r, r->depth > 0 ? r->savepoints[r->depth - 1] + 1 : r->start, PQB_ROLLED_BACK);
}

static void follow_control(run *r, size_t i)
{
    const statement *one = &r->work->statements[i];

    switch (one->role) {
    case ROLE_BEGIN:
        r->opened |= r->implicit;
        r->implicit = false;
        break;
    case ROLE_COMMIT:
    case ROLE_ROLLBACK:
        if (strcmp(PQcmdStatus(r->out->answers[i].result), "COMMIT") == 0) {
            transaction_ended(r, PQB_COMMITTED);
            break;
        }
        r->refused |= one->role == ROLE_COMMIT;
        transaction_ended(r, PQB_ROLLED_BACK);
        break;
    case ROLE_SAVEPOINT:
        CHECK(r->depth < MAX_SAVEPOINTS);
        r->savepoints[r->depth++] = i;
        break;
    case ROLE_RELEASE:
        unwind_to(r, one->savepoint);
        r->depth -= r->depth > 0;
        break;
    case ROLE_ROLLBACK_TO:
        unwind_to(r, one->savepoint);
        undo_since_savepoint(r);
        r->out->answers[i].outcome = PQB_UNCOMMITTED;
        break;
    case ROLE_WORK:
    case ROLE_COPY_IN:
    case ROLE_COPY_OUT:
        break;
    }
}

static void fail_transaction(run *r, size_t i)
{
    const bool at_commit = r->work->statements[i].role == ROLE_COMMIT;

    note_failure(r->out, at_commit ? PQB_E_COMMIT : PQB_E_STATEMENT, i, r->out->answers[i].result);
    /* A missed count acts as an error. */
    if (PQtransactionStatus(r->pg) == PQTRANS_INTRANS)
        PQclear(PQexec(r->pg, "SELECT 1 / 0"));
    undo_since_savepoint(r);
    r->out->outcome = PQB_ROLLED_BACK;
    if (is_idle(r->pg))
        transaction_ended(r, PQB_ROLLED_BACK);
}

/*
 * A transaction that has failed is still uncommitted if a savepoint keeps some of the work alive.
 */
static void note_open_work(const run *r)
{
    for (size_t i = r->start; i < r->end; i++) {
        if (r->out->answers[i].outcome == PQB_UNCOMMITTED)
            r->out->outcome = PQB_UNCOMMITTED;
    }
}

static void run_atomic(run *r)
{
    bool failed = false;

    for (size_t i = r->start; i < r->end && !failed; i++) {
        if (is_idle(r->pg)) {
            begin(r->pg, r->flags);
            r->implicit = true;
        }
        failed = !run_plainly(r->pg, &r->work->statements[i], &r->out->answers[i]);
        if (failed)
            fail_transaction(r, i);
        else
            follow_control(r, i);
    }
    if (r->implicit && !failed)
        commit_own_transaction(r);
    if (r->refused)
        note_failure(r->out, PQB_E_COMMIT, PQB_NO_STATEMENT, NULL);
    if (r->implicit || (r->opened && (r->flags & PQB_AUTO_ROLLBACK))) {
        note_failure(r->out, PQB_E_USAGE, PQB_NO_STATEMENT, NULL);
        test_query(r->pg, "ROLLBACK");
        transaction_ended(r, PQB_ROLLED_BACK);
        /* After a final COMMIT AND CHAIN, the transaction that was rolled back held nothing. */
        if (r->out->answers[r->end - 1].outcome == PQB_COMMITTED)
            r->out->outcome = PQB_COMMITTED;
    }
    note_open_work(r);
}

static void run_in_own_transaction(const run *r, size_t i)
{
    answer *got = &r->out->answers[i];

    begin(r->pg, r->flags);
    if (!run_plainly(r->pg, &r->work->statements[i], got)) {
        test_query(r->pg, "ROLLBACK");
        return;
    }
    PGresult *error = commit(r->pg);
    got->outcome = error ? PQB_FAILED : PQB_COMMITTED;
    if (error) {
        PQclear(got->result);
        got->result = error;
    }
}

static void run_independent(const run *r)
{
    for (size_t i = r->start; i < r->end; i++) {
        answer *got = &r->out->answers[i];

        if (is_idle(r->pg)) {
            run_in_own_transaction(r, i);
        } else if (PQtransactionStatus(r->pg) == PQTRANS_INERROR) {
            run_plainly(r->pg, &r->work->statements[i], got);
        } else {
            test_query(r->pg, "SAVEPOINT alone");
            test_query(r->pg, run_plainly(r->pg, &r->work->statements[i], got)
                                  ? "RELEASE alone"
                                  : "ROLLBACK TO alone; RELEASE alone");
        }
        if (got->outcome == PQB_FAILED)
            note_failure(r->out, PQB_E_STATEMENT, i, got->result);
        r->out->outcome = got->outcome == PQB_FAILED ? PQB_ROLLED_BACK : got->outcome;
    }
    note_open_work(r);
}

static void run_statements(run r)
{
    if (r.flags & (PQB_INDEPENDENT | PQB_AUTOCOMMIT))
        run_independent(&r);
    else
        run_atomic(&r);
}

static void run_batch(side *twin, const job *work, report *out)
{
    if ((work->flags & MODES) && !is_idle(twin->pg))
        out->status = PQB_E_USAGE;
    else if ((work->flags & PQB_CHAINED) && twin->last_status != PQB_OK)
        out->status = PQB_E_CHAIN;
    else
        run_statements((run){twin->pg, work, out, work->flags, 0, .end = work->count});
    twin->last_status = out->status;
}

static void run_stream(PGconn *pg, const job *work, report *out)
{
    const bool goes_on = work->flags & PQB_INDEPENDENT;

    if (work->flags & PQB_ONE_TRANSACTION)
        begin(pg, 0);
    for (size_t start = 0; start < work->count && (goes_on || out->status == PQB_OK);) {
        const size_t length = (work->flags & PQB_AUTOCOMMIT) ? 1 : work->cut_at;
        const size_t end = start + length < work->count ? start + length : work->count;
        run_statements((run){pg, work, out, work->flags, start, .end = end});
        if (goes_on || out->status == PQB_OK)
            out->resume_at = end;
        start = end;
    }
    if (work->flags & PQB_ONE_TRANSACTION) {
        const bool failed = PQtransactionStatus(pg) == PQTRANS_INERROR;
        PGresult *error = commit(pg);
        if (error)
            out->status = PQB_E_COMMIT;
        if (error || failed)
            out->resume_at = 0;
        PQclear(error);
    } else if (PQtransactionStatus(pg) == PQTRANS_INERROR) {
        out->resume_at = 0;
    }
}

void run_on_twin(side *twin, const episode *work, report reports[])
{
    for (size_t i = 0; i < work->count; i++) {
        const job *one = &work->jobs[i];

        reports[i] = report_new(one);
        if (one->kind == JOB_BATCH)
            run_batch(twin, one, &reports[i]);
        else if (one->kind == JOB_STREAM)
            run_stream(twin->pg, one, &reports[i]);
        else
            run_lone_statement(twin, one, &reports[i]);
        reports[i].transaction = PQtransactionStatus(twin->pg);
    }
}

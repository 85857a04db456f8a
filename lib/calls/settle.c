/*
 * Settles a lost commit by asking the server about the transaction's id.
 *
 * An id that never reached the disk is given out again after a crash, and a copy
 * of the cluster gives out the same ids as its original. So an answer counts
 * only as far as what the transaction noted shows that this server's history contains ours.
 */
#include "base/codec/digits.h"
#include "base/os/clock.h"
#include "batch/batch.h"
#include "core/plan/xact_info.h"
#include "pqbatch.h"

#include <stdlib.h>
#include <string.h>

enum {
    ANSWER_CHECKPOINTED = PQBI_XACT_SERVER_COLUMNS, /* after all that was flushed */
    ANSWER_SHUTDOWN_TIME,                           /* if the last checkpoint is a shutdown's */
    ANSWER_STATUS
};

enum {
    TIMELINE_DIGITS = 8,
    LONGEST_PAUSE_MS = 100,
    LEAST_QUESTION_MS = 1000 /* even a timeout of 0 leaves time to ask once */
};

/*
 * pg_xact_status raises an error for an id that was not given out yet, and older
 * minor releases say "committed" a moment before others can see the rows.
 */
static const char question[] = PQBI_XACT_SERVER_SQL
    ", c.checkpoint_lsn OPERATOR(pg_catalog.>=) CAST($2 AS pg_catalog.pg_lsn), "
    "CASE WHEN c.checkpoint_lsn OPERATOR(pg_catalog.=) c.redo_lsn "
    "THEN EXTRACT(epoch FROM c.checkpoint_time) END, CASE "
    "WHEN x OPERATOR(pg_catalog.>=) pg_catalog.pg_snapshot_xmax(s) "
    "AND pg_catalog.age(pg_catalog.xid(x)) OPERATOR(pg_catalog.<=) 0 THEN 'unused' "
    "WHEN NOT pg_catalog.pg_visible_in_snapshot(x, s) THEN 'in progress' "
    "ELSE pg_catalog.pg_xact_status(x) END "
    "FROM pg_catalog.pg_control_checkpoint() c, pg_catalog.pg_current_snapshot() s, "
    "CAST($1 AS pg_catalog.xid8) x";

/* How the server that answers stands to the one on which the transaction ran. */
typedef enum {
    HISTORY_FOREIGN,  /* another cluster, a copy, a standby, or a later timeline */
    HISTORY_UNBROKEN, /* the same server, with no crash since */
    HISTORY_DOUBTFUL  /* the same server, which may have lost the id and used it again */
} history;

/* NULL reads as "". */
static const char *field(const PGresult *row, int column)
{
    return PQgetvalue(row, 0, column);
}

static bool agree(const PGresult *noted, const PGresult *answer, int column)
{
    return *field(noted, column) && strcmp(field(noted, column), field(answer, column)) == 0;
}

static int64_t whole_seconds(const PGresult *row, int column)
{
    int64_t seconds = 0;

    pqbi_scan_signed(field(row, column), PQBI_TERMINATED, &seconds);
    return seconds;
}

static bool is_same_primary(const PGresult *noted, const PGresult *answer)
{
    return agree(noted, answer, PQBI_XACT_SYSTEM) && agree(noted, answer, PQBI_XACT_PORT) &&
           strncmp(field(noted, PQBI_XACT_WAL_FILE), field(answer, PQBI_XACT_WAL_FILE),
                   TIMELINE_DIGITS) == 0;
}

static history judge_history(const PGresult *noted, const PGresult *answer)
{
    /* Both a shutdown and a recovery end with a checkpoint after all that was flushed. */
    const bool checkpointed = *field(answer, ANSWER_CHECKPOINTED) == 't';
    const bool kept_stats = agree(noted, answer, PQBI_XACT_STATS_RESET);
    const int64_t ran = whole_seconds(noted, PQBI_XACT_TIME);
    const int64_t shut_down = whole_seconds(answer, ANSWER_SHUTDOWN_TIME);
    const int64_t started = whole_seconds(answer, PQBI_XACT_STARTED);

    if (!is_same_primary(noted, answer))
        return HISTORY_FOREIGN;
    if (agree(noted, answer, PQBI_XACT_STARTED))
        return kept_stats || !checkpointed ? HISTORY_UNBROKEN : HISTORY_DOUBTFUL;
    if (!checkpointed || started < ran)
        return HISTORY_FOREIGN;

    /* A copy of a stopped server keeps its statistics too, but lacks the later shutdown. */
    return kept_stats && ran <= shut_down && shut_down <= started ? HISTORY_UNBROKEN
                                                                  : HISTORY_DOUBTFUL;
}

/* PQB_PENDING means that the old backend may still be at work. */
static pqb_outcome judge(const PGresult *noted, const PGresult *answer)
{
    const bool is_whole = PQntuples(answer) == 1 && PQnfields(answer) > ANSWER_STATUS;
    const history past = is_whole ? judge_history(noted, answer) : HISTORY_FOREIGN;
    if (past == HISTORY_FOREIGN)
        return PQB_UNKNOWN;

    const char *const status = field(answer, ANSWER_STATUS);
    if (strcmp(status, "committed") == 0)
        return past == HISTORY_UNBROKEN ? PQB_COMMITTED : PQB_UNKNOWN;

    /* A commit that survived would still hold its id, so these are sure even after a crash. */
    if (strcmp(status, "aborted") == 0 || strcmp(status, "unused") == 0)
        return PQB_ROLLED_BACK;
    if (strcmp(status, "in progress") == 0)
        return agree(noted, answer, PQBI_XACT_STARTED) ? PQB_PENDING : PQB_ROLLED_BACK;

    return PQB_UNKNOWN; /* so old that the server has forgotten it */
}

/* Each pause is spent on the server, so that pqb_cancel and a lost link both end it. */
static int ask_until_sure(pqb_conn *conn, const PGresult *noted, int timeout_ms,
                          pqb_outcome *outcome)
{
    const int64_t end = pqbi_now_ns() + (int64_t)timeout_ms * PQBI_NS_PER_MS;
    pqb_batch *const batch = pqb_batch_new(PQB_READ_COMMITTED | PQB_READ_ONLY | PQB_NO_PREPARE);
    int status = PQB_OK;

    *outcome = PQB_PENDING;
    for (int pause = 0, left = timeout_ms; status == PQB_OK && *outcome == PQB_PENDING;) {
        pqb_batch_clear(batch);
        pqb_batch_set_deadline(batch, left > LEAST_QUESTION_MS ? left : LEAST_QUESTION_MS);
        pqb_add(batch, "SELECT pg_catalog.pg_sleep($1)",
                pqb_float((pause < left ? pause : left) / 1000.0));
        pqb_add(batch, question, pqb_text(field(noted, PQBI_XACT_XID)),
                pqb_text(field(noted, PQBI_XACT_FLUSHED)));
        status = pqb_run(conn, batch);
        *outcome = judge(noted, pqb_result(batch, 1));
        left = pqbi_ms_until(end);
        if (status == PQB_OK && *outcome == PQB_PENDING && left == 0)
            status = PQB_E_DEADLINE;
        pause = pause < LONGEST_PAUSE_MS / 2 ? pause * 2 + 1 : LONGEST_PAUSE_MS;
    }
    pqb_batch_free(batch);
    return status;
}

static bool has_unknown(const pqb_batch *batch)
{
    for (size_t i = 0; i < pqb_batch_size(batch); i++)
        if (pqb_outcome_of(batch, i) == PQB_UNKNOWN)
            return true;
    return pqb_batch_outcome(batch) == PQB_UNKNOWN;
}

int pqb_settle(pqb_conn *conn, pqb_batch *batch, int timeout_ms)
{
    pqb_outcome outcome = PQB_ROLLED_BACK; /* stands if it ran on a standby, which cannot write */
    int status = PQB_OK;

    if (!batch)
        return PQB_E_MEMORY;
    if (!conn || timeout_ms < 0 || pqb_in_flight(conn) > 0 ||
        pqb_batch_outcome(batch) == PQB_PENDING)
        return PQB_E_USAGE;
    if (!has_unknown(batch))
        return PQB_OK;

    const PGresult *const noted = batch->outcome == PQB_UNKNOWN ? batch->xact_info : NULL;
    if (PQntuples(noted) != 1 || PQnfields(noted) != PQBI_XACT_COLUMNS)
        return PQB_E_USAGE;
    /* The id is the coordinator's, and a worker may commit whatever becomes of that. */
    if (!PQgetisnull(noted, 0, PQBI_XACT_CITUS))
        return PQB_OK;
    if (!PQgetisnull(noted, 0, PQBI_XACT_XID))
        status = ask_until_sure(conn, noted, timeout_ms, &outcome);
    if (status == PQB_OK && outcome != PQB_UNKNOWN)
        pqbi_batch_settle(batch, outcome);
    return status;
}

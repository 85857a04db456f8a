/* Takes results from libpq, and matches each with the reply that is due. */
#include "core/pipeline/internal.h"

static bool wants_rows_split(const pqbi_reply *reply)
{
    if (reply->purpose.role == PQBI_FOR_MERGED)
        return pqbi_discards_rows(reply->purpose.chunk_role) && !reply->voided;
    if (reply->purpose.role != PQBI_FOR_STATEMENT || reply->voided)
        return false;
    const pqbi_extra *const extra = pqbi_extra_at(reply->flight->batch, reply->purpose.position);
    return extra != NULL && extra->take_rows != NULL;
}

static bool fits(const pqb_conn *conn, const pqbi_reply *reply, ExecStatusType status)
{
    const bool skipping = conn->server.segment != PQBI_SEGMENT_RUNNING;
    const pqbi_role role = reply->purpose.role;

    if (role == PQBI_FOR_SYNC)
        return status == PGRES_PIPELINE_SYNC || (status == PGRES_FATAL_ERROR && !skipping);
    if (skipping)
        return status == PGRES_PIPELINE_ABORTED;
    if (role == PQBI_FOR_ABORT ||
        (reply->voided && (role == PQBI_FOR_STATEMENT || role == PQBI_FOR_MERGED)))
        return status == PGRES_FATAL_ERROR;
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY ||
           status == PGRES_FATAL_ERROR;
}

/*
 * Only an ERROR from the server itself proves that the transaction is undone and that the session
 * goes on. libpq makes errors up when it runs out of memory, and so does a pooler that has lost
 * its server, while that server may be committing. A missing result reads as an error too.
 */
static bool is_fatal(const PGresult *error)
{
    const char *const severity = PQresultErrorField(error, PG_DIAG_SEVERITY_NONLOCALIZED);
    const bool from_server = PQresultErrorField(error, PG_DIAG_SOURCE_FUNCTION) != NULL;

    return severity == NULL || strcmp(severity, "ERROR") != 0 || !pqbi_error_is(error, "") ||
           (!from_server && pqbi_error_is(error, "08"));
}

static void take_part(const pqbi_reply *reply, PGresult *part)
{
    const pqbi_purpose *const purpose = &reply->purpose;
    const pqbi_run chunk = pqbi_run_from(reply->flight->batch, purpose->position, purpose->count);

    if (purpose->role != PQBI_FOR_MERGED)
        pqbi_answer_rows(reply->flight, purpose->position, part);
    else
        reply->flight->has_misfit |= !pqbi_count_discarded(purpose->chunk_role, part, &chunk);
}

static void take_result(pqb_conn *conn, const pqbi_reply *reply, PGresult *result,
                        ExecStatusType status)
{
    if (!fits(conn, reply, status)) {
        pqbi_fault(conn, PQBI_FAULT_REPLY, result);
        return;
    }
    PGresult *const surplus = status != PGRES_PIPELINE_SYNC ? pqbi_link_result(&conn->link) : NULL;
    if (surplus != NULL) {
        PQclear(result);
        pqbi_fault(conn, PQBI_FAULT_REPLY, surplus);
        return;
    }

    const bool refuses_commit = reply->purpose.role == PQBI_FOR_SYNC && status == PGRES_FATAL_ERROR;
    pqbi_take_reply(conn, result);
    if (refuses_commit && !pqbi_link_survives_refused_commit())
        pqbi_fault(conn, PQBI_FAULT_OLD_LIBPQ, NULL);
}

/* True if it made progress. */
static bool take_copy_row(pqb_conn *conn, const pqbi_reply *reply)
{
    const pqb_batch *const batch = reply->flight->batch;
    const pqbi_extra *const extra = pqbi_extra_at(batch, reply->purpose.position);
    pqbi_statement *const statement = pqbi_statement_at(batch, reply->purpose.position);
    char *row = NULL;

    const int length = pqbi_link_copy_get(&conn->link, &row);
    if (length == -1)
        conn->copy.state = PQBI_COPY_AWAITING;
    if (length <= 0)
        return length == -1;

    /* The server cannot be told to stop, so after a failure the rest is read and dropped. */
    if (reply->flight->kind == PQBI_FLIGHT_BATCH && !(statement->marks & PQBI_CALLBACK_FAILED) &&
        extra->sink(extra->data, row, (size_t)length) != 0)
        statement->marks |= PQBI_CALLBACK_FAILED;
    PQfreemem(row);
    return true;
}

/* A NULL result is the last. */
static void take_copy_result(pqb_conn *conn, const pqbi_reply *reply, PGresult *result)
{
    pqbi_flight *const flight = reply->flight;
    const bool is_in =
        pqbi_form_at(flight->batch, reply->purpose.position)->copy == PQBI_SQL_COPY_IN;
    const ExecStatusType status = PQresultStatus(result);
    PGresult *const kept = conn->copy.result;

    if (status == (is_in ? PGRES_COPY_IN : PGRES_COPY_OUT)) {
        conn->copy.state = is_in ? PQBI_COPY_SENDING : PQBI_COPY_RECEIVING;
        PQclear(result);
    } else if (result != NULL && kept == NULL &&
               (status == PGRES_COMMAND_OK || status == PGRES_FATAL_ERROR)) {
        conn->copy.result = result;
    } else if (result == NULL && kept != NULL && PQenterPipelineMode(conn->link.pg) == 1) {
        conn->copy = (pqbi_copy){.state = PQBI_COPY_NONE};
        pqbi_take_reply(conn, kept);
        /* A simple query ends as a Sync does. */
        pqbi_ledger_sync(&flight->ledger, PQtransactionStatus(conn->link.pg));
    } else {
        pqbi_fault(conn, PQBI_FAULT_REPLY, result);
    }
}

static bool receive(pqb_conn *conn)
{
    pqbi_link *const link = &conn->link;
    const pqbi_reply *const reply = pqbi_reply_at(conn, 0);
    const bool in_copy = conn->copy.state != PQBI_COPY_NONE;

    if (in_copy && conn->copy.state != PQBI_COPY_AWAITING)
        return conn->copy.state == PQBI_COPY_RECEIVING && take_copy_row(conn, reply);
    if (!conn->replies.rows_split && !in_copy && wants_rows_split(reply)) {
        pqbi_link_split_rows(link);
        conn->replies.rows_split = true;
    }
    if (!pqbi_link_has_result(link, reply->purpose.role == PQBI_FOR_SYNC))
        return false;

    PGresult *const result = pqbi_link_result(link);
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR && is_fatal(result) && !(in_copy && result == NULL))
        pqbi_fault(conn, PQBI_FAULT_REPLY, result);
    else if (in_copy)
        take_copy_result(conn, reply, result);
    else if (conn->replies.rows_split && status == PQBI_PART_OF_ROWS)
        take_part(reply, result);
    else
        take_result(conn, reply, result, status);
    return true;
}

bool pqbi_collect(pqb_conn *conn)
{
    bool progress = false;

    for (pqbi_flight *flight; !pqbi_has_fault(conn) && (flight = pqbi_first_flight(conn)) != NULL;
         progress = true) {
        /* A flight ends before the next one's replies are read, so the ledger is never ahead. */
        if (pqbi_flight_is_answered(flight)) {
            if (!pqbi_cancel_is_quiet(&conn->link))
                break;
            pqbi_conclude(flight);
        } else if (conn->replies.count == 0 || !receive(conn)) {
            break;
        }
    }
    return progress;
}

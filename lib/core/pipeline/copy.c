/* Runs one COPY, outside the pipeline. Its reply is the only one in the queue meanwhile. */
#include "core/pipeline/internal.h"

enum { PIECE = 32 * 1024 };

static size_t index_of_copy(const pqb_conn *conn)
{
    const pqbi_reply *const reply = pqbi_replies_at(&conn->replies, 0);
    return pqbi_index_at(&reply->flight->batch->order, reply->purpose.position);
}

void pqbi_copy_reset(pqbi_copy *copy)
{
    PQclear(copy->result);
    pqbi_buffer_free(&copy->piece);
    *copy = (pqbi_copy){.state = PQBI_COPY_NONE};
}

/* The next piece's length; 0 at the end, or -1 with *failure set. */
static int64_t next_piece(pqbi_copy *copy, pqbi_flight *flight, size_t i, const char **piece,
                          const char **failure)
{
    const pqbi_extra *const extra = pqbi_extra_of(flight->batch, i);

    if (flight->stop == PQB_OK && extra->source == NULL) {
        const size_t left = extra->copy_length - copy->sent;
        *piece = left > 0 ? extra->copy_bytes + copy->sent : NULL;
        return (int64_t)(left < PIECE ? left : PIECE);
    }

    char *const room = flight->stop == PQB_OK ? pqbi_buffer_reserve(&copy->piece, PIECE) : NULL;
    if (room == NULL) {
        pqbi_flight_stop(flight, flight->stop != PQB_OK ? flight->stop : PQB_E_MEMORY);
        *failure = "the batch was stopped";
        return -1;
    }
    const int64_t length = extra->source(extra->data, room, PIECE);
    *piece = room;
    if (length >= 0 && length <= PIECE)
        return length;
    flight->batch->statements[i].marks |= PQBI_CALLBACK_FAILED;
    *failure = "the caller's source of data reported a failure";
    return -1;
}

void pqbi_copy_send(pqb_conn *conn)
{
    pqbi_copy *const copy = &conn->copy;
    const char *piece = NULL;
    const char *failure = NULL;
    const int64_t length =
        next_piece(copy, pqbi_first_flight(conn), index_of_copy(conn), &piece, &failure);
    bool given = false;

    if (length > 0) {
        given = pqbi_link_copy_put(&conn->link, piece, (size_t)length);
        copy->sent += (size_t)length;
    } else {
        given = pqbi_link_copy_end(&conn->link, failure);
        copy->state = PQBI_COPY_AWAITING;
    }
    /* The server has asked for the data, which ended a round trip. */
    conn->waiting = false;
    conn->has_sent = true;
    if (!given)
        pqbi_fault(conn, PQBI_FAULT_LINK, NULL);
}

bool pqbi_copy_receive_row(pqb_conn *conn)
{
    pqbi_flight *const flight = pqbi_first_flight(conn);
    const size_t i = index_of_copy(conn);
    const pqbi_extra *const extra = pqbi_extra_of(flight->batch, i);
    pqbi_statement *const statement = &flight->batch->statements[i];
    char *row = NULL;

    const int length = pqbi_link_copy_get(&conn->link, &row);
    if (length == -1)
        conn->copy.state = PQBI_COPY_AWAITING;
    if (length < -1)
        pqbi_fault(conn, PQBI_FAULT_LINK, NULL);
    if (length <= 0)
        return length == -1;

    /* The server cannot be told to stop, so after a failure the rest is read and dropped. */
    if (flight->kind == PQBI_FLIGHT_BATCH && !(statement->marks & PQBI_CALLBACK_FAILED) &&
        extra->sink(extra->data, row, (size_t)length) != 0)
        statement->marks |= PQBI_CALLBACK_FAILED;
    PQfreemem(row);
    return true;
}

void pqbi_copy_take_result(pqb_conn *conn, PGresult *result)
{
    const pqbi_sql_kind kind =
        pqbi_form_of(pqbi_first_flight(conn)->batch, index_of_copy(conn))->copy;
    const ExecStatusType status = PQresultStatus(result);

    if (status == (kind == PQBI_SQL_COPY_IN ? PGRES_COPY_IN : PGRES_COPY_OUT)) {
        conn->copy.state = status == PGRES_COPY_IN ? PQBI_COPY_SENDING : PQBI_COPY_RECEIVING;
        PQclear(result);
    } else if (conn->copy.result == NULL &&
               (status == PGRES_COMMAND_OK || status == PGRES_FATAL_ERROR)) {
        conn->copy.result = result;
    } else {
        pqbi_fault(conn, PQBI_FAULT_REPLY, result);
    }
}

void pqbi_copy_end(pqb_conn *conn)
{
    PGresult *const result = conn->copy.result;

    if (result == NULL || PQenterPipelineMode(conn->link.pg) != 1) {
        pqbi_fault(conn, PQBI_FAULT_REPLY, NULL);
        return;
    }
    conn->copy.result = NULL;
    pqbi_copy_reset(&conn->copy);
    pqbi_take_reply(conn, result);
    /* A simple query ends as a Sync does. */
    pqbi_ledger_sync(&pqbi_first_flight(conn)->ledger, PQtransactionStatus(conn->link.pg));
}

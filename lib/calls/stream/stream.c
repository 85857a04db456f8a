/* Cuts a stream into batches, and keeps a bounded number of them in flight. */
#include "calls/stream/stream.h"

#include <limits.h>
#include <stdlib.h>

/* The connection moves only while we are called, and filling a batch takes a while. */
enum { CALLS_BETWEEN_TURNS = 512, BYTES_BETWEEN_TURNS = 64 * 1024 };

static bool is_in_transaction(const pqb_conn *conn)
{
    const PGTransactionStatusType status = pqbi_state_of(conn).transaction;
    return status == PQTRANS_INTRANS || status == PQTRANS_INERROR;
}

static const char *problem_of(pqb_conn *conn, unsigned flags)
{
    const unsigned batch_flags = flags & ~(unsigned)(PQB_ONE_TRANSACTION | PQB_AUTOCOMMIT);

    if (flags & (PQB_CHAINED | PQB_AUTO_ROLLBACK | PQB_SETTLE))
        return "a stream cannot have PQB_CHAINED, PQB_AUTO_ROLLBACK or PQB_SETTLE";
    if ((flags & PQB_AUTOCOMMIT) && (flags & (PQB_INDEPENDENT | PQB_ONE_TRANSACTION | PQB_REGROUP)))
        return "PQB_AUTOCOMMIT excludes PQB_INDEPENDENT, PQB_ONE_TRANSACTION and PQB_REGROUP";
    if (pqbi_flags_problem(batch_flags) != NULL)
        return pqbi_flags_problem(batch_flags);
    if (conn == NULL || pqbi_state_of(conn).is_second)
        return pqb_conn_error_message(conn);
    if (pqbi_is_in_callback(conn))
        return "a stream cannot be started from inside a callback";
    if (pqbi_holder_of(conn)->on_run != NULL)
        return pqbi_holder_of(conn)->refusal;
    if (pqbi_holder_of(conn)->self != NULL || pqb_in_flight(conn) > 0)
        return "a stream needs a connection with no other stream, and nothing in flight";
    if ((flags & PQB_ONE_TRANSACTION) && is_in_transaction(conn))
        return "PQB_ONE_TRANSACTION cannot be used inside an open transaction";
    return NULL;
}

static void on_detach(void *self)
{
    pqb_stream *const stream = self;

    stream->undone |= stream->in_callers_transaction && pqbi_state_of(stream->conn).is_lost;
    stream->conn = NULL;
    pqbi_stream_stop(stream, PQB_E_CONNECTION, "pqb_detach was called during the stream");
}

pqb_stream *pqb_stream_new(pqb_conn *conn, unsigned flags)
{
    pqb_stream *const stream = calloc(1, sizeof *stream);
    if (stream == NULL)
        return NULL;
    stream->flags = flags;
    stream->most_statements = 5000;
    stream->most_bytes = 1 << 20;
    stream->depth = 8;

    const char *const problem = problem_of(conn, flags);
    if (problem != NULL) {
        pqbi_stream_stop(stream, PQB_E_USAGE, problem);
        return stream;
    }
    stream->cancels = pqbi_cancels(conn);
    stream->resets = pqbi_state_of(conn).resets;
    stream->in_callers_transaction = is_in_transaction(conn);
    stream->conn = conn;
    *pqbi_holder_of(conn) = (pqbi_holder){
        stream, "a stream has the connection until it has finished", .on_detach = on_detach};
    return stream;
}

static bool is_in_callback(const pqb_stream *stream)
{
    return stream->reporting || (stream->conn != NULL && pqbi_is_in_callback(stream->conn));
}

int pqb_stream_set_option(pqb_stream *stream, pqb_stream_option option, int64_t value)
{
    if (stream == NULL)
        return PQB_E_MEMORY;
    if (is_in_callback(stream))
        return PQB_E_USAGE;

    if (option == PQB_STREAM_STATEMENTS && value > 0)
        stream->most_statements = (uint64_t)value;
    else if (option == PQB_STREAM_BYTES && value > 0)
        stream->most_bytes = (uint64_t)value;
    else if (option == PQB_STREAM_DEPTH && value > 0)
        stream->depth = (uint64_t)value;
    else if (option == PQB_STREAM_DEADLINE_MS && value >= 0 && value <= INT_MAX)
        stream->deadline_ms = (int)value;
    else
        return PQB_E_USAGE;
    return PQB_OK;
}

int pqb_stream_on_report(pqb_stream *stream, pqb_report_fn report, void *data)
{
    if (stream == NULL)
        return PQB_E_MEMORY;
    if (is_in_callback(stream))
        return PQB_E_USAGE;
    stream->report = report;
    stream->report_data = data;
    return PQB_OK;
}

/* Also makes room for it among the sealed ones, so that a seal cannot fail to keep track of it. */
static pqb_batch *empty_batch(pqb_stream *stream, unsigned flags)
{
    const bool has_room =
        PQBI_GROW(stream->sealed, stream->sealed_capacity, stream->sealed_count + 2);
    if (stream->spare == NULL)
        stream->spare = pqb_batch_new(0);

    pqb_batch *const batch = stream->spare;
    if (!has_room || batch == NULL) {
        pqbi_stream_stop(stream, PQB_E_MEMORY, pqb_strerror(PQB_E_MEMORY));
        return NULL;
    }
    stream->spare = NULL;
    batch->flags = flags & ~(unsigned)PQB_AUTOCOMMIT;
    batch->data = NULL;
    batch->has_owner = true;
    pqb_batch_clear(batch);
    return batch;
}

/* Between two batches there is nothing in flight for a cancel or a reset to end. */
static void notice_interruptions(pqb_stream *stream)
{
    pqb_conn *const conn = stream->conn;

    pqbi_stream_collect(stream);
    if (conn == NULL)
        return;
    if (pqbi_cancels(conn) != stream->cancels)
        pqbi_stream_stop(stream, PQB_E_CANCELLED, "the stream was cancelled");
    if (pqbi_state_of(conn).resets != stream->resets)
        pqbi_stream_stop(stream, PQB_E_CONNECTION, "PQreset was called during the stream");
}

static pqbi_terms terms_for(const pqb_stream *stream, const pqb_batch *batch)
{
    const bool independent = pqbi_is_independent(batch);

    if (batch == stream->frame)
        return (pqbi_terms){.sequel = PQBI_SEQUEL_ANY};
    /* The probe of the route cannot go with a batch that others depend on. */
    const bool probes = stream->position == 0 && stream->sealed_count == 1 &&
                        !stream->in_callers_transaction && stream->conn != NULL &&
                        pqbi_state_of(stream->conn).route.wants_probe;
    return (pqbi_terms){.sequel = independent || probes ? PQBI_SEQUEL_ANY : PQBI_SEQUEL_DEPENDENT,
                        .tolerant = independent,
                        .control_refusal = "a stream cannot include transaction control"};
}

static void seal(pqb_stream *stream, pqb_batch *batch)
{
    stream->sealed[stream->sealed_count++] = batch;
    batch->flags |= stream->chained ? PQB_CHAINED : 0;
    batch->flags |= stream->in_callers_transaction ? 0 : stream->flags & PQB_AUTOCOMMIT;
    batch->deadline_ms = stream->deadline_ms;
    stream->chained = true;
    if (stream->stopped || stream->refused)
        pqbi_refuse(NULL, batch, PQB_E_CHAIN, pqb_strerror(PQB_E_CHAIN));
    else
        stream->refused = pqbi_seal(stream->conn, batch, terms_for(stream, batch)) != PQB_OK;
}

static void seal_frame(pqb_stream *stream, const char *sql)
{
    pqb_batch *const batch = empty_batch(stream, 0);
    if (batch == NULL)
        return;
    stream->frame = batch;
    pqb_add_values(batch, sql, 0, NULL);
    seal(stream, batch);
}

static void seal_filling(pqb_stream *stream)
{
    pqb_batch *const batch = stream->filling;
    if (batch == NULL || (batch->count == 0 && batch->add_status == PQB_OK))
        return;

    notice_interruptions(stream);
    if ((stream->flags & PQB_ONE_TRANSACTION) && !stream->chained && !stream->stopped) {
        stream->began = true;
        seal_frame(stream, pqbi_begin_sql(stream->flags));
    }
    stream->filling = NULL;
    seal(stream, batch);
    pqbi_stream_collect(stream);
}

static bool is_amid_group(const pqb_batch *batch)
{
    return batch != NULL && batch->groups.is_open && batch->add_status == PQB_OK;
}

static bool is_full(const pqb_stream *stream)
{
    const pqb_batch *const batch = stream->filling;
    return batch != NULL && !is_amid_group(batch) &&
           (batch->add_status != PQB_OK || batch->count >= stream->most_statements ||
            batch->bytes >= stream->most_bytes);
}

/* Until no more than so many are unreported. */
static void wait_for_room(pqb_stream *stream, uint64_t most)
{
    while (stream->sealed_count > most) {
        if (stream->sealed[0]->state == PQBI_IN_FLIGHT)
            pqbi_await(stream->conn);
        pqbi_stream_collect(stream);
    }
}

static bool is_due_for_turn(pqb_stream *stream)
{
    const uint64_t before = stream->turns_by_size;

    stream->turns_by_size =
        stream->filling != NULL ? stream->filling->bytes / BYTES_BETWEEN_TURNS : 0;
    return ++stream->calls % CALLS_BETWEEN_TURNS == 0 || stream->turns_by_size > before;
}

pqb_batch *pqb_stream_next(pqb_stream *stream)
{
    if (stream == NULL || is_in_callback(stream) || stream->conn == NULL)
        return NULL;

    if (is_full(stream)) {
        wait_for_room(stream, stream->depth - 1);
        seal_filling(stream);
    } else if (is_due_for_turn(stream)) {
        pqb_stream_ready(stream);
    }
    if (stream->stopped || stream->refused)
        return NULL;

    /* In one transaction the modes belong to its BEGIN. */
    const unsigned own =
        (stream->flags & PQB_ONE_TRANSACTION) ? PQB_ONE_TRANSACTION | PQBI_MODE_FLAGS : 0;
    if (stream->filling == NULL)
        stream->filling = empty_batch(stream, stream->flags & ~own);
    return stream->filling;
}

bool pqb_stream_ready(pqb_stream *stream)
{
    if (stream == NULL || is_in_callback(stream))
        return true;
    pqb_process(stream->conn);
    notice_interruptions(stream);
    return !is_full(stream) || stream->sealed_count < stream->depth;
}

int pqb_stream_flush(pqb_stream *stream)
{
    if (stream == NULL)
        return PQB_E_MEMORY;
    if (is_in_callback(stream))
        return PQB_E_USAGE;
    if (!is_amid_group(stream->filling))
        seal_filling(stream);
    return stream->stopped ? stream->status : PQB_OK;
}

static void let_go(pqb_stream *stream)
{
    if (stream->conn == NULL)
        return;
    /* After a reset, a transaction that is open is not the stream's. */
    if (stream->began && pqbi_state_of(stream->conn).resets == stream->resets)
        pqbi_queue_rollback(stream->conn, NULL, stream->deadline_ms);
    *pqbi_holder_of(stream->conn) = (pqbi_holder){0};
    stream->conn = NULL;
}

int pqb_stream_finish(pqb_stream *stream)
{
    if (stream == NULL)
        return PQB_E_MEMORY;
    if (is_in_callback(stream))
        return PQB_E_USAGE;

    pqb_conn *const conn = stream->conn;
    seal_filling(stream);
    wait_for_room(stream, 0);
    if (stream->began)
        notice_interruptions(stream);
    if (stream->began && !stream->stopped)
        seal_frame(stream, "COMMIT");
    wait_for_room(stream, 0);

    let_go(stream);
    pqb_drain(conn);
    return stream->status;
}

void pqb_stream_free(pqb_stream *stream)
{
    if (stream == NULL || is_in_callback(stream))
        return;
    for (size_t n = 0; n < stream->sealed_count; n++)
        pqb_batch_free(stream->sealed[n]);
    let_go(stream);
    pqb_batch_free(stream->filling);
    pqb_batch_free(stream->spare);
    free((void *)stream->sealed);
    pqbi_buffer_free(&stream->message);
    free(stream);
}

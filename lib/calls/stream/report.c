/* What a stream makes of its finished batches: reports, its status, and where to resume. */
#include "calls/stream/stream.h"

#include <inttypes.h>

void pqbi_stream_stop(pqb_stream *stream, int code, const char *why)
{
    if (stream->stopped)
        return;
    stream->stopped = true;
    stream->status = code;
    pqbi_buffer_reset(&stream->message);
    pqbi_buffer_text(&stream->message, why);
}

static void note_failure(pqb_stream *stream, const pqb_batch *batch)
{
    const int code = pqb_status(batch);
    const bool goes_on = code == PQB_E_STATEMENT && (batch->flags & PQB_INDEPENDENT);
    if (code == PQB_OK || stream->stopped || (goes_on && stream->status != PQB_OK))
        return;

    /* The batch's message counts statements from the batch's start. */
    pqbi_buffer *const message = &stream->message;
    pqbi_buffer_reset(message);
    const char *text = pqb_error_message(batch);
    if (batch != stream->frame && strncmp(text, "statement ", strlen("statement ")) == 0) {
        pqbi_buffer_format(message, "the statement at position %" PRIu64,
                           stream->position + pqb_error_index(batch));
        text += strspn(text + strlen("statement "), "0123456789") + strlen("statement ");
    } else if (batch != stream->frame) {
        pqbi_buffer_format(message, "in the batch from position %" PRIu64 ": ", stream->position);
    }
    pqbi_buffer_text(message, text);
    stream->status = code;
    stream->stopped = !goes_on;
}

static bool is_done_with(const pqb_batch *batch, size_t i)
{
    const pqb_outcome outcome = pqb_group_outcome(batch, i);
    const int code = pqb_status(batch);

    if (outcome != PQB_FAILED)
        return outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED;
    /* A statement that our own cancel stopped has not been refused. */
    return (batch->flags & PQB_INDEPENDENT) &&
           (code == PQB_E_STATEMENT || !pqbi_was_cancelled(batch, pqb_group_error_index(batch, i)));
}

static void move_resume_point(pqb_stream *stream, const pqb_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const pqb_outcome outcome = pqb_outcome_of(batch, i);
        if (stream->resume_at == stream->position + i && is_done_with(batch, i)) {
            stream->resume_at++;
            stream->resumed.is_set |= pqb_group_of(batch, i, &stream->resumed.number, NULL, NULL);
        } else if (outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED ||
                   outcome == PQB_UNKNOWN) {
            stream->doubt_end = stream->position + i + 1;
        }
    }
}

static void follow_frame(pqb_stream *stream, const pqb_batch *batch)
{
    if (batch->count == 0 || pqbi_form_of(batch, 0)->what.kind != PQBI_SQL_COMMIT)
        return;
    if (pqb_batch_outcome(batch) == PQB_COMMITTED) {
        stream->resume_at = stream->position;
        stream->resumed = stream->reported;
        stream->began = false;
    } else if (pqb_batch_outcome(batch) == PQB_UNKNOWN) {
        stream->doubt_end = stream->position;
    }
}

static void set_reporting(pqb_stream *stream, pqb_batch *batch, bool reporting)
{
    stream->reporting = batch->in_callback = reporting;
    if (stream->conn != NULL)
        pqbi_set_in_callback(stream->conn, reporting);
}

static void report(pqb_stream *stream, pqb_batch *batch)
{
    note_failure(stream, batch);
    if (batch == stream->frame) {
        follow_frame(stream, batch);
        stream->frame = NULL;
        return;
    }
    if (!(stream->flags & PQB_ONE_TRANSACTION))
        move_resume_point(stream, batch);
    if (batch->groups.count > 0)
        stream->reported =
            (pqbi_bookmark){true, batch->groups.items[batch->groups.count - 1].number};

    const size_t count = batch->count;
    if (stream->report != NULL) {
        set_reporting(stream, batch, true);
        for (size_t i = 0; i < count; i++)
            stream->report(stream->report_data, stream->position + i, batch, i);
        set_reporting(stream, batch, false);
    }
    stream->position += count;
}

/* The caller's transaction takes all that the stream has put into it down with it. */
static void follow_callers_transaction(pqb_stream *stream)
{
    const pqb_conn *const conn = stream->conn;

    if (!stream->in_callers_transaction || conn == NULL)
        return;
    if (pqbi_state_of(conn).resets != stream->resets || pqbi_state_of(conn).is_lost ||
        (stream->stopped && pqb_in_flight(conn) == 0 &&
         pqbi_state_of(conn).transaction == PQTRANS_INERROR))
        stream->undone = true;
}

void pqbi_stream_collect(pqb_stream *stream)
{
    while (stream->sealed_count > 0 && stream->sealed[0]->state != PQBI_IN_FLIGHT) {
        pqb_batch *const batch = stream->sealed[0];

        report(stream, batch);
        stream->sealed_count--;
        memmove((void *)stream->sealed, (void *)(stream->sealed + 1),
                stream->sealed_count * sizeof(pqb_batch *));
        pqb_batch_free(stream->spare);
        stream->spare = batch;
    }
    follow_callers_transaction(stream);
}

uint64_t pqb_stream_resume_at(const pqb_stream *stream, uint64_t *unknown)
{
    const bool counts = stream != NULL && !stream->undone;
    const uint64_t resume_at = counts ? stream->resume_at : 0;
    if (unknown != NULL)
        *unknown = counts && stream->doubt_end > resume_at ? stream->doubt_end - resume_at : 0;
    return resume_at;
}

bool pqb_stream_resume_after(const pqb_stream *stream, uint64_t *number)
{
    if (stream == NULL || stream->undone || !stream->resumed.is_set)
        return false;
    if (number != NULL)
        *number = stream->resumed.number;
    return true;
}

const char *pqb_stream_error_message(const pqb_stream *stream)
{
    if (stream == NULL)
        return "the stream is NULL: out of memory";
    if (stream->status == PQB_OK)
        return "";
    return stream->message.failed ? pqb_strerror(stream->status) : stream->message.bytes;
}

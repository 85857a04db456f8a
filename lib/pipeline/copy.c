/* Runs one COPY, outside the pipeline. Its reply is the only one in the queue meanwhile. */
#include "pipeline/run.h"

enum { PIECE = 32 * 1024 };

static const pqbi_reply *copy_reply(const pqbi_pipeline *pipeline)
{
    return pqbi_replies_at(&pipeline->replies, 0);
}

void pqbi_copy_reset(pqbi_copy *copy)
{
    PQclear(copy->result);
    pqbi_buffer_free(&copy->piece);
    *copy = (pqbi_copy){.state = PQBI_COPY_NONE};
}

bool pqbi_copy_begin(pqbi_pipeline *pipeline, const char *sql)
{
    pipeline->copy.state = PQBI_COPY_AWAITING;
    return pqbi_link_copy_begin(&pipeline->link, sql);
}

/* The next piece's length; 0 at the end, or -1 with *failure set. */
static int64_t next_piece(pqbi_copy *copy, pqbi_run *run, size_t i, const char **piece,
                          const char **failure)
{
    const pqbi_extra *const extra = pqbi_extra_of(run->batch, i);

    if (run->stop == PQB_OK && extra->source == NULL) {
        const size_t left = extra->copy_length - copy->sent;
        *piece = left > 0 ? extra->copy_bytes + copy->sent : NULL;
        return (int64_t)(left < PIECE ? left : PIECE);
    }

    char *const room = run->stop == PQB_OK ? pqbi_buffer_reserve(&copy->piece, PIECE) : NULL;
    if (room == NULL) {
        pqbi_run_stop(run, run->stop != PQB_OK ? run->stop : PQB_E_MEMORY);
        *failure = "the batch was stopped";
        return -1;
    }
    const int64_t length = extra->source(extra->data, room, PIECE);
    *piece = room;
    if (length >= 0 && length <= PIECE)
        return length;
    run->batch->statements[i].marks |= PQBI_CALLBACK_FAILED;
    *failure = "the caller's source of data reported a failure";
    return -1;
}

void pqbi_copy_send(pqbi_pipeline *pipeline)
{
    pqbi_copy *const copy = &pipeline->copy;
    const pqbi_reply *const reply = copy_reply(pipeline);
    const char *piece = NULL;
    const char *failure = NULL;
    const int64_t length = next_piece(copy, reply->run, reply->purpose.index, &piece, &failure);
    bool given = false;

    if (length > 0) {
        given = pqbi_link_copy_put(&pipeline->link, piece, (size_t)length);
        copy->sent += (size_t)length;
    } else {
        given = pqbi_link_copy_end(&pipeline->link, failure);
        copy->state = PQBI_COPY_AWAITING;
    }
    /* The server has asked for the data, which ended a round trip. */
    pipeline->waiting = false;
    pipeline->has_sent = true;
    if (!given)
        pipeline->send_failure = PQB_E_CONNECTION;
}

static bool receive_row(pqbi_pipeline *pipeline)
{
    pqbi_run *const run = copy_reply(pipeline)->run;
    const size_t i = copy_reply(pipeline)->purpose.index;
    const pqbi_extra *const extra = pqbi_extra_of(run->batch, i);
    pqbi_statement *const statement = &run->batch->statements[i];
    char *row = NULL;

    const int length = pqbi_link_copy_get(&pipeline->link, &row);
    if (length == -1)
        pipeline->copy.state = PQBI_COPY_AWAITING;
    if (length < -1)
        pqbi_lose_link(pipeline);
    if (length <= 0)
        return length == -1;

    /* The server cannot be told to stop, so after a failure the rest is read and dropped. */
    if (!run->abandoned && !(statement->marks & PQBI_CALLBACK_FAILED) &&
        extra->sink(extra->data, row, (size_t)length) != 0)
        statement->marks |= PQBI_CALLBACK_FAILED;
    PQfreemem(row);
    return true;
}

static bool finish(pqbi_pipeline *pipeline)
{
    pqbi_run *const run = copy_reply(pipeline)->run;
    PGresult *const result = pipeline->copy.result;

    if (result == NULL || !pqbi_link_copy_leave(&pipeline->link)) {
        pqbi_lose_over(pipeline, NULL);
        return false;
    }
    pipeline->copy.result = NULL;
    pqbi_copy_reset(&pipeline->copy);
    pqbi_take_reply(pipeline, result);
    /* A simple query ends as a Sync does. */
    pqbi_ledger_sync(&run->ledger, pqbi_link_transaction(&pipeline->link));
    return true;
}

static bool receive_result(pqbi_pipeline *pipeline)
{
    pqbi_copy *const copy = &pipeline->copy;
    const pqbi_reply *const reply = copy_reply(pipeline);
    const pqbi_sql_kind kind = pqbi_form_of(reply->run->batch, reply->purpose.index)->copy;

    if (pqbi_link_is_busy(&pipeline->link)) {
        if (pipeline->link.no_memory_at_last_look)
            pqbi_lose_link(pipeline);
        return false;
    }
    if (!pqbi_link_is_alive(&pipeline->link)) {
        pqbi_lose_link(pipeline);
        return false;
    }
    PGresult *const result = pqbi_link_result(&pipeline->link);
    if (result == NULL)
        return finish(pipeline);

    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR && !pqbi_check_error(pipeline, result))
        return false;
    if (status == (kind == PQBI_SQL_COPY_IN ? PGRES_COPY_IN : PGRES_COPY_OUT)) {
        copy->state = status == PGRES_COPY_IN ? PQBI_COPY_SENDING : PQBI_COPY_RECEIVING;
        PQclear(result);
        return true;
    }
    if (copy->result != NULL || (status != PGRES_COMMAND_OK && status != PGRES_FATAL_ERROR)) {
        pqbi_lose_over(pipeline, result);
        return false;
    }
    copy->result = result;
    return true;
}

bool pqbi_copy_receive(pqbi_pipeline *pipeline)
{
    if (pipeline->copy.state == PQBI_COPY_SENDING)
        return false;
    return pipeline->copy.state == PQBI_COPY_RECEIVING ? receive_row(pipeline)
                                                       : receive_result(pipeline);
}

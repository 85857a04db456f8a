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

static bool fits(const pqbi_pipeline *pipeline, const pqbi_reply *reply, ExecStatusType status)
{
    const bool skipping = pipeline->server.segment != PQBI_SEGMENT_RUNNING;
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

static void count_rows(pqbi_pipeline *pipeline, const pqbi_reply *reply, PGresult *part)
{
    const pqbi_purpose *const purpose = &reply->purpose;
    const pqbi_run chunk = pqbi_run_from(reply->flight->batch, purpose->position, purpose->count);

    if (pqbi_count_discarded(purpose->chunk_role, part, &chunk) != PQB_OK)
        pqbi_fault_in_reply(pipeline, NULL);
}

static bool receive(pqbi_pipeline *pipeline)
{
    pqbi_link *const link = &pipeline->link;
    const pqbi_reply *const reply = pqbi_replies_at(&pipeline->replies, 0);

    if (!pipeline->rows_split && wants_rows_split(reply)) {
        pqbi_link_split_rows(link);
        pipeline->rows_split = true;
    }
    const bool busy = pqbi_link_is_busy(link);
    /*
     * With no memory for a Sync's result, libpq drops the message. It then waits for ever, or
     * offers the next statement's error in its place.
     */
    if (reply->purpose.role == PQBI_FOR_SYNC &&
        (link->no_memory_at_last_look || (busy && pqbi_link_lacks_memory(link)))) {
        pqbi_fault_in_memory(pipeline);
        return false;
    }
    if (busy)
        return false;
    /* libpq has dropped its own queue by now, so its results no longer line up with ours. */
    if (!pqbi_link_is_alive(link)) {
        pqbi_fault_in_link(pipeline);
        return false;
    }

    PGresult *const result = pqbi_link_result(link);
    const ExecStatusType status = PQresultStatus(result);
    if (pipeline->rows_split && pqbi_link_is_part(result)) {
        if (reply->purpose.role == PQBI_FOR_MERGED)
            count_rows(pipeline, reply, result);
        else
            pqbi_answer_rows(reply->flight, reply->purpose.position, result);
        return true;
    }
    if (status == PGRES_FATAL_ERROR && !pqbi_check_error(pipeline, result))
        return false;
    if (!fits(pipeline, reply, status)) {
        pqbi_fault_in_reply(pipeline, result);
        return false;
    }

    PGresult *const surplus = status != PGRES_PIPELINE_SYNC ? pqbi_link_result(link) : NULL;
    if (surplus != NULL) {
        PQclear(result);
        pqbi_fault_in_reply(pipeline, surplus);
        return false;
    }
    const bool derails = reply->purpose.role == PQBI_FOR_SYNC && status == PGRES_FATAL_ERROR &&
                         !pqbi_link_survives_refused_commit();
    pqbi_take_reply(pipeline, result);
    if (derails)
        pqbi_fault_give_up(pipeline,
                           "libpq before 14.11, 15.6 or 16.2 cannot go on after a refused commit");
    return true;
}

bool pqbi_collect(pqbi_pipeline *pipeline)
{
    bool progress = false;

    for (pqbi_flight *flight;
         !pqbi_has_fault(pipeline) && (flight = pqbi_first_flight(pipeline)) != NULL;
         progress = true) {
        /*
         * A flight ends before the next one's replies are read, so the ledger is never ahead of it.
         */
        if (pqbi_flight_is_answered(flight)) {
            if (!pqbi_interrupts_are_quiet(&pipeline->interrupts))
                break;
            pqbi_conclude(flight);
        } else if (pipeline->replies.count == 0 ||
                   !(pipeline->copy.state != PQBI_COPY_NONE ? pqbi_copy_receive(pipeline)
                                                            : receive(pipeline))) {
            break;
        }
    }
    return progress;
}

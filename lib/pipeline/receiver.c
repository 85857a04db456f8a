/* Takes results from libpq, and matches each with the reply that is due. */
#include "pipeline/run.h"

/*
 * Only an ERROR from the server itself proves that the transaction is undone and that the session
 * goes on. libpq makes errors up when it runs out of memory, and so does a pooler that has lost
 * its server, while that server may be committing.
 */
bool pqbi_check_error(pqbi_pipeline *pipeline, PGresult *error)
{
    const char *const severity = PQresultErrorField(error, PG_DIAG_SEVERITY_NONLOCALIZED);
    const bool from_server = PQresultErrorField(error, PG_DIAG_SOURCE_FUNCTION) != NULL;

    if (severity != NULL && strcmp(severity, "ERROR") == 0 && pqbi_error_is(error, "") &&
        (from_server || !pqbi_error_is(error, "08")))
        return true;
    pqbi_lose_over(pipeline, error);
    return false;
}

static void update_cache(pqbi_cache *cache, const pqbi_purpose *purpose, bool succeeded)
{
    if (purpose->entry == NULL)
        return;
    if (purpose->role == PQBI_FOR_PREPARE && succeeded)
        purpose->entry->confirmed = true;
    else if (purpose->role == (succeeded ? PQBI_FOR_CLOSE : PQBI_FOR_PREPARE))
        pqbi_cache_drop(cache, purpose->entry);
    else if (purpose->role == PQBI_FOR_CLOSE)
        pqbi_cache_undo_close(cache, purpose->entry);
}

void pqbi_take_reply(pqbi_pipeline *pipeline, PGresult *result)
{
    pqbi_reply reply = *pqbi_replies_at(&pipeline->replies, 0);
    pqbi_run *const run = reply.run;
    const ExecStatusType status = PQresultStatus(result);
    const bool succeeded = status != PGRES_FATAL_ERROR && status != PGRES_PIPELINE_ABORTED;

    if (reply.purpose.role == PQBI_FOR_STATEMENT)
        reply.purpose.count = 1;
    if (!run->ledger.opened)
        pqbi_ledger_open(&run->ledger);
    update_cache(&pipeline->planner.session->cache, &reply.purpose, succeeded);
    if (reply.purpose.role == PQBI_FOR_PROBE)
        pqbi_answer_probe(run, &reply.purpose, result);

    if (status == PGRES_PIPELINE_ABORTED)
        PQclear(result);
    else if (succeeded)
        pqbi_answer_success(run, &reply.purpose, result);
    else
        pqbi_answer_error(run, &reply.purpose, result);

    /* A Sync is answered after the error of its commit, too. */
    if (pipeline->lost || (reply.purpose.role == PQBI_FOR_SYNC && !succeeded))
        return;
    if (pqbi_replies_pop(&pipeline->replies) && reply.ends_round_trip)
        pipeline->waiting = false;
    run->plan.unanswered--;
    pipeline->rows_split = false;
    if (pipeline->interrupts.give_up_at != 0)
        pqbi_interrupts_note_reply(&pipeline->interrupts);
}

static bool wants_rows_split(const pqbi_reply *reply)
{
    if (reply->purpose.role != PQBI_FOR_STATEMENT || reply->voided)
        return false;
    const pqbi_extra *const extra = pqbi_extra_of(reply->run->batch, reply->purpose.index);
    return extra != NULL && extra->take_rows != NULL;
}

static bool fits(const pqbi_pipeline *pipeline, const pqbi_reply *reply, ExecStatusType status)
{
    const bool skipping = pipeline->transaction.skipping;
    const pqbi_role role = reply->purpose.role;

    if (role == PQBI_FOR_SYNC)
        return status == PGRES_PIPELINE_SYNC || (status == PGRES_FATAL_ERROR && !skipping);
    if (skipping)
        return status == PGRES_PIPELINE_ABORTED;
    if (role == PQBI_FOR_POISON ||
        (reply->voided && (role == PQBI_FOR_STATEMENT || role == PQBI_FOR_MERGED)))
        return status == PGRES_FATAL_ERROR;
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY ||
           status == PGRES_FATAL_ERROR;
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
        pqbi_pipeline_lose(pipeline, PQB_E_MEMORY, "out of memory", PQBI_SEVER_SOCKET);
        return false;
    }
    if (busy)
        return false;
    /* libpq has dropped its own queue by now, so its results no longer line up with ours. */
    if (!pqbi_link_is_alive(link)) {
        pqbi_lose_link(pipeline);
        return false;
    }

    PGresult *const result = pqbi_link_result(link);
    const ExecStatusType status = PQresultStatus(result);
    if (pipeline->rows_split && pqbi_link_is_part(result)) {
        pqbi_answer_rows(reply->run, reply->purpose.index, result);
        return true;
    }
    if (status == PGRES_FATAL_ERROR && !pqbi_check_error(pipeline, result))
        return false;
    if (!fits(pipeline, reply, status)) {
        pqbi_lose_over(pipeline, result);
        return false;
    }

    PGresult *const surplus = status != PGRES_PIPELINE_SYNC ? pqbi_link_result(link) : NULL;
    if (surplus != NULL) {
        PQclear(result);
        pqbi_lose_over(pipeline, surplus);
        return false;
    }
    const bool derails = reply->purpose.role == PQBI_FOR_SYNC && status == PGRES_FATAL_ERROR &&
                         !pqbi_link_survives_refused_commit();
    pqbi_take_reply(pipeline, result);
    if (derails && !pipeline->lost)
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION,
                           "libpq before 14.11, 15.6 or 16.2 cannot go on after a refused commit",
                           PQBI_SEVER_SOCKET);
    return true;
}

bool pqbi_collect(pqbi_pipeline *pipeline)
{
    bool progress = false;

    for (pqbi_run *run; (run = pqbi_first_run(pipeline)) != NULL; progress = true) {
        /* A run ends before the next one's replies are read, so the ledger is never ahead of it. */
        if (pqbi_run_is_answered(run)) {
            if (!pqbi_interrupts_are_quiet(&pipeline->interrupts))
                break;
            pqbi_conclude(run);
            if (pipeline->send_failure != PQB_OK)
                pqbi_lose_link(pipeline);
        } else if (pipeline->replies.count == 0 ||
                   !(pipeline->copy.state != PQBI_COPY_NONE ? pqbi_copy_receive(pipeline)
                                                            : receive(pipeline))) {
            break;
        }
    }
    return progress;
}

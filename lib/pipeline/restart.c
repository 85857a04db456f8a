/* Takes back batches that were sent and that the server will not run, to start them afresh. */
#include "os/endpoints.h"
#include "pipeline/run.h"
#include "plan/route.h"

static void unstart(pqbi_run *run)
{
    pqbi_batch_forget_answers(run->batch, 0, run->batch->count);
    run->started = false;
    run->planned = false;
    run->cut_short = run->stop != PQB_OK;
}

/* The run takes over the replies that are due to those behind it. */
static void take_back_followers(pqbi_run *run, bool voids_own)
{
    const pqbi_replies *const replies = &run->pipeline->replies;

    for (size_t n = 0; n < replies->count; n++) {
        pqbi_reply *const reply = pqbi_replies_at(replies, n);
        if (reply->run != run || voids_own) {
            reply->run = run;
            reply->voided = true;
            reply->purpose.commits = false;
        }
    }
    for (pqbi_run *next = pqbi_next_run(run); next != NULL && next->started;
         next = pqbi_next_run(next)) {
        run->plan.unanswered += next->plan.unanswered;
        next->plan.unanswered = 0;
        unstart(next);
    }
}

void pqbi_void_followers(pqbi_run *run)
{
    take_back_followers(run, false);
    pqbi_run_resume(run);
}

void pqbi_answer_probe(pqbi_run *run, const pqbi_purpose *purpose, const PGresult *result)
{
    const unsigned number = purpose->number;
    const ExecStatusType status = PQresultStatus(result);
    pqbi_pipeline *const pipeline = run->pipeline;
    pqbi_route *const route = &pipeline->planner.session->route;
    char endpoints[PQBI_ENDPOINTS_SIZE];

    if (status == PGRES_TUPLES_OK)
        pqbi_route_answer(&pipeline->planner, number, result,
                          number == PQBI_PROBE_PRIMARY
                              ? pqbi_socket_endpoints(pipeline->link.pg, endpoints)
                              : NULL);
    else if (status == PGRES_FATAL_ERROR && !pqbi_error_is(result, PQBI_QUERY_CANCELED))
        *route = PQBI_ROUTE_POOLED;
    else if (*route == PQBI_ROUTE_PROBING)
        *route = PQBI_ROUTE_UNTESTED;
    if (status != PGRES_FATAL_ERROR || purpose->merged)
        return;

    if (pqbi_error_is_cancel_request(result))
        pqbi_run_stop(run, PQB_E_CANCELLED);
    take_back_followers(run, true);
    run->restarts = true;
    run->probe_failed = true;
    run->planned = true;
    run->plan.halted = true;
    run->plan.server_failed = true;
    run->plan.work_open = false;
    run->pipeline->sending = pqbi_next_run(run);
}

void pqbi_restart(pqbi_run *run)
{
    run->restarts = false;
    run->rollbacks = 0;
    run->pipeline->settings.counter[PQB_COUNT_RESENDS]++;
    unstart(run);
    pqbi_run_resume(run);
}

/* The lists of a connection's batches: those in flight, and those finished but not collected. */
#include "os/clock.h"
#include "pipeline/run.h"

#include <stdlib.h>

enum { MOST_SPARES = 64 };

void pqbi_pipeline_init(pqbi_pipeline *pipeline, PGconn *pg, pqbi_session *session)
{
    memset(pipeline, 0, sizeof *pipeline);
    pipeline->link.pg = pg;
    pipeline->link.flushes = &pipeline->settings.counter[PQB_COUNT_FLUSHES];
    pipeline->planner = (pqbi_planner){.session = session,
                                       .settings = &pipeline->settings,
                                       .send = pqbi_send_step,
                                       .send_data = pipeline,
                                       .sync_flushes = pqbi_link_sync_flushes(),
                                       .closes_quietly = pqbi_link_can_close_statements()};
    pipeline->last_succeeded = true;
    pqbi_list_init(&pipeline->runs);
    pqbi_list_init(&pipeline->finished);
    pqbi_wake_init(&pipeline->interrupts.wake);
}

static void free_run(pqbi_run *run)
{
    free(run->ledger.savepoints);
    free(run);
}

void pqbi_pipeline_free(pqbi_pipeline *pipeline)
{
    while (!pqbi_list_is_empty(&pipeline->finished))
        pqbi_list_remove(pipeline->finished.next);
    while (pipeline->spares != NULL) {
        pqbi_run *const spare = pipeline->spares;
        pipeline->spares = spare->next_spare;
        free_run(spare);
    }
    pqbi_replies_free(&pipeline->replies);
    pqbi_planner_free(&pipeline->planner);
    pqbi_wake_free(&pipeline->interrupts.wake);
}

static pqbi_run *blank_run(pqbi_pipeline *pipeline)
{
    pqbi_run *const run = pipeline->spares;
    if (run == NULL)
        return calloc(1, sizeof *run);

    pqbi_savepoint *const savepoints = run->ledger.savepoints;
    const size_t capacity = run->savepoint_capacity;
    pipeline->spares = run->next_spare;
    pipeline->spare_count--;
    memset(run, 0, offsetof(pqbi_run, husk));
    run->ledger.savepoints = savepoints;
    run->savepoint_capacity = capacity;
    return run;
}

static bool make_room_for_savepoints(pqbi_run *run)
{
    const size_t count = run->plan.survey.savepoints;
    if (count <= run->savepoint_capacity)
        return true;

    pqbi_savepoint *const savepoints =
        pqbi_grow(run->ledger.savepoints, &run->savepoint_capacity, count, sizeof *savepoints);
    if (savepoints != NULL)
        run->ledger.savepoints = savepoints;
    return savepoints != NULL;
}

static void set_batch(pqbi_run *run, pqb_batch *batch)
{
    run->batch = batch;
    run->plan.batch = batch;
    run->ledger.batch = batch;
}

pqbi_run *pqbi_run_new(pqbi_pipeline *pipeline, pqb_batch *batch)
{
    pqbi_run *const run = pqbi_replies_reserve(&pipeline->replies) ? blank_run(pipeline) : NULL;
    if (run == NULL)
        return NULL;
    if (batch == NULL) {
        batch = &run->husk;
        pqbi_batch_init(batch, 0);
        run->abandoned = true;
    }
    if (!pqbi_plan_init(&run->plan, &pipeline->planner, batch, pipeline->sequence + 1) ||
        !make_room_for_savepoints(run)) {
        free_run(run);
        return NULL;
    }

    run->pipeline = pipeline;
    run->ledger.transaction = &pipeline->transaction;
    run->follows_success = pipeline->last_succeeded;
    set_batch(run, batch);
    batch->run = run;
    batch->state = PQBI_IN_FLIGHT;
    batch->sequence = ++pipeline->sequence;

    pqbi_list_insert_after(pipeline->runs.previous, &run->order);
    pipeline->run_count++;
    pipeline->last_succeeded = true;
    pipeline->more = true;
    if (pipeline->sending == NULL)
        pipeline->sending = run;
    return run;
}

void pqbi_run_stop(pqbi_run *run, int code)
{
    const pqbi_plan *const plan = &run->plan;

    /* A deadline still holds for a batch that has been stopped for another reason. */
    if (!pqbi_run_is_interrupted(run))
        run->stop = code;
    if (!run->started || (!run->planned && !plan->server_failed &&
                          (plan->next < run->batch->count || plan->work_open)))
        run->cut_short = true;
    run->plan.halted = true;
}

void pqbi_pipeline_abandon(pqb_batch *batch)
{
    pqbi_run *const run = batch->run;

    /* A tracer must close its span now: the caller's pointer may not last. */
    pqbi_trace(run, PQB_TRACE_FINISHED, PQB_NO_STATEMENT);
    pqbi_batch_bequeath(batch, &run->husk);
    set_batch(run, &run->husk);
    run->abandoned = true;
    /* A halted plan reads no more values, so lent ones may go. */
    pqbi_run_stop(run, PQB_E_USAGE);
    run->pipeline->more = true;
}

bool pqbi_belongs_elsewhere(const pqb_batch *batch, const pqbi_pipeline *pipeline)
{
    if (batch->state == PQBI_IN_FLIGHT)
        return batch->run->pipeline != pipeline;
    return batch->finished.next != NULL &&
           (pipeline == NULL || batch->finished_on != &pipeline->finished);
}

static pqb_batch *finished_at(pqbi_list *link)
{
    return PQBI_OWNER(link, pqb_batch, finished);
}

pqb_batch *pqbi_pipeline_first_done(const pqbi_pipeline *pipeline)
{
    if (pqbi_list_is_empty(&pipeline->finished))
        return NULL;
    pqb_batch *const batch = finished_at(pipeline->finished.next);
    const pqbi_run *const oldest = pqbi_first_run(pipeline);
    return oldest == NULL || oldest->plan.sequence > batch->sequence ? batch : NULL;
}

/* Only a deadline that passes before its batch has started makes this search. */
static void list_in_seal_order(pqbi_pipeline *pipeline, pqb_batch *batch)
{
    pqbi_list *place = pipeline->finished.previous;
    while (place != &pipeline->finished && finished_at(place)->sequence > batch->sequence)
        place = place->previous;
    pqbi_list_insert_after(place, &batch->finished);
    batch->finished_on = &pipeline->finished;
}

static void tell_successor(const pqbi_run *run)
{
    pqbi_pipeline *const pipeline = run->pipeline;
    pqbi_run *const next = pqbi_next_run(run);
    const int status = run->batch->status;
    /* A stream of independent statements goes on after their failures. */
    const bool succeeded = status == PQB_OK || (status == PQB_E_STATEMENT && run->batch->streamed &&
                                                pqbi_run_is_independent(run));

    if (next != NULL && next->plan.sequence == run->plan.sequence + 1)
        next->follows_success = succeeded;
    if (pipeline->sequence == run->plan.sequence)
        pipeline->last_succeeded = succeeded;
}

static void leave_queue(pqbi_run *run)
{
    pqbi_pipeline *const pipeline = run->pipeline;
    pqbi_session *const session = pipeline->planner.session;

    if (pipeline->sending == run)
        pipeline->sending = pqbi_next_run(run);
    if (session->deallocating == run->plan.sequence)
        session->deallocating = 0;
    pqbi_list_remove(&run->order);
    if (--pipeline->run_count > 0 || pipeline->lost)
        return;

    pqbi_link_leave_pipeline(&pipeline->link);
    pqbi_interrupts_reset(&pipeline->interrupts);
    pqbi_planner_trim(&pipeline->planner);
}

void pqbi_run_retire(pqbi_run *run)
{
    pqbi_pipeline *const pipeline = run->pipeline;
    pqb_batch *const batch = run->batch;

    tell_successor(run);
    leave_queue(run);
    PQclear(run->stray_error);
    PQclear(run->old_types);
    batch->state = PQBI_FINISHED;
    batch->run = NULL;
    if (run->abandoned)
        pqbi_batch_release(batch);
    else if (!batch->streamed)
        list_in_seal_order(pipeline, batch);
    pqbi_trace(run, PQB_TRACE_FINISHED, PQB_NO_STATEMENT);

    if (pipeline->spare_count == MOST_SPARES) {
        free_run(run);
        return;
    }
    run->next_spare = pipeline->spares;
    pipeline->spares = run;
    pipeline->spare_count++;
}

void pqbi_trace(const pqbi_run *run, pqb_trace_event event, size_t i)
{
    pqbi_pipeline *const pipeline = run->pipeline;
    if (pipeline->trace == NULL || run->abandoned)
        return;

    const bool was_busy = pipeline->busy;
    pipeline->busy = true;
    run->batch->on_show = true;
    pipeline->trace(pipeline->trace_data, event, run->batch, i, pqbi_now_ns());
    run->batch->on_show = false;
    pipeline->busy = was_busy;
}

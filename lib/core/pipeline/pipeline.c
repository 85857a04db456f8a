/*
 * A connection's pipeline as a whole, and its list of batches that are finished but not collected.
 */
#include "core/pipeline/internal.h"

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
    pipeline->planner.looks_pooled = pqbi_link_looks_pooled(&pipeline->link);
    pipeline->last_succeeded = true;
    pqbi_list_init(&pipeline->flights);
    pqbi_list_init(&pipeline->finished);
    pqbi_wake_init(&pipeline->interrupts.wake);
}

void pqbi_pipeline_free(pqbi_pipeline *pipeline)
{
    while (!pqbi_list_is_empty(&pipeline->finished))
        pqbi_list_remove(pipeline->finished.next);
    while (pipeline->spares != NULL) {
        pqbi_flight *const spare = pipeline->spares;
        pipeline->spares = spare->next_spare;
        pqbi_flight_free(spare);
    }
    pqbi_replies_free(&pipeline->replies);
    pqbi_planner_free(&pipeline->planner);
    pqbi_wake_free(&pipeline->interrupts.wake);
}

bool pqbi_belongs_elsewhere(const pqb_batch *batch, const pqbi_pipeline *pipeline)
{
    if (batch->state == PQBI_IN_FLIGHT)
        return batch->flight->pipeline != pipeline;
    return batch->finished.next != NULL &&
           (pipeline == NULL || batch->finished_on != &pipeline->finished);
}

pqb_batch *pqbi_pipeline_first_done(const pqbi_pipeline *pipeline)
{
    if (pqbi_list_is_empty(&pipeline->finished))
        return NULL;
    pqb_batch *const batch = PQBI_CONTAINER(pipeline->finished.next, pqb_batch, finished);
    const pqbi_flight *const oldest = pqbi_first_flight(pipeline);
    return oldest == NULL || oldest->sequence > batch->sequence ? batch : NULL;
}

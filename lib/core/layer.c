/* The calls of layer.h that do not drive the core. Those that do are in run.c. */
#include "base/os/clock.h"
#include "core/conn.h"

_Static_assert((int)PQBI_OPTION_END <= (int)PQBI_MOST_OPTIONS, "every option must be saved");

int pqbi_queue(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms)
{
    return pqbi_pipeline_seal(&conn->pipeline, batch, terms);
}

void pqbi_queue_rollback(pqb_conn *conn, const pqbi_asides *asides, int deadline_ms)
{
    pqbi_pipeline *const pipeline = &conn->pipeline;
    pqbi_session *const session = pipeline->planner.session;

    /* A reset takes back a SET, under which statements may have been prepared since. */
    if (asides != NULL && session != NULL && session->has_changed_meaning) {
        pqbi_session_meaning_changed(session, PQBI_SQL_KEEPS_DEFINITIONS);
        session->has_changed_meaning = false;
    }
    pqbi_pipeline_queue_rollback(pipeline, asides, deadline_ms);
}

void pqbi_set_usual_asides(pqb_conn *conn, const pqbi_asides *asides)
{
    conn->pipeline.usual_asides = asides;
}

int pqbi_refuse(pqb_conn *conn, pqb_batch *batch, int code, const char *why)
{
    return pqbi_pipeline_refuse(conn != NULL ? &conn->pipeline : NULL, batch, code, why);
}

void pqbi_abandon(pqb_batch *batch)
{
    pqbi_pipeline_abandon(batch);
}

void pqbi_give_up(pqb_conn *conn, int code, const char *why)
{
    pqbi_pipeline_lose(&conn->pipeline, code, why, PQBI_SEVER_SOCKET);
}

uint64_t pqbi_cancels(pqb_conn *conn)
{
    pqbi_interrupts_take_cancel(&conn->pipeline);
    return conn->pipeline.interrupts.cancels;
}

bool pqbi_sleep_until(pqb_conn *conn, int64_t end_ns, uint64_t cancels)
{
    for (;;) {
        const int left_ms = pqbi_ms_until(end_ns);
        if (pqbi_cancels(conn) != cancels)
            return false;
        if (left_ms == 0)
            return true;
        pqbi_wake_wait(&conn->pipeline.interrupts.wake, -1, 0, left_ms);
    }
}

pqbi_conn_state pqbi_state_of(const pqb_conn *conn)
{
    const pqbi_link *const link = &conn->pipeline.link;
    const pqbi_session *const session = conn->pipeline.planner.session;

    return (pqbi_conn_state){.is_second = conn->is_second,
                             .is_lost = pqbi_pipeline_problem(&conn->pipeline) != NULL,
                             .transaction = pqbi_link_transaction(link),
                             .has_changed_meaning = session != NULL && session->has_changed_meaning,
                             .resets = conn->resets,
                             .direct_results = conn->direct_results,
                             .unrepeatable_batches = conn->pipeline.unrepeatable_batches,
                             .refused_writes = conn->refused_writes};
}

pqbi_dialect pqbi_dialect_of(const pqb_conn *conn)
{
    const pqbi_link *const link = &conn->pipeline.link;
    return (pqbi_dialect){PQclientEncoding(link->pg), pqbi_link_has_standard_strings(link)};
}

pqbi_route_view pqbi_route_of(const pqb_conn *conn)
{
    const pqbi_session *const session = conn->pipeline.planner.session;
    const pqbi_settings *const settings = &conn->pipeline.settings;

    if (session == NULL)
        return (pqbi_route_view){0};
    return (pqbi_route_view){.wants_probe = pqbi_route_wants_probe(session),
                             .looks_pooled = conn->pipeline.planner.looks_pooled,
                             .may_change_server = pqbi_route_may_change_server(session, settings),
                             .overlaps_batches = pqbi_route_may_pass_idle_sync(session, settings),
                             .needs_block = pqbi_route_needs_block(session, settings),
                             .has_citus = session->probe.has_citus,
                             .prepares = !pqbi_route_is_pooled(session, settings) &&
                                         settings->option[PQB_OPT_CACHE_SIZE] > 0};
}

pqbi_holder *pqbi_holder_of(pqb_conn *conn)
{
    return &conn->holder;
}

bool pqbi_is_in_callback(const pqb_conn *conn)
{
    return conn->pipeline.busy;
}

void pqbi_set_in_callback(pqb_conn *conn, bool is_in_callback)
{
    conn->pipeline.busy = is_in_callback;
}

void pqbi_own_user_timeout(pqb_conn *conn)
{
    conn->pipeline.link.owns_user_timeout = true;
}

void pqbi_share_store(pqb_conn *conn, pqbi_store *store)
{
    pqbi_session_share_store(conn->pipeline.planner.session, store);
}

void pqbi_save_settings(pqb_conn *conn, pqbi_conn_settings *settings)
{
    pqbi_pipeline *const pipeline = &conn->pipeline;

    memcpy(settings->options, pipeline->settings.option, sizeof pipeline->settings.option);
    settings->trace = pipeline->trace;
    settings->trace_data = pipeline->trace_data;
    /* The next holder's first batch must not be chained to another's. */
    pipeline->last_succeeded = true;
}

void pqbi_restore_settings(pqb_conn *conn, const pqbi_conn_settings *settings)
{
    pqbi_pipeline *const pipeline = &conn->pipeline;

    memcpy(pipeline->settings.option, settings->options, sizeof pipeline->settings.option);
    pipeline->trace = settings->trace;
    pipeline->trace_data = settings->trace_data;
}

/* The calls of layer.h that do not drive the core. Those that do are in run.c. */
#include "base/os/clock.h"
#include "core/conn.h"

_Static_assert((int)PQBI_OPTION_END <= (int)PQBI_MOST_OPTIONS, "every option must be saved");

void pqbi_set_usual_asides(pqb_conn *conn, const pqbi_asides *asides)
{
    conn->usual_asides = asides;
}

bool pqbi_sleep_until(pqb_conn *conn, int64_t end_ns, uint64_t cancels)
{
    for (;;) {
        const int left_ms = pqbi_ms_until(end_ns);
        if (pqbi_cancels(conn) != cancels)
            return false;
        if (left_ms == 0)
            return true;
        pqbi_wake_wait(&conn->wake, -1, 0, left_ms);
    }
}

pqbi_conn_state pqbi_state_of(const pqb_conn *conn)
{
    pqbi_conn_state state = conn->state;

    state.is_lost = pqbi_problem_of(conn) != NULL;
    state.transaction = PQtransactionStatus(conn->link.pg);
    state.has_changed_meaning = conn->session != NULL && conn->session->has_changed_meaning;
    return state;
}

pqbi_route_view pqbi_route_of(const pqb_conn *conn)
{
    const pqbi_session *const session = conn->session;
    const pqbi_settings *const settings = &conn->settings;

    if (session == NULL)
        return (pqbi_route_view){0};
    return (pqbi_route_view){.wants_probe = pqbi_route_wants_probe(session),
                             .looks_pooled = conn->planner.looks_pooled,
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
    return conn->busy;
}

void pqbi_set_in_callback(pqb_conn *conn, bool is_in_callback)
{
    conn->busy = is_in_callback;
}

void pqbi_own_user_timeout(pqb_conn *conn)
{
    conn->link.owns_user_timeout = true;
}

void pqbi_share_store(pqb_conn *conn, pqbi_store *store)
{
    pqbi_session_share_store(conn->session, store);
}

void pqbi_save_settings(pqb_conn *conn, pqbi_conn_settings *settings)
{
    memcpy(settings->options, conn->settings.option, sizeof conn->settings.option);
    settings->trace = conn->trace;
    settings->trace_data = conn->trace_data;
    /* The next holder's first batch must not be chained to another's. */
    conn->last_succeeded = true;
}

void pqbi_restore_settings(pqb_conn *conn, const pqbi_conn_settings *settings)
{
    memcpy(conn->settings.option, settings->options, sizeof conn->settings.option);
    conn->trace = settings->trace;
    conn->trace_data = settings->trace_data;
}

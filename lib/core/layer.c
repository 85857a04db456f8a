/* The calls of layer.h that do not drive the core. Those that do are in run.c. */
#include "base/os/clock.h"
#include "base/util/assertion.h"
#include "core/conn.h"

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

pqbi_route pqbi_route_of(const pqb_conn *conn)
{
    return conn->session != NULL ? conn->session->route : (pqbi_route){0};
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
    PQBI_ASSERT(conn->session->merger.store == NULL);
    conn->session->merger.store = store;
    conn->session->merger.shares_store = true;
}

void pqbi_save_settings(pqb_conn *conn, pqbi_conn_settings *settings)
{
    *settings = conn->settings;
    /* The next holder's first batch must not be chained to another's. */
    conn->last_succeeded = true;
}

void pqbi_restore_settings(pqb_conn *conn, const pqbi_conn_settings *settings)
{
    conn->settings = *settings;
    pqbi_apply_options(conn);
}

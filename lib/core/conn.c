/* Attaches to a PGconn, and follows what the caller does with it. */
#include "base/os/process.h"
#include "core/pipeline/internal.h"

#include <libpq-events.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * It outlasts the handle, because a detach may not wait for the server: the prepared statements
 * stay there, and would pile up if each attach made its own.
 */
typedef struct pgconn_state {
    pqbi_session session;
    pqb_conn *conn;
    bool given_up; /* a later handle must not finish what an earlier one left half sent */
} pgconn_state;

static void on_reset(pgconn_state *state)
{
    pqb_conn *const conn = state->conn;

    if (conn != NULL) {
        pqbi_lose(conn, PQB_E_CONNECTION, "PQreset was called");
        conn->lost = conn->rows_split = conn->has_sent = conn->waiting = false;
        conn->send_buffer_checked = false;
        conn->counter[PQB_COUNT_SEND_BUFFER_FOUND] = 0;
        conn->counter[PQB_COUNT_SEND_BUFFER_SET] = 0;
        conn->state.resets++;
    }
    pqbi_session_free(&state->session);
    pqbi_session_init(&state->session, pqbi_random());
    state->given_up = false;
    if (conn != NULL)
        pqbi_apply_options(conn);
}

static void on_finish(pgconn_state *state)
{
    if (state->conn != NULL) {
        state->conn->link.pg = NULL;
        pqbi_lose(state->conn, PQB_E_CONNECTION, "PQfinish was called");
        state->conn->session = NULL;
    }
    pqbi_session_free(&state->session);
    free(state);
}

static void on_result(pgconn_state *state, PGresult *result)
{
    pqb_conn *const conn = state->conn;

    if (conn != NULL && conn->flight_count > 0)
        return;
    if (conn != NULL) {
        conn->state.direct_results++;
        conn->state.refused_writes += pqbi_error_is(result, PQBI_READ_ONLY_ERROR);
        conn->may_hold_notifications = true;
    }
    if (PQresultStatus(result) == PGRES_COMMAND_OK)
        pqbi_session_note_direct(&state->session, PQcmdStatus(result));
}

/* Results outlive the PGconn and still come here, so nothing is passed through. */
static int on_event(PGEventId id, void *info, void *unused)
{
    (void)unused;
    if (id != PGEVT_RESULTCREATE && id != PGEVT_CONNRESET && id != PGEVT_CONNDESTROY)
        return 1;

    /* The struct of each of these three begins with the connection. */
    pgconn_state *const state = PQinstanceData(*(PGconn **)info, on_event);
    if (state == NULL)
        return 1;
    if (id == PGEVT_RESULTCREATE)
        on_result(state, ((PGEventResultCreate *)info)->result);
    else if (id == PGEVT_CONNRESET)
        on_reset(state);
    else
        on_finish(state);
    return 1;
}

static pgconn_state *state_of(PGconn *pg)
{
    pgconn_state *state = PQinstanceData(pg, on_event);
    if (state != NULL)
        return state;

    state = calloc(1, sizeof *state);
    if (state == NULL || !PQregisterEventProc(pg, on_event, "libpqbatch", NULL)) {
        free(state);
        return NULL;
    }
    pqbi_session_init(&state->session, pqbi_random());
    PQsetInstanceData(pg, on_event, state);
    return state;
}

static void disable(pqb_conn *conn, const char *why)
{
    conn->lost = true;
    (void)snprintf(conn->loss_message, sizeof conn->loss_message, "%s", why);
}

pqb_conn *pqb_attach(PGconn *pg)
{
    pgconn_state *const state = pg != NULL ? state_of(pg) : NULL;
    pqb_conn *const conn = state != NULL ? calloc(1, sizeof *conn) : NULL;
    if (conn == NULL)
        return NULL;

    conn->state.is_second = state->conn != NULL;
    if (conn->state.is_second) {
        disable(conn, "the PGconn was already attached to another handle");
    } else {
        conn->link.pg = pg;
        conn->session = &state->session;
        state->conn = conn;
        if (state->given_up)
            disable(conn, "the connection was given up with batches in flight; it needs PQreset");
    }
    conn->process = pqbi_process_id();
    conn->link.flushes = &conn->counter[PQB_COUNT_FLUSHES];
    conn->planner = (pqbi_planner){.session = conn->session,
                                   .option = conn->settings.option,
                                   .counter = conn->counter,
                                   .send = pqbi_send_step,
                                   .sync_flushes = pqbi_link_sync_flushes(),
                                   .closes_quietly = pqbi_link_can_close_statements()};
    conn->last_succeeded = true;
    pqbi_list_init(&conn->flights);
    pqbi_list_init(&conn->spares);
    pqbi_list_init(&conn->finished);
    pqbi_wake_init(&conn->wake);
    pqbi_set_default_options(conn);
    return conn;
}

int pqb_detach(pqb_conn *conn)
{
    if (conn == NULL)
        return PQB_OK;
    if (conn->busy)
        return PQB_E_USAGE;

    const bool in_flight = conn->flight_count > 0;
    const char *const why = "pqb_detach was called with batches in flight";
    if (in_flight && conn->process == pqbi_process_id()) {
        pqbi_give_up(conn, PQB_E_CONNECTION, why);
    } else if (in_flight) {
        /* Closing a cancel's connection would say goodbye on the parent's socket. */
        free(conn->canceller.request);
        conn->canceller.request = NULL;
        pqbi_lose(conn, PQB_E_CONNECTION, why);
    }
    if (conn->holder.self != NULL)
        conn->holder.on_detach(conn->holder.self);
    if (conn->session != NULL) {
        pgconn_state *const state = PQBI_CONTAINER(conn->session, pgconn_state, session);
        state->conn = NULL;
        state->given_up = conn->lost;
    }
    while (!pqbi_list_is_empty(&conn->finished))
        pqbi_list_remove(conn->finished.next);
    for (pqbi_list *spare = conn->spares.next, *next; spare != &conn->spares; spare = next) {
        next = spare->next;
        free(PQBI_CONTAINER(spare, pqbi_flight, node));
    }
    free(conn->replies.ring);
    pqbi_planner_free(&conn->planner);
    pqbi_wake_free(&conn->wake);
    free(conn);
    return in_flight ? PQB_E_CONNECTION : PQB_OK;
}

size_t pqb_in_flight(const pqb_conn *conn)
{
    return conn != NULL ? conn->flight_count : 0;
}

bool pqb_is_clean(const pqb_conn *conn)
{
    return conn != NULL && conn->flight_count == 0 && conn->holder.self == NULL &&
           pqbi_problem_of(conn) == NULL && PQtransactionStatus(conn->link.pg) == PQTRANS_IDLE;
}

const char *pqb_conn_error_message(const pqb_conn *conn)
{
    if (conn == NULL)
        return "the connection is NULL: pqb_attach was given no PGconn, or ran out of memory";
    const char *const fault = pqbi_problem_of(conn);
    return fault != NULL ? fault : "";
}

int pqb_version(void)
{
    return PQB_VERSION;
}

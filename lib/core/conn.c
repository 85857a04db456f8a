/* Attaches to a PGconn, and follows what the caller does with it. */
#include "core/conn.h"
#include "base/os/process.h"
#include "base/os/random.h"

#include <libpq-events.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * It outlasts the handle, because a detach may not wait for the server: the prepared statements
 * stay there, and would pile up if each attach made its own.
 */
struct pqbi_pgconn_state {
    pqbi_session session;
    pqb_conn *conn;
    bool given_up; /* a later handle must not finish what an earlier one left half sent */
};

static void start_session(pqbi_pgconn_state *state)
{
    pqbi_session_init(&state->session, pqbi_random());
    state->given_up = false;
}

static void on_reset(pqbi_pgconn_state *state)
{
    if (state->conn != NULL) {
        pqbi_pipeline_lose(&state->conn->pipeline, PQB_E_CONNECTION, "PQreset was called",
                           PQBI_LEAVE_SOCKET);
        pqbi_pipeline_revive(&state->conn->pipeline);
        state->conn->resets++;
    }
    pqbi_session_free(&state->session);
    start_session(state);
}

static void on_finish(pqbi_pgconn_state *state)
{
    pqb_conn *const conn = state->conn;

    if (conn != NULL) {
        conn->pipeline.link.pg = NULL;
        pqbi_pipeline_lose(&conn->pipeline, PQB_E_CONNECTION, "PQfinish was called",
                           PQBI_LEAVE_SOCKET);
        conn->pipeline.planner.session = NULL;
        conn->pgconn_state = NULL;
    }
    pqbi_session_free(&state->session);
    free(state);
}

static void on_result(pqbi_pgconn_state *state, PGresult *result)
{
    const bool ours = state->conn != NULL && state->conn->pipeline.flight_count > 0;
    if (!ours && state->conn != NULL) {
        state->conn->direct_results++;
        state->conn->pipeline.may_hold_notifications = true;
    }

    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR && state->conn != NULL && pqbi_error_is(result, "25006"))
        state->conn->refused_writes++;
    if (!ours && status == PGRES_COMMAND_OK)
        pqbi_session_note_direct(&state->session, PQcmdStatus(result));
}

/* Results outlive the PGconn and still come here, so nothing is passed through. */
static int on_event(PGEventId id, void *info, void *unused)
{
    (void)unused;
    if (id != PGEVT_RESULTCREATE && id != PGEVT_CONNRESET && id != PGEVT_CONNDESTROY)
        return 1;

    /* The struct of each of these three begins with the connection. */
    pqbi_pgconn_state *const state = PQinstanceData(*(PGconn **)info, on_event);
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

static pqbi_pgconn_state *state_of(PGconn *pg)
{
    pqbi_pgconn_state *state = PQinstanceData(pg, on_event);
    if (state != NULL)
        return state;

    state = calloc(1, sizeof *state);
    if (state == NULL || !PQregisterEventProc(pg, on_event, "libpqbatch", NULL)) {
        free(state);
        return NULL;
    }
    start_session(state);
    PQsetInstanceData(pg, on_event, state);
    return state;
}

static void disable(pqb_conn *conn, const char *why)
{
    conn->pipeline.lost = true;
    (void)snprintf(conn->pipeline.loss_message, sizeof conn->pipeline.loss_message, "%s", why);
}

pqb_conn *pqb_attach(PGconn *pg)
{
    pqbi_pgconn_state *const state = pg != NULL ? state_of(pg) : NULL;
    pqb_conn *const conn = state != NULL ? calloc(1, sizeof *conn) : NULL;
    if (conn == NULL)
        return NULL;

    conn->is_second = state->conn != NULL;
    if (conn->is_second) {
        pqbi_pipeline_init(&conn->pipeline, NULL, NULL);
        disable(conn, "the PGconn was already attached to another handle");
    } else {
        pqbi_pipeline_init(&conn->pipeline, pg, &state->session);
        conn->pgconn_state = state;
        state->conn = conn;
        if (state->given_up)
            disable(conn, "the connection was given up with batches in flight; it needs PQreset");
    }
    conn->process = pqbi_process_id();
    pqbi_set_default_options(conn);
    return conn;
}

int pqb_detach(pqb_conn *conn)
{
    if (conn == NULL)
        return PQB_OK;
    pqbi_pipeline *const pipeline = &conn->pipeline;
    if (pipeline->busy)
        return PQB_E_USAGE;

    const bool in_flight = pipeline->flight_count > 0;
    if (in_flight) {
        const bool forked = conn->process != pqbi_process_id();
        /* Closing a cancel's connection would say goodbye on the parent's socket. */
        if (forked)
            pipeline->interrupts.canceller = (pqbi_canceller){0};
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION,
                           "pqb_detach was called with batches in flight",
                           forked ? PQBI_LEAVE_SOCKET : PQBI_SEVER_SOCKET);
    }
    if (conn->holder.self != NULL)
        conn->holder.on_detach(conn->holder.self);
    if (conn->pgconn_state != NULL) {
        conn->pgconn_state->conn = NULL;
        conn->pgconn_state->given_up = pipeline->lost;
    }
    pqbi_pipeline_free(pipeline);
    free(conn);
    return in_flight ? PQB_E_CONNECTION : PQB_OK;
}

size_t pqb_in_flight(const pqb_conn *conn)
{
    return conn != NULL ? conn->pipeline.flight_count : 0;
}

bool pqb_is_clean(const pqb_conn *conn)
{
    return conn != NULL && conn->pipeline.flight_count == 0 && conn->holder.self == NULL &&
           pqbi_pipeline_problem(&conn->pipeline) == NULL &&
           pqbi_link_transaction(&conn->pipeline.link) == PQTRANS_IDLE;
}

const char *pqb_conn_error_message(const pqb_conn *conn)
{
    if (conn == NULL)
        return "the connection is NULL: pqb_attach was given no PGconn, or ran out of memory";
    const char *const fault = pqbi_pipeline_problem(&conn->pipeline);
    return fault != NULL ? fault : "";
}

int pqb_version(void)
{
    return PQB_VERSION;
}

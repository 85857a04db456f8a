/* The handle: how it follows what the caller does with its PGconn, and what is set on it. */
#include "base/os/process.h"
#include "core/pipeline/internal.h"
#include "speed/merge/merge.h"

#include <libpq-events.h>
#include <limits.h>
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

static const struct {
    int64_t least;
    int64_t usual;
    int64_t most;
} ranges[PQBI_OPTION_END] = {
    [PQB_OPT_SEND_BUFFER_MIN] = {0, 32768, INT_MAX},
    [PQB_OPT_CACHE_SIZE] = {0, 256, INT_MAX},
    [PQB_OPT_CANCEL_GRACE_MS] = {1, 5000, INT_MAX},
    [PQB_OPT_POOLER] = {PQB_POOLER_DETECT, PQB_POOLER_DETECT, PQB_POOLER_YES},
    [PQB_OPT_MERGE_CHUNK] = {2, 1000, INT_MAX},
    [PQB_OPT_MERGE_LEAST] = {0, 0, INT_MAX},
    [PQB_OPT_BLOCK] = {PQB_BLOCK_DETECT, PQB_BLOCK_DETECT, PQB_BLOCK_CHECKED},
    [PQB_OPT_SAVEPOINT_LIMIT] = {0, 32, INT_MAX},
    [PQB_OPT_MERGE_ALLOWANCE_MS] = {1, PQBI_USUAL_ALLOWANCE_MS, 3600000},
    [PQB_OPT_MERGE_SEQUENCES] = {0, 1, 1},
};

/* Whenever they have changed, or the session has. */
static void apply_options(pqb_conn *conn)
{
    if (conn->session != NULL)
        pqbi_route_configure(&conn->session->route, conn->settings.option, conn->link.pg);
}

static void on_reset(pgconn_state *state)
{
    pqb_conn *const conn = state->conn;

    if (conn != NULL)
        pqbi_lose(conn, PQB_E_CONNECTION, "PQreset was called");
    pqbi_session_free(&state->session);
    pqbi_session_init(&state->session, pqbi_random());
    state->given_up = false;
    if (conn == NULL)
        return;
    conn->loss = NULL;
    conn->send_buffer_checked = false;
    conn->counter[PQB_COUNT_SEND_BUFFER_FOUND] = conn->counter[PQB_COUNT_SEND_BUFFER_SET] = 0;
    conn->state.resets++;
    apply_options(conn);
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

pqb_conn *pqb_attach(PGconn *pg)
{
    pgconn_state *const state = pg != NULL ? state_of(pg) : NULL;
    pqb_conn *const conn = state != NULL ? calloc(1, sizeof *conn) : NULL;
    if (conn == NULL)
        return NULL;

    conn->state.is_second = state->conn != NULL;
    if (conn->state.is_second) {
        conn->loss = "the PGconn was already attached to another handle";
    } else {
        conn->link.pg = pg;
        conn->session = &state->session;
        state->conn = conn;
        if (state->given_up)
            conn->loss = "the connection was given up with batches in flight; it needs PQreset";
    }
    conn->process = pqbi_process_id();
    conn->link.counter = conn->counter;
    conn->planner = (pqbi_planner){.session = conn->session,
                                   .option = conn->settings.option,
                                   .counter = conn->counter,
                                   .send = pqbi_send_step,
                                   .sync_flushes = !PQBI_HAS_LIBPQ_17,
                                   .closes_quietly = PQBI_HAS_LIBPQ_17};
    pqbi_list_init(&conn->flights);
    pqbi_list_init(&conn->finished);
    for (int option = 1; option < PQBI_OPTION_END; option++)
        conn->settings.option[option] = ranges[option].usual;
    apply_options(conn);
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
        free(conn->link.cancel);
        conn->link.cancel = NULL;
        pqbi_lose(conn, PQB_E_CONNECTION, why);
    }
    if (conn->holder.self != NULL)
        conn->holder.on_detach(conn->holder.self);
    if (conn->session != NULL) {
        pgconn_state *const state = PQBI_CONTAINER(conn->session, pgconn_state, session);
        state->conn = NULL;
        state->given_up = conn->loss != NULL;
    }
    while (!pqbi_list_is_empty(&conn->finished))
        pqbi_list_remove(conn->finished.next);
    free(conn->spare);
    free(conn->replies.items);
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

static bool is_option(pqb_option option)
{
    return (int)option > 0 && (int)option < PQBI_OPTION_END;
}

int pqb_set_option(pqb_conn *conn, pqb_option option, int64_t value)
{
    if (conn == NULL || conn->busy || !is_option(option) || value < ranges[option].least ||
        value > ranges[option].most || (option == PQB_OPT_MERGE_LEAST && value == 1))
        return PQB_E_USAGE;

    conn->settings.option[option] = value;
    apply_options(conn);
    if (option == PQB_OPT_SEND_BUFFER_MIN)
        conn->send_buffer_checked = false;
    return PQB_OK;
}

int64_t pqb_option_value(const pqb_conn *conn, pqb_option option)
{
    return conn != NULL && is_option(option) ? conn->settings.option[option] : -1;
}

int64_t pqb_counter(const pqb_conn *conn, pqb_counter_id which)
{
    if (conn == NULL || (int)which <= 0 || (int)which >= PQBI_COUNTER_END)
        return -1;
    return conn->counter[which];
}

int pqb_on_trace(pqb_conn *conn, pqb_trace_fn hook, void *data)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    conn->settings.trace = hook;
    conn->settings.trace_data = data;
    return PQB_OK;
}

int pqb_on_notify(pqb_conn *conn, pqb_notify_fn hook, void *data)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    conn->notify = hook;
    conn->notify_data = data;
    conn->may_hold_notifications = true;
    return PQB_OK;
}

/* ---- For the layers above ---- */

void pqbi_set_usual_asides(pqb_conn *conn, const pqbi_asides *asides)
{
    conn->usual_asides = asides;
}

pqbi_conn_state pqbi_state_of(const pqb_conn *conn)
{
    pqbi_conn_state state = conn->state;

    state.is_lost = pqbi_problem_of(conn) != NULL;
    state.transaction = PQtransactionStatus(conn->link.pg);
    state.has_changed_meaning = conn->session != NULL && conn->session->has_changed_meaning;
    state.route = conn->session != NULL ? conn->session->route : (pqbi_route){0};
    return state;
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

void pqbi_adopt(pqb_conn *conn, pqbi_store *store, bool owns_user_timeout)
{
    assert(conn->session->merger.store == NULL);
    conn->session->merger.store = store;
    conn->session->merger.shares_store = true;
    conn->link.owns_user_timeout = owns_user_timeout;
}

void pqbi_save_settings(pqb_conn *conn, pqbi_conn_settings *settings)
{
    *settings = conn->settings;
    /* The next holder's first batch must not be chained to another's. */
    conn->last_success = conn->sequence;
}

void pqbi_restore_settings(pqb_conn *conn, const pqbi_conn_settings *settings)
{
    conn->settings = *settings;
    apply_options(conn);
}

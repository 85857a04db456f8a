/* The calls that drive the core: for an event loop, and as blocking loops over it. */
#include "base/os/clock.h"
#include "base/os/socket.h"
#include "core/pipeline/internal.h"

#include <stdlib.h>

enum {
    /* One call's share: about a megabyte sent, or as many reads. */
    TURNS_IN_A_SHARE = 16,
    /* How long a send may block, and so keep a cancel waiting. */
    PATIENCE_MS = 50
};

void pqb_batch_clear(pqb_batch *batch)
{
    if (batch == NULL || batch->is_handed_over || batch->in_callback)
        return;
    if (batch->state == PQBI_IN_FLIGHT)
        pqbi_abandon(batch);
    else
        pqbi_batch_empty(batch);
}

void pqb_batch_free(pqb_batch *batch)
{
    if (batch == NULL || batch->is_handed_over || batch->in_callback || batch->is_lent)
        return;
    if (batch->state == PQBI_IN_FLIGHT)
        pqbi_abandon(batch);
    pqbi_batch_release(batch);
    free(batch);
}

bool pqb_merged(const pqb_batch *batch, size_t i, const char **why)
{
    static const char *const sentences[] = {
#define REASON(name, sentence) [name] = (sentence),
#include "base/util/reasons.def"
#undef REASON
        [PQBI_WHY_NONE] = ""};
    const bool exists = i < pqb_batch_size(batch);
    const bool merged = exists && (batch->statements[i].marks & PQBI_WAS_MERGED);
    pqbi_merge_reason reason = PQBI_WHY_NOT_SENT;

    if (exists)
        reason = (batch->flags & PQB_MERGE) ? (pqbi_merge_reason)batch->statements[i].why_single
                                            : PQBI_WHY_NOT_ASKED;
    if (why != NULL)
        *why = merged ? "" : sentences[reason];
    return merged;
}

/* Sends, and reads only what is known to be there, so that no read comes back empty. */
static void take_share(pqb_conn *conn, bool readable, bool reads)
{
    for (int turn = 0; turn < TURNS_IN_A_SHARE; turn++) {
        pqbi_turn(conn, readable, 0);
        /* An edge-triggered loop will not hear again of input that is left. */
        readable = reads && (pqb_events(conn) & POLLIN) &&
                   (pqbi_socket_wait(pqb_socket(conn), POLLIN, -1, 0) & POLLIN);
        if (!readable && (conn->flight_count == 0 || !conn->more))
            return;
    }
    conn->readable |= readable;
}

int pqbi_seal(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms)
{
    if (conn == NULL || conn->state.is_second)
        return pqbi_refuse(NULL, batch, PQB_E_USAGE, pqb_conn_error_message(conn));
    /* A finished batch may be the very one that the callback was given. */
    if (conn->busy)
        return batch->state == PQBI_FINISHED
                   ? PQB_E_USAGE
                   : pqbi_refuse(NULL, batch, PQB_E_USAGE,
                                 "a batch cannot be sealed from inside a callback");

    const int code = pqbi_queue(conn, batch, terms);
    if (code == PQB_OK)
        take_share(conn, false, false);
    return code;
}

void pqbi_send_queued(pqb_conn *conn)
{
    if (conn->flight_count > 0)
        pqbi_turn(conn, false, 0);
}

static bool is_free_to_run(const pqb_batch *batch)
{
    return batch->state != PQBI_IN_FLIGHT && !batch->has_owner && !batch->in_callback;
}

static int seal_for_caller(pqb_conn *conn, pqb_batch *batch, pqbi_sequel sequel)
{
    if (batch == NULL) {
        if (conn != NULL && !conn->busy && conn->holder.self == NULL)
            conn->sequence++; /* as for any batch that is refused */
        return PQB_E_MEMORY;
    }
    if (!is_free_to_run(batch))
        return PQB_E_USAGE;
    if (conn != NULL && conn->holder.self != NULL && !conn->busy) {
        conn->holder.has_refused = true;
        return pqbi_refuse(NULL, batch, PQB_E_USAGE, conn->holder.refusal);
    }
    if (batch->is_lent)
        return PQB_E_USAGE;
    return pqbi_seal(conn, batch, (pqbi_terms){.sequel = sequel});
}

int pqb_seal(pqb_conn *conn, pqb_batch *batch)
{
    return seal_for_caller(conn, batch, PQBI_SEQUEL_ANY);
}

void pqbi_await_or_wake(pqb_conn *conn, pqbi_wake *wake, int timeout_ms)
{
    const short events = pqb_events(conn);
    const short ready =
        pqbi_wake_wait(wake, events != 0 ? pqb_socket(conn) : -1, events, timeout_ms);

    /* A server that has something to say may not be reading. */
    const bool may_block = !(ready & POLLIN) && (timeout_ms < 0 || timeout_ms > PATIENCE_MS);
    pqbi_turn(conn, (ready & POLLIN) != 0, may_block ? PATIENCE_MS : 0);
}

void pqbi_await(pqb_conn *conn)
{
    pqbi_await_or_wake(conn, &conn->wake, pqbi_timeout_ms(conn));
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

/* True if it is in flight or waits to be collected, but not here. conn may be NULL. */
static bool belongs_elsewhere(const pqb_batch *batch, const pqb_conn *conn)
{
    if (batch->state == PQBI_IN_FLIGHT)
        return batch->flight->conn != conn;
    return batch->finished.next != NULL && (conn == NULL || batch->finished_on != &conn->finished);
}

int pqb_wait(pqb_conn *conn, pqb_batch *batch)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (batch->state == PQBI_BUILDING || batch->has_owner ||
        (conn != NULL ? conn->busy : batch->state == PQBI_IN_FLIGHT) ||
        belongs_elsewhere(batch, conn))
        return PQB_E_USAGE;

    while (batch->state == PQBI_IN_FLIGHT)
        pqbi_await(conn);
    pqbi_list_remove(&batch->finished);
    return batch->status;
}

int pqb_run(pqb_conn *conn, pqb_batch *batch)
{
    if (conn != NULL && conn->holder.on_run != NULL && !conn->busy &&
        (batch == NULL || is_free_to_run(batch)))
        return conn->holder.on_run(conn->holder.self, batch);

    const int code = seal_for_caller(conn, batch, PQBI_SEQUEL_NONE);
    return code == PQB_OK ? pqb_wait(conn, batch) : code;
}

static int own_failure(const pqb_conn *conn)
{
    return pqbi_problem_of(conn) != NULL ? PQB_E_CONNECTION : PQB_OK;
}

int pqb_drain(pqb_conn *conn)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    while (conn->flight_count > 0)
        pqbi_await(conn);
    return own_failure(conn);
}

int pqb_process(pqb_conn *conn)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    take_share(conn, true, true);
    return own_failure(conn);
}

/* The first finished batch, if none that was sealed before it is still in flight. */
static pqb_batch *first_done(const pqb_conn *conn)
{
    if (pqbi_list_is_empty(&conn->finished))
        return NULL;
    pqb_batch *const batch = PQBI_CONTAINER(conn->finished.next, pqb_batch, finished);
    const pqbi_flight *const oldest = pqbi_first_flight(conn);
    return oldest == NULL || oldest->batch->sequence > batch->sequence ? batch : NULL;
}

pqb_batch *pqb_next_done(pqb_conn *conn)
{
    pqb_batch *const batch = conn != NULL && !conn->busy ? first_done(conn) : NULL;
    if (batch != NULL)
        pqbi_list_remove(&batch->finished);
    return batch;
}

int pqb_socket(const pqb_conn *conn)
{
    return conn != NULL ? PQsocket(conn->link.pg) : -1;
}

int pqb_timeout_ms(const pqb_conn *conn)
{
    if (conn == NULL)
        return -1;
    return first_done(conn) != NULL ? 0 : pqbi_timeout_ms(conn);
}

int pqb_cancel(pqb_conn *conn)
{
    if (conn == NULL)
        return PQB_E_USAGE;
    pqbi_wake_raise(&conn->wake);
    return PQB_OK;
}

int pqb_wake_socket(pqb_conn *conn)
{
    return conn != NULL ? pqbi_wake_fd(&conn->wake) : -1;
}

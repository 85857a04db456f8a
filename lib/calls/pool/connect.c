/*
 * Opens a connection and sets it up, a step at a time. It has a driver only for a step, and any
 * caller may take the next.
 */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_PAUSE_MS = 10,
    MOST_DOUBLINGS = 7,
    /* The server takes no longer password or token. */
    PASSWORD_SIZE = 65536,
    /* A lifetime is cut by up to a tenth, so that a burst's connections do not end together. */
    WHOLE_LIFETIME = 10000,
    MOST_CUT = 1000,
    /* The most that an opening is taken to cost, whatever a slow setup or a silent host adds. */
    LONGEST_OPENING_NS = PQBI_NS_PER_SECOND,
    /* After a longer silence it would pass for one that nobody attends to, and need a ping. */
    LONGEST_STEP_MS = 500
};

/* ---- With no lock. A failure sets *why, unless libpq tells it or memory ran out ---- */

static pqbi_opening_state start(pqbi_connection *connection, const char **why)
{
    const pqb_pool *const pool = connection->pool;
    char *const password = calloc(1, PASSWORD_SIZE + 1);
    pqbi_opening_state made = PQBI_HAS_FAILED;

    if (password == NULL)
        return made;
    if (pool->password != NULL && pool->password(pool->password_data, password, PASSWORD_SIZE) != 0)
        *why = "the password hook returned an error";
    else
        made =
            pqbi_login_start(&connection->login, &connection->pg, pool->conninfo.bytes, password);
    pqbi_wipe(password, PASSWORD_SIZE);
    free(password);
    return made;
}

static pqbi_opening_state time_out(pqbi_connection *connection, const char **why)
{
    if (!pqbi_login_skip_address(&connection->login, connection->pg)) {
        *why = "the server did not answer within connect_timeout";
        return PQBI_HAS_FAILED;
    }
    PQfinish(connection->pg);
    connection->pg = NULL;
    return start(connection, why);
}

/* As with PQconnectdb, connect_timeout ends here. */
static pqbi_opening_state start_setup(pqbi_connection *connection, const char **why)
{
    const pqb_pool *const pool = connection->pool;

    connection->conn = pqb_attach(connection->pg);
    if (connection->conn == NULL)
        return PQBI_HAS_FAILED;
    pqbi_adopt(connection->conn, pool->store, connection->login.has_own_user_timeout);
    if (pqbi_setup_start(&connection->session, connection->pg, connection->conn, pool->setup,
                         pool->setup_data))
        return pqbi_setup_advance(&connection->session, connection->conn, why);
    *why = "its hook returned an error";
    return PQBI_HAS_FAILED;
}

static pqbi_opening_state advance(pqbi_connection *connection, int timeout_ms, bool may_block,
                                  const char **why)
{
    pqbi_login *const login = &connection->login;

    if (connection->pg == NULL)
        return start(connection, why);
    if (connection->conn != NULL) {
        if (timeout_ms != 0)
            pqbi_await_or_wake(connection->conn, &connection->wake, timeout_ms);
        else
            pqb_process(connection->conn);
        return pqbi_setup_advance(&connection->session, connection->conn, why);
    }
    if (!login->is_ready)
        login->is_ready = pqbi_wake_wait(&connection->wake, PQsocket(connection->pg), login->events,
                                         timeout_ms) != 0;
    if (!may_block || (!login->is_ready && pqbi_now_ns() < login->give_up_at))
        return PQBI_GOES_ON;
    if (!login->is_ready)
        return time_out(connection, why);
    const pqbi_opening_state made = pqbi_login_poll(login, connection->pg);
    return made == PQBI_IS_OPEN ? start_setup(connection, why) : made;
}

static void give_up(pqbi_connection *connection, const char *why,
                    char problem[PQBI_POOL_MESSAGE_SIZE])
{
    if (why == NULL)
        why = connection->pg != NULL && PQstatus(connection->pg) == CONNECTION_BAD
                  ? PQerrorMessage(connection->pg)
                  : pqb_strerror(PQB_E_MEMORY);
    (void)snprintf(problem, PQBI_POOL_MESSAGE_SIZE, "%s%s",
                   connection->conn != NULL ? "the setup failed: " : "", why);
    for (size_t end = strlen(problem); end > 0 && problem[end - 1] == '\n'; end--)
        problem[end - 1] = '\0';
    pqbi_connection_disconnect(connection);
}

static void forward_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                          int64_t time_ns)
{
    const pqbi_connection *const connection = data;
    const pqb_pool *const pool = connection->pool;
    const bool is_shared = batch == &connection->own && connection->send.has_shared;

    if (batch->is_handed_over && (event == PQB_TRACE_SENT || event == PQB_TRACE_RESULT))
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    for (size_t n = 0; is_shared && event == PQB_TRACE_SENT && n < connection->send.count; n++)
        if (pqbi_shares(connection->members[n]))
            pool->trace(pool->trace_data, event, connection->members[n]->batch, i, time_ns);
}

/* ---- With the lock ---- */

static void note_success(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;

    if (pool->trace != NULL)
        pqb_on_trace(connection->conn, forward_trace, connection);
    atomic_store(&pool->encoding, PQclientEncoding(connection->pg));
    atomic_store(&pool->standard_strings, pqbi_dialect_of(connection->conn).standard_strings);
    pool->failures = 0;
    pool->retry_at = 0;
    pool->message[0] = '\0';
    PQBI_POOL_COUNT(pool, CONNECTIONS)++;
    PQBI_POOL_COUNT(pool, RECONNECTS) += connection->was_open;
    connection->was_open = true;
    connection->was_writable = pqbi_is_writable(connection->pg);
    connection->quickest_send = 0;
    connection->session.suspicions = pool->suspicions;
    connection->opening_ns = pqbi_earlier(now - connection->opened_at, LONGEST_OPENING_NS);
    connection->opened_at = now;
    connection->lifetime_ns_per_ms =
        (int64_t)(WHOLE_LIFETIME - pqbi_random() % MOST_CUT) * (PQBI_NS_PER_MS / WHOLE_LIFETIME);
    /* Its last answer may have lain unread since the step before, with a farewell behind. */
    connection->heard_at = connection->idle_since - PQBI_NS_PER_MS;
    pqbi_connection_release(connection, now);
    /* Others may have been kept for the least number. */
    pqbi_plan_upkeep(pool, PQBI_AT_ONCE);
}

/*
 * Work with a deadline has said for itself how long it will wait, if waiting can help. A connection
 * on loan may never come back, and may be dead.
 */
static void fail_the_hopeless(pqb_pool *pool, bool is_refused, int64_t now)
{
    const int64_t long_ago = now - PQBI_POOL_OPTION(pool, CONNECT_WAIT_MS) * PQBI_NS_PER_MS;

    if (!is_refused && ((size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) > pool->lent ||
                        (pool->last_released_at != 0 && pool->last_released_at > long_ago)))
        return;
    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (is_refused || (request->stop_at == 0 && request->queued_at <= long_ago))
            pqbi_request_fail(pool, request, PQB_E_CONNECTION);
    }
}

/* The pause is drawn from its upper half, so that many clients do not come back in step. */
static void note_failure(pqb_pool *pool, bool is_refused, int64_t now)
{
    /* While any connection is open, waiting for that one is a cure. */
    is_refused &= PQBI_POOL_COUNT(pool, CONNECTIONS) == 0 && !pqbi_list_is_empty(&pool->queue);
    /* The next caller must not have to sit out a long pause for the same answer. */
    if (is_refused)
        pool->failures = 0;
    /* Attempts that began together count as one. */
    if (pool->failures == 0 || pool->retry_at <= now) {
        const uint64_t pause = ((uint64_t)FIRST_PAUSE_MS * PQBI_NS_PER_MS)
                               << (pool->failures > 0 ? pool->failures - 1 : 0);
        pool->failures += pool->failures <= MOST_DOUBLINGS;
        pool->retry_at = now + (int64_t)(pause / 2 + pqbi_random() % (pause / 2));
    }
    PQBI_POOL_COUNT(pool, FAILED_CONNECTS)++;
    fail_the_hopeless(pool, is_refused, now);
}

int pqbi_open_timeout_ms(const pqbi_connection *connection)
{
    if (connection->conn != NULL)
        return pqbi_shorter_timeout(LONGEST_STEP_MS, pqb_timeout_ms(connection->conn));
    return connection->pg == NULL || connection->login.is_ready
               ? 0
               : pqbi_timeout_or(LONGEST_STEP_MS, connection->login.give_up_at);
}

/*
 * Looking up a name and the hooks cannot be interrupted, so meanwhile no connection may be left to
 * that thread. It therefore waits in one step, and acts in the next.
 */
void pqbi_open_advance(pqbi_connection *connection, pqbi_pool_request *driver, int timeout_ms)
{
    pqb_pool *const pool = connection->pool;
    const int due_ms = pqbi_open_timeout_ms(connection);
    const bool may_block = !driver->has_thread || (connection->conn == NULL && due_ms == 0);
    char problem[PQBI_POOL_MESSAGE_SIZE];
    const char *why = NULL;
    int64_t now = pqbi_now_ns();

    if (connection->state == PQBI_CONNECTION_CLOSED) {
        connection->state = PQBI_CONNECTION_OPENING;
        connection->is_retired = false;
        connection->opened_at = connection->idle_since = now;
    }
    /* Only the loop watches it between two steps. For others that time is no part of its cost. */
    connection->opened_at += driver->has_thread ? now - connection->idle_since : 0;
    connection->driver = driver;
    pqbi_wake_take(&connection->wake);
    driver->watching = connection;
    driver->is_away = may_block;
    /* A further connection may be wanted, and needs another caller. */
    pqbi_dispatch(pool, now);
    pqbi_pool_unlock(pool);

    const pqbi_opening_state made =
        advance(connection, pqbi_shorter_timeout(timeout_ms, due_ms), may_block, &why);
    if (made >= PQBI_HAS_FAILED)
        give_up(connection, why, problem);

    now = pqbi_now_ns();
    pqbi_lock_take(&pool->lock);
    driver->watching = NULL;
    driver->is_away = false;
    connection->driver = NULL;
    if (made == PQBI_GOES_ON) {
        connection->idle_since = now;
        pqbi_plan_upkeep(pool, pqbi_connection_due_at(connection));
    } else if (made == PQBI_IS_OPEN) {
        note_success(connection, now);
    } else {
        connection->state = PQBI_CONNECTION_CLOSED;
        memcpy(pool->message, problem, strlen(problem) + 1);
        note_failure(pool, made == PQBI_IS_REFUSED, now);
    }
}

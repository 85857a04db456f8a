/*
 * Opens a connection and sets it up, a step at a time. Its driver may leave between any two
 * steps, and another caller then goes on.
 */
#include "base/os/process.h"
#include "base/os/socket.h"
#include "calls/pool/pool.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_PAUSE_MS = 10, MOST_DOUBLINGS = 7 };

/* The server takes no longer password or token. */
enum { PASSWORD_SIZE = 65536 };

typedef struct attempt {
    pqbi_connection *connection;
    bool is_refused; /* it has failed, for a reason that waiting cannot cure */
    char problem[PQBI_POOL_MESSAGE_SIZE];
} attempt;

static pqbi_opening_state fail(attempt *opening, const char *what, const char *why)
{
    size_t length = strlen(why);

    while (length > 0 && why[length - 1] == '\n')
        length--;
    length = length < sizeof opening->problem ? length : sizeof opening->problem;
    (void)snprintf(opening->problem, sizeof opening->problem, "%s%.*s", what, (int)length, why);
    pqbi_connection_disconnect(opening->connection);
    pqbi_hosts_reset(&opening->connection->login.hosts);
    return PQBI_HAS_FAILED;
}

static pqbi_opening_state refuse(attempt *opening, const char *what, const char *why)
{
    opening->is_refused = true;
    return fail(opening, what, why);
}

static pqbi_opening_state fail_login(attempt *opening)
{
    opening->is_refused = opening->connection->login.is_refused;
    return fail(opening, "", PQerrorMessage(opening->connection->pg));
}

/* Nobody may have looked for a long time, so the timeout counts from the last sign of life. */
static pqbi_opening_state go_on(pqbi_connection *connection, short events)
{
    connection->wanted_events = events;
    connection->give_up_at = pqbi_now_ns() + (int64_t)connection->login.timeout_ms * PQBI_NS_PER_MS;
    return PQBI_GOES_ON;
}

static pqbi_opening_state start_with(attempt *opening, const char *password)
{
    pqbi_connection *const connection = opening->connection;

    connection->pg = pqbi_login_start(&connection->login, connection->pool->conninfo, password);
    connection->is_ready = false;
    if (connection->pg == NULL)
        return fail(opening, "", pqb_strerror(PQB_E_MEMORY));
    if (PQstatus(connection->pg) == CONNECTION_BAD)
        return fail_login(opening);
    return go_on(connection, POLLOUT);
}

static pqbi_opening_state start(attempt *opening)
{
    const pqb_pool *const pool = opening->connection->pool;

    if (pool->password == NULL)
        return start_with(opening, NULL);
    char *const password = calloc(1, PASSWORD_SIZE + 1);
    if (password == NULL)
        return fail(opening, "", pqb_strerror(PQB_E_MEMORY));
    const pqbi_opening_state made =
        pool->password(pool->password_data, password, PASSWORD_SIZE) == 0
            ? start_with(opening, password)
            : fail(opening, "", "the password hook returned an error");
    pqbi_wipe(password, PASSWORD_SIZE);
    free(password);
    return made;
}

static pqbi_opening_state time_out(attempt *opening)
{
    pqbi_connection *const connection = opening->connection;

    if (!pqbi_login_skip_address(&connection->login, connection->pg))
        return fail(opening, "", "the server did not answer within connect_timeout");
    pqbi_connection_disconnect(connection);
    return start(opening);
}

static pqbi_opening_state check_setup(attempt *opening)
{
    pqbi_connection *const connection = opening->connection;
    pqbi_setup_state state = PQBI_SETUP_GOES_ON;
    const pqb_batch *failed = NULL;
    const char *why = NULL;

    while (state == PQBI_SETUP_GOES_ON && pqb_in_flight(connection->conn) == 0)
        state = pqbi_setup_advance(&connection->session, connection->conn, &failed, &why);
    switch (state) {
    case PQBI_SETUP_GOES_ON:
        return PQBI_GOES_ON;
    case PQBI_SETUP_FAILED:
        opening->is_refused = pqbi_is_lasting_error(pqb_error_sqlstate(failed));
        return fail(opening, "the setup failed: ", pqb_error_message(failed));
    case PQBI_SETUP_REFUSED:
        return refuse(opening, "the setup failed: ", why);
    case PQBI_SETUP_DONE:
        break;
    }
    if (connection->pool->trace != NULL)
        pqb_on_trace(connection->conn, pqbi_forward_trace, connection);
    pqbi_hosts_reset(&connection->login.hosts);
    return PQBI_IS_OPEN;
}

/* False if memory ran out. */
static bool make_room(pqbi_connection *connection)
{
    if (connection->send.members == NULL)
        connection->send.members = calloc(PQBI_MOST_MEMBERS, sizeof *connection->send.members);
    if (connection->guards == NULL)
        connection->guards = calloc(PQBI_MOST_GUARDS, sizeof *connection->guards);
    if (connection->prelude == NULL)
        connection->prelude = calloc(PQBI_MOST_GUARDS + 2, sizeof *connection->prelude);
    return connection->send.members != NULL && connection->guards != NULL &&
           connection->prelude != NULL;
}

static pqbi_opening_state start_setup(attempt *opening)
{
    pqbi_connection *const connection = opening->connection;
    const pqb_pool *const pool = connection->pool;

    /* As with PQconnectdb, connect_timeout ends here. */
    connection->give_up_at = 0;
    connection->conn = pqb_attach(connection->pg);
    if (connection->conn == NULL || !make_room(connection))
        return fail(opening, "", pqb_strerror(PQB_E_MEMORY));
    if (connection->login.has_own_user_timeout)
        pqbi_own_user_timeout(connection->conn);
    pqbi_share_store(connection->conn, pool->store);
    if (!pqbi_setup_start(&connection->session, connection->pg, connection->conn, pool->setup,
                          pool->setup_data))
        return fail(opening, "the setup failed: ", "its hook returned an error");
    (void)pqb_on_notify(connection->conn, NULL, NULL);
    return check_setup(opening);
}

static pqbi_opening_state poll_connection(attempt *opening)
{
    pqbi_connection *const connection = opening->connection;
    const PostgresPollingStatusType status = pqbi_login_poll(&connection->login, connection->pg);

    if (status == PGRES_POLLING_OK)
        return start_setup(opening);
    if (status == PGRES_POLLING_FAILED)
        return fail_login(opening);
    return go_on(connection, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
}

static pqbi_opening_state advance(attempt *opening, int timeout_ms, bool may_block)
{
    pqbi_connection *const connection = opening->connection;

    if (connection->pg == NULL)
        return start(opening);
    if (connection->conn != NULL) {
        if (timeout_ms != 0)
            pqbi_await_or_wake(connection->conn, &connection->wake, timeout_ms);
        else
            pqb_process(connection->conn);
        return check_setup(opening);
    }
    if (connection->is_ready || pqbi_wake_wait(&connection->wake, PQsocket(connection->pg),
                                               connection->wanted_events, timeout_ms)) {
        connection->is_ready = !may_block;
        return may_block ? poll_connection(opening) : PQBI_GOES_ON;
    }
    return !may_block || pqbi_now_ns() < connection->give_up_at ? PQBI_GOES_ON : time_out(opening);
}

/*
 * Looking up a name and the hooks cannot be interrupted, so meanwhile no connection may be left to
 * that thread. It therefore waits in one step, and acts in the next.
 */
static bool is_time_to_act(const pqbi_connection *connection)
{
    return connection->conn == NULL && (connection->pg == NULL || connection->is_ready ||
                                        pqbi_now_ns() >= connection->give_up_at);
}

static bool is_in_setup(const pqbi_connection *connection)
{
    return connection->conn != NULL && !connection->is_pinged;
}

int pqbi_open_timeout_ms(const pqbi_connection *connection)
{
    if (is_in_setup(connection))
        return pqb_timeout_ms(connection->conn);
    return connection->give_up_at == 0 || connection->is_ready
               ? 0
               : pqbi_ms_until(connection->give_up_at);
}

short pqbi_open_events(const pqbi_connection *connection)
{
    if (is_in_setup(connection))
        return pqb_events(connection->conn);
    return (short)(connection->give_up_at != 0 ? connection->wanted_events : 0);
}

static void note_success(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;

    atomic_store(&pool->encoding, PQclientEncoding(connection->pg));
    atomic_store(&pool->standard_strings, pqbi_dialect_of(connection->conn).standard_strings);
    pool->failures = 0;
    pool->message[0] = '\0';
    PQBI_POOL_COUNT(pool, CONNECTIONS)++;
    PQBI_POOL_COUNT(pool, RECONNECTS) += connection->was_open;
    connection->was_open = true;
    connection->quickest_send = 0;
    connection->session.suspicions = pool->suspicions;
    pqbi_connection_opened(connection, now);
}

/* A connection on loan may never come back, and may be dead. */
static bool has_lately_served(const pqb_pool *pool, int64_t long_ago)
{
    return (size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) > pool->lent ||
           (pool->last_released_at != 0 && pool->last_released_at > long_ago);
}

/* Work with a deadline has said for itself how long it will wait, if waiting can help. */
static void fail_the_hopeless(pqb_pool *pool, bool is_refused, int64_t now)
{
    const int64_t long_ago = now - PQBI_POOL_OPTION(pool, CONNECT_WAIT_MS) * PQBI_NS_PER_MS;

    if (!is_refused && has_lately_served(pool, long_ago))
        return;
    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (is_refused || (request->stop_at == 0 && request->queued_at <= long_ago))
            pqbi_request_fail(pool, request, PQB_E_CONNECTION);
    }
}

/* The pause is drawn from its upper half, so that many clients do not come back in step. */
static void note_failure(const attempt *opening, int64_t now)
{
    pqb_pool *const pool = opening->connection->pool;
    /* While any connection is open, waiting for that one is a cure. */
    const bool is_refused = opening->is_refused && PQBI_POOL_COUNT(pool, CONNECTIONS) == 0 &&
                            !pqbi_list_is_empty(&pool->queue);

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
    memcpy(pool->message, opening->problem, sizeof pool->message);
    PQBI_POOL_COUNT(pool, FAILED_CONNECTS)++;
    opening->connection->state = PQBI_CONNECTION_CLOSED;
    opening->connection->driver = NULL;
    opening->connection->was_lost = false;
    fail_the_hopeless(pool, is_refused, now);
}

static pqbi_opening_state ping(pqbi_connection *connection, int timeout_ms, int64_t patience_ns)
{
    const pqbi_opening_state made = pqbi_ping_advance(connection, timeout_ms, patience_ns);

    if (made == PQBI_HAS_FAILED)
        pqbi_connection_lose(connection);
    return made;
}

void pqbi_open_advance(pqbi_connection *connection, int timeout_ms)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const driver = connection->driver;
    const bool is_pinged = connection->is_pinged;
    const bool may_block = !driver->has_thread || is_time_to_act(connection);
    const int64_t patience_ns = pqbi_ping_patience_ns(connection, pqbi_now_ns());
    attempt opening = {.connection = connection};

    timeout_ms = pqbi_shorter_timeout(timeout_ms, pqbi_open_timeout_ms(connection));
    pqbi_wake_take(&connection->wake);
    driver->watching = connection;
    driver->is_away = may_block;
    pqbi_pool_unlock(pool);
    const pqbi_opening_state made = is_pinged ? ping(connection, timeout_ms, patience_ns)
                                              : advance(&opening, timeout_ms, may_block);
    const int64_t now = pqbi_now_ns();
    pqbi_lock_take(&pool->lock);
    driver->watching = NULL;
    driver->is_away = false;
    connection->idle_since = now;

    if (made == PQBI_GOES_ON)
        return;
    driver->opening = NULL;
    if (is_pinged)
        pqbi_connection_pinged(connection, now);
    else if (made == PQBI_IS_OPEN)
        note_success(connection, now);
    else
        note_failure(&opening, now);
}

/*
 * An open connection's way out from among the idle ones and back, and its end. Each has a time at
 * which it is due, and is closed by the first caller who passes after that, while nobody uses it.
 * Its age, its idle time, a dead neighbour, a read-only server and the user only set that time.
 */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

enum {
    /* Under load a connection is idle for microseconds, and a look would cost each send a call. */
    LOOK_AFTER_NS = PQBI_NS_PER_MS,
    /* Writes that are refused for good cost at most one round of new connections in this time. */
    READ_ONLY_PAUSE_NS = PQBI_NS_PER_SECOND,
    /* An opening that nobody goes on with counts as a connection, and its setup may hold locks. */
    LEFT_FOR_MS = 10000
};

void pqbi_connection_disconnect(pqbi_connection *connection)
{
    connection->was_lost = connection->conn != NULL && *pqb_conn_error_message(connection->conn);
    pqb_detach(connection->conn);
    PQfinish(connection->pg);
    pqbi_login_end(&connection->login);
    connection->refused_writes = 0;
    connection->conn = NULL;
    connection->pg = NULL;
}

void pqbi_connection_reset(pqbi_connection *connection, const pqbi_asides *reset)
{
    if (connection->session.can_reset)
        pqbi_queue_rollback(connection->conn, reset, 0);
    pqbi_note_reset(&connection->session);
    if (connection->session.can_reset && pqb_in_flight(connection->conn) > 0)
        pqbi_send_queued(connection->conn);
    else
        pqbi_connection_disconnect(connection);
}

/* Nobody listens on it, so all that an idle server has to say is a reset's answer, or farewell. */
static bool seems_dead(pqb_conn *conn)
{
    return (pqb_in_flight(conn) > 0 && pqb_process(conn) != PQB_OK) ||
           (pqb_in_flight(conn) == 0 && pqbi_socket_wait(pqb_socket(conn), POLLIN, -1, 0) != 0);
}

bool pqbi_connection_check(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const bool is_retired = connection->is_retired;
    const bool is_suspect = connection->session.suspicions != pool->suspicions;

    if (now - connection->heard_at < LOOK_AFTER_NS && !is_retired && !is_suspect &&
        pqb_in_flight(connection->conn) == 0)
        return true;
    connection->session.suspicions = pool->suspicions;
    pqbi_pool_unlock(pool);
    if (is_retired || seems_dead(connection->conn)) {
        pqbi_connection_disconnect(connection);
        connection->was_lost = !is_retired;
    } else if (is_suspect) {
        pqbi_connection_reset(connection, &connection->session.reset);
    }
    pqbi_lock_take(&pool->lock);
    return connection->pg != NULL;
}

void pqbi_connection_leave_crowd(pqbi_connection *connection)
{
    if (connection->crowd != NULL)
        connection->crowd->sends--;
    connection->crowd = NULL;
}

void pqbi_connection_release(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;

    connection->driver = NULL;
    pqbi_connection_leave_crowd(connection);
    pool->last_released_at = connection->idle_since = now;
    if (connection->pg == NULL) {
        connection->state = PQBI_CONNECTION_CLOSED;
        PQBI_POOL_COUNT(pool, CONNECTIONS)--;
        PQBI_POOL_COUNT(pool, LOST) += connection->was_lost;
        /* What has ended one, such as a restart or a middlebox, has likely ended the others. */
        if (connection->was_lost)
            pqbi_retire(pool, PQBI_RETIRE_UNUSED);
        return;
    }
    if (pqbi_state_of(connection->conn).refused_writes != connection->refused_writes)
        pqbi_leave_if_read_only(connection, now);
    connection->state = PQBI_CONNECTION_IDLE;
    pqbi_list_insert_after(&pool->idle, &connection->idle);
    pqbi_plan_upkeep(pool, pqbi_connection_due_at(connection));
}

/* ---- A server that takes no writes ---- */

/* Servers before 14 report neither setting. */
bool pqbi_is_writable(const PGconn *pg)
{
    const char *const read_only = PQparameterStatus(pg, "default_transaction_read_only");
    const char *const standby = PQparameterStatus(pg, "in_hot_standby");

    return read_only != NULL && standby != NULL && strcmp(read_only, "off") == 0 &&
           strcmp(standby, "off") == 0;
}

/*
 * A new connection may reach a new primary. If this one never took writes, it may have been opened
 * in the middle of a failover, or to a standby on purpose. Only a refused write tells the first
 * from the second. A pooler may report the settings of a server that it has left.
 */
void pqbi_leave_if_read_only(pqbi_connection *connection, int64_t now)
{
    const uint64_t before = connection->refused_writes;
    const bool writes = pqbi_is_writable(connection->pg);

    connection->refused_writes = pqbi_state_of(connection->conn).refused_writes;
    if (connection->is_retired || connection->login.wants_standby ||
        (writes && !pqbi_state_of(connection->conn).route.looks_pooled))
        return;
    if ((connection->was_writable && !writes) ||
        (connection->refused_writes != before && now - connection->opened_at >= READ_ONLY_PAUSE_NS))
        pqbi_retire(connection->pool, PQBI_RETIRE_ALL);
}

/* ---- Upkeep ---- */

int64_t pqbi_connection_due_at(const pqbi_connection *connection)
{
    const pqb_pool *const pool = connection->pool;
    const int64_t lifetime_ms = PQBI_POOL_OPTION(pool, MAX_LIFETIME_MS);
    const int64_t idle_ms = PQBI_POOL_OPTION(pool, MAX_IDLE_MS);
    int64_t due = 0;

    if (connection->is_retired)
        return PQBI_AT_ONCE;
    if (connection->state == PQBI_CONNECTION_OPENING)
        return connection->idle_since + (int64_t)LEFT_FOR_MS * PQBI_NS_PER_MS;
    if (lifetime_ms > 0)
        due = connection->opened_at + lifetime_ms * connection->lifetime_ns_per_ms;
    if (idle_ms > 0 && PQBI_POOL_COUNT(pool, CONNECTIONS) > PQBI_POOL_OPTION(pool, MIN_CONNECTIONS))
        due = pqbi_earlier(due, connection->idle_since + idle_ms * PQBI_NS_PER_MS);
    return due;
}

void pqbi_plan_upkeep(pqb_pool *pool, int64_t due)
{
    if (due == 0 || pqbi_has_come(pool->next_upkeep, due))
        return;
    pool->next_upkeep = due;
    pqbi_request_wake(pool, &pool->loop);
}

static bool is_unused(const pqbi_connection *connection)
{
    return connection->state == PQBI_CONNECTION_IDLE ||
           (connection->state == PQBI_CONNECTION_OPENING && connection->driver == NULL);
}

void pqbi_retire(pqb_pool *pool, pqbi_retirees which)
{
    for (size_t n = 0; n < pool->connection_count; n++)
        pool->connections[n].is_retired |=
            which == PQBI_RETIRE_ALL || is_unused(&pool->connections[n]);
    pqbi_plan_upkeep(pool, PQBI_AT_ONCE);
}

/* Each stops counting before the lock is released, so that nobody closes one too many meanwhile. */
void pqbi_upkeep(pqb_pool *pool, int64_t now)
{
    if (!pqbi_has_come(pool->next_upkeep, now))
        return;
    pool->next_upkeep = 0;
    for (size_t n = pool->connection_count; n-- > 0;) {
        pqbi_connection *const connection = &pool->connections[n];
        const int64_t due = is_unused(connection) ? pqbi_connection_due_at(connection) : 0;
        if (!pqbi_has_come(due, now)) {
            pqbi_plan_upkeep(pool, due);
            continue;
        }
        pqbi_list_remove(&connection->idle);
        PQBI_POOL_COUNT(pool, CONNECTIONS) -= connection->state == PQBI_CONNECTION_IDLE;
        connection->state = PQBI_CONNECTION_RESERVED;
        pqbi_pool_unlock(pool);
        pqbi_connection_disconnect(connection);
        pqbi_lock_take(&pool->lock);
        connection->state = PQBI_CONNECTION_CLOSED;
    }
}

/* A connection's way out from among the idle ones, and back among them or the closed ones. */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

/* Under load a connection is idle for microseconds, and a look would cost each send a call. */
enum { LOOK_AFTER_NS = PQBI_NS_PER_MS };

/* What an opening is taken to cost at most, whatever a slow setup or a silent host has added. */
enum { LONGEST_OPENING_NS = PQBI_NS_PER_SECOND };

/* Writes that are refused for good cost no more than one round of new connections in this time. */
enum { READ_ONLY_PAUSE_NS = PQBI_NS_PER_SECOND };

/* Nobody listens on it, so all that an idle server has to say is a reset's answer, or farewell. */
static void look(pqbi_connection *connection)
{
    pqb_conn *const conn = connection->conn;

    if ((pqb_in_flight(conn) > 0 && pqb_process(conn) != PQB_OK) ||
        (pqb_in_flight(conn) == 0 && pqbi_socket_wait(pqb_socket(conn), POLLIN, -1, 0) != 0))
        pqbi_connection_lose(connection);
}

bool pqbi_connection_check(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const bool is_suspect = connection->session.suspicions != pool->suspicions;

    if (now - connection->heard_at < LOOK_AFTER_NS && !is_suspect &&
        pqb_in_flight(connection->conn) == 0)
        return true;
    connection->session.suspicions = pool->suspicions;
    pqbi_pool_unlock(pool);
    look(connection);
    if (connection->pg != NULL && is_suspect)
        pqbi_connection_reset(connection, &connection->session.reset);
    pqbi_lock_take(&pool->lock);
    return connection->pg != NULL;
}

/* ---- A server that takes no writes ---- */

/* Servers before 14 report neither setting. */
static bool reports(const PGconn *pg, const char *setting, const char *value)
{
    const char *const reported = PQparameterStatus(pg, setting);
    return reported != NULL && strcmp(reported, value) == 0;
}

static bool has_refused_write(const pqbi_connection *connection)
{
    return pqbi_state_of(connection->conn).refused_writes != connection->refused_writes;
}

static bool is_writable(const PGconn *pg)
{
    return reports(pg, "default_transaction_read_only", "off") &&
           reports(pg, "in_hot_standby", "off");
}

/*
 * A new connection may reach a new primary. If this one never took writes, it may have been opened
 * in the middle of a failover, or to a standby on purpose. Only a refused write tells the first
 * from the second. A pooler may report the settings of a server that it has left.
 */
static void leave_if_read_only(pqbi_connection *connection, int64_t now)
{
    const bool has_refused = has_refused_write(connection);
    const bool writes = is_writable(connection->pg);

    connection->refused_writes = pqbi_state_of(connection->conn).refused_writes;
    if (connection->is_retired || connection->login.wants_standby ||
        (writes && !pqbi_route_of(connection->conn).looks_pooled))
        return;
    if ((connection->was_writable && !writes) ||
        (has_refused && now - connection->opened_at >= READ_ONLY_PAUSE_NS))
        pqbi_retire(connection->pool, PQBI_RETIRE_ALL);
}

/* ---- Back among the idle or the closed ---- */

/* What has ended one connection, such as a restart or a middlebox, has likely ended the others. */
static void note_closed(pqbi_connection *connection)
{
    pqb_pool *const pool = connection->pool;

    connection->state = PQBI_CONNECTION_CLOSED;
    PQBI_POOL_COUNT(pool, CONNECTIONS)--;
    PQBI_POOL_COUNT(pool, LOST) += connection->was_lost;
    if (connection->was_lost)
        pqbi_retire(pool, PQBI_RETIRE_UNUSED);
}

static void release(pqbi_connection *connection, int64_t heard_at, int64_t now)
{
    pqb_pool *const pool = connection->pool;

    connection->driver = NULL;
    connection->first = NULL;
    pqbi_crowd_make_room(connection);
    pool->last_released_at = now;
    if (connection->pg == NULL) {
        note_closed(connection);
        return;
    }
    if (has_refused_write(connection))
        leave_if_read_only(connection, now);
    connection->state = PQBI_CONNECTION_IDLE;
    connection->idle_since = now;
    connection->heard_at = heard_at;
    pqbi_plan_upkeep(connection);
    pqbi_list_insert_after(pqbi_connection_is_fit(connection, now) ? &pool->idle
                                                                   : pool->idle.previous,
                           &connection->idle);
}

void pqbi_connection_release(pqbi_connection *connection, int64_t now)
{
    release(connection, now, now);
}

/* Its last answer may have lain unread for as long as it had no driver, with a farewell behind. */
static void end_opening(pqbi_connection *connection, int64_t now)
{
    release(connection, now - connection->unattended_ns - LOOK_AFTER_NS, now);
}

void pqbi_connection_opened(pqbi_connection *connection, int64_t now)
{
    const int64_t took = now - connection->opened_at - connection->unattended_ns;

    connection->opening_ns = took < LONGEST_OPENING_NS ? took : LONGEST_OPENING_NS;
    connection->opened_at = now;
    connection->was_writable = is_writable(connection->pg);
    end_opening(connection, now);
    /* Others may have been kept for the least number. */
    pqbi_plan_all_upkeep(connection->pool);
}

void pqbi_connection_pinged(pqbi_connection *connection, int64_t now)
{
    connection->is_pinged = false;
    connection->pool->pings--;
    if (connection->pg != NULL)
        leave_if_read_only(connection, now);
    end_opening(connection, now);
}

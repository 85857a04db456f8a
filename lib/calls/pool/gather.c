/* Chooses the batches that leave together, and how long each of their statements may take. */
#include "calls/pool/pool.h"

/* Where few of the queued batches can join, the search must not grow with the queue. */
enum { MOST_LOOKS = 2 * PQBI_MOST_MEMBERS, MOST_STATEMENTS = 1000, MOST_BYTES = 1024 * 1024 };

/* A batch that a lost connection never began to run may have another, but not for ever. */
enum { MOST_SENDS = 8 };

/* Counted in lone sends. Lifting a limit costs a round trip, and the need for it tends to return.
 */
enum { SENDS_TO_KEEP_A_LIMIT = 256, SENDS_TO_KEEP_A_LINES_LIMIT = 4 };

/* A line changes the session's settings, which a pooler could hand to another client. */
static bool can_line(const pqbi_connection *connection)
{
    const pqbi_pipeline *const pipeline = &connection->conn->pipeline;
    return pqbi_route_may_pass_idle_sync(pipeline->planner.session, &pipeline->settings);
}

static void add_member(pqbi_pool_send *send, pqbi_pool_request *request)
{
    send->members[send->count++] =
        (pqbi_send_member){.request = request,
                           .batch = request->batch,
                           .sharing = request->sharing,
                           .sequence = request->sequence,
                           .flags = request->flags,
                           .deadline_ms = request->deadline_ms,
                           .is_last_try = ++request->sends >= MOST_SENDS};
}

/* Those in a line run one after another, each with its own commit. So other connections get their
 * part.
 */
static size_t longest_line(const pqbi_connection *connection, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    const size_t batches = (size_t)PQBI_POOL_COUNT(pool, QUEUED) + pool->in_sends + 1;
    const size_t connections = 1 + pqbi_other_lively_connections(connection, now, batches);

    return (batches + connections - 1) / connections;
}

static void add_companions(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    const size_t most_in_line = can_line(connection) ? longest_line(connection, now) : 0;
    size_t in_line = connection->first->sharing == PQBI_SHARES_SEND;
    size_t statements = 0;
    size_t bytes = 0;
    size_t looks = 0;

    for (pqbi_list *place = pool->queue.next;
         in_line <= most_in_line && place != &pool->queue && send->count < pool->most_members &&
         looks++ < MOST_LOOKS && statements < MOST_STATEMENTS && bytes < MOST_BYTES;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (request->is_away || request->sharing == PQBI_ALONE ||
            (request->sharing == PQBI_SHARES_SEND && in_line == most_in_line))
            continue;
        in_line += request->sharing == PQBI_SHARES_SEND;
        statements += request->batch->count;
        bytes += request->batch->bytes;
        pqbi_request_assign(pool, request, connection, now);
        add_member(send, request);
    }
}

static bool may_wait_for_ever(const pqbi_connection *connection)
{
    return connection->state == PQBI_CONNECTION_LENT ||
           (connection->state == PQBI_CONNECTION_SENDING && connection->send.limits.lock_ms == 0);
}

static bool all_others_may_wait_for_ever(const pqbi_connection *connection)
{
    const pqb_pool *const pool = connection->pool;

    for (size_t n = 0; n < pool->connection_count; n++)
        if (&pool->connections[n] != connection && !may_wait_for_ever(&pool->connections[n]))
            return false;
    return true;
}

/*
 * If every connection waited for a lock, the caller who holds that lock could get none to go on
 * with. So on the last one even a lone batch gives way to a lock, unless a timeout of the user's
 * will end its wait.
 */
static bool is_last_to_move(const pqbi_connection *connection, int64_t now)
{
    return connection->pool->connection_count > 1 && connection->lock_limit.ms == 0 &&
           connection->time_limit.ms == 0 &&
           (all_others_may_wait_for_ever(connection) ||
            pqbi_other_lively_connections(connection, now, 1) == 0) &&
           can_line(connection);
}

/* The send's limits stay in the session for so many lone sends, or until they are in the way. */
static void keep_limits(pqbi_connection *connection, unsigned sends)
{
    pqbi_pool_send *const send = &connection->send;

    send->sets_limits = connection->limit_lasts == 0 ||
                        connection->limits.lock_ms != send->limits.lock_ms ||
                        connection->limits.time_ms != send->limits.time_ms;
    connection->limits = send->limits;
    connection->limit_lasts = sends;
}

static unsigned sends_to_keep_lone_limit(const pqbi_connection *connection, int64_t now)
{
    const pqbi_pool_request *const first = connection->first;

    if (!first->can_give_way)
        return 0;
    if (is_last_to_move(connection, now))
        return SENDS_TO_KEEP_A_LIMIT;
    return connection->limit_lasts > 0 && !first->has_given_way ? connection->limit_lasts - 1 : 0;
}

static void choose_lone_limit(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;
    const unsigned sends = sends_to_keep_lone_limit(connection, now);

    send->members[0].sharing = sends > 0 ? PQBI_SHARES_SEND : PQBI_ALONE;
    if (sends > 0) {
        send->limits.lock_ms = pqbi_lock_wait_ms(connection->pool);
        keep_limits(connection, sends);
    } else {
        send->lifts_limits = connection->limit_lasts > 0;
        connection->limit_lasts = 0;
    }
}

/* No cancel is sent for a batch in company. Its statements end in time for its deadline instead. */
static void set_time_limit(const pqb_pool *pool, pqbi_pool_send *send)
{
    int64_t first_stop = 0;

    for (size_t n = 0; n < send->count; n++)
        first_stop = pqbi_earlier(first_stop, send->members[n].request->stop_at);
    const int usual = (int)PQBI_POOL_OPTION(pool, GIVE_WAY_MS);
    const int hurried = pqbi_timeout_or(usual, first_stop);
    send->limits.time_ms = hurried > 2 * send->limits.lock_ms ? hurried : 2 * send->limits.lock_ms;
    send->is_hurried = send->limits.time_ms < usual;
}

/* A shared transaction holds several callers' locks, and must let go before another is taken for
 * deadlocked. */
static int lock_limit_in_company(const pqbi_connection *connection)
{
    const int usual = pqbi_lock_wait_ms(connection->pool);
    const int most = connection->deadlock_timeout_ms / 2;

    return connection->send.has_shared && most > 0 && most < usual ? most : usual;
}

static void choose_sharing(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;
    size_t sharers = 0;

    send->is_lone = send->count == 1;
    if (send->is_lone) {
        send->is_held = connection->first->has_given_way;
        send->forgets_sequences = connection->first->reads_sequences;
        choose_lone_limit(connection, now);
        return;
    }

    for (size_t n = 0; n < send->count; n++)
        sharers += send->members[n].sharing == PQBI_SHARES_TRANSACTION;
    for (size_t n = 0; sharers == 1 && n < send->count; n++)
        send->members[n].sharing = PQBI_SHARES_SEND;
    send->has_shared = sharers > 1;
    send->limits.lock_ms = lock_limit_in_company(connection);
    set_time_limit(connection->pool, send);
    if (sharers < send->count)
        keep_limits(connection, SENDS_TO_KEEP_A_LINES_LIMIT);
}

void pqbi_gather(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;

    *send = (pqbi_pool_send){.members = send->members, .started_at = now};
    add_member(send, connection->first);
    if (connection->first->sharing != PQBI_ALONE && !pqbi_list_is_empty(&pool->queue))
        add_companions(connection, now);
    choose_sharing(connection, now);

    connection->state = PQBI_CONNECTION_SENDING;
    connection->first = NULL;
    send->first_count = send->count;
    pool->in_sends += send->count;
    PQBI_POOL_COUNT(pool, SENDS)++;
    PQBI_POOL_COUNT(pool, BATCHES) += (int64_t)send->count;
    for (size_t n = 0; n < send->count; n++)
        PQBI_POOL_COUNT(pool, STATEMENTS) += (int64_t)send->members[n].batch->count;
}

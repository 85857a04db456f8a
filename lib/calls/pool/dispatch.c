/*
 * Sorts requests into crowds, and decides who gets a free connection. A harmless batch waits for as
 * long as its crowd has as many sends under way as its width allows. A send that is late, as one
 * that waits for a lock, does not count, nor do threads that are late to wake.
 */
#include "calls/pool/pool.h"

enum {
    /* A turn is quick if so many batches take no longer than this each. */
    MANY_IN_TURN = 8,
    QUICK_IN_TURN_NS = PQBI_NS_PER_MS / 4,
    /* For so many batches after one, or at first, hot rows keep to their turns. */
    QUICK_FOR_BATCHES = 2000,
    /* A second send hides a round trip. More would only win turns from other pools, and so seem
     * quicker to each though all lose. */
    WIDEST_IN_TURN = 1,
    SENDS_IN_MEAN = 4,
    /* A smaller send saves too little to leave a second connection idle for it. */
    LEAST_PART = 4,
    LATE_AFTER_NS = 10 * PQBI_NS_PER_MS,
    LATE_AFTER_TRIPS = 2
};

/* ---- Crowds ---- */

void pqbi_crowd_join(pqb_pool *pool, pqbi_pool_request *request)
{
    if (request->most.level < PQBI_ALONE)
        pqbi_note_rows(pool, request);
    pqbi_judge_request(pool, request);
    request->crowd = &pool->crowds[request->sharing.level >= PQBI_ALONE ? PQBI_CROWD_OTHERS
                                   : request->turns != 0                ? PQBI_CROWD_HOT
                                                                        : PQBI_CROWD_HARMLESS];
    request->crowd->size++;
}

void pqbi_crowd_note_send(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const pqbi_pool_send *const send = &connection->send;
    const int64_t batches = (int64_t)send->gathered;

    connection->quickest_send = pqbi_earlier(connection->quickest_send, now - send->started_at);
    /* A slow link or a busy driver delays all answers alike, so only the gaps count. */
    if (send->unshared > 1) {
        const int64_t each_ns =
            (send->last_unshared_at - send->first_unshared_at) / (send->unshared - 1);
        send->crowd->batch_ns += (each_ns - send->crowd->batch_ns) / SENDS_IN_MEAN;
    }
    if (send->turns != 0 && send->has_committed && batches >= MANY_IN_TURN &&
        now - send->started_at - connection->quickest_send < QUICK_IN_TURN_NS * batches)
        pool->crowds[PQBI_CROWD_HOT].slow_batches = 0;
    /* The next send waits a little for the threads that this one has woken. */
    if (connection->crowd != NULL) {
        connection->crowd->late_at = now + LATE_AFTER_NS;
        pool->next_late = pqbi_earlier(pool->next_late, connection->crowd->late_at);
    }
}

/*
 * Transactions of their own pass the turns of other pools, and so can seem quicker though all lose
 * by them. So those widths are tried only where turns are not quick.
 */
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request)
{
    pqbi_crowd *const crowd = request->crowd;
    const size_t size = crowd->size--;
    unsigned widest = pool->crowds[PQBI_CROWD_OTHERS].width.best;
    const unsigned widest_in_turn = widest < WIDEST_IN_TURN ? widest : WIDEST_IN_TURN;

    crowd->waking -= request->has_thread;
    if (crowd == &pool->crowds[PQBI_CROWD_HOT] && crowd->slow_batches == QUICK_FOR_BATCHES) {
        widest += widest == widest_in_turn;
    } else if (crowd == &pool->crowds[PQBI_CROWD_HOT]) {
        crowd->slow_batches++;
        widest = widest_in_turn;
    }
    if (crowd != &pool->crowds[PQBI_CROWD_OTHERS] && pool->connection_count > 1)
        pqbi_width_note(&crowd->width, pqbi_now_ns() - request->arrived_at, size, widest);
    pool->passes_turns = pool->crowds[PQBI_CROWD_HOT].width.present > widest_in_turn;
}

/* ---- Connections ---- */

static void pass_over_late_sends(pqb_pool *pool, int64_t now)
{
    pool->next_late = 0;
    for (pqbi_crowd *crowd = pool->crowds; crowd < pool->crowds + PQBI_CROWDS; crowd++) {
        crowd->late_at = crowd->late_at > now ? crowd->late_at : 0;
        pool->next_late = pqbi_earlier(pool->next_late, crowd->late_at);
    }
    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        if (connection->late_at <= now)
            pqbi_connection_leave_crowd(connection);
        if (connection->crowd != NULL)
            pool->next_late = pqbi_earlier(pool->next_late, connection->late_at);
    }
}

/*
 * How many of its queued requests could have a connection now. Callers come back one by one, and
 * the first would take a whole send for itself. So a send waits for its part of the crowd, for as
 * long as another is under way or threads are waking that the last has answered.
 */
static size_t unheld(const pqb_pool *pool, const pqbi_crowd *crowd)
{
    const size_t allowed = pqbi_sends_allowed(crowd);
    const size_t room = allowed > crowd->sends ? allowed - crowd->sends : 0;
    const size_t part = crowd != &pool->crowds[PQBI_CROWD_OTHERS] ? crowd->size / allowed : 0;
    size_t ready = part >= (allowed > 1 ? LEAST_PART : 1) ? crowd->queued / part : crowd->queued;

    if (ready == 0 && crowd->sends == 0 && (crowd->late_at == 0 || crowd->waking == 0))
        ready = crowd->queued > 0;
    return room < ready ? room : ready;
}

static int64_t connections_wanted(const pqb_pool *pool)
{
    size_t wanted = 0;

    for (size_t kind = 0; kind < PQBI_CROWDS; kind++)
        wanted += unheld(pool, &pool->crowds[kind]);
    return (int64_t)wanted;
}

static void end_stopped_requests(pqb_pool *pool, int64_t now)
{
    int64_t next_stop = 0;

    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (pqbi_has_come(request->stop_at, now))
            pqbi_request_fail(pool, request, request->stop_code);
        else
            next_stop = pqbi_earlier(next_stop, request->stop_at);
    }
    pool->next_stop = next_stop;
}

static void reserve_idle_connections(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *place = pool->queue.next; place != &pool->queue &&
                                              !pqbi_list_is_empty(&pool->idle) &&
                                              connections_wanted(pool) > 0;) {
        pqbi_connection *const connection = PQBI_CONTAINER(pool->idle.next, pqbi_connection, idle);
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (request->is_away || unheld(pool, request->crowd) == 0)
            continue;
        /* Its driver then closes it. */
        connection->is_retired = pqbi_has_come(pqbi_connection_due_at(connection), now);
        pqbi_list_remove(&connection->idle);
        connection->state = PQBI_CONNECTION_RESERVED;
        connection->members[0] = request;
        connection->driver = request->has_thread ? request : &pool->loop;
        connection->crowd = request->crowd;
        connection->crowd->sends++;
        connection->late_at = now + LATE_AFTER_NS + LATE_AFTER_TRIPS * connection->quickest_send;
        pool->next_late = pqbi_earlier(pool->next_late, connection->late_at);
        pqbi_request_assign(pool, request, connection, now);
        pqbi_request_wake(pool, request);
    }
}

/* A server that refuses is asked by one at a time, after a pause. */
pqbi_connection *pqbi_next_opening(const pqb_pool *pool, int64_t wanted, bool may_be_half_open,
                                   int64_t now)
{
    pqbi_connection *closed = NULL;
    int64_t under_way = 0;

    if (wanted == 0 || (size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) == pool->connection_count)
        return NULL;
    for (size_t n = pool->connection_count; n-- > 0;) {
        pqbi_connection *const connection = &pool->connections[n];
        if (may_be_half_open && connection->state == PQBI_CONNECTION_OPENING &&
            connection->driver == NULL)
            return connection;
        under_way += connection->state == PQBI_CONNECTION_OPENING;
        closed = connection->state == PQBI_CONNECTION_CLOSED ? connection : closed;
    }
    return under_way < (pool->failures > 0 ? 1 : wanted) && pool->retry_at <= now ? closed : NULL;
}

/*
 * The last to come have the longest wait ahead, so they lose least by it. The loop may be busy
 * elsewhere, so no thread is left to wait for that.
 */
static void wake_an_opener(pqb_pool *pool)
{
    for (pqbi_list *place = pool->queue.previous; place != &pool->queue; place = place->previous) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        if (request->watching != NULL)
            continue;
        pqbi_request_wake(pool, request);
        if (request->has_thread)
            return;
    }
}

/* The library has no timer, so the first in the queue keeps the time. */
static void set_alarm(pqb_pool *pool, int64_t now)
{
    pqbi_pool_request *const first = pqbi_request_at(pool->queue.next);

    if (first->alarm > now && first->alarm <= pool->next_look)
        return;
    first->alarm = pool->next_look;
    pqbi_request_wake(pool, first);
}

void pqbi_dispatch(pqb_pool *pool, int64_t now)
{
    if (pqbi_has_come(pool->next_stop, now))
        end_stopped_requests(pool, now);
    if (pqbi_has_come(pool->next_late, now))
        pass_over_late_sends(pool, now);
    reserve_idle_connections(pool, now);

    const bool has_spare = !pqbi_list_is_empty(&pool->idle) ||
                           (size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) < pool->connection_count;
    pool->wanted = connections_wanted(pool);
    pool->next_look =
        has_spare && pool->wanted < PQBI_POOL_COUNT(pool, QUEUED) ? pool->next_late : 0;
    if (pool->wanted > 0 && pool->retry_at > now)
        pool->next_look = pqbi_earlier(pool->next_look, pool->retry_at);
    if (pqbi_next_opening(pool, pool->wanted, true, now) != NULL)
        wake_an_opener(pool);
    if (pqbi_lack_of(pool) > 0)
        pqbi_request_wake(pool, &pool->loop);
    if (pool->next_look != 0 && !pqbi_list_is_empty(&pool->queue))
        set_alarm(pool, now);
}

/* A pool's beginning and end, and its options, hooks and counters. */
#include "calls/pool/pool.h"

#include "base/os/socket.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CONNECTIONS = 10000, NAP_MS = 1, DRAIN_NAP_MS = 10, NS_PER_US = 1000 };

static const struct {
    int64_t least;
    int64_t usual;
} ranges[PQBI_POOL_OPTIONS] = {
    [0] = {1, 4096},
    [PQB_POOL_GIVE_WAY_MS - PQB_POOL_QUEUE_LIMIT] = {1, 100},
    [PQB_POOL_CONNECT_WAIT_MS - PQB_POOL_QUEUE_LIMIT] = {0, 30000},
    [PQB_POOL_MAX_LIFETIME_MS - PQB_POOL_QUEUE_LIMIT] = {0, 3600000},
    [PQB_POOL_MAX_IDLE_MS - PQB_POOL_QUEUE_LIMIT] = {0, 600000},
    [PQB_POOL_MIN_CONNECTIONS - PQB_POOL_QUEUE_LIMIT] = {0, 0},
    [PQB_POOL_DEADLINE_GRACE_MS - PQB_POOL_QUEUE_LIMIT] = {0, 100},
};

static void disable(pqb_pool *pool, const char *what, const char *why)
{
    pool->is_unusable = true;
    (void)snprintf(pool->message, sizeof pool->message, "%s%.*s", what, (int)strcspn(why, "\n"),
                   why);
}

/* False if memory ran out. */
static bool take_conninfo(pqb_pool *pool, const char *conninfo)
{
    char *problem = NULL;
    PQconninfoOption *const options = PQconninfoParse(conninfo, &problem);
    const bool was_read = options != NULL || problem != NULL;

    if (problem != NULL)
        disable(pool, "the pool's conninfo is malformed: ", problem);
    PQconninfoFree(options);
    PQfreemem(problem);
    pqbi_buffer_text(&pool->conninfo, conninfo);
    return was_read && !pool->conninfo.failed;
}

static bool make_connections(pqb_pool *pool, int connections)
{
    if (connections < 1 || connections > MOST_CONNECTIONS) {
        disable(pool, "a pool must have from 1 to 10000 connections", "");
        connections = 1;
    }
    pool->connections = calloc((size_t)connections, sizeof *pool->connections);
    while (pool->connections != NULL && pool->connection_count < (size_t)connections) {
        pqbi_connection *const connection = &pool->connections[pool->connection_count++];
        connection->pool = pool;
        pqbi_batch_init(&connection->own, 0);
        connection->own.has_owner = connection->own.recurs = true;
    }

    /* Until it knows better the pool spreads its work, unless that would only start a fight. */
    const unsigned all = pqbi_width_for(pool->connection_count);
    pool->crowds[PQBI_CROWD_OTHERS].width = pool->crowds[PQBI_CROWD_HARMLESS].width =
        (pqbi_width){.present = all, .best = all, .former = all};
    return pool->connections != NULL;
}

/* A thread that has left the pool may not touch it again, not even to wake us. So we poll. */
static void await_callers(const pqb_pool *pool)
{
    while (atomic_load(&pool->callers) > 0)
        pqbi_socket_wait(-1, 0, -1, NAP_MS);
}

static void destroy(pqb_pool *pool)
{
    await_callers(pool);
    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        pqbi_connection_disconnect(connection);
        pqbi_batch_release(&connection->own);
        pqbi_pool_session_free(&connection->session);
        pqbi_wake_free(&connection->wake);
    }
    for (pqbi_list *place = pool->spares.next; place != &pool->spares;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        pqbi_semaphore_free(&request->semaphore);
        free(request);
    }
    pqbi_wake_free(&pool->wake);
    pqbi_lock_free(&pool->lock);
    pqbi_pool_records_free(pool);
    pqbi_store_free(pool->store);
    free(pool->connections);
    pqbi_wipe(pool->conninfo.bytes, pool->conninfo.length);
    pqbi_buffer_free(&pool->conninfo);
    free(pool);
}

pqb_pool *pqb_pool_new(const char *conninfo, int connections)
{
    pqb_pool *const pool = calloc(1, sizeof *pool);
    if (pool == NULL || !pqbi_lock_init(&pool->lock)) {
        free(pool);
        return NULL;
    }

    atomic_init(&pool->owner, 0);
    atomic_init(&pool->callers, 0);
    atomic_init(&pool->encoding, 0);
    atomic_init(&pool->standard_strings, true);
    pqbi_list_init(&pool->queue);
    pqbi_list_init(&pool->unfinished);
    pqbi_list_init(&pool->finished);
    pqbi_list_init(&pool->spares);
    pqbi_list_init(&pool->idle);
    pool->store = pqbi_store_new();
    for (size_t n = 0; n < PQBI_POOL_OPTIONS; n++)
        pool->options[n] = ranges[n].usual;
    if (conninfo == NULL)
        disable(pool, "the pool's conninfo is a NULL pointer", "");
    if (pool->store != NULL && take_conninfo(pool, conninfo != NULL ? conninfo : "") &&
        make_connections(pool, connections))
        return pool;
    destroy(pool);
    return NULL;
}

/* ---- Settings ---- */

/* Hooks are read with no lock. Returns with the lock held, if one may still be set. */
static int enter_unused(pqb_pool *pool)
{
    const int code = pqbi_pool_enter(pool, PQBI_TO_TEND);
    if (code != PQB_OK)
        return code;
    if (pool->sequence == 0 && pool->connections[0].opened_at == 0)
        return PQB_OK;
    pqbi_pool_leave(pool);
    return PQB_E_USAGE;
}

int pqb_pool_on_password(pqb_pool *pool, pqb_password_fn hook, void *data)
{
    const int code = enter_unused(pool);
    if (code != PQB_OK)
        return code;
    pool->password = hook;
    pool->password_data = data;
    pqbi_pool_leave(pool);
    return PQB_OK;
}

int pqb_pool_on_setup(pqb_pool *pool, pqb_setup_fn hook, void *data)
{
    const int code = enter_unused(pool);
    if (code != PQB_OK)
        return code;
    pool->setup = hook;
    pool->setup_data = data;
    pqbi_pool_leave(pool);
    return PQB_OK;
}

int pqb_pool_on_trace(pqb_pool *pool, pqb_trace_fn hook, void *data)
{
    const int code = enter_unused(pool);
    if (code != PQB_OK)
        return code;
    pool->trace = hook;
    pool->trace_data = data;
    pqbi_pool_leave(pool);
    return PQB_OK;
}

int pqb_pool_set_option(pqb_pool *pool, pqb_pool_option option, int64_t value)
{
    const size_t n = (size_t)option - PQB_POOL_QUEUE_LIMIT;

    if (pool == NULL)
        return PQB_E_MEMORY;
    if (n >= PQBI_POOL_OPTIONS || value < ranges[n].least || value > INT_MAX ||
        (option == PQB_POOL_MIN_CONNECTIONS && (size_t)value > pool->connection_count) ||
        pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return PQB_E_USAGE;
    pool->options[n] = value;
    pqbi_plan_upkeep(pool, PQBI_AT_ONCE);
    pqbi_dispatch(pool, pqbi_now_ns());
    pqbi_pool_leave(pool);
    return PQB_OK;
}

int64_t pqb_pool_counter(pqb_pool *pool, pqb_pool_counter_id which)
{
    const size_t n = (size_t)which - PQB_POOL_COUNT_QUEUED;
    const bool is_wait =
        which == PQB_POOL_COUNT_QUEUE_WAIT_US || which == PQB_POOL_COUNT_LOAN_WAIT_US;
    int64_t idle = 0;

    if (n >= PQBI_POOL_COUNTERS || pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return -1;
    for (const pqbi_list *link = pool->idle.next; link != &pool->idle; link = link->next)
        idle++;
    PQBI_POOL_COUNT(pool, IDLE) = idle;
    PQBI_POOL_COUNT(pool, IN_USE) = PQBI_POOL_COUNT(pool, CONNECTIONS) - idle;
    const int64_t value = pool->counters[n] / (is_wait ? NS_PER_US : 1);
    pqbi_pool_leave(pool);
    return value;
}

char *pqb_pool_error_message(pqb_pool *pool, char *buffer, size_t capacity)
{
    if (buffer == NULL)
        return NULL;
    if (pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK) {
        (void)snprintf(buffer, capacity, "%s",
                       pool == NULL ? PQBI_POOL_IS_NULL : PQBI_POOL_IS_INHERITED);
        return buffer;
    }
    (void)snprintf(buffer, capacity, "%s", pool->message);
    pqbi_pool_leave(pool);
    return buffer;
}

/* ---- The end ---- */

static void replace_connections(pqb_pool *pool)
{
    pqbi_retire(pool, PQBI_RETIRE_ALL);
    pqbi_upkeep(pool, pqbi_now_ns());
    pqbi_dispatch(pool, pqbi_now_ns());
}

int pqb_pool_reconnect(pqb_pool *pool)
{
    const int code = pqbi_pool_enter(pool, PQBI_TO_TEND);
    if (code != PQB_OK)
        return code;
    /* The cause of the last failures may just have been put right. */
    pool->retry_at = 0;
    replace_connections(pool);
    pqbi_pool_leave(pool);
    return PQB_OK;
}

/*
 * Takes the loop's place until all work is over, and closes the connections. Only a drain waits for
 * those on loan. False if the end, which may be 0, comes first.
 */
static bool wind_down(pqb_pool *pool, int64_t end)
{
    for (;;) {
        if (!pool->is_processing)
            pqbi_loop_turn(pool);
        if (pqbi_list_is_empty(&pool->unfinished)) {
            replace_connections(pool);
            if (pool->state != PQBI_POOL_DRAINING || PQBI_POOL_COUNT(pool, CONNECTIONS) == 0)
                return true;
        }
        if (pqbi_has_come(end, pqbi_now_ns()))
            return false;
        const int nap_ms =
            pool->submitted > 0 || pool->state != PQBI_POOL_DRAINING ? NAP_MS : DRAIN_NAP_MS;
        pqbi_pool_unlock(pool);
        pqbi_socket_wait(-1, 0, -1, nap_ms);
        pqbi_lock_take(&pool->lock);
    }
}

int pqb_pool_drain(pqb_pool *pool, int timeout_ms)
{
    const int64_t end = timeout_ms > 0 ? pqbi_now_ns() + (int64_t)timeout_ms * PQBI_NS_PER_MS : 0;

    if (timeout_ms < 0 || pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;
    if (pool->state == PQBI_POOL_OPEN)
        pool->state = PQBI_POOL_DRAINING;
    const bool is_done = wind_down(pool, end) && PQBI_POOL_COUNT(pool, CONNECTIONS) == 0;
    pqbi_pool_leave(pool);
    return is_done ? PQB_OK : PQB_E_DEADLINE;
}

void pqbi_pool_let_go(pqb_pool *pool)
{
    const bool is_last = pool->lent == 0 && pool->state == PQBI_POOL_FREED;

    pqbi_pool_leave(pool);
    if (is_last)
        destroy(pool);
}

/* In a child of fork, the lock may be held by a thread that is not there. So nothing is touched. */
void pqb_pool_free(pqb_pool *pool)
{
    if (pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return;
    pool->state = PQBI_POOL_CLOSING;
    (void)pqbi_cancel_requests(pool, NULL);
    (void)wind_down(pool, 0);
    pqbi_pool_leave(pool);
    while (pqb_pool_next_done(pool) != NULL)
        continue;
    await_callers(pool);

    (void)pqbi_pool_enter(pool, PQBI_TO_TEND);
    pool->state = PQBI_POOL_FREED;
    pqbi_pool_let_go(pool);
}

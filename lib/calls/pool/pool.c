/* A pool's beginning and end, and its options, hooks and counters. */
#include "calls/pool/pool.h"

#include "base/os/wait.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CONNECTIONS = 10000, NAP_MS = 1 };

static const struct {
    int64_t least;
    int64_t usual;
} ranges[PQBI_POOL_OPTIONS] = {
    [0] = {1, 4096},
    [PQB_POOL_GIVE_WAY_MS - PQB_POOL_QUEUE_LIMIT] = {1, 100},
    [PQB_POOL_CONNECT_WAIT_MS - PQB_POOL_QUEUE_LIMIT] = {0, 30000},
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
    const size_t size = strlen(conninfo) + 1;

    if (problem != NULL)
        disable(pool, "the pool's conninfo is malformed: ", problem);
    PQconninfoFree(options);
    PQfreemem(problem);
    pool->conninfo = was_read ? malloc(size) : NULL;
    if (pool->conninfo != NULL)
        memcpy(pool->conninfo, conninfo, size);
    return pool->conninfo != NULL;
}

static bool make_connections(pqb_pool *pool, int connections)
{
    if (connections < 1 || connections > MOST_CONNECTIONS) {
        disable(pool, "a pool must have from 1 to 10000 connections", "");
        connections = 1;
    }
    pool->connections = calloc((size_t)connections, sizeof *pool->connections);
    while (pool->connections != NULL && pool->connection_count < (size_t)connections)
        pqbi_connection_init(&pool->connections[pool->connection_count++], pool);
    return pool->connections != NULL;
}

pqb_pool *pqb_pool_new(const char *conninfo, int connections)
{
    pqb_pool *const pool = calloc(1, sizeof *pool);
    if (pool == NULL || !pqbi_lock_init(&pool->lock)) {
        free(pool);
        return NULL;
    }

    atomic_init(&pool->callers, 0);
    atomic_init(&pool->encoding, 0);
    atomic_init(&pool->standard_strings, true);
    pqbi_wake_init(&pool->wake);
    pqbi_list_init(&pool->queue);
    pqbi_list_init(&pool->unfinished);
    pqbi_list_init(&pool->finished);
    pqbi_list_init(&pool->spares);
    pqbi_list_init(&pool->idle);
    pool->most_members = PQBI_MOST_MEMBERS;
    for (size_t n = 0; n < PQBI_POOL_OPTIONS; n++)
        pool->options[n] = ranges[n].usual;
    if (conninfo == NULL)
        disable(pool, "the pool's conninfo is a NULL pointer", "");
    if (take_conninfo(pool, conninfo != NULL ? conninfo : "") &&
        make_connections(pool, connections))
        return pool;
    pqbi_pool_destroy(pool);
    return NULL;
}

/* A thread that has left the pool may not touch it again, not even to wake us. So we poll. */
static void await_callers(const pqb_pool *pool)
{
    while (atomic_load(&pool->callers) > 0)
        pqbi_socket_wait(-1, 0, -1, NAP_MS);
}

void pqbi_pool_destroy(pqb_pool *pool)
{
    await_callers(pool);
    for (size_t n = 0; n < pool->connection_count; n++)
        pqbi_connection_free(&pool->connections[n]);
    for (pqbi_list *place = pool->spares.next; place != &pool->spares;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        pqbi_semaphore_free(&request->semaphore);
        free(request);
    }
    pqbi_wake_free(&pool->wake);
    pqbi_lock_free(&pool->lock);
    free(pool->connections);
    free(pool->conninfo);
    free(pool);
}

void pqb_pool_free(pqb_pool *pool)
{
    if (pool == NULL)
        return;
    pqbi_lock_take(&pool->lock);
    pool->state = PQBI_POOL_CLOSING;
    for (pqbi_list *link = pool->unfinished.next; link != &pool->unfinished;) {
        pqbi_pool_request *const request = PQBI_CONTAINER(link, pqbi_pool_request, unfinished);
        link = link->next;
        pqbi_request_cancel(pool, request);
    }
    /* The loop has stopped, so this thread takes its place. */
    while (!pqbi_list_is_empty(&pool->unfinished)) {
        if (!pool->is_processing)
            pqbi_loop_turn(pool);
        pqbi_pool_unlock(pool);
        pqbi_socket_wait(-1, 0, -1, NAP_MS);
        pqbi_lock_take(&pool->lock);
    }
    pqbi_pool_unlock(pool);
    while (pqb_pool_next_done(pool) != NULL)
        continue;
    await_callers(pool);

    pqbi_lock_take(&pool->lock);
    pool->state = PQBI_POOL_FREED;
    const bool is_last = pool->lent == 0;
    for (; !is_last && !pqbi_list_is_empty(&pool->idle); pqbi_list_remove(pool->idle.next))
        pqbi_connection_disconnect(PQBI_CONTAINER(pool->idle.next, pqbi_connection, idle));
    pqbi_lock_release(&pool->lock);
    if (is_last)
        pqbi_pool_destroy(pool);
}

int pqb_pool_on_setup(pqb_pool *pool, pqb_setup_fn hook, void *data)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
    const bool is_new = pool->sequence == 0;
    if (is_new) {
        pool->setup = hook;
        pool->setup_data = data;
    }
    pqbi_pool_leave(pool);
    return is_new ? PQB_OK : PQB_E_USAGE;
}

int pqb_pool_on_trace(pqb_pool *pool, pqb_trace_fn hook, void *data)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
    const bool is_new = pool->sequence == 0;
    if (is_new) {
        pool->trace = hook;
        pool->trace_data = data;
    }
    pqbi_pool_leave(pool);
    return is_new ? PQB_OK : PQB_E_USAGE;
}

int pqb_pool_set_option(pqb_pool *pool, pqb_pool_option option, int64_t value)
{
    const size_t n = (size_t)option - PQB_POOL_QUEUE_LIMIT;

    if (pool == NULL)
        return PQB_E_MEMORY;
    if (n >= PQBI_POOL_OPTIONS || value < ranges[n].least || value > INT_MAX)
        return PQB_E_USAGE;
    pqbi_pool_enter(pool);
    pool->options[n] = value;
    pqbi_pool_leave(pool);
    return PQB_OK;
}

int64_t pqb_pool_counter(pqb_pool *pool, pqb_pool_counter_id which)
{
    const size_t n = (size_t)which - PQB_POOL_COUNT_QUEUED;

    if (pool == NULL || n >= PQBI_POOL_COUNTERS)
        return -1;
    pqbi_pool_enter(pool);
    const int64_t value = pool->counters[n];
    pqbi_pool_leave(pool);
    return value;
}

char *pqb_pool_error_message(pqb_pool *pool, char *buffer, size_t capacity)
{
    if (buffer == NULL)
        return NULL;
    if (pool == NULL) {
        (void)snprintf(buffer, capacity, "the pool is NULL: out of memory");
        return buffer;
    }
    pqbi_pool_enter(pool);
    (void)snprintf(buffer, capacity, "%s", pool->message);
    pqbi_pool_leave(pool);
    return buffer;
}

/* A pool's beginning and end. */
#include "calls/pool/pool.h"

#include "base/os/socket.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_CONNECTIONS = 10000, NAP_MS = 1, DRAIN_NAP_MS = 10 };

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

    /* Until it knows better the pool spreads its work, unless that would only start a fight. */
    const unsigned all = pqbi_width_for(pool->connection_count);
    pool->crowds[PQBI_CROWD_OTHERS].width = pool->crowds[PQBI_CROWD_HARMLESS].width =
        (pqbi_width){.present = all, .best = all, .former = all};
    return pool->connections != NULL;
}

pqb_pool *pqb_pool_new(const char *conninfo, int connections)
{
    pqb_pool *const pool = calloc(1, sizeof *pool);
    if (pool == NULL || !pqbi_lock_init(&pool->lock)) {
        free(pool);
        return NULL;
    }

    pqbi_owner_init(&pool->owner);
    atomic_init(&pool->callers, 0);
    atomic_init(&pool->encoding, 0);
    atomic_init(&pool->standard_strings, true);
    pqbi_list_init(&pool->queue);
    pqbi_list_init(&pool->unfinished);
    pqbi_list_init(&pool->finished);
    pqbi_list_init(&pool->spares);
    pqbi_list_init(&pool->idle);
    pqbi_list_init(&pool->retries);
    pool->records = calloc(1, sizeof *pool->records);
    pool->store = pqbi_store_new();
    pqbi_pool_set_defaults(pool);
    if (conninfo == NULL)
        disable(pool, "the pool's conninfo is a NULL pointer", "");
    if (pool->records != NULL && pool->store != NULL &&
        take_conninfo(pool, conninfo != NULL ? conninfo : "") &&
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
    if (pool->records != NULL)
        pqbi_pool_records_free(pool->records);
    free(pool->records);
    pqbi_store_free(pool->store);
    free(pool->connections);
    if (pool->conninfo != NULL)
        pqbi_wipe(pool->conninfo, strlen(pool->conninfo));
    free(pool->conninfo);
    pqbi_owner_free(&pool->owner);
    free(pool);
}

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
    pool->retry_at = pqbi_now_ns();
    replace_connections(pool);
    pqbi_pool_leave(pool);
    return PQB_OK;
}

static bool is_drained(pqb_pool *pool)
{
    if (!pqbi_list_is_empty(&pool->unfinished) || !pqbi_list_is_empty(&pool->retries))
        return false;
    replace_connections(pool);
    return PQBI_POOL_COUNT(pool, CONNECTIONS) == 0;
}

int pqb_pool_drain(pqb_pool *pool, int timeout_ms)
{
    const int64_t end = pqbi_now_ns() + (int64_t)timeout_ms * PQBI_NS_PER_MS;

    if (timeout_ms < 0 || pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;
    pool->is_draining = true;
    for (;;) {
        if (!pool->is_processing)
            pqbi_loop_turn(pool);
        const bool is_done = is_drained(pool);
        if (is_done || (timeout_ms > 0 && pqbi_now_ns() >= end)) {
            pqbi_pool_leave(pool);
            return is_done ? PQB_OK : PQB_E_DEADLINE;
        }
        const int nap_ms = pool->submitted > 0 ? NAP_MS : DRAIN_NAP_MS;
        pqbi_pool_unlock(pool);
        pqbi_socket_wait(-1, 0, -1, nap_ms);
        pqbi_lock_take(&pool->lock);
    }
}

/* In a child of fork, the lock may be held by a thread that is not there. So nothing is touched. */
void pqb_pool_free(pqb_pool *pool)
{
    if (pool == NULL || !pqbi_owner_admits(&pool->owner, false))
        return;
    pqbi_lock_take(&pool->lock);
    pool->state = PQBI_POOL_CLOSING;
    (void)pqbi_cancel_retries(pool, NULL);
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

    (void)pqbi_pool_enter(pool, PQBI_TO_TEND);
    replace_connections(pool);
    pool->state = PQBI_POOL_FREED;
    const bool is_last = pool->lent == 0;
    pqbi_pool_leave(pool);
    if (is_last)
        pqbi_pool_destroy(pool);
}

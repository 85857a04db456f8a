/* A pool's options, hooks and counters. */
#include "calls/pool/pool.h"

#include <limits.h>
#include <stdio.h>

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

void pqbi_pool_set_defaults(pqb_pool *pool)
{
    for (size_t n = 0; n < PQBI_POOL_OPTIONS; n++)
        pool->options[n] = ranges[n].usual;
}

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
    pqbi_plan_all_upkeep(pool);
    pqbi_dispatch(pool, pqbi_now_ns());
    pqbi_pool_leave(pool);
    return PQB_OK;
}

/* One that is being pinged is still idle. */
static void count_connections(pqb_pool *pool)
{
    int64_t idle = pool->pings;

    for (const pqbi_list *link = pool->idle.next; link != &pool->idle; link = link->next)
        idle++;
    PQBI_POOL_COUNT(pool, IDLE) = idle;
    PQBI_POOL_COUNT(pool, IN_USE) = PQBI_POOL_COUNT(pool, CONNECTIONS) - idle;
}

int64_t pqb_pool_counter(pqb_pool *pool, pqb_pool_counter_id which)
{
    const size_t n = (size_t)which - PQB_POOL_COUNT_QUEUED;

    if (n >= PQBI_POOL_COUNTERS || pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return -1;
    count_connections(pool);
    const int64_t value = pool->counters[n];
    pqbi_pool_leave(pool);
    return value;
}

char *pqb_pool_error_message(pqb_pool *pool, char *buffer, size_t capacity)
{
    if (buffer == NULL)
        return NULL;
    if (pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK) {
        (void)snprintf(buffer, capacity, "%s",
                       pool == NULL ? "the pool is NULL: out of memory" : PQBI_POOL_IS_INHERITED);
        return buffer;
    }
    (void)snprintf(buffer, capacity, "%s", pool->message);
    pqbi_pool_leave(pool);
    return buffer;
}

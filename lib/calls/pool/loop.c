/* The event loop as a driver: of every berth that a submitted batch has been given. */
#include "base/os/wait.h"
#include "calls/pool/pool.h"

/* Where no descriptor can tell the loop of another thread's doings, it looks this often. */
enum { BLIND_LOOK_MS = 5 };

static bool is_loops(const pqbi_berth *berth)
{
    return berth->driver == &berth->pool->loop;
}

static void advance(pqbi_berth *berth)
{
    if (berth->state != PQBI_BERTH_OPENING)
        (void)pqbi_send_advance(berth, false, pqbi_now_ns());
    else if (berth->pool->submitted > 0)
        pqbi_open_advance(berth, 0);
}

void pqbi_loop_turn(pqb_pool *pool)
{
    pool->is_processing = true;
    pqbi_wake_take(&pool->wake);
    pqbi_dispatch(pool, pqbi_now_ns());
    for (pqbi_berth *berth = pool->berths; berth < pool->berths + pool->berth_count; berth++) {
        if (!is_loops(berth))
            continue;
        advance(berth);
        pqbi_dispatch(pool, pqbi_now_ns());
    }

    /* A loop that has nothing to wait for may stop, so it leaves its openings to others. */
    for (size_t n = 0; pool->submitted == 0 && n < pool->berth_count; n++)
        if (is_loops(&pool->berths[n]))
            pool->berths[n].driver = NULL;
    pqbi_dispatch(pool, pqbi_now_ns());
    pool->is_processing = false;
}

int pqb_pool_process(pqb_pool *pool)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
    const bool is_nested = pool->is_processing;
    if (!is_nested)
        pqbi_loop_turn(pool);
    pqbi_pool_leave(pool);
    return is_nested ? PQB_E_USAGE : PQB_OK;
}

static short events_of(const pqbi_berth *berth)
{
    if (!is_loops(berth) || berth->pg == NULL)
        return 0;
    if (berth->conn == NULL)
        return berth->wanted_events;
    return pqb_events(berth->conn);
}

size_t pqb_pool_watch(pqb_pool *pool, int *sockets, short *events, size_t capacity)
{
    size_t count = 0;

    if (pool == NULL)
        return 0;
    if (sockets == NULL || events == NULL)
        capacity = 0;
    pqbi_pool_enter(pool);
    for (size_t n = 0; n <= pool->berth_count; n++) {
        const bool is_wake = n == pool->berth_count;
        const short wanted = (short)(is_wake ? POLLIN : events_of(&pool->berths[n]));
        if (wanted == 0)
            continue;
        const int socket = is_wake ? pqbi_wake_fd(&pool->wake) : PQsocket(pool->berths[n].pg);
        if (socket >= 0 && count < capacity) {
            sockets[count] = socket;
            events[count] = wanted;
        }
        count += socket >= 0;
    }
    pqbi_pool_leave(pool);
    return count;
}

static int shorter(int a_ms, int b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

static int timeout_of(pqb_pool *pool)
{
    int timeout_ms = pqbi_wake_fd(&pool->wake) >= 0 ? -1 : BLIND_LOOK_MS;

    if (pqbi_wake_is_raised(&pool->wake) || !pqbi_list_is_empty(&pool->finished))
        return 0;
    for (const pqbi_berth *berth = pool->berths; berth < pool->berths + pool->berth_count; berth++)
        if (is_loops(berth))
            timeout_ms = shorter(timeout_ms, berth->state == PQBI_BERTH_OPENING
                                                 ? pqbi_open_timeout_ms(berth)
                                                 : pqbi_send_timeout_ms(berth));
    if (pool->submitted == 0)
        return timeout_ms;
    return pqbi_timeout_or(timeout_ms, pqbi_earlier(pool->next_stop, pool->next_look));
}

int pqb_pool_timeout_ms(pqb_pool *pool)
{
    if (pool == NULL)
        return -1;
    pqbi_pool_enter(pool);
    const int timeout_ms = pool->is_processing ? 0 : timeout_of(pool);
    pqbi_pool_leave(pool);
    return timeout_ms;
}

pqb_batch *pqb_pool_next_done(pqb_pool *pool)
{
    pqb_batch *batch = NULL;

    if (pool == NULL)
        return NULL;
    pqbi_pool_enter(pool);
    if (!pqbi_list_is_empty(&pool->finished)) {
        pqbi_ticket *const ticket = pqbi_ticket_at(pool->finished.next);
        batch = ticket->batch;
        pqbi_ticket_retire(pool, ticket);
    }
    pqbi_pool_unlock(pool);
    if (batch != NULL)
        pqbi_hand_back(pool, batch);
    atomic_fetch_sub(&pool->visitors, 1);
    return batch;
}

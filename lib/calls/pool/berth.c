/* A berth's memory, and the end of its connection. */
#include "base/os/wait.h"
#include "calls/pool/pool.h"

#include <stdlib.h>

/* Under load a connection is idle for microseconds, and a look would cost each send a call. */
enum { LOOK_AFTER_NS = PQBI_NS_PER_MS };

void pqbi_berth_init(pqbi_berth *berth, pqb_pool *pool)
{
    berth->pool = pool;
    pqbi_wake_init(&berth->wake);
    pqbi_batch_init(&berth->own, 0);
    pqbi_batch_init(&berth->lifting, 0);
    pqbi_batch_init(&berth->convoy, PQB_MERGE);
    berth->convoy.recurs = true;
}

void pqbi_berth_disconnect(pqbi_berth *berth)
{
    pqb_detach(berth->conn);
    PQfinish(berth->pg);
    berth->conn = NULL;
    berth->pg = NULL;
}

void pqbi_berth_free(pqbi_berth *berth)
{
    pqbi_berth_disconnect(berth);
    pqbi_hosts_reset(&berth->hosts);
    pqbi_batch_release(&berth->own);
    pqbi_batch_release(&berth->lifting);
    pqbi_batch_release(&berth->convoy);
    pqbi_wake_free(&berth->wake);
    free(berth->send.passengers);
}

/* Nobody listens on it, so all that an idle server can have to say is its last word. */
bool pqbi_berth_check(pqbi_berth *berth, int64_t now)
{
    if (now - berth->idle_since < LOOK_AFTER_NS)
        return true;
    pqbi_pool_unlock(berth->pool);
    if (pqbi_socket_wait(PQsocket(berth->pg), POLLIN, -1, 0) != 0)
        pqbi_berth_disconnect(berth);
    pqbi_lock_take(&berth->pool->lock);
    return berth->pg != NULL;
}

void pqbi_berth_release(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;

    berth->driver = NULL;
    berth->lead = NULL;
    if (berth->pg != NULL) {
        berth->state = PQBI_BERTH_IDLE;
        berth->idle_since = now;
        pqbi_list_insert_after(&pool->idle, &berth->idle);
    } else {
        berth->state = PQBI_BERTH_CLOSED;
        PQBI_POOL_COUNT(pool, CONNECTIONS)--;
        pool->last_open_at = now;
    }
}

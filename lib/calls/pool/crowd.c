/* Sorts requests into crowds, and tells each crowd's width how long its batches take. */
#include "calls/pool/pool.h"

enum {
    /* A turn is quick if so many batches take no longer than this each. */
    MANY_IN_TURN = 8,
    QUICK_IN_TURN_NS = PQBI_NS_PER_MS / 4,
    /* For so many batches after one, or at first, hot rows keep to their turns. */
    QUICK_FOR_BATCHES = 2000,
    /* Four sends hide a round trip, and more would only wait for their turns. */
    WIDEST_IN_TURN = 2,
    SENDS_IN_MEAN = 4
};

void pqbi_crowd_join(pqb_pool *pool, pqbi_pool_request *request)
{
    pqbi_sharing sharing = request->sharing;
    pqbi_crowd_kind kind = PQBI_CROWD_OTHERS;

    if (sharing.level < PQBI_ALONE) {
        pqbi_note_rows(pool->records, request->batch, &request->tenant, request->sequence,
                       pool->crowds[PQBI_CROWD_HARMLESS].size + pool->crowds[PQBI_CROWD_HOT].size);
        const uint64_t turns =
            pqbi_judge_forms(pool->records, request->batch, &request->tenant, &sharing);
        if (sharing.level < PQBI_ALONE)
            kind = turns != 0 ? PQBI_CROWD_HOT : PQBI_CROWD_HARMLESS;
    }
    request->crowd = &pool->crowds[kind];
    request->crowd->size++;
}

void pqbi_crowd_note_send(const pqbi_connection *connection, int64_t took_ns)
{
    const pqbi_pool_send *const send = &connection->send;
    const int64_t batches = (int64_t)send->gathered;

    /* A slow link or a busy driver delays all answers alike, so only the time between them counts.
     */
    if (send->unshared > 1) {
        const int64_t each_ns =
            (send->last_unshared_at - send->first_unshared_at) / (send->unshared - 1);
        send->crowd->batch_ns += (each_ns - send->crowd->batch_ns) / SENDS_IN_MEAN;
    }
    if (send->turns != 0 && send->has_committed && batches >= MANY_IN_TURN &&
        took_ns < QUICK_IN_TURN_NS * batches)
        connection->pool->crowds[PQBI_CROWD_HOT].slow_batches = 0;
}

static unsigned widest_of_all(const pqb_pool *pool)
{
    return pool->crowds[PQBI_CROWD_OTHERS].width.best;
}

static unsigned widest_in_turn(const pqb_pool *pool)
{
    return widest_of_all(pool) < WIDEST_IN_TURN ? widest_of_all(pool) : WIDEST_IN_TURN;
}

bool pqbi_passes_turns(const pqb_pool *pool)
{
    return pool->crowds[PQBI_CROWD_HOT].width.present > widest_in_turn(pool);
}

/*
 * Transactions of their own pass the turns of other pools, and so can seem quicker though all lose
 * by them. So those widths are tried only where turns are not quick.
 */
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request)
{
    pqbi_crowd *const crowd = request->crowd;
    const size_t size = crowd->size--;
    unsigned widest = widest_of_all(pool);

    crowd->waking -= request->has_thread;
    if (crowd == &pool->crowds[PQBI_CROWD_HOT] && crowd->slow_batches == QUICK_FOR_BATCHES) {
        widest += widest == widest_in_turn(pool);
    } else if (crowd == &pool->crowds[PQBI_CROWD_HOT]) {
        crowd->slow_batches++;
        widest = widest_in_turn(pool);
    }
    if (crowd != &pool->crowds[PQBI_CROWD_OTHERS] && pool->connection_count > 1)
        pqbi_width_note(&crowd->width, pqbi_now_ns() - request->arrived_at, size, widest);
}

void pqbi_crowd_make_room(pqbi_connection *connection)
{
    if (connection->crowd != NULL)
        connection->crowd->sends--;
    connection->crowd = NULL;
}

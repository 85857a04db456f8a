/* Sorts requests into crowds, and tells each crowd's width how long its batches take. */
#include "calls/pool/pool.h"

enum {
    /* A turn is quick if so many batches take no longer than this each. */
    MANY_IN_TURN = 8,
    QUICK_IN_TURN_NS = PQBI_NS_PER_MS / 4,
    /* For so many batches after one, or at first, four sends are enough: more would only wait. */
    QUICK_FOR_BATCHES = 2000,
    WIDEST_IN_TURN = 2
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

void pqbi_crowd_note_turn(pqb_pool *pool, size_t batches, int64_t took_ns)
{
    if (batches >= MANY_IN_TURN && took_ns < QUICK_IN_TURN_NS * (int64_t)batches)
        pool->crowds[PQBI_CROWD_HOT].slow_batches = 0;
}

/*
 * For hot rows, the width beyond that of all connections stands for transactions of their own.
 * Those pass the turns of other pools, and so can win a trial though all lose by it. So they are
 * tried only where turns are not quick.
 */
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request)
{
    pqbi_crowd *const crowd = request->crowd;
    const size_t size = crowd->size--;
    unsigned widest = pool->crowds[PQBI_CROWD_OTHERS].width.best;

    crowd->waking -= request->has_thread;
    if (crowd == &pool->crowds[PQBI_CROWD_HOT] && crowd->slow_batches == QUICK_FOR_BATCHES) {
        widest++;
    } else if (crowd == &pool->crowds[PQBI_CROWD_HOT]) {
        crowd->slow_batches++;
        widest = widest < WIDEST_IN_TURN ? widest : WIDEST_IN_TURN;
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

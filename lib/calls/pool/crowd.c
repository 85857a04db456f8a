/* Sorts requests into crowds, and tells each crowd's width how long its batches take. */
#include "calls/pool/pool.h"

/* Batches that take this long in turn may be quicker with no turns, for all their fighting. */
enum { SLOW_IN_TURN_NS = PQBI_NS_PER_MS / 4 };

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

/* For hot rows, the width beyond that of all connections stands for transactions of their own. */
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request)
{
    pqbi_crowd *const crowd = request->crowd;
    const size_t size = crowd->size--;
    const bool is_slow_in_turn =
        crowd == &pool->crowds[PQBI_CROWD_HOT] &&
        crowd->width.best_ns > SLOW_IN_TURN_NS * (double)crowd->width.crowd;

    if (crowd != &pool->crowds[PQBI_CROWD_OTHERS] && pool->connection_count > 1)
        pqbi_width_note(&crowd->width, pqbi_now_ns() - request->arrived_at, size,
                        pool->crowds[PQBI_CROWD_OTHERS].width.best + is_slow_in_turn);
}

void pqbi_crowd_make_room(pqbi_connection *connection)
{
    if (connection->crowd != NULL)
        connection->crowd->sends--;
    connection->crowd = NULL;
}

/*
 * The catalog may change after the pool has asked. So a send begins with the guards of its forms,
 * and if one fails, the server runs none of its batches. A guard costs about as much as a quick
 * statement, so a pool that is busy lets one serve for a short while.
 */
#include "calls/pool/pool.h"

enum {
    GUARD_LASTS_NS = 20 * PQBI_NS_PER_MS,
    /* One send renews it early, so that the others need not all bring one when it has run out. */
    RENEW_AFTER_NS = GUARD_LASTS_NS / 2,
    /* After a pause this long, the pool is not busy. */
    PAUSE_NS = PQBI_NS_PER_MS,
    TIMESTAMPTZ = 1184
};

void pqbi_note_arrival(pqb_pool *pool, int64_t now)
{
    if (pqbi_list_is_empty(&pool->unfinished) && now - pool->last_released_at >= PAUSE_NS)
        pool->guards_count_from = now;
}

/* A guard counts only once it has passed, and from when it was sent. */
static bool is_due(const pqb_pool *pool, const pqbi_pool_record *record, int64_t now)
{
    return record->guarded_at < pool->guards_count_from ||
           now - record->guarded_at >= (record->guards_sent > 0 ? GUARD_LASTS_NS : RENEW_AFTER_NS);
}

static bool is_in_send(const pqbi_connection *connection, const pqbi_pool_record *record)
{
    for (size_t n = 0; n < connection->send.guard_count; n++)
        if (connection->guards[n].record == record)
            return true;
    return false;
}

bool pqbi_needs_guard(const pqb_pool *pool, const pqb_batch *batch, int64_t now)
{
    for (size_t n = 0; n < batch->forms.count; n++)
        if (is_due(pool, pqbi_pool_record_of(pool->records, &batch->forms.items[n]), now))
            return true;
    return false;
}

void pqbi_rely_on_forms(pqbi_connection *connection, const pqb_batch *batch, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < batch->forms.count; n++) {
        pqbi_pool_record *const record = pqbi_pool_record_of(pool->records, &batch->forms.items[n]);
        send->draws |= record->draws;
        if (!is_due(pool, record, now) || is_in_send(connection, record))
            continue;
        record->guards_sent++;
        record->holders++;
        connection->guards[send->guard_count++] = (pqbi_pool_guard){.record = record};
    }
}

static bool is_quick(const pqbi_connection *connection, const pqbi_pool_record *record)
{
    return record->quick_guard.length > 0 && connection->send.route.prepares;
}

static char *stamp_of(const pqbi_connection *connection, const pqbi_pool_record *record)
{
    return record->stamps[connection - connection->pool->connections];
}

/* With a stamp that is not its own, a quick guard runs the whole guard, and returns the right one.
 */
void pqbi_add_guards(pqbi_connection *connection)
{
    static const Oid type = TIMESTAMPTZ;
    static const int length = PQBI_STAMP_SIZE;
    static const int binary = 1;

    for (size_t n = 0; n < connection->send.guard_count; n++) {
        pqbi_pool_guard *const guard = &connection->guards[n];
        const pqbi_pool_record *const record = guard->record;
        pqbi_request request = {.sql = record->guard.bytes};

        guard->stamp = stamp_of(connection, record);
        if (is_quick(connection, record))
            request = (pqbi_request){
                record->quick_guard.bytes, 1, &type, &guard->stamp, &length, &binary, binary};
        guard->step = pqbi_add_to_prelude(connection, request, PQBI_STEP_PREPARED);
    }
}

/* Batches that relied on the old answer may have left state, and on any connection. */
static void refute(pqb_pool *pool, pqbi_pool_record *record)
{
    pqbi_refute(record);
    pool->suspicions++;
}

void pqbi_read_guards(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    bool seeks_failure = send->has_lost_prelude;

    for (size_t n = 0; n < send->guard_count; n++) {
        const pqbi_pool_guard *const guard = &connection->guards[n];
        pqbi_pool_record *const record = guard->record;
        const PGresult *const answer = guard->step->answer;

        if (answer == NULL && seeks_failure)
            refute(connection->pool, record);
        seeks_failure &= answer != NULL;
        if (answer != NULL && record->guarded_at < send->started_at)
            record->guarded_at = send->started_at;
        if (is_quick(connection, record) && PQntuples(answer) == 1 &&
            PQgetlength(answer, 0, 0) == PQBI_STAMP_SIZE)
            memcpy(stamp_of(connection, record), PQgetvalue(answer, 0, 0), PQBI_STAMP_SIZE);
        record->guards_sent--;
        record->holders--;
    }
    send->guard_count = 0;
}

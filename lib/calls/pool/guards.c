/*
 * The catalog may change after the pool has asked. So a send begins with the guards of its forms,
 * and if one fails, the server runs none of its batches. A guard costs about as much as a quick
 * statement, so a pool that is busy lets one serve for a short while.
 *
 * A shared transaction relies on no earlier guard. The guards of all its forms go before its
 * commit, as checks, where its locks make them exact.
 */
#include "base/codec/binary.h"
#include "calls/pool/pool.h"

enum {
    GUARD_LASTS_NS = 50 * PQBI_NS_PER_MS,
    /* One send renews it early, so that the others need not all bring one when it has run out. */
    RENEW_AFTER_NS = GUARD_LASTS_NS / 2
};

/* A guard counts only once it has passed, and from when it was sent. */
static bool is_due(const pqb_pool *pool, const pqbi_pool_record *record, int64_t now)
{
    return record->guarded_at < pool->guards_count_from ||
           now - record->guarded_at >= (record->guards_sent > 0 ? GUARD_LASTS_NS : RENEW_AFTER_NS);
}

bool pqbi_needs_guard(const pqb_pool *pool, const pqbi_pool_request *request, int64_t now)
{
    for (size_t n = request->tenant.forms; n < request->batch->forms.count; n++)
        if (is_due(pool, pqbi_record_of(pool, request, n), now))
            return true;
    return false;
}

static void add_guard(pqbi_connection *connection, pqbi_pool_record *record, bool is_check)
{
    for (size_t n = 0; n < connection->send.guard_count; n++)
        if (connection->guards[n].record == record && connection->guards[n].is_check == is_check)
            return;
    record->guards_sent += !is_check;
    record->holders++;
    connection->guards[connection->send.guard_count++] = (pqbi_pool_guard){
        .record = record, .is_check = is_check, .has_failed_lately = record->wary_sends > 0};
    record->wary_sends -= is_check && record->wary_sends > 0;
    record->risk -= is_check && record->risk > 0;
}

static bool is_quick(const pqbi_connection *connection, const pqbi_pool_record *record)
{
    return record->quick_guard.length > 0 && connection->send.route.prepares;
}

/* Above READ COMMITTED a check passes only if an earlier transaction has parsed it. */
void pqbi_rely_on_forms(pqbi_connection *connection, const pqbi_pool_request *member, int64_t now)
{
    for (size_t n = member->tenant.forms; n < member->batch->forms.count; n++) {
        pqbi_pool_record *const record = pqbi_record_of(connection->pool, member, n);
        connection->send.draws |= record->draws;
        if (is_due(connection->pool, record, now) ||
            (pqbi_shares(member) && !record->inquiry.facts.session.fresh_snapshots))
            add_guard(connection, record, false);
        if (pqbi_shares(member))
            add_guard(connection, record, true);
    }
}

static char *stamp_of(const pqbi_connection *connection, const pqbi_pool_record *record)
{
    return record->stamps[connection - connection->pool->connections];
}

/* With a stamp that is not its own, a quick guard runs the whole one, and returns the right one. */
static pqbi_request request_of(const pqbi_connection *connection, pqbi_pool_guard *guard)
{
    static const Oid type = PQBI_OID_TIMESTAMPTZ;
    static const int length = PQBI_STAMP_SIZE;
    static const int binary = 1;
    const pqbi_pool_record *const record = guard->record;

    guard->stamp = stamp_of(connection, record);
    if (!is_quick(connection, record))
        return (pqbi_request){.sql = record->guard.bytes};
    return (pqbi_request){
        record->quick_guard.bytes, 1, &type, &guard->stamp, &length, &binary, binary};
}

size_t pqbi_add_guards(pqbi_connection *connection, bool are_checks)
{
    size_t count = 0;

    for (size_t n = 0; n < connection->send.guard_count; n++) {
        pqbi_pool_guard *const guard = &connection->guards[n];
        if (guard->is_check != are_checks)
            continue;
        if (count++ == 0 && !are_checks)
            (void)pqbi_add_role_to_prelude(connection);
        guard->step =
            pqbi_add_to_prelude(connection, request_of(connection, guard), PQBI_STEP_PREPARED);
    }
    return count;
}

void pqbi_read_guards(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->guard_count; n++) {
        const pqbi_pool_guard *const guard = &connection->guards[n];
        pqbi_pool_record *const record = guard->record;
        const PGresult *const answer = guard->step != NULL ? guard->step->answer : NULL;

        if (guard->step != NULL && guard->step->has_failed) {
            pqbi_refute(record);
            /* Batches that relied on the old answer may have left state, and on any connection. */
            connection->pool->suspicions++;
        } else if (answer != NULL && record->guarded_at < send->started_at) {
            record->guarded_at = send->started_at;
        }
        if (is_quick(connection, record) && PQntuples(answer) == 1 &&
            PQgetlength(answer, 0, 0) == PQBI_STAMP_SIZE)
            memcpy(stamp_of(connection, record), PQgetvalue(answer, 0, 0), PQBI_STAMP_SIZE);
        record->guards_sent -= !guard->is_check;
        record->holders--;
    }
    send->guard_count = 0;
}

/*
 * Puts a send on the wire. Nothing that has been sent can be called back, and a cancel would hit
 * whichever batch is running. So in company the server itself ends a statement that takes too long:
 *
 *     a line:    set the session's limits if it lacks them, Sync; each batch, Sync
 *     a shared transaction:  set the transaction's limits; copies of all the batches' statements;
 * Sync
 */
#include "calls/pool/pool.h"

#include <stdlib.h>

/* A NULL resets. FOR UPDATE locks nothing here, but makes a load balancer choose the primary. */
static const char limits_sql[] = "SELECT pg_catalog.set_config('lock_timeout', $1, $3),"
                                 " pg_catalog.set_config('statement_timeout', $2, $3) FOR UPDATE";

static pqb_value own_limit(pqbi_own_limit own)
{
    return own.was_set ? pqb_int(own.ms) : pqb_null();
}

static pqb_value shorter_limit(pqbi_own_limit own, int ms)
{
    return ms == 0 || (own.ms > 0 && own.ms < ms) ? own_limit(own) : pqb_int(ms);
}

static void add_limits(const pqbi_connection *connection, pqb_batch *batch, bool is_local)
{
    pqb_add(
        batch, limits_sql, shorter_limit(connection->lock_limit, connection->send.limits.lock_ms),
        shorter_limit(connection->time_limit, connection->send.limits.time_ms), pqb_bool(is_local));
}

/* The pool collects it, so it stays off the connection's list of finished batches. */
static void seal(pqbi_connection *connection, pqb_batch *batch, pqbi_sequel sequel)
{
    batch->has_owner = true;
    (void)pqbi_pipeline_seal(&connection->conn->pipeline, batch, (pqbi_terms){.sequel = sequel});
}

/* With no company a batch can be cancelled, so the core keeps what is left of its deadline. */
static void seal_member(pqbi_connection *connection, const pqbi_send_member *member)
{
    pqb_batch *const batch = member->batch;

    batch->deadline_ms = connection->send.lone_deadline_ms;
    batch->flags = member->flags;
    if (member->sharing == PQBI_ALONE)
        batch->flags |=
            PQB_AUTO_ROLLBACK | (pqbi_send_tidies_session(&connection->send) ? PQB_CHAINED : 0);
    seal(connection, batch, connection->send.is_lone ? PQBI_SEQUEL_NONE : PQBI_SEQUEL_ANY);
    /* Its message names the whole deadline. */
    if (batch->deadline_ms > 0)
        batch->deadline_ms = member->deadline_ms;
}

static void seal_lifting(pqbi_connection *connection, bool lifts_limits, bool forgets_sequences,
                         int deadline_ms)
{
    pqb_batch *const batch = &connection->lifting;

    pqb_batch_clear(batch);
    pqb_batch_set_deadline(batch, deadline_ms);
    if (lifts_limits)
        pqb_add(batch, limits_sql, own_limit(connection->lock_limit),
                own_limit(connection->time_limit), pqb_bool(false));
    if (forgets_sequences)
        pqb_add(batch, "DISCARD SEQUENCES");
    seal(connection, batch, PQBI_SEQUEL_ANY);
}

void pqbi_lift_limits(pqbi_connection *connection, int deadline_ms)
{
    seal_lifting(connection, true, false, deadline_ms);
    pqb_drain(connection->conn);
    if (connection->lifting.status != PQB_OK || !pqb_is_clean(connection->conn))
        pqbi_connection_disconnect(connection);
}

/* Statements of different callers may always change places, but one caller's only if it says so. */
static bool may_regroup(const pqbi_pool_send *send)
{
    bool is_of_use = false;

    for (size_t n = 0; n < send->count; n++) {
        const pqb_batch *const batch = send->members[n].batch;
        if (send->members[n].sharing != PQBI_SHARES_TRANSACTION || batch->count == 1)
            continue;
        if (!(batch->flags & PQB_REGROUP))
            return false;
        is_of_use = true;
    }
    return is_of_use;
}

static void seal_shared(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    pqb_batch *const shared = &connection->shared;

    shared->flags = may_regroup(send) ? PQB_MERGE | PQB_REGROUP : PQB_MERGE;
    pqb_batch_clear(shared);
    add_limits(connection, shared, true);
    for (size_t n = 0; n < send->count; n++) {
        if (send->members[n].sharing != PQBI_SHARES_TRANSACTION)
            continue;
        send->members[n].first = shared->count;
        pqbi_copy_statements(shared, send->members[n].batch);
    }
    seal(connection, shared, PQBI_SEQUEL_NONE);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t kind_of(const pqb_batch *batch)
{
    const pqbi_form *const form = pqbi_form_of(batch, 0);
    return form->hash + (uint64_t)form->result_format;
}

/* Callers who wait at the same time have no order, so in a shared transaction like batches stand
 * together. */
static int compare_members(const void *left, const void *right)
{
    const pqbi_send_member *const a = left;
    const pqbi_send_member *const b = right;
    int order = compare_numbers(b->sharing, a->sharing);

    if (order == 0 && a->sharing == PQBI_SHARES_TRANSACTION)
        order = compare_numbers(kind_of(a->batch), kind_of(b->batch));
    return order != 0 ? order : compare_numbers(a->sequence, b->sequence);
}

void pqbi_launch(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;

    if (send->has_shared)
        qsort(send->members, send->count, sizeof *send->members, compare_members);
    if (send->sets_limits) {
        pqb_batch_clear(&connection->own);
        add_limits(connection, &connection->own, false);
        seal(connection, &connection->own, PQBI_SEQUEL_ANY);
    }
    for (size_t n = 0; n < send->count && send->members[n].sharing == PQBI_SHARES_SEND; n++)
        seal_member(connection, &send->members[n]);
    if (pqbi_send_tidies_session(send))
        seal_lifting(connection, send->lifts_limits, send->forgets_sequences, 0);
    if (send->members[0].sharing == PQBI_ALONE)
        seal_member(connection, &send->members[0]);
    if (send->has_shared)
        seal_shared(connection);
    if (pqb_in_flight(connection->conn) > 0)
        pqbi_pipeline_turn(&connection->conn->pipeline, false);
}

void pqbi_forward_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    const pqbi_connection *const connection = data;
    const pqb_pool *const pool = connection->pool;
    const pqbi_pool_send *const send = &connection->send;

    if (batch->in_pool && (event == PQB_TRACE_SENT || event == PQB_TRACE_RESULT))
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    for (size_t n = 0; batch == &connection->shared && event == PQB_TRACE_SENT && n < send->count;
         n++)
        if (send->members[n].sharing == PQBI_SHARES_TRANSACTION)
            pool->trace(pool->trace_data, event, send->members[n].batch, i, time_ns);
}

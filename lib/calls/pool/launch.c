/*
 * Puts a send on the wire. core/terms.h shows how a prelude and a reset go around a batch.
 *
 *     harmless batches:  the limits and guards that are due; each batch, Sync; and then
 *                        copies of all the statements that share a transaction, Sync
 *     any other batch:   no limits, and no sequence's last value; the batch; the reset, Sync
 */
#include "calls/pool/pool.h"

#include <stdlib.h>

static bool shares(const pqbi_send_member *member)
{
    return member->sharing.level == PQBI_SHARES_TRANSACTION;
}

/* Where a pooler may hand the session to another client, only a transaction can have limits. */
static bool has_local_limits(const pqbi_pool_send *send)
{
    return !send->route.overlaps_batches;
}

static void prepare_limits(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const pqbi_limits present = connection->session.limits;
    const pqbi_limits wanted = has_local_limits(send) ? (pqbi_limits){0} : send->limits;

    send->sets_limits = present.lock_ms != wanted.lock_ms || present.time_ms != wanted.time_ms;
    if (send->sets_limits)
        pqbi_add_to_prelude(connection, pqbi_set_limits(&connection->session, wanted),
                            PQBI_STEP_PREPARED);
}

static void prepare_for_harmless(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    pqbi_add_guards(connection);
    if (send->draws && send->route.may_change_server) {
        send->asides.reset = &pqbi_forget_sequences;
        send->asides.reset_count = 1;
    } else {
        connection->session.has_drawn |= send->draws;
    }
}

static void prepare_for_other(pqbi_connection *connection)
{
    pqbi_pool_session *const session = &connection->session;
    pqbi_pool_send *const send = &connection->send;

    if (session->has_drawn || send->route.may_change_server)
        pqbi_add_to_prelude(connection, pqbi_forget_sequences, PQBI_STEP_ONCE);
    send->asides.reset = session->reset.reset;
    send->asides.reset_count = session->reset.reset_count;
    pqbi_note_reset(session);
}

/* Statements of different callers may always change places, but one caller's only if it says so. */
static bool may_regroup(const pqbi_pool_send *send)
{
    bool is_of_use = false;

    for (size_t n = 0; n < send->count; n++) {
        const pqb_batch *const batch = send->members[n].batch;
        if (!shares(&send->members[n]) || batch->count == 1)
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
    pqb_batch *const shared = &connection->own;

    shared->flags = may_regroup(send) ? PQB_MERGE | PQB_REGROUP : PQB_MERGE;
    pqb_batch_clear(shared);
    if (has_local_limits(send)) {
        const pqbi_limits limits = pqbi_limits_in_force(&connection->session, send->limits);
        pqb_add(shared, pqbi_local_limits_sql, pqb_int(limits.lock_ms), pqb_int(limits.time_ms));
    }
    for (size_t n = 0; n < send->count; n++) {
        if (!shares(&send->members[n]))
            continue;
        send->members[n].first = shared->count;
        pqbi_copy_statements(shared, send->members[n].batch);
    }
    pqbi_queue_in_send(connection, shared);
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
    int order = compare_numbers(b->sharing.level, a->sharing.level);

    if (order == 0 && shares(a))
        order = compare_numbers(kind_of(a->batch), kind_of(b->batch));
    return order != 0 ? order : compare_numbers(a->sequence, b->sequence);
}

void pqbi_launch(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;

    prepare_limits(connection);
    if (send->asked != NULL) {
        pqbi_start_asking(connection);
        return;
    }
    if (send->members[0].sharing.level == PQBI_UNDER_RESET)
        prepare_for_other(connection);
    else
        prepare_for_harmless(connection);

    if (send->has_shared)
        qsort(send->members, send->count, sizeof *send->members, compare_members);
    for (size_t n = 0; n < send->count && !shares(&send->members[n]); n++)
        pqbi_queue_in_send(connection, send->members[n].batch);
    if (send->has_shared)
        seal_shared(connection);
    pqbi_send_queued(connection->conn);
}

void pqbi_forward_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    const pqbi_connection *const connection = data;
    const pqb_pool *const pool = connection->pool;
    const pqbi_pool_send *const send = &connection->send;

    if (batch->is_handed_over && (event == PQB_TRACE_SENT || event == PQB_TRACE_RESULT))
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    for (size_t n = 0; batch == &connection->own && send->has_shared && event == PQB_TRACE_SENT &&
                       n < send->count;
         n++)
        if (shares(&send->members[n]))
            pool->trace(pool->trace_data, event, send->members[n].batch, i, time_ns);
}

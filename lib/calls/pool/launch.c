/*
 * Puts a send on the wire. core/terms.h shows how a prelude and a reset go around a batch.
 *
 *     harmless batches:  the limits and guards that are due; each batch, Sync; and then
 *                        copies of all the statements that share a transaction, Sync
 *     other batches:     no limits, and no sequence's last value; the first batch; the reset, Sync
 *
 * An error skips the rest of a batch's segment. So where another batch follows, the reset is the
 * prelude of that one, which does not run without it.
 */
#include "calls/pool/pool.h"

static void prepare_limits(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const pqbi_limits present = connection->session.limits;
    /* Where a pooler may hand the session to another client, only a transaction can have limits. */
    const pqbi_limits wanted = send->route.overlaps_batches ? send->limits : (pqbi_limits){0};

    send->sets_limits = present.lock_ms != wanted.lock_ms || present.time_ms != wanted.time_ms;
    if (send->sets_limits)
        pqbi_add_to_prelude(connection, pqbi_set_limits(&connection->session, wanted),
                            PQBI_STEP_PREPARED);
}

/* Its COMMIT would end the block that a failed prelude has left, so the next needs that too. */
static bool may_end_block(const pqbi_pool_send *send, const pqbi_send_member *member)
{
    const pqb_batch *const batch = member->batch;

    return (batch->flags & PQBI_MODE_FLAGS) || member->request->tenant.statements > 0 ||
           (send->route.needs_block && (batch->count > 1 || batch->expectations > 0 ||
                                        (pqbi_form_of(batch, 0)->what.access & PQBI_SQL_WRITES)));
}

static void queue_harmless(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const size_t unguarded = send->asides.prelude_count;
    const pqbi_asides *asides = &send->asides;

    pqbi_add_guards(connection);
    if (send->draws && send->route.may_change_server) {
        send->asides.reset = &pqbi_forget_sequences;
        send->asides.reset_count = 1;
    } else {
        connection->session.has_drawn |= send->draws;
    }
    if (send->has_shared)
        pqbi_fill_shared(connection);

    send->opener = pqbi_shares(send->members) ? &connection->own : send->members[0].batch;
    for (size_t n = 0; n < send->count && !pqbi_shares(&send->members[n]); n++) {
        pqbi_queue_in_send(connection, send->members[n].batch, asides);
        asides = send->asides.prelude_count > unguarded && may_end_block(send, &send->members[n])
                     ? &send->asides
                     : NULL;
    }
    if (!send->has_shared)
        return;
    send->last_asides =
        asides != NULL ? *asides
                       : (pqbi_asides){.prelude = connection->prelude + send->asides.prelude_count};
    send->last_asides.check_count = send->check_count;
    send->last_asides.role = send->tenant.role;
    pqbi_queue_in_send(connection, &connection->own, &send->last_asides);
}

/* Only the last batch could go again if a prepared statement were stale. */
static void queue_under_resets(pqbi_connection *connection)
{
    pqbi_pool_session *const session = &connection->session;
    pqbi_pool_send *const send = &connection->send;

    if (session->has_drawn || send->route.may_change_server || !send->is_lone)
        pqbi_add_to_prelude(connection, pqbi_forget_sequences, PQBI_STEP_ONCE);
    pqbi_note_reset(session);
    send->opener = send->members[0].batch;
    send->asides.parses_afresh = true;

    const pqbi_asides *asides = &send->asides;
    for (size_t n = 0; n + 1 < send->count; n++) {
        pqbi_queue_in_send(connection, send->members[n].batch, asides);
        asides = &session->reset_as_prelude;
    }
    send->last_asides = session->reset;
    send->last_asides.prelude = asides->prelude;
    send->last_asides.prelude_count = asides->prelude_count;
    pqbi_queue_in_send(connection, send->members[send->count - 1].batch, &send->last_asides);
}

void pqbi_launch(pqbi_connection *connection)
{
    prepare_limits(connection);
    if (connection->send.asked != NULL) {
        pqbi_start_asking(connection);
        return;
    }
    if (connection->send.has_resets)
        queue_under_resets(connection);
    else
        queue_harmless(connection);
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
        if (pqbi_shares(&send->members[n]))
            pool->trace(pool->trace_data, event, send->members[n].batch, i, time_ns);
}

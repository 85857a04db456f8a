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

/* The pool collects it, so it stays off the connection's list of finished batches. */
static void queue(pqbi_connection *connection, pqb_batch *batch, const pqbi_asides *asides)
{
    pqbi_pool_send *const send = &connection->send;
    const bool is_own = batch == &connection->own;

    (void)pqbi_queue(
        connection->conn, batch,
        (pqbi_terms){.sequel = send->is_lone || is_own ? PQBI_SEQUEL_NONE : PQBI_SEQUEL_ANY,
                     .takes_misses = is_own,
                     .deadline = send->deadline,
                     .asides = asides});
}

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
static bool may_end_block(const pqbi_pool_send *send, const pqbi_pool_request *member)
{
    const pqb_batch *const batch = member->batch;

    return (batch->flags & PQBI_MODE_FLAGS) || member->tenant.statements > 0 ||
           (send->route.needs_block && (batch->count > 1 || batch->expectations > 0 ||
                                        (pqbi_form_of(batch, 0)->what.access & PQBI_SQL_WRITES)));
}

static void queue_harmless(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const size_t unguarded = send->asides.prelude_count;
    const pqbi_asides *asides = &send->asides;

    (void)pqbi_add_guards(connection, false);
    /* The checks are the steps behind the prelude. */
    send->check_count = send->has_shared && !send->is_trial ? pqbi_add_guards(connection, true) : 0;
    send->asides.prelude_count -= send->check_count;
    if (send->draws && send->route.may_change_server) {
        send->asides.reset = &pqbi_forget_sequences;
        send->asides.reset_count = 1;
    } else {
        connection->session.has_drawn |= send->draws;
    }
    if (send->has_shared)
        pqbi_fill_shared(connection);

    for (size_t n = 0; n < send->count && !pqbi_shares(connection->members[n]); n++) {
        queue(connection, connection->members[n]->batch, asides);
        asides =
            send->asides.prelude_count > unguarded && may_end_block(send, connection->members[n])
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
    queue(connection, &connection->own, &send->last_asides);
}

/* Only the last batch could go again if a prepared statement were stale. */
static void queue_under_resets(pqbi_connection *connection)
{
    pqbi_pool_session *const session = &connection->session;
    pqbi_pool_send *const send = &connection->send;

    if (session->has_drawn || send->route.may_change_server || !send->is_lone)
        pqbi_add_to_prelude(connection, pqbi_forget_sequences.request, PQBI_STEP_ONCE);
    pqbi_note_reset(session);
    send->asides.parses_afresh = true;

    const pqbi_asides *asides = &send->asides;
    for (size_t n = 0; n + 1 < send->count; n++) {
        queue(connection, connection->members[n]->batch, asides);
        asides = &session->reset_as_prelude;
    }
    send->last_asides = session->reset;
    send->last_asides.prelude = asides->prelude;
    send->last_asides.prelude_count = asides->prelude_count;
    queue(connection, connection->members[send->count - 1]->batch, &send->last_asides);
}

void pqbi_launch(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    if (send->is_left) {
        send->is_left = false;
    } else if (send->clears_until != 0) {
        send->last_asides = pqbi_clear_session(&connection->session, send->pings);
        if (send->last_asides.reset_count > 0)
            pqbi_queue_rollback(connection->conn, &send->last_asides, 0);
    } else {
        prepare_limits(connection);
        if (send->asked != NULL)
            pqbi_queue_questions(connection);
        else if (send->has_resets)
            queue_under_resets(connection);
        else
            queue_harmless(connection);
    }
    pqbi_send_queued(connection->conn);
}

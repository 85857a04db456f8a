/* What goes to the server along with a send's first batch. */
#include "calls/pool/pool.h"

const pqbi_prelude_step *pqbi_add_to_prelude(pqbi_connection *connection, pqbi_request request,
                                             pqbi_step_kind kind)
{
    pqbi_asides *const asides = &connection->send.asides;

    asides->prelude = connection->prelude;
    asides->prelude[asides->prelude_count] = (pqbi_prelude_step){.request = request, .kind = kind};
    return &asides->prelude[asides->prelude_count++];
}

const pqbi_prelude_step *pqbi_add_check(pqbi_connection *connection, pqbi_request request,
                                        uint64_t form)
{
    pqbi_pool_send *const send = &connection->send;
    pqbi_prelude_step *const step =
        &connection->prelude[send->asides.prelude_count + send->check_count++];

    *step = (pqbi_prelude_step){.request = request, .kind = PQBI_STEP_PREPARED, .form = form};
    return step;
}

void pqbi_clear_prelude(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->asides.prelude_count + send->check_count; n++)
        PQclear(connection->prelude[n].answer);
    send->asides.prelude_count = send->check_count = 0;
    send->has_opened = false;
}

/* The checks are for the shared transaction alone. */
static const pqbi_asides *with_checks(pqbi_connection *connection, const pqbi_asides *asides)
{
    pqbi_pool_send *const send = &connection->send;

    send->shared_asides = asides != NULL ? *asides : (pqbi_asides){0};
    send->shared_asides.prelude =
        connection->prelude + send->asides.prelude_count - send->shared_asides.prelude_count;
    send->shared_asides.check_count = send->check_count;
    return &send->shared_asides;
}

/* Its COMMIT would end the block that a failed guard has left, so the next needs the guards too. */
static bool may_end_block(const pqbi_pool_send *send, const pqb_batch *batch)
{
    return (batch->flags & PQBI_MODE_FLAGS) ||
           (send->route.needs_block && (batch->count > 1 || batch->expectations > 0 ||
                                        (pqbi_form_of(batch, 0)->what.access & PQBI_SQL_WRITES)));
}

/* The pool collects it, so it stays off the connection's list of finished batches. */
void pqbi_queue_in_send(pqbi_connection *connection, pqb_batch *batch)
{
    pqbi_pool_send *const send = &connection->send;
    const bool is_last = send->is_lone || batch == &connection->own;
    pqbi_terms terms = {.sequel = is_last ? PQBI_SEQUEL_NONE : PQBI_SEQUEL_ANY,
                        .deadline = send->deadline};

    if (!send->has_opened && send->asides.prelude_count + send->asides.reset_count > 0) {
        terms.asides = &send->asides;
        send->opener = send->opener != NULL ? send->opener : batch;
    }
    if (batch == &connection->own && send->check_count > 0)
        terms.asides = with_checks(connection, terms.asides);
    send->has_opened = send->guard_count == send->check_count || !may_end_block(send, batch);
    (void)pqbi_queue(connection->conn, batch, terms);
}

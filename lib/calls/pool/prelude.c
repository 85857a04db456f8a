/* What goes to the server along with a send's first batch. */
#include "calls/pool/pool.h"

const pqbi_prelude_step *pqbi_add_to_prelude(pqbi_connection *connection, pqbi_request request,
                                             pqbi_step_kind kind)
{
    pqbi_asides *const asides = &connection->send.asides;

    asides->prelude = connection->prelude;
    asides->prelude[asides->prelude_count] = (pqbi_prelude_step){request, kind, NULL};
    return &asides->prelude[asides->prelude_count++];
}

void pqbi_clear_prelude(pqbi_connection *connection)
{
    pqbi_asides *const asides = &connection->send.asides;

    while (asides->prelude_count > 0)
        PQclear(asides->prelude[--asides->prelude_count].answer);
    connection->send.has_opened = false;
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
    send->has_opened = send->guard_count == 0 || !may_end_block(send, batch);
    (void)pqbi_queue(connection->conn, batch, terms);
}

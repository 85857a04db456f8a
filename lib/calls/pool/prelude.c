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

/* Its answer has the schemas that are searched, before and after. */
const pqbi_prelude_step *pqbi_add_role_to_prelude(pqbi_connection *connection)
{
    static const Oid inferred = 0;

    connection->role = connection->send.tenant.role;
    connection->role_length = (int)strlen(connection->role);
    if (connection->role_length == 0)
        return NULL;
    return pqbi_add_to_prelude(
        connection,
        (pqbi_request){.sql = "SELECT pg_catalog.current_schemas(false), pg_catalog.set_config("
                              "'role', $1, true), pg_catalog.current_schemas(false) FOR UPDATE",
                       .count = 1,
                       .types = &inferred,
                       .values = &connection->role,
                       .lengths = &connection->role_length},
        PQBI_STEP_PREPARED);
}

void pqbi_clear_prelude(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->asides.prelude_count + send->check_count; n++)
        PQclear(connection->prelude[n].answer);
    send->asides.prelude_count = send->check_count = 0;
}

/* The pool collects it, so it stays off the connection's list of finished batches. */
void pqbi_queue_in_send(pqbi_connection *connection, pqb_batch *batch, const pqbi_asides *asides)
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

/* The commands that go in front of a send's first batch. */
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
    if (*connection->role == '\0')
        return NULL;
    return pqbi_add_to_prelude(
        connection,
        (pqbi_request){.sql = "SELECT pg_catalog.current_schemas(false), pg_catalog.set_config("
                              "'role', $1, true), pg_catalog.current_schemas(false) FOR UPDATE",
                       .count = 1,
                       .types = &inferred,
                       .values = &connection->role},
        PQBI_STEP_PREPARED);
}

void pqbi_clear_prelude(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->asides.prelude_count + send->check_count; n++)
        PQclear(connection->prelude[n].answer);
    send->asides.prelude_count = send->check_count = 0;
}

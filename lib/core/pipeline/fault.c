/* Records why the connection must be given up. The first reason counts. */
#include "core/pipeline/internal.h"

static void record(pqbi_pipeline *pipeline, pqbi_fault fault)
{
    if (pqbi_has_fault(pipeline))
        PQclear(fault.result);
    else
        pipeline->fault = fault;
}

void pqbi_fault_in_memory(pqbi_pipeline *pipeline)
{
    record(pipeline, (pqbi_fault){.kind = PQBI_FAULT_MEMORY});
}

void pqbi_fault_in_link(pqbi_pipeline *pipeline)
{
    record(pipeline, (pqbi_fault){.kind = PQBI_FAULT_LINK});
}

void pqbi_fault_in_reply(pqbi_pipeline *pipeline, PGresult *result)
{
    record(pipeline, (pqbi_fault){.kind = PQBI_FAULT_REPLY, .result = result});
}

void pqbi_fault_give_up(pqbi_pipeline *pipeline, const char *why)
{
    record(pipeline, (pqbi_fault){.kind = PQBI_FAULT_GIVEN_UP, .why = why});
}

/*
 * Only an ERROR from the server itself proves that the transaction is undone and that the session
 * goes on. libpq makes errors up when it runs out of memory, and so does a pooler that has lost
 * its server, while that server may be committing.
 */
bool pqbi_check_error(pqbi_pipeline *pipeline, PGresult *error)
{
    const char *const severity = PQresultErrorField(error, PG_DIAG_SEVERITY_NONLOCALIZED);
    const bool from_server = PQresultErrorField(error, PG_DIAG_SOURCE_FUNCTION) != NULL;

    if (severity != NULL && strcmp(severity, "ERROR") == 0 && pqbi_error_is(error, "") &&
        (from_server || !pqbi_error_is(error, "08")))
        return true;
    pqbi_fault_in_reply(pipeline, error);
    return false;
}

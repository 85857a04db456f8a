/* Records why the connection must be given up. The first reason counts. */
#include "core/pipeline/internal.h"

void pqbi_fault(pqb_conn *conn, pqbi_fault_kind kind, PGresult *result)
{
    if (pqbi_has_fault(conn)) {
        PQclear(result);
        return;
    }
    conn->fault = kind;
    conn->fault_result = result;
}

/*
 * Only an ERROR from the server itself proves that the transaction is undone and that the session
 * goes on. libpq makes errors up when it runs out of memory, and so does a pooler that has lost
 * its server, while that server may be committing.
 */
bool pqbi_check_error(pqb_conn *conn, PGresult *error)
{
    const char *const severity = PQresultErrorField(error, PG_DIAG_SEVERITY_NONLOCALIZED);
    const bool from_server = PQresultErrorField(error, PG_DIAG_SOURCE_FUNCTION) != NULL;

    if (severity != NULL && strcmp(severity, "ERROR") == 0 && pqbi_error_is(error, "") &&
        (from_server || !pqbi_error_is(error, "08")))
        return true;
    pqbi_fault(conn, PQBI_FAULT_REPLY, error);
    return false;
}

/* The answers that references and carrying need, and the results of rewritten statements. */
#include "base/codec/number.h"
#include "core/pipeline/internal.h"

void pqbi_read_sources(pqbi_flight *flight, size_t i, PGresult *rows, size_t columns)
{
    pqbi_statement *const statement = &flight->batch->statements[i];

    if (rows != NULL)
        statement->rows.own = rows;
    if (!pqbi_sources_read(flight->batch, i, columns))
        pqbi_flight_stop(flight, PQB_E_MEMORY);
    if (rows != NULL)
        statement->rows.own = NULL;
}

void pqbi_answer_text(pqbi_flight *flight, unsigned source, const PGresult *result)
{
    pqb_batch *const batch = flight->batch;

    if (PQntuples(result) != 1 || PQnfields(result) != 1)
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, NULL);
    else if (!pqbi_source_set_text(batch, &batch->references.sources[source],
                                   PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)))
        pqbi_flight_stop(flight, PQB_E_MEMORY);
}

void pqbi_answer_learning(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result)
{
    pqbi_session *const session = flight->conn->session;
    pqbi_carrier *const carrier =
        purpose->number == session->carriers.generation
            ? pqbi_carrier_find(&session->records,
                                pqbi_written_at(flight->batch, purpose->position))
            : NULL;

    if (purpose->role == PQBI_FOR_PARAMETERS) {
        if (carrier != NULL)
            pqbi_carrier_described(carrier, result);
    } else if (PQntuples(result) != 1 || PQnfields(result) != 1) {
        pqbi_route_note_citus(&session->route);
    } else if (carrier != NULL) {
        carrier->has_key = *PQgetvalue(result, 0, 0) == 't';
        carrier->is_known = true;
    }
}

void pqbi_note_carried(pqbi_flight *flight, size_t i)
{
    pqbi_carrier *const carrier =
        pqbi_carrier_find(&flight->conn->session->records, pqbi_written_of(flight->batch, i));
    if (carrier != NULL)
        pqbi_carrier_succeeded(carrier, flight->batch->statements[i].carries >> PQBI_VARIANT_SHIFT);
}

/* The caller sees all the columns but ours, under the statement's own command tag. */
static void keep_without_last_column(pqbi_flight *flight, pqbi_statement *statement,
                                     PGresult *result)
{
    pqb_batch *const batch = flight->batch;

    if (pqbi_batch_share_rows(batch, result, PQnfields(result) - 1, NULL) == NULL) {
        flight->rows_lost = true;
        pqbi_flight_stop(flight, PQB_E_MEMORY);
        return;
    }
    batch->shared_rows->same_tag = true;
    statement->rows.shared = batch->shared_rows;
    statement->first_row = 0;
    statement->marks |= PQBI_ROWS_SHARED;
}

/* The count is the one that the server checks, so the two cannot disagree about a miss. */
void pqbi_answer_carried(pqbi_flight *flight, size_t i, PGresult *result)
{
    pqbi_statement *const statement = &flight->batch->statements[i];

    if (PQnfields(result) == 0 ||
        ((statement->carries & PQBI_RETURNS_COUNT) &&
         (PQntuples(result) != 1 ||
          pqbi_read_decimal(PQgetvalue(result, 0, 0), 0, &statement->affected) != PQB_OK))) {
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, result);
        return;
    }
    if (statement->carries & PQBI_RETURNS_COUNT) {
        PQclear(result);
        return;
    }

    statement->affected = PQntuples(result);
    pqbi_read_sources(flight, i, result, (size_t)PQnfields(result) - 1);
    if (flight->batch->flags & PQB_DISCARD_ROWS)
        PQclear(result);
    else
        keep_without_last_column(flight, statement, result);
}

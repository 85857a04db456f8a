/* What became of a finished batch's statements. */
#include "batch/batch.h"

pqb_outcome pqb_outcome_of(const pqb_batch *batch, size_t i)
{
    if (i >= pqb_batch_size(batch) || batch->state != PQBI_FINISHED)
        return PQB_PENDING;
    return (pqb_outcome)batch->statements[i].outcome;
}

pqb_outcome pqb_batch_outcome(const pqb_batch *batch)
{
    return batch != NULL ? batch->outcome : PQB_SKIPPED;
}

const char *pqb_outcome_name(pqb_outcome outcome)
{
    switch (outcome) {
    case PQB_PENDING:
        return "pending";
    case PQB_COMMITTED:
        return "committed";
    case PQB_UNCOMMITTED:
        return "uncommitted";
    case PQB_FAILED:
        return "failed";
    case PQB_ROLLED_BACK:
        return "rolled back";
    case PQB_SKIPPED:
        return "skipped";
    case PQB_UNKNOWN:
        return "unknown";
    }
    return "not an outcome";
}

int64_t pqb_affected(const pqb_batch *batch, size_t i)
{
    return i < pqb_batch_size(batch) ? batch->statements[i].affected : -1;
}

bool pqb_nothing_kept(const pqb_batch *batch)
{
    if (batch == NULL)
        return true;
    if (batch->state != PQBI_FINISHED || batch->partly_kept)
        return false;

    for (size_t i = 0; i < batch->count; i++) {
        const pqb_outcome outcome = (pqb_outcome)batch->statements[i].outcome;
        if (outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED || outcome == PQB_UNKNOWN)
            return false;
    }
    return true;
}

const PGresult *pqbi_batch_xact_info(const pqb_batch *batch)
{
    return batch->state == PQBI_FINISHED && batch->outcome == PQB_UNKNOWN ? batch->xact_info : NULL;
}

void pqbi_batch_settle(pqb_batch *batch, pqb_outcome outcome)
{
    if (outcome == PQB_UNKNOWN)
        return;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome == PQB_UNKNOWN)
            batch->statements[i].outcome = (uint8_t)outcome;
    if (batch->outcome == PQB_UNKNOWN)
        batch->outcome = outcome;
    PQclear(batch->xact_info);
    batch->xact_info = NULL;
}

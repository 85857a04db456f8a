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
    static const char names[][sizeof "uncommitted"] = {
        [PQB_PENDING] = "pending",         [PQB_COMMITTED] = "committed",
        [PQB_UNCOMMITTED] = "uncommitted", [PQB_FAILED] = "failed",
        [PQB_ROLLED_BACK] = "rolled back", [PQB_SKIPPED] = "skipped",
        [PQB_UNKNOWN] = "unknown"};
    return (size_t)outcome < sizeof names / sizeof *names ? names[outcome] : "not an outcome";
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

void pqbi_batch_settle(pqb_batch *batch, pqb_outcome outcome)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome == PQB_UNKNOWN)
            batch->statements[i].outcome = (uint8_t)outcome;
    if (batch->outcome == PQB_UNKNOWN)
        batch->outcome = outcome;
    PQclear(batch->xact_info);
    batch->xact_info = NULL;
}

/*
 * How far independent statements keep merging when their chunks fail, for a bad row or a lock.
 *
 * A failed chunk is quartered until the cause is found, which takes round trips. So each failure
 * adds to a penalty of the session's, which bounds them however many statements are bad.
 */
#include "core/plan/internal.h"

enum { SMALLEST_CHUNK = 8 };

/* As if it will succeed; pqbi_note_failed_chunk takes this back. */
void pqbi_note_sent_chunk(pqbi_plan *plan)
{
    const size_t most = (size_t)plan->option[PQB_OPT_MERGE_CHUNK];
    size_t *const limit = &plan->merging.chunk_limit;

    *limit = *limit < most / 2 ? *limit * 2 : most;
}

void pqbi_note_failed_chunk(pqbi_plan *plan, pqbi_position first, size_t count)
{
    const pqbi_position end = pqbi_fate_end(&plan->batch->order, first, plan->batch->count);

    pqbi_penalise(&plan->session->failed_chunks, PQBI_RESEND_COST, PQBI_RESEND_TOLERANCE);
    /* A group fails whole, so smaller chunks of it would come no closer to the cause. */
    if (count > 1 && first + count <= end && plan->next < end) {
        pqbi_go_singly(plan, end, PQBI_WHY_FELL_BACK);
        return;
    }
    plan->merging.chunk_limit = count / 4 > SMALLEST_CHUNK ? count / 4 : SMALLEST_CHUNK;
    if (count <= SMALLEST_CHUNK)
        pqbi_go_singly(plan, plan->next + SMALLEST_CHUNK, PQBI_WHY_FELL_BACK);
}

void pqbi_repay_failures(pqbi_plan *plan)
{
    pqbi_penalty *const penalty = &plan->session->failed_chunks;
    pqbi_merging *const merging = &plan->merging;
    const size_t done = plan->next > merging->repaid_end ? plan->next - merging->repaid_end : 0;

    merging->repaid_end += done;
    pqbi_forgive(penalty, done);
    if (penalty->pauses && merging->single_end <= plan->next)
        pqbi_go_singly(plan, plan->next + penalty->statements, PQBI_WHY_BACKING_OFF);
}

/*
 * Nothing is sent behind a chunk until it is answered, where unmerged statements never wait. A
 * chunk that only the limit has cut is not charged: the caller chose that, or a failure has paid
 * for it.
 */
bool pqbi_pay_for_wait(pqbi_plan *plan, size_t count)
{
    pqbi_merging *const merging = &plan->merging;
    const pqbi_position end = plan->next + count;
    size_t rows = 0;

    for (pqbi_position at = plan->next; at < end; at++)
        rows += pqbi_statement_at(plan->batch, at)->row_count;
    if (rows >= PQBI_STATEMENTS_PER_WAIT || count >= merging->chunk_limit / 2 ||
        end == plan->batch->count)
        return true;
    if (merging->short_chunks >= PQBI_FREE_WAITS + end / PQBI_STATEMENTS_PER_WAIT)
        return false;
    merging->short_chunks++;
    return true;
}

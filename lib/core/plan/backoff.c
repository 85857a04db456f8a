/*
 * How far independent statements keep merging when their chunks fail, for a bad row or a lock.
 *
 * A failed chunk is quartered until the cause is found, which takes round trips. So each failure
 * adds to a debt of the session's, and each statement that is done with takes one away. At the
 * most debt, merging pauses until all is repaid. The failures are then bounded by the number of
 * statements, however many of those are bad.
 */
#include "core/plan/internal.h"

enum { SMALLEST_CHUNK = 8, DEBT_OF_A_FAILURE = 500, MOST_DEBT = 16 * DEBT_OF_A_FAILURE };
enum { FREE_WAITS = 8, STATEMENTS_PER_WAIT = 500 };

/* As if it will succeed; pqbi_note_failed_chunk takes this back. */
void pqbi_note_sent_chunk(pqbi_plan *plan)
{
    const size_t most = (size_t)plan->planner->settings->option[PQB_OPT_MERGE_CHUNK];
    size_t *const limit = &plan->merging.chunk_limit;

    *limit = *limit < most / 2 ? *limit * 2 : most;
}

void pqbi_note_failed_chunk(pqbi_plan *plan, size_t count)
{
    pqbi_chunk_debt *const debt = &plan->planner->session->chunk_debt;
    pqbi_merging *const merging = &plan->merging;

    debt->statements += DEBT_OF_A_FAILURE;
    debt->pauses |= debt->statements >= MOST_DEBT;
    merging->chunk_limit = count / 4 > SMALLEST_CHUNK ? count / 4 : SMALLEST_CHUNK;
    if (count <= SMALLEST_CHUNK)
        pqbi_go_singly(plan, plan->next + SMALLEST_CHUNK, PQBI_WHY_FELL_BACK);
}

void pqbi_repay_failures(pqbi_plan *plan)
{
    pqbi_chunk_debt *const debt = &plan->planner->session->chunk_debt;
    pqbi_merging *const merging = &plan->merging;
    const size_t done = plan->next > merging->repaid_end ? plan->next - merging->repaid_end : 0;

    merging->repaid_end += done;
    debt->statements -= done < debt->statements ? done : debt->statements;
    debt->pauses &= debt->statements > 0;
    if (debt->pauses && merging->single_end <= plan->next)
        pqbi_go_singly(plan, plan->next + debt->statements, PQBI_WHY_BACKING_OFF);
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

    if (count >= STATEMENTS_PER_WAIT || count >= merging->chunk_limit / 2 ||
        end == plan->batch->count)
        return true;
    if (merging->short_chunks >= FREE_WAITS + end / STATEMENTS_PER_WAIT)
        return false;
    merging->short_chunks++;
    return true;
}

/* What merging asks the server: its clock (merge/limits.h, merge/timing.h), and the catalog. */
#include "core/plan/internal.h"

void pqbi_send_clock(pqbi_plan *plan, const char *sql, pqbi_purpose whom)
{
    whom.role = PQBI_FOR_CLOCK;
    pqbi_send_query(plan, (pqbi_request){.sql = sql, .result_format = 1}, whom);
}

/*
 * The server plans a statement for its values five times before it settles down, so the first few
 * are left out. So is the last, which the second reading goes in front of.
 */
void pqbi_plan_sample(pqbi_plan *plan, pqbi_candidate *candidate, size_t count)
{
    enum { WARM_UP = 8, MOST_TIMED = 1000 };
    const size_t skipped = count / 3 < WARM_UP ? count / 3 : WARM_UP;
    const size_t timed = count - skipped - 1 < MOST_TIMED ? count - skipped - 1 : MOST_TIMED;

    plan->merging.sample = (pqbi_sample){candidate, plan->next + skipped, timed, false};
}

void pqbi_time_sample(pqbi_plan *plan)
{
    pqbi_sample *const sample = &plan->merging.sample;
    pqbi_purpose whom =
        pqbi_for_next(plan, PQBI_FOR_CLOCK, sample->has_begun ? (unsigned)sample->count : 0);

    whom.candidate = sample->candidate;
    if (sample->clock_at > plan->next)
        return;
    /* After a failure the rest of a group is passed over, and the reading with it. */
    if (sample->clock_at == plan->next)
        pqbi_send_clock(plan, pqbi_bare_clock_sql, whom);
    if (sample->clock_at < plan->next || sample->has_begun) {
        *sample = (pqbi_sample){0};
        return;
    }
    sample->has_begun = true;
    sample->clock_at += sample->count;
}

void pqbi_send_questions(pqbi_plan *plan, pqbi_candidate *candidate)
{
    pqbi_purpose attempt = pqbi_for_next(plan, PQBI_FOR_QUESTION, 0);
    attempt.merged = true;
    pqbi_purpose purpose = attempt;
    pqbi_request request = {0};
    bool describe = false;

    /* A question may take longer than the statements, and so run into their timeout. */
    purpose.candidate = candidate;
    pqbi_send_clock(plan, pqbi_clock_sql, purpose);
    if (plan->session->route.wants_probe)
        pqbi_send_probe(plan, attempt);
    for (purpose.number = pqbi_candidate_first_question(&plan->session->merger, candidate);
         pqbi_candidate_question(candidate, purpose.number, &request, &describe);
         purpose.number++) {
        /* Most of a question's cost is its planning, and the next statement has the same ones. */
        if (describe)
            pqbi_send_described(plan, request, purpose);
        else
            pqbi_send_cached(plan, request, purpose, PQBI_REUSE_IF_SEEN);
    }
}

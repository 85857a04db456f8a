/* Puts the questions about statements that may merge. */
#include "core/plan/internal.h"

void pqbi_send_questions(pqbi_plan *plan, pqbi_candidate *candidate)
{
    const pqbi_purpose attempt = {
        .merged = true, .regrouped = pqbi_is_in_stretch(plan), .position = plan->next, .count = 1};
    pqbi_step step = {.name = "", .purpose = attempt};
    bool describe = false;

    /* A question may take longer than the statements, and so run into their timeout. */
    step.purpose.candidate = candidate;
    pqbi_send_clock(plan, pqbi_clock_sql, step.purpose);
    pqbi_probe_route_within(plan, attempt);
    for (unsigned n = pqbi_candidate_first_question(&plan->session->merger, candidate);
         pqbi_candidate_question(candidate, n, &step.request, &describe); n++) {
        if (describe) {
            step.action = PQBI_DO_PREPARE;
            step.purpose.role = PQBI_FOR_PREPARE;
            pqbi_send(plan, &step);
        }
        step.action = PQBI_DO_DESCRIBE;
        step.purpose.role = PQBI_FOR_QUESTION;
        step.purpose.entry = NULL;
        step.purpose.number = n;
        /* Most of a question's cost is its planning, and the next statement has the same ones. */
        if (describe)
            pqbi_send(plan, &step);
        else
            pqbi_send_prepared(plan, &step, NULL, PQBI_REUSE_IF_SEEN);
    }
}

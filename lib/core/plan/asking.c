/* Puts the questions about statements that may merge. */
#include "core/plan/internal.h"
#include "speed/merge/study.h"

/* Each costs the server milliseconds, which a batch that then fails has spent for nothing. */
enum { MOST_ASKED_AT_ONCE = 32 };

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
    for (unsigned n = pqbi_candidate_first_question(candidate);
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

/* Whether the statements after this one will find the same tables and names as those before it. */
static bool leaves_meaning(const pqbi_form *form)
{
    return form->what.kind == PQBI_SQL_PLAIN && !(form->what.traits & PQBI_SQL_CHANGES_MEANING);
}

static bool is_among(const pqbi_form *form, const pqbi_form *const *forms, size_t count)
{
    while (count > 0 && forms[count - 1] != form)
        count--;
    return count > 0;
}

void pqbi_ask_about_later_runs(pqbi_plan *plan, pqbi_offer offer)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_form *asked[MOST_ASKED_AT_ONCE] = {pqbi_form_at(batch, plan->next)};
    size_t count = 1;
    pqbi_position end = plan->merging.run_end;

    /* Each run is looked at once, or the time would be quadratic. */
    if (end <= plan->merging.asked_end || plan->changed_meaning)
        return;
    while (end < batch->count && count < MOST_ASKED_AT_ONCE) {
        const pqbi_form *const form = pqbi_form_at(batch, end);
        if (!leaves_meaning(form))
            break;
        for (offer.length = 0; end < batch->count && pqbi_form_at(batch, end) == form; end++)
            offer.length++;

        /* A question locks its table, so it must not pass what may be there to take a lock. */
        pqbi_candidate *const candidate = pqbi_is_too_short(offer)
                                              ? NULL
                                              : pqbi_candidate_for(&plan->planner->session->records,
                                                                   form, plan->planner->dialect);
        if (candidate == NULL || pqbi_candidate_obstacle(candidate) != PQBI_WHY_NONE ||
            !pqbi_candidate_may_merge(candidate))
            break;
        if (!is_among(form, asked, count) &&
            pqbi_merger_asks_early(&plan->planner->session->merger, candidate, offer)) {
            pqbi_send_questions(plan, candidate);
            asked[count++] = form;
        }
    }
    plan->merging.asked_end = end;
}

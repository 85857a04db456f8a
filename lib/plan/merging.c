/* Finds runs of like statements, and sends what lib/merge makes of them. */
#include "plan/moves.h"
#include "plan/route.h"

/* A load this large gains more from merging than others lose by its savepoints. */
enum { BULK_RUN = 1000 };

static pqbi_merge_move singly(pqbi_plan *plan, size_t end, pqbi_merge_reason why)
{
    plan->single_end = end;
    plan->single_reason = why;
    return (pqbi_merge_move){.choice = PQBI_MERGE_NOT};
}

static size_t run_length(pqbi_plan *plan)
{
    const pqb_batch *const batch = plan->batch;
    const uint32_t form = batch->statements[plan->next].form;

    if (plan->run_end <= plan->next) {
        plan->run_end = plan->next + 1;
        while (plan->run_end < batch->count && batch->statements[plan->run_end].form == form)
            plan->run_end++;
    }
    return plan->run_end - plan->next;
}

static pqbi_candidate *candidate_for(const pqbi_planner *planner, const pqbi_form *form)
{
    pqbi_session *const session = planner->session;
    if (session->merger == NULL)
        session->merger = pqbi_merger_new();
    if (session->merger == NULL)
        return NULL;
    return pqbi_merger_candidate(session->merger, form, planner->dialect);
}

pqbi_merge_move pqbi_choose_merge(pqbi_plan *plan)
{
    if (!plan->merging || plan->next < plan->single_end)
        return (pqbi_merge_move){.choice = PQBI_MERGE_NOT};

    const pqbi_session *const session = plan->planner->session;
    const pqbi_form *const form = pqbi_form_of(plan->batch, plan->next);
    const size_t length = run_length(plan);
    if (form->what.kind != PQBI_SQL_PLAIN)
        return singly(plan, plan->run_end, PQBI_WHY_NOT_PLAIN);
    if (length == 1)
        return singly(plan, plan->run_end, PQBI_WHY_ALONE);
    /* The server reports a new encoding or string syntax only with its next ReadyForQuery. */
    if ((form->what.traits & PQBI_SQL_CHANGES_MEANING) ||
        (plan->changed_meaning && pqbi_form_depends_on_dialect(form)))
        return singly(plan, plan->run_end, PQBI_WHY_SETTINGS);

    pqbi_merge_move move = {.choice = PQBI_MERGE_ASK,
                            .candidate = candidate_for(plan->planner, form)};
    pqbi_merge_reason why = PQBI_WHY_NO_MEMORY;
    const pqbi_verdict verdict = move.candidate != NULL
                                     ? pqbi_candidate_verdict(move.candidate, length, &why)
                                     : PQBI_VERDICT_SINGLE;
    if (verdict == PQBI_VERDICT_SINGLE)
        return singly(plan, plan->run_end, why);
    if (length < BULK_RUN && !pqbi_can_be_undone(plan))
        return singly(plan, plan->run_end, PQBI_WHY_SAVEPOINT_LIMIT);
    if (verdict == PQBI_VERDICT_ASK)
        return move;

    /* Chunks of even size leave no tail that is too short to merge. */
    const size_t chunks = (length + plan->chunk_limit - 1) / plan->chunk_limit;
    const size_t count = (length + chunks - 1) / chunks;
    pqbi_merger_build(session->merger, move.candidate, &plan->batch->statements[plan->next], count,
                      plan->merged_form == form, &move.chunk);
    if (move.chunk.request_count == 0)
        return singly(plan, plan->next + move.chunk.count, move.chunk.why);
    move.choice = PQBI_MERGE_CHUNK;
    return move;
}

static void send_questions(pqbi_plan *plan, pqbi_step *step)
{
    bool describe = false;

    pqbi_probe_route_within(plan, (pqbi_purpose){.merged = true, .index = plan->next, .count = 1});
    for (unsigned n = 0;
         pqbi_candidate_question(step->purpose.candidate, n, &step->request, &describe); n++) {
        if (describe) {
            step->action = PQBI_DO_PREPARE;
            step->purpose.role = PQBI_FOR_PREPARE;
            pqbi_send(plan, step);
        }
        step->action = describe ? PQBI_DO_DESCRIBE : PQBI_DO_QUERY;
        step->purpose.role = PQBI_FOR_QUESTION;
        step->purpose.number = n;
        pqbi_send(plan, step);
    }
}

static void send_chunk(pqbi_plan *plan, pqbi_step *step, const pqbi_chunk *chunk)
{
    step->purpose.role = PQBI_FOR_MERGED;
    step->purpose.count = chunk->count;
    for (unsigned n = 0; n < chunk->request_count; n++) {
        step->request = chunk->requests[n].request;
        step->purpose.chunk_role = chunk->requests[n].role;
        step->purpose.entry = NULL;
        step->purpose.number = n;
        step->purpose.last = n + 1 == chunk->request_count;
        pqbi_send_prepared(plan, step, NULL, PQBI_REUSE_LATER);
    }

    for (size_t n = 0; plan->batch->extra_count > 0 && n < chunk->count; n++)
        plan->unchecked |= pqbi_expects_count(plan->batch, plan->next + n);
    plan->merged_form = pqbi_form_of(plan->batch, plan->next);
    plan->work_open = true;
    plan->next += chunk->count;
}

void pqbi_send_merge(pqbi_plan *plan, const pqbi_merge_move *move)
{
    pqbi_step step = {
        .name = "",
        .purpose = {.merged = true, .index = plan->next, .count = 1, .candidate = move->candidate}};

    if (move->choice == PQBI_MERGE_ASK)
        send_questions(plan, &step);
    else
        send_chunk(plan, &step, &move->chunk);
}

void pqbi_plan_stop_merging(pqbi_plan *plan, pqbi_merge_reason why)
{
    plan->merging = false;
    plan->no_merging = why;
}

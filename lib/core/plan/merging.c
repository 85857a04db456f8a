/* Chooses how the next statement goes: finds runs, and sends what lib/speed/merge makes of them. */
#include "core/plan/internal.h"

/* What is left of a group that has begun stands alone. */
static pqbi_position end_of_runs(const pqbi_plan *plan)
{
    const bool *const joins = plan->batch->order.joins_previous;

    if (pqbi_is_in_stretch(plan))
        return plan->regrouping.stretch_end;
    return joins != NULL && joins[plan->next] ? pqbi_unit_end(plan) : plan->batch->count;
}

/* How many of the statements are to merge in a wide form, or 0. The first so many have one form. */
static size_t count_mixed(pqbi_plan *plan, const pqbi_run *rest, size_t alike)
{
    if (plan->next < plan->merging.exact_end || alike == rest->count ||
        !pqbi_differ_only_in_types(pqbi_form_at(plan->batch, plan->next),
                                   pqbi_form_at(plan->batch, plan->next + alike)))
        return 0;

    const size_t mixed = pqbi_count_mixed(plan->batch, rest, &plan->merging.wide_form);
    return mixed > alike ? mixed : 0;
}

static size_t run_length(pqbi_plan *plan)
{
    const pqbi_position end = end_of_runs(plan);
    const pqbi_run rest = pqbi_run_from(plan->batch, plan->next, end - plan->next);

    if (plan->merging.run_end <= plan->next) {
        const uint32_t form = pqbi_run_at(&rest, 0)->form;
        const bool refers = plan->batch->reference_count > 0;
        size_t length = 1;
        while (length < rest.count && pqbi_run_at(&rest, length)->form == form &&
               (!refers || pqbi_has_its_values(plan, plan->next + length)))
            length++;

        const size_t mixed = refers ? 0 : count_mixed(plan, &rest, length);
        plan->merging.is_mixed = mixed > 0;
        plan->merging.run_end = plan->next + (mixed > 0 ? mixed : length);

        size_t rows = pqbi_run_at(&rest, 0)->row_count;
        for (length = 1; plan->next + length < plan->merging.run_end; length++)
            rows += pqbi_run_at(&rest, length)->row_count;
        plan->merging.rows_each = (rows + length - 1) / length;
    }
    return (plan->merging.run_end < end ? plan->merging.run_end : end) - plan->next;
}

/*
 * Outside a stretch a chunk holds whole groups, or a part of one. Of count statements from the
 * next, this gives as many as keep to that.
 */
static size_t within_fates(const pqbi_plan *plan, size_t count)
{
    const bool *const joins = plan->batch->order.joins_previous;
    size_t whole = 1;

    if (joins == NULL || pqbi_is_in_stretch(plan))
        return count;
    if (joins[plan->next]) {
        while (whole < count && joins[plan->next + whole])
            whole++;
        return whole;
    }
    for (whole = count; whole > 0; whole--)
        if (plan->next + whole == plan->batch->count || !joins[plan->next + whole])
            return whole;
    return count;
}

/* A statement that others refer to has an extra, and its row is read even so. */
static bool discards_rows(const pqbi_plan *plan, size_t count)
{
    for (size_t n = 0; plan->batch->reference_count > 0 && n < count; n++)
        if (pqbi_extra_at(plan->batch, plan->next + n) != NULL)
            return false;
    return (plan->batch->flags & PQB_DISCARD_ROWS) != 0;
}

static void build_chunk(pqbi_plan *plan, size_t count)
{
    const pqbi_chunk_terms terms = {.gives_way = pqbi_is_in_stretch(plan),
                                    .discards_rows = discards_rows(plan, count),
                                    .has_several_rows = plan->merging.rows_each > 1,
                                    .dialect = plan->batch->forms.dialect,
                                    .batch_length = plan->batch->count,
                                    .result_format =
                                        pqbi_form_at(plan->batch, plan->next)->result_format};
    pqbi_chunk *const chunk = &plan->merging.chunk;

    *chunk = (pqbi_chunk){.count = count, .why = PQBI_WHY_NO_MEMORY};
    if (!pqbi_resolve(plan, count))
        return;
    do {
        const pqbi_run run =
            pqbi_run_from(plan->batch, plan->next, within_fates(plan, chunk->count));
        pqbi_merger_build(&plan->session->merger, plan->merging.candidate, &run, terms, chunk);
    } while (chunk->request_count > 0 && within_fates(plan, chunk->count) < chunk->count);
}

/*
 * The server plans a statement for its values five times before it settles down, so the first few
 * are left out. So is the last, which the second reading goes in front of.
 */
static void plan_sample(pqbi_plan *plan, pqbi_candidate *candidate, size_t count)
{
    enum { WARM_UP = 8, MOST_TIMED = 1000 };
    const size_t skipped = count / 3 < WARM_UP ? count / 3 : WARM_UP;
    const size_t timed = count - skipped - 1 < MOST_TIMED ? count - skipped - 1 : MOST_TIMED;

    plan->merging.sample = (pqbi_sample){candidate, plan->next + skipped, timed, false};
}

/*
 * Nothing is sent behind a chunk until it is answered, where unmerged statements never wait. A
 * chunk that only the limit has cut is not charged: the caller chose that, or a failure has paid
 * for it. False if the next count statements, merged, would not repay their round trip.
 */
static bool pay_for_wait(pqbi_plan *plan, size_t count)
{
    pqbi_merging *const merging = &plan->merging;
    const pqbi_position end = plan->next + count;
    size_t rows = 0;

    if (!pqbi_is_independent(plan->batch) || plan->option[PQB_OPT_MERGE_LEAST] > 0)
        return true;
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

static pqbi_choice choose_merge(pqbi_plan *plan)
{
    /* Nothing holds a sample's candidate, so it lasts only until the next decision. */
    plan->merging.sample = (pqbi_sample){0};

    pqbi_session *const session = plan->session;
    const pqbi_form *const form = pqbi_form_at(plan->batch, plan->next);
    if (plan->batch->reference_count > 0 && !pqbi_has_its_values(plan, plan->next))
        return pqbi_go_singly(plan, plan->next + 1, PQBI_WHY_REFERENCE);

    const size_t length = run_length(plan);
    if (form->what.kind != PQBI_SQL_PLAIN)
        return pqbi_go_singly(plan, plan->merging.run_end, PQBI_WHY_NOT_PLAIN);
    if (length == 1)
        return pqbi_go_singly(plan, plan->next + 1, PQBI_WHY_ALONE);
    if ((form->what.traits & PQBI_SQL_CHANGES_MEANING) || pqbi_may_be_misread(plan, form))
        return pqbi_go_singly(plan, plan->merging.run_end, PQBI_WHY_SETTINGS);

    const int64_t *const option = plan->option;
    /* A row gains about as much as a statement. */
    const size_t each = plan->merging.rows_each;
    const pqbi_offer offer = {.length = length * each,
                              .least = (size_t)option[PQB_OPT_MERGE_LEAST],
                              .chunk_limit = (size_t)option[PQB_OPT_MERGE_CHUNK],
                              .allowance = option[PQB_OPT_MERGE_ALLOWANCE_MS] * 1000,
                              .may_draw = option[PQB_OPT_MERGE_SEQUENCES] != 0,
                              .is_independent = pqbi_commits_each(plan->batch),
                              .recurs = plan->batch->recurs,
                              .can_be_undone =
                                  length * each >= PQBI_BULK_LOAD || pqbi_can_be_undone(plan)};
    if (pqbi_is_too_short(offer))
        return pqbi_go_singly(plan, plan->next + length, PQBI_WHY_SHORT_RUN);
    pqbi_candidate *const candidate = pqbi_candidate_for(
        &session->records, plan->merging.is_mixed ? &plan->merging.wide_form : form,
        plan->planner->dialect);
    if (candidate == NULL)
        return pqbi_go_singly(plan, plan->merging.run_end, PQBI_WHY_NO_MEMORY);

    const pqbi_verdict verdict = pqbi_merger_verdict(&session->merger, candidate, offer);
    plan->merging.candidate = candidate;
    if (verdict.choice != PQBI_MERGE_CHUNK) {
        const size_t singles = (verdict.singles + each - 1) / each;
        pqbi_go_singly(plan, plan->next + singles, verdict.why);
        if (verdict.is_sample)
            plan_sample(plan, candidate, singles);
        return verdict.choice == PQBI_MERGE_ASK ? PQBI_GO_ASK : PQBI_GO_SINGLE;
    }

    /* Chunks of even size leave no tail that is too short to merge. */
    const size_t longest =
        verdict.longest < plan->merging.chunk_limit ? verdict.longest : plan->merging.chunk_limit;
    const size_t chunks = (length + longest - 1) / longest;
    const pqbi_chunk *const chunk = &plan->merging.chunk;
    build_chunk(plan, (length + chunks - 1) / chunks);
    if (chunk->request_count == 0)
        return pqbi_go_singly(plan, plan->next + chunk->count, chunk->why);
    if (!pqbi_is_in_stretch(plan) && !pay_for_wait(plan, chunk->count))
        return pqbi_go_singly(plan, plan->next + chunk->count, PQBI_WHY_MANY_WAITS);
    return PQBI_GO_CHUNK;
}

static bool may_merge(const pqbi_plan *plan)
{
    return plan->merging.obstacle == PQBI_WHY_NONE && plan->next >= plan->merging.single_end;
}

pqbi_choice pqbi_choose(pqbi_plan *plan)
{
    pqbi_merging *const merging = &plan->merging;
    pqbi_choice choice = PQBI_GO_SINGLE;

    if ((plan->batch->flags & PQB_REGROUP) && may_merge(plan) && plan->stage == PQBI_STAGE_NEXT &&
        plan->next >= plan->regrouping.decided_end)
        choice = pqbi_offer_order(plan);
    if (choice == PQBI_GO_STRETCH && !pay_for_wait(plan, plan->session->stretch.count)) {
        pqbi_restore_order(plan, plan->next);
        choice =
            pqbi_go_singly(plan, plan->next + plan->session->stretch.count, PQBI_WHY_MANY_WAITS);
    }
    if (choice != PQBI_GO_SINGLE)
        return choice;
    if (plan->batch->reference_count > 0 && pqbi_awaits_values(plan))
        return PQBI_GO_LATER;
    if (!may_merge(plan))
        return PQBI_GO_SINGLE;

    choice = choose_merge(plan);
    if (merging->is_mixed && !may_merge(plan) && merging->single_reason == PQBI_WHY_ALONE) {
        /* The types would show, so the run is taken form by form. */
        merging->exact_end = merging->run_end;
        merging->run_end = merging->single_end = plan->next;
        choice = choose_merge(plan);
    }
    if (plan->regrouping.started && !may_merge(plan) &&
        (merging->single_reason == PQBI_WHY_ALONE || merging->single_reason == PQBI_WHY_SHORT_RUN))
        merging->single_reason = pqbi_why_apart(plan);
    return choice;
}

static void send_questions(pqbi_plan *plan, pqbi_candidate *candidate)
{
    pqbi_purpose attempt = pqbi_for_next(plan, PQBI_FOR_QUESTION, 0);
    attempt.merged = true;
    pqbi_purpose purpose = attempt;
    pqbi_request request = {0};
    bool describe = false;

    /* A question may take longer than the statements, and so run into their timeout. */
    purpose.candidate = candidate;
    pqbi_send_sql(plan, PQBI_FOR_CLOCK, pqbi_clock_sql, purpose);
    if (plan->session->route.wants_probe)
        pqbi_send_probe(plan, attempt);
    if (candidate->state != PQBI_CANDIDATE_UNASKED)
        return;
    for (purpose.number = pqbi_candidate_first_question(&plan->session->merger, candidate);
         pqbi_inquiry_question(&candidate->inquiry, purpose.number, &request, &describe);
         purpose.number++) {
        /* Most of a question's cost is its planning, and the next statement has the same ones. */
        if (describe)
            pqbi_send_described(plan, request, purpose);
        else
            pqbi_send_cached(plan, request, purpose, PQBI_REUSE_IF_SEEN);
    }
}

/* If the answers are awaited, their form sets are no barriers when the stretch is offered again. */
static void send_order_questions(pqbi_plan *plan)
{
    pqbi_stretch *const stretch = &plan->session->stretch;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const set = &stretch->form_sets[place];
        if (set->must_ask && plan->awaits)
            set->barrier = PQBI_WHY_NONE;
        if (set->must_ask)
            send_questions(plan, set->candidate);
    }
}

static void send_chunk(pqbi_plan *plan)
{
    const pqbi_chunk *const chunk = &plan->merging.chunk;
    pqbi_purpose purpose = pqbi_for_next(plan, PQBI_FOR_MERGED, 0);
    const int64_t *const hits = &plan->planner->counter[PQB_COUNT_CACHE_HITS];
    bool planned = false;

    purpose.merged = true;
    purpose.count = chunk->count;
    purpose.candidate = plan->merging.candidate;
    pqbi_note_sources_sent(plan, chunk->count);
    if (purpose.regrouped)
        pqbi_note_guard(plan);
    for (unsigned n = 0; n < chunk->request_count; n++) {
        purpose.chunk_role = chunk->requests[n].role;
        purpose.last = n + 1 == chunk->request_count;

        /* The queries for the limits come in several kinds, and cost little to plan. */
        const int64_t hits_before = *hits;
        pqbi_send_cached(plan, chunk->requests[n].request, purpose, PQBI_REUSE_LATER);
        planned |= *hits == hits_before && !pqbi_reads_clock(chunk->requests[n].role);
    }
    pqbi_merger_sent(&plan->session->merger, purpose.candidate,
                     chunk->count * plan->merging.rows_each, planned);
    /* The timeout may be one that ends with the transaction. */
    if (plan->merging.sets_timeout || plan->savepoint.depth > 0)
        plan->session->merger.knows_timeout = false;

    for (size_t n = 0; plan->batch->extra_count > 0 && n < chunk->count; n++)
        if (pqbi_expects_count(plan->batch, plan->next + n))
            pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
    pqbi_note_work(plan, PQBI_WORK_OPEN);
    plan->next += chunk->count;
}

void pqbi_send_choice(pqbi_plan *plan, pqbi_choice choice)
{
    const bool was_in_stretch = pqbi_is_in_stretch(plan);

    switch (choice) {
    case PQBI_GO_LATER:
        break;
    case PQBI_GO_SINGLE:
        pqbi_send_statement(plan);
        break;
    case PQBI_GO_CHUNK:
        send_chunk(plan);
        break;
    case PQBI_GO_ASK:
        send_questions(plan, plan->merging.candidate);
        plan->awaits |= may_merge(plan);
        break;
    case PQBI_GO_ASK_ORDER:
        send_order_questions(plan);
        break;
    case PQBI_GO_STRETCH:
        pqbi_limit_waits(plan, pqbi_give_way_sql, plan->next);
        break;
    }
    /* At once, so that no halt can come between the statements and their guards. */
    if (was_in_stretch && !pqbi_is_in_stretch(plan))
        pqbi_close_stretch(plan);
}

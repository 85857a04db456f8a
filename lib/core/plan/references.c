/*
 * Decides whether a statement waits for its references. The plain way is to wait for the source's
 * answer, and send it on as a value; carrying.c has the other.
 */
#include "core/plan/internal.h"

static const pqbi_ties *ties_at(const pqbi_plan *plan, pqbi_position position)
{
    const pqbi_extra *const extra = pqbi_extra_at(plan->batch, position);
    return extra != NULL && extra->ties.reference_count > 0 ? &extra->ties : NULL;
}

void pqbi_note_sources_sent(pqbi_plan *plan, size_t count)
{
    for (pqbi_position at = plan->next; plan->batch->reference_count > 0 && at < plan->next + count;
         at++) {
        const pqbi_extra *const extra = pqbi_extra_at(plan->batch, at);
        for (pqbi_source *source = extra != NULL ? extra->ties.sources : NULL; source != NULL;
             source = source->next) {
            source->sent_end = at + 1;
            source->reading = (pqbi_reading){0};
            source->carriage = (pqbi_carriage){0};
        }
    }
}

static bool are_awaited(const pqbi_plan *plan, const pqbi_ties *ties)
{
    for (size_t n = 0; n < ties->reference_count; n++)
        if (!pqbi_is_awaited(plan, ties->references[n].source))
            return false;
    return true;
}

/* True while replies are due. */
static bool await_all(pqbi_plan *plan)
{
    if (pqbi_must_await(plan))
        return true;
    plan->referring.awaited_end = plan->next;
    return false;
}

static bool are_sent(const pqbi_plan *plan, const pqbi_ties *ties)
{
    for (size_t n = 0; ties != NULL && n < ties->reference_count; n++) {
        const pqbi_position end = ties->references[n].source->sent_end;
        if (end == 0 || end > plan->next)
            return false;
    }
    return true;
}

/* A chunk needs its values at hand. As with its questions, only a large run repays the wait. */
static bool is_worth_a_wait(pqbi_plan *plan)
{
    const pqb_batch *const batch = plan->batch;
    const size_t forced = (size_t)plan->option[PQB_OPT_MERGE_LEAST];
    const pqbi_position enough = plan->next + (forced > 0 ? forced : PQBI_LARGE_RUN);
    const uint32_t form = pqbi_statement_at(batch, plan->next)->form;
    pqbi_position at = plan->next;

    if (plan->merging.obstacle != PQBI_WHY_NONE || at < plan->merging.single_end ||
        at < plan->referring.apart_end)
        return false;
    while (at < enough && at < batch->count && pqbi_statement_at(batch, at)->form == form &&
           are_sent(plan, ties_at(plan, at)))
        at++;
    if (at < enough)
        plan->referring.apart_end = at;
    return at == enough;
}

bool pqbi_has_its_values(const pqbi_plan *plan, pqbi_position position)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_ties *const ties = ties_at(plan, position);
    if (ties == NULL)
        return true;

    for (size_t n = 0; n < ties->reference_count; n++)
        if (ties->references[n].source->reading.value.binary)
            return false;
    return are_awaited(plan, ties) &&
           pqbi_find_bad_reference(batch, pqbi_index_at(&batch->order, position)).why == NULL;
}

/* The server reads the binary value, and gives it back as text. */
static void ask_for_text(pqbi_plan *plan, const pqbi_ties *ties, size_t n)
{
    const pqbi_reading *const reading = &ties->references[n].source->reading;
    const int length = (int)reading->value.length;
    const int binary = 1;

    pqbi_keep_on_primary(plan);
    pqbi_send_query(
        plan,
        (pqbi_request){"SELECT $1", 1, &reading->type, &reading->value.bytes, &length, &binary, 0},
        pqbi_for_next(plan, PQBI_FOR_TEXT, (unsigned)n));
    plan->awaits = true;
}

bool pqbi_awaits_values(pqbi_plan *plan)
{
    const pqbi_ties *const ties = ties_at(plan, plan->next);
    /* Nothing is carried to an independent unit, and no step shares its fate until it is open. */
    const bool starts_unit = pqbi_is_independent(plan->batch) && plan->stage == PQBI_STAGE_NEXT;

    if (ties == NULL || plan->referring.asked_end > plan->next)
        return false;
    if (!are_awaited(plan, ties) && (starts_unit || is_worth_a_wait(plan)) && await_all(plan))
        return true;
    if (starts_unit || (!are_awaited(plan, ties) && pqbi_can_take_values(plan, ties)))
        return false;
    pqbi_learn(plan, ties);
    if (!are_awaited(plan, ties) && await_all(plan))
        return true;
    plan->referring.asked_end = plan->next + 1;
    for (size_t n = 0; n < ties->reference_count; n++)
        if (ties->references[n].source->reading.value.binary)
            ask_for_text(plan, ties, n);
    return plan->awaits;
}

bool pqbi_resolve(pqbi_plan *plan, size_t count)
{
    pqb_batch *const batch = plan->batch;

    for (pqbi_position at = plan->next; batch->reference_count > 0 && at < plan->next + count; at++)
        if (ties_at(plan, at) != NULL &&
            !pqbi_references_resolve(batch, pqbi_index_at(&batch->order, at)))
            return false;
    return true;
}

bool pqbi_give_values(pqbi_plan *plan)
{
    const pqbi_ties *const ties = ties_at(plan, plan->next);

    pqbi_note_sources_sent(plan, 1);
    if (ties != NULL && are_awaited(plan, ties) && !pqbi_has_its_values(plan, plan->next)) {
        /* The transaction must fail as if the statement had, so one that cannot parse goes. */
        pqbi_send_query(plan, (pqbi_request){.sql = PQBI_ABORT_SQL},
                        pqbi_for_next(plan, PQBI_FOR_STATEMENT, 0));
        plan->next++;
        pqbi_note_work(plan, PQBI_WORK_OPEN);
        return false;
    }
    if (!pqbi_resolve(plan, 1))
        plan->halt = PQBI_HALT_NO_MEMORY;
    return plan->halt == PQBI_HALT_NONE;
}

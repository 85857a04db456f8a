/* Sends one of the caller's statements as it is. */
#include "core/plan/internal.h"

#include <stdlib.h>

enum { NEIGHBOURS_SIZE = 4096, STATEMENT_OVERHEAD = 64, SCRATCH_TO_KEEP = 64 * 1024 };

static bool make_room(pqbi_planner *planner, size_t values)
{
    if (values < planner->value_capacity)
        return true;

    const size_t capacity = values + 16;
    const char **const pointers =
        malloc(capacity * (sizeof(char *) + 2 * sizeof(int) + sizeof *planner->rooms));
    if (pointers == NULL)
        return false;
    free((void *)planner->values);
    planner->values = pointers;
    planner->lengths = (void *)(pointers + capacity);
    planner->formats = planner->lengths + capacity;
    planner->rooms = (void *)(planner->formats + capacity);
    planner->value_capacity = capacity;
    return true;
}

void pqbi_planner_trim(pqbi_planner *planner)
{
    if (planner->terminated.capacity > SCRATCH_TO_KEEP)
        pqbi_buffer_free(&planner->terminated);
}

void pqbi_planner_free(pqbi_planner *planner)
{
    free((void *)planner->values);
    pqbi_buffer_free(&planner->terminated);
}

/* libpq finds the end of a text by its terminator, which a lent one may lack. */
static bool terminate_texts(pqbi_planner *planner, const unsigned char *cursor, size_t count,
                            size_t total)
{
    pqbi_buffer_reset(&planner->terminated);
    char *out = pqbi_buffer_reserve(&planner->terminated, total);
    if (out == NULL)
        return false;

    for (size_t n = 0; n < count; n++) {
        const pqbi_param param = pqbi_param_next(&cursor);
        if (param.terminated || param.binary || param.bytes == NULL)
            continue;
        memcpy(out, param.bytes, param.length);
        out[param.length] = '\0';
        planner->values[n] = out;
        out += param.length + 1;
    }
    return true;
}

/* Fills in the values of a request that has its count. Returns their size, or SIZE_MAX. */
static inline size_t lay_out(pqbi_planner *planner, const pqbi_statement *statement,
                             pqbi_request *request)
{
    const size_t count = (size_t)request->count;
    const char **const values = planner->values;
    int *const lengths = planner->lengths;
    int *const formats = planner->formats;
    const unsigned char *cursor = statement->values;
    size_t size = 0;
    size_t unterminated = 0;

    request->formats = NULL;
    for (size_t n = 0; n < count; n++) {
        const pqbi_param param = pqbi_param_next(&cursor);
        values[n] = param.bytes;
        lengths[n] = (int)param.length;
        formats[n] = param.binary;
        size += param.length;
        if (param.binary)
            request->formats = formats;
        else if (!param.terminated)
            unterminated += param.length + 1;
    }
    return unterminated == 0 || terminate_texts(planner, statement->values, count, unterminated)
               ? size
               : SIZE_MAX;
}

/*
 * The statements like the one just sent need none of its decisions made again. Only a few go at a
 * time, so that the pipeline can still watch its window.
 */
static void send_neighbours(pqbi_plan *plan, pqbi_step *step, size_t size)
{
    pqbi_planner *const planner = plan->planner;
    const pqb_batch *const batch = plan->batch;
    const pqbi_run rest = pqbi_run_from(batch, 0, batch->count);
    const pqbi_statement first = *pqbi_run_at(&rest, plan->next - 1);
    const pqbi_merging *const merging = &plan->merging;
    const pqbi_position single_end =
        merging->obstacle == PQBI_WHY_NONE ? merging->single_end : batch->count;
    const pqbi_position end =
        merging->sample.candidate != NULL ? merging->sample.clock_at : single_end;
    pqbi_position at = plan->next;

    for (; at < end && size < NEIGHBOURS_SIZE; at++) {
        pqbi_statement *const statement = pqbi_run_at(&rest, at);
        if (statement->form != first.form || statement->written != first.written ||
            statement->extra != first.extra)
            break;
        const size_t own_size = lay_out(planner, statement, &step->request);
        if (own_size == SIZE_MAX ||
            (step->unchecked != NULL && !pqbi_cached_reads_alike(step->unchecked, &step->request)))
            break;
        size += own_size + STATEMENT_OVERHEAD;
        statement->marks = first.marks;
        statement->why_single = first.why_single;
        step->purpose.position = at;
        planner->send(plan, step);
    }
    planner->counter[PQB_COUNT_CACHE_HITS] += (int64_t)(at - plan->next);
    plan->next = at;
}

/* Before each statement, while there is a sample: see merge/timing.c. */
static void time_sample(pqbi_plan *plan)
{
    pqbi_sample *const sample = &plan->merging.sample;
    pqbi_purpose whom =
        pqbi_for_next(plan, PQBI_FOR_CLOCK, sample->has_begun ? (unsigned)sample->count : 0);

    whom.candidate = sample->candidate;
    if (sample->clock_at > plan->next)
        return;
    /* After a failure the rest of a group is passed over, and the reading with it. */
    if (sample->clock_at == plan->next)
        pqbi_send_sql(plan, PQBI_FOR_CLOCK, pqbi_bare_clock_sql, whom);
    if (sample->clock_at < plan->next || sample->has_begun) {
        *sample = (pqbi_sample){0};
        return;
    }
    sample->has_begun = true;
    sample->clock_at += sample->count;
}

static pqbi_reuse reuse_of(const pqbi_plan *plan, const pqbi_form *form)
{
    const pqb_batch *const batch = plan->batch;
    /* The class of a text is that of its pattern, which lacks a literal such as 'now'. */
    const pqbi_sql_class what = pqbi_statement_at(batch, plan->next)->has_literals
                                    ? pqbi_classify(form->sql, batch->forms.dialect)
                                    : form->what;

    if (what.traits & (PQBI_SQL_NEVER_PREPARE | PQBI_SQL_CHANGES_MEANING))
        return PQBI_REUSE_NEVER;
    if (form->uses == 1)
        return PQBI_REUSE_IF_SEEN;
    return !pqbi_commits_each(batch) && plan->next + 1 < batch->count &&
                   pqbi_written_at(batch, plan->next + 1) == form
               ? PQBI_REUSE_NEXT
               : PQBI_REUSE_LATER;
}

static bool may_commit(const pqbi_plan *plan, pqbi_sql_class what)
{
    if (what.kind == PQBI_SQL_COMMIT || what.kind == PQBI_SQL_PREPARE_TRANSACTION)
        return true;
    return (what.traits & PQBI_SQL_MAY_COMMIT) && plan->transaction.state != PQBI_TX_OPEN &&
           plan->transaction.state != PQBI_TX_FAILED;
}

void pqbi_send_statement(pqbi_plan *plan)
{
    assert(plan->halt == PQBI_HALT_NONE && plan->next < plan->batch->count);
    if (plan->merging.sample.candidate != NULL)
        time_sample(plan);
    if (plan->batch->reference_count > 0 && !pqbi_give_values(plan))
        return;

    pqbi_session *const session = plan->session;
    pqbi_statement *const statement = pqbi_statement_at(plan->batch, plan->next);
    const pqbi_form *const form = pqbi_written_at(plan->batch, plan->next);
    const bool plain = form->what.kind == PQBI_SQL_PLAIN;
    const bool has_room = make_room(
        plan->planner, form->value_count + (statement->extra != 0 ? PQBI_MOST_ADDED_VALUES : 0));
    pqbi_step step = {.request = {form->sql, (int)form->value_count, form->types,
                                  plan->planner->values, plan->planner->lengths, NULL,
                                  form->result_format},
                      .purpose = pqbi_for_next(plan, PQBI_FOR_STATEMENT, 0)};

    step.purpose.commits = may_commit(plan, form->what);
    const size_t size = has_room ? lay_out(plan->planner, statement, &step.request) : SIZE_MAX;
    if (size == SIZE_MAX) {
        plan->halt = PQBI_HALT_NO_MEMORY;
        return;
    }
    if (plan->merging.obstacle != PQBI_WHY_NONE)
        statement->why_single = (uint8_t)plan->merging.obstacle;
    else
        statement->why_single = (uint8_t)(plain ? plan->merging.single_reason : PQBI_WHY_NOT_PLAIN);

    if (!plain) {
        step.action = pqbi_is_copy(form) ? PQBI_DO_COPY : PQBI_DO_QUERY;
        pqbi_send(plan, &step);
    } else {
        pqbi_reuse reuse = reuse_of(plan, form);
        const pqbi_form *const sent =
            statement->extra == 0 ? form : pqbi_carry(plan, &step.request, &reuse);
        if (sent == NULL) {
            plan->halt = PQBI_HALT_NO_MEMORY;
            return;
        }
        pqbi_send_prepared(plan, &step, sent, reuse);
    }

    if (form->what.traits & PQBI_SQL_CHANGES_MEANING) {
        pqbi_session_meaning_changed(session, form->what.traits);
        plan->changed_meaning = true;
    }
    if (form->what.traits & PQBI_SQL_SETS_TIMEOUT) {
        session->merger.knows_timeout = false;
        plan->merging.sets_timeout = true;
    }
    /* So may any function that a query calls. */
    if ((form->what.traits & PQBI_SQL_MAY_SET_READ_ONLY) ||
        form->what.access == (PQBI_SQL_QUERIES | PQBI_SQL_WRITES))
        plan->savepoint.may_be_read_only = plan->savepoint.depth > 0;
    if (form->what.traits & PQBI_SQL_DEALLOCATES)
        session->deallocating = plan->sequence;
    pqbi_note_work(plan, pqbi_expects_count(plan->batch, plan->next) &&
                                 !(statement->carries & PQBI_COUNTS)
                             ? PQBI_WORK_UNCHECKED
                             : PQBI_WORK_OPEN);
    plan->next++;
    if (step.action == PQBI_DO_EXECUTE && statement->carries == 0 &&
        !pqbi_commits_each(plan->batch))
        send_neighbours(plan, &step, size);
}

/* Sends one of the caller's statements as it is. */
#include "plan/moves.h"

enum { NEIGHBOURS_SIZE = 4096, STATEMENT_OVERHEAD = 64 };

bool pqbi_expects_count(const pqb_batch *batch, size_t i)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);
    return extra != NULL && extra->least >= 0;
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
    int *const formats = lengths + count;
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
    pqbi_statement *const statements = plan->batch->statements;
    const pqbi_statement first = statements[plan->next - 1];
    const size_t end = plan->merging ? plan->single_end : plan->batch->count;
    size_t i = plan->next;

    for (; i < end && size < NEIGHBOURS_SIZE && statements[i].form == first.form &&
           statements[i].extra == first.extra;
         i++) {
        const size_t own_size = lay_out(planner, &statements[i], &step->request);
        if (own_size == SIZE_MAX)
            break;
        size += own_size + STATEMENT_OVERHEAD;
        statements[i].marks = first.marks;
        statements[i].why_single = first.why_single;
        step->purpose.index = i;
        planner->send(planner->send_data, step);
    }
    planner->settings->counter[PQB_COUNT_CACHE_HITS] += (int64_t)(i - plan->next);
    plan->next = i;
}

static pqbi_reuse reuse_of(const pqbi_plan *plan, const pqbi_form *form)
{
    const pqb_batch *const batch = plan->batch;

    if (form->what.traits & (PQBI_SQL_NEVER_PREPARE | PQBI_SQL_CHANGES_MEANING))
        return PQBI_REUSE_NEVER;
    if (form->uses == 1)
        return PQBI_REUSE_IF_SEEN;
    const bool next_is_alike =
        plan->next + 1 < batch->count && pqbi_form_of(batch, plan->next + 1) == form;
    return next_is_alike && !pqbi_is_independent(plan) ? PQBI_REUSE_NEXT : PQBI_REUSE_LATER;
}

static bool may_commit(const pqbi_plan *plan, pqbi_sql_class what)
{
    if (what.kind == PQBI_SQL_COMMIT || what.kind == PQBI_SQL_PREPARE_TRANSACTION)
        return true;
    return (what.traits & PQBI_SQL_MAY_COMMIT) && plan->tx != PQBI_TX_OPEN &&
           plan->tx != PQBI_TX_FAILED;
}

void pqbi_send_statement(pqbi_plan *plan)
{
    pqbi_session *const session = plan->planner->session;
    const pqbi_form *const form = pqbi_form_of(plan->batch, plan->next);
    pqbi_statement *const statement = &plan->batch->statements[plan->next];
    const bool plain = form->what.kind == PQBI_SQL_PLAIN;
    pqbi_step step = {.purpose = {.role = PQBI_FOR_STATEMENT,
                                  .commits = may_commit(plan, form->what),
                                  .index = plan->next,
                                  .count = 1}};

    step.request = (pqbi_request){form->sql,
                                  (int)form->value_count,
                                  form->types,
                                  plan->planner->values,
                                  plan->planner->lengths,
                                  NULL,
                                  form->result_format};
    const size_t size = lay_out(plan->planner, statement, &step.request);
    if (size == SIZE_MAX) {
        plan->out_of_memory = true;
        plan->halted = true;
        return;
    }
    if (!plan->merging)
        statement->why_single = (uint8_t)plan->no_merging;
    else
        statement->why_single = (uint8_t)(plain ? plan->single_reason : PQBI_WHY_NOT_PLAIN);

    if (plain) {
        pqbi_send_prepared(plan, &step, form, reuse_of(plan, form));
    } else {
        step.action = pqbi_is_copy(form) ? PQBI_DO_COPY : PQBI_DO_QUERY;
        pqbi_send(plan, &step);
        plan->merged_form = NULL;
    }

    if (form->what.traits & PQBI_SQL_CHANGES_MEANING) {
        pqbi_session_meaning_changed(session);
        plan->changed_meaning = true;
        plan->merged_form = NULL;
    }
    if (form->what.traits & PQBI_SQL_MAY_SET_READ_ONLY)
        plan->may_be_read_only = plan->savepoint_depth > 0;
    if (form->what.traits & PQBI_SQL_DEALLOCATES)
        session->deallocating = plan->sequence;
    plan->unchecked |= pqbi_expects_count(plan->batch, plan->next);
    plan->work_open = true;
    plan->next++;
    if (step.action == PQBI_DO_EXECUTE && !pqbi_is_independent(plan))
        send_neighbours(plan, &step, size);
}

/* The calls that add to a batch. Each checks everything before it changes anything. */
#include "batch/batch.h"

enum { MOST_VALUES = 65535 };

/* What is added may point into the batch's results or message, so they go last. */
static int then_drop_results(pqb_batch *batch)
{
    if (batch->state == PQBI_FINISHED)
        pqbi_batch_reopen(batch);
    return batch->add_status;
}

static int refuse(pqb_batch *batch, int code, const char *sql, const char *why)
{
    batch->add_status = pqbi_batch_refuse_statement(batch, code, batch->count, sql, why);
    return then_drop_results(batch);
}

/* Ends the message of a refusal that has given no reason. */
static int blame_value(pqb_batch *batch, int code, size_t n, const char *problem)
{
    pqbi_buffer_format(&batch->message, "value $%zu %s", n + 1, problem);
    return code;
}

static int refuse_value(pqb_batch *batch, const char *sql, size_t n, const char *problem)
{
    return blame_value(batch, refuse(batch, PQB_E_USAGE, sql, ""), n, problem);
}

static int refuse_for_memory(pqb_batch *batch, const char *sql)
{
    return refuse(batch, PQB_E_MEMORY, sql, "out of memory");
}

/* Also collects the types in batch->types. */
static int measure(pqb_batch *batch, const pqbi_form *given, const pqb_value *values,
                   pqbi_value_size *size)
{
    if (!PQBI_GROW(batch->types, batch->type_capacity, given->value_count))
        return refuse_for_memory(batch, given->sql);
    for (size_t n = 0; n < given->value_count && size->sent <= PQBI_MESSAGE_LIMIT; n++) {
        const char *const problem = pqbi_value_measure(&values[n], size);
        if (problem != NULL)
            return refuse_value(batch, given->sql, n, problem);
        batch->types[n] = values[n].type;
    }
    if (size->sent > PQBI_MESSAGE_LIMIT)
        return refuse(batch, PQB_E_LIMIT, given->sql,
                      "it is larger than the server's limit of 1 GB");
    if (size->depends_on_encoding && batch->encoding_matters == 0)
        batch->encoding_matters = batch->count + 1;
    return PQB_OK;
}

/* The form has its SQL, its number of values, its result format and the kind of COPY. */
static int add(pqb_batch *batch, pqbi_form *given, const pqb_value *values)
{
    const char *const sql = given->sql;
    if (sql == NULL)
        return refuse(batch, PQB_E_USAGE, sql, "the SQL is a NULL pointer");
    if (given->value_count > MOST_VALUES)
        return refuse(batch, PQB_E_LIMIT, sql, "it has more than 65,535 values");

    const size_t sql_length = given->sql_length = strlen(sql);
    pqbi_value_size size = {.sent = sql_length};
    if (measure(batch, given, values, &size) != PQB_OK)
        return batch->add_status;
    given->types = batch->types;

    const bool may_merge = (batch->flags & PQB_MERGE) != 0;
    pqbi_forms *const forms = may_merge ? &batch->written : &batch->forms;
    const size_t forms_before = forms->count;
    uint32_t index = UINT32_MAX;
    if (batch->count > 0)
        index = may_merge ? batch->statements[batch->count - 1].written - 1
                          : batch->statements[batch->count - 1].form;
    if (!pqbi_forms_intern(forms, index, given, !may_merge, &index))
        return refuse_for_memory(batch, sql);

    unsigned char *const start = pqbi_arena_reserve(&batch->arena, size.packed);
    if (start == NULL || !PQBI_GROW(batch->statements, batch->capacity, batch->count + 1))
        return refuse_for_memory(batch, sql);

    unsigned char *end = start;
    for (size_t n = 0; n < given->value_count; n++)
        end = pqbi_value_pack(&values[n], end);
    pqbi_arena_commit(&batch->arena, (size_t)(end - start));

    pqbi_statement *const statement = &batch->statements[batch->count];
    pqbi_form *const form = &forms->items[index];
    const bool checked = form->uses > 0 && form->copy == given->copy;
    *statement = (pqbi_statement){.values = start,
                                  .affected = -1,
                                  .form = index,
                                  .outcome = PQB_SKIPPED,
                                  .written = may_merge ? index + 1 : 0,
                                  .row_count = 1};
    if (may_merge && !pqbi_find_form(batch, batch->count))
        return refuse_for_memory(batch, sql);
    const char *const problem =
        checked ? NULL : pqbi_copy_problem(form, given->copy, batch->forms.dialect);
    if (problem != NULL)
        return refuse(batch, PQB_E_USAGE, sql, problem);

    batch->count++;
    batch->row_count += statement->row_count;
    batch->bytes += size.sent - (forms->count == forms_before ? sql_length : 0);
    form->copy = batch->forms.items[statement->form].copy = given->copy;
    form->uses++;
    for (size_t n = 0; size.has_references && n < given->value_count; n++)
        if (values[n].kind == PQBI_KIND_REFERENCE)
            (void)pqb_set_ref(batch, n, (size_t)values[n].as.integer, values[n].length);
    return then_drop_results(batch);
}

int pqb_add_values(pqb_batch *batch, const char *sql, size_t count, const pqb_value *values)
{
    const int code = pqbi_batch_may_change(batch);
    if (code != PQB_OK)
        return code;
    if (count > 0 && values == NULL)
        return refuse(batch, PQB_E_USAGE, sql, "its values are a NULL pointer");

    const int result_format = (batch->flags & PQB_BINARY_RESULTS) ? 1 : 0;
    return add(batch, &(pqbi_form){sql, .value_count = count, .result_format = result_format},
               values);
}

int pqb_add_params(pqb_batch *batch, const char *sql, int count, const Oid *types,
                   const char *const *values, const int *lengths, const int *formats,
                   int result_format)
{
    const int code = pqbi_batch_may_change(batch);
    if (code != PQB_OK)
        return code;
    if (count < 0)
        return refuse(batch, PQB_E_USAGE, sql, "its number of values is negative");
    if (result_format != 0 && result_format != 1)
        return refuse(batch, PQB_E_USAGE, sql, "its result format is neither 0 nor 1");

    if (count <= MOST_VALUES && !PQBI_GROW(batch->params, batch->param_capacity, (size_t)count))
        return refuse_for_memory(batch, sql);

    for (int n = 0; count <= MOST_VALUES && n < count; n++) {
        const int format = formats != NULL ? formats[n] : 0;
        const char *const bytes = values != NULL ? values[n] : NULL;
        const int length = lengths != NULL && format == 1 && bytes != NULL ? lengths[n] : -1;
        if (format != 0 && format != 1)
            return refuse_value(batch, sql, (size_t)n, "has a format that is neither 0 nor 1");
        if (format == 1 && bytes != NULL && length < 0)
            return refuse_value(batch, sql, (size_t)n,
                                "is binary, and needs a length of 0 or more");
        pqb_value *const value = &batch->params[n];
        if (bytes == NULL)
            *value = pqb_null();
        else
            *value = format == 1 ? pqb_binary(0, bytes, (size_t)length) : pqb_text(bytes);
        value->type = types != NULL ? types[n] : 0;
    }
    return add(batch,
               &(pqbi_form){sql, .value_count = (size_t)count, .result_format = result_format},
               batch->params);
}

/* ---- More about the last statement ---- */

/* Changes statement i's extra, or shares a neighbour's. False if memory ran out. */
static bool set_extra(pqb_batch *batch, size_t i, const pqbi_extra *extra)
{
    const size_t recent = extra->ties.values == NULL ? 4 : 0; /* that it may share */
    pqbi_statement *const statement = &batch->statements[i];

    if (statement->extra != 0 && batch->extras[statement->extra - 1].ties.values != NULL) {
        batch->extras[statement->extra - 1] = *extra;
        return true;
    }
    for (size_t n = batch->extra_count; n > 0 && batch->extra_count - n < recent; n--) {
        if (memcmp(&batch->extras[n - 1], extra, offsetof(pqbi_extra, ties)) == 0 &&
            batch->extras[n - 1].ties.values == NULL) {
            statement->extra = (uint32_t)n;
            return true;
        }
    }
    if (batch->extra_count == UINT32_MAX ||
        !PQBI_GROW(batch->extras, batch->extra_capacity, batch->extra_count + 1))
        return false;
    batch->extras[batch->extra_count++] = *extra;
    statement->extra = (uint32_t)batch->extra_count;
    return true;
}

static int begin_change_of_last(pqb_batch *batch)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK || batch->count > 0)
        return code;
    return pqbi_batch_refuse_change(
        batch, PQB_E_USAGE,
        "pqb_expect, pqb_on_rows and pqb_set_ref need a statement to be added first");
}

static int refuse_last(pqb_batch *batch, int code, const char *why)
{
    return batch->add_status = pqbi_batch_refuse_statement(batch, code, batch->count - 1,
                                                           pqb_sql(batch, batch->count - 1), why);
}

static int set_last_extra(pqb_batch *batch, const pqbi_extra *extra)
{
    batch->has_callbacks |=
        extra->take_rows != NULL || extra->source != NULL || extra->sink != NULL;
    return set_extra(batch, batch->count - 1, extra)
               ? PQB_OK
               : refuse_last(batch, PQB_E_MEMORY, "out of memory");
}

int pqb_expect(pqb_batch *batch, int64_t least, int64_t most)
{
    const int code = begin_change_of_last(batch);
    if (code != PQB_OK)
        return code;
    if (least < 0 || most < least)
        return refuse_last(batch, PQB_E_USAGE, "pqb_expect needs 0 <= least <= most");
    if (pqbi_sql_is_control(pqbi_form_of(batch, batch->count - 1)->what.kind))
        return refuse_last(batch, PQB_E_USAGE, "transaction control has no row count to expect");

    pqbi_extra extra = pqbi_extra_or_none(batch, batch->count - 1);
    batch->expectations += extra.least < 0;
    extra.least = least;
    extra.most = most;
    return set_last_extra(batch, &extra);
}

int pqb_on_rows(pqb_batch *batch, pqb_rows_fn take, void *data)
{
    const int code = begin_change_of_last(batch);
    if (code != PQB_OK)
        return code;
    if (take == NULL)
        return refuse_last(batch, PQB_E_USAGE, "the function for its rows is a NULL pointer");
    if (pqbi_is_copy(pqbi_form_of(batch, batch->count - 1)))
        return refuse_last(batch, PQB_E_USAGE, "a COPY has no rows for pqb_on_rows");

    pqbi_extra extra = pqbi_extra_or_none(batch, batch->count - 1);
    extra.take_rows = take;
    extra.data = data;
    return set_last_extra(batch, &extra);
}

/* ---- References ---- */

/* Gives the statement an extra of its own, unless it has one. NULL if memory ran out. */
static pqbi_ties *ties_for(pqb_batch *batch, size_t i)
{
    const pqbi_statement *const statement = &batch->statements[i];

    if (statement->extra == 0 || batch->extras[statement->extra - 1].ties.values == NULL) {
        pqbi_extra extra = pqbi_extra_or_none(batch, i);
        extra.ties.values = statement->values;
        if (!set_extra(batch, i, &extra))
            return NULL;
    }
    return &batch->extras[statement->extra - 1].ties;
}

/* NULL if memory ran out. */
static pqbi_source *source_for(pqb_batch *batch, size_t statement, size_t column)
{
    pqbi_ties *const ties = ties_for(batch, statement);
    if (ties == NULL)
        return NULL;
    for (pqbi_source *source = ties->sources; source != NULL; source = source->next)
        if (source->column == column)
            return source;

    const pqbi_source source = {statement, column, batch->count - 1, .next = ties->sources};
    return ties->sources = pqbi_arena_copy(&batch->arena, &source, sizeof source);
}

/* Makes a value of the last statement a reference. False if memory ran out. */
static bool add_reference(pqb_batch *batch, size_t value, pqbi_source *source)
{
    const size_t most = pqbi_written_of(batch, batch->count - 1)->value_count;
    pqbi_ties *const ties = source != NULL ? ties_for(batch, batch->count - 1) : NULL;

    if (ties != NULL && ties->references == NULL)
        ties->references = pqbi_arena_allocate(&batch->arena, most * sizeof *ties->references);
    if (ties == NULL || ties->references == NULL)
        return false;

    pqbi_reference *const end = ties->references + ties->reference_count;
    pqbi_reference *at = end;
    while (at > ties->references && at[-1].value >= value)
        at--;
    if (at == end || at->value != value) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        ties->reference_count++;
        batch->reference_count++;
    }
    *at = (pqbi_reference){value, source};
    return true;
}

static const char *reference_problem(const pqb_batch *batch, size_t n, size_t statement)
{
    const pqbi_form *const form = pqbi_written_of(batch, batch->count - 1);

    if (n >= form->value_count)
        return "cannot be made a reference, since the statement has no such value";
    if (pqbi_sql_is_control(form->what.kind))
        return "is a reference, which transaction control cannot take";
    if (statement >= batch->count - 1)
        return "must refer to an earlier statement of the same batch";

    const pqbi_form *const source = pqbi_form_of(batch, statement);
    return pqbi_is_copy(source) || pqbi_sql_is_control(source->what.kind)
               ? "refers to a COPY or to transaction control, which returns no rows"
               : NULL;
}

int pqb_set_ref(pqb_batch *batch, size_t n, size_t statement, size_t column)
{
    const int code = begin_change_of_last(batch);
    if (code != PQB_OK)
        return code;

    const char *const problem = reference_problem(batch, n, statement);
    if (problem != NULL)
        return blame_value(batch, refuse_last(batch, PQB_E_USAGE, ""), n, problem);
    return add_reference(batch, n, source_for(batch, statement, column))
               ? PQB_OK
               : refuse_last(batch, PQB_E_MEMORY, "out of memory");
}

/* ---- COPY ---- */

static int add_copy(pqb_batch *batch, const char *sql, pqbi_sql_kind kind, bool usable,
                    pqbi_extra extra)
{
    const int code = pqbi_batch_may_change(batch);
    if (code != PQB_OK)
        return code;
    if (!usable)
        return refuse(batch, PQB_E_USAGE, sql, "its data or its function is a NULL pointer");
    if (extra.copy_length > 0) {
        extra.copy_bytes = pqbi_arena_copy(&batch->arena, extra.copy_bytes, extra.copy_length);
        if (extra.copy_bytes == NULL)
            return refuse_for_memory(batch, sql);
    }
    if (add(batch, &(pqbi_form){sql, .copy = kind}, NULL) != PQB_OK)
        return batch->add_status;

    batch->bytes += extra.copy_length;
    extra.least = -1;
    return set_last_extra(batch, &extra);
}

int pqb_add_copy_in(pqb_batch *batch, const char *sql, const void *bytes, size_t length)
{
    return add_copy(batch, sql, PQBI_SQL_COPY_IN, bytes != NULL || length == 0,
                    (pqbi_extra){.copy_bytes = bytes, .copy_length = length});
}

int pqb_add_copy_source(pqb_batch *batch, const char *sql, pqb_source_fn source, void *data)
{
    return add_copy(batch, sql, PQBI_SQL_COPY_IN, source != NULL,
                    (pqbi_extra){.source = source, .data = data});
}

int pqb_add_copy_out(pqb_batch *batch, const char *sql, pqb_sink_fn sink, void *data)
{
    return add_copy(batch, sql, PQBI_SQL_COPY_OUT, sink != NULL,
                    (pqbi_extra){.sink = sink, .data = data});
}

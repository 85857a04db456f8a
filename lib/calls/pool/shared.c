/* Copies callers' statements into a shared transaction, and brings each its own answers back. */
#include "calls/pool/pool.h"

static pqb_value value_of(const pqb_batch *from, size_t i, size_t n, pqbi_param param, size_t first)
{
    const pqbi_source *const source =
        from->references.count > 0 ? pqbi_reference_at(from, i, n) : NULL;

    if (source != NULL)
        return pqb_ref(first + source->statement, source->column);
    if (param.bytes == NULL)
        return pqb_null();
    return param.binary ? pqb_binary(0, param.bytes, param.length)
                        : pqb_text_n(param.bytes, param.length);
}

static void copy_statement(pqb_batch *to, const pqb_batch *from, size_t i, size_t first)
{
    const pqbi_form *const form = pqbi_form_of(from, i);
    const pqbi_extra *const extra = pqbi_extra_of(from, i);
    const unsigned char *cursor = from->statements[i].values;
    const unsigned flags = to->flags;

    if (form->value_count > to->param_capacity) {
        pqb_value *const values =
            pqbi_grow(to->params, &to->param_capacity, form->value_count, sizeof *values);
        if (values == NULL) {
            to->add_status = pqbi_batch_fail(to, PQB_E_MEMORY, "");
            return;
        }
        to->params = values;
    }
    for (size_t n = 0; n < form->value_count; n++)
        to->params[n] =
            pqb_typed(form->types[n], value_of(from, i, n, pqbi_param_next(&cursor), first));

    to->flags = form->result_format == 1 ? flags | PQB_BINARY_RESULTS
                                         : flags & ~(unsigned)PQB_BINARY_RESULTS;
    pqb_add_values(to, form->sql, form->value_count, to->params);
    to->flags = flags;
    if (extra != NULL && extra->least >= 0)
        pqb_expect(to, extra->least, extra->most);
}

void pqbi_copy_statements(pqb_batch *to, const pqb_batch *from)
{
    const size_t first = to->count;

    for (size_t i = 0; i < from->count; i++)
        copy_statement(to, from, i, first);
}

/* A merged statement's result holds others' rows too, so the batch gets a copy of its own. */
static bool take_answer(pqb_batch *batch, size_t i, pqb_batch *shared, size_t copy)
{
    pqbi_statement *const statement = &batch->statements[i];
    const pqbi_statement answered = shared->statements[copy];

    statement->affected = answered.affected;
    statement->marks = answered.marks & PQBI_WAS_MERGED;
    statement->why_single = answered.why_single;
    if (answered.rows.own == NULL)
        return true;

    statement->rows.own = pqb_take_result(shared, copy);
    const bool is_whole = statement->rows.own != NULL &&
                          (batch->references.count == 0 ||
                           pqbi_sources_read(batch, i, (size_t)PQnfields(statement->rows.own)));
    if (batch->flags & PQB_DISCARD_ROWS) {
        PQclear(statement->rows.own);
        statement->rows.own = NULL;
    }
    return is_whole;
}

void pqbi_take_answers(pqb_batch *batch, pqb_batch *shared, size_t first)
{
    bool is_whole = shared->status == PQB_OK;

    pqbi_end_batch(batch, PQB_OK, PQB_COMMITTED);
    for (size_t i = 0; is_whole && i < batch->count; i++)
        is_whole = take_answer(batch, i, shared, first + i);
    if (!is_whole)
        pqbi_batch_fail(
            batch, PQB_E_MEMORY,
            "out of memory: row counts and rows are missing, but the outcomes are true");
}

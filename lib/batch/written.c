/*
 * Under PQB_MERGE a statement has two forms. It is judged and merged in that of its pattern, with
 * its literals as values. By itself it is always sent as it was written, so its errors, its plan
 * and its comments are its own.
 */
#include "batch/batch.h"

/* A longer text would not fit in a chunk. */
enum { LONGEST_TEXT = 1024 * 1024 };

static bool intern(pqb_batch *batch, size_t i, const pqbi_form *wanted)
{
    return pqbi_forms_intern(&batch->forms, i > 0 ? batch->statements[i - 1].form : UINT32_MAX,
                             wanted, true, &batch->statements[i].form);
}

static bool keep_as_written(pqb_batch *batch, size_t i, const pqbi_form *written)
{
    batch->statements[i].has_literals = false;
    batch->statements[i].row_count = 1;
    return intern(batch, i, written);
}

/* False if memory ran out. */
static bool keep_literals(pqb_batch *batch, size_t i, const pqbi_form *written,
                          const pqbi_buffer *literals, size_t rows)
{
    pqbi_statement *const statement = &batch->statements[i];

    statement->row_count = (uint16_t)rows;
    statement->has_literals = literals->length > 0;
    statement->has_backslash = memchr(written->sql, '\\', written->sql_length) != NULL;
    if (statement->has_literals)
        statement->values = pqbi_arena_copy(&batch->arena, literals->bytes, literals->length);
    return statement->values != NULL;
}

/* Earlier statements of the pattern had only NULL where statement i brings a cast. */
static void share_cast(pqb_batch *batch, size_t i, uint32_t old_form)
{
    const size_t first = batch->patterns.first;
    const uint32_t form = batch->statements[i].form;

    for (size_t n = first; n < i; n++) {
        if (batch->statements[n].form != old_form || pqbi_written_of(batch, n)->first_use <= first)
            continue;
        batch->statements[n].form = form;
        batch->forms.items[old_form].uses--;
        batch->forms.items[form].uses++;
    }
}

/* False if memory ran out. */
static bool read_statement(pqb_batch *batch, size_t i, pqbi_form *written)
{
    pqbi_patterns *const all = &batch->patterns;
    pqbi_pattern *const pattern = &all->pair[!all->newer];
    pqbi_statement *const statement = &batch->statements[i];
    pqbi_form wanted = *written;
    bool adds_cast = false;

    if (written->sql_length > LONGEST_TEXT ||
        !pqbi_read_pattern(pattern, written->sql, written->value_count, batch->forms.dialect))
        return keep_as_written(batch, i, written);
    if (written->value_count == 0 || pattern->rows > 1) {
        wanted.value_count = pattern->width;
        wanted.types = pqbi_types_of_row(batch, pattern->width, written, statement);
        if (wanted.types == NULL)
            return keep_as_written(batch, i, written);
    }
    if (!keep_literals(batch, i, written, &pattern->literals, pattern->rows))
        return false;

    const bool joins =
        all->last != 0 && pqbi_join_patterns(pattern, &all->pair[all->newer], &adds_cast);
    const uint32_t last_form = joins ? batch->statements[all->last - 1].form : 0;
    if (joins && !adds_cast) {
        wanted.sql = batch->forms.items[last_form].sql;
        wanted.sql_length = batch->forms.items[last_form].sql_length;
    } else if (statement->has_literals || pattern->has_comments || pattern->rows > 1) {
        pqbi_buffer_reset(&all->sql);
        pqbi_write_pattern(pattern, &all->sql);
        wanted.sql = all->sql.failed ? NULL : all->sql.bytes;
        wanted.sql_length = all->sql.length;
    }
    if (wanted.sql == NULL || !intern(batch, i, &wanted))
        return false;
    if (adds_cast)
        share_cast(batch, i, last_form);
    written->is_own_form = wanted.sql == written->sql && wanted.types == written->types &&
                           !pqbi_form_depends_on_dialect(written);
    all->first = joins ? all->first : i;
    all->last = i + 1;
    all->newer = !all->newer;
    return true;
}

/* If so, gives the literals that the text has in place of the last one's. */
static const pqbi_buffer *repeats_last(pqb_batch *batch, const pqbi_form *written)
{
    pqbi_patterns *const all = &batch->patterns;
    pqbi_buffer *const literals = &all->pair[!all->newer].literals;

    pqbi_buffer_reset(literals);
    return all->last != 0 && written->sql_length <= LONGEST_TEXT &&
                   pqbi_same_types(written, pqbi_written_of(batch, all->last - 1)) &&
                   pqbi_repeats_pattern(&all->pair[all->newer], written->sql, batch->forms.dialect,
                                        literals)
               ? literals
               : NULL;
}

/*
 * A batch that is filled again keeps its texts for as long as they come in the same order, so what
 * their first reading found still holds. False if memory ran out.
 */
static bool read_text(pqb_batch *batch, size_t i, pqbi_form *written)
{
    pqbi_patterns *const all = &batch->patterns;
    const bool was_unread = all->last != 0 && all->is_unread;

    all->is_unread = written->is_own_form && (all->last == 0 || was_unread);
    if (all->is_unread) {
        all->first = i;
        all->last = written->first_use = i + 1;
        return keep_as_written(batch, i, written);
    }
    if (was_unread) {
        const pqbi_form *const last = pqbi_written_of(batch, all->last - 1);
        if (!pqbi_read_pattern(&all->pair[all->newer], last->sql, last->value_count,
                               batch->forms.dialect))
            return false;
    }

    const pqbi_buffer *const literals = repeats_last(batch, written);
    written->first_use = literals != NULL && literals->length == 0 ? all->last : i + 1;
    if (literals == NULL)
        return read_statement(batch, i, written);
    batch->statements[i].form = batch->statements[all->last - 1].form;
    return literals->length == 0 || keep_literals(batch, i, written, literals, 1);
}

bool pqbi_find_form(pqb_batch *batch, size_t i)
{
    pqbi_statement *const statement = &batch->statements[i];
    pqbi_form *const written = &batch->written.items[statement->written - 1];

    if (written->first_use == 0 && !read_text(batch, i, written))
        return false;

    const pqbi_statement *const model = &batch->statements[written->first_use - 1];
    pqbi_form *const form = &batch->forms.items[model->form];
    statement->form = model->form;
    statement->row_count = model->row_count;
    statement->has_literals = model->has_literals;
    statement->has_backslash = model->has_backslash;
    if (model->has_literals)
        statement->values = model->values;
    written->what = form->what;
    form->copy = written->copy;
    form->uses++;
    return true;
}

bool pqbi_batch_read_as(pqb_batch *batch, pqbi_dialect dialect)
{
    bool differs = false;

    if (pqbi_forms_classify(&batch->forms, dialect))
        for (size_t n = 0; n < batch->written.count; n++)
            differs |= pqbi_form_depends_on_dialect(&batch->written.items[n]);
    if (!differs)
        return true;

    pqbi_forms_empty(&batch->forms);
    (void)pqbi_forms_classify(&batch->forms, dialect);
    batch->patterns.last = 0;
    for (size_t n = 0; n < batch->written.count; n++)
        batch->written.items[n].first_use = 0;
    for (size_t i = 0; i < batch->count && batch->add_status == PQB_OK; i++)
        if (!pqbi_find_form(batch, i))
            pqbi_batch_refuse_change(batch, PQB_E_MEMORY, "out of memory");
    return batch->add_status == PQB_OK;
}

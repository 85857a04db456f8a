#include "speed/merge/workspace.h"

bool pqbi_workspace_start(pqbi_workspace *work, const pqbi_recipe *recipe, size_t rows)
{
    *work = (pqbi_workspace){work->memory, work->text, work->requests, .recipe = recipe};
    pqbi_arena_reset(&work->memory);
    pqbi_buffer_reset(&work->requests);
    work->rows = pqbi_workspace_array(work, rows, sizeof *work->rows);
    work->cells = pqbi_workspace_array(work, rows * recipe->width, sizeof *work->cells);
    work->fits = pqbi_workspace_array(work, 2 * recipe->width, 1);
    return !work->failed;
}

void pqbi_workspace_free(pqbi_workspace *work)
{
    pqbi_arena_free(&work->memory);
    pqbi_buffer_free(&work->text);
    pqbi_buffer_free(&work->requests);
}

void *pqbi_workspace_array(pqbi_workspace *work, size_t count, size_t item_size)
{
    void *const array = pqbi_arena_allocate(&work->memory, count * item_size);

    work->failed |= array == NULL;
    return array;
}

/* ---- Requests ---- */

/* Moves what has been written to a place where it stays, with a terminator. */
static const char *take_text(pqbi_workspace *work)
{
    pqbi_buffer_append(&work->text, "", 1);

    const char *const copy = pqbi_arena_copy(&work->memory, work->text.bytes, work->text.length);
    work->failed |= copy == NULL || work->text.failed;
    pqbi_buffer_reset(&work->text);
    return copy;
}

void pqbi_add_request(pqbi_workspace *work, pqbi_chunk_role role, const char *sql,
                      size_t most_values, int result_format)
{
    pqbi_chunk_request *const added = (void *)pqbi_buffer_reserve(&work->requests, sizeof *added);
    const pqbi_request request = {.sql = sql != NULL ? sql : take_text(work),
                                  .types = pqbi_workspace_array(work, most_values, sizeof(Oid)),
                                  .values = pqbi_workspace_array(work, most_values, sizeof(char *)),
                                  .lengths = pqbi_workspace_array(work, most_values, sizeof(int)),
                                  .formats = pqbi_workspace_array(work, most_values, sizeof(int)),
                                  .result_format = result_format};

    work->failed |= added == NULL;
    if (added == NULL)
        return;
    *added = (pqbi_chunk_request){role, request};
    work->requests.length += sizeof *added;
    work->request = &added->request;
}

/* For a value that has been written to the text. */
static void end_value(pqbi_workspace *work, Oid type, bool binary, bool is_null)
{
    const int length = (int)work->text.length;
    const char *const value = take_text(work);

    if (work->failed)
        return;

    const int n = work->request->count++;
    ((Oid *)work->request->types)[n] = type;
    ((const char **)work->request->values)[n] = is_null ? NULL : value;
    ((int *)work->request->lengths)[n] = length;
    ((int *)work->request->formats)[n] = binary;
}

void pqbi_add_value(pqbi_workspace *work, Oid type, pqbi_param value)
{
    if (value.bytes != NULL)
        pqbi_buffer_append(&work->text, value.bytes, value.length);
    end_value(work, type, value.binary, value.bytes == NULL);
}

void pqbi_add_int8(pqbi_workspace *work, int64_t value)
{
    char bytes[sizeof value];

    pqbi_binary_put(bytes, sizeof bytes, value);
    pqbi_add_value(work, PQBI_OID_INT8, (pqbi_param){bytes, sizeof bytes, .binary = true});
}

/* ---- A round's arrays ---- */

static void add_values(pqbi_workspace *work, const pqbi_round *round, size_t parameter)
{
    const pqbi_packing *const packing = &work->recipe->packings[parameter];
    const pqbi_element *const element = &packing->element;
    const bool binary = (work->fits[parameter] & PQBI_FITS_BINARY) != 0;
    const pqbi_row *const rows = work->rows;
    const pqbi_operand *const cells = work->cells + parameter;
    const size_t width = work->recipe->width;
    pqbi_buffer *const out = &work->text;

    if (binary)
        pqbi_array_start(out, element->type, round->count);
    for (uint32_t n = round->count, i = round->first; n > 0; n--, i = rows[i].next) {
        if (binary)
            pqbi_array_add_binary(out, element, cells[i * width].binary);
        else
            pqbi_array_add_text(out, (char)(i == round->first ? '{' : element->delimiter),
                                cells[i * width].given);
    }
    if (!binary)
        pqbi_buffer_text(out, "}");
    end_value(work, packing->array_type, binary, false);
}

/* The array after the parameters' own: the followers of a sum, or else the positions. */
static void add_extra(pqbi_workspace *work, const pqbi_round *round)
{
    pqbi_array_start(&work->text, PQBI_OID_INT4, round->count);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = work->rows[i].next) {
        const pqbi_row *const row = &work->rows[i];
        pqbi_array_add_int4(&work->text, work->is_summed ? row->follower + (row->follower > 0)
                                                         : row->owner * PQBI_MAX_CHUNK + n);
    }
    end_value(work, PQBI_OID_INT4_ARRAY, true, false);
}

void pqbi_add_arrays(pqbi_workspace *work, const pqbi_round *round)
{
    for (size_t i = 0; i < work->recipe->width; i++)
        add_values(work, round, i);
    if (work->recipe->numbered)
        add_extra(work, round);
    if (!work->is_summed)
        return;
    pqbi_array_start(&work->text, PQBI_OID_INT4, work->key_count);
    for (uint32_t i = 0; i < work->count; i++)
        if (work->rows[i].previous == 0)
            pqbi_array_add_int4(&work->text, i + 1);
    end_value(work, PQBI_OID_INT4_ARRAY, true, false);
}

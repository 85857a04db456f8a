#include "speed/merge/workspace.h"

void pqbi_workspace_reset(pqbi_workspace *workspace)
{
    pqbi_arena_reset(&workspace->memory);
    pqbi_buffer_reset(&workspace->requests);
    workspace->failed = false;
}

void pqbi_workspace_free(pqbi_workspace *workspace)
{
    pqbi_arena_free(&workspace->memory);
    pqbi_buffer_free(&workspace->text);
    pqbi_buffer_free(&workspace->requests);
}

void *pqbi_workspace_array(pqbi_workspace *workspace, size_t count, size_t item_size)
{
    void *const array = pqbi_arena_allocate(&workspace->memory, count * item_size);

    workspace->failed |= array == NULL;
    return array;
}

/* libpq wants a terminator after a value in text. */
static const char *copy(pqbi_workspace *workspace, const char *bytes, size_t length)
{
    char *const room = pqbi_workspace_array(workspace, length + 1, 1);

    if (room == NULL || bytes == NULL)
        return NULL;
    room[length] = '\0';
    return memcpy(room, bytes, length);
}

const char *pqbi_take_text(pqbi_workspace *workspace)
{
    const char *const text = copy(workspace, workspace->text.bytes, workspace->text.length);

    workspace->failed |= workspace->text.failed;
    pqbi_buffer_reset(&workspace->text);
    return text;
}

/* ---- Requests ---- */

void pqbi_add_request(pqbi_workspace *workspace, pqbi_chunk_role role, const char *sql,
                      size_t most_values, int result_format)
{
    pqbi_chunk_request *const added =
        (void *)pqbi_buffer_reserve(&workspace->requests, sizeof *added);

    workspace->values = pqbi_workspace_array(workspace, most_values,
                                             sizeof(char *) + 2 * sizeof(int) + sizeof(Oid));
    workspace->failed |= added == NULL;
    if (added == NULL || workspace->values == NULL)
        return;
    workspace->lengths = (int *)(void *)(workspace->values + most_values);
    workspace->formats = workspace->lengths + most_values;
    workspace->types = (Oid *)(workspace->formats + most_values);
    *added = (pqbi_chunk_request){role,
                                  {sql, 0, workspace->types, workspace->values, workspace->lengths,
                                   workspace->formats, result_format}};
    workspace->requests.length += sizeof *added;
    workspace->request = &added->request;
}

void pqbi_add_value(pqbi_workspace *workspace, Oid type, pqbi_param value)
{
    if (workspace->failed)
        return;

    const int n = workspace->request->count++;
    workspace->types[n] = type;
    workspace->values[n] = copy(workspace, value.bytes, value.length);
    workspace->lengths[n] = (int)value.length;
    workspace->formats[n] = value.binary;
}

void pqbi_add_int8(pqbi_workspace *workspace, int64_t value)
{
    char bytes[sizeof value];

    pqbi_binary_put(bytes, sizeof bytes, value);
    pqbi_add_value(workspace, PQBI_OID_INT8, (pqbi_param){bytes, sizeof bytes, .binary = true});
}

/* ---- A round's arrays ---- */

/* For the one that has been written to the text. */
static void add_array(pqbi_workspace *workspace, Oid type, bool binary)
{
    pqbi_buffer *const text = &workspace->text;

    workspace->failed |= text->failed;
    pqbi_add_value(workspace, type, (pqbi_param){text->bytes, text->length, .binary = binary});
    pqbi_buffer_reset(text);
}

static void add_values(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                       const pqbi_schedule *schedule, const pqbi_round *round, size_t parameter)
{
    const pqbi_element *const element = &recipe->packings[parameter].element;
    const bool binary = (schedule->fits[parameter] & PQBI_FITS_BINARY) != 0;
    pqbi_buffer *const out = &workspace->text;

    if (binary)
        pqbi_array_start(out, element->type, round->count);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next) {
        const pqbi_operand *const cell = &schedule->cells[i * recipe->width + parameter];
        if (binary)
            pqbi_array_add_binary(out, element, cell->binary);
        else
            pqbi_array_add_text(out, (char)(n == 0 ? '{' : element->delimiter), cell->given);
    }
    if (!binary)
        pqbi_buffer_text(out, "}");
    add_array(workspace, recipe->packings[parameter].array_type, binary);
}

/* The array after the parameters' own: the sums, the followers, or else the positions. */
static void add_extra(pqbi_workspace *workspace, const pqbi_schedule *schedule,
                      const pqbi_round *round)
{
    const bool has_sums = schedule->summed == PQBI_SUMMED_BY_CLIENT;
    pqbi_buffer *const out = &workspace->text;

    pqbi_array_start(out, has_sums ? PQBI_OID_INT8 : PQBI_OID_INT4, round->count);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next) {
        const pqbi_row *const row = &schedule->rows[i];
        if (has_sums)
            pqbi_array_add_integer(out, sizeof(int64_t), row->sum);
        else if (schedule->summed == PQBI_SUMMED_BY_SERVER)
            pqbi_array_add_integer(out, sizeof(int32_t), row->follower > 0 ? row->follower + 1 : 0);
        else
            pqbi_array_add_integer(out, sizeof(int32_t),
                                   (int64_t)schedule->owners[i] * PQBI_MAX_CHUNK + n);
    }
    add_array(workspace, has_sums ? PQBI_OID_INT8_ARRAY : PQBI_OID_INT4_ARRAY, true);
}

void pqbi_add_arrays(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                     const pqbi_schedule *schedule, const pqbi_round *round)
{
    for (size_t i = 0; i < recipe->width; i++)
        add_values(workspace, recipe, schedule, round, i);
    if (recipe->numbered || schedule->summed)
        add_extra(workspace, schedule, round);
    if (schedule->summed != PQBI_SUMMED_BY_SERVER)
        return;
    pqbi_array_start(&workspace->text, PQBI_OID_INT4, schedule->key_count);
    for (uint32_t i = 0; i < schedule->count; i++)
        if (schedule->rows[i].leader == i)
            pqbi_array_add_integer(&workspace->text, sizeof(int32_t), i + 1);
    add_array(workspace, PQBI_OID_INT4_ARRAY, true);
}

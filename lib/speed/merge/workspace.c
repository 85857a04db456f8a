#include "speed/merge/workspace.h"

void pqbi_workspace_reset(pqbi_workspace *workspace)
{
    pqbi_arena_reset(&workspace->memory);
    pqbi_buffer_reset(&workspace->requests);
    pqbi_buffer_reset(&workspace->text);
    workspace->written = 0;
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

/* ---- Requests ---- */

/* Ends what has been written to the text since the last call, and returns its length. */
static size_t end_text(pqbi_workspace *workspace)
{
    const size_t length = workspace->text.length - workspace->written;

    pqbi_buffer_append(&workspace->text, "", 1);
    workspace->written = workspace->text.length;
    return length;
}

void pqbi_add_request(pqbi_workspace *workspace, pqbi_chunk_role role, const char *sql,
                      size_t most_values, int result_format)
{
    pqbi_chunk_request *const added =
        (void *)pqbi_buffer_reserve(&workspace->requests, sizeof *added);

    workspace->values = pqbi_workspace_array(workspace, most_values,
                                             sizeof(char *) + 2 * sizeof(int) + sizeof(Oid));
    workspace->failed |= added == NULL;
    if (sql == NULL)
        (void)end_text(workspace);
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

/* For a value that has been written to the text. Where that lies is known only at the end. */
static void end_value(pqbi_workspace *workspace, Oid type, bool binary, bool is_null)
{
    if (workspace->failed)
        return;

    const int n = workspace->request->count++;
    workspace->types[n] = type;
    workspace->values[n] = is_null ? NULL : "";
    workspace->lengths[n] = (int)end_text(workspace);
    workspace->formats[n] = binary;
}

void pqbi_add_value(pqbi_workspace *workspace, Oid type, pqbi_param value)
{
    if (value.bytes != NULL)
        pqbi_buffer_append(&workspace->text, value.bytes, value.length);
    end_value(workspace, type, value.binary, value.bytes == NULL);
}

void pqbi_add_int8(pqbi_workspace *workspace, int64_t value)
{
    char bytes[sizeof value];

    pqbi_binary_put(bytes, sizeof bytes, value);
    pqbi_add_value(workspace, PQBI_OID_INT8, (pqbi_param){bytes, sizeof bytes, .binary = true});
}

size_t pqbi_end_requests(pqbi_workspace *workspace)
{
    pqbi_chunk_request *const requests = (void *)workspace->requests.bytes;
    const size_t count = workspace->failed || workspace->text.failed
                             ? 0
                             : workspace->requests.length / sizeof *requests;
    const char *at = workspace->text.bytes;

    for (size_t r = 0; r < count; r++) {
        pqbi_request *const request = &requests[r].request;
        if (request->sql == NULL) {
            request->sql = at;
            at += strlen(at) + 1;
        }
        for (int n = 0; n < request->count; at += request->lengths[n++] + 1)
            if (request->values[n] != NULL)
                ((const char **)request->values)[n] = at;
    }
    return count;
}

/* ---- A round's arrays ---- */

static void add_values(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                       const pqbi_schedule *schedule, const pqbi_round *round, size_t parameter)
{
    const pqbi_element *const element = &recipe->packings[parameter].element;
    const bool binary = (schedule->fits[parameter] & PQBI_FITS_BINARY) != 0;
    const pqbi_row *const rows = schedule->rows;
    const pqbi_operand *const cells = schedule->cells + parameter;
    const size_t width = recipe->width;
    pqbi_buffer *const out = &workspace->text;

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
    end_value(workspace, recipe->packings[parameter].array_type, binary, false);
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
    end_value(workspace, has_sums ? PQBI_OID_INT8_ARRAY : PQBI_OID_INT4_ARRAY, true, false);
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
        if (schedule->rows[i].previous == 0)
            pqbi_array_add_integer(&workspace->text, sizeof(int32_t), i + 1);
    end_value(workspace, PQBI_OID_INT4_ARRAY, true, false);
}

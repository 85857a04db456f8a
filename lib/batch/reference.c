/*
 * Reads the columns that references need as their rows come, since the batch may keep no rows; and
 * passes them on.
 */
#include "base/codec/number.h"
#include "batch/array.h"
#include "batch/batch.h"

bool pqbi_source_set_text(pqb_batch *batch, pqbi_source *source, const char *text, size_t length)
{
    const char *const copy = pqbi_arena_copy(&batch->run_memory, text, length + 1);
    if (copy == NULL)
        return false;
    source->reading.has_value = true;
    source->reading.value = (pqbi_param){copy, length, .terminated = true};
    return true;
}

/* No setting changes the text of a binary key, so the client can write that. */
static bool read_cell(pqb_batch *batch, pqbi_source *source, const pqbi_cell *cell)
{
    const pqbi_codec codec = cell->binary ? pqbi_codec_of(cell->type) : PQBI_CODEC_NONE;
    char key[PQBI_FLOAT_TEXT] = "";
    size_t length = 0;

    source->reading.type = cell->type;
    if (pqbi_codec_is_integer(codec) && cell->length <= sizeof(int64_t))
        length = pqbi_write_int(key, pqbi_binary_signed(cell->bytes, cell->length));
    if (codec == PQBI_CODEC_UUID && cell->length == PQBI_UUID_SIZE)
        length = pqbi_write_uuid(key, (const unsigned char *)cell->bytes);
    if (length > 0)
        return pqbi_source_set_text(batch, source, key, length);
    if (!pqbi_source_set_text(batch, source, cell->bytes, cell->length))
        return false;
    source->reading.value.binary =
        cell->binary && (codec != PQBI_CODEC_STRING || cell->type == PQBI_OID_JSON);
    return true;
}

bool pqbi_sources_read(pqb_batch *batch, size_t i, size_t columns)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);
    bool kept = true;

    for (pqbi_source *source = extra != NULL ? extra->ties.sources : NULL; source != NULL;
         source = source->next) {
        source->reading.rows += pqb_row_count(batch, i);
        if (source->reading.rows != 1 || source->column >= columns)
            continue;
        const pqbi_cell cell = pqbi_batch_cell(batch, i, 0, source->column);
        source->reading.has_value |= cell.refusal == PQB_E_NULL;
        kept &= cell.bytes == NULL || read_cell(batch, source, &cell);
    }
    return kept;
}

/* ---- References that have no value ---- */

/* Among independent statements, the key of a row that was rolled back is of no use to another. */
static const char *lack_in(const pqb_batch *batch, const pqbi_source *source)
{
    const pqb_outcome outcome = (pqb_outcome)batch->statements[source->statement].outcome;

    if (outcome == PQB_SKIPPED || outcome == PQB_FAILED ||
        (outcome == PQB_ROLLED_BACK && pqbi_is_independent(batch)))
        return "it refers to a statement that failed or was undone";
    if (source->reading.rows != 1)
        return source->reading.rows == 0 ? "it refers to a statement that returned no row"
                                         : "it refers to a statement that returned several rows";
    return source->reading.has_value ? NULL
                                     : "it refers to a column that its statement did not return";
}

bool pqbi_source_has_text(const pqb_batch *batch, const pqbi_source *source)
{
    return lack_in(batch, source) == NULL && !source->reading.value.binary;
}

static size_t size_as_added(const pqb_batch *batch, size_t i)
{
    const pqbi_form *const form = pqbi_written_of(batch, i);
    const unsigned char *cursor = pqbi_extra_of(batch, i)->ties.values;
    size_t size = form->sql_length;

    for (size_t n = 0; n < form->value_count; n++)
        size += pqbi_param_next(&cursor).length + PQBI_SENDING_OVERHEAD;
    return size;
}

pqbi_bad_reference pqbi_find_bad_reference(const pqb_batch *batch, size_t i)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);
    const size_t count = extra != NULL ? extra->ties.reference_count : 0;
    size_t size = count > 0 ? size_as_added(batch, i) : 0;

    for (size_t n = 0; n < count; n++) {
        const pqbi_source *const source = extra->ties.references[n].source;
        const char *why = lack_in(batch, source);
        size += source->reading.value.length;
        if (why == NULL && size > PQBI_MESSAGE_LIMIT)
            why = "it refers to values that make it larger than the server's limit of 1 GB";
        if (why != NULL)
            return (pqbi_bad_reference){why, &extra->ties.references[n]};
    }
    return (pqbi_bad_reference){NULL, NULL};
}

void pqbi_describe_bad_reference(const pqb_batch *batch, size_t i, pqbi_buffer *message)
{
    const pqbi_bad_reference bad = pqbi_extra_of(batch, i)->ties.bad;
    const pqbi_source *const source = bad.reference->source;

    pqbi_buffer_format(message, "%s ($%zu is column %zu of statement %zu)", bad.why,
                       bad.reference->value + 1, source->column, source->statement);
}

/* ---- Passing the values on ---- */

const pqbi_source *pqbi_reference_at(const pqb_batch *batch, size_t i, size_t n)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);

    for (size_t k = 0; extra != NULL && k < extra->ties.reference_count; k++)
        if (extra->ties.references[k].value == n)
            return extra->ties.references[k].source;
    return NULL;
}

/* Nothing is copied, however many statements refer to one large value. */
bool pqbi_references_resolve(pqb_batch *batch, size_t i)
{
    enum { LENT_SIZE = PQBI_PARAM_HEADER + sizeof(void *) };
    const pqbi_ties *const ties = &pqbi_extra_of(batch, i)->ties;
    const size_t count = pqbi_written_of(batch, i)->value_count;
    unsigned char *const start = pqbi_arena_reserve(&batch->run_memory, count * LENT_SIZE);
    if (start == NULL)
        return false;

    const unsigned char *cursor = ties->values;
    unsigned char *end = start;
    for (size_t n = 0, k = 0; n < count; n++) {
        pqbi_param value = pqbi_param_next(&cursor);
        if (k < ties->reference_count && ties->references[k].value == n) {
            value = ties->references[k++].source->reading.value;
            value.bytes = value.binary ? NULL : value.bytes;
        }
        const unsigned tag = PQBI_TAG_LENT | (value.binary ? PQBI_TAG_BINARY : 0) |
                             (value.terminated ? 0 : PQBI_TAG_UNTERMINATED);
        end = pqbi_param_end(end, value.bytes != NULL ? tag : PQBI_TAG_NULL, value.bytes,
                             value.length);
    }
    pqbi_arena_commit(&batch->run_memory, (size_t)(end - start));
    batch->statements[i].values = start;
    return true;
}

int pqb_parameter(const pqb_batch *batch, size_t i, size_t n, const char **bytes, size_t *length,
                  bool *binary)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (bytes == NULL || length == NULL)
        return PQB_E_USAGE;
    if (i >= batch->count || n >= pqbi_written_of(batch, i)->value_count)
        return PQB_E_RANGE;

    const pqbi_source *const source = pqbi_reference_at(batch, i, n);
    const unsigned char *cursor = batch->statements[i].values;
    pqbi_param param = pqbi_param_next(&cursor);
    while (n-- > 0)
        param = pqbi_param_next(&cursor);
    if (source != NULL && (source->reading.rows != 1 || !source->reading.has_value))
        return PQB_E_PENDING;
    if (source != NULL)
        param = source->reading.value;
    if (param.bytes == NULL)
        return PQB_E_NULL;

    *bytes = param.bytes;
    *length = param.length;
    if (binary != NULL)
        *binary = param.binary;
    return PQB_OK;
}

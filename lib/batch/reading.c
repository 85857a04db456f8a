/*
 * Reads the columns that references need as their rows come, since the batch may keep no rows; and
 * passes them on.
 */
#include "base/codec/binary.h"
#include "base/codec/number.h"
#include "batch/batch.h"
#include "batch/value.h"

#include <stdio.h>

enum {
    UUID_SIZE = 16,
    SHORT_TEXT = 40,
    LENT_SIZE = 1 + sizeof(uint32_t) + sizeof(void *) /* a packed value that is lent */
};

static bool keep(pqb_batch *batch, pqbi_source *source, pqbi_reading_kind kind, const char *bytes,
                 size_t length)
{
    pqbi_arena *const memory = &batch->references.memory;
    unsigned char *const copy = pqbi_arena_reserve(memory, length + 1);
    if (copy == NULL)
        return false;
    memcpy(copy, bytes, length);
    copy[length] = '\0';
    pqbi_arena_commit(memory, length + 1);
    source->reading.kind = kind;
    source->reading.bytes = (const char *)copy;
    source->reading.length = length;
    return true;
}

bool pqbi_source_set_text(pqb_batch *batch, pqbi_source *source, const char *text, size_t length)
{
    return keep(batch, source, PQBI_READING_TEXT, text, length);
}

/* The text of a binary key, which no setting changes. Returns its length, or 0 for other types. */
static size_t write_key(char out[SHORT_TEXT], const pqbi_cell *cell)
{
    size_t length = 0;

    if ((cell->type == PQBI_OID_INT2 || cell->type == PQBI_OID_INT4 ||
         cell->type == PQBI_OID_INT8) &&
        cell->length <= sizeof(int64_t))
        return pqbi_write_int(out, pqbi_binary_signed(cell->bytes, cell->length));
    for (size_t n = 0; cell->type == PQBI_OID_UUID && cell->length == UUID_SIZE && n < UUID_SIZE;
         n++)
        length += (size_t)snprintf(out + length, SHORT_TEXT - length, "%s%02x",
                                   n == 4 || n == 6 || n == 8 || n == 10 ? "-" : "",
                                   (unsigned char)cell->bytes[n]);
    return length;
}

static bool read_cell(pqb_batch *batch, pqbi_source *source, const pqbi_cell *cell)
{
    char key[SHORT_TEXT];

    source->reading.type = cell->type;
    if (!cell->binary || cell->type == PQBI_OID_TEXT || cell->type == PQBI_OID_VARCHAR ||
        cell->type == PQBI_OID_BPCHAR)
        return pqbi_source_set_text(batch, source, cell->bytes, cell->length);

    const size_t length = write_key(key, cell);
    return length > 0 ? pqbi_source_set_text(batch, source, key, length)
                      : keep(batch, source, PQBI_READING_BINARY, cell->bytes, cell->length);
}

bool pqbi_sources_read(pqb_batch *batch, size_t i, size_t columns)
{
    const pqbi_references *const all = &batch->references;
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);
    bool kept = true;

    for (pqbi_source *source = pqbi_source_numbered(all, extra ? extra->ties.first_source : 0);
         source != NULL; source = pqbi_source_numbered(all, source->next)) {
        pqbi_cell cell;
        source->reading.rows += pqb_row_count(batch, i);
        const int code = source->reading.rows == 1 && source->column < columns
                             ? pqbi_batch_cell(batch, i, 0, source->column, &cell)
                             : PQB_E_RANGE;
        if (code == PQB_E_NULL)
            source->reading.kind = PQBI_READING_NULL;
        if (code == PQB_OK)
            kept &= read_cell(batch, source, &cell);
    }
    return kept;
}

/* ---- References that have no value ---- */

/* Among independent statements, the key of a row that was rolled back is of no use to another. */
static pqbi_lack lack_in(const pqb_batch *batch, const pqbi_source *source)
{
    const pqb_outcome outcome = (pqb_outcome)batch->statements[source->statement].outcome;

    if (outcome == PQB_SKIPPED || outcome == PQB_FAILED ||
        (outcome == PQB_ROLLED_BACK && pqbi_is_independent(batch)))
        return PQBI_LACKS_SUCCESS;
    if (source->reading.rows != 1)
        return source->reading.rows == 0 ? PQBI_LACKS_ROW : PQBI_LACKS_ONE_ROW;
    return source->reading.kind == PQBI_READING_NONE ? PQBI_LACKS_COLUMN : PQBI_LACKS_NOTHING;
}

bool pqbi_source_has_text(const pqb_batch *batch, const pqbi_source *source)
{
    return lack_in(batch, source) == PQBI_LACKS_NOTHING &&
           source->reading.kind != PQBI_READING_BINARY;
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
    const uint32_t count = extra != NULL ? extra->ties.reference_count : 0;
    size_t size = count > 0 ? size_as_added(batch, i) : 0;

    for (uint32_t n = 0; n < count; n++) {
        const pqbi_source *const source = pqbi_source_of(&batch->references, &extra->ties, n);
        const pqbi_lack lack = lack_in(batch, source);
        size += source->reading.length;
        if (lack != PQBI_LACKS_NOTHING || size > PQBI_MESSAGE_LIMIT)
            return (pqbi_bad_reference){lack != PQBI_LACKS_NOTHING ? lack : PQBI_LACKS_ROOM,
                                        extra->ties.first_reference + n};
    }
    return (pqbi_bad_reference){PQBI_LACKS_NOTHING, 0};
}

const char *pqbi_lack_text(pqbi_lack lack)
{
    switch (lack) {
    case PQBI_LACKS_NOTHING:
        break;
    case PQBI_LACKS_SUCCESS:
        return "it refers to a statement that failed or was undone";
    case PQBI_LACKS_ROW:
        return "it refers to a statement that returned no row";
    case PQBI_LACKS_ONE_ROW:
        return "it refers to a statement that returned several rows";
    case PQBI_LACKS_COLUMN:
        return "it refers to a column that its statement did not return";
    case PQBI_LACKS_ROOM:
        return "it refers to values that make it larger than the server's limit of 1 GB";
    }
    return "";
}

void pqbi_describe_bad_reference(const pqb_batch *batch, size_t i, pqbi_buffer *message)
{
    const pqbi_bad_reference bad = pqbi_extra_of(batch, i)->ties.bad;
    const pqbi_reference *const reference = &batch->references.items[bad.reference];
    const pqbi_source *const source = &batch->references.sources[reference->source];

    pqbi_buffer_format(message, "%s ($%zu is column %zu of statement %zu)",
                       pqbi_lack_text(bad.lack), (size_t)reference->value + 1, source->column,
                       source->statement);
}

/* ---- Passing the values on ---- */

/* Nothing is copied, however many statements refer to one large value. */
static unsigned char *pack_as_lent(unsigned char *out, pqbi_param value)
{
    const uint32_t length = (uint32_t)value.length;

    if (value.bytes == NULL) {
        *out = PQBI_TAG_NULL;
        return out + 1;
    }
    *out = (unsigned char)(PQBI_TAG_LONG | PQBI_TAG_LENT | (value.binary ? PQBI_TAG_BINARY : 0) |
                           (value.terminated ? 0 : PQBI_TAG_UNTERMINATED));
    memcpy(out + 1, &length, sizeof length);
    memcpy(out + 1 + sizeof length, (const void *)&value.bytes, sizeof value.bytes);
    return out + LENT_SIZE;
}

bool pqbi_references_resolve(pqb_batch *batch, size_t i)
{
    pqbi_references *const all = &batch->references;
    const pqbi_ties *const ties = &pqbi_extra_of(batch, i)->ties;
    const size_t count = pqbi_written_of(batch, i)->value_count;
    unsigned char *const start = pqbi_arena_reserve(&all->memory, count * LENT_SIZE);
    if (start == NULL)
        return false;

    const unsigned char *cursor = ties->values;
    unsigned char *end = start;
    for (size_t n = 0, k = 0; n < count; n++) {
        pqbi_param value = pqbi_param_next(&cursor);
        if (k < ties->reference_count && all->items[ties->first_reference + k].value == n) {
            const pqbi_reading *const reading = &pqbi_source_of(all, ties, k++)->reading;
            value = (pqbi_param){reading->kind == PQBI_READING_TEXT ? reading->bytes : NULL,
                                 reading->length, false, true};
        }
        end = pack_as_lent(end, value);
    }
    pqbi_arena_commit(&all->memory, (size_t)(end - start));
    batch->statements[i].values = start;
    return true;
}

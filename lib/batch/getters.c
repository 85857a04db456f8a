/* Reads result values as C types, from text or binary format. */
#include "base/codec/number.h"
#include "batch/array.h"
#include "batch/batch.h"

#include <stdlib.h>

/* There is none unless the getter's other arguments are usable. */
static pqbi_cell cell_of(const pqb_batch *batch, size_t i, size_t row, size_t column, bool usable)
{
    return usable ? pqbi_batch_cell(batch, i, row, column) : (pqbi_cell){.refusal = PQB_E_USAGE};
}

static bool is_integer(const pqbi_cell *cell)
{
    if (cell->type == PQBI_OID_INT4 || cell->type == PQBI_OID_OID)
        return !cell->binary || cell->length == 4;
    return (cell->type == PQBI_OID_INT8 || cell->type == PQBI_OID_INT2) &&
           (!cell->binary || cell->length == (cell->type == PQBI_OID_INT8 ? 8 : 2));
}

/* A binary numeric is four words (digits, weight, sign, scale), then digits in base 10000. The
 * caller checks the buffer. */
static int write_numeric(pqbi_buffer *text, const pqbi_cell *cell)
{
    if (cell->length < 8 || cell->length != 8 + 2 * pqbi_binary_unsigned(cell->bytes, 2))
        return PQB_E_TYPE;
    const int64_t digits = (int64_t)pqbi_binary_unsigned(cell->bytes, 2);
    const int64_t weight = pqbi_binary_signed(cell->bytes + 2, 2);
    const uint64_t sign = pqbi_binary_unsigned(cell->bytes + 4, 2);
    const int64_t scale = (int64_t)pqbi_binary_unsigned(cell->bytes + 6, 2);

    if (sign >= 0xC000) {
        pqbi_buffer_text(text, sign == 0xF000 ? "-" : "");
        pqbi_buffer_text(text, sign == 0xC000 ? "NaN" : "Infinity");
        return PQB_OK;
    }
    pqbi_buffer_text(text, sign != 0 ? "-" : "");
    pqbi_buffer_text(text, weight < 0 ? "0" : "");
    for (int64_t n = weight < 0 ? weight + 1 : 0; n <= weight || 4 * (n - weight - 1) < scale;
         n++) {
        const uint64_t digit =
            n >= 0 && n < digits ? pqbi_binary_unsigned(cell->bytes + 8 + 2 * n, 2) : 0;
        pqbi_buffer_format(text, "%s%0*u", n == weight + 1 ? "." : "",
                           n == 0 && n <= weight ? 1 : 4, (unsigned)digit);
    }
    if (!text->failed) {
        text->length -= (size_t)(-scale & 3);
        text->bytes[text->length] = '\0';
    }
    return PQB_OK;
}

static int64_t binary_integer(const pqbi_cell *cell)
{
    return cell->type == PQBI_OID_OID ? (int64_t)pqbi_binary_unsigned(cell->bytes, cell->length)
                                      : pqbi_binary_signed(cell->bytes, cell->length);
}

/* Puts a numeric or an integer in text format, which may then lie in spare. */
static int spell_exactly(pqbi_cell *cell, pqbi_buffer *spare)
{
    if (cell->type != PQBI_OID_NUMERIC && !is_integer(cell))
        return cell->refusal;
    if (!cell->binary)
        return PQB_OK;
    if (cell->type != PQBI_OID_NUMERIC)
        pqbi_buffer_format(spare, "%lld", (long long)binary_integer(cell));
    else if (write_numeric(spare, cell) != PQB_OK)
        return PQB_E_TYPE;
    cell->bytes = spare->bytes;
    cell->length = spare->length;
    return spare->failed ? PQB_E_MEMORY : PQB_OK;
}

/* Reads such a number into whichever of the two is not NULL. */
static int read_exact(pqbi_cell cell, size_t scale, int64_t *units, double *real)
{
    pqbi_buffer spare = {0};
    int code = spell_exactly(&cell, &spare);

    if (code == PQB_OK)
        code = units != NULL ? pqbi_read_decimal(cell.bytes, scale, units)
                             : pqbi_read_float(cell.bytes, false, real);
    pqbi_buffer_free(&spare);
    return code;
}

int pqb_get_int(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t *out)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL);
    if (!is_integer(&cell))
        return read_exact(cell, 0, out, NULL);
    if (!cell.binary)
        return pqbi_read_decimal(cell.bytes, 0, out);
    *out = binary_integer(&cell);
    return PQB_OK;
}

int pqb_get_float(const pqb_batch *batch, size_t i, size_t row, size_t column, double *out)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL);
    const bool single = cell.type == PQBI_OID_FLOAT4;
    if (!single && cell.type != PQBI_OID_FLOAT8)
        return read_exact(cell, 0, NULL, out);
    if (!cell.binary)
        return pqbi_read_float(cell.bytes, single, out);
    if (cell.length != (single ? sizeof(float) : sizeof(double)))
        return PQB_E_TYPE;

    const uint64_t bits = pqbi_binary_unsigned(cell.bytes, cell.length);
    float narrow = 0;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(out, &bits, sizeof *out);
    if (single)
        *out = (double)narrow;
    return PQB_OK;
}

int pqb_get_bool(const pqb_batch *batch, size_t i, size_t row, size_t column, bool *out)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL);
    if (cell.type != PQBI_OID_BOOL || cell.length != 1)
        return cell.refusal;
    *out = cell.bytes[0] == (cell.binary ? 1 : 't');
    return PQB_OK;
}

int pqb_get_text(const pqb_batch *batch, size_t i, size_t row, size_t column, const char **out,
                 size_t *length)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL);
    const size_t skip =
        cell.binary && cell.type == PQBI_OID_JSONB && cell.bytes[0] == PQBI_JSONB_VERSION ? 1 : 0;
    if (cell.bytes == NULL ||
        (cell.binary && skip == 0 && pqbi_codec_of(cell.type) != PQBI_CODEC_STRING &&
         cell.type != PQBI_OID_NAME && cell.type != PQBI_OID_XML))
        return cell.refusal;
    *out = cell.bytes + skip;
    if (length != NULL)
        *length = cell.length - skip;
    return PQB_OK;
}

int pqb_get_bytes(const pqb_batch *batch, size_t i, size_t row, size_t column, void *buffer,
                  size_t capacity, size_t *length)
{
    const bool usable = length != NULL && (buffer != NULL || capacity == 0);
    pqbi_cell cell = cell_of(batch, i, row, column, usable);
    if (cell.type != PQBI_OID_BYTEA)
        return cell.refusal;

    const bool is_hex = !cell.binary && strncmp(cell.bytes, "\\x", 2) == 0;
    void *unescaped = NULL;
    if (!cell.binary && !is_hex) {
        cell.bytes = unescaped = PQunescapeBytea((const unsigned char *)cell.bytes, &cell.length);
        if (unescaped == NULL)
            return PQB_E_MEMORY;
    }
    const size_t size = *length = is_hex ? cell.length / 2 - 1 : cell.length;
    for (size_t n = 0; is_hex && size <= capacity && n < size; n++)
        ((unsigned char *)buffer)[n] = (unsigned char)pqbi_hex_byte(cell.bytes + 2 + 2 * n);
    if (!is_hex && size > 0 && size <= capacity)
        memcpy(buffer, cell.bytes, size);
    PQfreemem(unescaped);
    return size <= capacity ? PQB_OK : PQB_E_RANGE;
}

int pqb_get_timestamp(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t *micros)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, micros != NULL);
    if (cell.type != PQBI_OID_TIMESTAMPTZ && cell.type != PQBI_OID_TIMESTAMP &&
        cell.type != PQBI_OID_DATE)
        return cell.refusal;
    return cell.binary ? pqbi_read_binary_timestamp(cell.bytes, cell.length, micros)
                       : pqbi_read_timestamp(cell.bytes, cell.type, micros);
}

int pqb_get_uuid(const pqb_batch *batch, size_t i, size_t row, size_t column, unsigned char *out)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL);
    char decoded[PQBI_UUID_SIZE];
    if (cell.type != PQBI_OID_UUID ||
        !(cell.binary ? cell.length == PQBI_UUID_SIZE
                      : pqbi_uuid_to_binary(cell.bytes, cell.length, decoded)))
        return cell.refusal;
    memcpy(out, cell.binary ? cell.bytes : decoded, PQBI_UUID_SIZE);
    return PQB_OK;
}

int pqb_get_decimal(const pqb_batch *batch, size_t i, size_t row, size_t column, int scale,
                    int64_t *units)
{
    const bool usable = units != NULL && scale >= 0 && scale <= PQBI_MOST_SCALE;
    return read_exact(cell_of(batch, i, row, column, usable), (size_t)scale, units, NULL);
}

int pqb_get_digits(const pqb_batch *batch, size_t i, size_t row, size_t column, char *buffer,
                   size_t capacity, size_t *length)
{
    const bool usable = length != NULL && (buffer != NULL || capacity == 0);
    pqbi_cell cell = cell_of(batch, i, row, column, usable);
    pqbi_buffer spare = {0};
    int code = spell_exactly(&cell, &spare);

    if (code == PQB_OK) {
        *length = cell.length;
        code = cell.length < capacity ? PQB_OK : PQB_E_RANGE;
    }
    if (code == PQB_OK)
        memcpy(buffer, cell.bytes, cell.length + 1);
    pqbi_buffer_free(&spare);
    return code;
}

/* ---- Arrays of integers or strings ---- */

/* A binary array starts with its dimensions, flags, element type, length and lower bound. */
enum { WORD = 4, LENGTH_AT = 3 * WORD, HEADER = 5 * WORD };

typedef struct list {
    const char *at; /* the next element; end if there is none */
    const char *end;
    size_t most;         /* elements */
    bool trusts_escapes; /* no character's last byte can pass for a backslash */
} list;

/* PQB_E_RANGE if it has several dimensions. */
static int open_list(const pqbi_cell *cell, list *l)
{
    l->at = l->end = cell->bytes + cell->length;
    if (cell->binary) {
        if (cell->length < HEADER)
            return PQB_OK;
        l->at = cell->bytes + HEADER;
        l->most = pqbi_binary_unsigned(cell->bytes + LENGTH_AT, WORD);
        return pqbi_binary_unsigned(cell->bytes, WORD) == 1 && l->most <= cell->length / WORD
                   ? PQB_OK
                   : PQB_E_RANGE;
    }
    /* Bounds such as [0:2]= may come first. */
    const char *const brace = strchr(cell->bytes, '{');
    if (brace == NULL || brace[1] == '{')
        return PQB_E_RANGE;
    if (brace[1] != '}')
        l->at = brace + 1;
    for (const char *comma = brace; comma != NULL; comma = strchr(comma + 1, ','))
        l->most++;
    return PQB_OK;
}

/* Each of these two copies the next element to out. PQB_E_NULL if that is NULL. */
static int take_binary(list *l, char *out, size_t *length)
{
    const int64_t size = l->end - l->at >= WORD ? pqbi_binary_signed(l->at, WORD) : INT64_MAX;
    if (size > l->end - l->at - WORD)
        return PQB_E_TYPE;
    *length = size > 0 ? (size_t)size : 0;
    memcpy(out, l->at + WORD, *length);
    l->at += WORD + *length;
    return size < 0 ? PQB_E_NULL : PQB_OK;
}

static int take_text(list *l, char *out, size_t *length)
{
    const bool is_quoted = *l->at == '"';
    const char *at = l->at + is_quoted;

    for (; at < l->end - 1 && *at != (is_quoted ? '"' : ','); at++) {
        const bool escapes = is_quoted && *at == '\\';
        at += escapes;
        if (escapes && (!l->trusts_escapes || (*at != '\\' && *at != '"')))
            return PQB_E_AMBIGUOUS;
        out[(*length)++] = *at;
    }
    at += is_quoted;
    if (at >= l->end || (*at != ',' && at != l->end - 1))
        return PQB_E_AMBIGUOUS;
    l->at = at + 1;
    return !is_quoted && *length == 4 && memcmp(out, "NULL", 4) == 0 ? PQB_E_NULL : PQB_OK;
}

/* Into whichever of the two is not NULL. The strings lie behind the pointers to them. */
static int read_list(const pqb_batch *batch, const pqbi_cell *cell, int64_t **integers,
                     char ***strings, size_t *count)
{
    list l = {.trusts_escapes = !pqbi_characters_can_end_in_ascii(batch->forms.dialect.encoding)};
    int code = open_list(cell, &l);
    if (code != PQB_OK)
        return code;
    const bool fits = l.most < (SIZE_MAX - cell->length) / sizeof(int64_t);
    void *const block = fits ? malloc(l.most * sizeof(int64_t) + cell->length + 1) : NULL;
    if (block == NULL)
        return PQB_E_MEMORY;

    char *text = (char *)block + l.most * sizeof(int64_t);
    size_t n = 0;
    for (; code == PQB_OK && n < l.most && l.at < l.end; n++) {
        size_t length = 0;
        code = (cell->binary ? take_binary : take_text)(&l, text, &length);
        text[length] = '\0';
        if (strings != NULL) {
            ((char **)block)[n] = code == PQB_OK ? text : NULL;
            text += length + 1;
        } else if (code == PQB_OK && cell->binary) {
            ((int64_t *)block)[n] = pqbi_binary_signed(text, length);
        } else if (code == PQB_OK) {
            code = pqbi_read_decimal(text, 0, (int64_t *)block + n);
        }
        if (code == PQB_E_NULL)
            code = strings != NULL ? PQB_OK : PQB_E_RANGE;
    }
    if (code != PQB_OK) {
        free(block);
        return code;
    }
    if (strings != NULL)
        *strings = (char **)block;
    else
        *integers = block;
    *count = n;
    return PQB_OK;
}

int pqb_get_int_array(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t **out,
                      size_t *count)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL && count != NULL);
    const bool holds_integers = cell.type == PQBI_OID_INT2_ARRAY ||
                                cell.type == PQBI_OID_INT4_ARRAY ||
                                cell.type == PQBI_OID_INT8_ARRAY;
    return holds_integers ? read_list(batch, &cell, out, NULL, count) : cell.refusal;
}

int pqb_get_text_array(const pqb_batch *batch, size_t i, size_t row, size_t column, char ***out,
                       size_t *count)
{
    const pqbi_cell cell = cell_of(batch, i, row, column, out != NULL && count != NULL);
    const bool holds_strings =
        cell.type == PQBI_OID_TEXT_ARRAY || cell.type == PQBI_OID_VARCHAR_ARRAY ||
        cell.type == PQBI_OID_BPCHAR_ARRAY || cell.type == PQBI_OID_NAME_ARRAY;
    return holds_strings ? read_list(batch, &cell, NULL, out, count) : cell.refusal;
}

void pqb_free(void *elements)
{
    free(elements);
}

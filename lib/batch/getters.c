/* Reads result values as C types, from text or binary format. */
#include "base/codec/binary.h"
#include "base/codec/digits.h"
#include "base/codec/number.h"
#include "batch/array.h"
#include "batch/batch.h"

/* The size of a binary integer of this type, or 0 if it is no integer. */
static size_t integer_size(Oid type)
{
    if (type == PQBI_OID_INT4 || type == PQBI_OID_OID)
        return 4;
    if (type == PQBI_OID_INT8)
        return 8;
    return type == PQBI_OID_INT2 ? 2 : 0;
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

static int read_integer(const pqbi_cell *cell, int64_t *out)
{
    const size_t size = integer_size(cell->type);
    if (size == 0 || (cell->binary && cell->length != size))
        return PQB_E_TYPE;
    if (!cell->binary)
        return pqbi_read_decimal(cell->bytes, 0, out);

    *out = cell->type == PQBI_OID_OID ? (int64_t)pqbi_binary_unsigned(cell->bytes, size)
                                      : pqbi_binary_signed(cell->bytes, size);
    return PQB_OK;
}

/* Puts a numeric or an integer in text format, which may then lie in spare. */
static int spell_exactly(pqbi_cell *cell, pqbi_buffer *spare)
{
    int64_t integer = 0;

    if (cell->type != PQBI_OID_NUMERIC && integer_size(cell->type) == 0)
        return PQB_E_TYPE;
    if (!cell->binary)
        return PQB_OK;

    const int code =
        cell->type == PQBI_OID_NUMERIC ? write_numeric(spare, cell) : read_integer(cell, &integer);
    if (cell->type != PQBI_OID_NUMERIC)
        pqbi_buffer_format(spare, "%lld", (long long)integer);
    *cell = (pqbi_cell){spare->bytes, spare->length, cell->type, false};
    return spare->failed ? PQB_E_MEMORY : code;
}

/* Reads such a number into whichever of the two is not NULL. */
static int read_exact(pqbi_cell *cell, size_t scale, int64_t *units, double *real)
{
    pqbi_buffer spare = {0};
    int code = spell_exactly(cell, &spare);

    if (code == PQB_OK)
        code = units != NULL ? pqbi_read_decimal(cell->bytes, scale, units)
                             : pqbi_read_float(cell->bytes, false, real);
    pqbi_buffer_free(&spare);
    return code;
}

int pqb_get_int(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t *out)
{
    pqbi_cell cell;
    const int code = out != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    return cell.type == PQBI_OID_NUMERIC ? read_exact(&cell, 0, out, NULL)
                                         : read_integer(&cell, out);
}

static int read_real(const pqbi_cell *cell, double *out)
{
    const bool single = cell->type == PQBI_OID_FLOAT4;
    if (!cell->binary)
        return pqbi_read_float(cell->bytes, single, out);
    if (cell->length != (single ? sizeof(float) : sizeof(double)))
        return PQB_E_TYPE;

    const uint64_t bits = pqbi_binary_unsigned(cell->bytes, cell->length);
    if (single) {
        const uint32_t narrow_bits = (uint32_t)bits;
        float narrow = 0;
        memcpy(&narrow, &narrow_bits, sizeof narrow);
        *out = (double)narrow;
    } else {
        memcpy(out, &bits, sizeof *out);
    }
    return PQB_OK;
}

int pqb_get_float(const pqb_batch *batch, size_t i, size_t row, size_t column, double *out)
{
    pqbi_cell cell;
    const int code = out != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    return cell.type == PQBI_OID_FLOAT4 || cell.type == PQBI_OID_FLOAT8
               ? read_real(&cell, out)
               : read_exact(&cell, 0, NULL, out);
}

int pqb_get_bool(const pqb_batch *batch, size_t i, size_t row, size_t column, bool *out)
{
    pqbi_cell cell;
    const int code = out != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    if (cell.type != PQBI_OID_BOOL || cell.length != 1)
        return PQB_E_TYPE;
    *out = cell.bytes[0] == (cell.binary ? 1 : 't');
    return PQB_OK;
}

int pqb_get_text(const pqb_batch *batch, size_t i, size_t row, size_t column, const char **out,
                 size_t *length)
{
    pqbi_cell cell;
    const int code = out != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;

    const size_t skip =
        cell.binary && cell.type == PQBI_OID_JSONB && cell.bytes[0] == PQBI_JSONB_VERSION ? 1 : 0;
    if (cell.binary && skip == 0 && pqbi_codec_of(cell.type) != PQBI_CODEC_STRING &&
        cell.type != PQBI_OID_NAME && cell.type != PQBI_OID_XML)
        return PQB_E_TYPE;
    *out = cell.bytes + skip;
    if (length != NULL)
        *length = cell.length - skip;
    return PQB_OK;
}

int pqb_get_bytes(const pqb_batch *batch, size_t i, size_t row, size_t column, void *buffer,
                  size_t capacity, size_t *length)
{
    pqbi_cell cell;
    const bool usable = length != NULL && (buffer != NULL || capacity == 0);
    const int code = usable ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    if (cell.type != PQBI_OID_BYTEA)
        return PQB_E_TYPE;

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
    pqbi_cell cell;
    const int code = micros != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    if (cell.type != PQBI_OID_TIMESTAMPTZ && cell.type != PQBI_OID_TIMESTAMP &&
        cell.type != PQBI_OID_DATE)
        return PQB_E_TYPE;
    return cell.binary ? pqbi_read_binary_timestamp(cell.bytes, cell.length, micros)
                       : pqbi_read_timestamp(cell.bytes, cell.type, micros);
}

int pqb_get_uuid(const pqb_batch *batch, size_t i, size_t row, size_t column, unsigned char *out)
{
    pqbi_cell cell;
    char decoded[PQBI_UUID_SIZE];
    const int code = out != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    if (code != PQB_OK)
        return code;
    if (cell.type != PQBI_OID_UUID ||
        !(cell.binary ? cell.length == PQBI_UUID_SIZE
                      : pqbi_uuid_to_binary(cell.bytes, cell.length, decoded)))
        return PQB_E_TYPE;
    memcpy(out, cell.binary ? cell.bytes : decoded, PQBI_UUID_SIZE);
    return PQB_OK;
}

int pqb_get_decimal(const pqb_batch *batch, size_t i, size_t row, size_t column, int scale,
                    int64_t *units)
{
    pqbi_cell cell;
    const bool usable = units != NULL && scale >= 0 && scale <= PQBI_MOST_SCALE;
    const int code = usable ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    return code == PQB_OK ? read_exact(&cell, (size_t)scale, units, NULL) : code;
}

int pqb_get_digits(const pqb_batch *batch, size_t i, size_t row, size_t column, char *buffer,
                   size_t capacity, size_t *length)
{
    pqbi_cell cell;
    pqbi_buffer spare = {0};
    const bool usable = length != NULL && (buffer != NULL || capacity == 0);
    int code = usable ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;

    if (code == PQB_OK)
        code = spell_exactly(&cell, &spare);
    if (code == PQB_OK) {
        *length = cell.length;
        if (cell.length < capacity)
            memcpy(buffer, cell.bytes, cell.length + 1);
        else
            code = PQB_E_RANGE;
    }
    pqbi_buffer_free(&spare);
    return code;
}

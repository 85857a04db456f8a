#include "batch/array.h"

enum { UUID_TEXT_LENGTH = 36, LENGTH_SIZE = 4 };

pqbi_codec pqbi_codec_of(Oid base_type)
{
    switch (base_type) {
    case PQBI_OID_INT2:
        return PQBI_CODEC_INT2;
    case PQBI_OID_INT4:
        return PQBI_CODEC_INT4;
    case PQBI_OID_INT8:
        return PQBI_CODEC_INT8;
    case PQBI_OID_TEXT:
    case PQBI_OID_VARCHAR:
    case PQBI_OID_BPCHAR:
    case PQBI_OID_JSON:
        return PQBI_CODEC_STRING;
    case PQBI_OID_JSONB:
        return PQBI_CODEC_JSONB;
    case PQBI_OID_UUID:
        return PQBI_CODEC_UUID;
    default:
        return PQBI_CODEC_NONE;
    }
}

/* Takes only a minus sign and digits, which every server reads alike. */
static bool integer_to_binary(pqbi_param value, size_t size, char *out)
{
    const int64_t most = INT64_MAX >> (64 - 8 * size);
    int64_t integer = 0;

    if (value.length == 0 ||
        pqbi_scan_signed(value.bytes, value.length, &integer) != value.length || integer > most ||
        integer < -most - 1)
        return false;
    pqbi_binary_put(out, size, integer);
    return true;
}

bool pqbi_uuid_to_binary(const char *text, size_t length, char out[PQBI_UUID_SIZE])
{
    const char *at = text;

    if (length != UUID_TEXT_LENGTH)
        return false;
    for (size_t i = 0; i < PQBI_UUID_SIZE; i++, at += 2) {
        if ((i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-')
            return false;
        const int byte = pqbi_hex_byte(at);
        if (byte < 0)
            return false;
        out[i] = (char)byte;
    }
    return true;
}

bool pqbi_can_be_escaped(const pqbi_element *element, pqbi_param value)
{
    return !element->converted || pqbi_is_all_ascii(value.bytes, value.length);
}

unsigned pqbi_element_fit(const pqbi_element *element, pqbi_param value,
                          char scratch[PQBI_SCRATCH_SIZE], pqbi_param *binary)
{
    size_t converted = 0;

    *binary = value;
    if (value.bytes == NULL)
        return (element->text_nulls ? PQBI_FITS_TEXT : 0) | PQBI_FITS_BINARY;
    if (value.binary)
        return element->codec == PQBI_CODEC_ARRAY ? 0 : PQBI_FITS_BINARY;

    switch (element->codec) {
    case PQBI_CODEC_STRING:
    case PQBI_CODEC_JSONB:
    case PQBI_CODEC_ARRAY:
        return PQBI_FITS_BINARY;
    case PQBI_CODEC_INT2:
    case PQBI_CODEC_INT4:
    case PQBI_CODEC_INT8: {
        const size_t size = pqbi_integer_size(element->codec);
        converted = integer_to_binary(value, size, scratch) ? size : 0;
        break;
    }
    case PQBI_CODEC_UUID:
        converted = pqbi_uuid_to_binary(value.bytes, value.length, scratch) ? PQBI_UUID_SIZE : 0;
        break;
    case PQBI_CODEC_NONE:
        break;
    }
    if (converted == 0)
        return pqbi_can_be_escaped(element, value) ? PQBI_FITS_TEXT : 0;
    *binary = (pqbi_param){scratch, converted, true, false};
    return PQBI_FITS_TEXT | PQBI_FITS_BINARY;
}

void pqbi_array_start(pqbi_buffer *out, Oid type, size_t count)
{
    /* Dimensions, flags, element type, length, lower bound. The server finds NULLs by itself. */
    const int64_t header[] = {1, 0, type, (int64_t)count, 1};
    char bytes[sizeof header / sizeof header[0] * LENGTH_SIZE];

    for (size_t i = 0; i < sizeof header / sizeof header[0]; i++)
        pqbi_binary_put(bytes + i * LENGTH_SIZE, LENGTH_SIZE, header[i]);
    pqbi_buffer_append(out, bytes, sizeof bytes);
}

void pqbi_array_add_int4(pqbi_buffer *out, uint32_t integer)
{
    char bytes[LENGTH_SIZE + sizeof integer];

    pqbi_binary_put(bytes, sizeof bytes, (int64_t)sizeof integer << 32 | integer);
    pqbi_buffer_append(out, bytes, sizeof bytes);
}

void pqbi_array_add_binary(pqbi_buffer *out, const pqbi_element *element, pqbi_param value)
{
    char *const at = pqbi_buffer_reserve(out, LENGTH_SIZE + 1 + value.length);
    if (at == NULL)
        return;
    out->length += LENGTH_SIZE;
    if (value.bytes == NULL) {
        pqbi_binary_put(at, LENGTH_SIZE, -1);
        return;
    }

    const size_t version = element->codec == PQBI_CODEC_JSONB && !value.binary;
    pqbi_binary_put(at, LENGTH_SIZE, (int64_t)(version + value.length));
    at[LENGTH_SIZE] = PQBI_JSONB_VERSION;
    memcpy(at + LENGTH_SIZE + version, value.bytes, value.length);
    out->length += version + value.length;
}

char *pqbi_put_element(char *out, const char *text, size_t length)
{
    static const char null[] = {'N', 'U', 'L', 'L'};

    if (text == NULL)
        return (char *)memcpy(out, null, sizeof null) + sizeof null;
    *out++ = '"';
    for (size_t i = 0; i < length; i++) {
        const char c = text[i];
        if (c == '"' || c == '\\')
            *out++ = '\\';
        *out++ = c;
    }
    *out++ = '"';
    return out;
}

void pqbi_array_add_text(pqbi_buffer *out, char separator, pqbi_param value)
{
    char *const at = pqbi_buffer_reserve(out, strlen(",NULL") + 2 * value.length);
    if (at == NULL)
        return;
    *at = separator;
    out->length = (size_t)(pqbi_put_element(at + 1, value.bytes, value.length) - out->bytes);
}

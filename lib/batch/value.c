/* Checks the caller's values, and packs them as pqbi_param_next reads them. */
#include "base/codec/binary.h"
#include "base/codec/number.h"
#include "batch/array.h"

/* Programs hold these in pqb_value, so they never change. */
enum {
    KIND_NULL = 1,
    KIND_BOOL = 2,
    KIND_INT = 3,
    KIND_FLOAT = 4,
    KIND_STRING = 5, /* terminated */
    KIND_TEXT = 6,
    KIND_BINARY = 7,
    KIND_INT_ARRAY = 8,
    KIND_TEXT_ARRAY = 9,
    KIND_REFERENCE = PQBI_KIND_REFERENCE,
    KIND_TIMESTAMP = 11,
    KIND_DECIMAL = 12, /* the scale is the length */
    KIND_UUID = 13
};
enum { FLAG_LENT = 1 };

enum { PACKING_OVERHEAD = PQBI_PARAM_HEADER + 1, WORTH_LENDING = 64 };

pqb_value pqb_null(void)
{
    return (pqb_value){.kind = KIND_NULL};
}

pqb_value pqb_bool(bool value)
{
    return (pqb_value){.kind = KIND_BOOL, .as.integer = value};
}

pqb_value pqb_int(int64_t value)
{
    return (pqb_value){.kind = KIND_INT, .as.integer = value};
}

pqb_value pqb_float(double value)
{
    return (pqb_value){.kind = KIND_FLOAT, .as.real = value};
}

pqb_value pqb_text(const char *text)
{
    return (pqb_value){
        .kind = KIND_STRING, .as.pointer = text, .length = text != NULL ? strlen(text) : 0};
}

pqb_value pqb_text_or_null(const char *text)
{
    return text != NULL ? pqb_text(text) : pqb_null();
}

pqb_value pqb_text_n(const char *text, size_t length)
{
    return (pqb_value){.kind = KIND_TEXT, .as.pointer = text, .length = length};
}

/* The type is explicit, or four bytes would pass for an integer. */
pqb_value pqb_bytes(const void *bytes, size_t length)
{
    return pqb_binary(PQBI_OID_BYTEA, bytes, length);
}

pqb_value pqb_binary(Oid type, const void *bytes, size_t length)
{
    return (pqb_value){.kind = KIND_BINARY, .type = type, .as.pointer = bytes, .length = length};
}

pqb_value pqb_timestamp(int64_t micros)
{
    return (pqb_value){.kind = KIND_TIMESTAMP, .as.integer = micros};
}

pqb_value pqb_uuid(const unsigned char *bytes)
{
    return (pqb_value){.kind = KIND_UUID, .as.pointer = bytes};
}

pqb_value pqb_decimal(int64_t units, int scale)
{
    return (pqb_value){.kind = KIND_DECIMAL, .as.integer = units, .length = (size_t)scale};
}

pqb_value pqb_int_array(const int64_t *elements, size_t count)
{
    return (pqb_value){.kind = KIND_INT_ARRAY, .as.pointer = elements, .length = count};
}

pqb_value pqb_text_array(const char *const *elements, size_t count)
{
    return (pqb_value){.kind = KIND_TEXT_ARRAY, .as.pointer = elements, .length = count};
}

pqb_value pqb_ref(size_t statement, size_t column)
{
    return (pqb_value){.kind = KIND_REFERENCE,
                       .as.integer = statement < INT64_MAX ? (int64_t)statement : -1,
                       .length = column};
}

pqb_value pqb_typed(Oid type, pqb_value value)
{
    value.type = type;
    return value;
}

pqb_value pqb_lend(pqb_value value)
{
    if (value.kind == KIND_STRING || value.kind == KIND_TEXT || value.kind == KIND_BINARY)
        value.flags |= FLAG_LENT;
    return value;
}

static bool is_lent(const pqb_value *value)
{
    return (value->flags & FLAG_LENT) && value->length >= WORTH_LENDING;
}

/*
 * The length of an array's text, or something over the limit.
 *
 * In SJIS and the like a backslash after a high byte may be half of a character, and an add does
 * not know the encoding. Such a text is escaped as if it were UTF-8, and marked, so that the seal
 * can refuse it on a connection where that is wrong.
 */
static size_t array_length(const pqb_value *value, bool *depends_on_encoding)
{
    const int64_t *const integers = value->as.pointer;
    const char *const *const strings = value->as.pointer;
    size_t length = 2 + (value->length > 0 ? value->length - 1 : 0);

    for (size_t n = 0; n < value->length && length <= PQBI_MESSAGE_LIMIT; n++) {
        if (value->kind == KIND_INT_ARRAY) {
            length += pqbi_write_int((char[PQBI_INT_TEXT]){0}, integers[n]);
            continue;
        }
        length += strings[n] != NULL ? strlen("\"\"") : strlen("NULL");
        for (const char *at = strings[n]; at != NULL && *at != '\0'; at++) {
            length += *at == '"' || *at == '\\' ? 2 : 1;
            *depends_on_encoding |= !pqbi_is_ascii(*at) && at[1] == '\\';
        }
    }
    return length;
}

static const char *problem_of(const pqb_value *value)
{
    static const char is_null[] = "is a NULL pointer; for SQL's NULL use pqb_null()";

    if (value->kind >= KIND_STRING && value->kind <= KIND_TEXT_ARRAY &&
        (value->flags == 0 || (value->flags == FLAG_LENT && value->kind <= KIND_BINARY)))
        return value->as.pointer == NULL && (value->kind <= KIND_TEXT || value->length > 0)
                   ? is_null
                   : NULL;
    if (value->kind < KIND_TIMESTAMP || value->kind > KIND_UUID || value->flags != 0)
        return "was not made by pqb_int, pqb_text or the like";
    if (value->length > PQBI_MOST_SCALE)
        return "is a decimal whose scale is not from 0 to 18";
    return value->kind == KIND_UUID && value->as.pointer == NULL ? is_null : NULL;
}

const char *pqbi_value_measure(const pqb_value *value, pqbi_value_size *size)
{
    if (value->kind >= KIND_NULL && value->kind < KIND_STRING && value->flags == 0) {
        size->sent += sizeof(int64_t) + PQBI_SENDING_OVERHEAD;
        size->packed += PQBI_FLOAT_TEXT + PACKING_OVERHEAD;
        return NULL;
    }

    const bool is_reference = value->kind == KIND_REFERENCE && value->flags == 0;
    const char *const problem = is_reference ? NULL : problem_of(value);
    size_t length = is_reference ? 0 : value->length;
    if (problem != NULL)
        return problem;
    if (value->kind >= KIND_TIMESTAMP)
        length = PQBI_FLOAT_TEXT;
    else if (value->kind >= KIND_INT_ARRAY && !is_reference && length <= PQBI_MESSAGE_LIMIT)
        length = array_length(value, &size->depends_on_encoding);

    size->has_references |= is_reference;
    size->sent +=
        (length < PQBI_MESSAGE_LIMIT ? length : PQBI_MESSAGE_LIMIT) + PQBI_SENDING_OVERHEAD;
    size->packed += (is_lent(value) ? sizeof(void *) : length) + PACKING_OVERHEAD;
    if (value->kind == KIND_TEXT && size->sent <= PQBI_MESSAGE_LIMIT &&
        memchr(value->as.pointer, 0, length) != NULL)
        return "is text with a zero byte in it, which PostgreSQL cannot store";
    return NULL;
}

static size_t write_array(char *start, const pqb_value *value)
{
    const int64_t *const integers = value->as.pointer;
    const char *const *const strings = value->as.pointer;
    char *out = start;

    *out++ = '{';
    for (size_t n = 0; n < value->length; n++) {
        if (n > 0)
            *out++ = ',';
        if (value->kind == KIND_INT_ARRAY)
            out += pqbi_write_int(out, integers[n]);
        else
            out = pqbi_put_element(out, strings[n], strings[n] != NULL ? strlen(strings[n]) : 0);
    }
    *out++ = '}';
    return (size_t)(out - start);
}

/* Out of line, so that the commoner kinds do not pay for its registers. */
__attribute__((noinline)) static size_t write_text_of(char *out, const pqb_value *value)
{
    switch (value->kind) {
    case KIND_BOOL:
        memcpy(out, value->as.integer ? "true" : "false", sizeof "true");
        return value->as.integer ? strlen("true") : strlen("false");
    case KIND_FLOAT:
        return pqbi_write_float(out, value->as.real);
    case KIND_TIMESTAMP:
        return pqbi_write_timestamp(out, value->as.integer);
    case KIND_DECIMAL:
        return pqbi_write_decimal(out, value->as.integer, value->length);
    case KIND_UUID:
        return pqbi_write_uuid(out, value->as.pointer);
    default:
        return write_array(out, value);
    }
}

unsigned char *pqbi_value_pack(const pqb_value *value, unsigned char *out)
{
    char *const room = (char *)out + PQBI_PARAM_HEADER;

    if (value->kind == KIND_NULL || value->kind == KIND_REFERENCE)
        return pqbi_param_end(out, PQBI_TAG_NULL, NULL, 0);
    if (value->kind == KIND_INT)
        return pqbi_param_end(out, 0, NULL, pqbi_write_int(room, value->as.integer));
    if (value->kind < KIND_STRING || value->kind > KIND_BINARY)
        return pqbi_param_end(out, 0, NULL, write_text_of(room, value));

    unsigned tag = value->kind == KIND_BINARY ? PQBI_TAG_BINARY : 0;
    if (is_lent(value))
        tag |= PQBI_TAG_LENT | (value->kind != KIND_STRING ? PQBI_TAG_UNTERMINATED : 0);
    else if (value->length > 0)
        memcpy(room, value->as.pointer, value->length);
    return pqbi_param_end(out, tag, value->as.pointer, value->length);
}

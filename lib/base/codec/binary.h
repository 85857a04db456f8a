/* The server's binary format: the numbers of its built-in types, and its integers. */
#ifndef PQBI_CODEC_BINARY_H
#define PQBI_CODEC_BINARY_H

#include <stddef.h>
#include <stdint.h>

enum {
    PQBI_OID_BOOL = 16,
    PQBI_OID_BYTEA = 17,
    PQBI_OID_NAME = 19,
    PQBI_OID_INT8 = 20,
    PQBI_OID_INT2 = 21,
    PQBI_OID_INT4 = 23,
    PQBI_OID_TEXT = 25,
    PQBI_OID_OID = 26,
    PQBI_OID_JSON = 114,
    PQBI_OID_XML = 142,
    PQBI_OID_FLOAT4 = 700,
    PQBI_OID_FLOAT8 = 701,
    PQBI_OID_NAME_ARRAY = 1003,
    PQBI_OID_INT2_ARRAY = 1005,
    PQBI_OID_INT4_ARRAY = 1007,
    PQBI_OID_TEXT_ARRAY = 1009,
    PQBI_OID_BPCHAR_ARRAY = 1014,
    PQBI_OID_VARCHAR_ARRAY = 1015,
    PQBI_OID_INT8_ARRAY = 1016,
    PQBI_OID_DATE = 1082,
    PQBI_OID_TIMESTAMP = 1114,
    PQBI_OID_TIMESTAMPTZ = 1184,
    PQBI_OID_BPCHAR = 1042,
    PQBI_OID_VARCHAR = 1043,
    PQBI_OID_INTERVAL = 1186,
    PQBI_OID_BIT = 1560,
    PQBI_OID_VARBIT = 1562,
    PQBI_OID_NUMERIC = 1700,
    PQBI_OID_UUID = 2950,
    PQBI_OID_JSONB = 3802
};

/* All that is made after initdb has this oid, or a higher one. */
enum { PQBI_FIRST_USER_OID = 16384 };

/* Binary jsonb is its text after this byte. */
enum { PQBI_JSONB_VERSION = 1 };

/* Shifts big-endian bytes into bits, which so supplies what is above them. */
static inline uint64_t pqbi_shift_in(uint64_t bits, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bits = bits << 8 | (unsigned char)bytes[i];
    return bits;
}

static inline uint64_t pqbi_binary_unsigned(const char *bytes, size_t length)
{
    return pqbi_shift_in(0, bytes, length);
}

static inline int64_t pqbi_binary_signed(const char *bytes, size_t length)
{
    return (int64_t)pqbi_shift_in(length > 0 && (bytes[0] & 0x80) ? UINT64_MAX : 0, bytes, length);
}

/* Writes the lowest size bytes of an integer. */
static inline void pqbi_binary_put(char *out, size_t size, int64_t integer)
{
#pragma GCC unroll 8
    for (uint64_t bits = (uint64_t)integer; size > 0; size--, bits >>= 8)
        out[size - 1] = (char)(bits & 0xFF);
}

#endif

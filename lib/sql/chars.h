/* The server's classes of character. They are fixed, so the C locale has no say in them. */
#ifndef PQBI_SQL_CHARS_H
#define PQBI_SQL_CHARS_H

#include "base/codec/digits.h"

#include <libpq-fe.h>
#include <stdbool.h>
#include <string.h>

static inline bool pqbi_is_ascii(char c)
{
    return (unsigned char)c < 0x80;
}

static inline bool pqbi_is_all_ascii(const char *text, size_t length)
{
    uint64_t bits = 0;

    for (uint64_t word; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        bits |= word;
    }
    while (length > 0)
        bits |= (unsigned char)text[--length];
    return (bits & UINT64_C(0x8080808080808080)) == 0;
}

static inline char pqbi_fold(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* The two cases differ in the bit of a space. */
static inline bool pqbi_is_letter(char c)
{
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

static inline bool pqbi_starts_name(char c)
{
    return pqbi_is_letter(c) || c == '_' || !pqbi_is_ascii(c);
}

/*
 * Steps over one character, which is not the terminator, and never past the terminator. In some
 * client encodings a later byte of a character looks like ASCII: a backslash, for one.
 */
static inline const char *pqbi_next_char(const char *at, int encoding)
{
    return at + (pqbi_is_ascii(*at) ? 1 : PQmblenBounded(at, encoding));
}

#endif

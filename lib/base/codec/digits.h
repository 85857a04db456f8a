/* Reads digits and whole numbers from text. The locale has no say, and no space is skipped. */
#ifndef PQBI_CODEC_DIGITS_H
#define PQBI_CODEC_DIGITS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of a text that ends in a zero byte. */
#define PQBI_TERMINATED SIZE_MAX

static inline bool pqbi_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* In either letter case. Negative unless both characters are hex digits. */
static inline int pqbi_hex_byte(const char digits[2])
{
    /* Each value plus one, so that the characters left out come to -1. */
    static const unsigned char values[UCHAR_MAX + 1] = {
        ['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,
        ['6'] = 7,  ['7'] = 8,  ['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12,
        ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16, ['A'] = 11, ['B'] = 12,
        ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16};
    return (values[(unsigned char)digits[0]] - 1) * 16 | (values[(unsigned char)digits[1]] - 1);
}

/*
 * Reads the digits that text starts with, and returns how many there are. A number of 10^19 or
 * more, which no int64_t holds, comes out as UINT64_MAX.
 */
static inline size_t pqbi_scan_unsigned(const char *text, size_t length, uint64_t *out)
{
    uint64_t number = 0;
    size_t at = 0;

    for (; at < length; at++) {
        const uint64_t digit = (uint64_t)(unsigned char)text[at] - '0';
        if (digit > 9)
            break;
        number = number * 10 + digit;
    }
    /* Nineteen digits cannot wrap around, so only a longer number needs a second look. */
    for (size_t first = 0; at - first > 19; first++)
        if (text[first] != '0')
            number = UINT64_MAX;
    *out = number;
    return at;
}

/* The same after an optional minus sign. Returns 0 if there is no number, or it does not fit. */
static inline size_t pqbi_scan_signed(const char *text, size_t length, int64_t *out)
{
    const size_t sign = length > 0 && text[0] == '-';
    uint64_t magnitude = 0;
    const size_t digits = pqbi_scan_unsigned(text + sign, length - sign, &magnitude);

    if (digits == 0 || magnitude > (uint64_t)INT64_MAX + sign)
        return 0;
    *out = (int64_t)(sign ? 0 - magnitude : magnitude);
    return sign + digits;
}

#endif

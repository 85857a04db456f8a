/* The elements of an array in its text form, such as {"a \"b\"",NULL}. */
#ifndef PQBI_CODEC_LITERAL_H
#define PQBI_CODEC_LITERAL_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum { PQBI_LITERAL_NULL_LENGTH = 4, PQBI_LITERAL_QUOTES = 2 };

/* Byte by byte, which is wrong in an encoding where a character can end in a backslash. */
static inline bool pqbi_literal_escapes(char c)
{
    return c == '"' || c == '\\';
}

/* Enough for pqbi_literal_put to write any text of this length, or NULL. */
static inline size_t pqbi_literal_room(size_t length)
{
    return 2 * length + PQBI_LITERAL_NULL_LENGTH;
}

/* Exactly what pqbi_literal_put writes for a terminated text, or for NULL. */
static inline size_t pqbi_literal_length(const char *text)
{
    size_t length = PQBI_LITERAL_QUOTES;

    if (text == NULL)
        return PQBI_LITERAL_NULL_LENGTH;
    for (; *text != '\0'; text++)
        length += pqbi_literal_escapes(*text) ? 2 : 1;
    return length;
}

/* Writes one element, in quotes unless text is NULL, and returns its end. */
static inline char *pqbi_literal_put(char *out, const char *text, size_t length)
{
    static const char null[PQBI_LITERAL_NULL_LENGTH] = {'N', 'U', 'L', 'L'};

    if (text == NULL) {
        memcpy(out, null, sizeof null);
        return out + sizeof null;
    }
    *out++ = '"';
    for (size_t i = 0; i < length; i++) {
        const char c = text[i];
        if (pqbi_literal_escapes(c))
            *out++ = '\\';
        *out++ = c;
    }
    *out++ = '"';
    return out;
}

#endif

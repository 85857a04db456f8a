/* A growing run of bytes. A failed allocation sticks, so that callers check once, at the end. */
#ifndef PQBI_UTIL_BUFFER_H
#define PQBI_UTIL_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* To MinGW's compiler, "printf" means Microsoft's old dialect, which its stdio.h replaces. */
#ifdef __MINGW_PRINTF_FORMAT
#define PQBI_PRINTF __MINGW_PRINTF_FORMAT
#else
#define PQBI_PRINTF printf
#endif

/* All zeroes is an empty buffer. After any append, bytes[length] is a zero byte. */
typedef struct pqbi_buffer {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed;
} pqbi_buffer;

/* pqbi_buffer_reserve, for a buffer that has failed or is too small. */
char *pqbi_buffer_enlarge(pqbi_buffer *buffer, size_t more);

/* Room for this many more bytes and a terminator, at bytes + length; NULL if there is none. */
static inline char *pqbi_buffer_reserve(pqbi_buffer *buffer, size_t more)
{
    return !buffer->failed && more < buffer->capacity - buffer->length
               ? buffer->bytes + buffer->length
               : pqbi_buffer_enlarge(buffer, more);
}

void pqbi_buffer_append(pqbi_buffer *buffer, const void *bytes, size_t length);
void pqbi_buffer_text(pqbi_buffer *buffer, const char *text);
void pqbi_buffer_format(pqbi_buffer *buffer, const char *format, ...)
    __attribute__((format(PQBI_PRINTF, 2, 3)));
/* Empty and not failed again; keeps the memory. */
void pqbi_buffer_reset(pqbi_buffer *buffer);
void pqbi_buffer_free(pqbi_buffer *buffer);

/*
 * Makes room for needed items in an array, which may move, and updates its capacity. False, with
 * both untouched, if memory ran out.
 */
/* NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers */
#define PQBI_GROW(items, capacity, needed)                                                         \
    ((needed) <= (capacity) || pqbi_grow((void *)&(items), &(capacity), needed, sizeof *(items)))
/* NOLINTEND(bugprone-sizeof-expression) */
bool pqbi_grow(void *address, size_t *capacity, size_t needed, size_t item_size);

#endif

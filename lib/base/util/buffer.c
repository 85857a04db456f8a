#include "base/util/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool pqbi_grow(void *address, size_t *capacity, size_t needed, size_t item_size)
{
    const size_t usual = *capacity + *capacity / 2 + 8;
    const size_t larger = usual > needed ? usual : needed;
    void *items = NULL;

    memcpy((void *)&items, address, sizeof items);
    items = needed <= SIZE_MAX / 4 / item_size ? realloc(items, larger * item_size) : NULL;
    if (items == NULL)
        return false;
    memcpy(address, (const void *)&items, sizeof items);
    *capacity = larger;
    return true;
}

char *pqbi_buffer_enlarge(pqbi_buffer *buffer, size_t more)
{
    buffer->failed = buffer->failed || more >= SIZE_MAX - buffer->length ||
                     !PQBI_GROW(buffer->bytes, buffer->capacity, buffer->length + more + 1);
    return buffer->failed ? NULL : buffer->bytes + buffer->length;
}

void pqbi_buffer_append(pqbi_buffer *buffer, const void *bytes, size_t length)
{
    char *const end = pqbi_buffer_reserve(buffer, length);
    if (end == NULL)
        return;
    if (length > 0)
        memcpy(end, bytes, length);
    end[length] = '\0';
    buffer->length += length;
}

void pqbi_buffer_text(pqbi_buffer *buffer, const char *text)
{
    pqbi_buffer_append(buffer, text, strlen(text));
}

void pqbi_buffer_format(pqbi_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *const end = pqbi_buffer_reserve(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (end == NULL)
        return;
    va_start(arguments, format);
    (void)vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

void pqbi_buffer_reset(pqbi_buffer *buffer)
{
    buffer->length = 0;
    buffer->failed = false;
    if (buffer->bytes != NULL)
        buffer->bytes[0] = '\0';
}

void pqbi_buffer_free(pqbi_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (pqbi_buffer){0};
}

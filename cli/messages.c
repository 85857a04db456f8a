#include "messages.h"

#include "progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

void say(const place *at, const char *format, ...)
{
    va_list arguments;

    /* Both streams may lead to one file, where rows and messages should keep their order. */
    fflush(stdout);
    progress_hide();
    if (at != NULL)
        fprintf(stderr, "pqbatch:%s:%" PRIu64 ": ", at->name, at->line);
    else
        fputs("pqbatch: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(stderr);
}

void say_text(const place *at, const char *text)
{
    const size_t length = strlen(text);

    say(at, "%.*s", (int)(length - (length > 0 && text[length - 1] == '\n')), text);
}

status say_no_memory(void)
{
    say(NULL, "out of memory");
    return STATUS_FATAL;
}

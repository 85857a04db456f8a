/* Messages on standard error, and the exit codes, which are psql's. */
#ifndef PQBATCH_CLI_MESSAGES_H
#define PQBATCH_CLI_MESSAGES_H

#include "place.h"

#include <stdio.h>

#ifdef __MINGW_PRINTF_FORMAT
#define PRINTF_LIKE(at) __attribute__((format(__MINGW_PRINTF_FORMAT, at, (at) + 1)))
#else
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#endif

typedef enum {
    STATUS_OK = 0,
    STATUS_FATAL = 1,      /* a bad option, a file that cannot be read, or no memory */
    STATUS_CONNECTION = 2, /* it could not be made, or was lost */
    STATUS_SCRIPT = 3      /* a statement failed or was refused, or the run was interrupted */
} status;

/* Prints "pqbatch:FILE:LINE: " and a line. at may be NULL. */
void say(const place *at, const char *format, ...) PRINTF_LIKE(2);

/* The same for a message of libpq's, which may have its own line end. */
void say_text(const place *at, const char *text);

/* Says that memory ran out, and returns STATUS_FATAL. */
status say_no_memory(void);

#endif

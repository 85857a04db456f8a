/*
 * Notices and rows that wait for their statement's outcome. The library may undo work and send it
 * again, and what the first attempt has brought must not be shown.
 */
#ifndef PQBATCH_CLI_BACKLOG_H
#define PQBATCH_CLI_BACKLOG_H

#include "place.h"

#include <pqbatch.h>

typedef struct backlog_entry backlog_entry;

/* All zeroes is empty. An attempt is a value of PQB_COUNT_RESENDS. */
typedef struct backlog {
    backlog_entry *first;
    backlog_entry *last;
    size_t size;
    bool has_lost_rows; /* for want of memory */
} backlog;

void backlog_add_notice(backlog *log, place at, int64_t attempt, const char *text);

/* The rows that the batch has for statement i, as psql -At prints them. */
void backlog_add_rows(backlog *log, place at, int64_t attempt, const pqb_batch *batch, size_t i);

/* This attempt has begun with the statement at that place. */
void backlog_rewind(backlog *log, place at, int64_t attempt);

/* Prints all up to and with that place, but its rows only if it has succeeded. NULL: prints all. */
void backlog_print(backlog *log, const place *at, bool has_succeeded);

/* Prints all if the backlog is large. */
void backlog_limit(backlog *log);

#endif

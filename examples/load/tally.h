/*
 * Remembers each row until its fate is known, and writes the refused ones to a
 * file in the input's order. That file has the input's header and delimiter, so
 * it can be mended and loaded in turn.
 */
#ifndef LOAD_TALLY_H
#define LOAD_TALLY_H

#include "table.h"

#include <stdio.h>

typedef struct waiting_row waiting_row;

typedef struct {
    const layout *table;
    const char *path;
    FILE *file;
    bool needs_header;
    bool broken; /* the file cannot be written: rows stay waiting, and so none is lost */
    waiting_row *oldest;
    waiting_row *newest;
    uint64_t loaded;
    uint64_t refused;
} tally;

/* Says why and returns false if the file cannot be written, or holds rows and append is false. */
bool tally_open(tally *self, const layout *table, const char *path, bool append);

/* Queues a row: one that goes to the server, or with a reason one that does not. */
bool tally_add(tally *self, const csv_record *record, const char *reason);

/* Takes the server's answer for the oldest row: a reason, or NULL if it was loaded. */
void tally_answer(tally *self, const char *reason);

/* The line of the first row that is neither loaded nor in the file; 0 if there is none. */
uint64_t tally_first_unsettled(const tally *self);

/* Leaves no empty file behind. */
void tally_close(tally *self);

#endif

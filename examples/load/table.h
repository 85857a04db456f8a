/* Matches the input's header to the table's columns, and writes the upsert for them. */
#ifndef LOAD_TABLE_H
#define LOAD_TABLE_H

#include "csv.h"

#include <pqbatch.h>

/* The two columns that the file of refused rows adds. They are passed over in the input. */
#define LINE_COLUMN "refused_line"
#define REASON_COLUMN "refused_because"

typedef enum {
    KIND_TEXT,
    KIND_NUMBER,
    KIND_DATE,          /* or a timestamp */
    KIND_DATES,         /* an array or a range of those */
    KIND_ROW_WITH_DATE, /* a composite type that has one somewhere in it */
    KIND_OTHER
} column_kind;

typedef struct {
    const char *name;
    const char *quoted_name;
    column_kind kind;
    bool is_key;
    size_t field; /* its place in a record */
} column;

typedef struct {
    PGresult *catalog; /* holds the names */
    char delimiter;
    size_t width;        /* fields in the header, up to its last name */
    size_t column_count; /* those that are loaded, in the order of $1, $2 and so on */
    column columns[CSV_MAX_FIELDS];
    bool unnamed[CSV_MAX_FIELDS];
    char *header; /* as it was read */
    char *upsert;
} layout;

/*
 * Reads the input up to and including its header, or says what is wrong and
 * returns false. key lists the key's columns; NULL means the primary key.
 */
bool layout_find(layout *self, pqb_conn *conn, const char *table, const char *key,
                 csv_reader *reader);
void layout_free(layout *self);

#endif

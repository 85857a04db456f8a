/*
 * References: values that an earlier statement's result supplies. A statement's packed values hold
 * a NULL in the place of each, until pqbi_references_resolve packs them again.
 */
#ifndef PQBI_BATCH_REFERENCE_H
#define PQBI_BATCH_REFERENCE_H

#include "base/util/buffer.h"
#include "batch/statement.h"

/* What a source's statement has returned. */
typedef struct pqbi_reading {
    size_t rows;
    bool has_value;   /* a row has come, and has the column */
    pqbi_param value; /* of the first row; if it is binary, only the server can turn it into text */
    Oid type;
} pqbi_reading;

/* The planner's notes on a source that the server carries: see plan/carrying.c. */
typedef struct pqbi_carriage {
    uint64_t epoch; /* 1 + the session's; 0 if it could not have been carried */
    uint64_t token; /* 0 if it is not */
    size_t number;  /* of the values that its plan has had given */
    Oid checked_as; /* a type that the server has read the value as, or 0 */
} pqbi_carriage;

/* A column of one statement, to which later ones refer. */
typedef struct pqbi_source {
    size_t statement;
    size_t column;
    size_t first_user;
    struct pqbi_source *next; /* in the same statement */

    /* All zeroes until the statement is sent. */
    pqbi_position sent_end; /* 1 + its position */
    pqbi_reading reading;
    pqbi_carriage carriage;
} pqbi_source;

typedef struct pqbi_reference {
    size_t value; /* 0 for $1 */
    pqbi_source *source;
} pqbi_reference;

typedef struct pqbi_bad_reference {
    const char *why; /* it has no value; NULL if it has */
    const pqbi_reference *reference;
} pqbi_bad_reference;

/*
 * What ties a statement to others. It lies in the statement's extra, which is then not shared, and
 * points into the batch's arena.
 */
typedef struct pqbi_ties {
    pqbi_reference *references; /* in the order of their values */
    size_t reference_count;
    pqbi_source *sources;
    const unsigned char *values; /* as they were added; NULL if it has no ties */
    pqbi_bad_reference bad;      /* with PQBI_BAD_REFERENCE */
} pqbi_ties;

/* The source of value n of statement i, or NULL if that is no reference. */
const pqbi_source *pqbi_reference_at(const pqb_batch *batch, size_t i, size_t n);

/* Each of these that returns a bool gives false if memory ran out. */
/* Notes the rows that statement i has now, after any that it had before. The caller's columns are
 * the first ones. */
bool pqbi_sources_read(pqb_batch *batch, size_t i, size_t columns);
/* The text is terminated. */
bool pqbi_source_set_text(pqb_batch *batch, pqbi_source *source, const char *text, size_t length);
/* Whether it can be passed on, as text or as NULL. */
bool pqbi_source_has_text(const pqb_batch *batch, const pqbi_source *source);
/* Judges statement i's references, by the replies so far. */
pqbi_bad_reference pqbi_find_bad_reference(const pqb_batch *batch, size_t i);
/* Gives statement i the values of those sources that have been read as text. */
bool pqbi_references_resolve(pqb_batch *batch, size_t i);
/* Appends why statement i, which has PQBI_BAD_REFERENCE, has failed. */
void pqbi_describe_bad_reference(const pqb_batch *batch, size_t i, pqbi_buffer *message);

#endif

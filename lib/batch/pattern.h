/*
 * Reads what a statement has in common with others that differ only in their literals, comments,
 * white space and number of rows. Pure.
 */
#ifndef PQBI_BATCH_PATTERN_H
#define PQBI_BATCH_PATTERN_H

#include "base/util/buffer.h"
#include "batch/statement.h"

/* The cast that follows a value. It points into the SQL. */
typedef struct pqbi_cast {
    const char *text; /* NULL while the value has only been a bare NULL, which any cast suits */
    size_t length;
} pqbi_cast;

/* All zeroes is empty. */
typedef struct pqbi_pattern {
    pqbi_buffer tokens;   /* with one row, and a zero byte in the place of each value */
    pqbi_buffer casts;    /* a pqbi_cast for each of those places */
    pqbi_buffer literals; /* of all rows, packed as values */
    size_t width;         /* the number of places */
    size_t rows;
    bool has_comments;
    const char *first; /* the SQL from its first token to the end of its last */
    size_t length;
} pqbi_pattern;

/*
 * Literals are taken out only of a statement that has no values of its own. False if it must stay
 * as it is, or if memory ran out.
 */
bool pqbi_read_pattern(pqbi_pattern *pattern, const char *sql, size_t value_count,
                       pqbi_dialect dialect);

/* True if the SQL differs from the pattern's only in the comments and white space at its ends. */
bool pqbi_repeats_pattern(const pqbi_pattern *pattern, const char *sql, pqbi_dialect dialect);

/*
 * True if one SQL can serve both. The pattern then takes the other's casts for its NULLs, and sets
 * *adds_cast if that SQL is not yet the other's.
 */
bool pqbi_join_patterns(pqbi_pattern *pattern, const pqbi_pattern *other, bool *adds_cast);

/* Appends the SQL, with a parameter in each place. */
void pqbi_write_pattern(const pqbi_pattern *pattern, pqbi_buffer *sql);

void pqbi_pattern_free(pqbi_pattern *pattern);

#endif

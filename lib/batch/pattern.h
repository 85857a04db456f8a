/*
 * Reads what a statement has in common with others that differ only in their literals, comments,
 * white space and number of rows. Pure.
 */
#ifndef PQBI_BATCH_PATTERN_H
#define PQBI_BATCH_PATTERN_H

#include "batch/model.h"
#include "batch/statement.h"

/* All zeroes is empty. */
typedef struct pqbi_pattern {
    pqbi_buffer tokens;   /* with one row, and a zero byte in the place of each value */
    pqbi_buffer places;   /* a pqbi_value_place for each of those */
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

/*
 * A quick way, for SQL that differs from the pattern's only in its literals, which it appends, and
 * in the comments and white space at its ends. False does not show that its pattern is another.
 */
bool pqbi_repeats_pattern(const pqbi_pattern *pattern, const char *sql, pqbi_dialect dialect,
                          pqbi_buffer *literals);

/*
 * True if one SQL can serve both. The pattern then takes the other's casts for its NULLs, and sets
 * *adds_cast if that SQL is not yet the other's.
 */
bool pqbi_join_patterns(pqbi_pattern *pattern, const pqbi_pattern *other, bool *adds_cast);

/* Appends the SQL, with a parameter in each place. */
void pqbi_write_pattern(const pqbi_pattern *pattern, pqbi_buffer *sql);

void pqbi_pattern_free(pqbi_pattern *pattern);

#endif

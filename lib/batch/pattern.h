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
    size_t repeated; /* so much of its end casts to the same type again, and so does nothing */
} pqbi_cast;

typedef enum {
    PQBI_STORED, /* the whole value of a column */
    PQBI_OPERAND,
    PQBI_ENCLOSED_OPERAND, /* a parenthesis closes behind it, and then the value ends */
    PQBI_LEFT_OPERAND
} pqbi_literal_role;

/* Where a value stands. */
typedef struct pqbi_value_place {
    const char *start; /* of the literal, with its sign; NULL for a parameter */
    const char *end;   /* behind its cast */
    pqbi_literal_role role;
    pqbi_cast cast;
} pqbi_value_place;

/* All zeroes is empty. */
typedef struct pqbi_pattern {
    pqbi_buffer tokens;       /* with one row, and a zero byte in the place of each value */
    pqbi_buffer literals;     /* of all rows, packed as values */
    pqbi_value_place *places; /* one for each such byte */
    size_t place_capacity;
    size_t width; /* the number of places */
    size_t rows;
    bool has_comments;
    const char *first; /* in the SQL: the start of its first token */
    const char *end;   /* and the end of its last */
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

/* literal.c */
/*
 * The model is a part of the pattern's text that holds all its places. If the scanner's text starts
 * as that does, with any literals that suit the places, appends those and returns where that part
 * ends. Otherwise returns NULL, and appends nothing.
 */
const char *pqbi_match_model(const pqbi_pattern *pattern, const char *model, const char *end,
                             pqbi_scanner text, pqbi_buffer *literals);

/*
 * Appends it, maybe as a pointer into its text. False if the token is no literal, or none whose
 * value the client can be sure of.
 */
bool pqbi_pack_literal(pqbi_buffer *values, pqbi_token token, bool is_negative,
                       const pqbi_value_place *place, pqbi_dialect dialect);

#endif

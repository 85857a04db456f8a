/*
 * As much of a plain statement's structure as it takes to wrap it, or to add to its RETURNING.
 * Pure. Unlike a shape it covers nearly every statement, and like one it leaves validity to the
 * server.
 */
#ifndef PQBI_SQL_OUTLINE_H
#define PQBI_SQL_OUTLINE_H

#include "sql/span.h"

typedef enum {
    PQBI_OUTLINE_NONE,     /* not even its parameters are sure */
    PQBI_OUTLINE_OPAQUE,   /* only its parameters are known */
    PQBI_OUTLINE_QUERY,    /* SELECT, VALUES or TABLE */
    PQBI_OUTLINE_WRITE,    /* INSERT, UPDATE or DELETE, with no RETURNING */
    PQBI_OUTLINE_RETURNING /* one of those, with it */
} pqbi_outline_kind;

/* A part that the statement lacks is an empty span. */
typedef struct pqbi_outline {
    pqbi_outline_kind kind;
    pqbi_token *tokens;
    pqbi_span all;
    pqbi_span with; /* the keyword and its list */
    pqbi_span main; /* all that follows that */
    pqbi_span returning;
    pqbi_span target;        /* the name of the table that it writes, or that alone it reads */
    const pqbi_token *table; /* what it calls that table */
    bool is_joined;          /* its clauses can name another table's columns */
    bool reads_target;       /* a write that surely reads a column of its table */
    pqbi_span condition;     /* the WHERE that finds the target's rows */
    pqbi_span columns;       /* that an INSERT names */
    pqbi_span row;           /* the items of an INSERT's one row of VALUES */
} pqbi_outline;

/* The outline points into sql. False if memory ran out. Free it either way. */
bool pqbi_outline_parse(pqbi_outline *outline, const char *sql, size_t value_count,
                        pqbi_dialect dialect);
void pqbi_outline_free(pqbi_outline *outline);

/* Whether this token is all of an item of the row, but for a cast. */
bool pqbi_outline_is_whole_item(const pqbi_outline *outline, const pqbi_token *parameter);
/* Whether the server needs this parameter, 0 for $1, each time that the statement runs. */
bool pqbi_outline_always_reads(const pqbi_outline *outline, size_t parameter);

/*
 * An item of RETURNING, without its label and its table's name, if it is sure to give the same when
 * it is evaluated again: a star, a column, an element of one, or a column plus or minus a number.
 * Otherwise empty.
 */
pqbi_span pqbi_outline_plain_item(const pqbi_outline *outline, pqbi_span item);
/*
 * The items of RETURNING that hold this column, and its place among their columns. False if it has
 * none, or if one is not plain.
 */
bool pqbi_outline_find_column(const pqbi_outline *outline, size_t column, pqbi_span *items,
                              size_t *place);

#endif

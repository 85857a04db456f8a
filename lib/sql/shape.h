/*
 * The parts of a statement, and whether its text allows it to merge. Pure.
 *
 * It does not check that a statement is valid: the server parses the original before it is merged.
 */
#ifndef PQBI_SQL_SHAPE_H
#define PQBI_SQL_SHAPE_H

#include "sql/span.h"

enum {
    PQBI_SEARCHES = 1, /* it finds rows by a condition */
    PQBI_INSERTS = 2,
    PQBI_UPDATES = 4,
    PQBI_DELETES = 8,
    PQBI_STORES = PQBI_INSERTS | PQBI_UPDATES,
    PQBI_MODIFIES = PQBI_STORES | PQBI_DELETES
};

/*
 * A kind of statement is what it does, apart from ON CONFLICT and from rows that change partition.
 * Decide by pqbi_verb_does, or by a switch with no default, so that the compiler shows where a new
 * kind must be thought of.
 */
typedef enum {
    PQBI_VERB_INSERT = PQBI_INSERTS,
    PQBI_VERB_SELECT = PQBI_SEARCHES,
    PQBI_VERB_UPDATE = PQBI_SEARCHES | PQBI_UPDATES,
    PQBI_VERB_DELETE = PQBI_SEARCHES | PQBI_DELETES
} pqbi_verb;

/* True if it does any of these. */
static inline bool pqbi_verb_does(pqbi_verb verb, unsigned actions)
{
    return (verb & actions) != 0;
}

/* The names that a rewritten statement adds start with this, so the original may have none. */
#define PQBI_OWN_PREFIX "pqb:"

typedef enum { PQBI_CONFLICT_FAILS, PQBI_CONFLICT_SKIPS, PQBI_CONFLICT_UPDATES } pqbi_conflict;

/* A conjunct of the form column = $n, $n = column or column IN ($n). */
typedef struct pqbi_equality {
    pqbi_span column; /* with its qualifiers */
    size_t parameter; /* 0 for $1 */
    pqbi_span cast;   /* the type that it is cast to, or empty */
} pqbi_equality;

enum { PQBI_MAX_EQUALITIES = 16, PQBI_MAX_TABLES = 24 };

/* A part that the statement lacks is an empty span. Spans leave their clause's keyword out. */
typedef struct pqbi_shape {
    const char *sql;
    pqbi_token *tokens;
    pqbi_dialect dialect;
    /*
     * The parts and the tables are complete, and pqbi_token_name can read every name. That holds
     * for all that can merge, and for most other queries and writes: not for MERGE, SELECT INTO or
     * a WITH that writes.
     */
    bool is_read;
    pqbi_verb verb;
    pqbi_span all;
    /* With their schemas. The target's comes first; pqbi_add_tables gives the others. */
    pqbi_span tables[PQBI_MAX_TABLES];
    size_t table_count;
    /* It has a query of any kind, or a from. Such a lookup has no target, and only its query. */
    bool has_queries;
    bool has_function_in_from;
    pqbi_span query;         /* that an INSERT takes its rows from, or the whole of a lookup */
    pqbi_span target;        /* the table that is written or looked up, with its ONLY and alias */
    const pqbi_token *alias; /* what the statement calls it */
    pqbi_span returning;

    /* INSERT */
    pqbi_span columns;
    pqbi_span overriding;
    pqbi_span values;    /* of its only row; several rows are a query */
    pqbi_span first_row; /* those, the first of several, or a select list; empty if it is unclear */
    pqbi_conflict conflict;
    pqbi_span arbiter;         /* all between ON CONFLICT and DO */
    pqbi_span arbiter_columns; /* or expressions */
    pqbi_span arbiter_constraint;

    /* UPDATE and DO UPDATE; the condition also for DELETE and SELECT */
    pqbi_span assignments;
    pqbi_span condition;

    /* UPDATE and DELETE: the other tables, and the condition as a chain of ANDs */
    pqbi_span from;
    pqbi_equality equalities[PQBI_MAX_EQUALITIES];
    size_t equality_count;
} pqbi_shape;

/* The shape points into sql. Returns what in it forbids merging; free its tokens in any case. */
pqbi_merge_reason pqbi_shape_parse(pqbi_shape *shape, const char *sql, pqbi_dialect dialect);

static inline bool pqbi_shape_does(const pqbi_shape *shape, unsigned actions)
{
    return pqbi_verb_does(shape->verb, actions);
}

/* The system columns that tell which command wrote a row, and where it went. */
#define PQBI_CHANGED_BY_MERGING "cmin cmax ctid"

/*
 * False unless it is an INSERT, UPDATE or DELETE, and the shape's parts then mean nothing. It takes
 * a statement without its WITH, and a shape with no parts yet. Of the tables it adds only the
 * target.
 */
bool pqbi_read_write(pqbi_shape *shape, pqbi_span statement);

/*
 * Adds each name that stands where a table may. It misses no table, but some of the names may be
 * those of WITH queries, or of nothing. False if there are too many.
 */
bool pqbi_add_tables(pqbi_shape *shape, pqbi_span rest, bool follows_from);

#endif

/*
 * What the body of a PL/pgSQL trigger function does, if it keeps to a narrow grammar: variables,
 * assignments, IF, CASE, RETURN, RAISE EXCEPTION, and writes to one table each. Pure.
 *
 * Such a function holds no query, so it reads no table but through the functions and operators that
 * it names, and no rows but those that it writes. The caller must ask the server about those names.
 * Every branch is taken to be reached.
 */
#ifndef PQBI_SQL_TRIGGER_H
#define PQBI_SQL_TRIGGER_H

#include "sql/shape.h"

typedef struct pqbi_trigger_write {
    pqbi_verb verb;        /* never SELECT */
    pqbi_span table;       /* its name, with its schema if the body has one */
    pqbi_span columns;     /* of an INSERT */
    pqbi_span values;      /* its first row, or its select list */
    pqbi_span assignments; /* of an UPDATE, or of ON CONFLICT DO UPDATE */
    pqbi_conflict conflict;
} pqbi_trigger_write;

enum { PQBI_MAX_WRITES = 16 };

/* What RETURN may give. */
enum { PQBI_RETURNS_NEW = 1, PQBI_RETURNS_OLD = 2, PQBI_RETURNS_NULL = 4 };

/* Every name in it is one that pqbi_token_name can read. */
typedef struct pqbi_trigger_body {
    /* If so, it changes only columns of NEW, and what it writes. If not, it may do anything. */
    bool is_read;
    pqbi_token *tokens;
    pqbi_span all;
    pqbi_span declarations;
    pqbi_trigger_write writes[PQBI_MAX_WRITES];
    size_t write_count;
    unsigned returns;
} pqbi_trigger_body;

/* text is pg_proc.prosrc, and must last. False if memory ran out. Free its tokens in any case. */
bool pqbi_trigger_parse(pqbi_trigger_body *body, const char *text, pqbi_dialect dialect);

/* True if it may assign to this column of NEW, or to a part of it. */
bool pqbi_trigger_assigns(const pqbi_trigger_body *body, const char *column);

#endif

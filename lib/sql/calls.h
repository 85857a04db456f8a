/* Finds the names by which some SQL may call functions and operators. Pure. */
#ifndef PQBI_SQL_CALLS_H
#define PQBI_SQL_CALLS_H

#include "sql/span.h"

typedef struct pqbi_call {
    char name[PQBI_NAME_SIZE]; /* of a function, or the sign of an operator */
    bool is_field;             /* it follows a dot: t.f may be a column, or mean f(t) */
    bool is_sign;
} pqbi_call;

/* Set the first four members. Every name in the span must be one that pqbi_token_name can read. */
typedef struct pqbi_call_finder {
    pqbi_span rest;
    pqbi_dialect dialect;
    const pqbi_span *tables; /* names that look like calls or fields, but are those of tables */
    size_t table_count;
    size_t implied; /* the operators that have been tried for the first token */
} pqbi_call_finder;

/* False when none is left. Operators that a keyword stands for, as IN does for =, are among them.
 */
bool pqbi_next_call(pqbi_call_finder *finder, pqbi_call *call);

/* True if the token is part of the name of one of the finder's tables. */
bool pqbi_names_table(const pqbi_call_finder *finder, const pqbi_token *at);

#endif

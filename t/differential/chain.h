/* Random statements with references, row counts and groups, and what they give one at a time. */
#ifndef DIFFERENTIAL_CHAIN_H
#define DIFFERENTIAL_CHAIN_H

#include "dice.h"

enum { MOST_LINKS = 60, LINK_VALUES = 2 };

typedef struct {
    bool refers;
    const char *text; /* NULL for SQL's NULL */
    size_t statement;
    size_t column;
} operand;

typedef struct {
    const char *sql;
    size_t value_count;
    operand values[LINK_VALUES];
    int64_t least; /* -1: no count is expected */
    int64_t most;
    bool joins; /* it is in a group with the one before */
} link_of_chain;

typedef struct {
    link_of_chain links[MOST_LINKS];
    size_t count;
} chain;

typedef struct {
    pqb_outcome outcome;
    PGresult *result; /* NULL unless it ran */
} verdict;

extern const char chain_tables_sql[];
extern const char chain_dump_sql[];

/* next_key gives keys that no row has had. */
void make_chain(dice *d, int *next_key, chain *out);
void add_chain(pqb_batch *batch, const chain *c);

/* With plain libpq, inside a transaction that is open. What it keeps is PQB_UNCOMMITTED. */
void run_chain_plainly(PGconn *pg, const chain *c, bool independent, verdict *verdicts);

#endif

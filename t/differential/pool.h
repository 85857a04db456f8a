/*
 * What the callers of a pool do. A batch touches the rows of one account, and a total that is the
 * same in any order. An account belongs to one caller, or else each batch first takes its next turn
 * under a row lock. So the answers name the one order that can explain them.
 */
#ifndef DIFFERENTIAL_POOL_H
#define DIFFERENTIAL_POOL_H

#include "pattern.h"

enum { CALLERS = 24, COMMON_ACCOUNTS = 3, MOST_STEPS = 6, MOST_TABLES = 3 };

#define TAKE_TURN "UPDATE account SET turn = turn + $2 WHERE id = $1 RETURNING turn"

/* A batch that the callers send again and again, with other values. */
typedef struct {
    slotted_sql steps[MOST_STEPS];
    size_t count;
    size_t settings;  /* its first so many steps give it a tenant or a role */
    bool is_common;   /* the next is TAKE_TURN */
    bool expects_row; /* exactly one, of its last step */
} routine;

typedef struct {
    const routine *routine;
    const char *values[MOST_STEPS][MAX_VALUES];
    int account;
    unsigned flags;
    bool borrows;
    pqb_batch *batch;
    int64_t place; /* among its account's batches */
} request;

/* Makes the schema anew, with nothing behind its tables. */
const char *pool_schema(dice *d);

/* DDL that alters what the same statements reach, on one of the first so many tables. */
const char *pool_change(dice *d, size_t table_count);

routine pool_routine(dice *d, size_t table_count);

/* Statements for the setup hook, up to a NULL. */
const char *const *pool_setup(dice *d);

/* Queries that show all that is stored, up to a NULL. */
extern const char *const pool_dumps[];

#endif

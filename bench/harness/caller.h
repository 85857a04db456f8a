/* One thread's transactions, on the library's pool or on a plain pool of libpq's connections. */
#ifndef BENCH_CALLER_H
#define BENCH_CALLER_H

#include <pqbatch.h>
#include <stdatomic.h>

enum { MOST_STEPS = 8, MOST_VALUES = 4, TALLIES = 2 };

typedef struct {
    const char *sql;
    /* What the plain pool sends instead, to need no second round trip; NULL for the same. */
    const char *plain_sql;
    int values;
    int rows; /* how many it must affect or return */
    enum {
        TRUSTS,  /* the count is looked at after the commit */
        EXPECTS, /* another count must undo the transaction */
        REFERS   /* one more value follows: the answer of the transaction's first statement */
    } relies;
} statement;

typedef struct caller_pool caller_pool;

typedef struct {
    caller_pool *pool;
    pqb_batch *batch;
    uint64_t random;
    int64_t number;               /* of the thread */
    int64_t made;                 /* the transactions before this one */
    atomic_int_fast64_t *last_id; /* of all callers */
    int64_t remembered;
    int64_t tallies[TALLIES]; /* what it knows to be committed */
    /* The transaction in hand. */
    int count;
    struct {
        int statement;
        int64_t values[MOST_VALUES];
        int64_t rows;
        int64_t answer; /* the first value, if there is one */
    } steps[MOST_STEPS];
} caller;

/* The statements end with one that has no SQL. A NULL host is the environment's. */
caller_pool *caller_pool_open(const statement *statements, const char *host, int connections,
                              bool is_plain);
void caller_pool_close(caller_pool *pool);

/* NULL for a plain one. */
pqb_pool *caller_pool_ours(const caller_pool *pool);

int64_t caller_random(caller *self, int64_t below);

/* Adds a statement, by its number, and its values. */
#define CALLER_ADD(self, number, ...)                                                              \
    caller_add(self, number, (const int64_t[MOST_VALUES]){__VA_ARGS__})
void caller_add(caller *self, int number, const int64_t values[MOST_VALUES]);

/* Each runs what was added as one transaction. It must commit; or this step must fail it. */
void caller_commit(caller *self);
void caller_be_refused(caller *self, int step);

/*
 * For work that is written for the library, on a pool with no statements. A plain one lends a
 * connection with a handle, on which a batch is a prepared pipeline.
 */
int caller_run_batch(caller *self);
int caller_transact(caller *self, pqb_transaction_fn work, void *data);

#endif

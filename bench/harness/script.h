/* Batches that a query writes, so that a case of any shape takes only SQL to describe. */
#ifndef BENCH_SCRIPT_H
#define BENCH_SCRIPT_H

#include <pqbatch.h>

typedef struct script script;

/*
 * The query has a row for each statement: its SQL, its values with commas between them, and whether
 * it must fail. $1 is the batch's number.
 */
script *script_make(PGconn *pg, const char *query, int number);
void script_free(script *self);

size_t script_length(const script *self);

/* Adds, runs and clears. Fails unless each statement that has a row count has one row. */
void script_run(const script *self, pqb_conn *conn, pqb_batch *batch);

#endif

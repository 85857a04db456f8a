/*
 * Short batches, written as "A1 B1,x A2". A letter picks a statement, and its values follow. In a
 * value, _ stands for a space, and ~ alone for NULL. A ! at the end expects exactly one row.
 */
#ifndef SCRIPT_H
#define SCRIPT_H

#include "harness.h"

enum { SCRIPT_FORMS = 5, REGROUP = PQB_MERGE | PQB_REGROUP };

typedef struct {
    const char *forms[SCRIPT_FORMS]; /* for A, B and so on */
    const char *added;
    const char *sent; /* the order in which the statements are answered; NULL for that of adding */
} script;

/* With PQB_MERGE and PQB_REGROUP as well. Every run of two merges. */
test_session script_open(unsigned flags);

/* Clears the batch, and adds the statements. */
void script_fill(pqb_batch *batch, const script *test);

/* Runs the batch that was filled. Returns the order of the answers, over all attempts. */
const char *script_run(const test_session *session, const script *test);

/*
 * Runs each script one statement at a time and then regrouped, in transactions that are rolled
 * back. Compares counts, rows, tables and sequences, and checks that there was no second attempt.
 */
void script_compare(const char *schema, const script *tests, size_t count);

#endif

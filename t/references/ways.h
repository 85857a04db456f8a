/* What the tests of references share: orders with lines, and ways to see how a batch went. */
#ifndef WAYS_H
#define WAYS_H

#include "support.h"

#define ADD_ORDER "INSERT INTO orders (customer) VALUES ($1) RETURNING id"
#define ADD_LINE "INSERT INTO line VALUES ($1, $2)"

/** Creates orders and line, and opens a session that knows its route. */
test_session open_shop(unsigned flags);

/** An order, and lines numbered from 1 that refer to its key. */
void add_order(pqb_batch *batch, int customer, int lines);

/** Runs the batch and checks its status. Returns its round trips; -1 if it had a second attempt. */
int64_t trips_of(const test_session *s, int status);

/** All that a caller can read of a result: its tag, its columns and its values. */
const char *picture_of(const PGresult *result);

#endif

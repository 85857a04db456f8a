/* What the core's scenarios share. */
#ifndef CORE_H
#define CORE_H

#include "harness.h"

#define INSERT "INSERT INTO t VALUES ($1)"
#define KEYS_IN_T "SELECT a FROM t ORDER BY a"
#define MEGABYTE ((size_t)1024 * 1024)

/* Object ids of built-in types. */
enum { BOOL_OID = 16, INT8_OID = 20, INT4_OID = 23, TEXT_OID = 25, FLOAT8_OID = 701 };

/** Creates t (a int PRIMARY KEY), then does what test_open does. */
test_session open_with_table(unsigned flags);

/** Clears the batch, and adds these statements, which have no values. */
#define FILL(batch, ...) fill(batch, (const char *const[]){__VA_ARGS__, NULL})
void fill(pqb_batch *batch, const char *const *statements);

/** Adds an INSERT for each key from first to last. */
void add_inserts(pqb_batch *batch, int first, int last);

/** The first value that statement i returned, read through libpq. */
const char *first_value(pqb_batch *batch, size_t i);

/** Checks that the connection is idle, and still runs a batch. */
void check_usable(pqb_conn *conn);

/** A string of this many copies of one letter. Lasts until the scenario ends. */
char *repeated(char letter, size_t length);

/** A statement that waits until the observer calls open_gate, after close_gate. */
#define WAIT_AT_GATE "SELECT pg_advisory_xact_lock_shared(1)"
void close_gate(void);
void open_gate(void);

/** One turn of an event loop, which sleeps just as long as the library allows. */
void turn_loop(pqb_conn *conn);

/** Collects the connection's notices, one a line, in the string that *text points at. */
void collect_notices(PGconn *pg, const char **text);

#endif

/* What scenarios share: small tables, a gate to hold a statement at, and a loop. */
#ifndef SUPPORT_H
#define SUPPORT_H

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

#define INSERT_ID "INSERT INTO t VALUES ($1)"
#define IDS "SELECT id FROM t ORDER BY id"
#define ROW_COUNT "SELECT count(*) FROM t"

/** Creates t, whose one column id is its key and may not be negative, and opens a session. */
test_session open_with_ids(unsigned flags);

/** The same, but a repeated id fails only at the commit. */
test_session open_with_deferred_key(unsigned flags);

void add_id(pqb_batch *batch, int64_t id);

/** A new batch that inserts one id. */
pqb_batch *new_insert(unsigned flags, int64_t id);

/** The SQLSTATE of statement i's own error, or "". */
const char *sqlstate_of(pqb_batch *batch, size_t i);

int64_t round_trips(const pqb_conn *conn);

/** Checks that the connection is fit for a pool, and that it answers. */
void check_reusable(const test_session *session);

/** Checks that the batch is refused with PQB_E_USAGE and a message, and that nothing is sent. */
void check_refused(const test_session *session, pqb_batch *batch);

/** Drives the connection until its backend waits for a lock. */
void run_until_blocked(const test_session *session);

/** One turn of a level-triggered loop. limit_ms bounds the wait; -1 trusts the library. */
void turn(pqb_conn *conn, int limit_ms);

/** Turns the loop for this long. */
void turn_for(pqb_conn *conn, int milliseconds);

/** Turns the loop until a batch comes back. */
pqb_batch *await_done(pqb_conn *conn);

/** Text of this many bytes, which lasts until the scenario ends. */
const char *text_of_size(size_t size);

/** The test cluster's postmaster, which answers cancel requests. */
int postmaster_pid(void);

/** Stops a process of the test cluster until thaw, or until the scenario ends in any way. */
PGconn *freeze(int pid);
void thaw(PGconn *frozen);

#endif

/* What the service scenarios share: one table, a gate to hold a statement at, and a loop. */
#ifndef SERVICE_SUPPORT_H
#define SERVICE_SUPPORT_H

#include "harness.h"

#include <sys/types.h>

#define INSERT_ID "INSERT INTO t VALUES ($1)"
#define IDS "SELECT id FROM t ORDER BY id"
#define ROW_COUNT "SELECT count(*) FROM t"

/** Waits until the observer opens the gate. */
#define PASS_GATE "SELECT pg_advisory_xact_lock_shared(1)"

/** Creates t, whose one column id is its key and may not be negative, and opens a session. */
test_session open_with_table(unsigned flags);

/** The same, but a repeated id fails only at the commit. */
test_session open_with_deferred_key(unsigned flags);

void add_id(pqb_batch *batch, int64_t id);

/** A new batch that inserts one id. */
pqb_batch *new_insert(unsigned flags, int64_t id);

/** The SQLSTATE of statement i's own error, or "". */
const char *sqlstate_of(pqb_batch *batch, size_t i);

int64_t round_trips(const pqb_conn *conn);

/** Checks that the connection is fit for a pool, and that it answers. */
void check_usable(const test_session *session);

/** Checks that the batch is refused with PQB_E_USAGE and a message, and that nothing is sent. */
void check_refused(const test_session *session, pqb_batch *batch);

void close_gate(void);
void open_gate(void);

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
pid_t postmaster_pid(void);

/** Stops a process of the test cluster until thaw, or until the scenario ends in any way. */
int freeze(pid_t pid);
void thaw(int frozen);

#endif

/*
 * The settings under which merged statements run. One query makes them, and keeps the caller's
 * values on the server. Another puts those back. A rollback does that too.
 */
#ifndef PQBI_MERGE_LIMITS_H
#define PQBI_MERGE_LIMITS_H

#include "base/util/buffer.h"

#include <libpq-fe.h>
#include <stdint.h>

enum {
    /*
     * With no sequential scan to choose, the planner takes the statements in turn and finds
     * each one's rows by index, however small the table was when the plan was made.
     */
    PQBI_LIMIT_PLANS = 1,
    /*
     * After a wait for a lock, a chunk's snapshot is older than any single statement's would be.
     * And while it waits, it holds locks that they would not yet have. So it fails instead.
     */
    PQBI_LIMIT_WAITS = 2,
    /*
     * For code that might catch that failure and go on. WHEN OTHERS does not catch a statement
     * timeout, so one ends the wait before the other side can find a deadlock.
     */
    PQBI_LIMIT_DEADLOCKS = 4,
    /*
     * The opening query takes the microseconds that the statements would need unmerged, and the
     * allowance. A chunk fails once it has taken their sum.
     */
    PQBI_LIMIT_TIME = 8,
    /* In its place, at twice the cost: a transaction's chunks have one allowance between them. */
    PQBI_LIMIT_SHARED_TIME = 16,
    PQBI_LIMIT_ANY_TIME = PQBI_LIMIT_TIME | PQBI_LIMIT_SHARED_TIME,
    /* The cost that PQBI_LIMIT_PLANS adds to a scan that cannot be avoided would have it compiled.
     */
    PQBI_LIMIT_JIT = 32
};

/* Both queries also read the clock. With no limits, that is all that they do. */
void pqbi_write_limits(pqbi_buffer *sql, unsigned limits, bool opens);

/*
 * A statement that runs other queries ends PQBI_LIMIT_PLANS and PQBI_LIMIT_JIT as it starts, since
 * it has been planned by then. This expression does that, and the query goes before each of its
 * later rounds.
 */
extern const char pqbi_end_plan_limits[];
extern const char pqbi_limit_plans_again_sql[];

/* PQBI_LIMIT_WAITS for several statements. Chunks among them may have limits of their own. */
extern const char pqbi_give_way_sql[];
extern const char pqbi_wait_again_sql[];

/* Each reads the clock. The second is as quick as can be, and leaves out the timeout. */
extern const char pqbi_clock_sql[];
extern const char pqbi_bare_clock_sql[];

/* What the server said, in microseconds. */
typedef struct pqbi_clock {
    int64_t now;
    int64_t timeout; /* statement_timeout from here on: 0 for none, or -1 if it did not say */
} pqbi_clock;

/* For the binary result of any query above that reads the clock. */
pqbi_clock pqbi_read_clock(const PGresult *result);

#endif

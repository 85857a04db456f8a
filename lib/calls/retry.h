/* Trying again after a serialization failure or a deadlock. */
#ifndef PQBI_CALLS_RETRY_H
#define PQBI_CALLS_RETRY_H

#include "base/os/clock.h"
#include "core/layer.h"

/* What bounds the tries of pqb_run_retrying, pqb_pool_run_retrying or pqb_transact. */
typedef struct pqbi_tries {
    int most;
    int backoff_ms;
    int timeout_ms;   /* for them all, or 0 */
    int64_t deadline; /* when that is up */
    uint64_t cancels; /* the connection's, at the start */
    int made;
    int *report; /* the caller's count of them, or NULL */
} pqbi_tries;

pqbi_tries pqbi_tries_of(int most, int backoff_ms, int *report);
/* Anything but PQB_OK is a refusal, for the caller to return. Only the first takes a NULL conn. */
int pqbi_tries_begin(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch);
int pqbi_tries_begin_on(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch);
bool pqbi_may_run_again(const pqb_batch *batch);
/* Counts a try. When the pause after it ends; or 0 if it was the last. The batch may say why. */
int64_t pqbi_tries_next_at(pqbi_tries *tries, pqb_batch *batch, bool may_go_again);
/* The same, and sleeps until then. False if it was the last. */
bool pqbi_tries_pause(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch, bool may_go_again);
/* The batch keeps the outcomes and the SQLSTATE of its last try. */
void pqbi_tries_stop(pqb_batch *batch, int code);
/* The deadline for a batch that has this one of its own, or 0, and is sealed now. */
int pqbi_deadline_within(const pqbi_tries *tries, int own_ms);

#endif

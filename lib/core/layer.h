/*
 * All that the calls above the core (lib/calls) may use of it, beyond the public header. To them a
 * pqb_conn is as opaque as it is to a program. t/structure.t checks both.
 */
#ifndef PQBI_CORE_LAYER_H
#define PQBI_CORE_LAYER_H

#include "base/os/wake.h"
#include "batch/batch.h"
#include "catalog/store.h"
#include "core/session/route.h"
#include "core/terms.h"

/* ---- Sending ---- */

/* As pqb_seal, on these terms, and for the holder's own batches too. */
int pqbi_seal(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms);
/* The same in two parts, so that several batches leave in one write. Not from a callback. */
int pqbi_queue(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms);
void pqbi_send_queued(pqb_conn *conn);
/*
 * Queues a ROLLBACK of whatever transaction is open when its turn comes, and then the reset of
 * asides, unless that is NULL. Later batches wait for it. deadline_ms may be 0.
 */
void pqbi_queue_rollback(pqb_conn *conn, const pqbi_asides *asides, int deadline_ms);
/* For all later batches whose terms have none, the program's too; until it is given NULL. */
void pqbi_set_usual_asides(pqb_conn *conn, const pqbi_asides *asides);
/* Finishes a batch that is not in flight, with every statement skipped. conn may be NULL. */
int pqbi_refuse(pqb_conn *conn, pqb_batch *batch, int code, const char *why);
/* Takes a batch in flight away from its owner, who is left with an empty one. */
void pqbi_abandon(pqb_batch *batch);
/* Ends every batch in flight with its true outcome. The connection is of no more use. */
void pqbi_give_up(pqb_conn *conn, int code, const char *why);

/* ---- Waiting ---- */

/* Sleeps until there is something to do, and does it. Something must be in flight. */
void pqbi_await(pqb_conn *conn);
/* The same, with a wake in place of pqb_cancel's, and a timeout no longer than pqb_timeout_ms. */
void pqbi_await_or_wake(pqb_conn *conn, pqbi_wake *wake, int timeout_ms);
/* Acts on a pqb_cancel that has come, and returns how many have been acted on. */
uint64_t pqbi_cancels(pqb_conn *conn);
/* With nothing in flight. False, at once, if pqbi_cancels is or becomes other than this. */
bool pqbi_sleep_until(pqb_conn *conn, int64_t end_ns, uint64_t cancels);

/* ---- Looking ---- */

/* What has happened to a connection. The counts only grow, so a layer compares two of these. */
typedef struct pqbi_conn_state {
    bool is_second; /* its PGconn was already attached, so it has none */
    bool is_lost;
    PGTransactionStatusType transaction;
    pqbi_route route;
    bool has_changed_meaning; /* of names, or may have, since pqbi_queue_rollback last reset it */
    uint64_t resets;          /* by PQreset */
    uint64_t direct_results;  /* of commands that the program ran on the PGconn */
    uint64_t unrepeatable_batches; /* with PREPARE, or another thing that no rollback undoes */
    uint64_t refused_writes;       /* by a server that is read-only */
} pqbi_conn_state;

pqbi_conn_state pqbi_state_of(const pqb_conn *conn);
pqbi_dialect pqbi_dialect_of(const pqb_conn *conn);

/* ---- Holding ---- */

/* A layer above that has the connection to itself. All zeroes is none. */
typedef struct pqbi_holder {
    void *self;
    const char *refusal;           /* what others who want to seal a batch are told */
    void (*on_detach)(void *self); /* the handle is about to be freed, with nothing in flight */
    int (*on_run)(void *self, pqb_batch *batch); /* takes over pqb_run, or is NULL */
    bool has_refused;
} pqbi_holder;

pqbi_holder *pqbi_holder_of(pqb_conn *conn);

/* While this is set, calls on the connection are refused. The core sets it around its callbacks. */
bool pqbi_is_in_callback(const pqb_conn *conn);
void pqbi_set_in_callback(pqb_conn *conn, bool is_in_callback);

/*
 * For a pool's new connection. It shares the catalog's answers with others, in a store that must
 * outlast it. A tcp_user_timeout that is the library's own may be lifted while much is under way.
 */
void pqbi_adopt(pqb_conn *conn, pqbi_store *store, bool owns_user_timeout);

enum { PQBI_OPTION_END = PQB_OPT_MERGE_SEQUENCES + 1 };

/* All that a program can set on a handle. */
typedef struct pqbi_conn_settings {
    int64_t option[PQBI_OPTION_END];
    pqb_trace_fn trace;
    void *trace_data;
} pqbi_conn_settings;

/* Before a handle changes hands. Nothing may be in flight. */
void pqbi_save_settings(pqb_conn *conn, pqbi_conn_settings *settings);
void pqbi_restore_settings(pqb_conn *conn, const pqbi_conn_settings *settings);

#endif

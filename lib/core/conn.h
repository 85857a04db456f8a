/* The connection handle, for the files of this folder. */
#ifndef PQBI_CONN_H
#define PQBI_CONN_H

#include "core/pipeline/pipeline.h"

/* What the library keeps with a PGconn, from the first attach until PQfinish. */
typedef struct pqbi_pgconn_state pqbi_pgconn_state;

/* A layer above that has the connection to itself. All zeroes is none. */
typedef struct pqbi_holder {
    void *self;
    const char *refusal;           /* what others who want to seal a batch are told */
    void (*on_detach)(void *self); /* the handle is about to be freed, with nothing in flight */
    int (*on_run)(void *self, pqb_batch *batch); /* takes over pqb_run, or is NULL */
    bool has_refused;
} pqbi_holder;

struct pqb_conn {
    pqbi_pipeline pipeline;
    pqbi_pgconn_state *pgconn_state; /* NULL after PQfinish, and in a PGconn's second handle */
    bool is_second;
    int64_t process; /* a child of fork shares the socket, and must leave it alone */
    uint64_t resets;
    uint64_t direct_results; /* of commands that the caller ran on the PGconn */
    bool has_refused_write;  /* the server has said 25006. A pool reads this, and clears it */
    pqbi_holder holder;
};

/* options.c */
void pqbi_set_default_options(pqb_conn *conn);

/* run.c */
/* As pqb_seal, for the holder's own batches too. */
int pqbi_seal(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms);
/* Sleeps until there is something to do, and does it. Something must be in flight. */
void pqbi_await(pqb_conn *conn);
/* The same, with a wake in place of pqb_cancel's, and a timeout no longer than pqb_timeout_ms. */
void pqbi_await_or_wake(pqb_conn *conn, pqbi_wake *wake, int timeout_ms);

/* retry.c */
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

/* Anything but PQB_OK is a refusal, for the caller to return. */
int pqbi_tries_start(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch, int most, int backoff_ms,
                     int *report);
/* The part of that which needs no connection. pipeline may be NULL. */
int pqbi_tries_init(pqbi_tries *tries, pqbi_pipeline *pipeline, pqb_batch *batch, int most,
                    int backoff_ms, int *report);
bool pqbi_may_run_again(const pqb_batch *batch);
/* When the pause before another try ends. 0 if there is to be none; the batch may then say why. */
int64_t pqbi_tries_next_at(const pqbi_tries *tries, pqb_batch *batch);
/* The batch keeps the outcomes and the SQLSTATE of its last try. */
void pqbi_tries_stop(pqb_batch *batch, int code);
void pqbi_tries_count(pqbi_tries *tries);
/* The deadline for a batch that has this one of its own, or 0, and is sealed now. */
int pqbi_deadline_within(const pqbi_tries *tries, int own_ms);
/* Before another try. False if there is to be none; the batch's status may then say why. */
bool pqbi_tries_pause(const pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch);

#endif

/* The connection handle, for the files of this folder. */
#ifndef PQBI_CONN_H
#define PQBI_CONN_H

#include "pipeline/pipeline.h"

/* What the library keeps with a PGconn, from the first attach until PQfinish. */
typedef struct pqbi_pgconn_state pqbi_pgconn_state;

/* A layer above that has the connection to itself. All zeroes is none. */
typedef struct pqbi_holder {
    void *self;
    const char *refusal;           /* what others who want to seal a batch are told */
    void (*on_detach)(void *self); /* the handle is about to be freed, with nothing in flight */
} pqbi_holder;

struct pqb_conn {
    pqbi_pipeline pipeline;
    pqbi_pgconn_state *pgconn_state; /* NULL after PQfinish, and in a PGconn's second handle */
    bool is_second;
    int64_t process; /* a child of fork shares the socket, and must leave it alone */
    uint64_t resets;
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

#endif

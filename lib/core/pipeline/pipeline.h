/* The non-blocking core: one connection's batches, from the seal to their outcomes. */
#ifndef PQBI_PIPELINE_PIPELINE_H
#define PQBI_PIPELINE_PIPELINE_H

#include "core/link/link.h"
#include "core/pipeline/cancelling.h"
#include "core/pipeline/ledger.h"
#include "core/pipeline/replies.h"
#include "core/terms.h"

typedef struct pqbi_flight pqbi_flight;

typedef enum {
    PQBI_COPY_NONE,
    PQBI_COPY_AWAITING, /* a result from libpq */
    PQBI_COPY_SENDING,
    PQBI_COPY_RECEIVING
} pqbi_copy_state;

typedef struct pqbi_copy {
    pqbi_copy_state state;
    size_t sent;
    PGresult *result; /* kept until the server is ready again */
    pqbi_buffer piece;
} pqbi_copy;

/* Why the connection must be given up. Any code may record one, and pipeline/loss.c acts on it. */
typedef enum {
    PQBI_FAULT_NONE,
    PQBI_FAULT_MEMORY,
    PQBI_FAULT_LINK,    /* a call of libpq's failed */
    PQBI_FAULT_REPLY,   /* a result is fatal, is missing, or makes no sense */
    PQBI_FAULT_GIVEN_UP /* for a reason of the library's */
} pqbi_fault_kind;

typedef struct pqbi_fault {
    pqbi_fault_kind kind;
    PGresult *result; /* that result, or NULL */
    const char *why;  /* that reason */
} pqbi_fault;

enum { PQBI_LOSS_MESSAGE_SIZE = 256 };

typedef struct pqbi_pipeline {
    pqbi_link link;
    pqbi_planner planner;
    pqbi_settings settings;
    pqbi_replies replies;
    pqbi_server_state server;
    pqbi_interrupts interrupts;
    pqbi_copy copy;

    pqbi_list flights; /* in seal order */
    size_t flight_count;
    pqbi_flight *sending; /* the first whose plan is not done */
    pqbi_flight *emitter; /* the one whose planner is being called */
    pqbi_flight *spares;
    size_t spare_count;
    pqbi_list finished; /* batches, in seal order */
    uint64_t sequence;
    bool last_succeeded; /* of the batch sealed last, as far as is known */
    pqbi_tx forecast;    /* the transaction's state after the flights that have started */

    const pqbi_asides *usual_asides; /* of batches whose terms have none; or NULL */
    uint64_t unrepeatable_batches;   /* for a layer above that resets the session */

    bool busy;       /* inside the core, perhaps in a callback */
    bool more;       /* there is work that no socket event will announce */
    bool readable;   /* the socket was, and has not been read since */
    bool has_sent;   /* since there was last nothing to send */
    bool waiting;    /* for the reply that ends the round trip that was counted last */
    bool rows_split; /* libpq has been told how to give the next statement's rows */
    bool send_buffer_checked;
    int patience_ms; /* how long this turn may block on a send; 0 in an event loop */

    pqbi_fault fault; /* recorded, and not yet acted on */
    bool lost;
    char loss_message[PQBI_LOSS_MESSAGE_SIZE];

    pqb_trace_fn trace;
    void *trace_data;
    pqb_notify_fn notify;
    void *notify_data;
    bool may_hold_notifications; /* libpq may have read some outside a turn, and has no way to peek
                                  */
} pqbi_pipeline;

/* pipeline.c. pg and session are NULL in a handle that has no connection. */
void pqbi_pipeline_init(pqbi_pipeline *pipeline, PGconn *pg, pqbi_session *session);
/* Nothing may be in flight. */
void pqbi_pipeline_free(pqbi_pipeline *pipeline);
/* True if it is in flight or waits to be collected, but not here. pipeline may be NULL. */
bool pqbi_belongs_elsewhere(const pqb_batch *batch, const pqbi_pipeline *pipeline);
/* The first finished batch, if none that was sealed before it is still in flight. */
pqb_batch *pqbi_pipeline_first_done(const pqbi_pipeline *pipeline);

/* flight.c */
/* Takes a batch in flight away from its owner, who is left with an empty one. */
void pqbi_pipeline_abandon(pqb_batch *batch);

/* seal.c */
/* Queues the batch, and sends nothing. A refusal finishes the batch. */
int pqbi_pipeline_seal(pqbi_pipeline *pipeline, pqb_batch *batch, pqbi_terms terms);
/* Finishes a batch that is not in flight, with every statement skipped. pipeline may be NULL. */
int pqbi_pipeline_refuse(pqbi_pipeline *pipeline, pqb_batch *batch, int code, const char *why);
/* For a chained batch, a refused one counts as one that was sealed and failed. */
void pqbi_pipeline_note_refusal(pqbi_pipeline *pipeline);
/*
 * Queues a ROLLBACK of whatever transaction is open when its turn comes, and the reset of asides,
 * unless that is NULL. deadline_ms may be 0.
 */
void pqbi_pipeline_queue_rollback(pqbi_pipeline *pipeline, const pqbi_asides *asides,
                                  int deadline_ms);
/* Why the connection is of no use, or NULL. */
const char *pqbi_pipeline_problem(const pqbi_pipeline *pipeline);

/* turn.c */
/* Reads at most once, and only if readable; sends at most one window. */
void pqbi_pipeline_turn(pqbi_pipeline *pipeline, bool readable);
short pqbi_pipeline_events(const pqbi_pipeline *pipeline);
int pqbi_pipeline_timeout_ms(const pqbi_pipeline *pipeline);

/* interrupt.c */
/* Stops the batches in flight if pqb_cancel has been called. Does no I/O on the connection. */
void pqbi_interrupts_take_cancel(pqbi_pipeline *pipeline);

/* loss.c */
typedef enum {
    PQBI_LEAVE_SOCKET, /* it is gone, new, or another process's */
    PQBI_SEVER_SOCKET
} pqbi_socket_fate;

/* For callers outside a turn. Ends every batch in flight with its true outcome, and refuses new
 * ones. */
void pqbi_pipeline_lose(pqbi_pipeline *pipeline, int code, const char *why, pqbi_socket_fate fate);
/* After PQreset, and after pqbi_pipeline_lose. */
void pqbi_pipeline_revive(pqbi_pipeline *pipeline);

#endif

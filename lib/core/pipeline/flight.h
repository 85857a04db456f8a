/* A flight: one batch from its seal to its outcomes. See docs/internals/architecture.md. */
#ifndef PQBI_PIPELINE_FLIGHT_H
#define PQBI_PIPELINE_FLIGHT_H

#include "base/util/assertion.h"
#include "core/conn.h"

typedef enum {
    PQBI_PHASE_QUEUED,  /* nothing of it is on the wire */
    PQBI_PHASE_SENDING, /* its plan has steps left */
    PQBI_PHASE_SENT,    /* its plan is done; a second attempt or a clean-up may still follow */
    PQBI_PHASE_REFUSED, /* the probe before it failed, so the server is refusing all of it */
    PQBI_PHASE_FINISHED
} pqbi_phase;

typedef enum {
    PQBI_FLIGHT_BATCH,
    PQBI_FLIGHT_ABANDONED, /* its batch has been abandoned, and nobody will hear of its end */
    PQBI_FLIGHT_ROLLBACK   /* it has no statements, and rolls back whatever is open */
} pqbi_flight_kind;

typedef struct pqbi_doubt {
    pqbi_suspicion suspicion;
    pqbi_position first; /* of the statements under suspicion */
    size_t count;
    pqbi_position succeeded_end; /* after the last statement that succeeded */
    pqbi_position retried_end;   /* after the last independent one that was sent again as stale */
} pqbi_doubt;

/* By which failure.c tells a timeout from a cancel. */
typedef struct pqbi_flight_clock {
    int64_t started_ns; /* by our own */
    int64_t first;      /* the server's readings, or 0 */
    int64_t last;
} pqbi_flight_clock;

struct pqbi_flight {
    pqbi_list node; /* among the flights, or the spares */
    pqb_conn *conn;
    pqb_batch *batch;
    int64_t deadline;

    /* Only flight.c changes these. */
    pqbi_flight_kind kind;
    pqbi_phase phase;
    int stop;       /* PQB_OK, or why it was told to send no more; it may have succeeded even so */
    bool cut_short; /* the stop came in time to make a difference */
    bool follows_success;

    /* What the replies have shown. */
    size_t unanswered;
    pqbi_ledger ledger;
    pqbi_doubt doubt;
    pqbi_flight_clock clock; /* with PQB_MERGE */
    size_t merged;           /* statements */
    bool failed;
    pqbi_position failed_end; /* of the last group that has failed */
    bool rows_lost;           /* for lack of memory */
    PGresult *stray_error;    /* one that belongs to no statement */
    int stray_code;

    unsigned rollbacks;
    bool rolled_back_open; /* PQB_AUTO_ROLLBACK undid a transaction that had not failed */
    bool is_reset;         /* the last that the server ran was the whole reset of its asides */
    bool sent_traced;

    pqbi_plan plan;
    pqb_batch abandoned; /* holds the batch's contents once it has been abandoned */
};

static inline pqbi_flight *pqbi_flight_at(const pqb_conn *conn, pqbi_list *node)
{
    return node != &conn->flights ? PQBI_CONTAINER(node, pqbi_flight, node) : NULL;
}

static inline pqbi_flight *pqbi_first_flight(const pqb_conn *conn)
{
    return pqbi_flight_at(conn, conn->flights.next);
}

static inline pqbi_flight *pqbi_next_flight(const pqbi_flight *flight)
{
    return pqbi_flight_at(flight->conn, flight->node.next);
}

static inline pqbi_flight *pqbi_previous_flight(const pqbi_flight *flight)
{
    return pqbi_flight_at(flight->conn, flight->node.previous);
}

static inline bool pqbi_flight_is_answered(const pqbi_flight *flight)
{
    return flight->unanswered == 0 && flight->phase >= PQBI_PHASE_SENT;
}

static inline bool pqbi_flight_is_interrupted(const pqbi_flight *flight)
{
    return flight->stop == PQB_E_CANCELLED || flight->stop == PQB_E_DEADLINE;
}

static inline bool pqbi_flight_has_dependents(const pqbi_flight *flight)
{
    return flight->plan.terms.sequel == PQBI_SEQUEL_DEPENDENT;
}

static inline bool pqbi_flight_is_last_sent(const pqbi_flight *flight)
{
    const pqbi_flight *const next = pqbi_next_flight(flight);
    return next == NULL || next->phase == PQBI_PHASE_QUEUED;
}

/* Queues a flight of the batch, or a rollback if that is NULL. NULL if memory ran out. */
pqbi_flight *pqbi_flight_new(pqb_conn *conn, pqb_batch *batch, const pqbi_terms *terms);

/* Queued to sending. tx is the state of the transaction that it will find. */
void pqbi_flight_start(pqbi_flight *flight, pqbi_tx tx);
/* Sending to sent. */
void pqbi_flight_sent(pqbi_flight *flight);
/* Back to sending, for a second attempt or to close the segment that failed. */
void pqbi_flight_resume(pqbi_flight *flight);
/* Sending or sent to refused. */
void pqbi_flight_refuse(pqbi_flight *flight);
/* Back to queued: the server has run none of it, and no reply is due to it. */
void pqbi_flight_requeue(pqbi_flight *flight);
/* In any phase. PQB_E_USAGE is for a mode in an open transaction, or a batch that is abandoned. */
void pqbi_flight_stop(pqbi_flight *flight, int why);
/* Its prelude has failed, so the server skips the batch. */
void pqbi_flight_lose_prelude(pqbi_flight *flight);
/* Its batch has its status. Hands the batch back, and frees the flight. */
void pqbi_flight_finish(pqbi_flight *flight);

void pqbi_trace(const pqbi_flight *flight, pqb_trace_event event, pqbi_position position);

#endif

/* The flights, and the calls that the core's files make on each other: each only on those above. */
#ifndef PQBI_PIPELINE_INTERNAL_H
#define PQBI_PIPELINE_INTERNAL_H

#include "core/conn.h"

#include <assert.h>

#define PQBI_MODE_IN_TRANSACTION                                                                   \
    "an isolation level or PQB_READ_ONLY cannot be set inside an open transaction"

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

typedef struct pqbi_savepoint {
    pqbi_position statement;
    pqbi_position first_undone; /* by a rollback to it */
} pqbi_savepoint;

/* See ledger.c. */
typedef struct pqbi_ledger {
    pqbi_server_state *server;
    pqb_batch *batch;
    bool opened;             /* the batch has had a reply */
    pqbi_position answered;  /* statements before this have had their turn */
    pqbi_position undecided; /* statements before this have their final outcome */

    bool from_idle; /* the whole of the latest transaction lies in this batch, from tx_start */
    pqbi_position tx_start;
    bool in_own_savepoint;
    pqbi_position own_savepoint; /* its first statement */
    bool commit_refused;         /* the caller's COMMIT was answered with ROLLBACK */

    pqbi_savepoint *savepoints; /* the caller's, made by this batch; room for all of them */
    size_t depth;
} pqbi_ledger;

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

/* One batch from its seal to its outcomes. See docs/internals/architecture.md. */
struct pqbi_flight {
    pqbi_list node; /* among the flights */
    pqb_conn *conn;
    pqb_batch *batch;
    int64_t deadline;

    /* Only flight.c changes these. */
    pqbi_flight_kind kind;
    pqbi_phase phase;
    int stop; /* PQB_OK, or why it was told to send no more; it may have succeeded even so */

    /* What the replies have shown. */
    size_t unanswered;
    bool cut_short; /* the stop came in time to make a difference */
    pqbi_ledger ledger;
    pqbi_doubt doubt;
    pqbi_flight_clock clock; /* with PQB_MERGE */
    bool failed;
    pqbi_position failed_end; /* of the last group that has failed */
    bool rows_lost;           /* for lack of memory */
    bool has_misfit;          /* rows of the chunk that is being answered fit no statement */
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

static inline pqbi_reply *pqbi_reply_at(const pqb_conn *conn, size_t n)
{
    return &conn->replies.items[conn->replies.first + n];
}

static inline bool pqbi_has_fault(const pqb_conn *conn)
{
    return conn->link.fault != PQBI_FAULT_NONE;
}

/*
 * After this nothing more is sent or read, and the turn ends with pqbi_tear_down. The first fault
 * counts. Takes over the result, which may be NULL.
 */
static inline void pqbi_fault(pqb_conn *conn, pqbi_fault_kind kind, PGresult *result)
{
    if (pqbi_has_fault(conn)) {
        PQclear(result);
        return;
    }
    conn->link.fault = kind;
    conn->link.fault_result = result;
}

/* flight.c */
/* Queues a flight of the batch, or a rollback if that is NULL. NULL if memory ran out. */
pqbi_flight *pqbi_flight_new(pqb_conn *conn, pqb_batch *batch, const pqbi_terms *terms);
/* Queued to sending. tx is the state of the transaction that it will find. */
void pqbi_flight_start(pqbi_flight *flight, pqbi_tx tx);
/* For the last flight that has started: to sent, to refused, or back to sending. */
void pqbi_flight_move(pqbi_flight *flight, pqbi_phase phase);
/* Back to queued: the server has run none of it, and no reply is due to it. */
void pqbi_flight_requeue(pqbi_flight *flight);
/* In any phase. PQB_E_USAGE is for a mode in an open transaction, or a batch that is abandoned. */
void pqbi_flight_stop(pqbi_flight *flight, int why);
/* Hands the batch back, and frees the flight. */
void pqbi_flight_finish(pqbi_flight *flight, int status);
void pqbi_trace(const pqbi_flight *flight, pqb_trace_event event, pqbi_position position);
/* Holds the purpose's cache entry and candidate until its reply. False if memory ran out. */
bool pqbi_expect_reply(pqbi_flight *flight, const pqbi_purpose *purpose);
void pqbi_pop_reply(pqb_conn *conn);

/* ledger.c */
/* Sets the state from libpq's, unless that is PQTRANS_ACTIVE. */
void pqbi_transaction_observe(pqbi_transaction *transaction, PGTransactionStatusType status);
/* For the caller's transaction control, once it is PQB_UNCOMMITTED and counts as answered. */
void pqbi_ledger_control(pqbi_ledger *ledger, pqbi_position position, const char *tag);
void pqbi_ledger_own_command(pqbi_ledger *ledger, pqbi_role role, const char *tag);
void pqbi_ledger_error(pqbi_ledger *ledger, bool of_commit);
void pqbi_ledger_sync(pqbi_ledger *ledger, PGTransactionStatusType status);
/* Forgets the answers from first on, for a second attempt. */
void pqbi_ledger_rewind(pqbi_ledger *ledger, pqbi_position first, pqbi_position end);
/* In a failed transaction, rolls back what none of the caller's savepoints can bring back. */
void pqbi_ledger_write_off(pqbi_ledger *ledger);
/* Gives this outcome to all that the open transaction holds. */
void pqbi_ledger_decide(pqbi_ledger *ledger, pqb_outcome outcome);
/* The outcome of the batch's last transaction. */
pqb_outcome pqbi_ledger_summary(const pqbi_ledger *ledger);

/* report.c */
/* Gives the batch its outcome, status and message, and finishes the flight. */
void pqbi_report(pqbi_flight *flight);
/* The same after a loss. fatal is the server's last word, or NULL. */
void pqbi_report_lost(pqbi_flight *flight, int code, const PGresult *fatal);

/* loss.c */
/* Acts on the fault that has been recorded: ends every flight, and refuses new ones. */
void pqbi_tear_down(pqb_conn *conn);
/* As pqbi_give_up, but it leaves the socket alone: that is gone, new, or another process's. */
void pqbi_lose(pqb_conn *conn, int code, const char *why);
/* Why the connection is of no use, or NULL. */
const char *pqbi_problem_of(const pqb_conn *conn);

/* conclude.c */
/* Independent statements, with no reply due: sends those under suspicion again, where it may. */
void pqbi_review(pqbi_flight *flight);
/* The server skips the dependent flights behind this one, and it too if its probe has failed. */
void pqbi_take_back(pqbi_flight *flight, bool itself);
/* For the first flight, once it is answered: sends what must follow, or else finishes it. */
void pqbi_conclude(pqbi_flight *flight);

/* failure.c, answer.c: each takes over the result. */
void pqbi_answer_error(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *error);
/* Fails a statement that missed its row count, or whose callback failed. */
void pqbi_check_count(pqbi_flight *flight, const pqbi_purpose *purpose, pqbi_position position);
void pqbi_answer_rows(pqbi_flight *flight, pqbi_position position, PGresult *part);
/* For the final result of the first reply, which it pops. */
void pqbi_take_reply(pqb_conn *conn, PGresult *result);

/* sender.c */
void pqbi_send_step(pqbi_plan *plan, const pqbi_step *step);
/* Gives libpq steps until it has been given so many bytes in all, or the socket is full. */
void pqbi_feed(pqb_conn *conn, uint64_t window_end, int patience_ms);

/* receiver.c */
/* Takes every result that libpq has. True if there was one, or a batch ended. */
bool pqbi_collect(pqb_conn *conn);

/* turn.c */
/* Reads at most once, and only if readable; sends one window, with the patience of a flush. */
void pqbi_turn(pqb_conn *conn, bool readable, int patience_ms);
int pqbi_timeout_ms(const pqb_conn *conn);

#endif

/*
 * The calls that the files of this folder make on each other. Each file calls only flight.c and
 * those that come before it here.
 */
#ifndef PQBI_PIPELINE_INTERNAL_H
#define PQBI_PIPELINE_INTERNAL_H

#include "core/pipeline/flight.h"

#define PQBI_MODE_IN_TRANSACTION                                                                   \
    "an isolation level or PQB_READ_ONLY cannot be set inside an open transaction"

static inline bool pqbi_has_fault(const pqb_conn *conn)
{
    return conn->fault != PQBI_FAULT_NONE;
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
    conn->fault = kind;
    conn->fault_result = result;
}

/* report.c */
/* Gives the batch its outcome, status and message, and finishes the flight. */
void pqbi_report(pqbi_flight *flight);
/* The same after a loss. fatal is the server's last word, or NULL. */
void pqbi_report_lost(pqbi_flight *flight, int code, const PGresult *fatal);

/* suspicion.c */
/* Repairs the statement cache if the error speaks against it, and notes what else it may mean. */
void pqbi_suspect(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *error);
/* In its place, for a cancel that is not the library's. blamed: the purpose's statement fails. */
void pqbi_obey_cancel(pqbi_flight *flight, const pqbi_purpose *purpose, bool blamed);

/* resend.c */
/* Independent statements, with no reply due: sends those under suspicion again, where it may. */
void pqbi_review(pqbi_flight *flight);
/* The same for a batch that is one transaction. True if it has sent anything. */
bool pqbi_try_again(pqbi_flight *flight);
/* After an error the server skips the dependent flights behind this one. Queues them again. */
void pqbi_take_back_dependents(pqbi_flight *flight);
/* Notes the route. If the probe failed, takes the flight back. */
void pqbi_answer_probe(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result);

/* conclude.c */
/* For the first flight, once it is answered: sends what must follow, or else finishes it. */
void pqbi_conclude(pqbi_flight *flight);

/* carried.c */
/* Reads what references need of these rows of statement i, or if NULL of those that it holds. */
void pqbi_read_sources(pqbi_flight *flight, size_t i, PGresult *rows, size_t columns);
void pqbi_answer_text(pqbi_flight *flight, unsigned source, const PGresult *result);
/* Statement i has succeeded as it was rewritten. */
void pqbi_note_carried(pqbi_flight *flight, size_t i);
void pqbi_answer_learning(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result);
/* For a statement that gives or counts. Takes over the result. */
void pqbi_answer_carried(pqbi_flight *flight, size_t i, PGresult *result);

/* failure.c, answer.c, copy.c: each takes over the result. */
void pqbi_answer_error(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *error);
/* Fails a statement that missed its row count, or whose callback failed. */
void pqbi_check_count(pqbi_flight *flight, const pqbi_purpose *purpose, pqbi_position position);
void pqbi_answer_rows(pqbi_flight *flight, pqbi_position position, PGresult *part);
/* For the final result of the first reply, which it pops. */
void pqbi_take_reply(pqb_conn *conn, PGresult *result);

void pqbi_copy_send(pqb_conn *conn);
/* True if it made progress. */
bool pqbi_copy_receive_row(pqb_conn *conn);
void pqbi_copy_take_result(pqb_conn *conn, PGresult *result);
/* After its last result. */
void pqbi_copy_end(pqb_conn *conn);
void pqbi_copy_reset(pqbi_copy *copy);

/* sender.c */
void pqbi_send_step(pqbi_plan *plan, const pqbi_step *step);
void pqbi_feed(pqb_conn *conn);

/* receiver.c */
/* Takes every result that libpq has. True if there was one, or a batch ended. */
bool pqbi_collect(pqb_conn *conn);

/* interrupt.c */
void pqbi_interrupts_check(pqb_conn *conn);
int pqbi_interrupts_timeout_ms(const pqb_conn *conn);

/* loss.c */
/* Acts on the fault that has been recorded: ends every flight, and refuses new ones. */
void pqbi_tear_down(pqb_conn *conn);

#endif

/* Runs a workload, notes what the library claims of each row, and holds it to the table. */
#ifndef TRIAL_H
#define TRIAL_H

#include "workload.h"

enum { TRIAL_ROWS = 20 };

typedef struct {
    const workload *work;
    int deadline_ms; /* for each batch; set it before the run */
    int64_t first_id;
    int status; /* the first that was not PQB_OK */
    pqb_outcome claims[TRIAL_ROWS];
    pqb_batch *batches[WORKLOAD_PARTS];
} trial;

typedef struct {
    size_t trials, kept, not_kept, unknown;
} tally;

/** A trial with ids that no other has. */
trial trial_new(const workload *work);

/** Runs it, whatever fails. Its batches stay until trial_release. */
void trial_run(trial *t, pqb_conn *conn);

/** True if the claims hold an unknown row, and the workload asked for settling. */
bool trial_can_settle(const trial *t);

/** pqb_settle, which updates the claims. */
int trial_settle(trial *t, pqb_conn *conn, int timeout_ms);

void trial_release(trial *t);

/** Checks that the claims are those of a run in which nothing went wrong. */
void trial_check_undisturbed(const trial *t);

/** Checks the claims against the table. The trial's backend must be idle or gone. */
void trial_verify(const trial *t, tally *sum);

/** Runs a trial that must go undisturbed, and verifies it. */
void trial_expect_success(const workload *work, pqb_conn *conn, tally *sum);

/** trial_expect_success for each workload, this many times over. Prints the tally. */
void trial_every_workload(pqb_conn *conn, size_t rounds, const char *title);

/** For a transaction that is open after the trial: the workload must have begun it. */
void trial_check_own_transaction(const trial *t);

/**
 * Runs a plain trial after t on its connection, which would commit whatever the
 * library had wrongly left open. A transaction that t itself began is rolled back.
 */
trial trial_follow(const trial *t, PGconn *pg, pqb_conn *conn);

void tally_print(const char *title, const tally *sum);

#endif

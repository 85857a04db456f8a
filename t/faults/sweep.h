/* What every sweep shares: its seed, its size, and which of its cases this run takes. */
#ifndef SWEEP_H
#define SWEEP_H

#include "harness.h"

typedef struct {
    uint64_t state;
} dice;

/** PQB_TEST_SEED, or 1. */
uint64_t sweep_seed(void);

/** Dice that depend only on the seed and on which. */
dice dice_for(uint64_t which);

/** A number from 0 to sides - 1. */
size_t roll(dice *d, size_t sides);

/** The size of the quick form, or of the long one under PQB_TEST_FULL. */
size_t sweep_size(size_t quick, size_t full);

/** With PQB_TEST_SLICE=K/N, true for every Nth case from the Kth; otherwise for all. */
bool sweep_takes(size_t case_number);

/** Silences the notices, of which broken connections give many. Returns pg. */
PGconn *without_notices(PGconn *pg);

/**
 * Connections made from now on may not ask for their backend's id, so the probe for a
 * pooler fails on them. PQB_TEST_PROBES_FAIL has workload_create_tables call this.
 */
void make_probes_fail(void);

/** Waits until the observer is the server's only client, so that the tables stand still. */
void await_other_backends_gone(void);

/** Checks that a deadline stops a long statement, not too early, and keeps the connection. */
void check_deadline_cancels(pqb_conn *conn);

#endif

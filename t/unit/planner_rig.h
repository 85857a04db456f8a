/* A planner with no server: its steps are written down, and each wait is answered at once. */
#ifndef PLANNER_RIG_H
#define PLANNER_RIG_H

#include "core/plan/plan.h"
#include "harness.h"

typedef struct rig rig;

/** A session on this route, with the default options and libpq 17's abilities. */
rig *rig_new(pqbi_route_kind route);
void rig_free(rig *r);
void rig_set_option(rig *r, pqb_option option, int64_t value);
/** For the plans started from now on. */
void rig_set_order(rig *r, pqbi_order order);
/** As before libpq 17: each Sync flushes, and a statement is closed by SQL. */
void rig_use_old_libpq(rig *r);

/**
 * Makes a plan, and starts it in this state of the transaction. The script has a letter for each
 * statement: see planner_rig.c. followed says that another batch may be sealed behind it.
 */
void rig_start(rig *r, unsigned flags, const char *script, pqbi_tx tx, bool followed);
/** The same for a stream's batch, which ends with no Sync. */
void rig_start_open_ended(rig *r, const char *script);

/** Advances the plan to its next wait or its end, and returns the steps on the way. */
const char *rig_until_wait(rig *r);
/** Advances the plan to its end. A wait shows as "|". */
const char *rig_rest(rig *r);
/** Advances the plan once. */
const char *rig_once(rig *r);

/** What the pipeline does at a cancel, at an error, and at a missed row count. */
void rig_stop(rig *r);
void rig_fail(rig *r);
void rig_miss(rig *r);
/** A second attempt, unmerged. Its steps show at the next advance. */
void rig_again(rig *r, pqbi_position first, pqbi_undo undo);

bool rig_holds_back(const rig *r);

#endif

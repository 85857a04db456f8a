/*
 * Turns a batch into steps, a few at a time, so that a batch of any size needs no memory for its
 * plan. The planner does no I/O and reads no reply. It hands each step to a function of the
 * pipeline's, and the pipeline tells it what the replies meant through the calls below.
 */
#ifndef PQBI_PLAN_PLAN_H
#define PQBI_PLAN_PLAN_H

#include "batch/batch.h"
#include "core/plan/step.h"
#include "core/session/session.h"
#include "core/session/transaction.h"
#include "core/terms.h"

/* For the plan that is sending: see carrying.c. */
typedef struct pqbi_carried_values {
    int64_t least[PQBI_COUNT_SLOTS]; /* for the counts that have yet to be checked */
    int64_t most[PQBI_COUNT_SLOTS];
    pqbi_buffer text;
} pqbi_carried_values;

/* What all the plans of one connection share. */
typedef struct pqbi_planner {
    pqbi_session *session;
    const int64_t *option;
    int64_t *counter;
    void (*send)(void *data, const pqbi_step *step);
    void *send_data;

    pqbi_dialect dialect;
    bool closes_quietly; /* libpq can close a statement without SQL, which never fails */
    bool sync_flushes;   /* so that each Sync is a send of its own */

    /* One statement's values, as libpq takes them. */
    const char **values;
    int *lengths; /* and after them, the formats */
    size_t value_capacity;
    pqbi_buffer terminated;
    pqbi_carried_values carried;
} pqbi_planner;

void pqbi_planner_trim(pqbi_planner *planner);
void pqbi_planner_free(pqbi_planner *planner);

/* What a batch holds, collected once at the seal. */
typedef struct pqbi_survey {
    size_t most_values;
    size_t savepoints;
    bool has_control;
    bool all_plain;
    bool changes_meaning;
    bool writes;     /* or may */
    bool repeatable; /* a second attempt would not show */
} pqbi_survey;

typedef struct pqbi_plan pqbi_plan;

/* NULL if memory ran out. One plan can serve many batches in turn. */
pqbi_plan *pqbi_plan_new(pqbi_planner *planner);
void pqbi_plan_free(pqbi_plan *plan);
/* Gives the plan a batch, and returns that one's survey. NULL if memory ran out. */
const pqbi_survey *pqbi_plan_assign(pqbi_plan *plan, pqb_batch *batch, uint64_t sequence,
                                    pqbi_sequel sequel);
void pqbi_plan_set_frame(pqbi_plan *plan, pqbi_frame frame);
void pqbi_plan_set_asides(pqbi_plan *plan, const pqbi_asides *asides);
/* The batch's contents have moved to another. */
void pqbi_plan_move(pqbi_plan *plan, pqb_batch *batch);

/* ---- Sending ---- */

/* Whether the plan can start while earlier batches are unanswered, and tx is only a forecast. */
bool pqbi_plan_can_follow(const pqbi_plan *plan, pqbi_tx tx);
/* Starts the plan, or starts it over, in this state of the transaction. */
void pqbi_plan_start(pqbi_plan *plan, pqbi_tx tx);
/* For a plan that has just started, with nothing unanswered before it. Probes if that is of use. */
void pqbi_plan_probe_route(pqbi_plan *plan);

typedef enum {
    PQBI_PLAN_MORE,
    PQBI_PLAN_WAIT,   /* advance again when no reply is due, or it is halted */
    PQBI_PLAN_REVIEW, /* the review that was asked for: no reply is due, so it can be rewound */
    PQBI_PLAN_DONE
} pqbi_plan_state;

/* Sends the next few steps. */
pqbi_plan_state pqbi_plan_advance(pqbi_plan *plan, bool replies_due);

/* ---- What the replies meant ---- */

/* Why a plan sends no more statements. A later one here replaces an earlier. */
typedef enum {
    PQBI_HALT_NONE,
    PQBI_HALT_STOPPED,   /* by the pipeline; the server must be kept from committing a part */
    PQBI_HALT_NO_MEMORY, /* the same, by the planner itself */
    PQBI_HALT_FAILED     /* an error has aborted the transaction already */
} pqbi_halt;

void pqbi_plan_halt(pqbi_plan *plan, pqbi_halt why);
/* A row count was missed, or a COPY's sink failed: the server does not know that it must not
 * commit, unless it has counted too. */
void pqbi_plan_veto(pqbi_plan *plan, pqbi_position position);
/* Independent statements: stop between two units, and return PQBI_PLAN_REVIEW. */
void pqbi_plan_request_review(pqbi_plan *plan);
/* Stops using the statement that was prepared for the one at this position. */
void pqbi_plan_retire(pqbi_plan *plan, pqbi_position position);

/* For an error in a stretch that has a new order. */
void pqbi_plan_note_failed_stretch(pqbi_plan *plan);
/* What an error fails. Among independent statements a stretch fails whole, as a chunk does. */
pqbi_purpose pqbi_plan_culprit(const pqbi_plan *plan, const pqbi_purpose *purpose);

/* ---- Second attempts ---- */

typedef enum { PQBI_UNDO_NOTHING, PQBI_UNDO_BLOCK, PQBI_UNDO_SAVEPOINT } pqbi_undo;
typedef enum { PQBI_WITHOUT_MERGING, PQBI_WITHOUT_OLD_STATEMENTS } pqbi_without;

/* A batch that is one transaction: undoes the first attempt, and goes on at first. */
void pqbi_plan_again(pqbi_plan *plan, pqbi_position first, pqbi_undo undo, pqbi_without without);
/* Independent statements: goes back to first. failed_chunk is its size if it was a merged one. */
void pqbi_plan_rewind(pqbi_plan *plan, pqbi_position first, size_t failed_chunk);

/* ---- For a plan that is done. Each sends a whole segment, unless it returns false ---- */

void pqbi_plan_sync(pqbi_plan *plan);
void pqbi_plan_roll_back(pqbi_plan *plan);
/* The reset of its asides, with no transaction open. */
void pqbi_plan_reset(pqbi_plan *plan);
/* After a refused commit, if the route needs it. */
bool pqbi_plan_clear_refusal(pqbi_plan *plan);
/* The same after an error in a block that stays open. */
bool pqbi_plan_fail_primary(pqbi_plan *plan);

/* ---- Where it stands ---- */

pqbi_halt pqbi_plan_halted(const pqbi_plan *plan);
/* The position of the first statement that has not been sent. */
pqbi_position pqbi_plan_next(const pqbi_plan *plan);
/* Whether a halt now would leave statements unsent, or keep sent ones from their commit. */
bool pqbi_plan_has_work_left(const pqbi_plan *plan);
/* Whether it may send more after its answer, so that later batches must wait. */
bool pqbi_plan_holds_back(const pqbi_plan *plan);
/* Whether it may use statements that were prepared in an earlier transaction. */
bool pqbi_plan_uses_old_statements(const pqbi_plan *plan);

#endif

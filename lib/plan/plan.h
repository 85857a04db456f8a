/*
 * Turns a batch into steps, a few at a time, so that a batch of any size needs no memory for its
 * plan. The planner does no I/O and reads no reply. It hands each step to a function of the
 * pipeline's, and the pipeline tells it what it must know through the fields marked so.
 */
#ifndef PQBI_PLAN_PLAN_H
#define PQBI_PLAN_PLAN_H

#include "batch/batch.h"
#include "plan/session.h"
#include "plan/settings.h"
#include "plan/step.h"

typedef enum {
    PQBI_TX_IDLE, /* no block; statements go into the pipeline's implicit transaction */
    PQBI_TX_OPEN,
    PQBI_TX_FAILED,
    PQBI_TX_UNSURE /* a batch ahead in the queue begins or ends a transaction */
} pqbi_tx;

/* What all the plans of one connection share. */
typedef struct pqbi_planner {
    pqbi_session *session;
    pqbi_settings *settings;
    void (*send)(void *data, const pqbi_step *step);
    void *send_data;

    pqbi_dialect dialect;
    int backend_pid; /* as libpq was told */
    bool looks_pooled;
    int64_t primary_pid; /* what the first query of the probe has shown */
    pqbi_route route_found;
    bool closes_quietly; /* libpq can close a statement without SQL, which never fails */
    bool sync_flushes;   /* so that each Sync is a send of its own */
    bool owes_flush;     /* the server may be holding replies back */

    /* One statement's values, as libpq takes them. */
    const char **values;
    int *lengths; /* and after them, the formats */
    size_t value_capacity;
    pqbi_buffer terminated;
} pqbi_planner;

/* What a batch holds, gathered once at the seal. */
typedef struct pqbi_survey {
    size_t most_values;
    size_t savepoints;
    bool has_control;
    bool all_plain;
    bool writes;     /* or may */
    bool repeatable; /* a second attempt would not show */
} pqbi_survey;

typedef enum { PQBI_UNIT_NONE, PQBI_UNIT_COPY, PQBI_UNIT_SENT } pqbi_unit_state;

typedef struct pqbi_plan {
    pqbi_planner *planner;
    pqb_batch *batch;
    uint64_t sequence;
    pqbi_survey survey;
    /*
     * A stream's batch ends with no Sync. If it fails, the server then skips the batches that
     * were sent behind it, which is what lets them be sent before it is answered.
     */
    bool open_ended;
    bool may_be_followed; /* the caller may seal another batch before this one has finished */

    /* Set by the pipeline. */
    size_t unanswered;
    bool halted;        /* send no more statements */
    bool server_failed; /* an error has doomed the transaction already */
    bool missed;        /* a row count was missed, or a COPY's sink failed */
    bool wants_review;  /* independent statements: stop between two, and return PQBI_PLAN_REVIEW */

    /* Read by the pipeline. */
    bool out_of_memory;
    bool holds_back; /* it may send more after its answer, so later batches must wait */

    size_t next;
    pqbi_tx tx;      /* as it will be here if all before succeeds */
    size_t tx_start; /* where to look next for the need of a block of our own */
    bool began_here; /* the open block is this batch's, so a second attempt can roll it back */
    bool own_block;  /* the library sent its BEGIN, and owes it a COMMIT */
    unsigned savepoint_depth; /* the library's own; more than one only for independent.c */
    bool may_be_retried;      /* something in that savepoint has been merged */
    bool commits_after_sync;  /* that COMMIT: see together.c */
    bool on_primary;          /* a load balancer sends the rest of the transaction there */
    bool may_be_read_only;    /* a statement in our savepoint may have made the transaction so */
    bool work_open;           /* statements have been sent, and no commit after them */
    bool unchecked;           /* some replies must be seen before any commit */
    bool must_wait;           /* some replies must be seen before anything else */
    bool witnessed;
    bool synced_for_copy;
    bool changed_meaning; /* so the planner's dialect may be out of date */
    bool avoids_old;      /* use no statement that was prepared in an earlier transaction */

    const pqbi_form *unnamed; /* what the unnamed statement holds for reuse, or NULL */

    pqbi_merge_reason no_merging; /* why not, if merging is false */
    bool merging;
    size_t run_end;    /* of the run of like statements that holds next */
    size_t single_end; /* statements before this go unmerged, for single_reason */
    pqbi_merge_reason single_reason;
    const pqbi_form *merged_form; /* last merged in this transaction, or NULL */
    size_t chunk_limit;
    size_t penalty;

    /* Independent statements: the unit is what shares one fate. */
    pqbi_unit_state unit_state;
    pqbi_purpose unit;
} pqbi_plan;

typedef enum {
    PQBI_PLAN_MORE,
    PQBI_PLAN_WAIT,   /* call again when nothing is unanswered, or it is halted */
    PQBI_PLAN_REVIEW, /* nothing is unanswered: rewind if need be, and clear wants_review */
    PQBI_PLAN_DONE
} pqbi_plan_state;

/* Surveys the batch, and makes room for its values. False if memory ran out. */
bool pqbi_plan_init(pqbi_plan *plan, pqbi_planner *planner, pqb_batch *batch, uint64_t sequence);
void pqbi_planner_trim(pqbi_planner *planner);
void pqbi_planner_free(pqbi_planner *planner);

/* Whether the plan can start while earlier batches are unanswered, and tx is only a forecast. */
bool pqbi_plan_can_follow(const pqbi_plan *plan, pqbi_tx tx);
/* Starts the plan, or starts it over, in this state of the transaction. */
void pqbi_plan_start(pqbi_plan *plan, pqbi_tx tx);
pqbi_plan_state pqbi_plan_advance(pqbi_plan *plan);

typedef enum { PQBI_UNDO_NOTHING, PQBI_UNDO_BLOCK, PQBI_UNDO_SAVEPOINT } pqbi_undo;

/* A second attempt of a batch that is one transaction: undoes the first, and goes on at first. */
void pqbi_plan_again(pqbi_plan *plan, size_t first, pqbi_undo undo);
void pqbi_plan_stop_merging(pqbi_plan *plan, pqbi_merge_reason why);

/* Independent statements: goes back to first. failed_chunk is its size if it was a merged one. */
void pqbi_plan_rewind(pqbi_plan *plan, size_t first, size_t failed_chunk);

/* Each of these sends a whole segment, for a plan that is done. */
void pqbi_plan_sync(pqbi_plan *plan);
void pqbi_plan_roll_back(pqbi_plan *plan);
/* After a refused commit. False if the route needs nothing. */
bool pqbi_plan_clear_refusal(pqbi_plan *plan);
/* Asks for statement i's parameter types, as cached and as of now. False if it is not cached. */
bool pqbi_plan_compare_types(pqbi_plan *plan, size_t i);

/* The BEGIN for a transaction with the modes in these flags. */
const char *pqbi_begin_sql(unsigned flags);

/* Stops using the statement that was prepared for statement i. */
void pqbi_plan_retire(pqbi_plan *plan, size_t i);

#endif

/*
 * Turns a batch into steps, a few at a time, so that a batch of any size needs no memory for its
 * plan. The planner does no I/O and reads no reply. It hands each step to a function of the
 * pipeline's, and the pipeline tells it what the replies meant through the calls below.
 */
#ifndef PQBI_PLAN_PLAN_H
#define PQBI_PLAN_PLAN_H

#include "batch/batch.h"
#include "core/link/link.h"
#include "core/session/session.h"
#include "core/terms.h"

/* What the reply to a step will mean. */
typedef enum {
    PQBI_FOR_STATEMENT,
    PQBI_FOR_MERGED,
    PQBI_FOR_PREPARE,
    PQBI_FOR_CLOSE,
    PQBI_FOR_PATH, /* see session/cache.h; number is 1 if it is about the entry's own tables */
    PQBI_FOR_QUESTION,
    PQBI_FOR_CLOCK, /* see merge/limits.c; at the end of a sample, number is its length */
    PQBI_FOR_SYNC,
    /* The library's own commands. */
    PQBI_FOR_BEGIN,
    PQBI_FOR_OPENING, /* the BEGIN of a frame, which is as one among the batch's statements */
    PQBI_FOR_COMMIT,
    PQBI_FOR_ROLLBACK,
    PQBI_FOR_SAVEPOINT,
    PQBI_FOR_RELEASE,
    PQBI_FOR_ROLLBACK_TO,
    PQBI_FOR_ABORT,  /* cannot parse, and so keeps the transaction from committing */
    PQBI_FOR_EFFECT, /* a guard, or a change of a setting or of the server: its rows do not matter
                      */
    PQBI_FOR_XACT_INFO,
    PQBI_FOR_PROBE,
    PQBI_FOR_ASIDE, /* see core/terms.h; number is its place in the prelude or the reset */
    PQBI_FOR_TEXT,  /* of the binary value that a reference needs; number says which one */
    /* For carrying. The number of the first two is the generation of the session's carriers. */
    PQBI_FOR_PARAMETERS,
    PQBI_FOR_CONVERSIONS,
    PQBI_FOR_VALUE_CHECK,
    PQBI_FOR_COUNT_CHECK,
    /* Whether a prepared statement's parameters are still what a fresh parse would make them. */
    PQBI_FOR_TYPES,
    PQBI_FOR_COLUMN_CHECK
} pqbi_role;

/* No statement of the batch is to blame for an error in a prelude or a reset. */
typedef enum { PQBI_IN_BATCH, PQBI_IN_PRELUDE, PQBI_IN_RESET } pqbi_aside;

typedef struct pqbi_purpose {
    pqbi_role role;
    unsigned number;            /* of the question, the probe's query, or the chunk's request */
    pqbi_chunk_role chunk_role; /* with PQBI_FOR_MERGED */
    bool last;                  /* of the chunk's requests */
    bool commits;               /* once the server has this, what came before it may be committed */
    bool merged;            /* an error here is no one statement's: they must go again unmerged */
    bool regrouped;         /* the same, and in the order of adding: it is a part of a stretch */
    bool of_check;          /* it is about the entry's check of its columns */
    uint8_t aside;          /* a pqbi_aside */
    pqbi_position position; /* of the statement that an error here belongs to, if any */
    size_t count;           /* statements from there on */
    pqbi_cached *entry;
    pqbi_candidate *candidate;
} pqbi_purpose;

/* One thing to send. Its pointers last only while it is being sent. */
typedef struct pqbi_step {
    pqbi_action action;
    const char *name; /* of the prepared statement */
    pqbi_request request;
    pqbi_purpose purpose;
    /* Other values may go by the same step only if this statement reads them alike; or NULL. */
    const pqbi_cached *unchecked;
} pqbi_step;

enum { PQBI_SHORT_VALUE = 40 }; /* room for a slot's name, a token or a count */

typedef struct pqbi_plan pqbi_plan;

/* What all the plans of one connection share. */
typedef struct pqbi_planner {
    pqbi_session *session;
    const int64_t *option;
    int64_t *counter;
    void (*send)(pqbi_plan *plan, const pqbi_step *step);

    pqbi_dialect dialect;
    bool closes_quietly; /* libpq can close a statement without SQL, which never fails */
    bool sync_flushes;   /* so that each Sync is a send of its own */

    /* One statement's values, as libpq takes them. */
    const char **values;
    int *lengths;
    int *formats;
    char (*rooms)[PQBI_SHORT_VALUE]; /* for those that carrying gives it */
    size_t value_capacity;
    pqbi_buffer terminated;
} pqbi_planner;

void pqbi_planner_trim(pqbi_planner *planner);
void pqbi_planner_free(pqbi_planner *planner);

/* What a batch holds, collected once at the seal. */
typedef struct pqbi_survey {
    size_t savepoints;
    bool has_control;
    bool all_plain;
    bool writes;     /* or may */
    bool repeatable; /* a second attempt would not show */
} pqbi_survey;

typedef enum {
    PQBI_PLAN_MORE,
    PQBI_PLAN_WAIT,   /* advance again when no reply is due, or it is halted */
    PQBI_PLAN_REVIEW, /* the review that was asked for: no reply is due, so it can be rewound */
    PQBI_PLAN_DONE
} pqbi_plan_state;

/* Why a plan sends no more statements. A later one here replaces an earlier. */
typedef enum {
    PQBI_HALT_NONE,
    PQBI_HALT_STOPPED,   /* by the pipeline; the server must be kept from committing a part */
    PQBI_HALT_NO_MEMORY, /* the same, by the planner itself */
    PQBI_HALT_FAILED     /* an error has aborted the transaction already */
} pqbi_halt;

/* What has been sent since the last commit. */
typedef enum {
    PQBI_WORK_NONE,      /* nothing that a Sync would commit */
    PQBI_WORK_OPEN,      /* statements */
    PQBI_WORK_UNCHECKED, /* statements whose replies must be seen before any commit */
    PQBI_WORK_VETOED     /* statements whose replies forbid it */
} pqbi_work;

/* What the next advance sends. A unit is what shares one fate in an independent batch. */
typedef enum {
    PQBI_STAGE_NEXT,      /* the next statement or unit, or the end */
    PQBI_STAGE_COPY,      /* a COPY, whose Sync has gone */
    PQBI_STAGE_IN_UNIT,   /* a further statement of the unit */
    PQBI_STAGE_CLOSE_UNIT /* what ends the unit */
} pqbi_stage;

/* The library's own savepoint, inside the caller's transaction. */
typedef struct pqbi_own_savepoint {
    unsigned depth;        /* more than 1 only for independent.c */
    bool holds_merge;      /* so a second attempt is likely to need it */
    bool holds_stretch;    /* so a missed row count needs it too */
    bool may_be_read_only; /* a statement in it may have made the transaction so */
} pqbi_own_savepoint;

/* Unmerged statements that the server times. All zeroes is none. */
typedef struct pqbi_sample {
    pqbi_candidate *candidate;
    pqbi_position clock_at; /* the statement before which the clock is read next */
    size_t count;
    bool has_begun;
} pqbi_sample;

typedef struct pqbi_merging {
    pqbi_merge_reason obstacle; /* to any merging in this attempt, or PQBI_WHY_NONE */
    pqbi_position run_end;      /* of the run that holds the next statement */
    size_t rows_each;           /* in that run's statements, on average */
    bool is_mixed;              /* that run's forms differ: see batch/mixed.c */
    pqbi_form wide_form;        /* if so, the form that it merges in */
    pqbi_position exact_end;    /* before this, a run has only one form */
    pqbi_position single_end;   /* statements before this go unmerged, for single_reason */
    pqbi_merge_reason single_reason;
    pqbi_sample sample;
    pqbi_candidate *candidate; /* of the questions or the chunk that were chosen last */
    pqbi_chunk chunk;
    bool sets_timeout; /* a statement has changed statement_timeout */
    bool gives_way;    /* the independent unit that is being sent */
    size_t chunk_limit;
    size_t short_chunks;      /* see pay_for_wait */
    pqbi_position repaid_end; /* statements before this have been taken off the penalty */
} pqbi_merging;

typedef struct pqbi_regrouping {
    bool started;              /* the session's stretch serves this attempt */
    pqbi_position decided_end; /* statements before this have their positions */
    pqbi_position stretch_end; /* of the last stretch that was given a new order */
    unsigned asks;             /* that were awaited, in a row */
    pqbi_merge_reason why;     /* statements that are no barriers did not meet */
} pqbi_regrouping;

/* See references.c. */
typedef struct pqbi_referring {
    pqbi_position awaited_end; /* the plan has waited for the statements before this */
    pqbi_position asked_end;   /* those before this have asked for their values as text */
    pqbi_position apart_end;   /* those before this are in no run that is worth a wait */
} pqbi_referring;

/* See carrying.c. */
typedef struct pqbi_carrying {
    pqbi_position plain_end; /* statements before this carry nothing: it is their second attempt */
    size_t given;            /* values that have been left in slots */
    uint64_t count_token;
    size_t counts; /* that have yet to be checked */
    int64_t least; /* for each of those */
    int64_t most;
} pqbi_carrying;

/* The pipeline may read it, and changes only batch, asides and wants_review. */
struct pqbi_plan {
    /* The same for every attempt. */
    pqbi_planner *planner;
    pqbi_session *session;
    const int64_t *option;
    pqb_batch *batch;
    uint64_t sequence;
    pqbi_survey survey;
    pqbi_terms terms;
    pqbi_asides asides; /* those of the terms, as they were at the seal */

    /* What an attempt passes on to the next. */
    bool probed;
    bool owes_prelude;
    bool changed_meaning; /* so the planner's dialect may be out of date */
    bool avoids_old;      /* use no statement that was prepared in an earlier transaction */

    /* From here on, each attempt starts afresh. */
    pqbi_position next; /* the first statement that has not been sent */
    pqbi_stage stage;
    pqbi_plan_state state; /* that this advance will return */
    bool awaits;           /* all replies that are due, before it goes on */
    bool wants_review;     /* of those, once an independent unit has ended */
    pqbi_halt halt;
    bool replies_due;
    bool holds_back;
    bool timer_runs;    /* see pqbi_stop_timer */
    pqbi_purpose timed; /* of the step that it runs for */

    /* The transaction, as it will be here if all before succeeds. */
    pqbi_transaction transaction;
    pqbi_work work;
    pqbi_own_savepoint savepoint;
    pqbi_position transaction_start; /* where one may start that needs a block of ours */
    bool commits_after_sync;         /* the COMMIT of that block: see together.c */
    bool on_primary;                 /* a load balancer sends the rest of it there */
    bool asked_xact_info;

    const pqbi_form *unnamed; /* what the unnamed statement holds for reuse, or NULL */
    pqbi_merging merging;
    pqbi_regrouping regrouping;
    pqbi_referring referring;
    pqbi_carrying carrying;
    pqbi_purpose unit;
};

void pqbi_plan_init(pqbi_plan *plan, pqbi_planner *planner, pqb_batch *batch, uint64_t sequence,
                    const pqbi_terms *terms);

/* ---- Sending ---- */

/* Whether the plan can start while earlier batches are unanswered, and tx is only a forecast. */
bool pqbi_plan_can_follow(const pqbi_plan *plan, pqbi_tx tx);
/* Starts a plan that is new or has forgotten all, in this state of the transaction. */
void pqbi_plan_start(pqbi_plan *plan, pqbi_tx tx);
/* For a plan that has just started, with nothing unanswered before it. Probes if that is of use. */
void pqbi_plan_probe_route(pqbi_plan *plan);

/* Sends the next few steps. */
pqbi_plan_state pqbi_plan_advance(pqbi_plan *plan, bool replies_due);

/* Whether it may send more after its answer, so that later batches must wait. */
bool pqbi_plan_holds_back(const pqbi_plan *plan);

/* ---- What the replies meant ---- */

void pqbi_plan_halt(pqbi_plan *plan, pqbi_halt why);
/* A row count was missed, or a COPY's sink failed: the server does not know that it must not
 * commit, unless it has counted too. */
void pqbi_plan_veto(pqbi_plan *plan, pqbi_position position);
/* What an error fails. Among independent statements a stretch fails whole, as a chunk does. */
pqbi_purpose pqbi_plan_culprit(const pqbi_plan *plan, const pqbi_purpose *purpose);

/* ---- Second attempts ---- */

typedef enum { PQBI_UNDO_NOTHING, PQBI_UNDO_BLOCK, PQBI_UNDO_SAVEPOINT } pqbi_undo;

/* Why a failure may not be the statement's own. */
typedef enum {
    PQBI_SUSPECT_NOTHING,
    PQBI_SUSPECT_MERGING,
    PQBI_SUSPECT_STALE /* it was prepared for a schema that has changed, or it has vanished */
} pqbi_suspicion;

/* Keeps what it has been told, and forgets where it had got to. */
void pqbi_plan_forget(pqbi_plan *plan, pqbi_position first);
/* A batch that is one transaction: undoes the first attempt, and goes on at first. */
void pqbi_plan_again(pqbi_plan *plan, pqbi_position first, pqbi_undo undo, pqbi_suspicion why);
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

#endif

/* The parts from which together.c and independent.c make their plans. */
#ifndef PQBI_PLAN_MOVES_H
#define PQBI_PLAN_MOVES_H

#include "plan/plan.h"

static inline pqbi_purpose pqbi_blaming(size_t index)
{
    return (pqbi_purpose){.index = index, .count = 1};
}

static inline bool pqbi_is_independent(const pqbi_plan *plan)
{
    return (plan->batch->flags & PQB_INDEPENDENT) != 0;
}

/* SQL that gives one setting the value of another, until the transaction ends. */
#define PQBI_COPY_SETTING(from, to)                                                                \
    "pg_catalog.set_config('" to "', pg_catalog.current_setting('" from "'), true)"

/* commands.c: the library's own commands. */
void pqbi_send(pqbi_plan *plan, const pqbi_step *step);
/* Sends the command that the role names. An error in it belongs to whom. */
void pqbi_send_own(pqbi_plan *plan, pqbi_role role, pqbi_purpose whom);
void pqbi_send_setting(pqbi_plan *plan, const char *sql, pqbi_purpose whom);
void pqbi_send_flush(pqbi_plan *plan);
/* Asks for the replies that are due. True if there are any to wait for. */
bool pqbi_must_await(pqbi_plan *plan);
/* False if what follows can be undone only by a savepoint, and the limit on those is reached. */
bool pqbi_can_be_undone(const pqbi_plan *plan);
/* Inside the caller's transaction, makes what follows undoable; and ends that. */
void pqbi_open_guard(pqbi_plan *plan);
void pqbi_close_guard(pqbi_plan *plan, pqbi_purpose whom);

/* prepare.c */
typedef enum {
    PQBI_REUSE_NEVER,
    PQBI_REUSE_IF_SEEN, /* in an earlier batch */
    PQBI_REUSE_LATER,   /* it comes again in this batch */
    PQBI_REUSE_NEXT     /* and the next statement is one like it */
} pqbi_reuse;

/* Sends a plain statement or a merged one (form is NULL), prepared if that is safe and pays. */
void pqbi_send_prepared(pqbi_plan *plan, pqbi_step *step, const pqbi_form *form, pqbi_reuse reuse);

/* statement.c */
/* Sends the next statement by itself. */
void pqbi_send_statement(pqbi_plan *plan);
bool pqbi_expects_count(const pqb_batch *batch, size_t i);

/* merging.c */
typedef enum { PQBI_MERGE_NOT, PQBI_MERGE_ASK, PQBI_MERGE_CHUNK } pqbi_merge_choice;

typedef struct pqbi_merge_move {
    pqbi_merge_choice choice;
    pqbi_candidate *candidate;
    pqbi_chunk chunk;
} pqbi_merge_move;

/* Decides how the next statement goes, and sends nothing. */
pqbi_merge_move pqbi_choose_merge(pqbi_plan *plan);
/* Sends the questions or the chunk that was chosen. */
void pqbi_send_merge(pqbi_plan *plan, const pqbi_merge_move *move);

/* together.c, independent.c */
bool pqbi_needs_block(const pqbi_plan *plan, size_t first);
pqbi_plan_state pqbi_advance_together(pqbi_plan *plan);
pqbi_plan_state pqbi_advance_independent(pqbi_plan *plan);

#endif

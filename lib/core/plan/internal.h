/*
 * The inside of a plan, for the files of this folder. Each file calls only those that come before
 * it here.
 */
#ifndef PQBI_PLAN_INTERNAL_H
#define PQBI_PLAN_INTERNAL_H

#include "core/plan/plan.h"

#include <assert.h>

/* For a command whose error belongs to the statement at this position, or to none. */
static inline pqbi_purpose pqbi_blaming(pqbi_position position)
{
    return (pqbi_purpose){.position = position, .count = 1};
}

static inline pqbi_position pqbi_unit_end(const pqbi_plan *plan)
{
    return plan->unit.position + plan->unit.count;
}

static inline bool pqbi_has_own_block(const pqbi_plan *plan)
{
    return plan->transaction.opener == PQBI_BY_LIBRARY;
}

static inline bool pqbi_owes_commit(const pqbi_plan *plan)
{
    return pqbi_has_own_block(plan) || (plan->terms.frame & PQBI_FRAME_COMMITS);
}

static inline bool pqbi_expects_count(const pqb_batch *batch, pqbi_position position)
{
    const pqbi_extra *const extra = pqbi_extra_at(batch, position);
    return extra != NULL && extra->least >= 0;
}

/* How the next statement goes. */
typedef enum {
    PQBI_GO_LATER, /* it waits for its references */
    PQBI_GO_SINGLE,
    PQBI_GO_CHUNK,
    PQBI_GO_ASK,       /* questions go first, about merging it */
    PQBI_GO_ASK_ORDER, /* or about a new order */
    PQBI_GO_STRETCH    /* it starts a stretch in a new order */
} pqbi_choice;

/* The statements before end go unmerged. */
static inline pqbi_choice pqbi_go_singly(pqbi_plan *plan, pqbi_position end, pqbi_merge_reason why)
{
    plan->merging.single_end = end;
    plan->merging.single_reason = why;
    return PQBI_GO_SINGLE;
}

/* Doubles what a failure has left of the limit on chunks. */
static inline void pqbi_relax_chunks(pqbi_plan *plan)
{
    const size_t most = (size_t)plan->option[PQB_OPT_MERGE_CHUNK];
    plan->merging.chunk_limit =
        plan->merging.chunk_limit < most / 2 ? 2 * plan->merging.chunk_limit : most;
}

/* Whether the next statement belongs to a stretch that has a new order. */
static inline bool pqbi_is_in_stretch(const pqbi_plan *plan)
{
    return plan->next < plan->regrouping.stretch_end;
}

/* For a step that goes before the next statement, and shares its fate. */
static inline pqbi_purpose pqbi_for_next(const pqbi_plan *plan, pqbi_role role, unsigned number)
{
    return (pqbi_purpose){role, number, .regrouped = pqbi_is_in_stretch(plan),
                          .position = plan->next, .count = 1};
}

/*
 * An answer that merely happens to have come does not count, so that the same batch always meets
 * the same decisions. A source that this attempt has passed over will never be answered.
 */
static inline bool pqbi_is_awaited(const pqbi_plan *plan, const pqbi_source *source)
{
    return source->sent_end <= plan->referring.awaited_end || source->sent_end > plan->next;
}

/* The server reports a new encoding or string syntax only with its next ReadyForQuery. */
static inline bool pqbi_may_be_misread(const pqbi_plan *plan, const pqbi_form *form)
{
    return plan->changed_meaning && pqbi_form_depends_on_dialect(form);
}

static inline void pqbi_note_work(pqbi_plan *plan, pqbi_work work)
{
    if (plan->work < work)
        plan->work = work;
}

/* A load this large gains more from merging than others lose by its savepoints. */
enum { PQBI_BULK_LOAD = 1000 };

/* It cannot parse, and so fails its transaction. */
#define PQBI_ABORT_SQL "libpqbatch gives this transaction up"

/* It does nothing and locks nothing, but a load balancer takes it for a write. */
#define PQBI_IDLE_SQL "SELECT FOR UPDATE"

/* commands.c: steps, and the library's own commands. */
void pqbi_send(pqbi_plan *plan, const pqbi_step *step);
void pqbi_send_query(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose);
/* Has it parsed and described, and not run. */
void pqbi_send_described(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose);
/* Sends the command that the role names. An error in it belongs to whom. */
void pqbi_send_own(pqbi_plan *plan, pqbi_role role, pqbi_purpose whom);
/* Sends SQL of ours that leaves the plan's account of the transaction as it is. */
void pqbi_send_sql(pqbi_plan *plan, pqbi_role role, const char *sql, pqbi_purpose whom);
/* Before the plan pauses, for however short a time. */
void pqbi_stop_timer(pqbi_plan *plan);
void pqbi_send_flush(pqbi_plan *plan);
/* Asks for the replies that are due. True if there are any, and the advance must end there. */
bool pqbi_must_await(pqbi_plan *plan);
/* False if what follows can be undone only by a savepoint, and the limit on those is reached. */
bool pqbi_can_be_undone(const pqbi_plan *plan);
/* Inside the caller's transaction, makes what follows undoable; and ends that. */
void pqbi_open_savepoint(pqbi_plan *plan);
void pqbi_release_savepoint(pqbi_plan *plan, pqbi_purpose whom);

/* prepare.c */
typedef enum {
    PQBI_REUSE_NEVER,
    PQBI_REUSE_IF_SEEN, /* in an earlier batch */
    PQBI_REUSE_LATER,   /* it comes again in this batch */
    PQBI_REUSE_NEXT     /* and the next statement is one like it */
} pqbi_reuse;

/* Sends a plain statement, prepared if that is safe and pays. */
void pqbi_send_prepared(pqbi_plan *plan, pqbi_step *step, const pqbi_form *form, pqbi_reuse reuse);
/* The same for a request of the library's own. */
void pqbi_send_cached(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose,
                      pqbi_reuse reuse);

/* prelude.c */
/* For a plan that owes it, before a transaction of the batch's. */
void pqbi_send_prelude(pqbi_plan *plan);
/* Before the commit of a batch that is one transaction. */
void pqbi_send_checks(pqbi_plan *plan);
/* With the reset in front of it, if that is due. */
void pqbi_send_sync(pqbi_plan *plan, pqbi_purpose whom);

/* routing.c: the steps that a route calls for. */
/* Whether the batch can fail or be given up with part of its work done, so that a block matters. */
bool pqbi_may_be_undone(const pqbi_plan *plan);
/* Before a query that must run where the writes of its transaction do. */
void pqbi_keep_on_primary(pqbi_plan *plan);
void pqbi_check_queries_before_commit(pqbi_plan *plan);
/* The same before any statement of the caller's, if it could be sent elsewhere. */
void pqbi_keep_with_writes(pqbi_plan *plan, pqbi_sql_class what);
/* After a ROLLBACK TO of ours that may have ended a failure. */
void pqbi_sync_after_rollback_to(pqbi_plan *plan);
/* Inside the open transaction, as a part of the work whose fate it shares. */
void pqbi_send_probe(pqbi_plan *plan, pqbi_purpose purpose);

/* carrying.c */
/* Asks about the next statement, once in a batch, if it could then take its values. */
void pqbi_learn(pqbi_plan *plan, const pqbi_ties *ties);
/* Whether the next statement can go now, and take from the server the values that it lacks. */
bool pqbi_can_take_values(pqbi_plan *plan, const pqbi_ties *ties);
/* For the next statement, laid out, with an extra. Gives the form to send; NULL for no memory. */
const pqbi_form *pqbi_carry(pqbi_plan *plan, pqbi_request *request, pqbi_reuse *reuse);
/* It comes before whatever would end a savepoint or a transaction. */
void pqbi_check_counts(pqbi_plan *plan);

/* references.c */
/* Before the next statements are sent, in whatever way. */
void pqbi_note_sources_sent(pqbi_plan *plan, size_t count);
/* True while the next statement must wait for its references. Sends steps that share its fate. */
bool pqbi_awaits_values(pqbi_plan *plan);
/* For the next statement, which no longer waits. False if it has failed, or the plan has halted. */
bool pqbi_give_values(pqbi_plan *plan);
/* Whether each of its references has been read as text, so that it can go as any other. */
bool pqbi_has_its_values(const pqbi_plan *plan, pqbi_position position);
/* Replaces the next statements' references with what has been read. False if memory ran out. */
bool pqbi_resolve(pqbi_plan *plan, size_t count);

/* statement.c */
/* Sends the next statement by itself. */
void pqbi_send_statement(pqbi_plan *plan);

/* regrouping.c */
/* PQBI_GO_SINGLE if the order stays. */
pqbi_choice pqbi_offer_order(pqbi_plan *plan);
/* For a statement that goes singly, since its run is too short. */
pqbi_merge_reason pqbi_why_apart(const pqbi_plan *plan);
void pqbi_limit_waits(pqbi_plan *plan, const char *sql, pqbi_position position);
/* Before a chunk of the stretch is sent, which may bring its set's guard. */
void pqbi_note_guard(pqbi_plan *plan);
void pqbi_close_stretch(pqbi_plan *plan);
/* Back to the order of adding, for statements that were undone. A stretch's first never moves. */
void pqbi_restore_order(pqbi_plan *plan, pqbi_position first);

/* merging.c */
/* What it chooses must be sent in the same advance. */
pqbi_choice pqbi_choose(pqbi_plan *plan);
void pqbi_send_choice(pqbi_plan *plan, pqbi_choice choice);

/* together.c, independent.c: the two kinds of plan. */
bool pqbi_needs_block(const pqbi_plan *plan, pqbi_position first);
void pqbi_advance_together(pqbi_plan *plan);
void pqbi_advance_independent(pqbi_plan *plan);

#endif

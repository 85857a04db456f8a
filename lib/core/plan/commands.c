/* Sends steps, and keeps track of what the library's own commands do to the transaction. */
#include "core/plan/internal.h"
#include "core/plan/xact_info.h"

void pqbi_send(pqbi_plan *plan, const pqbi_step *step)
{
    pqbi_planner *const planner = plan->planner;
    pqbi_session *const session = plan->session;
    const pqbi_action action = step->action;

    if (action != PQBI_DO_EXECUTE && action != PQBI_DO_FLUSH)
        plan->unnamed = NULL;
    if (action == PQBI_DO_SYNC || action == PQBI_DO_COPY) {
        session->segment++;
        session->segment_open = false;
    } else if (action != PQBI_DO_FLUSH) {
        session->segment_open = true;
    }
    plan->timer_runs = action == PQBI_DO_PREPARE || action == PQBI_DO_DESCRIBE ||
                       (action == PQBI_DO_CLOSE && plan->timer_runs);
    if (plan->timer_runs)
        plan->timed = step->purpose;
    plan->session->owes_flush = session->segment_open && action != PQBI_DO_FLUSH;
    plan->replies_due |= action != PQBI_DO_FLUSH;
    planner->send(plan, step);
}

void pqbi_send_query(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose)
{
    pqbi_send(plan, &(pqbi_step){PQBI_DO_QUERY, .request = request, .purpose = purpose});
}

void pqbi_send_described(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose)
{
    pqbi_step parse = {PQBI_DO_PREPARE, "", request, .purpose = purpose};

    parse.purpose.role = PQBI_FOR_PREPARE;
    pqbi_send(plan, &parse);
    pqbi_send(plan, &(pqbi_step){PQBI_DO_DESCRIBE, "", .purpose = purpose});
}

const char *pqbi_begin_sql(unsigned flags)
{
    const bool read_only = (flags & PQB_READ_ONLY) != 0;

    if (flags & PQB_SERIALIZABLE)
        return read_only ? "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY"
                         : "BEGIN ISOLATION LEVEL SERIALIZABLE";
    if (flags & PQB_REPEATABLE_READ)
        return read_only ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                         : "BEGIN ISOLATION LEVEL REPEATABLE READ";
    if (flags & PQB_READ_COMMITTED)
        return read_only ? "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"
                         : "BEGIN ISOLATION LEVEL READ COMMITTED";
    return read_only ? "BEGIN READ ONLY" : "BEGIN";
}

static void end_transaction(pqbi_plan *plan, bool for_good)
{
    pqbi_session_transaction_ended(plan->session, for_good);
    plan->on_primary = false;
}

/* Returns the command's SQL; NULL for a Sync. */
static const char *apply(pqbi_plan *plan, pqbi_purpose *purpose)
{
    switch (purpose->role) {
    case PQBI_FOR_BEGIN:
        pqbi_transaction_begin(&plan->transaction, PQBI_BY_LIBRARY);
        return pqbi_begin_sql(plan->batch->flags);
    case PQBI_FOR_OPENING:
        pqbi_transaction_begin(&plan->transaction, PQBI_BY_BATCH);
        return pqbi_begin_sql(plan->terms.frame_modes);
    case PQBI_FOR_COMMIT:
    case PQBI_FOR_ROLLBACK:
        purpose->commits = purpose->role == PQBI_FOR_COMMIT;
        assert(!purpose->commits || (pqbi_owes_commit(plan) && plan->work <= PQBI_WORK_OPEN));
        pqbi_transaction_end(&plan->transaction, false);
        plan->savepoint.depth = 0;
        plan->work = PQBI_WORK_NONE;
        /* If the commit of such a unit fails, the server runs nothing that is planned behind it. */
        end_transaction(plan, purpose->commits && (plan->batch->flags & PQB_AUTOCOMMIT));
        return purpose->commits ? "COMMIT" : "ROLLBACK";
    case PQBI_FOR_SAVEPOINT:
        plan->session->savepoints_spent += plan->survey.writes ? 1 : 0;
        return plan->savepoint.depth++ == 0 ? "SAVEPOINT libpqbatch" : "SAVEPOINT libpqbatch_unit";
    case PQBI_FOR_RELEASE:
        plan->savepoint.depth = 0;
        return "RELEASE libpqbatch";
    case PQBI_FOR_ROLLBACK_TO:
        /*
         * A rollback lets locks go, so the epoch ends. It could also undo a change of meaning, but
         * a statement that succeeded is behind a later savepoint by now, so the cache stays.
         */
        assert(plan->savepoint.depth > 0);
        plan->session->epoch++;
        plan->on_primary = false;
        return plan->savepoint.depth > 1 ? "ROLLBACK TO libpqbatch_unit" : "ROLLBACK TO libpqbatch";
    case PQBI_FOR_ABORT:
        plan->work = PQBI_WORK_NONE;
        return PQBI_ABORT_SQL;
    case PQBI_FOR_XACT_INFO:
        return PQBI_XACT_SQL;
    default:
        if (plan->transaction.state == PQBI_TX_IDLE || plan->transaction.state == PQBI_TX_UNSURE) {
            assert(plan->work <= PQBI_WORK_OPEN);
            purpose->commits = plan->work != PQBI_WORK_NONE;
            plan->work = PQBI_WORK_NONE;
            end_transaction(plan,
                            plan->transaction.state == PQBI_TX_IDLE && !plan->survey.has_control);
        }
        return NULL;
    }
}

void pqbi_send_own(pqbi_plan *plan, pqbi_role role, pqbi_purpose whom)
{
    pqbi_step step = {.purpose = whom};

    step.purpose.role = role;
    step.request.sql = apply(plan, &step.purpose);
    step.action = step.request.sql != NULL ? PQBI_DO_QUERY : PQBI_DO_SYNC;
    pqbi_send(plan, &step);
}

void pqbi_send_sql(pqbi_plan *plan, pqbi_role role, const char *sql, pqbi_purpose whom)
{
    whom.role = role;
    pqbi_send_query(plan, (pqbi_request){.sql = sql, .result_format = role == PQBI_FOR_CLOCK},
                    whom);
}

/*
 * The server starts statement_timeout at a Parse or Describe, and stops it only at an Execute or a
 * Sync. The caller may do other work before the plan goes on, and that time must not count.
 */
void pqbi_stop_timer(pqbi_plan *plan)
{
    if (!plan->timer_runs)
        return;
    plan->timed.entry = NULL;
    pqbi_send_sql(plan, PQBI_FOR_EFFECT, PQBI_IDLE_SQL, plan->timed);
}

void pqbi_send_flush(pqbi_plan *plan)
{
    pqbi_stop_timer(plan);
    if (plan->session->owes_flush)
        pqbi_send(plan, &(pqbi_step){.action = PQBI_DO_FLUSH});
}

bool pqbi_must_await(pqbi_plan *plan)
{
    if (!plan->replies_due)
        return false;
    pqbi_send_flush(plan);
    plan->state = PQBI_PLAN_WAIT;
    return true;
}

/* ---- Our savepoint, by which work in the caller's transaction is undone and sent again ---- */

/* Gives one setting the value of another, until the transaction ends. */
#define COPY_SETTING(from, to)                                                                     \
    "SELECT pg_catalog.set_config('" to "', pg_catalog.current_setting('" from "'), true)"

/* A block that this batch began can be rolled back whole, and begun again. */
static bool needs_savepoint(const pqbi_plan *plan)
{
    const pqbi_opener opener = plan->transaction.opener;
    return plan->transaction.state == PQBI_TX_OPEN && plan->savepoint.depth == 0 &&
           (opener == PQBI_BY_CALLER || opener == PQBI_BY_CHAIN);
}

/*
 * A savepoint in which something is written takes a transaction id. Past 64 of those in one
 * transaction, the snapshots of all other connections overflow and slow down.
 */
bool pqbi_can_be_undone(const pqbi_plan *plan)
{
    return !needs_savepoint(plan) || !plan->survey.writes || pqbi_is_independent(plan->batch) ||
           plan->session->savepoints_spent < (uint64_t)plan->option[PQB_OPT_SAVEPOINT_LIMIT];
}

void pqbi_open_savepoint(pqbi_plan *plan)
{
    if (!needs_savepoint(plan))
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    plan->holds_back = true;
}

/* A release puts transaction_read_only back but keeps other settings, so one of ours carries it. */
void pqbi_release_savepoint(pqbi_plan *plan, pqbi_purpose whom)
{
    if (plan->savepoint.depth == 0)
        return;
    if (plan->savepoint.may_be_read_only)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT,
                      COPY_SETTING("transaction_read_only", "pqbatch.read_only"), whom);
    pqbi_send_own(plan, PQBI_FOR_RELEASE, whom);
    if (plan->savepoint.may_be_read_only)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT,
                      COPY_SETTING("pqbatch.read_only", "transaction_read_only"), whom);
    plan->savepoint.may_be_read_only = false;
}

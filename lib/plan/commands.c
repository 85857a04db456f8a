/* Sends steps, and keeps track of what the library's own commands do to the transaction. */
#include "plan/moves.h"
#include "plan/witness.h"

void pqbi_send(pqbi_plan *plan, const pqbi_step *step)
{
    pqbi_planner *const planner = plan->planner;
    pqbi_session *const session = planner->session;
    const pqbi_action action = step->action;

    if (action != PQBI_DO_EXECUTE && action != PQBI_DO_FLUSH)
        plan->unnamed = NULL;
    if (action == PQBI_DO_SYNC || action == PQBI_DO_COPY) {
        session->segment++;
        session->segment_open = false;
    } else if (action != PQBI_DO_FLUSH) {
        session->segment_open = true;
    }
    planner->owes_flush = session->segment_open && action != PQBI_DO_FLUSH;
    planner->send(planner->send_data, step);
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
    pqbi_session_transaction_ended(plan->planner->session, for_good);
    plan->merged_form = NULL;
    plan->on_primary = false;
}

/* Returns the command's SQL; NULL for a Sync. */
static const char *apply(pqbi_plan *plan, pqbi_purpose *purpose)
{
    switch (purpose->role) {
    case PQBI_FOR_BEGIN:
        plan->tx = PQBI_TX_OPEN;
        plan->own_block = true;
        plan->began_here = true;
        return pqbi_begin_sql(plan->batch->flags);
    case PQBI_FOR_COMMIT:
    case PQBI_FOR_ROLLBACK:
        purpose->commits = purpose->role == PQBI_FOR_COMMIT;
        plan->tx = PQBI_TX_IDLE;
        plan->own_block = false;
        plan->savepoint_depth = 0;
        plan->work_open = false;
        end_transaction(plan, false);
        return purpose->commits ? "COMMIT" : "ROLLBACK";
    case PQBI_FOR_SAVEPOINT:
        plan->planner->session->savepoints_spent += plan->survey.writes ? 1 : 0;
        return plan->savepoint_depth++ == 0 ? "SAVEPOINT libpqbatch" : "SAVEPOINT libpqbatch_unit";
    case PQBI_FOR_RELEASE:
        plan->savepoint_depth = 0;
        return "RELEASE libpqbatch";
    case PQBI_FOR_ROLLBACK_TO:
        /* Its locks go, but each independent statement ends here, and meanings stay. */
        plan->planner->session->epoch++;
        plan->on_primary = false;
        plan->merged_form = NULL;
        return plan->savepoint_depth > 1 ? "ROLLBACK TO libpqbatch_unit" : "ROLLBACK TO libpqbatch";
    case PQBI_FOR_POISON:
        plan->work_open = false;
        return "libpqbatch gives this transaction up";
    case PQBI_FOR_WITNESS:
        return PQBI_WITNESS_SQL;
    default:
        if (plan->tx == PQBI_TX_IDLE || plan->tx == PQBI_TX_UNSURE) {
            purpose->commits = plan->work_open;
            plan->work_open = false;
            end_transaction(plan, plan->tx == PQBI_TX_IDLE && !plan->survey.has_control);
        }
        return NULL;
    }
}

void pqbi_send_own(pqbi_plan *plan, pqbi_role role, pqbi_purpose whom)
{
    pqbi_step step = {
        .purpose = {.role = role, .merged = whom.merged, .index = whom.index, .count = whom.count}};

    step.request.sql = apply(plan, &step.purpose);
    step.action = step.request.sql != NULL ? PQBI_DO_QUERY : PQBI_DO_SYNC;
    pqbi_send(plan, &step);
}

void pqbi_send_setting(pqbi_plan *plan, const char *sql, pqbi_purpose whom)
{
    whom.role = PQBI_FOR_SETTING;
    pqbi_send(plan, &(pqbi_step){.action = PQBI_DO_QUERY, .request.sql = sql, .purpose = whom});
}

void pqbi_send_flush(pqbi_plan *plan)
{
    if (plan->planner->owes_flush)
        pqbi_send(plan, &(pqbi_step){.action = PQBI_DO_FLUSH});
}

bool pqbi_must_await(pqbi_plan *plan)
{
    if (plan->unanswered == 0)
        return false;
    pqbi_send_flush(plan);
    return true;
}

static bool needs_savepoint(const pqbi_plan *plan)
{
    return plan->tx == PQBI_TX_OPEN && !plan->began_here && plan->savepoint_depth == 0;
}

/*
 * A savepoint in which something is written takes a transaction id. Past 64 of those in one
 * transaction, the snapshots of all other connections overflow and slow down.
 */
bool pqbi_can_be_undone(const pqbi_plan *plan)
{
    const pqbi_planner *const planner = plan->planner;
    return !needs_savepoint(plan) || !plan->survey.writes || pqbi_is_independent(plan) ||
           planner->session->savepoints_spent <
               (uint64_t)planner->settings->option[PQB_OPT_SAVEPOINT_LIMIT];
}

void pqbi_open_guard(pqbi_plan *plan)
{
    if (!needs_savepoint(plan))
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    plan->holds_back = true;
}

/* A release puts transaction_read_only back, but keeps other settings. So one of ours carries it.
 */
void pqbi_close_guard(pqbi_plan *plan, pqbi_purpose whom)
{
    if (plan->savepoint_depth == 0)
        return;
    if (plan->may_be_read_only)
        pqbi_send_setting(
            plan, "SELECT " PQBI_COPY_SETTING("transaction_read_only", "pqbatch.read_only"), whom);
    pqbi_send_own(plan, PQBI_FOR_RELEASE, whom);
    if (plan->may_be_read_only)
        pqbi_send_setting(
            plan, "SELECT " PQBI_COPY_SETTING("pqbatch.read_only", "transaction_read_only"), whom);
    plan->may_be_read_only = false;
}

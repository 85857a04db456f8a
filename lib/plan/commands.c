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
        plan->in_savepoint = false;
        plan->work_open = false;
        end_transaction(plan, false);
        if (plan->planner->session->route == PQBI_ROUTE_PROBING)
            plan->planner->session->route = PQBI_ROUTE_PROBE_SPENT;
        return purpose->commits ? "COMMIT" : "ROLLBACK";
    case PQBI_FOR_SAVEPOINT:
        plan->in_savepoint = true;
        return "SAVEPOINT libpqbatch";
    case PQBI_FOR_RELEASE:
        plan->in_savepoint = false;
        return "RELEASE libpqbatch";
    case PQBI_FOR_ROLLBACK_TO:
        /* Its locks go, but each independent statement ends here, and meanings stay. */
        plan->planner->session->epoch++;
        plan->merged_form = NULL;
        return "ROLLBACK TO libpqbatch";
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

void pqbi_open_guard(pqbi_plan *plan)
{
    if (plan->tx != PQBI_TX_OPEN || plan->began_here || plan->in_savepoint)
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    plan->holds_back = true;
}

void pqbi_close_guard(pqbi_plan *plan)
{
    if (plan->in_savepoint)
        pqbi_send_own(plan, PQBI_FOR_RELEASE, pqbi_blaming(PQB_NO_STATEMENT));
}

#include "plan/pooler.h"
#include "plan/moves.h"

#include <stdio.h>

/* Once may be a DEALLOCATE inside a function. This often, it is a pooler. */
enum { VANISHINGS_OF_A_POOLER = 3 };

#define PROBE_SQL                                                                                  \
    "SELECT 1 OPERATOR(pg_catalog./)"                                                              \
    " (pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) $1)::pg_catalog.int4"                    \
    " /* libpqbatch: meant to fail behind a pooler */"

static bool detects(const pqbi_planner *planner)
{
    return planner->settings->option[PQB_OPT_POOLER] == PQB_POOLER_DETECT;
}

bool pqbi_is_pooled(const pqbi_planner *planner)
{
    if (!detects(planner))
        return planner->settings->option[PQB_OPT_POOLER] == PQB_POOLER_YES;
    return planner->looks_pooled || planner->session->route == PQBI_ROUTE_POOLED ||
           planner->session->vanishings >= VANISHINGS_OF_A_POOLER;
}

bool pqbi_may_pass_idle_sync(const pqbi_planner *planner)
{
    const pqbi_route route = planner->session->route;

    if (route == PQBI_ROUTE_PROBE_SPENT || pqbi_is_pooled(planner))
        return false;
    return route != PQBI_ROUTE_UNTESTED || !detects(planner);
}

bool pqbi_would_undo_probe(const pqbi_plan *plan)
{
    const pqbi_sql_kind first = pqbi_form_of(plan->batch, 0)->what.kind;
    return plan->planner->session->route == PQBI_ROUTE_PROBING && pqbi_sql_is_control(first) &&
           first != PQBI_SQL_BEGIN;
}

static bool needs_probe(const pqbi_plan *plan, bool may_be_followed)
{
    const pqbi_planner *const planner = plan->planner;
    const size_t count = plan->batch->count;

    if (planner->session->route != PQBI_ROUTE_UNTESTED || !detects(planner) ||
        pqbi_is_pooled(planner) || plan->tx != PQBI_TX_IDLE || plan->halted || count == 0)
        return false;
    return (pqbi_is_independent(plan) && count > 1) ||
           (may_be_followed && !plan->holds_back && !plan->open_ended);
}

static void send_part(pqbi_plan *plan, pqbi_role role, pqbi_request request)
{
    pqbi_step step = {.action = PQBI_DO_QUERY, .request = request, .purpose = pqbi_blaming(0)};
    step.purpose.role = role;
    pqbi_send(plan, &step);
}

void pqbi_probe_for_pooler(pqbi_plan *plan, bool may_be_followed)
{
    if (!needs_probe(plan, may_be_followed))
        return;

    char pid[sizeof "-2147483648"];
    const char *const values[] = {pid};
    (void)snprintf(pid, sizeof pid, "%d", plan->planner->backend_pid);

    /* Under the session's own defaults its snapshot could wait, or be refused on a standby. */
    send_part(plan, PQBI_FOR_BEGIN, (pqbi_request){.sql = pqbi_begin_sql(PQB_READ_COMMITTED)});
    send_part(plan, PQBI_FOR_PROBE, (pqbi_request){.sql = PROBE_SQL, .count = 1, .values = values});
    send_part(plan, PQBI_FOR_COMMIT, (pqbi_request){.sql = "COMMIT"});
    plan->planner->session->route = PQBI_ROUTE_PROBING;
}

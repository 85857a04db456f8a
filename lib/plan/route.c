#include "plan/route.h"
#include "codec/number.h"
#include "plan/moves.h"

/* Once may be a DEALLOCATE inside a function. This often, it is a pooler. */
enum { VANISHINGS_OF_A_POOLER = 3 };

/* FOR UPDATE locks nothing here, but makes a load balancer choose the primary. */
static const char primary_probe_sql[] =
    "SELECT pg_catalog.pg_backend_pid(),"
    " pg_catalog.concat_ws(' ', pg_catalog.host(pg_catalog.inet_client_addr()),"
    " pg_catalog.inet_client_port(), pg_catalog.host(pg_catalog.inet_server_addr()),"
    " pg_catalog.inet_server_port()),"
    " pg_catalog.current_setting('citus.version', true) IS NULL FOR UPDATE";

enum { ANSWER_BACKEND, ANSWER_ENDPOINTS, ANSWER_LACKS_CITUS };

static const char query_probe_sql[] = "SELECT pg_catalog.pg_backend_pid()";

static const char bind_sql[] = "SELECT FOR UPDATE";

static bool detects(const pqbi_planner *planner)
{
    return planner->settings->option[PQB_OPT_POOLER] == PQB_POOLER_DETECT;
}

bool pqbi_is_pooled(const pqbi_planner *planner)
{
    if (!detects(planner))
        return planner->settings->option[PQB_OPT_POOLER] == PQB_POOLER_YES;
    /* On a split route it is open whether there is a pooler as well. */
    return planner->looks_pooled || planner->session->route == PQBI_ROUTE_POOLED ||
           planner->session->route == PQBI_ROUTE_SPLIT ||
           planner->session->vanishings >= VANISHINGS_OF_A_POOLER;
}

bool pqbi_may_pass_idle_sync(const pqbi_planner *planner)
{
    const pqbi_route route = planner->session->route;

    if (route == PQBI_ROUTE_PROBING || pqbi_is_pooled(planner))
        return false;
    return route != PQBI_ROUTE_UNTESTED || !detects(planner);
}

static int64_t block_option(const pqbi_planner *planner)
{
    return planner->settings->option[PQB_OPT_BLOCK];
}

bool pqbi_route_needs_block(const pqbi_planner *planner)
{
    if (block_option(planner) != PQB_BLOCK_DETECT)
        return block_option(planner) != PQB_BLOCK_NO;
    return planner->session->route != PQBI_ROUTE_DIRECT || pqbi_is_pooled(planner);
}

/* A lone utility statement may be one that cannot run in a block, such as VACUUM. */
bool pqbi_may_be_undone(const pqbi_plan *plan)
{
    const pqbi_sql_class first = pqbi_form_of(plan->batch, 0)->what;
    return plan->batch->count > 1 || pqbi_expects_count(plan->batch, 0) ||
           (first.kind == PQBI_SQL_PLAIN && (first.access & PQBI_SQL_WRITES));
}

void pqbi_bind_to_primary(pqbi_plan *plan)
{
    const pqbi_planner *const planner = plan->planner;
    if (plan->tx != PQBI_TX_OPEN || !pqbi_route_needs_block(planner))
        return;

    if (!plan->on_primary)
        pqbi_send_setting(plan, bind_sql,
                          pqbi_is_independent(plan) ? plan->unit : pqbi_blaming(plan->next));
    plan->on_primary = true;
    plan->unchecked |=
        planner->session->route == PQBI_ROUTE_SPLIT || block_option(planner) == PQB_BLOCK_CHECKED;
}

/* Binding takes a snapshot, which SHOW does not, and after which SET TRANSACTION would fail. */
void pqbi_keep_with_writes(pqbi_plan *plan, pqbi_sql_class what)
{
    if (what.access & PQBI_SQL_QUERIES)
        pqbi_bind_to_primary(plan);
    else if ((what.access & PQBI_SQL_SHOWS) && !plan->on_primary && plan->survey.writes)
        plan->unchecked |= pqbi_may_have_second_server(plan->planner);
}

/* Pgpool-II forgets a transaction's writes at a ROLLBACK TO, and notes none before its next Sync.
 */
void pqbi_sync_after_rollback_to(pqbi_plan *plan)
{
    if (pqbi_may_have_second_server(plan->planner))
        pqbi_plan_sync(plan);
}

/* Pgpool-II passes on a real backend's id, so it is not what makes a connection look pooled. */
bool pqbi_may_have_second_server(const pqbi_planner *planner)
{
    return pqbi_route_needs_block(planner) && planner->session->route != PQBI_ROUTE_DIRECT &&
           !planner->looks_pooled;
}

/* ---- The probe ---- */

static bool wants_probe(const pqbi_planner *planner)
{
    return planner->session->route == PQBI_ROUTE_UNTESTED && !pqbi_is_pooled(planner) &&
           (detects(planner) || block_option(planner) != PQB_BLOCK_NO);
}

static void send_part(pqbi_plan *plan, pqbi_purpose purpose, pqbi_role role, const char *sql)
{
    purpose.role = role;
    pqbi_send(plan, &(pqbi_step){.action = PQBI_DO_QUERY, .request.sql = sql, .purpose = purpose});
}

static void send_probe(pqbi_plan *plan, pqbi_purpose purpose)
{
    purpose.number = PQBI_PROBE_PRIMARY;
    send_part(plan, purpose, PQBI_FOR_PROBE, primary_probe_sql);
    purpose.number = PQBI_PROBE_QUERY;
    send_part(plan, purpose, PQBI_FOR_PROBE, query_probe_sql);
    plan->planner->session->route = PQBI_ROUTE_PROBING;
}

void pqbi_probe_route(pqbi_plan *plan)
{
    if (!wants_probe(plan->planner) || plan->tx != PQBI_TX_IDLE || plan->halted ||
        plan->batch->count == 0 || plan->open_ended ||
        !(plan->may_be_followed || pqbi_may_be_undone(plan)))
        return;

    /* Under the session's own defaults its snapshot could wait, or be refused on a standby. */
    send_part(plan, pqbi_blaming(0), PQBI_FOR_BEGIN, pqbi_begin_sql(PQB_READ_COMMITTED));
    send_probe(plan, pqbi_blaming(0));
    send_part(plan, pqbi_blaming(0), PQBI_FOR_COMMIT, "COMMIT");
}

void pqbi_probe_route_within(pqbi_plan *plan, pqbi_purpose attempt)
{
    if (wants_probe(plan->planner))
        send_probe(plan, attempt);
}

static const char *answer_field(const PGresult *answer, int column)
{
    return PQntuples(answer) == 1 && column < PQnfields(answer) ? PQgetvalue(answer, 0, column)
                                                                : "?";
}

static pqbi_route route_to_primary(const pqbi_planner *planner, const PGresult *answer,
                                   const char *endpoints)
{
    if (planner->primary_pid != planner->backend_pid)
        return PQBI_ROUTE_POOLED;
    return endpoints != NULL && strcmp(answer_field(answer, ANSWER_ENDPOINTS), endpoints) == 0 &&
                   strcmp(answer_field(answer, ANSWER_LACKS_CITUS), "t") == 0
               ? PQBI_ROUTE_DIRECT
               : PQBI_ROUTE_RELAYED;
}

/* The route stays "probing" until both have passed, since either may yet leave the block open. */
void pqbi_route_answer(pqbi_planner *planner, unsigned number, const PGresult *answer,
                       const char *endpoints)
{
    int64_t pid = 0;
    (void)pqbi_read_int(answer_field(answer, ANSWER_BACKEND), &pid);

    if (number == PQBI_PROBE_PRIMARY) {
        planner->primary_pid = pid;
        planner->route_found = route_to_primary(planner, answer, endpoints);
    } else {
        planner->session->route =
            pid == planner->primary_pid ? planner->route_found : PQBI_ROUTE_SPLIT;
    }
}

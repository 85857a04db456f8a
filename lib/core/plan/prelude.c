/* Sends what a layer above wants to have run before its batch: see core/terms.h. */
#include "core/plan/internal.h"

static void send_step(pqbi_plan *plan, const pqbi_prelude_step *given, pqbi_purpose purpose)
{
    pqbi_step step = {
        .action = PQBI_DO_QUERY, .name = "", .request = given->request, .purpose = purpose};

    switch (given->kind) {
    case PQBI_STEP_ONCE:
        break;
    case PQBI_STEP_PREPARED:
        pqbi_send_prepared(plan, &step, NULL, PQBI_REUSE_LATER);
        return;
    case PQBI_STEP_DESCRIBED:
        step.action = PQBI_DO_PREPARE;
        step.purpose.role = PQBI_FOR_PREPARE;
        pqbi_send(plan, &step);
        step.action = PQBI_DO_DESCRIBE;
        step.purpose = purpose;
        break;
    }
    pqbi_send(plan, &step);
}

void pqbi_send_prelude(pqbi_plan *plan)
{
    pqbi_purpose purpose = pqbi_blaming(plan->next);

    plan->owes_prelude = false;
    purpose.aside = PQBI_IN_PRELUDE;
    /* Its snapshot must not become the batch's, and its settings must outlast a failure. */
    pqbi_send_sql(plan, PQBI_FOR_BEGIN, pqbi_begin_sql(PQB_READ_COMMITTED), purpose);
    if (PQBI_ROUTE(may_have_standby, plan))
        pqbi_send_sql(plan, PQBI_FOR_EFFECT, PQBI_IDLE_SQL, purpose);

    purpose.role = PQBI_FOR_ASIDE;
    for (purpose.number = 0; purpose.number < plan->asides.prelude_count; purpose.number++)
        send_step(plan, &plan->asides.prelude[purpose.number], purpose);
    pqbi_send_sql(plan, PQBI_FOR_COMMIT, "COMMIT", purpose);
    plan->planner->session->epoch++;
    plan->planner->session->merger.knows_timeout = false;
}

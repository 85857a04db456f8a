/* Sends what a layer above wants to have run before its batch, and at its Sync: see core/terms.h.
 */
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
    if (plan->session->route.may_have_standby)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT, PQBI_IDLE_SQL, purpose);

    purpose.role = PQBI_FOR_ASIDE;
    for (purpose.number = 0; purpose.number < plan->asides.prelude_count; purpose.number++)
        send_step(plan, &plan->asides.prelude[purpose.number], purpose);
    pqbi_send_sql(plan, PQBI_FOR_COMMIT, "COMMIT", purpose);
    plan->avoids_old |= plan->asides.parses_afresh;
    plan->session->epoch++;
    plan->session->merger.knows_timeout = false;
}

void pqbi_plan_reset(pqbi_plan *plan)
{
    pqbi_step step = {.action = PQBI_DO_QUERY, .purpose = pqbi_blaming(PQBI_NO_POSITION)};

    step.purpose.role = PQBI_FOR_ASIDE;
    step.purpose.aside = PQBI_IN_RESET;
    for (; step.purpose.number < plan->asides.reset_count; step.purpose.number++) {
        pqbi_step next = step;
        next.request = plan->asides.reset[step.purpose.number];
        if (step.purpose.number < plan->asides.prepared_count)
            pqbi_send_prepared(plan, &next, NULL, PQBI_REUSE_LATER);
        else
            pqbi_send(plan, &next);
    }
    pqbi_send_own(plan, PQBI_FOR_SYNC, step.purpose);
    plan->session->merger.knows_timeout = false;
}

/*
 * A pooler takes the server away at a Sync that ends a transaction, so there each transaction has
 * the asides. Elsewhere independent statements share their session, and the reset follows them all.
 */
void pqbi_send_sync(pqbi_plan *plan, pqbi_purpose whom)
{
    const bool is_idle = plan->transaction.state == PQBI_TX_IDLE;
    const bool is_pooled = is_idle && plan->asides.prelude_count + plan->asides.reset_count > 0 &&
                           plan->session->route.may_change_server;

    plan->owes_prelude |= is_pooled && plan->asides.prelude_count > 0;
    if (!is_idle || plan->asides.reset_count == 0 ||
        (pqbi_is_independent(plan->batch) && plan->batch->count > 1 && !is_pooled)) {
        pqbi_send_own(plan, PQBI_FOR_SYNC, whom);
        return;
    }
    /* Deferred triggers must run before the reset. A BEGIN adopts the implicit transaction. */
    if (plan->work != PQBI_WORK_NONE) {
        pqbi_send_own(plan, PQBI_FOR_BEGIN, whom);
        pqbi_send_own(plan, PQBI_FOR_COMMIT, whom);
    }
    pqbi_plan_reset(plan);
}

void pqbi_plan_sync(pqbi_plan *plan)
{
    pqbi_send_sync(plan, pqbi_blaming(PQBI_NO_POSITION));
}

void pqbi_plan_roll_back(pqbi_plan *plan)
{
    if (plan->halt == PQBI_HALT_NONE)
        plan->halt = PQBI_HALT_STOPPED;
    pqbi_send_own(plan, PQBI_FOR_ROLLBACK, pqbi_blaming(PQBI_NO_POSITION));
    pqbi_plan_sync(plan);
}

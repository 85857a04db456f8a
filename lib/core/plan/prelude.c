/* Sends what a layer above wants run before its batch, and at its Sync: see core/terms.h. */
#include "core/plan/internal.h"

static pqbi_purpose for_aside(pqbi_aside aside, pqbi_position position, size_t number)
{
    return (pqbi_purpose){PQBI_FOR_ASIDE, (unsigned)number, .aside = (uint8_t)aside,
                          .position = position, .count = 1};
}

static void send_step(pqbi_plan *plan, pqbi_aside aside, pqbi_position position, size_t n)
{
    const pqbi_prelude_step *const step =
        aside == PQBI_IN_RESET ? &plan->asides.reset[n] : &plan->asides.prelude[n];
    const pqbi_purpose purpose = for_aside(aside, position, n);

    if (step->kind == PQBI_STEP_PREPARED)
        pqbi_send_cached(plan, step->request, purpose, PQBI_REUSE_LATER);
    else if (step->kind == PQBI_STEP_DESCRIBED)
        pqbi_send_described(plan, step->request, purpose);
    else
        pqbi_send_query(plan, step->request, purpose);
}

void pqbi_send_checks(pqbi_plan *plan)
{
    for (size_t n = 0; n < plan->asides.check_count; n++)
        send_step(plan, PQBI_IN_PRELUDE, plan->next - 1, plan->asides.prelude_count + n);
}

void pqbi_send_prelude(pqbi_plan *plan)
{
    const pqbi_purpose purpose = for_aside(PQBI_IN_PRELUDE, plan->next, 0);

    plan->owes_prelude = false;
    /* Its snapshot must not become the batch's, and its settings must outlast a failure. */
    pqbi_send_sql(plan, PQBI_FOR_BEGIN, pqbi_begin_sql(PQB_READ_COMMITTED), purpose);
    if (plan->session->route.may_have_standby)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT, PQBI_IDLE_SQL, purpose);

    for (size_t n = 0; n < plan->asides.prelude_count; n++)
        send_step(plan, PQBI_IN_PRELUDE, plan->next, n);
    pqbi_send_sql(plan, PQBI_FOR_COMMIT, "COMMIT", purpose);
    plan->avoids_old |= plan->asides.parses_afresh;
    plan->session->epoch++;
    plan->session->merger.knows_timeout = false;
}

void pqbi_plan_reset(pqbi_plan *plan)
{
    for (size_t n = 0; n < plan->asides.reset_count; n++)
        send_step(plan, PQBI_IN_RESET, PQBI_NO_POSITION, n);
    pqbi_send_own(plan, PQBI_FOR_SYNC, for_aside(PQBI_IN_RESET, PQBI_NO_POSITION, 0));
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

/*
 * Puts a send on the wire. Nothing that has been sent can be called back, and a cancel would hit
 * whichever batch is running. So in company the server itself ends a statement that takes too long:
 *
 *     a line:    set the session's limits if it lacks them, Sync; each batch, Sync
 *     a convoy:  set the transaction's limits; copies of all the batches' statements; Sync
 */
#include "calls/pool/pool.h"

#include <stdlib.h>

/* A NULL resets. FOR UPDATE locks nothing here, but makes a load balancer choose the primary. */
static const char limits_sql[] = "SELECT pg_catalog.set_config('lock_timeout', $1, $3),"
                                 " pg_catalog.set_config('statement_timeout', $2, $3) FOR UPDATE";

static pqb_value own_limit(pqbi_own_limit own)
{
    return own.was_set ? pqb_int(own.ms) : pqb_null();
}

static pqb_value shorter_limit(pqbi_own_limit own, int ms)
{
    return ms == 0 || (own.ms > 0 && own.ms < ms) ? own_limit(own) : pqb_int(ms);
}

static void add_limits(const pqbi_berth *berth, pqb_batch *batch, bool is_local)
{
    pqb_add(batch, limits_sql, shorter_limit(berth->lock_limit, berth->send.limits.lock_ms),
            shorter_limit(berth->time_limit, berth->send.limits.time_ms), pqb_bool(is_local));
}

/* The pool collects it, so it stays off the connection's list of finished batches. */
static void seal(pqbi_berth *berth, pqb_batch *batch, pqbi_sequel sequel)
{
    batch->has_owner = true;
    (void)pqbi_pipeline_seal(&berth->conn->pipeline, batch, (pqbi_terms){.sequel = sequel});
}

/* With no company a batch can be cancelled, so the core keeps what is left of its deadline. */
static void seal_passenger(pqbi_berth *berth, const pqbi_passenger *passenger)
{
    pqb_batch *const batch = passenger->batch;

    batch->deadline_ms = berth->send.lone_deadline_ms;
    batch->flags = passenger->flags;
    if (passenger->manner == PQBI_ALONE)
        batch->flags |=
            PQB_AUTO_ROLLBACK | (pqbi_send_tidies_session(&berth->send) ? PQB_CHAINED : 0);
    seal(berth, batch, berth->send.is_lone ? PQBI_SEQUEL_NONE : PQBI_SEQUEL_ANY);
    /* Its message names the whole deadline. */
    if (batch->deadline_ms > 0)
        batch->deadline_ms = passenger->deadline_ms;
}

static void seal_lifting(pqbi_berth *berth, bool lifts_limits, bool forgets_sequences,
                         int deadline_ms)
{
    pqb_batch *const batch = &berth->lifting;

    pqb_batch_clear(batch);
    pqb_batch_set_deadline(batch, deadline_ms);
    if (lifts_limits)
        pqb_add(batch, limits_sql, own_limit(berth->lock_limit), own_limit(berth->time_limit),
                pqb_bool(false));
    if (forgets_sequences)
        pqb_add(batch, "DISCARD SEQUENCES");
    seal(berth, batch, PQBI_SEQUEL_ANY);
}

void pqbi_lift_limits(pqbi_berth *berth, int deadline_ms)
{
    seal_lifting(berth, true, false, deadline_ms);
    pqb_drain(berth->conn);
    if (berth->lifting.status != PQB_OK || !pqb_is_clean(berth->conn))
        pqbi_berth_disconnect(berth);
}

/* Statements of different callers may always change places, but one caller's only if it says so. */
static bool may_regroup(const pqbi_pool_send *send)
{
    bool is_of_use = false;

    for (size_t n = 0; n < send->count; n++) {
        const pqb_batch *const batch = send->passengers[n].batch;
        if (send->passengers[n].manner != PQBI_IN_CONVOY || batch->count == 1)
            continue;
        if (!(batch->flags & PQB_REGROUP))
            return false;
        is_of_use = true;
    }
    return is_of_use;
}

static void seal_convoy(pqbi_berth *berth)
{
    const pqbi_pool_send *const send = &berth->send;
    pqb_batch *const convoy = &berth->convoy;

    convoy->flags = may_regroup(send) ? PQB_MERGE | PQB_REGROUP : PQB_MERGE;
    pqb_batch_clear(convoy);
    add_limits(berth, convoy, true);
    for (size_t n = 0; n < send->count; n++) {
        if (send->passengers[n].manner != PQBI_IN_CONVOY)
            continue;
        send->passengers[n].first = convoy->count;
        pqbi_copy_statements(convoy, send->passengers[n].batch);
    }
    seal(berth, convoy, PQBI_SEQUEL_NONE);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t kind_of(const pqb_batch *batch)
{
    const pqbi_form *const form = pqbi_form_of(batch, 0);
    return form->hash + (uint64_t)form->result_format;
}

/* Callers who wait at the same time have no order, so in a convoy like batches stand together. */
static int compare_passengers(const void *left, const void *right)
{
    const pqbi_passenger *const a = left;
    const pqbi_passenger *const b = right;
    int order = compare_numbers(b->manner, a->manner);

    if (order == 0 && a->manner == PQBI_IN_CONVOY)
        order = compare_numbers(kind_of(a->batch), kind_of(b->batch));
    return order != 0 ? order : compare_numbers(a->sequence, b->sequence);
}

void pqbi_launch(pqbi_berth *berth)
{
    const pqbi_pool_send *const send = &berth->send;

    if (send->has_convoy)
        qsort(send->passengers, send->count, sizeof *send->passengers, compare_passengers);
    if (send->sets_limits) {
        pqb_batch_clear(&berth->own);
        add_limits(berth, &berth->own, false);
        seal(berth, &berth->own, PQBI_SEQUEL_ANY);
    }
    for (size_t n = 0; n < send->count && send->passengers[n].manner == PQBI_IN_LINE; n++)
        seal_passenger(berth, &send->passengers[n]);
    if (pqbi_send_tidies_session(send))
        seal_lifting(berth, send->lifts_limits, send->forgets_sequences, 0);
    if (send->passengers[0].manner == PQBI_ALONE)
        seal_passenger(berth, &send->passengers[0]);
    if (send->has_convoy)
        seal_convoy(berth);
    if (pqb_in_flight(berth->conn) > 0)
        pqbi_pipeline_turn(&berth->conn->pipeline, false);
}

void pqbi_forward_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    const pqbi_berth *const berth = data;
    const pqb_pool *const pool = berth->pool;
    const pqbi_pool_send *const send = &berth->send;

    if (batch->in_pool && (event == PQB_TRACE_SENT || event == PQB_TRACE_RESULT))
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    for (size_t n = 0; batch == &berth->convoy && event == PQB_TRACE_SENT && n < send->count; n++)
        if (send->passengers[n].manner == PQBI_IN_CONVOY)
            pool->trace(pool->trace_data, event, send->passengers[n].batch, i, time_ns);
}

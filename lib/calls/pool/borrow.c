/* Lends a whole connection, and takes it back only if it can be shown to be as it was. */
#include "calls/pool/pool.h"

/* The trace hook during a loan. */
static void follow_loan(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    pqbi_berth *const berth = data;
    const pqb_pool *const pool = berth->pool;
    const pqbi_loan *const loan = &berth->loan;

    if (event == PQB_TRACE_SEALED && pqbi_leaves_state(batch))
        berth->loan.may_have_state = true;
    if (pool->trace != NULL)
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    else if (loan->trace != NULL)
        loan->trace(loan->trace_data, event, batch, i, time_ns);
}

/* Nothing tells us what is done with the PGconn itself. */
static void start_loan(pqbi_berth *berth, bool gives_pgconn)
{
    pqbi_pipeline *const pipeline = &berth->conn->pipeline;

    /* The borrower's first batch must not be chained to another caller's. */
    pipeline->last_succeeded = true;
    berth->loan = (pqbi_loan){.trace = pipeline->trace,
                              .trace_data = pipeline->trace_data,
                              .may_have_state = gives_pgconn};
    memcpy(berth->loan.options, pipeline->settings.option, sizeof berth->loan.options);
    pqb_on_trace(berth->conn, follow_loan, berth);
    berth->state = PQBI_BERTH_LENT;
    berth->driver = berth->lead = NULL;
    berth->pool->lent++;
}

/* False, and disconnected, if the connection is not as its setup left it. */
static bool make_ready(pqbi_berth *berth, const pqbi_ticket *ticket)
{
    if (!pqbi_berth_check(berth, pqbi_now_ns()))
        return false;
    if (berth->limit_lasts == 0)
        return true;

    const int grace_ms = (int)pqb_option_value(berth->conn, PQB_OPT_CANCEL_GRACE_MS);
    const int deadline_ms = pqbi_timeout_or(grace_ms, ticket->stop_at);
    berth->limit_lasts = 0;
    pqbi_pool_unlock(berth->pool);
    pqbi_lift_limits(berth, deadline_ms > 0 ? deadline_ms : 1);
    pqbi_lock_take(&berth->pool->lock);
    return berth->pg != NULL;
}

/* Returns the berth, or NULL if the ticket has failed. */
static pqbi_berth *await_berth(pqb_pool *pool, pqbi_ticket *ticket)
{
    for (;;) {
        pqbi_ticket_await(pool, ticket);
        if (ticket->state == PQBI_TICKET_DONE)
            return NULL;

        pqbi_berth *const berth = ticket->berth;
        if (make_ready(berth, ticket) && ticket->stop_code != PQB_E_CANCELLED) {
            pqbi_ticket_finish(pool, ticket);
            return berth;
        }
        pqbi_ticket_requeue(pool, ticket);
        pqbi_berth_release(berth, pqbi_now_ns());
    }
}

int pqb_pool_borrow(pqb_pool *pool, int timeout_ms, pqb_conn **conn, PGconn **pg)
{
    const pqbi_ticket model = {.deadline_ms = timeout_ms,
                               .has_thread = true,
                               .manner = PQBI_ALONE,
                               .queued_at = pqbi_now_ns()};
    pqbi_ticket *ticket = NULL;
    const char *why = "";

    if (conn != NULL)
        *conn = NULL;
    if (pg != NULL)
        *pg = NULL;
    if (pool == NULL || conn == NULL || timeout_ms < 0)
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;

    pqbi_pool_enter(pool);
    int code = pqbi_ticket_issue(pool, &model, &ticket, &why);
    if (code == PQB_OK) {
        pqbi_berth *const berth = await_berth(pool, ticket);
        code = berth != NULL ? PQB_OK : ticket->stop_code;
        pqbi_ticket_retire(pool, ticket);
        if (berth != NULL) {
            start_loan(berth, pg != NULL);
            *conn = berth->conn;
        }
        if (berth != NULL && pg != NULL)
            *pg = berth->pg;
    }
    pqbi_pool_leave(pool);
    return code;
}

static void end_loan(pqbi_berth *berth)
{
    pqbi_pipeline *const pipeline = &berth->conn->pipeline;
    const pqbi_loan *const loan = &berth->loan;

    if (loan->may_have_state || pipeline->trace != follow_loan || !pqb_is_clean(berth->conn)) {
        pqbi_berth_disconnect(berth);
        return;
    }
    /* The borrower may free its batches later, while another thread has the connection. */
    while (pqb_next_done(berth->conn) != NULL)
        continue;
    memcpy(pipeline->settings.option, loan->options, sizeof loan->options);
    pqb_on_trace(berth->conn, loan->trace, loan->trace_data);
}

static pqbi_berth *berth_on_loan(const pqb_pool *pool, const pqb_conn *conn)
{
    for (pqbi_berth *berth = pool->berths; berth < pool->berths + pool->berth_count; berth++)
        if (berth->state == PQBI_BERTH_LENT && berth->conn == conn)
            return conn->pipeline.busy ? NULL : berth;
    return NULL;
}

int pqb_pool_give_back(pqb_pool *pool, pqb_conn *conn)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
    pqbi_berth *const berth = berth_on_loan(pool, conn);
    if (berth == NULL) {
        pqbi_pool_leave(pool);
        return PQB_E_USAGE;
    }

    berth->state = PQBI_BERTH_RESERVED;
    pqbi_pool_unlock(pool);
    end_loan(berth);
    pqbi_lock_take(&pool->lock);
    pqbi_berth_release(berth, pqbi_now_ns());
    pqbi_dispatch(pool, pqbi_now_ns());
    const bool is_last = --pool->lent == 0 && pool->state == PQBI_POOL_FREED;
    pqbi_pool_leave(pool);
    if (is_last)
        pqbi_pool_destroy(pool);
    return PQB_OK;
}

/* Lends a whole connection, and takes it back only if it can be shown to be as it was. */
#include "calls/pool/pool.h"

/* The trace hook during a loan. */
static void follow_loan(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    pqbi_connection *const connection = data;
    const pqb_pool *const pool = connection->pool;
    const pqbi_loan *const loan = &connection->loan;

    if (event == PQB_TRACE_SEALED && pqbi_leaves_state(batch))
        connection->loan.may_have_state = true;
    if (pool->trace != NULL)
        pool->trace(pool->trace_data, event, batch, i, time_ns);
    else if (loan->trace != NULL)
        loan->trace(loan->trace_data, event, batch, i, time_ns);
}

/* Nothing tells us what is done with the PGconn itself. */
static void start_loan(pqbi_connection *connection, bool gives_pgconn)
{
    pqbi_pipeline *const pipeline = &connection->conn->pipeline;

    /* The borrower's first batch must not be chained to another caller's. */
    pipeline->last_succeeded = true;
    connection->loan = (pqbi_loan){.trace = pipeline->trace,
                                   .trace_data = pipeline->trace_data,
                                   .may_have_state = gives_pgconn};
    memcpy(connection->loan.options, pipeline->settings.option, sizeof connection->loan.options);
    pqb_on_trace(connection->conn, follow_loan, connection);
    connection->state = PQBI_CONNECTION_LENT;
    connection->driver = connection->first = NULL;
    connection->pool->lent++;
    PQBI_POOL_COUNT(connection->pool, LOANS)++;
}

/* False, and disconnected, if the connection is not as its setup left it. */
static bool make_ready(pqbi_connection *connection, const pqbi_pool_request *request)
{
    if (!pqbi_connection_check(connection, pqbi_now_ns()))
        return false;
    if (connection->limit_lasts == 0)
        return true;

    const int grace_ms = (int)pqb_option_value(connection->conn, PQB_OPT_CANCEL_GRACE_MS);
    const int deadline_ms = pqbi_timeout_or(grace_ms, request->stop_at);
    connection->limit_lasts = 0;
    pqbi_pool_unlock(connection->pool);
    pqbi_lift_limits(connection, deadline_ms > 0 ? deadline_ms : 1);
    pqbi_lock_take(&connection->pool->lock);
    return connection->pg != NULL;
}

/* Returns the connection, or NULL if the request has failed. */
static pqbi_connection *await_connection(pqb_pool *pool, pqbi_pool_request *request)
{
    for (;;) {
        pqbi_request_await(pool, request);
        if (request->state == PQBI_REQUEST_DONE)
            return NULL;

        pqbi_connection *const connection = request->connection;
        if (make_ready(connection, request) && request->stop_code != PQB_E_CANCELLED) {
            pqbi_request_finish(pool, request);
            return connection;
        }
        pqbi_request_requeue(pool, request);
        pqbi_connection_release(connection, pqbi_now_ns());
    }
}

int pqb_pool_borrow(pqb_pool *pool, int timeout_ms, pqb_conn **conn, PGconn **pg)
{
    const pqbi_pool_request model = {.deadline_ms = timeout_ms,
                                     .has_thread = true,
                                     .sharing = PQBI_ALONE,
                                     .queued_at = pqbi_now_ns()};
    pqbi_pool_request *request = NULL;
    const char *why = "";

    if (conn != NULL)
        *conn = NULL;
    if (pg != NULL)
        *pg = NULL;
    if (pool == NULL || conn == NULL || timeout_ms < 0 || !pqbi_owner_claim(&pool->owner))
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;

    pqbi_pool_enter(pool);
    int code = pqbi_request_issue(pool, &model, &request, &why);
    if (code == PQB_OK) {
        pqbi_connection *const connection = await_connection(pool, request);
        code = connection != NULL ? PQB_OK : request->stop_code;
        pqbi_request_retire(pool, request);
        if (connection != NULL) {
            start_loan(connection, pg != NULL);
            *conn = connection->conn;
        }
        if (connection != NULL && pg != NULL)
            *pg = connection->pg;
    }
    pqbi_pool_leave(pool);
    return code;
}

static void end_loan(pqbi_connection *connection)
{
    pqbi_pipeline *const pipeline = &connection->conn->pipeline;
    const pqbi_loan *const loan = &connection->loan;

    if (loan->may_have_state || pipeline->trace != follow_loan || !pqb_is_clean(connection->conn)) {
        pqbi_connection_disconnect(connection);
        return;
    }
    /* The borrower may free its batches later, while another thread has the connection. */
    while (pqb_next_done(connection->conn) != NULL)
        continue;
    memcpy(pipeline->settings.option, loan->options, sizeof loan->options);
    pqb_on_trace(connection->conn, loan->trace, loan->trace_data);
}

static pqbi_connection *connection_on_loan(const pqb_pool *pool, const pqb_conn *conn)
{
    for (pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++)
        if (connection->state == PQBI_CONNECTION_LENT && connection->conn == conn)
            return conn->pipeline.busy ? NULL : connection;
    return NULL;
}

int pqb_pool_give_back(pqb_pool *pool, pqb_conn *conn)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    if (pqbi_owner_is_other(&pool->owner))
        return PQB_E_USAGE;
    pqbi_pool_enter(pool);
    pqbi_connection *const connection = connection_on_loan(pool, conn);
    if (connection == NULL) {
        pqbi_pool_leave(pool);
        return PQB_E_USAGE;
    }

    connection->state = PQBI_CONNECTION_RESERVED;
    pqbi_pool_unlock(pool);
    end_loan(connection);
    pqbi_lock_take(&pool->lock);
    pqbi_connection_release(connection, pqbi_now_ns());
    if (pqbi_upkeep_is_due(pool, pqbi_now_ns()))
        pqbi_upkeep(pool, pqbi_now_ns());
    pqbi_dispatch(pool, pqbi_now_ns());
    const bool is_last = --pool->lent == 0 && pool->state == PQBI_POOL_FREED;
    pqbi_pool_leave(pool);
    if (is_last)
        pqbi_pool_destroy(pool);
    return PQB_OK;
}

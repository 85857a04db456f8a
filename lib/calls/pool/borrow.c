/* Lends a whole connection, and has its session reset when it comes back. */
#include "calls/pool/pool.h"

/* libpq tells these only in exchange for new ones. */
static void note_pgconn(pqbi_loan *loan, PGconn *pg)
{
    loan->notice_receiver = PQsetNoticeReceiver(pg, NULL, NULL);
    loan->notice_processor = PQsetNoticeProcessor(pg, NULL, NULL);
    loan->verbosity = PQsetErrorVerbosity(pg, PQERRORS_DEFAULT);
    loan->visibility = PQsetErrorContextVisibility(pg, PQSHOW_CONTEXT_ERRORS);
    loan->is_nonblocking = PQisnonblocking(pg);
    PQsetErrorVerbosity(pg, loan->verbosity);
    PQsetErrorContextVisibility(pg, loan->visibility);
}

/* False if it cannot be put back: libpq does not tell the data of a hook for notices. */
static bool restore_pgconn(const pqbi_loan *loan, PGconn *pg)
{
    PQuntrace(pg);
    PQsetErrorVerbosity(pg, loan->verbosity);
    PQsetErrorContextVisibility(pg, loan->visibility);
    return PQsetNoticeReceiver(pg, NULL, NULL) == loan->notice_receiver &&
           PQsetNoticeProcessor(pg, NULL, NULL) == loan->notice_processor &&
           PQpipelineStatus(pg) == PQ_PIPELINE_OFF &&
           PQsetnonblocking(pg, loan->is_nonblocking) == 0;
}

/* The reset at the end of the loan may reach another server than the borrower's batches did. */
static void reset_each_transaction(pqbi_connection *connection)
{
    pqbi_asides *const asides = &connection->send.asides;

    *asides = connection->session.reset;
    asides->may_stay_open = true;
    pqbi_add_to_prelude(connection, pqbi_forget_sequences.request, PQBI_STEP_ONCE);
    pqbi_set_usual_asides(connection->conn, asides);
}

static void start_loan(pqbi_connection *connection, bool gives_pgconn)
{
    pqb_pool *const pool = connection->pool;
    pqbi_loan *const loan = &connection->loan;

    pqbi_save_settings(connection->conn, &loan->settings);
    loan->state = pqbi_state_of(connection->conn);
    loan->dialect = pqbi_dialect_of(connection->conn);
    loan->has_pgconn = gives_pgconn;
    if (gives_pgconn)
        note_pgconn(loan, connection->pg);
    /* They were for an earlier borrower. */
    for (PGnotify *notification; (notification = PQnotifies(connection->pg)) != NULL;)
        PQfreemem(notification);
    if (loan->state.route.may_change_server)
        reset_each_transaction(connection);
    if (pool->trace != NULL)
        pqb_on_trace(connection->conn, pool->trace, pool->trace_data);
    pqbi_connection_leave_crowd(connection);
    connection->state = PQBI_CONNECTION_LENT;
    connection->driver = NULL;
    pool->lent++;
    PQBI_POOL_COUNT(pool, LOANS)++;
}

int pqb_pool_borrow(pqb_pool *pool, int timeout_ms, pqb_conn **conn, PGconn **pg)
{
    pqbi_pool_request model = {
        .has_thread = true, .most.level = PQBI_UNDER_RESET, .arrived_at = pqbi_now_ns()};

    if (conn != NULL)
        *conn = NULL;
    if (pg != NULL)
        *pg = NULL;
    if (conn == NULL || timeout_ms < 0 || pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;

    if (timeout_ms > 0)
        model.stop_at = model.arrived_at + (int64_t)timeout_ms * PQBI_NS_PER_MS;
    const int code = pqbi_pool_serve(pool, &model, NULL);
    if (model.connection != NULL) {
        start_loan(model.connection, pg != NULL);
        *conn = model.connection->conn;
        if (pg != NULL)
            *pg = model.connection->pg;
    }
    pqbi_pool_leave(pool);
    return code;
}

static void end_loan(pqbi_connection *connection)
{
    pqb_conn *const conn = connection->conn;
    const pqbi_loan *const loan = &connection->loan;
    const pqbi_conn_state was = loan->state;
    const pqbi_conn_state is = pqbi_state_of(conn);
    const bool may_have_prepared = is.direct_results != was.direct_results ||
                                   is.unrepeatable_batches != was.unrepeatable_batches;

    /* The next batch is read in the dialect that holds before the reset has been answered. And the
     * prepared statements behind a pooler may be its own. */
    if (!pqb_is_clean(conn) || is.resets != was.resets ||
        pqbi_dialect_of(conn).encoding != loan->dialect.encoding ||
        pqbi_dialect_of(conn).standard_strings != loan->dialect.standard_strings ||
        (may_have_prepared && is.route.may_change_server) ||
        (loan->has_pgconn && !restore_pgconn(loan, connection->pg))) {
        pqbi_connection_disconnect(connection);
        return;
    }
    /* The borrower may free its batches later, while another thread has the connection. */
    while (pqb_next_done(conn) != NULL)
        continue;
    pqbi_restore_settings(conn, &loan->settings);
    pqbi_connection_reset(connection, may_have_prepared ? &connection->session.thorough_reset
                                                        : &connection->session.reset);
}

static pqbi_connection *connection_on_loan(const pqb_pool *pool, const pqb_conn *conn)
{
    for (pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++)
        if (connection->state == PQBI_CONNECTION_LENT && connection->conn == conn)
            return pqbi_is_in_callback(conn) ? NULL : connection;
    return NULL;
}

int pqb_pool_give_back(pqb_pool *pool, pqb_conn *conn)
{
    const int code = pqbi_pool_enter(pool, PQBI_TO_TEND);
    if (code != PQB_OK)
        return code;
    pqbi_connection *const connection = connection_on_loan(pool, conn);
    if (connection == NULL) {
        pqbi_pool_leave(pool);
        return PQB_E_USAGE;
    }

    connection->state = PQBI_CONNECTION_RESERVED;
    pqbi_pool_unlock(pool);
    const bool may_have_changed_schema = pqbi_state_of(conn).has_changed_meaning;
    pqbi_set_usual_asides(conn, NULL);
    (void)pqb_on_notify(conn, NULL, NULL);
    end_loan(connection);
    pqbi_clear_prelude(connection);
    pqbi_lock_take(&pool->lock);
    const int64_t now = connection->heard_at = pqbi_now_ns();
    if (may_have_changed_schema)
        pool->guards_count_from = now;
    pqbi_connection_release(connection, now);
    pqbi_upkeep(pool, now);
    pqbi_dispatch(pool, now);
    pool->lent--;
    pqbi_pool_let_go(pool);
    return PQB_OK;
}

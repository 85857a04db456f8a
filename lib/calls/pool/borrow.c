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
    pqbi_add_to_prelude(connection, pqbi_forget_sequences, PQBI_STEP_ONCE);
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
    if (pqbi_route_of(connection->conn).may_change_server)
        reset_each_transaction(connection);
    if (pool->trace != NULL)
        pqb_on_trace(connection->conn, pool->trace, pool->trace_data);
    pqbi_crowd_make_room(connection);
    connection->state = PQBI_CONNECTION_LENT;
    connection->driver = connection->first = NULL;
    pool->lent++;
    PQBI_POOL_COUNT(pool, LOANS)++;
}

/* Takes away what harmless batches have left, and waits for that and for any reset before it. */
static void clear_session(pqbi_connection *connection, int64_t stop_at)
{
    pqbi_pool_session *const session = &connection->session;
    pqb_conn *const conn = connection->conn;
    const int64_t give_up_at = pqbi_earlier(
        stop_at, pqbi_now_ns() + pqb_option_value(conn, PQB_OPT_CANCEL_GRACE_MS) * PQBI_NS_PER_MS);
    pqbi_request commands[2];
    pqbi_asides clearing = {.reset = commands};

    if (pqbi_has_limits(session->limits))
        commands[clearing.reset_count++] = pqbi_set_limits(session, (pqbi_limits){0});
    if (session->has_drawn)
        commands[clearing.reset_count++] = pqbi_forget_sequences;
    if (clearing.reset_count > 0)
        pqbi_queue_rollback(conn, &clearing, 0);
    pqbi_note_reset(session);
    while (pqb_in_flight(conn) > 0 && pqbi_now_ns() < give_up_at) {
        pqbi_wake_take(&connection->wake);
        pqbi_await_or_wake(conn, &connection->wake,
                           pqbi_timeout_or(pqb_timeout_ms(conn), give_up_at));
    }
    if (!pqb_is_clean(conn))
        pqbi_connection_disconnect(connection);
}

/* False, and disconnected, if the connection is not as its setup left it. */
static bool make_ready(pqbi_connection *connection, const pqbi_pool_request *request)
{
    const pqbi_pool_session *const session = &connection->session;

    if (!pqbi_connection_check(connection, pqbi_now_ns()))
        return false;
    if (pqb_in_flight(connection->conn) == 0 && !pqbi_has_limits(session->limits) &&
        !session->has_drawn)
        return true;

    const int64_t stop_at = request->stop_at;
    pqbi_pool_unlock(connection->pool);
    clear_session(connection, stop_at);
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
                                     .sharing.level = PQBI_UNDER_RESET,
                                     .queued_at = pqbi_now_ns()};
    pqbi_pool_request *request = NULL;
    const char *why = "";

    if (conn != NULL)
        *conn = NULL;
    if (pg != NULL)
        *pg = NULL;
    if (conn == NULL || timeout_ms < 0 || pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return pool == NULL ? PQB_E_MEMORY : PQB_E_USAGE;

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
        (may_have_prepared && pqbi_route_of(conn).may_change_server) ||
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
    if (may_have_changed_schema)
        pool->guards_count_from = pqbi_now_ns();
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

/* Chooses the batches that leave together, and how long each of their statements may take. */
#include "calls/pool/pool.h"

/* Where few of the queued batches can join, the search must not grow with the queue. */
enum { MOST_LOOKS = 2 * PQBI_MOST_MEMBERS, MOST_STATEMENTS = 1000, MOST_BYTES = 1024 * 1024 };

/* A batch that a lost connection never began to run may have another, but not for ever. */
enum { MOST_SENDS = 8 };

enum {
    /* A shorter limit would end quick statements on a busy server. */
    LEAST_LIMIT_MS = 10,
    /* What statements may take beyond a deadline. The rest of its 100 ms is for the commit. */
    OVERRUN_MS = 80,
    /* To give way costs a batch no more than this part of the time that it has left. */
    PARTS_OF_A_DEADLINE = 8,
    /* What the questions about a form may take, beyond their round trips. */
    ASKING_MS = 50,
    ASKING_TRIPS = 4
};

/* ---- Time ---- */

/*
 * A cancel could hit another caller's commit, so none is sent in company. The server ends each
 * statement at a limit instead, and the sum of those limits must fit every member's deadline.
 */
typedef struct budget {
    int64_t ends_at; /* 0 for never */
    size_t statements;
} budget;

static budget budget_with(const pqbi_connection *connection, budget so_far,
                          const pqbi_pool_request *request, pqbi_sharing_level level, int64_t now)
{
    const int64_t timeout_ms = connection->session.transaction_timeout_ms;
    const bool shares = level == PQBI_SHARES_TRANSACTION;

    /* Merged statements that fail are sent a second time. */
    so_far.statements += request->batch->count * (shares ? 2 : 1);
    so_far.ends_at = pqbi_earlier(so_far.ends_at, request->stop_at);
    if (shares && timeout_ms > 0)
        so_far.ends_at =
            pqbi_earlier(so_far.ends_at, now + (timeout_ms - OVERRUN_MS) * PQBI_NS_PER_MS);
    return so_far;
}

static bool can_be_kept(budget given, int64_t now)
{
    return given.ends_at == 0 || (int64_t)given.statements * LEAST_LIMIT_MS <=
                                     (given.ends_at - now) / PQBI_NS_PER_MS + OVERRUN_MS;
}

/* A shared transaction holds several callers' locks, and lets go before anyone is deadlocked. */
static pqbi_limits limits_for(const pqbi_connection *connection, budget given, int64_t now)
{
    const int usual_ms = (int)PQBI_POOL_OPTION(connection->pool, GIVE_WAY_MS);
    const int64_t parts =
        given.statements > PARTS_OF_A_DEADLINE ? (int64_t)given.statements : PARTS_OF_A_DEADLINE;
    const int most_lock_ms = (connection->session.deadlock_timeout_ms + 1) / 2;
    pqbi_limits limits = {pqbi_lock_wait_ms(connection->pool), usual_ms};

    if (given.ends_at != 0) {
        const int64_t part_ms = (given.ends_at - now) / PQBI_NS_PER_MS / parts;
        const int64_t limit_ms = part_ms > LEAST_LIMIT_MS ? part_ms : LEAST_LIMIT_MS;
        limits.time_ms = limit_ms < usual_ms ? (int)limit_ms : usual_ms;
    }
    if (most_lock_ms > 0 && most_lock_ms < limits.lock_ms)
        limits.lock_ms = most_lock_ms;
    return limits;
}

/*
 * To change a session's limits costs as much as a batch. So those that it has are kept if they are
 * short enough, also for a harmless batch that has no company.
 */
static pqbi_limits choose_limits(const pqbi_connection *connection, budget given, int64_t now)
{
    const pqbi_pool_send *const send = &connection->send;
    const pqbi_limits present = connection->session.limits;

    if (send->members[0].sharing.level >= PQBI_ALONE || (send->is_lone && present.time_ms <= 0))
        return (pqbi_limits){0};

    const pqbi_limits wanted = limits_for(connection, given, now);
    if (present.lock_ms == wanted.lock_ms && present.time_ms <= wanted.time_ms &&
        present.time_ms >= wanted.time_ms / 4)
        return present;
    return send->is_lone ? (pqbi_limits){0} : wanted;
}

/* ---- Members ---- */

static pqbi_sharing sharing_of(const pqb_pool *pool, const pqbi_pool_request *request)
{
    pqbi_sharing sharing = request->sharing;

    if (request->batch != NULL)
        pqbi_judge_forms(pool->records, request->batch, &sharing);
    return sharing;
}

static void add_member(pqbi_connection *connection, pqbi_pool_request *request,
                       pqbi_sharing sharing, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;
    const bool has_queue = send->count > 0 || !pqbi_list_is_empty(&connection->pool->queue);

    if (request->sends++ == 0 && request->sharing.level != PQBI_UNDER_RESET)
        pqbi_count_uses(connection->pool->records, request->batch, now);
    if (sharing.level != PQBI_UNDER_RESET)
        pqbi_rely_on_forms(connection, request->batch,
                           has_queue && sharing.level == PQBI_SHARES_TRANSACTION, now);
    send->members[send->count++] = (pqbi_send_member){.request = request,
                                                      .batch = request->batch,
                                                      .sharing = sharing,
                                                      .sequence = request->sequence,
                                                      .is_last_try = request->sends >= MOST_SENDS,
                                                      .trouble = PQBI_TROUBLE_NONE};
}

static bool will_soon_be_free(const pqbi_connection *connection, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    const int64_t long_ago = now - (int64_t)pqbi_lock_wait_ms(pool) * PQBI_NS_PER_MS;

    switch (connection->state) {
    case PQBI_CONNECTION_CLOSED:
    case PQBI_CONNECTION_OPENING:
        return pool->failures == 0;
    case PQBI_CONNECTION_IDLE:
    case PQBI_CONNECTION_RESERVED:
        return true;
    case PQBI_CONNECTION_SENDING:
        return !connection->send.is_lone ||
               connection->send.started_at + connection->quickest_send > long_ago;
    case PQBI_CONNECTION_LENT:
        break;
    }
    return false;
}

/* Transactions of their own run one after another, so other connections get their part of them. */
static size_t most_own_transactions(const pqbi_connection *connection, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    const size_t batches = (size_t)PQBI_POOL_COUNT(pool, QUEUED) + pool->in_sends + 1;
    size_t connections = 1;

    if (!connection->send.route.overlaps_batches)
        return 0;
    for (size_t n = 0; n < pool->connection_count && connections < batches; n++)
        connections +=
            &pool->connections[n] != connection && will_soon_be_free(&pool->connections[n], now);
    return (batches + connections - 1) / connections;
}

static budget add_companions(pqbi_connection *connection, budget given, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    const size_t most_own = most_own_transactions(connection, now);
    size_t own = send->members[0].sharing.level == PQBI_SHARES_SEND;
    size_t statements = 0;
    size_t bytes = 0;
    size_t looks = 0;

    for (pqbi_list *place = pool->queue.next;
         own <= most_own && place != &pool->queue && send->count < PQBI_MOST_MEMBERS &&
         looks++ < MOST_LOOKS && statements < MOST_STATEMENTS && bytes < MOST_BYTES;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        const pqbi_sharing_level most = own < most_own ? PQBI_SHARES_SEND : PQBI_SHARES_TRANSACTION;
        place = place->next;
        if (request->is_away || request->sharing.level > most ||
            send->guard_count + 2 * request->batch->forms.count > PQBI_MOST_GUARDS)
            continue;
        const pqbi_sharing sharing = sharing_of(pool, request);
        const budget wider = budget_with(connection, given, request, sharing.level, now);
        if (sharing.level > most || !can_be_kept(wider, now))
            continue;
        given = wider;
        own += sharing.level == PQBI_SHARES_SEND;
        statements += request->batch->count;
        bytes += request->batch->bytes;
        pqbi_request_assign(pool, request, connection, now);
        add_member(connection, request, sharing, now);
    }
    return given;
}

/* One batch by itself has nobody to share a transaction with. */
static void settle_sharing(pqbi_pool_send *send)
{
    size_t sharers = 0;

    for (size_t n = 0; n < send->count; n++)
        sharers += send->members[n].sharing.level == PQBI_SHARES_TRANSACTION;
    for (size_t n = 0; sharers == 1 && n < send->count; n++)
        pqbi_share_at_most(&send->members[n].sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_NO_COMPANY);
    send->has_shared = sharers > 1;
}

static void gather_batches(pqbi_connection *connection, pqbi_pool_request *first,
                           pqbi_sharing sharing, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    const bool has_queue = !pqbi_list_is_empty(&pool->queue);
    budget given = {0};

    /* A guard that cannot stay prepared costs more than a reset, so it needs company to repay it.
     */
    if (!has_queue && !send->route.prepares && sharing.level != PQBI_UNDER_RESET &&
        pqbi_needs_guard(pool, first->batch, now))
        sharing = (pqbi_sharing){PQBI_UNDER_RESET, PQBI_WHY_POOL_NO_COMPANY};
    else
        PQBI_POOL_COUNT(pool, ALONE) += sharing.level >= PQBI_ALONE;
    add_member(connection, first, sharing, now);
    given = budget_with(connection, given, first, sharing.level, now);
    if (has_queue && sharing.level < PQBI_ALONE && connection->session.may_set_limits)
        given = add_companions(connection, given, now);

    send->is_lone = send->count == 1;
    settle_sharing(send);
    send->limits = choose_limits(connection, given, now);
    PQBI_POOL_COUNT(pool, SENDS)++;
    PQBI_POOL_COUNT(pool, BATCHES) += (int64_t)send->count;
    for (size_t n = 0; n < send->count; n++)
        PQBI_POOL_COUNT(pool, STATEMENTS) += (int64_t)send->members[n].batch->count;
}

/* ---- Asking first ---- */

static pqbi_pool_record *form_to_ask_about(const pqbi_connection *connection,
                                           const pqbi_pool_request *request, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    const int64_t needed =
        (int64_t)ASKING_MS * PQBI_NS_PER_MS + ASKING_TRIPS * connection->quickest_send;

    if (request->sharing.level == PQBI_UNDER_RESET ||
        (request->stop_at != 0 && request->stop_at - now < needed))
        return NULL;
    /* Whoever sets this option has said that the questions will pay. */
    return pqbi_begin_asking(pool->records, request->batch, pool->connection_count,
                             pqb_option_value(connection->conn, PQB_OPT_MERGE_LEAST) > 0);
}

void pqbi_gather(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    pqbi_pool_request *const first = connection->first;
    const pqbi_sharing sharing = sharing_of(pool, first);

    *send = (pqbi_pool_send){
        .members = send->members, .route = pqbi_route_of(connection->conn), .started_at = now};
    if (sharing.level == PQBI_UNDER_RESET)
        send->asked = form_to_ask_about(connection, first, now);
    if (send->asked != NULL) {
        send->members[send->count++] = (pqbi_send_member){.request = first, .batch = first->batch};
        send->is_lone = true;
    } else {
        gather_batches(connection, first, sharing, now);
    }

    send->deadline = send->is_lone && first->stop_code == PQB_E_DEADLINE && first->stop_at != 0
                         ? first->stop_at
                         : PQBI_NO_DEADLINE;
    connection->state = PQBI_CONNECTION_SENDING;
    connection->first = NULL;
    pool->in_sends += send->count;
}

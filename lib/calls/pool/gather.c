/* Chooses what a send carries: an errand, or batches and how long their statements may take. */
#include "calls/pool/pool.h"

/* Where few of the queued batches can join, the search must not grow with the queue. */
enum { MOST_LOOKS = 2 * PQBI_MOST_MEMBERS, MOST_STATEMENTS = 1000, MOST_BYTES = 1024 * 1024 };

enum {
    /* A shorter limit would end quick statements on a busy server. */
    LEAST_LIMIT_MS = 10,
    /* What statements may take beyond a deadline. The rest of its 100 ms is for the commit. */
    OVERRUN_MS = 80,
    /* To give way costs a batch no more than this part of the time that it has left. */
    PARTS_OF_A_DEADLINE = 8,
    /* What the questions about a form may take, beyond their round trips. */
    ASKING_MS = 50,
    ASKING_TRIPS = 4,
    /* A connection that has been silent for longer is pinged, and has about so long to answer. */
    TRUSTED_FOR_NS = PQBI_NS_PER_SECOND,
    USUAL_PATIENCE_NS = 250 * PQBI_NS_PER_MS,
    LEAST_PATIENCE_NS = 20 * PQBI_NS_PER_MS
};

/* Batches with a transaction each fill this part of the time to give way, and so many trips. */
enum { PARTS_OF_A_LIMIT = 20, FILLED_TRIPS = 2 };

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
                          const pqbi_pool_request *request, int64_t now)
{
    const int64_t timeout_ms = connection->session.transaction_timeout_ms;
    const bool shares = pqbi_shares(request);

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
    pqbi_limits limits = {(usual_ms - 1) / 10 + 1, usual_ms};

    if (given.ends_at != 0) {
        const int64_t part_ms = (given.ends_at - now) / PQBI_NS_PER_MS / parts;
        const int64_t limit_ms = part_ms > LEAST_LIMIT_MS ? part_ms : LEAST_LIMIT_MS;
        limits.time_ms = limit_ms < usual_ms ? (int)limit_ms : usual_ms;
    }
    if (most_lock_ms > 0 && most_lock_ms < limits.lock_ms)
        limits.lock_ms = most_lock_ms;
    /* Neither limit reaches a worker, but the coordinator ends its statement in time. */
    if (most_lock_ms > 0 && most_lock_ms < limits.time_ms && connection->send.route.has_citus)
        limits.time_ms = most_lock_ms;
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

    if (connection->members[0]->sharing.level >= PQBI_ALONE ||
        (send->is_lone && present.time_ms <= 0))
        return (pqbi_limits){0};

    const pqbi_limits wanted = limits_for(connection, given, now);
    if (present.lock_ms == wanted.lock_ms && present.time_ms <= wanted.time_ms &&
        present.time_ms >= wanted.time_ms / 4)
        return present;
    return send->is_lone ? (pqbi_limits){0} : wanted;
}

/* ---- Members ---- */

static void add_member(pqbi_connection *connection, pqbi_pool_request *member, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;

    connection->members[send->count++] = member;
    if (member->sends++ == 0 && member->most.level != PQBI_UNDER_RESET)
        pqbi_count_uses(connection->pool, member, now);
    member->from = member->tenant.statements;
    member->to = member->batch->count;
    if (!send->has_resets)
        pqbi_rely_on_forms(connection, member, now);
    if (pqbi_shares(member) && connection->session.may_take_turns)
        send->turns |= member->turns;
    if (send->tenant.statements == 0 && member->tenant.statements > 0)
        send->tenant = member->tenant;
    PQBI_POOL_COUNT(connection->pool, BATCHES)++;
    PQBI_POOL_COUNT(connection->pool, STATEMENTS) += (int64_t)member->batch->count;
}

static bool will_soon_be_free(const pqbi_connection *connection)
{
    if (connection->state == PQBI_CONNECTION_CLOSED || connection->state == PQBI_CONNECTION_OPENING)
        return connection->pool->failures == 0;
    return connection->state == PQBI_CONNECTION_IDLE ||
           connection->state == PQBI_CONNECTION_RESERVED || connection->crowd != NULL;
}

/* The batches of a send run one after another, so each send takes only its part of the crowd. */
static size_t even_share(const pqbi_connection *connection, const pqbi_crowd *crowd)
{
    const pqb_pool *const pool = connection->pool;
    size_t sends = 1;

    for (size_t n = 0; n < pool->connection_count && sends < pqbi_sends_allowed(crowd); n++)
        sends += &pool->connections[n] != connection && will_soon_be_free(&pool->connections[n]);
    const size_t share = (crowd->size + sends - 1) / sends;
    return sends > 1 && share < PQBI_MOST_MEMBERS ? share : PQBI_MOST_MEMBERS;
}

/*
 * Batches with a transaction each save only a round trip by company, and one that waits behind slow
 * ones could have had another connection. Two still go together, which shows when that changes.
 */
static size_t most_unshared(const pqbi_connection *connection)
{
    const int64_t time_ns =
        PQBI_POOL_OPTION(connection->pool, GIVE_WAY_MS) * PQBI_NS_PER_MS / PARTS_OF_A_LIMIT +
        FILLED_TRIPS * connection->quickest_send;
    const int64_t batch_ns = connection->send.crowd->batch_ns;

    if (batch_ns * PQBI_MOST_MEMBERS <= time_ns)
        return PQBI_MOST_MEMBERS;
    return time_ns > 2 * batch_ns ? (size_t)(time_ns / batch_ns) : 2;
}

/* A send's guards run under one role, and a tenant must set all that another in it does. */
static bool fits_tenant(const pqbi_tenant *ours, const pqbi_tenant *its)
{
    return strcmp(ours->role, its->role) == 0 &&
           (ours->statements == 0 || its->statements == 0 || strcmp(ours->names, its->names) == 0);
}

/* Whether it could have company here at all. */
static bool is_sociable(const pqbi_connection *connection, const pqbi_pool_request *request)
{
    const pqbi_route *const route = &connection->send.route;

    if (request->sharing.level != PQBI_UNDER_RESET)
        return connection->session.may_set_limits &&
               request->sharing.level <=
                   (route->overlaps_batches ? PQBI_SHARES_SEND : PQBI_SHARES_TRANSACTION);
    return request->may_follow && request->stop_at == 0 && request->sends == 0 &&
           connection->session.reset_as_prelude.prelude_count > 0 && route->overlaps_batches &&
           !route->may_change_server && request->is_quick;
}

/*
 * Those that were undone take no newcomers along, who might undo them again. Those that fight over
 * rows take no others, who would only make the turn longer.
 */
static bool may_join(const pqbi_connection *connection, const pqbi_pool_request *request)
{
    const pqbi_pool_send *const send = &connection->send;
    const pqbi_pool_request *const first = connection->members[0];

    if (send->has_resets != (request->sharing.level == PQBI_UNDER_RESET) ||
        !is_sociable(connection, request))
        return false;
    return send->has_resets ||
           ((request->sends > 0 || first->sends == 1) &&
            (request->turns != 0) == (first->turns != 0) &&
            fits_tenant(&send->tenant, &request->tenant) &&
            (request->tenant.statements == 0 || connection->session.knows_set_config) &&
            send->guard_count + 2 * request->batch->forms.count <= PQBI_MOST_GUARDS);
}

static budget add_companions(pqbi_connection *connection, budget given, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const pqbi_pool_send *const send = &connection->send;
    const size_t most = even_share(connection, send->crowd);
    size_t unshared_left = most_unshared(connection) - !pqbi_shares(connection->members[0]);
    size_t statements = 0;
    size_t bytes = 0;
    size_t looks = 0;

    for (pqbi_list *place = pool->queue.next; place != &pool->queue && send->count < most &&
                                              looks++ < MOST_LOOKS &&
                                              statements < MOST_STATEMENTS && bytes < MOST_BYTES;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (request->is_away || request->most.level >= PQBI_ALONE)
            continue;
        pqbi_judge_request(pool, request);
        const budget wider = budget_with(connection, given, request, now);
        if ((!pqbi_shares(request) && unshared_left == 0) || !may_join(connection, request) ||
            !can_be_kept(wider, now))
            continue;
        unshared_left -= !pqbi_shares(request);
        given = wider;
        statements += request->batch->count;
        bytes += request->batch->bytes;
        pqbi_request_assign(pool, request, connection, now);
        add_member(connection, request, now);
    }
    return given;
}

/*
 * One batch has nobody to share a transaction with. It goes as if it had, where others might meet
 * it at a hot row, or where its role would cost the connection its prepared statements.
 */
static void settle_sharing(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const pqbi_crowd *const hot = &connection->pool->crowds[PQBI_CROWD_HOT];
    const bool may_be_one = connection->session.may_set_limits &&
                            ((send->turns != 0 && hot->size > pqbi_sends_allowed(hot)) ||
                             (send->tenant.role[0] != '\0' && send->route.prepares));
    size_t sharers = 0;

    for (size_t n = 0; n < send->count; n++)
        sharers += pqbi_shares(connection->members[n]);
    send->has_shared = sharers > (may_be_one ? 0 : 1);
    send->is_lone = send->count == 1 && !send->has_shared;
    for (size_t n = 0; !send->has_shared && n < send->count; n++)
        pqbi_share_at_most(&connection->members[n]->sharing, PQBI_SHARES_SEND,
                           PQBI_WHY_POOL_NO_COMPANY);
}

static void gather_batches(pqbi_connection *connection, pqbi_pool_request *first, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    const bool has_queue = !pqbi_list_is_empty(&pool->queue);
    const bool is_apart = first->sharing.level >= PQBI_ALONE;
    const bool seeks_company = has_queue && is_sociable(connection, first);

    /* A guard that cannot stay prepared costs more than a reset, so only company repays it. */
    if (!has_queue && !send->route.prepares && first->sharing.level != PQBI_UNDER_RESET &&
        pqbi_needs_guard(pool, first, now))
        first->sharing = (pqbi_sharing){PQBI_UNDER_RESET, PQBI_WHY_POOL_NO_COMPANY};
    send->has_resets = first->sharing.level == PQBI_UNDER_RESET;
    add_member(connection, first, now);

    budget given = budget_with(connection, (budget){0}, first, now);
    if (seeks_company)
        given = add_companions(connection, given, now);
    settle_sharing(connection);
    pqbi_consider_trial(connection);
    send->limits = choose_limits(connection, given, now);
    PQBI_POOL_COUNT(pool, ALONE) += is_apart && send->is_lone;
    PQBI_POOL_COUNT(pool, SENDS)++;
}

/* ---- Errands ---- */

/*
 * A link may have been dropped with no word to either end, and a write that was sent into it would
 * have an unknown outcome. To give up too early costs only a new connection, so the wait for a sign
 * of life is what one took, and a margin. Half of the earliest deadline is left for the rest.
 *
 * A borrower gets the session as the setup left it, with no reset still under way.
 */
static int64_t clearing_until(const pqbi_connection *connection, const pqbi_pool_request *first,
                              int64_t now)
{
    const pqbi_pool_session *const session = &connection->session;

    if (connection->send.pings) {
        const int64_t stop_at = pqbi_earlier(first->stop_at, connection->pool->next_stop);
        const int64_t margin = stop_at != 0 && (stop_at - now) / 2 < USUAL_PATIENCE_NS
                                   ? (stop_at - now) / 2
                                   : USUAL_PATIENCE_NS;
        return now + connection->opening_ns +
               (margin > LEAST_PATIENCE_NS ? margin : LEAST_PATIENCE_NS);
    }
    if (first->batch != NULL || (pqb_in_flight(connection->conn) == 0 &&
                                 !pqbi_has_limits(session->limits) && !session->has_drawn))
        return 0;
    return now + pqb_option_value(connection->conn, PQB_OPT_CANCEL_GRACE_MS) * PQBI_NS_PER_MS;
}

static pqbi_pool_record *form_to_ask_about(const pqbi_connection *connection,
                                           const pqbi_pool_request *request, int64_t now)
{
    const int64_t needed =
        (int64_t)ASKING_MS * PQBI_NS_PER_MS + ASKING_TRIPS * connection->quickest_send;

    if (request->sharing.level != PQBI_UNDER_RESET || request->most.level == PQBI_UNDER_RESET ||
        pqbi_has_come(request->stop_at, now + needed))
        return NULL;
    /* Whoever sets this option has said that the questions will pay. */
    return pqbi_begin_asking(connection->pool, request,
                             pqb_option_value(connection->conn, PQB_OPT_MERGE_LEAST) > 0, now);
}

bool pqbi_gather(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;
    pqbi_pool_request *const first = connection->members[0];

    /* Its time runs on, so that short deadlines cannot keep a dead link from being found. */
    if (send->is_left && pqb_in_flight(connection->conn) > 0) {
        send->count = 1;
        return true;
    }
    *send = (pqbi_pool_send){.crowd = first->crowd,
                             .route = pqbi_state_of(connection->conn).route,
                             .tenant = first->tenant,
                             .started_at = now,
                             .last_unshared_at = now,
                             .pings = now - connection->heard_at >= TRUSTED_FOR_NS};
    send->clears_until = clearing_until(connection, first, now);
    if (send->clears_until == 0 && first->batch == NULL)
        return false;
    /* Its set_config could be a user's function. */
    if (first->tenant.statements > 0 && !connection->session.knows_set_config)
        first->most = (pqbi_sharing){PQBI_UNDER_RESET, PQBI_WHY_POOL_NOT_HARMLESS};
    pqbi_judge_request(connection->pool, first);
    send->asked = send->clears_until == 0 ? form_to_ask_about(connection, first, now) : NULL;
    if (pqbi_is_errand(send)) {
        send->count = 1;
        send->is_lone = true;
    } else {
        gather_batches(connection, first, now);
    }

    send->deadline = send->is_lone && first->stop_code == PQB_E_DEADLINE && first->stop_at != 0
                         ? first->stop_at
                         : PQBI_NO_DEADLINE;
    send->gathered = send->count;
    return true;
}

/*
 * Opens a berth's connection and sets it up, a step at a time. Its driver may leave between any two
 * steps, and another caller then goes on.
 */
#include "base/codec/number.h"
#include "base/os/random.h"
#include "base/os/wait.h"
#include "calls/pool/pool.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_PAUSE_MS = 10, MOST_DOUBLINGS = 7 };

static const char limits_sql[] =
    "SELECT setting, source OPERATOR(pg_catalog.=) 'session' FROM pg_catalog.pg_settings"
    " WHERE name OPERATOR(pg_catalog.=)"
    " ANY ('{deadlock_timeout,lock_timeout,statement_timeout}') ORDER BY name";

typedef enum { GOES_ON, IS_OPEN, HAS_FAILED } progress;

typedef struct attempt {
    pqbi_berth *berth;
    char problem[PQBI_POOL_MESSAGE_SIZE];
} attempt;

static progress fail(attempt *opening, const char *what, const char *why)
{
    size_t length = strlen(why);

    while (length > 0 && why[length - 1] == '\n')
        length--;
    length = length < sizeof opening->problem ? length : sizeof opening->problem;
    (void)snprintf(opening->problem, sizeof opening->problem, "%s%.*s", what, (int)length, why);
    pqbi_berth_disconnect(opening->berth);
    pqbi_hosts_reset(&opening->berth->hosts);
    return HAS_FAILED;
}

/* Nobody may have looked for a long time, so the timeout counts from the last sign of life. */
static progress go_on(pqbi_berth *berth)
{
    berth->give_up_at = pqbi_now_ns() + (int64_t)pqbi_hosts_timeout_ms(berth->pg) * PQBI_NS_PER_MS;
    return GOES_ON;
}

static progress start(attempt *opening)
{
    pqbi_berth *const berth = opening->berth;

    berth->pg = pqbi_hosts_connect(&berth->hosts, berth->pool->conninfo);
    if (berth->pg == NULL)
        return fail(opening, "", pqb_strerror(PQB_E_MEMORY));
    if (PQstatus(berth->pg) == CONNECTION_BAD)
        return fail(opening, "", PQerrorMessage(berth->pg));
    berth->wanted_events = POLLOUT;
    return go_on(berth);
}

static progress time_out(attempt *opening)
{
    pqbi_berth *const berth = opening->berth;

    if (!pqbi_hosts_turn(&berth->hosts, berth->pg))
        return fail(opening, "", "the server did not answer within connect_timeout");
    pqbi_berth_disconnect(berth);
    return start(opening);
}

static pqbi_own_limit read_limit(const pqb_batch *setup, size_t row)
{
    const size_t last = setup->count - 1;
    pqbi_own_limit limit = {0, false};
    const char *text = "";
    int64_t ms = 0;

    (void)pqb_get_text(setup, last, row, 0, &text, NULL);
    (void)pqbi_read_int(text, &ms);
    (void)pqb_get_bool(setup, last, row, 1, &limit.was_set);
    limit.ms = ms > 0 && ms <= INT_MAX ? (int)ms : 0;
    return limit;
}

static progress check_setup(attempt *opening)
{
    pqbi_berth *const berth = opening->berth;

    if (pqb_in_flight(berth->conn) > 0)
        return GOES_ON;
    if (pqb_wait(berth->conn, &berth->own) != PQB_OK)
        return fail(opening, "the setup failed: ", pqb_error_message(&berth->own));
    if (!pqb_is_clean(berth->conn))
        return fail(opening, "the setup failed: ", "it left a transaction open");

    berth->deadlock_timeout_ms = read_limit(&berth->own, 0).ms;
    berth->lock_limit = read_limit(&berth->own, 1);
    berth->time_limit = read_limit(&berth->own, 2);
    /* The hook may have set one. */
    pqb_batch_set_deadline(&berth->own, 0);
    if (berth->pool->trace != NULL)
        pqb_on_trace(berth->conn, pqbi_forward_trace, berth);
    pqbi_hosts_reset(&berth->hosts);
    return IS_OPEN;
}

static progress start_setup(attempt *opening)
{
    pqbi_berth *const berth = opening->berth;
    const pqb_pool *const pool = berth->pool;

    if (berth->send.passengers == NULL)
        berth->send.passengers = calloc(PQBI_MOST_ABOARD, sizeof *berth->send.passengers);
    berth->conn = pqb_attach(berth->pg);
    if (berth->conn == NULL || berth->send.passengers == NULL)
        return fail(opening, "", pqb_strerror(PQB_E_MEMORY));
    berth->own.has_owner = false;
    pqb_batch_clear(&berth->own);
    if (pool->setup != NULL &&
        pool->setup(pool->setup_data, berth->pg, berth->conn, &berth->own) != 0)
        return fail(opening, "the setup failed: ", "its hook returned an error");
    pqb_add(&berth->own, limits_sql);
    pqb_seal(berth->conn, &berth->own);
    go_on(berth);
    return check_setup(opening);
}

static progress poll_connection(attempt *opening)
{
    pqbi_berth *const berth = opening->berth;
    const PostgresPollingStatusType status = PQconnectPoll(berth->pg);

    if (status == PGRES_POLLING_OK)
        return start_setup(opening);
    if (status == PGRES_POLLING_FAILED)
        return fail(opening, "", PQerrorMessage(berth->pg));
    berth->wanted_events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return go_on(berth);
}

static progress advance(attempt *opening, int timeout_ms, bool may_block)
{
    pqbi_berth *const berth = opening->berth;

    if (berth->pg == NULL)
        return start(opening);
    if (berth->conn != NULL) {
        if (timeout_ms != 0)
            pqbi_await_or_wake(berth->conn, &berth->wake, timeout_ms);
        else
            pqb_process(berth->conn);
        if (pqb_in_flight(berth->conn) == 0)
            return check_setup(opening);
    } else if (berth->is_ready || pqbi_wake_wait(&berth->wake, PQsocket(berth->pg),
                                                 berth->wanted_events, timeout_ms)) {
        berth->is_ready = !may_block;
        return may_block ? poll_connection(opening) : GOES_ON;
    }
    return !may_block || pqbi_now_ns() < berth->give_up_at ? GOES_ON : time_out(opening);
}

/*
 * Looking up a name and the setup hook cannot be interrupted, so meanwhile no connection may be
 * left to that thread. It therefore waits in one step, and acts in the next.
 */
static bool is_time_to_act(const pqbi_berth *berth)
{
    return berth->pg == NULL || berth->is_ready || pqbi_now_ns() >= berth->give_up_at;
}

int pqbi_open_timeout_ms(const pqbi_berth *berth)
{
    return berth->pg != NULL ? pqbi_timeout_or(pqb_timeout_ms(berth->conn), berth->give_up_at) : 0;
}

static void note_success(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;

    atomic_store(&pool->encoding, PQclientEncoding(berth->pg));
    atomic_store(&pool->standard_strings,
                 pqbi_link_has_standard_strings(&berth->conn->pipeline.link));
    pool->failures = 0;
    pool->message[0] = '\0';
    PQBI_POOL_COUNT(pool, CONNECTIONS)++;
    PQBI_POOL_COUNT(pool, RECONNECTS) += berth->was_open;
    berth->was_open = true;
    berth->quickest_send = 0;
    berth->limit_lasts = 0;
    pqbi_berth_release(berth, now);
}

/* Work with a deadline has said for itself how long it will wait. */
static void fail_the_hopeless(pqb_pool *pool, int64_t now)
{
    const int64_t long_ago = now - PQBI_POOL_OPTION(pool, CONNECT_WAIT_MS) * PQBI_NS_PER_MS;

    if (PQBI_POOL_COUNT(pool, CONNECTIONS) > 0 ||
        (pool->last_open_at != 0 && pool->last_open_at > long_ago))
        return;
    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_ticket *const ticket = pqbi_ticket_at(place);
        place = place->next;
        if (ticket->stop_at == 0 && ticket->queued_at <= long_ago)
            pqbi_ticket_fail(pool, ticket, PQB_E_CONNECTION);
    }
}

/* The pause is drawn from its upper half, so that many clients do not come back in step. */
static void note_failure(const attempt *opening, int64_t now)
{
    pqb_pool *const pool = opening->berth->pool;
    const uint64_t pause = ((uint64_t)FIRST_PAUSE_MS * PQBI_NS_PER_MS)
                           << (pool->failures > 0 ? pool->failures - 1 : 0);

    /* Attempts that began together count as one. */
    if (pool->failures == 0 || pool->retry_at <= now) {
        pool->failures += pool->failures <= MOST_DOUBLINGS;
        pool->retry_at = now + (int64_t)(pause / 2 + pqbi_random() % (pause / 2));
    }
    memcpy(pool->message, opening->problem, sizeof pool->message);
    PQBI_POOL_COUNT(pool, FAILED_CONNECTS)++;
    opening->berth->state = PQBI_BERTH_CLOSED;
    opening->berth->driver = NULL;
    fail_the_hopeless(pool, now);
}

void pqbi_open_advance(pqbi_berth *berth, int timeout_ms)
{
    pqb_pool *const pool = berth->pool;
    pqbi_ticket *const driver = berth->driver;
    const bool may_block = !driver->has_thread || is_time_to_act(berth);
    const int own_timeout_ms = pqbi_open_timeout_ms(berth);
    attempt opening = {.berth = berth};

    pqbi_wake_take(&berth->wake);
    driver->watching = berth;
    driver->is_away = may_block;
    pqbi_pool_unlock(pool);
    const progress made = advance(
        &opening, timeout_ms < 0 || own_timeout_ms < timeout_ms ? own_timeout_ms : timeout_ms,
        may_block);
    pqbi_lock_take(&pool->lock);
    driver->watching = NULL;
    driver->is_away = false;

    if (made == GOES_ON)
        return;
    driver->chore = NULL;
    if (made == IS_OPEN)
        note_success(berth, pqbi_now_ns());
    else
        note_failure(&opening, pqbi_now_ns());
}

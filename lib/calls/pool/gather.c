/* Chooses the batches that leave together, and how long each of their statements may take. */
#include "calls/pool/pool.h"

/* Where few of the queued batches can join, the search must not grow with the queue. */
enum { MOST_LOOKS = 2 * PQBI_MOST_ABOARD, MOST_STATEMENTS = 1000, MOST_BYTES = 1024 * 1024 };

/* A batch that a lost connection never began to run may have another, but not for ever. */
enum { MOST_SENDS = 8 };

/* Counted in lone sends. Lifting a limit costs a round trip, and the need for it tends to return.
 */
enum { SENDS_TO_KEEP_A_LIMIT = 256, SENDS_TO_KEEP_A_LINES_LIMIT = 4 };

/* A line changes the session's settings, which a pooler could hand to another client. */
static bool can_line(const pqbi_berth *berth)
{
    const pqbi_pipeline *const pipeline = &berth->conn->pipeline;
    return pqbi_route_may_pass_idle_sync(pipeline->planner.session, &pipeline->settings);
}

static void board(pqbi_pool_send *send, pqbi_ticket *ticket)
{
    send->passengers[send->count++] =
        (pqbi_passenger){.ticket = ticket,
                         .batch = ticket->batch,
                         .manner = ticket->manner,
                         .sequence = ticket->sequence,
                         .flags = ticket->flags,
                         .deadline_ms = ticket->deadline_ms,
                         .is_last_try = ++ticket->sends >= MOST_SENDS};
}

/* Those in a line run one after another, each with its own commit. So other berths get their part.
 */
static size_t longest_line(const pqbi_berth *berth, int64_t now)
{
    const pqb_pool *const pool = berth->pool;
    const size_t batches = (size_t)PQBI_POOL_COUNT(pool, QUEUED) + pool->aboard + 1;
    const size_t berths = 1 + pqbi_other_lively_berths(berth, now, batches);

    return (batches + berths - 1) / berths;
}

static void board_companions(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_pool_send *const send = &berth->send;
    const size_t most_in_line = can_line(berth) ? longest_line(berth, now) : 0;
    size_t in_line = berth->lead->manner == PQBI_IN_LINE;
    size_t statements = 0;
    size_t bytes = 0;
    size_t looks = 0;

    for (pqbi_list *place = pool->queue.next;
         in_line <= most_in_line && place != &pool->queue && send->count < pool->most_aboard &&
         looks++ < MOST_LOOKS && statements < MOST_STATEMENTS && bytes < MOST_BYTES;) {
        pqbi_ticket *const ticket = pqbi_ticket_at(place);
        place = place->next;
        if (ticket->is_away || ticket->manner == PQBI_ALONE ||
            (ticket->manner == PQBI_IN_LINE && in_line == most_in_line))
            continue;
        in_line += ticket->manner == PQBI_IN_LINE;
        statements += ticket->batch->count;
        bytes += ticket->batch->bytes;
        pqbi_ticket_seat(pool, ticket, berth, now);
        board(send, ticket);
    }
}

static bool may_wait_for_ever(const pqbi_berth *berth)
{
    return berth->state == PQBI_BERTH_LENT ||
           (berth->state == PQBI_BERTH_SENDING && berth->send.limits.lock_ms == 0);
}

static bool all_others_may_wait_for_ever(const pqbi_berth *berth)
{
    const pqb_pool *const pool = berth->pool;

    for (size_t n = 0; n < pool->berth_count; n++)
        if (&pool->berths[n] != berth && !may_wait_for_ever(&pool->berths[n]))
            return false;
    return true;
}

/*
 * If every connection waited for a lock, the caller who holds that lock could get none to go on
 * with. So on the last one even a lone batch gives way to a lock, unless a timeout of the user's
 * will end its wait.
 */
static bool is_last_to_move(const pqbi_berth *berth, int64_t now)
{
    return berth->pool->berth_count > 1 && berth->lock_limit.ms == 0 && berth->time_limit.ms == 0 &&
           (all_others_may_wait_for_ever(berth) || pqbi_other_lively_berths(berth, now, 1) == 0) &&
           can_line(berth);
}

/* The send's limits stay in the session for so many lone sends, or until they are in the way. */
static void keep_limits(pqbi_berth *berth, unsigned sends)
{
    pqbi_pool_send *const send = &berth->send;

    send->sets_limits = berth->limit_lasts == 0 || berth->limits.lock_ms != send->limits.lock_ms ||
                        berth->limits.time_ms != send->limits.time_ms;
    berth->limits = send->limits;
    berth->limit_lasts = sends;
}

static unsigned sends_to_keep_lone_limit(const pqbi_berth *berth, int64_t now)
{
    const pqbi_ticket *const lead = berth->lead;

    if (!lead->can_give_way)
        return 0;
    if (is_last_to_move(berth, now))
        return SENDS_TO_KEEP_A_LIMIT;
    return berth->limit_lasts > 0 && !lead->has_given_way ? berth->limit_lasts - 1 : 0;
}

static void choose_lone_limit(pqbi_berth *berth, int64_t now)
{
    pqbi_pool_send *const send = &berth->send;
    const unsigned sends = sends_to_keep_lone_limit(berth, now);

    send->passengers[0].manner = sends > 0 ? PQBI_IN_LINE : PQBI_ALONE;
    if (sends > 0) {
        send->limits.lock_ms = pqbi_lock_wait_ms(berth->pool);
        keep_limits(berth, sends);
    } else {
        send->lifts_limits = berth->limit_lasts > 0;
        berth->limit_lasts = 0;
    }
}

/* No cancel is sent for a batch in company. Its statements end in time for its deadline instead. */
static void set_time_limit(const pqb_pool *pool, pqbi_pool_send *send)
{
    int64_t first_stop = 0;

    for (size_t n = 0; n < send->count; n++)
        first_stop = pqbi_earlier(first_stop, send->passengers[n].ticket->stop_at);
    const int usual = (int)PQBI_POOL_OPTION(pool, GIVE_WAY_MS);
    const int hurried = pqbi_timeout_or(usual, first_stop);
    send->limits.time_ms = hurried > 2 * send->limits.lock_ms ? hurried : 2 * send->limits.lock_ms;
    send->is_hurried = send->limits.time_ms < usual;
}

/* A convoy holds several callers' locks, and must let go before another is taken for deadlocked. */
static int lock_limit_in_company(const pqbi_berth *berth)
{
    const int usual = pqbi_lock_wait_ms(berth->pool);
    const int most = berth->deadlock_timeout_ms / 2;

    return berth->send.has_convoy && most > 0 && most < usual ? most : usual;
}

static void choose_manners(pqbi_berth *berth, int64_t now)
{
    pqbi_pool_send *const send = &berth->send;
    size_t riders = 0;

    send->is_lone = send->count == 1;
    if (send->is_lone) {
        send->is_held = berth->lead->has_given_way;
        send->forgets_sequences = berth->lead->reads_sequences;
        choose_lone_limit(berth, now);
        return;
    }

    for (size_t n = 0; n < send->count; n++)
        riders += send->passengers[n].manner == PQBI_IN_CONVOY;
    for (size_t n = 0; riders == 1 && n < send->count; n++)
        send->passengers[n].manner = PQBI_IN_LINE;
    send->has_convoy = riders > 1;
    send->limits.lock_ms = lock_limit_in_company(berth);
    set_time_limit(berth->pool, send);
    if (riders < send->count)
        keep_limits(berth, SENDS_TO_KEEP_A_LINES_LIMIT);
}

void pqbi_gather(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_pool_send *const send = &berth->send;

    *send = (pqbi_pool_send){.passengers = send->passengers, .started_at = now};
    board(send, berth->lead);
    if (berth->lead->manner != PQBI_ALONE && !pqbi_list_is_empty(&pool->queue))
        board_companions(berth, now);
    choose_manners(berth, now);

    berth->state = PQBI_BERTH_SENDING;
    berth->lead = NULL;
    send->first_count = send->count;
    pool->aboard += send->count;
    PQBI_POOL_COUNT(pool, SENDS)++;
    PQBI_POOL_COUNT(pool, BATCHES) += (int64_t)send->count;
    for (size_t n = 0; n < send->count; n++)
        PQBI_POOL_COUNT(pool, STATEMENTS) += (int64_t)send->passengers[n].batch->count;
}

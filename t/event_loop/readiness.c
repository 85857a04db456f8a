/* The caller's own event loop, level- and edge-triggered. */
#include "support.h"
#include "system.h"

#include <string.h>

#ifdef __linux__
#include <sys/epoll.h>
#include <unistd.h>
#endif

SCENARIO(loop_returns_batches_in_order_with_their_pointers)
{
    test_session s = open_with_ids(0);
    int tags[20];

    CHECK_INT(pqb_socket(s.conn), PQsocket(s.pg));
    CHECK(pqb_batch_data(s.batch) == NULL);
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        pqb_batch *batch = new_insert(0, i % 5 ? (int64_t)i : -1);

        pqb_batch_set_data(batch, &tags[i]);
        CHECK_OK(pqb_seal(s.conn, batch));
    }
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        pqb_batch *done = await_done(s.conn);

        CHECK_OUTCOMES(done, i % 5 ? "C" : "F");
        pqb_batch_clear(done);
        CHECK(pqb_batch_data(done) == &tags[i]);
        pqb_batch_free(done);
    }
    CHECK(pqb_next_done(s.conn) == NULL);
    CHECK_SEEN(ROW_COUNT, "16");
    test_close(&s);
}

SCENARIO(loop_sleeps_when_there_is_nothing_to_do)
{
    test_session s = test_open(0);

    CHECK_INT(pqb_events(s.conn), 0);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    close_gate();
    pqb_add(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    CHECK_OK(pqb_process(s.conn));
    CHECK_INT(pqb_events(s.conn), POLLIN);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);

    open_gate();
    CHECK_OK(pqb_drain(s.conn));
    CHECK_INT(pqb_timeout_ms(s.conn), 0);
    CHECK(pqb_next_done(s.conn) == s.batch);
    CHECK_INT(pqb_events(s.conn), 0);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    test_close(&s);
}

/* Registers once and never again. A lost edge ends in the watchdog. */
static void run_edge_triggered(const test_session *s, int pause_ms)
{
#ifdef __linux__
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
    const int epoll = epoll_create1(0);

    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, pqb_socket(s->conn), &event) == 0);
    CHECK_OK(pqb_seal(s->conn, s->batch));
    while (!pqb_next_done(s->conn)) {
        /* The pause lets replies pile up behind a single edge. */
        if (pause_ms > 0 && pqb_timeout_ms(s->conn) != 0)
            test_sleep_ms(pause_ms);
        CHECK(epoll_wait(epoll, &event, 1, pqb_timeout_ms(s->conn)) >= 0);
        CHECK_OK(pqb_process(s->conn));
    }
    close(epoll);
    CHECK_STR(pqb_error_message(s->batch), "");
#else
    (void)s, (void)pause_ms;
    test_skip("it needs Linux's epoll");
#endif
}

SCENARIO(loop_edge_triggered_reads_replies_of_any_size)
{
    static const int sizes[] = {1, 8100, 8192, 16300, 16384, 32768, 65536, 100000, 1 << 20};
    test_session s = test_open(0);

    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const char *text = NULL;
        size_t length = 0;

        test_context("case %zu", i);
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "SELECT repeat('x', $1)", pqb_int(sizes[i / 2]));
        run_edge_triggered(&s, i % 2 ? 5 : 0);
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 0, &text, &length));
        CHECK_INT(length, sizes[i / 2]);
    }
    test_close(&s);
}

SCENARIO(loop_edge_triggered_with_both_directions_full)
{
    test_session s = test_open(0);
    const char *text = text_of_size(100000);

    for (int i = 0; i < 200; i++)
        pqb_add(s.batch, "SELECT $1::text", pqb_lend(pqb_text(text)));
    run_edge_triggered(&s, 1);
    CHECK_STR(PQgetvalue(pqb_result(s.batch, 199), 0, 0), text);
    test_close(&s);
}

static int count_copied(void *data, const void *bytes, size_t length)
{
    (void)bytes;
    *(size_t *)data += length;
    return 0;
}

SCENARIO(loop_edge_triggered_through_every_kind_of_step)
{
    test_session s = open_with_ids(PQB_MERGE | PQB_SERIALIZABLE);
    size_t copied = 0;

    observe("CREATE TABLE wide (body text)");
    for (int id = 0; id < 3000; id++)
        add_id(s.batch, id);
    pqb_expect(s.batch, 1, 1);
    pqb_add_copy_in(s.batch, "COPY wide FROM STDIN", text_of_size(5000000), 5000000);
    pqb_add_copy_out(s.batch, "COPY wide TO STDOUT", count_copied, &copied);
    run_edge_triggered(&s, 1);
    CHECK_INT(copied, 5000001);
    CHECK_SEEN(ROW_COUNT, "3000");
    test_close(&s);
}

/* The callbacks are slower than the server, so the socket never makes the library stop. */
enum { FLOOD_ROWS = 400 };
#define FLOOD "SELECT repeat('x', 100000) FROM generate_series(1, 400)"

static void take_slowly(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch, (void)i;
    *(size_t *)data += (size_t)PQntuples(rows);
    test_sleep_ms(1);
}

static int sink_slowly(void *data, const void *bytes, size_t length)
{
    (void)bytes, (void)length;
    ++*(size_t *)data;
    test_sleep_ms(1);
    return 0;
}

static void check_takes_turns(const test_session *busy, const size_t *rows)
{
    test_session quiet = test_open(0);
    int served = 0;

    pqb_add(quiet.batch, "SELECT 1");
    CHECK_OK(pqb_seal(busy->conn, busy->batch));
    CHECK_OK(pqb_seal(quiet.conn, quiet.batch));
    while (!pqb_next_done(busy->conn)) {
        const size_t before = *rows;

        turn(busy->conn, -1);
        CHECK_RANGE(*rows - before, 0, FLOOD_ROWS / 2);
        turn(quiet.conn, 0);
        if (pqb_next_done(quiet.conn)) {
            served += *rows > 0 && *rows < FLOOD_ROWS;
            CHECK_OK(pqb_seal(quiet.conn, quiet.batch));
        }
    }
    CHECK_INT(*rows, FLOOD_ROWS);
    CHECK(served > 0);
    test_close(&quiet);
}

SCENARIO(loop_shares_time_during_a_flood_of_rows)
{
    test_session s = test_open(0);
    size_t rows = 0;

    pqb_add(s.batch, FLOOD);
    pqb_on_rows(s.batch, take_slowly, &rows);
    check_takes_turns(&s, &rows);
    test_close(&s);
}

SCENARIO(loop_shares_time_during_a_flood_of_copy_data)
{
    test_session s = test_open(0);
    size_t rows = 0;

    pqb_add_copy_out(s.batch, "COPY (" FLOOD ") TO STDOUT", sink_slowly, &rows);
    check_takes_turns(&s, &rows);
    test_close(&s);
}

static int64_t trickle_forever(void *data, void *buffer, size_t capacity)
{
    (void)data;
    memset(buffer, 'x', capacity);
    ((char *)buffer)[capacity - 1] = '\n';
    test_sleep_ms(1);
    return (int64_t)capacity;
}

SCENARIO(loop_regains_control_from_an_endless_source)
{
    test_session s = test_open(0);

    observe("CREATE TABLE wide (body text)");
    pqb_add_copy_source(s.batch, "COPY wide FROM STDIN", trickle_forever, NULL);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    turn_for(s.conn, 50);
    pqb_cancel(s.conn);
    CHECK_INT(pqb_status(await_done(s.conn)), PQB_E_CANCELLED);
    CHECK_SEEN("SELECT count(*) FROM wide", "0");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(loop_keeps_a_notification_from_the_middle_of_a_batch)
{
    test_session s = test_open(PQB_INDEPENDENT);

    test_query(s.pg, "LISTEN news");
    close_gate();
    pqb_add(s.batch, WAIT_AT_GATE);
    pqb_add(s.batch, "SELECT 2");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    observe("NOTIFY news, 'hello'");
    open_gate();
    CHECK_OK(pqb_status(await_done(s.conn)));

    PGnotify *notification = PQnotifies(s.pg);
    CHECK(notification != NULL);
    CHECK_STR(notification->extra, "hello");
    PQfreemem(notification);
    CHECK(PQnotifies(s.pg) == NULL);
    test_close(&s);
}

typedef struct {
    pqb_conn *conn;
    const char *heard;
    int count;
    int pid;
} listener;

static void hear(void *data, const char *channel, const char *payload, int pid)
{
    listener *const l = data;

    if (l->count++ < 10)
        l->heard = test_format("%s%s:%.9s ", l->heard, channel, payload);
    l->pid = pid;
    CHECK_INT(pqb_process(l->conn), PQB_E_USAGE);
    CHECK_INT(pqb_on_notify(l->conn, NULL, NULL), PQB_E_USAGE);
}

static void start_listening(listener *l, pqb_conn *conn)
{
    pqb_batch *const batch = pqb_batch_new(0);

    *l = (listener){.conn = conn, .heard = ""};
    CHECK_OK(pqb_on_notify(conn, hear, l));
    pqb_add(batch, "LISTEN news");
    CHECK_RUN(conn, batch, PQB_OK);
    pqb_batch_free(batch);
}

SCENARIO(notifications_come_while_batches_run)
{
    test_session s = test_open(0);
    listener l;

    start_listening(&l, s.conn);
    FILL(s.batch, "NOTIFY news, 'own'");
    pqb_add_copy_out(s.batch, "COPY (SELECT 1) TO STDOUT", count_copied, &(size_t){0});
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(l.heard, "news:own ");
    CHECK_INT(l.pid, PQbackendPID(s.pg));

    /* It does not wait for a later batch to finish. */
    pqb_batch *const stuck = pqb_batch_new(0);
    close_gate();
    FILL(s.batch, "NOTIFY news, 'early'");
    FILL(stuck, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_seal(s.conn, stuck));
    while (l.count < 2)
        turn(s.conn, -1);
    CHECK_INT(pqb_status(stuck), PQB_E_PENDING);
    open_gate();
    CHECK_OK(pqb_wait(s.conn, stuck));
    CHECK_STR(l.heard, "news:own news:early ");
    pqb_batch_free(stuck);
    test_close(&s);
}

SCENARIO(notifications_come_to_an_idle_loop)
{
    test_session s = test_open(0);
    listener l;

    start_listening(&l, s.conn);
    observe("NOTIFY news, 'a'; NOTIFY other; NOTIFY news");
    while (l.count < 2)
        turn_loop(s.conn);
    CHECK_STR(l.heard, "news:a news: ");
    CHECK_INT(l.pid, PQbackendPID(test_observer()));
    CHECK_INT(pqb_events(s.conn), POLLIN);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    CHECK(pqb_is_clean(s.conn));

    /* libpq reads this one, so the socket will not announce it. */
    CHECK(PQsendQuery(s.pg, "NOTIFY news, 'direct'"));
    CHECK_INT(pqb_events(s.conn), 0);
    for (PGresult *result; (result = PQgetResult(s.pg)) != NULL;)
        PQclear(result);
    CHECK_INT(pqb_timeout_ms(s.conn), 0);
    CHECK_OK(pqb_process(s.conn));
    CHECK_STR(l.heard, "news:a news: news:direct ");

    CHECK_OK(pqb_on_notify(s.conn, NULL, NULL));
    CHECK_INT(pqb_events(s.conn), 0);
    test_query(s.pg, "NOTIFY news, 'kept'");
    CHECK_OK(pqb_process(s.conn));
    CHECK_INT(l.count, 3);
    CHECK_OK(pqb_on_notify(s.conn, hear, &l));
    turn_loop(s.conn);
    CHECK_INT(l.count, 4);
    test_close(&s);
}

SCENARIO(a_listener_learns_of_its_loss_and_can_start_again)
{
    test_session s = test_open(0);
    const char *notices = NULL;
    listener l;

    collect_notices(s.pg, &notices);
    start_listening(&l, s.conn);
    observe(test_format("SELECT pg_terminate_backend(%d)", PQbackendPID(s.pg)));
    while (*pqb_conn_error_message(s.conn) == '\0')
        turn(s.conn, -1);
    CHECK_INT(pqb_process(s.conn), PQB_E_CONNECTION);
    CHECK_INT(pqb_events(s.conn), 0);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);

    PQreset(s.pg);
    FILL(s.batch, "LISTEN news", "NOTIFY news, 'again'");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(l.heard, "news:again ");
    test_close(&s);
}

SCENARIO(loop_edge_triggered_hears_a_flood_of_notifications)
{
#ifdef __linux__
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    const int epoll = epoll_create1(0);
    test_session s = test_open(0);
    listener l;

    start_listening(&l, s.conn);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, pqb_socket(s.conn), &event) == 0);
    observe("SELECT count(pg_notify('news', rpad(g::text, 3000))) FROM generate_series(1, 1000) g");
    test_sleep_ms(20);
    while (l.count < 1000) {
        CHECK(epoll_wait(epoll, &event, 1, pqb_timeout_ms(s.conn)) >= 0);
        CHECK_OK(pqb_process(s.conn));
    }
    close(epoll);
    test_close(&s);
#else
    test_skip("it needs Linux's epoll");
#endif
}

static int hear_in_setup(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)pg, (void)batch;
    return pqb_on_notify(conn, hear, data) == PQB_OK ? 0 : -1;
}

SCENARIO(notifications_stay_with_their_borrower)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *const batch = pqb_batch_new(0);
    listener l = {0};

    CHECK_OK(pqb_pool_on_setup(pool, hear_in_setup, &l));
    FILL(batch, "LISTEN news", "NOTIFY news, 'mine'");
    for (int loan = 0; loan < 4; loan++) {
        pqb_conn *conn = NULL;
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
        CHECK_INT(pqb_events(conn), 0);
        l.count = 0;
        if (loan % 2 == 1)
            start_listening(&l, conn);
        CHECK_RUN(conn, batch, PQB_OK);
        CHECK_INT(l.count, loan % 2);
        CHECK_OK(pqb_pool_give_back(pool, conn));
    }
    pqb_batch_free(batch);
    pqb_pool_free(pool);
}

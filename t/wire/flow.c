/* Large amounts in both directions never deadlock. The watchdog is the check for that. */
#include "spy.h"
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

SCENARIO(a_large_reply_meets_a_large_value)
{
    test_session s = test_open(0);
    pqb_add(s.batch, "SELECT repeat('r', 1000) FROM generate_series(1, 50000)");
    pqb_add(s.batch, "SELECT length($1)", pqb_lend(pqb_text(repeated('v', 50 * MEGABYTE))));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_row_count(s.batch, 0), 50000);
    CHECK_STR(first_value(s.batch, 1), "52428800");
    test_close(&s);
}

/* While it waits on one huge value, the library lets the socket itself block for moments. */
static void add_huge_value(pqb_batch *batch)
{
    const size_t size = 64 * MEGABYTE;
    char *value = test_alloc(size);
    value[size - 1] = 7;
    pqb_add(batch, "SELECT get_byte($1, length($1) - 1)", pqb_lend(pqb_bytes(value, size)));
}

static void check_socket_is_as_libpq_made_it(const PGconn *pg)
{
    static const int limits[] = {SO_SNDTIMEO, SO_RCVTIMEO};
    CHECK(fcntl(PQsocket(pg), F_GETFL) & O_NONBLOCK);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct timeval limit;
        socklen_t length = sizeof limit;
        CHECK_INT(getsockopt(PQsocket(pg), SOL_SOCKET, limits[i], &limit, &length), 0);
        CHECK(!timerisset(&limit));
    }
}

SCENARIO(one_huge_value)
{
    test_session s = test_open(0);
    add_huge_value(s.batch);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 0), "7");
    check_socket_is_as_libpq_made_it(s.pg);
    test_close(&s);
}

static pqb_conn *to_cancel;

static void cancel_on_alarm(int number)
{
    (void)number;
    pqb_cancel(to_cancel);
}

SCENARIO(a_huge_value_behind_a_lock_can_be_stopped)
{
    const struct sigaction action = {.sa_handler = cancel_on_alarm, .sa_flags = SA_RESTART};
    const struct itimerval soon = {.it_value.tv_usec = 150000};
    test_session s = open_with_table(0);
    close_gate();
    FILL(s.batch, "INSERT INTO t VALUES (1)", WAIT_AT_GATE);
    add_huge_value(s.batch);

    to_cancel = s.conn;
    CHECK_OK(pqb_seal(s.conn, s.batch));
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    CHECK_INT(sigaction(SIGALRM, &action, NULL), 0);
    CHECK_INT(setitimer(ITIMER_REAL, &soon, NULL), 0);
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_CANCELLED);
    CHECK(pqb_nothing_kept(s.batch));

    CHECK_OK(pqb_batch_set_deadline(s.batch, 150));
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK(pqb_nothing_kept(s.batch));
    CHECK_SEEN(KEYS_IN_T, "");
    check_socket_is_as_libpq_made_it(s.pg);
    check_usable(s.conn);
    test_close(&s);
}

static void ignore_alarm(int number)
{
    (void)number;
}

/* libpq repeats a call that a signal has interrupted, and the socket's timeout then starts anew. */
SCENARIO(a_huge_value_under_frequent_signals)
{
    const struct itimerval often = {.it_interval.tv_usec = 500, .it_value.tv_usec = 500};
    sigset_t blocked;
    test_session s = test_open(0);
    FILL(s.batch, "SELECT pg_sleep(0.1)", "SELECT repeat('r', 999) FROM generate_series(1, 20000)");
    add_huge_value(s.batch);

    test_watchdog(20);
    CHECK_INT(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_alarm}, NULL), 0);
    CHECK_INT(setitimer(ITIMER_REAL, &often, NULL), 0);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 2), "7");
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGALRM));
    check_socket_is_as_libpq_made_it(s.pg);
    test_close(&s);
}

static void take_numbered_notice(void *data, const PGresult *notice)
{
    long *seen = data;
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    CHECK_INT(strtol(message, NULL, 10), ++*seen);
    CHECK(strlen(message) > 100000);
}

SCENARIO(a_flood_of_notices)
{
    enum { COUNT = 2000 };
    observe("CREATE TABLE t (a int, b text);"
            "CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN"
            " RAISE NOTICE USING MESSAGE = NEW.a || repeat(NEW.b, 10); RETURN NULL; END$$;"
            "CREATE TRIGGER shout AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION shout()");
    long seen = 0;
    const char *value = repeated('v', 10000);
    test_session s = test_open(0);
    PQsetNoticeReceiver(s.pg, take_numbered_notice, &seen);
    for (int i = 1; i <= COUNT; i++)
        pqb_add(s.batch, "INSERT INTO t VALUES ($1, $2)", pqb_int(i), pqb_text(value));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(seen, COUNT);
    CHECK_SEEN("SELECT count(*) FROM t", "2000");
    test_close(&s);
}

SCENARIO(large_values_through_a_small_send_buffer)
{
    /* Under two loopback segments, TCP would wait for a delayed acknowledgement at each write. */
    const int small = 65536, rounds = test_full() ? 100 : 10;
    const char *value = repeated('v', MEGABYTE);
    test_session s = test_open(0);
    CHECK_INT(setsockopt(PQsocket(s.pg), SOL_SOCKET, SO_SNDBUF, &small, sizeof small), 0);
    for (int i = 0; i < 10; i++)
        pqb_add(s.batch, "SELECT length($1::bytea)", pqb_bytes(value, MEGABYTE));
    for (int round = 0; round < rounds; round++) {
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 9), "1048576");
    }
    test_close(&s);
}

SCENARIO(every_statement_echoes_its_value)
{
    static const size_t sizes[] = {0, 1, 100, 8150, 8192, 16384, 65536, 300000};
    test_session s = test_open(0);
    const char *values[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        values[i] = repeated((char)('a' + i), sizes[i]);
    for (size_t i = 0; i < 300; i++) {
        const pqb_value value = pqb_text(values[i % COUNT_OF(sizes)]);
        pqb_add(s.batch, "SELECT $1::text", i % 3 ? value : pqb_lend(value));
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < 300; i++)
        CHECK_STR(first_value(s.batch, i), values[i % COUNT_OF(sizes)]);
    test_close(&s);
}

/* A reply that ends at the edge of a buffer must not leave its last bytes unread. */
SCENARIO(replies_of_every_size_near_a_buffers_edge)
{
    test_session s = test_open(0);
    for (int edge = 8192; edge <= 32768; edge *= 2) {
        for (int size = edge - 90; size < edge + 10; size++) {
            pqb_batch_clear(s.batch);
            pqb_add(s.batch, "SELECT repeat('x', $1)", pqb_int(size));
            CHECK_RUN(s.conn, s.batch, PQB_OK);
            CHECK_INT(strlen(first_value(s.batch, 0)), size);
        }
    }
    test_close(&s);
}

SCENARIO(a_stalled_server_is_not_polled)
{
    const char *value = repeated('v', MEGABYTE);
    test_session s = test_open(0);
    FILL(s.batch, "SELECT pg_sleep(0.2)");
    for (int i = 0; i < 12; i++)
        pqb_add(s.batch, "SELECT length($1)", pqb_lend(pqb_text(value)));
    pqb_add(s.batch, "SELECT pg_sleep(0.2)");
    spy_on(s.pg);
    CHECK_RUN(s.conn, s.batch, PQB_OK);

    /* TLS sends 16 kB at a time, which makes 768 calls. A spin would make tens of thousands. */
    CHECK_RANGE(spy.sends + spy.reads, 2, 4000);
    test_close(&s);
}

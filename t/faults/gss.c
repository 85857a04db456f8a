/*
 * GSS encryption. libpq decrypts a whole packet of up to 16 kB, and keeps what does not fit in its
 * input buffer where poll cannot see it. Servers send packets that large from version 17 on.
 */
#include "sweep.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { STEP = 8192, MULTIPLES = 9, MARGIN = 160, PATIENCE_SECONDS = 20 };

typedef enum { BLOCKING, LEVEL_TRIGGERED, EDGE_TRIGGERED, DRIVERS } driver;

static test_session open_encrypted(unsigned flags)
{
    const test_session s = test_open(flags);
    CHECK(PQgssEncInUse(s.pg));
    return s;
}

/* Takes a sealed batch to its end, and returns how often an event loop woke. */
static int finish(const test_session *s, driver how)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
    const int epoll = epoll_create1(0);
    int wakes = 0;

    CHECK_INT(epoll_ctl(epoll, EPOLL_CTL_ADD, pqb_socket(s->conn), &event), 0);
    if (how == BLOCKING)
        pqb_wait(s->conn, s->batch);
    for (; how != BLOCKING && pqb_next_done(s->conn) == NULL; wakes++) {
        struct pollfd watched = {pqb_socket(s->conn), pqb_events(s->conn), 0};
        if (how == EDGE_TRIGGERED)
            epoll_wait(epoll, &event, 1, pqb_timeout_ms(s->conn));
        else
            poll(&watched, 1, pqb_timeout_ms(s->conn));
        CHECK_OK(pqb_process(s->conn));
    }
    close(epoll);
    return wakes;
}

static void run_well(const test_session *s, driver how)
{
    CHECK_OK(pqb_seal(s->conn, s->batch));
    finish(s, how);
    CHECK_STR(pqb_error_message(s->batch), "");
    CHECK_OK(pqb_status(s->batch));
}

/*
 * An expectation that goes the plain way holds the Sync back, so no small packet follows the error
 * to wake the client.
 * The connection is new, since libpq's buffer never shrinks once a large reply has grown it.
 */
static void fetch_row_and_error(int row_length, int error_length, driver how)
{
    test_session s = open_encrypted(PQB_NO_PREPARE);

    test_watchdog(PATIENCE_SECONDS);
    test_context("a row of %d, an error of %d, driver %d", row_length, error_length, (int)how);
    pqb_add(s.batch, "SELECT 1");
    run_well(&s, how);
    pqb_batch_clear(s.batch);

    pqb_add(s.batch, "SELECT repeat('x', $1)", pqb_int(row_length));
    pqb_add(s.batch, "SELECT repeat('y', $1)::int", pqb_int(error_length));
    pqb_expect(s.batch, 1, 1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    /* With both replies waiting, libpq reads on until its buffer is full. */
    AWAIT_SEEN(test_format("SELECT backend_xmin IS NULL AND query LIKE '%%::int' AND wait_event "
                           "LIKE 'Client%%' FROM pg_stat_activity WHERE pid = %d",
                           PQbackendPID(s.pg)),
               "t");
    finish(&s, how);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_RANGE(strlen(pqb_error_message(s.batch)), error_length, error_length + MARGIN);
    test_close(&s);
}

static void fail_after_44_kb(driver how)
{
    for (int row_length = 42000; row_length <= 46000; row_length += 2000)
        fetch_row_and_error(row_length, 24000, how);
}

SCENARIO(error_ends_a_blocking_call)
{
    fail_after_44_kb(BLOCKING);
}

SCENARIO(error_wakes_a_level_triggered_loop)
{
    fail_after_44_kb(LEVEL_TRIGGERED);
}

SCENARIO(error_wakes_an_edge_triggered_loop)
{
    fail_after_44_kb(EDGE_TRIGGERED);
}

static int near(dice *d, int edge)
{
    return edge - MARGIN + (int)roll(d, (size_t)2 * MARGIN);
}

SCENARIO(errors_near_each_multiple_of_8_kb)
{
    dice d = dice_for(0);
    size_t count = 0;

    for (size_t round = 0; round < sweep_size(1, 60); round++) {
        for (int row = STEP; row <= STEP * MULTIPLES; row += STEP) {
            for (int error = 2 * STEP; error <= 5 * STEP; error += STEP) {
                const int row_length = near(&d, row);
                const int error_length = near(&d, error);
                const driver how = (driver)roll(&d, DRIVERS);
                if (sweep_takes(count++))
                    fetch_row_and_error(row_length, error_length, how);
            }
        }
    }
    printf("gss: %zu pairs of sizes, before any slicing\n", count);
}

/* A line of letters, in which a byte that is lost or doubled shows. */
static char *line_of(size_t length)
{
    char *const line = test_alloc(length + 1);
    for (size_t n = 0; n < length; n++)
        line[n] = (char)('a' + n % 23);
    line[length - 1] = '\n';
    return line;
}

typedef struct {
    const char *line;
    size_t length;
    int copies;
} expected_lines;

static int check_line(void *data, const void *bytes, size_t length)
{
    expected_lines *const expected = data;
    CHECK(length == expected->length && memcmp(bytes, expected->line, length) == 0);
    expected->copies--;
    return 0;
}

/* Sends a line and gets it back, as parameters and through COPY. */
static void echo(size_t length, int copies, driver how)
{
    expected_lines expected = {line_of(length), length, copies};
    test_session s = open_encrypted(0);

    test_watchdog(PATIENCE_SECONDS);
    test_context("%d lines of %zu, driver %d", copies, length, (int)how);
    for (int n = 0; n < copies; n++)
        pqb_add(s.batch, "SELECT $1::text", pqb_text(expected.line));
    pqb_add(s.batch, "DELETE FROM t");
    for (int n = 0; n < copies; n++)
        pqb_add_copy_in(s.batch, "COPY t FROM STDIN", expected.line, length);
    pqb_add_copy_out(s.batch, "COPY t TO STDOUT", check_line, &expected);
    run_well(&s, how);
    CHECK_INT(expected.copies, 0);
    for (int n = 0; n < copies; n++)
        CHECK(strcmp(PQgetvalue(pqb_result(s.batch, (size_t)n), 0, 0), expected.line) == 0);
    test_close(&s);
}

SCENARIO(values_and_copy_near_each_multiple_of_8_kb)
{
    dice d = dice_for(1);
    size_t count = 0;

    observe("CREATE TABLE t (line text)");
    for (size_t round = 0; round < sweep_size(2, 120); round++) {
        for (int edge = STEP; edge <= STEP * MULTIPLES; edge += STEP) {
            const size_t length = (size_t)near(&d, edge);
            const int copies = 1 + (int)roll(&d, 3);
            const driver how = (driver)roll(&d, DRIVERS);
            if (sweep_takes(count++))
                echo(length, copies, how);
        }
    }
}

/* A send that finds the socket full reads, and can leave a part of a packet behind too. */
SCENARIO(both_directions_fill_up)
{
    observe("CREATE TABLE t (line text)");
    for (driver how = BLOCKING; how < DRIVERS; how++)
        echo(1500001, 4, how);
}

SCENARIO(waiting_does_not_spin)
{
    for (driver how = BLOCKING; how < DRIVERS; how++) {
        test_session s = open_encrypted(0);

        pqb_add(s.batch, "SELECT repeat('x', 20000)");
        pqb_add(s.batch, "SELECT pg_sleep(0.1)");
        CHECK_OK(pqb_seal(s.conn, s.batch));
        CHECK_RANGE(finish(&s, how), 0, 30);
        CHECK_OK(pqb_status(s.batch));
        CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_READS), 1, 30);
        CHECK_INT(pqb_timeout_ms(s.conn), -1);
        test_close(&s);
    }
}

/* What differs most between systems, seen through calls that all of them have. */
#include "support.h"
#include "system.h"

#include <string.h>

enum { MINIMUM = 32768 }; /* the default of PQB_OPT_SEND_BUFFER_MIN */

static int send_buffer_of(const PGconn *pg)
{
    int size = 0;
    socklen_t length = sizeof size;
    CHECK_INT(getsockopt(PQsocket(pg), SOL_SOCKET, SO_SNDBUF, (char *)&size, &length), 0);
    return size;
}

/* A size of 0 leaves the system's own. */
static void check_send_buffer_rule(int size)
{
    test_session s = {.pg = test_connect_to(test_dsn("tcp"))};
    if (size > 0)
        CHECK_INT(
            setsockopt(PQsocket(s.pg), SOL_SOCKET, SO_SNDBUF, (const char *)&size, sizeof size), 0);
    const int found = send_buffer_of(s.pg);

    s.conn = pqb_attach(s.pg);
    check_usable(s.conn);
    printf("found %d, now %d\n", found, send_buffer_of(s.pg));
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_FOUND), found);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_SET),
              found < MINIMUM ? send_buffer_of(s.pg) : 0);
    CHECK(send_buffer_of(s.pg) >= (found < MINIMUM ? MINIMUM : found));
    test_close(&s);
}

SCENARIO(the_systems_own_send_buffer_ends_at_the_minimum_or_above)
{
    check_send_buffer_rule(0);
}

SCENARIO(a_small_send_buffer_is_raised)
{
    check_send_buffer_rule(4096);
}

SCENARIO(a_large_send_buffer_is_kept)
{
    check_send_buffer_rule(2 * MINIMUM);
}

SCENARIO(large_values_go_both_ways_at_once)
{
    const size_t sizes[] = {MEGABYTE, 12 * MEGABYTE, MEGABYTE, MEGABYTE};
    test_session s = test_open(0);

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        pqb_add(s.batch, "SELECT $1::text", pqb_text(text_of_size(sizes[i])));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CHECK_INT(strspn(first_value(s.batch, i), "x"), sizes[i]);
    check_reusable(&s);
    test_close(&s);
}

/* More than a pipe or a datagram socket holds. */
SCENARIO(a_flood_of_cancels_leaves_the_wake_socket_quiet_and_working)
{
    test_session s = test_open(0);
    struct pollfd wake = {pqb_wake_socket(s.conn), POLLIN, 0};

    for (int count = 20000; count > 0; count /= 200) {
        for (int n = 0; n < count; n++)
            CHECK_OK(pqb_cancel(s.conn));
        CHECK_INT(poll(&wake, 1, 5000), 1);
        CHECK_OK(pqb_process(s.conn));
        CHECK_INT(poll(&wake, 1, 0), 0);
    }
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(a_pool_without_a_connection_has_a_socket_to_watch)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    int socket = -1;
    short events = 0;

    CHECK_INT(pqb_pool_watch(pool, &socket, &events, 1), 1);
    CHECK_INT(events, POLLIN);
    CHECK_INT(poll(&(struct pollfd){socket, events, 0}, 1, 0), 0);
    pqb_pool_free(pool);
}

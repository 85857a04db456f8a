/* The send buffer only grows. */
#include "interpose.h"
#include "support.h"

#include <errno.h>
#include <sys/socket.h>

static int sets;
static bool sets_fail;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    if (!CALLER_IS_OURS())
        return REAL(setsockopt)(fd, level, name, value, length);

    /* The library may try a size out on a socket that is not connected. */
    struct sockaddr_storage peer;
    const bool connected =
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
    sets += connected;
    errno = EPERM;
    return sets_fail && connected ? -1 : REAL(setsockopt)(fd, level, name, value, length);
}

/* Returns the size as the kernel reports it. */
static int set_size(const PGconn *pg, int size)
{
    socklen_t length = sizeof size;
    if (size > 0)
        CHECK_INT(REAL(setsockopt)(PQsocket(pg), SOL_SOCKET, SO_SNDBUF, &size, length), 0);
    CHECK_INT(getsockopt(PQsocket(pg), SOL_SOCKET, SO_SNDBUF, &size, &length), 0);
    return size;
}

static int size_of(const PGconn *pg)
{
    return set_size(pg, 0);
}

static test_session open_small(const char *transport, int *size)
{
    test_session s = {.pg = test_connect_to(test_dsn(transport))};
    *size = set_size(s.pg, 4096);
    CHECK(*size < 32768);
    s.conn = pqb_attach(s.pg);
    return s;
}

SCENARIO(a_small_buffer_is_raised_once)
{
    static const char *const transports[] = {"tcp", "tls"};
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        int found;
        sets = 0;
        test_session s = open_small(transports[i], &found);
        check_usable(s.conn);
        check_usable(s.conn);
        CHECK_RANGE(size_of(s.pg), 32768, 65536);
        CHECK_INT(sets, 1);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_FOUND), found);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_SET), size_of(s.pg));
        test_close(&s);
    }
}

/* Any setting at all would switch off the kernel's own tuning. */
SCENARIO(a_large_enough_buffer_is_not_touched)
{
    test_session s = test_open(0);
    const int found = size_of(s.pg);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SEND_BUFFER_MIN, found / 2));
    check_usable(s.conn);
    CHECK_INT(sets, 0);
    CHECK(size_of(s.pg) >= found);
    CHECK(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_FOUND) >= found);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_SET), 0);
    test_close(&s);
}

SCENARIO(a_unix_socket_is_left_alone)
{
    int found;
    test_session s = open_small("unix", &found);
    check_usable(s.conn);
    CHECK_INT(size_of(s.pg), found);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_FOUND), 0);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_SET), 0);
    test_close(&s);
}

SCENARIO(the_minimum_is_an_option)
{
    int found;
    test_session s = open_small("tcp", &found);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SEND_BUFFER_MIN, 0));
    check_usable(s.conn);
    CHECK_INT(size_of(s.pg), found);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SEND_BUFFER_MIN, 100000));
    check_usable(s.conn);
    const int raised = size_of(s.pg);
    CHECK_RANGE(raised, 100000, 200000);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SEND_BUFFER_MIN, 20000));
    check_usable(s.conn);
    CHECK_INT(size_of(s.pg), raised);
    test_close(&s);
}

/* Linux tunes a buffer far past the cap on what can be set, and a set would then shrink it. */
SCENARIO(the_kernels_cap_never_lowers_it)
{
    test_session s = test_open(0);
    pqb_add(s.batch, "SELECT length($1)", pqb_text(repeated('x', 8 * MEGABYTE)));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const int tuned = size_of(s.pg);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_SEND_BUFFER_MIN, 512 * (int64_t)MEGABYTE));
    check_usable(s.conn);
    CHECK_RANGE(size_of(s.pg), tuned, INT32_MAX);
    test_close(&s);
}

SCENARIO(a_failure_to_set_it_is_no_error)
{
    int found;
    sets_fail = true;
    test_session s = open_small("tcp", &found);
    check_usable(s.conn);
    CHECK(sets > 0);
    CHECK_INT(size_of(s.pg), found);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_SEND_BUFFER_SET), 0);
    test_close(&s);
}

SCENARIO(it_looks_again_after_a_reset)
{
    test_session s = test_open(0);
    check_usable(s.conn);
    PQreset(s.pg);
    set_size(s.pg, 4096);
    check_usable(s.conn);
    CHECK_RANGE(size_of(s.pg), 32768, 65536);
    test_close(&s);
}

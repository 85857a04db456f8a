/* What needs Linux and glibc: fork, a socket's options, a name with two addresses, freed memory. */
#include "config.h"

#include "interpose.h"
#include "system.h"
#include "upkeep.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- fork ---- */

static void in_child(void (*work)(pqb_pool *), pqb_pool *pool)
{
    int status = -1;
    const pid_t child = fork();

    if (child == 0) {
        work(pool);
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_INT(status, 0);
}

static pqb_conn *on_loan;

static void try_every_call(pqb_pool *pool)
{
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    pqb_conn *conn = NULL;
    char message[200];
    int sockets[4];
    short events[4];

    CHECK_CONTAINS(pool_failure(pool, BACKEND, PQB_E_USAGE), "fork");
    CHECK_INT(pqb_pool_run_retrying(pool, batch, 2, 1, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_submit(pool, batch), PQB_E_USAGE);
    CHECK_INT(pqb_pool_cancel(pool, batch), PQB_E_USAGE);
    CHECK_INT(pqb_pool_borrow(pool, 0, &conn, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_give_back(pool, on_loan), PQB_E_USAGE);
    CHECK_INT(pqb_pool_process(pool), PQB_E_USAGE);
    CHECK_INT(pqb_pool_watch(pool, sockets, events, COUNT_OF(sockets)), 0);
    CHECK_INT(pqb_pool_timeout_ms(pool), -1);
    CHECK(pqb_pool_next_done(pool) == NULL);
    CHECK_INT(pqb_pool_set_option(pool, PQB_POOL_MAX_IDLE_MS, 1), PQB_E_USAGE);
    CHECK_INT(COUNTER(pool, CONNECTIONS), -1);
    CHECK_INT(pqb_pool_reconnect(pool), PQB_E_USAGE);
    CHECK_INT(pqb_pool_drain(pool, 0), PQB_E_USAGE);
    CHECK_CONTAINS(pqb_pool_error_message(pool, message, sizeof message), "fork");
    pqb_pool_free(pool);
}

SCENARIO(a_child_neither_uses_nor_closes_its_parents_connections)
{
    pqb_pool *const pool = open_pool(3);
    pqb_batch *const submitted = new_batch(0, "SELECT 7");
    const char *const sessions = observe("SELECT pid" OTHER_SESSIONS " ORDER BY 1");

    CHECK_OK(pqb_pool_borrow(pool, 0, &on_loan, NULL));
    CHECK_OK(pqb_pool_submit(pool, submitted));
    in_child(try_every_call, pool);

    CHECK_STR(first_value(next_from_pool(pool), 0), "7");
    check_usable(on_loan);
    CHECK_OK(pqb_pool_give_back(pool, on_loan));
    CHECK_SEEN("SELECT pid" OTHER_SESSIONS " ORDER BY 1", sessions);
    pqb_pool_free(pool);
    pqb_batch_free(submitted);
}

static void use_and_free(pqb_pool *pool)
{
    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    pqb_pool_free(pool);
}

SCENARIO(a_pool_that_was_never_used_serves_each_child)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 2);

    SET_OPTION(pool, MIN_CONNECTIONS, 1);
    in_child(use_and_free, pool);
    in_child(use_and_free, pool);
    use_and_free(pool);
}

/* ---- Keepalives ---- */

static int option_of(int fd, int level, int name)
{
    int value = -1;
    socklen_t size = sizeof value;

    CHECK_INT(getsockopt(fd, level, name, &value, &size), 0);
    return value;
}

static const char *timers_with(const char *more)
{
    pqb_pool *const pool = pqb_pool_new(test_format("%s %s", test_dsn(NULL), more), 1);
    pqb_conn *conn = NULL;
    PGconn *pg = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, &pg));
    const int fd = PQsocket(pg);
    const char *const timers =
        option_of(fd, SOL_SOCKET, SO_KEEPALIVE) == 0
            ? "off"
            : test_format("%d %d %d %d", option_of(fd, IPPROTO_TCP, TCP_KEEPIDLE),
                          option_of(fd, IPPROTO_TCP, TCP_KEEPINTVL),
                          option_of(fd, IPPROTO_TCP, TCP_KEEPCNT),
                          option_of(fd, IPPROTO_TCP, TCP_USER_TIMEOUT));
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
    return timers;
}

SCENARIO(keepalives_are_on_unless_the_user_says_otherwise)
{
    char path[] = "/tmp/pqbatch-service-XXXXXX";
    static const char service[] = "[mine]\nkeepalives_count=7\ntcp_user_timeout=9000\n";
    const int file = mkstemp(path);

    CHECK_STR(timers_with(""), "30 10 3 60000");
    CHECK_STR(timers_with("keepalives=0"), "off");
    CHECK_STR(timers_with("keepalives_idle=99 tcp_user_timeout=0"), "99 10 3 0");

    CHECK_INT(write(file, service, strlen(service)), strlen(service));
    close(file);
    setenv("PGSERVICEFILE", path, 1);
    const char *const named = timers_with("service=mine");
    setenv("PGSERVICE", "mine", 1);
    const char *const implied = timers_with("");
    unlink(path);
    CHECK_STR(named, "30 10 7 9000");
    CHECK_STR(implied, "30 10 7 9000");
}

/* A minute is too long for a test. */
static int shorten_user_timeout(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    const int timeout_ms = 400;

    (void)conn, (void)batch;
    *(int *)data = PQsocket(pg);
    return setsockopt(PQsocket(pg), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
}

/* The kernel counts the time that a live server does not read towards tcp_user_timeout. */
SCENARIO(a_large_batch_may_wait_for_a_lock_longer_than_the_user_timeout)
{
    int fd = -1;
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *const batch = new_batch(0, WAIT_AT_GATE);

    CHECK_OK(pqb_pool_on_setup(pool, shorten_user_timeout, &fd));
    pool_value(pool, "SELECT 1");
    for (int n = 0; n < 16; n++)
        pqb_add(batch, "SELECT length($1)", pqb_text(text_of_size(MEGABYTE)));
    close_gate();
    caller *const who = start_caller(pool, batch);
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    test_sleep_ms(2000);
    open_gate();
    END_CALLER(who, PQB_OK);
    CHECK_INT(option_of(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 400);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

/* ---- One name, two addresses ---- */

#define TWO_ADDRESSES "two.invalid"
#define SILENT_ADDRESS "127.0.0.2"

/* glibc frees a list node by node, so two can be joined. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    if (name == NULL || strcmp(name, TWO_ADDRESSES) != 0)
        return REAL(getaddrinfo)(name, service, hints, found);
    CHECK_INT(REAL(getaddrinfo)(SILENT_ADDRESS, service, hints, found), 0);
    return REAL(getaddrinfo)("127.0.0.1", service, hints, &(*found)->ai_next);
}

SCENARIO(a_names_silent_first_address_is_passed_over)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    const int silent = open_tcp_socket();

    CHECK_INT(getaddrinfo(SILENT_ADDRESS, PQport(test_observer()), &hints, &address), 0);
    CHECK(bind(silent, address->ai_addr, address->ai_addrlen) == 0 && listen(silent, 8) == 0);
    freeaddrinfo(address);

    pqb_pool *const pool =
        pqb_pool_new(test_format("%s host=" TWO_ADDRESSES " connect_timeout=2", test_dsn(NULL)), 1);
    pqb_conn *conn = NULL;
    PGconn *pg = NULL;
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, &pg));
    /* A certificate and the password file are matched against the name. */
    CHECK_STR(PQhost(pg), TWO_ADDRESSES);
    CHECK_STR(PQhostaddr(pg), "127.0.0.1");
    CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 0);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
    close_socket(silent);
}

/* ---- A password's copies ---- */

#define SECRET "a secret that must not be left behind"

static char *hooks_buffer;
static bool was_wiped;

static int give_secret(void *data, char *buffer, size_t capacity)
{
    (void)data;
    hooks_buffer = buffer;
    snprintf(buffer, capacity, SECRET);
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
EARLY void free(void *block)
{
    if (block != NULL && block == hooks_buffer) {
        was_wiped = memcmp(block, (const char[sizeof SECRET]){0}, sizeof SECRET) == 0;
        hooks_buffer = NULL;
    }
    real_free(block);
}

SCENARIO(a_password_is_wiped_before_it_is_freed)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_password(pool, give_secret, NULL));
    pool_value(pool, "SELECT 1");
    CHECK(was_wiped);
    pqb_pool_free(pool);
}

/*
 * Named scenarios, checks, and helpers for reaching the test server.
 * The harness supplies main(). See t/README.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <pqbatch.h>
#include <stdio.h>

#ifdef __MINGW_PRINTF_FORMAT
#define PRINTF_LIKE(at) __attribute__((format(__MINGW_PRINTF_FORMAT, at, (at) + 1)))
#else
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#endif
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Scenarios ---- */

/** Defines a scenario. Each runs in a process of its own, on an empty public schema. */
#define SCENARIO(name)                                                                             \
    static void scenario_##name(void);                                                             \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(#name, scenario_##name);                                                     \
    }                                                                                              \
    static void scenario_##name(void)

void test_register(const char *name, void (*run)(void));

/** Fails the scenario if it still runs this many seconds from now. It starts at 60. */
void test_watchdog(unsigned seconds);

/** Ends the scenario as skipped, and says why. */
_Noreturn void test_skip(const char *why);

/** True if PQB_TEST_FULL asks for the long form of the tests. */
bool test_full(void);

/** The number in a variable of the environment, if it is set. */
uint64_t test_setting(const char *name, uint64_t otherwise);

/** Names the case in hand, for any failure that follows. Meant for loops over tables. */
void test_context(const char *format, ...) PRINTF_LIKE(1);

/** Zeroed memory that lasts until the scenario ends. */
void *test_alloc(size_t size);

/** A formatted string that lasts until the scenario ends. */
char *test_format(const char *format, ...) PRINTF_LIKE(1);

/** Text that is written through a FILE. Closing gives it as a string, which the caller frees. */
typedef struct {
    FILE *file;
    char *bytes;
    size_t length;
} test_text;

FILE *test_text_open(test_text *text);
char *test_text_close(test_text *text);

/** Milliseconds on the monotonic clock. */
int64_t test_now_ms(void);

void test_sleep_ms(int milliseconds);

/* ---- Checks: the first that fails ends the scenario ---- */

#define HERE __FILE__, __LINE__
#define FAIL(...) test_fail(HERE, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_RANGE(actual, least, most)                                                           \
    check_range(HERE, #actual, (int64_t)(actual), (int64_t)(least), (int64_t)(most))
#define CHECK_INT(actual, expected) check_int(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_STR(actual, expected) check_string(HERE, #actual, actual, expected)
#define CHECK_CONTAINS(actual, part) check_contains(HERE, #actual, actual, part)
#define CHECK_OK(call) CHECK_INT(call, PQB_OK)

/** Checks what the observer gets for a query, in the form that test_query gives. */
#define CHECK_SEEN(sql, expected) check_seen(HERE, sql, expected)

/** As CHECK_SEEN, but asks again for up to 20 seconds. */
#define AWAIT_SEEN(sql, expected) await_seen(HERE, sql, expected)

/** Runs the batch and checks its status; a mismatch shows the batch's error message. */
#define CHECK_RUN(conn, batch, status) check_run(HERE, conn, batch, status)

/** Checks every statement's outcome, in the letters of test_outcomes. */
#define CHECK_OUTCOMES(batch, letters) check_outcomes(HERE, batch, letters)

_Noreturn void test_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void check_int(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_range(const char *file, int line, const char *what, int64_t actual, int64_t least,
                 int64_t most);
void check_string(const char *file, int line, const char *what, const char *actual,
                  const char *expected);
void check_contains(const char *file, int line, const char *what, const char *actual,
                    const char *part);
void check_seen(const char *file, int line, const char *sql, const char *expected);
void await_seen(const char *file, int line, const char *sql, const char *expected);
void check_run(const char *file, int line, pqb_conn *conn, pqb_batch *batch, int status);
void check_outcomes(const char *file, int line, const pqb_batch *batch, const char *letters);

/* ---- The server, through plain libpq ---- */

/**
 * The connection string for "tcp", "tls" or "unix"; NULL gives the one this run is about. Skips
 * the scenario if this build lacks the transport.
 */
const char *test_dsn(const char *transport);

/** Connects, or fails the scenario. The caller calls PQfinish. */
PGconn *test_connect_to(const char *dsn);

/** test_connect_to(test_dsn(NULL)) */
PGconn *test_connect(void);

/**
 * Runs SQL that must succeed, and returns its last result as text: "|" between
 * columns, "," between rows, and NULL spelt out. Lasts until the scenario ends.
 */
const char *test_query(PGconn *pg, const char *sql);

/** Runs statements with "; " between them one by one, as Pgpool-II needs for a BEGIN. */
void test_queries(PGconn *pg, const char *statements);

/** A second connection, straight to the server. The harness opens and closes it. */
PGconn *test_observer(void);

/** test_query on the observer. Also the way to create tables. */
const char *observe(const char *sql);

/* ---- The server, through the library ---- */

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    pqb_batch *batch;
} test_session;

/**
 * pqb_attach, with PQB_OPT_MERGE_LEAST at 16, so that such runs merge whether or not that pays, and
 * PQB_OPT_MERGE_ALLOWANCE_MS so high that a machine which stalls changes no count.
 */
pqb_conn *test_attach(PGconn *pg);

/** Connects, calls test_attach, and makes one batch with these flags. */
test_session test_open(unsigned flags);

/** Runs a first batch, by which the library learns the way to the server. Then a new handle. */
void test_learn_route(test_session *session);

/** The same, with as many statements as a new connection sends before it asks about any. */
void test_warm_up(test_session *session);

/** Frees all three. A member may have been set to NULL. */
void test_close(test_session *session);

/**
 * A letter for each statement: Pending, Committed, Uncommitted, Failed, Rolled
 * back, Skipped, and ? for unknown. Lasts until the scenario ends.
 */
const char *test_outcomes(const pqb_batch *batch);

#endif

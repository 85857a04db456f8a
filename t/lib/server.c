/* Reaches the test server through libpq alone, so that checks do not trust the library. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { AWAIT_LIMIT_MS = 20000, AWAIT_STEP_MS = 2 };

static PGconn *observer;
static pid_t observer_owner;

const char *test_dsn(const char *transport)
{
    const char *name = transport ? test_format("PQB_TEST_DSN_%s", transport) : "PQB_TEST_DSN";
    const char *dsn = getenv(name);
    if (!dsn)
        FAIL("%s is not set: run this scenario through its .t file (see t/README)", name);
    if (strcmp(dsn, "none") == 0)
        test_skip("the libpq of this build has no TLS");
    return dsn;
}

PGconn *test_connect_to(const char *dsn)
{
    PGconn *pg = PQconnectdb(dsn);
    if (PQstatus(pg) != CONNECTION_OK)
        FAIL("cannot connect to \"%s\": %s", dsn, PQerrorMessage(pg));
    return pg;
}

PGconn *test_connect(void)
{
    return test_connect_to(test_dsn(NULL));
}

static const char *render(const PGresult *result)
{
    test_text written;
    FILE *const out = test_text_open(&written);
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++) {
            if (column > 0 || row > 0)
                fputc(column > 0 ? '|' : ',', out);
            fputs(PQgetisnull(result, row, column) ? "NULL" : PQgetvalue(result, row, column), out);
        }
    }
    char *const text = test_text_close(&written);
    const char *kept = test_format("%s", text);
    free(text);
    return kept;
}

const char *test_query(PGconn *pg, const char *sql)
{
    PGresult *result = PQexec(pg, sql);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
        FAIL("%s\n  gave %s: %s", sql, PQresStatus(status), PQerrorMessage(pg));
    const char *text = render(result);
    PQclear(result);
    return text;
}

void test_queries(PGconn *pg, const char *statements)
{
    for (const char *end; (end = strstr(statements, "; ")) != NULL; statements = end + 1)
        test_query(pg, test_format("%.*s", (int)(end - statements), statements));
    test_query(pg, statements);
}

/* A forked child must not say goodbye on its parent's socket. */
static void close_observer(void)
{
    if (observer_owner == getpid())
        PQfinish(observer);
}

PGconn *test_observer(void)
{
    if (!observer) {
        observer = test_connect_to(test_dsn("unix"));
        observer_owner = getpid();
        atexit(close_observer);
    } else if (PQstatus(observer) != CONNECTION_OK) {
        PQreset(observer);
    }
    return observer;
}

const char *observe(const char *sql)
{
    return test_query(test_observer(), sql);
}

void check_seen(const char *file, int line, const char *sql, const char *expected)
{
    check_string(file, line, sql, observe(sql), expected);
}

void await_seen(const char *file, int line, const char *sql, const char *expected)
{
    const int64_t limit = test_now_ms() + AWAIT_LIMIT_MS;
    const char *seen = observe(sql);
    while (strcmp(seen, expected) != 0 && test_now_ms() < limit) {
        test_sleep_ms(AWAIT_STEP_MS);
        seen = observe(sql);
    }
    check_string(file, line, sql, seen, expected);
}

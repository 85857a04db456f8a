#include "db.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("pqbench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

static const char *chosen_dsn;

void db_use(const char *dsn)
{
    chosen_dsn = dsn;
}

PGconn *db_connect(const char *host)
{
    const char *const keys[] = {"dbname", "host", "options", NULL};
    const char *const values[] = {chosen_dsn, host, "-c client_min_messages=warning", NULL};
    PGconn *pg = PQconnectdbParams(keys, values, 1);
    if (PQstatus(pg) != CONNECTION_OK)
        fail("%s", PQerrorMessage(pg));
    return pg;
}

static PGresult *query(PGconn *pg, const char *sql)
{
    PGresult *result = PQexec(pg, sql);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        fail("%s: %s", sql, PQerrorMessage(pg));
    return result;
}

void db_execute(PGconn *pg, const char *format, ...)
{
    char sql[4096];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(sql, sizeof sql, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof sql)
        fail("too long: %s", format);
    PQclear(query(pg, sql));
}

char *db_text(PGconn *pg, const char *sql)
{
    PGresult *result = query(pg, sql);
    if (PQntuples(result) == 0)
        fail("%s: no row", sql);
    const size_t size = (size_t)PQgetlength(result, 0, 0) + 1;
    char *text = memcpy(allocate(size), PQgetvalue(result, 0, 0), size);
    PQclear(result);
    return text;
}

int64_t db_integer(PGconn *pg, const char *sql)
{
    char *text = db_text(pg, sql);
    const int64_t value = strtoll(text, NULL, 10);
    free(text);
    return value;
}

/* The kernel brings the figure up to date when the backend goes to sleep. */
double db_cpu_seconds(const PGconn *pg)
{
    char text[64];

    nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL);
    (void)snprintf(text, sizeof text, "/proc/%d/schedstat", PQbackendPID(pg));
    FILE *const file = fopen(text, "r");
    if (file == NULL || fgets(text, sizeof text, file) == NULL)
        fail("cannot read the backend's CPU time: is the server on this machine?");
    (void)fclose(file);
    return strtod(text, NULL) / 1e9;
}

/* Set-up and checks on the server that libpq's environment names. Any failure ends the case. */
#ifndef BENCH_DB_H
#define BENCH_DB_H

#include <libpq-fe.h>
#include <stddef.h>
#include <stdint.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, never NULL. */
void *allocate(size_t size);

/* Has later connections go by this connection string, where it differs from the environment. */
void db_use(const char *dsn);

/* A NULL host is the environment's. */
PGconn *db_connect(const char *host);

void db_execute(PGconn *pg, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The first value of the query's first row, for the caller to free. */
char *db_text(PGconn *pg, const char *sql);

int64_t db_integer(PGconn *pg, const char *sql);

/* What the backend has used so far. The server must be on this machine. */
double db_cpu_seconds(const PGconn *pg);

#endif

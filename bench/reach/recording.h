/* The statements in the bytes that a client has sent to a server. */
#ifndef BENCH_RECORDING_H
#define BENCH_RECORDING_H

#include <libpq-fe.h>
#include <stddef.h>

/* As PQexecParams takes it. */
typedef struct {
    const char *sql;
    int count;
    const Oid *types;
    const char **values;
    int *lengths;
    int *formats;
} statement;

typedef struct {
    statement *statements;
    size_t count;
} recording;

/* Leaves out transaction control and DEALLOCATE, since a batch takes the place of both. */
recording read_recording(const char *path);

#endif

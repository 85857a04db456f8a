/* What the ways that use libpq's own calls share. */
#ifndef BENCH_BY_HAND_H
#define BENCH_BY_HAND_H

#include "way.h"

/* A statement's values as PQexecParams takes them, with numbers in binary. */
typedef struct {
    int count;
    size_t bytes;
    const char *values[MAX_FIELDS];
    int lengths[MAX_FIELDS];
    int formats[MAX_FIELDS];
    uint64_t numbers[MAX_FIELDS];
} parameters;

void encode(const workload *work, int64_t n, parameters *out);

/* Adds a result's rows to self->seen. */
void read_rows(client *self, const PGresult *result);

/* The same, and its row count or its failure. */
void read_result(client *self, PGresult *result);

void close_connection(client *self);

#endif

/*
 * The work of a case: a table, and an endless numbered series of statements on
 * it. It says what the values are, and what running them has to produce.
 */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KILOBYTE = 1024, MEGABYTE = 1024 * 1024 };

/* From one statement's key to the next. It is prime, so it visits every row before it repeats. */
enum { KEY_STRIDE = 7919 };

typedef enum { LOOKUP, INSERT, UPDATE, UPSERT } statement_shape;

typedef enum {
    VALUES_100_B,     /* a key and a text */
    VALUES_10_B,      /* the same, shorter */
    VALUES_WIDE,      /* ten columns of mixed types */
    VALUES_1_MB,      /* a key and a bytea */
    VALUES_1_TO_10_K, /* a bytea of 1 kB; every tenth has 10 kB */
    VALUES_1_K_TO_1_M /* a bytea of 1 kB; every tenth has 1 MB */
} value_mix;

typedef enum {
    TWIST_NONE,
    TWIST_PLANNED_EMPTY, /* the table is filled only after the statement was planned */
    TWIST_TRIGGER,       /* the table has a row trigger, which forbids merging */
    TWIST_ALTERNATING    /* neighbours differ in their text, which forbids merging */
} workload_twist;

typedef struct {
    statement_shape shape;
    value_mix values;
    size_t batch;
    workload_twist twist;
    int64_t bad_every; /* one insert in this many breaks a check constraint; 0: none does */
    int shards;        /* over which Citus distributes the table; 0: it is an ordinary one */
    int tenants;       /* if so, and not 0: it goes by a tenant, which is part of the key */
} workload;

enum { MAX_FIELDS = 10, SQL_VARIANTS = 2 };

/* A value as an application holds it, before anyone has formatted it. */
typedef struct {
    enum { FIELD_INT, FIELD_FLOAT, FIELD_BOOL, FIELD_TEXT, FIELD_BYTES } kind;
    int64_t integer;
    double real;
    const char *bytes; /* text is terminated */
    size_t length;
} field;

/* What a client saw in the answers. */
typedef struct {
    int64_t affected;
    int64_t failed;
    int64_t checksum; /* of the rows read: see row_checksum */
} tally;

static inline int64_t row_checksum(int64_t key, const char *payload, size_t length)
{
    return key + (int64_t)length + (length ? payload[length - 1] : 0);
}

/* What the table has to show for the writes so far. */
typedef struct {
    int64_t hits;
    int64_t checksum;
} ledger;

const char *shape_name(statement_shape shape);

/* Such as "insert-1000-100B". The name lasts until the next call. */
const char *workload_name(const workload *work);

/* Replaces the table with an empty one, and makes the payloads. */
void workload_create(const workload *work, PGconn *pg);

/* Adds the rows that lookups and updates expect to find. */
void workload_fill(const workload *work, PGconn *pg);
int64_t workload_rows(const workload *work);

const char *workload_sql(const workload *work, int variant);

/* Which text statement n has. */
int workload_variant(const workload *work, int64_t n);

/* Gives the values of statement n, and returns how many there are. */
int workload_fields(const workload *work, int64_t n, field fields[MAX_FIELDS]);

/* True if payloads are bytea, which every way reads in binary format. */
bool workload_is_binary(const workload *work);

size_t workload_mean_payload(const workload *work);

/* Fails unless seen is right for these statements, and enters their writes in the ledger. */
void workload_check_answers(const workload *work, int64_t first, size_t count, tally seen,
                            ledger *written);

/* Fails unless the table agrees with the ledger. */
void workload_check_table(PGconn *pg, ledger written);

#endif

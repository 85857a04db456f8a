/*
 * Searches for work that PQB_MERGE makes slower. See docs/internals/costs.md.
 *
 * Two connections take turns to run the same batches, each on its own copy of a random table. The
 * measure is the CPU time of their backends, so the server must be on this machine, under Linux.
 */
#include "../harness/db.h"
#include "generate.h"

#include <inttypes.h>
#include <pqbatch.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BATCHES = 10,
    /* Long enough to have the statement learnt at once. */
    OPENING_RUN = 3000,
    PROBE_RUN = 7,
    MOST_VALUES = 4,
    /* A busy machine can slow one measurement down, so a cliff must show this many times. */
    ATTEMPTS = 3
};

static const double least_cold = 0.7;
static const double least_warm = 0.9;
/* A phase ends early once the side without the flag has worked this long. */
static const double most_seconds = 0.3;
/* A statement that takes longer has nothing to lose by merging, and would hold the search up. */
static const double slow_seconds = 0.0007;

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    pqb_batch *batch;
} side;

enum { PLAIN, MERGED, SIDES };

static const char *const schemas[SIDES] = {"cliffs_plain", "cliffs_merged"};

static side open_side(PGconn *maker, const specimen *s, int which)
{
    const char *const schema = schemas[which];
    side self = {.pg = db_connect(NULL)};

    db_execute(maker, "DROP SCHEMA IF EXISTS %s CASCADE; CREATE SCHEMA %s; SET search_path = %s",
               schema, schema, schema);
    db_execute(maker, "%s", s->schema);
    db_execute(self.pg, "SET search_path = %s", schema);
    self.conn = pqb_attach(self.pg);
    self.batch = pqb_batch_new(s->flags | (which == MERGED ? PQB_MERGE : 0));
    return self;
}

static void grow(PGconn *maker, const specimen *s, int which)
{
    db_execute(maker, "SET search_path = %s; %s", schemas[which], s->growth);
}

static void close_side(PGconn *maker, side *self, int which)
{
    pqb_batch_free(self->batch);
    pqb_detach(self->conn);
    PQfinish(self->pg);
    db_execute(maker, "DROP SCHEMA %s CASCADE", schemas[which]);
}

static double run_batch(const side *self, const specimen *s, const PGresult *rows)
{
    pqb_batch_clear(self->batch);
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *values[MOST_VALUES];
        for (int i = 0; i < PQnfields(rows); i++)
            values[i] = PQgetvalue(rows, row, i);
        pqb_add_params(self->batch, s->sql, PQnfields(rows), NULL, values, NULL, NULL, 0);
    }
    if (s->sets_role)
        db_execute(self->pg, "SET ROLE NONE");

    const double start = db_cpu_seconds(self->pg);
    if (pqb_run(self->conn, self->batch) != PQB_OK)
        fail("%s: %s", s->sql, pqb_error_message(self->batch));
    return db_cpu_seconds(self->pg) - start;
}

static PGresult *make_values(PGconn *maker, const specimen *s, int length)
{
    char query[2 * TEXT_SIZE];

    (void)snprintf(query, sizeof query, "SELECT %s FROM generate_series(1, %d) g", s->values,
                   length);
    PGresult *const rows = PQexec(maker, query);
    if (PQntuples(rows) != length || PQnfields(rows) > MOST_VALUES)
        fail("%s: %s", query, PQerrorMessage(maker));
    return rows;
}

static bool is_slow(PGconn *maker, const specimen *s)
{
    side probe = open_side(maker, s, PLAIN);
    PGresult *const rows = make_values(maker, s, PROBE_RUN);

    grow(maker, s, PLAIN);
    (void)run_batch(&probe, s, rows);
    const double seconds = run_batch(&probe, s, rows);
    PQclear(rows);
    close_side(maker, &probe, PLAIN);
    return seconds > PROBE_RUN * slow_seconds;
}

/* The speed with the flag, where 1 is that without it. */
static double run_phase(PGconn *maker, const side *sides, const specimen *s, int batches,
                        int length)
{
    double seconds[SIDES] = {0};

    for (int n = 0; n < batches && seconds[PLAIN] < most_seconds; n++) {
        PGresult *const rows = make_values(maker, s, length);
        for (int turn = n; turn < n + SIDES; turn++)
            seconds[turn % SIDES] += run_batch(&sides[turn % SIDES], s, rows);
        PQclear(rows);
    }
    return seconds[PLAIN] / seconds[MERGED];
}

typedef struct {
    double cold;
    double warm;
    const char *why;
} finding;

static finding measure(PGconn *maker, const specimen *s)
{
    side sides[SIDES] = {open_side(maker, s, PLAIN), open_side(maker, s, MERGED)};
    finding found = {0};

    db_execute(maker, "SELECT setseed(0)");
    found.cold = run_phase(maker, sides, s, BATCHES, s->run_length);
    (void)run_phase(maker, sides, s, 1, OPENING_RUN);
    (void)run_phase(maker, sides, s, BATCHES, s->run_length);
    for (int which = 0; which < SIDES; which++)
        grow(maker, s, which);
    found.warm = run_phase(maker, sides, s, 2 * BATCHES, s->run_length);
    if (pqb_merged(sides[MERGED].batch, (size_t)s->run_length - 1, &found.why))
        found.why = "merged";
    for (int which = 0; which < SIDES; which++)
        close_side(maker, &sides[which], which);
    return found;
}

static bool is_cliff(finding found)
{
    return found.cold < least_cold || found.warm < least_warm;
}

static bool finds_cliff(PGconn *maker, uint64_t seed)
{
    const specimen s = generate(seed);
    if (is_slow(maker, &s))
        return false;

    finding found = measure(maker, &s);
    for (int n = 1; n < ATTEMPTS && is_cliff(found); n++)
        found = measure(maker, &s);
    printf("%" PRIu64 "\t%.2f\t%.2f\t%d x %s\t%.40s\n", seed, found.cold, found.warm, s.run_length,
           s.sql, found.why);
    if (is_cliff(found))
        printf("CLIFF\tflags %u%s\n\t%s\n\tvalues: %s\n", s.flags, s.sets_role ? ", SET ROLE" : "",
               s.schema, s.values);
    (void)fflush(stdout);
    return is_cliff(found);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("usage: %s FIRST_SEED COUNT", argv[0]);

    const uint64_t first = strtoull(argv[1], NULL, 10);
    const uint64_t count = strtoull(argv[2], NULL, 10);
    PGconn *const maker = db_connect(NULL);
    bool found = false;

    printf("seed\tcold\twarm\twork\tlast statement\n");
    for (uint64_t n = 0; n < count; n++)
        found |= finds_cliff(maker, first + n);
    PQfinish(maker);
    return found ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Replays a recording on three copies of a database, each on a new connection with default options:
 * a statement at a time, in batches, and in batches that may merge. Fails if their results differ.
 * Prints the share merged and the server's times, and then a line for each unmerged statement.
 *
 * usage: replay RECORDING DATABASE, where the copies are DATABASE_0, DATABASE_1 and DATABASE_2
 */
#include "../harness/db.h"
#include "recording.h"

#include <pqbatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_SIZE = 1000 };
typedef enum { ONE_AT_A_TIME, BATCHED, MERGED, WAYS } way;

/* pgbench stores the time of each run in mtime. */
static const char DIGEST_OF_TABLES[] =
    "SELECT string_agg(query_to_xml(format("
    "'SELECT sum(hashtextextended((to_jsonb(t) - ''mtime'')::text, 0)) FROM %s t', oid::regclass),"
    " true, true, '')::text, '' ORDER BY relname)"
    " FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace";

typedef struct {
    uint64_t *digests; /* of each statement's count and rows */
    char **reasons;    /* NULL for one that merged */
    char *tables;
    double seconds;
} replay;

/* A sum, since a query may give its rows in any order. */
static uint64_t digest_of(int64_t affected, const PGresult *rows)
{
    uint64_t sum = affected > 0 ? (uint64_t)affected : 0;

    for (int row = 0; row < PQntuples(rows); row++) {
        uint64_t hash = 1;
        for (int column = 0; column < PQnfields(rows); column++) {
            hash =
                hash * 1000003 + PQftype(rows, column) + (uint64_t)PQgetisnull(rows, row, column);
            for (const char *at = PQgetvalue(rows, row, column); *at != '\0'; at++)
                hash = hash * 1000003 + (uint8_t)*at;
        }
        sum += hash * (hash | 1);
    }
    return sum;
}

static void run_singly(PGconn *pg, const recording *all, size_t first, size_t end, replay *out)
{
    db_execute(pg, "BEGIN");
    for (size_t i = first; i < end; i++) {
        const statement *const s = &all->statements[i];
        PGresult *const rows =
            PQexecParams(pg, s->sql, s->count, s->types, s->values, s->lengths, s->formats, 0);

        if (PQresultStatus(rows) == PGRES_FATAL_ERROR)
            fail("%s: %s", s->sql, PQerrorMessage(pg));
        out->digests[i] = digest_of(strtoll(PQcmdTuples(rows), NULL, 10), rows);
        PQclear(rows);
    }
    db_execute(pg, "COMMIT");
}

static void run_batch(pqb_conn *conn, unsigned flags, const recording *all, size_t first,
                      size_t end, replay *out)
{
    pqb_batch *const batch = pqb_batch_new(flags);

    for (const statement *s = &all->statements[first]; s < &all->statements[end]; s++)
        pqb_add_params(batch, s->sql, s->count, s->types, s->values, s->lengths, s->formats, 0);
    if (pqb_run(conn, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    for (size_t i = 0; i < end - first; i++) {
        const char *why = NULL;
        out->digests[first + i] = digest_of(pqb_affected(batch, i), pqb_result(batch, i));
        out->reasons[first + i] = pqb_merged(batch, i, &why) ? NULL : strdup(why);
    }
    pqb_batch_free(batch);
}

static replay run(const recording *all, const char *database, way how)
{
    char name[128];

    (void)snprintf(name, sizeof name, "%s_%d", database, (int)how);
    setenv("PGDATABASE", name, 1);

    PGconn *const pg = db_connect(NULL);
    pqb_conn *const conn = pqb_attach(pg);
    replay out = {allocate(all->count * sizeof(uint64_t)), allocate(all->count * sizeof(char *)),
                  NULL, -db_cpu_seconds(pg)};

    for (size_t first = 0; first < all->count; first += BATCH_SIZE) {
        const size_t end = all->count - first < BATCH_SIZE ? all->count : first + BATCH_SIZE;
        if (how == ONE_AT_A_TIME)
            run_singly(pg, all, first, end, &out);
        else
            run_batch(conn, how == MERGED ? PQB_MERGE | PQB_REGROUP : 0, all, first, end, &out);
    }
    out.seconds += db_cpu_seconds(pg);
    out.tables = db_text(pg, DIGEST_OF_TABLES);
    pqb_detach(conn);
    PQfinish(pg);
    return out;
}

static void compare(const recording *all, const replay *right, const replay *other)
{
    for (size_t i = 0; i < all->count; i++)
        if (other->digests[i] != right->digests[i])
            fail("statement %zu gave another result: %s", i, all->statements[i].sql);
    if (strcmp(other->tables, right->tables) != 0)
        fail("the tables differ");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("usage: replay RECORDING DATABASE");

    static recording all;
    static replay replays[WAYS];
    size_t merged = 0;

    all = read_recording(argv[1]);
    if (all.count == 0)
        fail("%s has no statement", argv[1]);
    for (way how = ONE_AT_A_TIME; how < WAYS; how++) {
        replays[how] = run(&all, argv[2], how);
        compare(&all, &replays[ONE_AT_A_TIME], &replays[how]);
    }
    for (size_t i = 0; i < all.count; i++)
        merged += replays[MERGED].reasons[i] == NULL;
    printf("%-22s %10zu %7.0f%%", argv[2], all.count, 100.0 * (double)merged / (double)all.count);
    for (way how = ONE_AT_A_TIME; how < WAYS; how++)
        printf(" %13.0f", 1000 * replays[how].seconds);
    for (size_t i = 0; i < all.count; i++) {
        const char *const sql = all.statements[i].sql;
        if (replays[MERGED].reasons[i] != NULL)
            printf("\n%s\t%.*s", replays[MERGED].reasons[i], (int)strcspn(sql, "\n"), sql);
    }
    printf("\n");
    return EXIT_SUCCESS;
}

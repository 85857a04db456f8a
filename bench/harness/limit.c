/*
 * The limit: one prepared statement in which the server makes up the keys itself. It does the
 * workload's lookups and writes with nothing to read from the client, so no client can be faster.
 */
#include "by_hand.h"
#include "db.h"

#include <endian.h>
#include <inttypes.h>

#define NUMBERS "(SELECT generate_series($1::int8, $2::int8) AS n) numbers"

static void open_limit(client *self)
{
    char key[64];
    (void)snprintf(key, sizeof key, "n * %d %% %" PRId64, KEY_STRIDE, workload_rows(self->work));

    self->pg = db_connect(self->way->host);
    db_execute(self->pg, "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;"
                         "SET enable_hashjoin = off; SET enable_mergejoin = off;"
                         "SET enable_memoize = off");
    if (self->work->shape == LOOKUP)
        db_execute(self->pg,
                   "PREPARE a AS SELECT id, payload FROM " NUMBERS ", bench_item WHERE id = %s",
                   key);
    else if (self->work->shape == UPDATE)
        db_execute(self->pg,
                   "PREPARE a AS UPDATE bench_item SET payload = $3, hits = hits + 1 "
                   "FROM " NUMBERS " WHERE id = %s",
                   key);
    else
        db_execute(self->pg, "PREPARE a AS INSERT INTO bench_item (id, payload) "
                             "SELECT generate_series($1::int8, $2::int8), $3");
}

/* For the workloads whose payloads are texts of one length. */
static void run_limit(client *self, int64_t first, size_t count)
{
    field fields[MAX_FIELDS] = {0};
    const int field_count = workload_fields(self->work, first, fields);
    const uint64_t ends[] = {htobe64((uint64_t)first), htobe64((uint64_t)first + count - 1)};
    const char *const values[] = {(const char *)&ends[0], (const char *)&ends[1], fields[1].bytes};
    const int lengths[] = {sizeof *ends, sizeof *ends, 0};
    const int formats[] = {1, 1, 0};

    PGresult *const result =
        PQexecPrepared(self->pg, "a", 1 + field_count, values, lengths, formats, 0);
    read_result(self, result);
    PQclear(result);
}

way server_limit(void)
{
    return (way){
        .name = "the limit", .open = open_limit, .run = run_limit, .close = close_connection};
}

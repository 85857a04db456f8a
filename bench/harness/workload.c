#include "workload.h"

#include "db.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LETTERS = 26 };

static const struct {
    const char *name;
    size_t usual, tenth;
    bool binary;
} mixes[] = {
    [VALUES_100_B] = {"100B", 100, 100, false},
    [VALUES_10_B] = {"10B", 10, 10, false},
    [VALUES_WIDE] = {"10columns", 20, 20, false},
    [VALUES_1_MB] = {"1MB", MEGABYTE, MEGABYTE, true},
    [VALUES_1_TO_10_K] = {"1kB+10kB", KILOBYTE, (size_t)10 * KILOBYTE, true},
    [VALUES_1_K_TO_1_M] = {"1kB+1MB", KILOBYTE, MEGABYTE, true},
};

static const char *const narrow_sql[] = {
    [LOOKUP] = "SELECT id, payload FROM bench_item WHERE id = $1",
    [INSERT] = "INSERT INTO bench_item (id, payload) VALUES ($1, $2)",
    [UPDATE] = "UPDATE bench_item SET payload = $2, hits = hits + 1 WHERE id = $1",
    [UPSERT] = ("INSERT INTO bench_item (id, payload) VALUES ($1, $2) ON CONFLICT (id) "
                "DO UPDATE SET payload = excluded.payload, hits = bench_item.hits + 1"),
};

#define TENANT_INSERT "INSERT INTO bench_item (id, payload, tenant) VALUES ($1, $2, $3)"

static const char *const tenant_sql[] = {
    [LOOKUP] = "SELECT id, payload FROM bench_item WHERE id = $1 AND tenant = $2",
    [INSERT] = TENANT_INSERT,
    [UPDATE] = "UPDATE bench_item SET payload = $2, hits = hits + 1 WHERE id = $1 AND tenant = $3",
    [UPSERT] =
        (TENANT_INSERT " ON CONFLICT (tenant, id) "
                       "DO UPDATE SET payload = excluded.payload, hits = bench_item.hits + 1"),
};

#define WIDE_INSERT "INSERT INTO bench_item VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"

static const char *const wide_sql[] = {
    [LOOKUP] = ("SELECT id, payload, hits, owner, weight, active, code, price, seen, token "
                "FROM bench_item WHERE id = $1"),
    [INSERT] = WIDE_INSERT,
    [UPDATE] = ("UPDATE bench_item SET payload = $2, hits = hits + $3, owner = $4, weight = $5, "
                "active = $6, code = $7, price = $8, seen = $9, token = $10 WHERE id = $1"),
    [UPSERT] = (WIDE_INSERT " ON CONFLICT (id) DO UPDATE SET payload = excluded.payload, "
                            "hits = bench_item.hits + 1, seen = excluded.seen"),
};

static const char other_insert[] = "INSERT INTO bench_item (payload, id) VALUES ($2, $1)";

#define CODE "NL-2041-B"
#define PRICE "1249.95"
#define SEEN "2024-03-09 14:25:36.5+00"
#define TOKEN "6f1c2a9e-3b7d-4e58-9a10-c4d2e8f7b635"
#define TEXT_FIELD(text) ((field){.kind = FIELD_TEXT, .bytes = (text), .length = sizeof(text) - 1})

/* One run of each letter, of the mix's greatest length. A shorter payload is a run's tail. */
static char *payloads[LETTERS];

const char *shape_name(statement_shape shape)
{
    static const char *const names[] = {"lookup", "insert", "update", "upsert"};
    return names[shape];
}

const char *workload_name(const workload *work)
{
    static const char *const twists[] = {"", "-planned-empty", "-trigger", "-alternating"};
    static char name[80];
    snprintf(name, sizeof name, "%s-%zu-%s%s", shape_name(work->shape), work->batch,
             mixes[work->values].name, twists[work->twist]);
    return name;
}

bool workload_is_binary(const workload *work)
{
    return mixes[work->values].binary;
}

size_t workload_mean_payload(const workload *work)
{
    return (9 * mixes[work->values].usual + mixes[work->values].tenth) / 10;
}

/*
 * The first update of a freshly loaded row costs more than later ones, as its page is full.
 * So a table that is written is small enough for the warm-up to bring it to a steady state.
 */
int64_t workload_rows(const workload *work)
{
    size_t rows = 10000;
    if (workload_is_binary(work))
        rows = 100;
    else if (work->shape == LOOKUP || work->twist == TWIST_PLANNED_EMPTY)
        rows = 100000;
    return (int64_t)(work->batch > rows ? work->batch : rows);
}

void workload_create(const workload *work, PGconn *pg)
{
    const size_t longest = mixes[work->values].tenth;
    for (int letter = 0; letter < LETTERS; letter++)
        if (!payloads[letter])
            payloads[letter] = memset(allocate(longest + 1), 'a' + letter, longest);

    db_execute(pg, "DROP TABLE IF EXISTS bench_item");
    db_execute(pg, "CHECKPOINT");
    db_execute(pg,
               "CREATE TABLE bench_item (id bigint PRIMARY KEY %s, payload %s NOT NULL, "
               "hits bigint NOT NULL DEFAULT 1 %s)",
               work->bad_every ? "CHECK (id >= 0)" : "",
               workload_is_binary(work) ? "bytea" : "text",
               work->values == VALUES_WIDE ? ", owner bigint, weight float8, active boolean, "
                                             "code text, price numeric(12, 2), "
                                             "seen timestamptz, token uuid"
                                           : "");
    /* The payloads would shrink to nothing, and the time would go to the compressor. */
    db_execute(pg, "ALTER TABLE bench_item ALTER payload SET STORAGE EXTERNAL");
    if (work->tenants > 0)
        db_execute(pg, "ALTER TABLE bench_item ADD tenant bigint, DROP CONSTRAINT bench_item_pkey, "
                       "ADD PRIMARY KEY (tenant, id)");
    if (work->shards > 0)
        db_execute(pg, "SELECT create_distributed_table('bench_item', '%s', shard_count => %d)",
                   work->tenants > 0 ? "tenant" : "id", work->shards);
    /* The PERFORM keeps the statements from merging. */
    if (work->twist == TWIST_TRIGGER)
        db_execute(pg, "CREATE OR REPLACE FUNCTION bench_pass() RETURNS trigger "
                       "LANGUAGE plpgsql AS 'BEGIN RETURN NEW; PERFORM 1; END';"
                       "CREATE TRIGGER pass BEFORE INSERT OR UPDATE ON bench_item "
                       "FOR EACH ROW EXECUTE FUNCTION bench_pass()");
}

void workload_fill(const workload *work, PGconn *pg)
{
    char tenant[32] = "";

    if (work->shape == INSERT)
        return;
    if (work->tenants > 0)
        snprintf(tenant, sizeof tenant, ", id %% %d", work->tenants);
    db_execute(pg,
               "INSERT INTO bench_item SELECT id, "
               "repeat(chr(97 + id %% 26), CASE id %% 10 WHEN 0 THEN %zu ELSE %zu END)::%s, 0 %s "
               "FROM generate_series(0, %" PRId64 ") id",
               mixes[work->values].tenth, mixes[work->values].usual,
               workload_is_binary(work) ? "bytea" : "text",
               work->values == VALUES_WIDE ? ", id, id / 7.0, true, '" CODE "', " PRICE ", '" SEEN
                                             "', '" TOKEN "'"
                                           : tenant,
               workload_rows(work) - 1);
    /* New statistics would make the server plan again. */
    if (work->twist != TWIST_PLANNED_EMPTY)
        db_execute(pg, "VACUUM ANALYZE bench_item");
}

const char *workload_sql(const workload *work, int variant)
{
    if (variant == 1)
        return other_insert;
    if (work->tenants > 0)
        return tenant_sql[work->shape];
    return work->values == VALUES_WIDE ? wide_sql[work->shape] : narrow_sql[work->shape];
}

int workload_variant(const workload *work, int64_t n)
{
    return work->twist == TWIST_ALTERNATING ? (int)(n % SQL_VARIANTS) : 0;
}

static bool is_bad(const workload *work, int64_t n)
{
    return work->bad_every && n % work->bad_every == work->bad_every / 2;
}

/* Keys are distinct within a batch. Every other upsert finds its row. */
static int64_t key_of(const workload *work, int64_t n)
{
    if (work->shape == INSERT)
        return n;
    if (work->shape == UPSERT)
        return n % 2 ? workload_rows(work) + n : n / 2 * KEY_STRIDE % workload_rows(work);
    return n * KEY_STRIDE % workload_rows(work);
}

static field payload_of(const workload *work, int64_t key)
{
    const size_t longest = mixes[work->values].tenth;
    const size_t length = key % 10 ? mixes[work->values].usual : longest;
    return (field){.kind = workload_is_binary(work) ? FIELD_BYTES : FIELD_TEXT,
                   .bytes = payloads[key % LETTERS] + (longest - length),
                   .length = length};
}

int workload_fields(const workload *work, int64_t n, field fields[MAX_FIELDS])
{
    const int64_t key = key_of(work, n);
    fields[0] = (field){.kind = FIELD_INT, .integer = is_bad(work, n) ? -key : key};
    int count = 1;
    if (work->shape != LOOKUP)
        fields[count++] = payload_of(work, key);
    if (work->tenants > 0)
        fields[count++] = (field){.kind = FIELD_INT, .integer = key % work->tenants};
    if (work->shape == LOOKUP || work->values != VALUES_WIDE)
        return count;
    fields[2] = (field){.kind = FIELD_INT, .integer = 1};
    fields[3] = (field){.kind = FIELD_INT, .integer = key * 31};
    fields[4] = (field){.kind = FIELD_FLOAT, .real = (double)key / 7};
    fields[5] = (field){.kind = FIELD_BOOL, .integer = key % 2};
    fields[6] = TEXT_FIELD(CODE);
    fields[7] = TEXT_FIELD(PRICE);
    fields[8] = TEXT_FIELD(SEEN);
    fields[9] = TEXT_FIELD(TOKEN);
    return MAX_FIELDS;
}

static void check_equal(const char *what, int64_t found, int64_t expected)
{
    if (found != expected)
        fail("the work was not done: %s is %" PRId64 ", not %" PRId64, what, found, expected);
}

void workload_check_answers(const workload *work, int64_t first, size_t count, tally seen,
                            ledger *written)
{
    /* A reader adds 1 for each column after the payload that holds something. */
    const int other_columns = work->values == VALUES_WIDE ? MAX_FIELDS - 2 : 0;
    tally expected = {0};
    for (int64_t n = first; n < first + (int64_t)count; n++) {
        if (is_bad(work, n)) {
            expected.failed++;
            continue;
        }
        const int64_t key = key_of(work, n);
        const field payload = payload_of(work, key);
        expected.affected++;
        if (work->shape == LOOKUP) {
            expected.checksum += row_checksum(key, payload.bytes, payload.length) + other_columns;
        } else {
            written->hits++;
            written->checksum += key + (int64_t)payload.length;
        }
    }
    check_equal("the sum of row counts", seen.affected, expected.affected);
    check_equal("the number of failures", seen.failed, expected.failed);
    check_equal("the checksum of the rows read", seen.checksum, expected.checksum);
}

void workload_check_table(PGconn *pg, ledger written)
{
    check_equal("the number of writes stored", db_integer(pg, "SELECT sum(hits) FROM bench_item"),
                written.hits);
    check_equal("the checksum of the table",
                db_integer(pg, "SELECT sum(hits * (id + octet_length(payload))) FROM bench_item"),
                written.checksum);
}

/*
 * Cuts the link at each byte of each way in which a pool sends, in both directions. Outcomes stay
 * true, what is not harmless runs at most once, and the next caller finds a clean session.
 */
#include "../faults/relay.h"
#include "../faults/sweep.h"
#include "fixture.h"

#include <stdio.h>
#include <string.h>

enum { MOST_BATCHES = 4, SAMPLES = 5, QUICK_CALLS = 8, PATIENT_MS = 600000 };

#define HARMLESS "INSERT INTO t VALUES ($1)"
/* Each row has a sequence of its own, which counts its runs whatever is rolled back. */
#define OTHER "SELECT leave($1)"
#define TENANT(id) "SET LOCAL app.tenant = " #id

typedef struct {
    const char *name;
    bool is_cold; /* the pool has yet to ask the catalog */
    bool is_loan;
    bool is_hot;          /* each batch also adds its own bit to one row */
    bool is_risky;        /* its first statement has failed several callers */
    bool has_quick_calls; /* the pool has seen enough of them */
    struct {
        unsigned flags;
        const char *sql;
        const char *setting; /* a statement in front of it */
    } batches[MOST_BATCHES];
} way_to_send;

static const way_to_send ways[] = {
    {"alone, behind a guard", .batches = {{0, HARMLESS, NULL}}},
    {"after questions", .is_cold = true,
     .batches = {{PQB_MERGE, HARMLESS, NULL}, {PQB_MERGE, HARMLESS, NULL}}},
    {"a shared send",
     .batches = {{0, HARMLESS, NULL}, {PQB_SERIALIZABLE, HARMLESS, NULL}, {0, HARMLESS, NULL}}},
    {"a shared transaction",
     .batches = {{0, HARMLESS, NULL}, {PQB_MERGE, HARMLESS, NULL}, {PQB_MERGE, HARMLESS, NULL}}},
    {"tenants", .batches = {{0, HARMLESS, TENANT(0)},
                            {PQB_MERGE, HARMLESS, TENANT(1)},
                            {PQB_MERGE, HARMLESS, NULL},
                            {PQB_MERGE, HARMLESS, TENANT(3)}}},
    {"a summed row", .is_hot = true,
     .batches = {{PQB_MERGE | PQB_REGROUP, HARMLESS, NULL},
                 {PQB_MERGE | PQB_REGROUP, HARMLESS, NULL},
                 {PQB_MERGE | PQB_REGROUP, HARMLESS, NULL}}},
    {"a trial", .is_hot = true, .is_risky = true,
     .batches = {{PQB_MERGE | PQB_REGROUP, HARMLESS, NULL},
                 {PQB_MERGE | PQB_REGROUP, HARMLESS, NULL},
                 {PQB_MERGE | PQB_REGROUP, HARMLESS, NULL}}},
    {"calls that share a send", .has_quick_calls = true,
     .batches = {{PQB_MERGE, OTHER, NULL}, {PQB_MERGE, OTHER, NULL}, {PQB_MERGE, OTHER, NULL}}},
    {"under a reset", .batches = {{0, HARMLESS, NULL},
                                  {0, HARMLESS, NULL},
                                  {0, OTHER, NULL},
                                  {PQB_INDEPENDENT, OTHER, NULL}}},
    {"after a loan", .is_loan = true, .batches = {{0, OTHER, NULL}, {0, HARMLESS, NULL}}}};

static int set_up(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data;
    without_notices(pg);
    pqb_add(batch, "SET app.tenant = nobody");
    return pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2) == PQB_OK ? 0 : -1;
}

static void add_bit(pqb_batch *batch, int bit)
{
    pqb_add(batch, "UPDATE total SET n = n + $1 WHERE id = $2", pqb_int(bit), pqb_int(1));
}

/* So many callers at one row make the pool take turns, and the connection learn to sum. */
static void heat_up(pqb_pool *pool)
{
    pqb_batch *batches[QUICK_CALLS];

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = new_insert(PQB_MERGE | PQB_REGROUP, -1);
        add_bit(batches[n], 0);
    }
    for (int round = 0; round < 2; round++)
        run_together(pool, batches, COUNT_OF(batches));
    CHECK(pqb_merged(batches[1], 1, NULL));
    free_batches(batches, COUNT_OF(batches));
}

static void be_refused(pqb_pool *pool)
{
    pqb_batch *const batch = new_insert(PQB_MERGE, -1);

    pqb_expect(batch, 0, 0);
    for (int n = 0; n < QUICK_CALLS; n++)
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_STATEMENT);
    pqb_batch_free(batch);
}

static void run_way(pqb_pool *pool, const way_to_send *way, pqb_batch **batches, size_t count)
{
    pqb_conn *conn = NULL;

    if (way->is_loan) {
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
        pqb_run(conn, batches[0]);
        CHECK_OK(pqb_pool_give_back(pool, conn));
    }
    run_together(pool, batches + way->is_loan, count - way->is_loan);
}

static void check_batch(const pqb_batch *batch, size_t id, bool is_disturbed)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, 0);
    const char *const kept = observe(test_format("SELECT count(*) FROM t WHERE id = %zu", id));

    CHECK(outcome != PQB_PENDING && outcome != PQB_UNCOMMITTED);
    CHECK((pqb_status(batch) == PQB_OK) == (outcome == PQB_COMMITTED));
    CHECK(pqb_status(batch) == PQB_OK || (is_disturbed && pqb_status(batch) == PQB_E_CONNECTION));
    CHECK(strcmp(kept, outcome == PQB_COMMITTED ? "1" : "0") == 0 ||
          (outcome == PQB_UNKNOWN && strcmp(kept, "1") == 0));
    CHECK_SEEN(test_format("SELECT last_value <= 1 FROM runs%zu", id), "t");
    CHECK_SEEN(
        test_format("SELECT count(*) FROM t WHERE id = %zu AND tenant <> '%s'", id,
                    strncmp(pqb_sql(batch, 0), "SET", 3) == 0 ? test_format("%zu", id) : "nobody"),
        "0");
}

/* Returns the bytes that went the fault's way; 0 if a fault did not strike. */
static size_t try_fault(relay *r, const way_to_send *way, link_fault fault)
{
    pqb_pool *const pool = pqb_pool_new(relay_next_dsn(r), 1);
    pqb_batch *batches[MOST_BATCHES] = {0};
    pqb_batch *const warming = pqb_batch_new(0);
    size_t count = 0;

    test_watchdog(30);
    test_context("%s, cut after %zu bytes of way %d", way->name, fault.offset, (int)fault.way);
    observe("DELETE FROM t; UPDATE total SET n = 0;"
            "SELECT setval('runs' || n, 1, false) FROM generate_series(0, 3) n");
    CHECK_OK(pqb_pool_on_setup(pool, set_up, NULL));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, PATIENT_MS));
    pqb_add(warming, way->is_cold ? "SELECT $1::int" : HARMLESS, pqb_int(-1));
    CHECK_OK(pqb_pool_run(pool, warming));
    for (int n = 0; way->has_quick_calls && n < QUICK_CALLS; n++) {
        pqb_batch *const call = pqb_batch_new(PQB_MERGE);
        pqb_add(call, OTHER, pqb_int(MOST_BATCHES));
        CHECK_OK(pqb_pool_run(pool, call));
        pqb_batch_free(call);
    }
    if (way->is_hot)
        heat_up(pool);
    if (way->is_risky)
        be_refused(pool);
    for (; count < MOST_BATCHES && way->batches[count].sql != NULL; count++) {
        batches[count] = pqb_batch_new(way->batches[count].flags);
        if (way->batches[count].setting != NULL)
            pqb_add(batches[count], way->batches[count].setting);
        pqb_add(batches[count], way->batches[count].sql, pqb_int((int64_t)count));
        if (way->is_hot)
            add_bit(batches[count], 1 << count);
    }

    /* After a pause, a guard is due. */
    test_sleep_ms(2);
    relay_arm(r, fault);
    run_way(pool, way, batches, count);
    CHECK(!way->is_risky || fault.kind != FAULT_NONE || COUNTER(pool, RESENDS) == (int64_t)count);
    const size_t bytes =
        fault.kind == FAULT_NONE || relay_has_struck(r) ? relay_count(r, fault.way) + 1 : 0;
    FILL(warming, "SHOW app.tenant");
    /* The cut may be yet to come. */
    for (int tries = 0; tries < 2 && pqb_pool_run(pool, warming) != PQB_OK; tries++)
        CHECK_STATUS(warming, PQB_E_CONNECTION);
    CHECK_STR(first_value(warming, 0), "nobody");
    pqb_pool_free(pool);
    relay_await_quiet(r);

    for (size_t n = 0; n < count; n++)
        check_batch(batches[n], n, fault.kind != FAULT_NONE);
    if (way->is_hot)
        CHECK_SEEN("SELECT n FROM total",
                   observe("SELECT coalesce(sum(1 << id::int), 0) FROM t WHERE id >= 0"));
    free_batches(batches, count);
    pqb_batch_free(warming);
    return bytes;
}

SCENARIO(cut)
{
    relay *const r = relay_open();
    dice d = dice_for(0);
    size_t tried = 0;
    size_t struck = 0;

    observe(
        "CREATE TABLE t (id bigint, n serial, tenant text DEFAULT current_setting('app.tenant'));"
        "CREATE TABLE total (id int PRIMARY KEY, n bigint); INSERT INTO total VALUES (1, 0);"
        "CREATE SEQUENCE runs0; CREATE SEQUENCE runs1; CREATE SEQUENCE runs2;"
        "CREATE SEQUENCE runs3; CREATE SEQUENCE runs4;"
        "CREATE FUNCTION leave(id bigint) RETURNS void LANGUAGE sql AS $$"
        " INSERT INTO t VALUES ($1);"
        " SELECT nextval('runs' || $1), set_config('app.tenant', 'left', false) $$");
    for (size_t n = 0; n < 2 * COUNT_OF(ways); n++) {
        const way_to_send *const way = &ways[n / 2];
        link_fault fault = {.kind = FAULT_NONE, .way = n % 2 ? TO_CLIENT : TO_SERVER};
        const size_t bytes = try_fault(r, way, fault);
        /* Questions and guards are long texts, whose bytes are all alike to the client. */
        const size_t count = sweep_size(SAMPLES, bytes < 600 ? bytes : 600);

        for (size_t k = 0; k < count; k++) {
            fault.kind = k % 2 ? FAULT_RESET : FAULT_CLOSE;
            fault.offset = k * bytes / count + roll(&d, (bytes + count - 1) / count);
            if (!sweep_takes(k))
                continue;
            tried++;
            struck += try_fault(r, way, fault) > 0;
        }
    }
    printf("%zu cuts, of which %zu struck\n", tried, struck);
    CHECK(2 * struck > tried);
    relay_close(r);
}

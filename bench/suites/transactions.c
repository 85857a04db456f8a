/* Statements that need earlier answers, and transactions over a 20 ms round trip. */
#include "../../examples/tpcc/tpcc.h"
#include "suites.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Orders with generated keys ---- */

enum { ORDERS = 200, LINES = 4, STATEMENTS = ORDERS * (1 + LINES), WARM_UP_BATCHES = 20 };
enum { REFERRING, REGROUPED, ONE_BY_ONE, WAITING, KEYS_KNOWN, SIDES };

static const char add_order[] = "INSERT INTO orders (customer) VALUES ($1) RETURNING id";
static const char add_known_order[] = "INSERT INTO orders VALUES ($1, $2)";
static const char add_line[] = "INSERT INTO line VALUES ($1, $2, $3)";

/* Each side has tables of its own, in a schema of its own. */
typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    pqb_batch *batch;
    int64_t orders;
} shop;

static void must_run(pqb_conn *conn, pqb_batch *batch)
{
    if (pqb_run(conn, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
}

static void run_referring(shop *s)
{
    pqb_batch_clear(s->batch);
    for (int n = 0; n < ORDERS; n++) {
        pqb_add(s->batch, add_order, pqb_int(++s->orders));
        const pqb_value key = pqb_ref(pqb_last_index(s->batch), 0);
        for (int line = 0; line < LINES; line++)
            pqb_add(s->batch, add_line, key, pqb_int(line), pqb_int(s->orders));
    }
    must_run(s->conn, s->batch);
}

static void check(const shop *s, bool succeeded)
{
    if (!succeeded)
        fail("%s", PQerrorMessage(s->pg));
}

static void send_prepared(const shop *s, const char *name, int count, const int64_t *numbers)
{
    char texts[3][24];
    const char *const values[] = {texts[0], texts[1], texts[2]};

    for (int n = 0; n < count; n++)
        snprintf(texts[n], sizeof texts[n], "%" PRId64, numbers[n]);
    check(s, PQsendQueryPrepared(s->pg, name, count, values, NULL, NULL, 0));
}

/* Reads this many results, and returns the first value of the last; 0 if it has none. */
static int64_t receive(const shop *s, int count)
{
    int64_t value = 0;

    while (count-- > 0) {
        PGresult *const result = PQgetResult(s->pg);
        check(s, PQresultStatus(result) != PGRES_FATAL_ERROR);
        value = PQntuples(result) > 0 ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : 0;
        if (PQresultStatus(result) != PGRES_PIPELINE_SYNC)
            check(s, PQgetResult(s->pg) == NULL);
        PQclear(result);
    }
    return value;
}

static int64_t await(const shop *s, int count)
{
    check(s, PQsendFlushRequest(s->pg) && PQflush(s->pg) == 0);
    return receive(s, count);
}

/* A prepared pipeline with one Sync. If it waits, an order's lines go with the next order. */
static void run_by_hand(shop *s, bool waits)
{
    int due = 0;

    for (int n = 0; n < ORDERS; n++, due += LINES) {
        int64_t key = ++s->orders;
        send_prepared(s, waits ? "order" : "known", waits ? 1 : 2, (const int64_t[]){key, key});
        due++;
        if (waits) {
            key = await(s, due);
            due = 0;
        }
        for (int line = 0; line < LINES; line++)
            send_prepared(s, "line", 3, (const int64_t[]){key, line, s->orders});
    }
    check(s, PQpipelineSync(s->pg));
    (void)receive(s, due + 1);
}

static void run_one_by_one(shop *s)
{
    for (int n = 0; n < ORDERS; n++) {
        send_prepared(s, "order", 1, (const int64_t[]){++s->orders});
        const int64_t key = await(s, 1);
        for (int line = 0; line < LINES; line++) {
            send_prepared(s, "line", 3, (const int64_t[]){key, line, s->orders});
            (void)await(s, 1);
        }
    }
    check(s, PQpipelineSync(s->pg));
    (void)receive(s, 1);
}

static double take_turn(void *data, int side, int round)
{
    shop *const s = &((shop *)data)[side];
    const double start = seconds_now();

    (void)round;
    if (s->pg == NULL)
        return 0;
    if (s->conn != NULL)
        run_referring(s);
    else if (side == ONE_BY_ONE)
        run_one_by_one(s);
    else
        run_by_hand(s, side == WAITING);
    return (seconds_now() - start) / STATEMENTS;
}

static shop open_shop(int side)
{
    shop s = {.pg = db_connect(NULL)};

    db_execute(s.pg,
               "DROP SCHEMA IF EXISTS bench_shop%d CASCADE; CREATE SCHEMA bench_shop%d;"
               "SET search_path = bench_shop%d;"
               "CREATE TABLE orders (id bigserial PRIMARY KEY, customer bigint);"
               "CREATE TABLE line (of bigint REFERENCES orders, n int, customer bigint,"
               " PRIMARY KEY (of, n))",
               side, side, side);
    if (side == REFERRING || side == REGROUPED) {
        s.conn = pqb_attach(s.pg);
        s.batch = pqb_batch_new(side == REGROUPED ? PQB_MERGE | PQB_REGROUP : 0);
        return s;
    }
    PQclear(PQprepare(s.pg, "order", add_order, 0, NULL));
    PQclear(PQprepare(s.pg, "known", add_known_order, 0, NULL));
    PQclear(PQprepare(s.pg, "line", add_line, 0, NULL));
    check(&s, PQenterPipelineMode(s.pg));
    return s;
}

static void close_shop(shop *s, int side)
{
    pqb_batch_free(s->batch);
    pqb_detach(s->conn);
    check(s, PQexitPipelineMode(s->pg));
    if (db_integer(s->pg, "SELECT count(*) FROM line l JOIN orders o ON of = id"
                          " AND l.customer = o.customer") != s->orders * LINES)
        fail("the lines do not fit their %" PRId64 " orders", s->orders);
    db_execute(s->pg, "DROP SCHEMA bench_shop%d CASCADE", side);
    PQfinish(s->pg);
}

/* Times the library's side against the others that have a target, which may be NO_TARGET. */
static void compare_shops(int subject, const char *const targets[SIDES])
{
    shop shops[SIDES] = {{0}};
    timing times[SIDES] = {{.name = "libpqbatch"},
                           {.name = "libpqbatch"},
                           {.name = "waiting for each statement"},
                           {.name = "a pipeline that waits for each key"},
                           {.name = tuned_pipeline().name}};

    for (int side = 0; side < SIDES; side++)
        if (side == subject || targets[side] != NULL)
            shops[side] = open_shop(side);
    for (int turn = 0; turn < SIDES * WARM_UP_BATCHES; turn++)
        (void)take_turn(shops, turn % SIDES, 0);

    const pqb_conn *const conn = shops[subject].conn;
    const int64_t merged = pqb_counter(conn, PQB_COUNT_MERGED);
    rounds_run(&(round_rules){.sides = SIDES, .take_turn = take_turn, .data = shops}, times);
    times[subject].merged_share = (double)(pqb_counter(conn, PQB_COUNT_MERGED) - merged) /
                                  (double)(times[subject].rounds * STATEMENTS);
    for (int side = 0; side < SIDES; side++)
        if (shops[side].pg != NULL)
            close_shop(&shops[side], side);
    for (int side = 0; side < SIDES; side++)
        if (targets[side] != NULL)
            report_speed(&times[subject], &times[side], targets[side]);
}

static void measure_referring(const workload *unused)
{
    (void)unused;
    compare_shops(REFERRING,
                  (const char *[SIDES]){
                      [ONE_BY_ONE] = NO_TARGET, [WAITING] = ">=4", [KEYS_KNOWN] = NO_TARGET});
}

static void measure_regrouped(const workload *unused)
{
    (void)unused;
    compare_shops(REGROUPED, (const char *[SIDES]){[KEYS_KNOWN] = ">=1.3"});
}

/* ---- References that carrying could slow down ---- */

/* Each pair is a lookup, and a statement that refers to its answer. */
typedef struct {
    const char *source;
    const char *user;
    int pairs;
    bool has_own_texts; /* no two users are alike, in any round */
} pairing;

typedef struct {
    const pairing *what;
    PGconn *pgs[2];
    pqb_conn *conn;
    pqb_batch *batch;
    int texts;
    int64_t rows[2];
} paired;

static int64_t wait_for_pair(PGconn *pg, const char *source, int key, const char *user)
{
    char text[16];
    const char *value = text;

    snprintf(text, sizeof text, "%d", key);
    PGresult *const first = PQexecParams(pg, source, 1, NULL, &value, NULL, NULL, 0);
    if (PQntuples(first) != 1)
        fail("%s", PQerrorMessage(pg));
    value = PQgetvalue(first, 0, 0);
    PGresult *const second = PQexecParams(pg, user, 1, NULL, &value, NULL, NULL, 0);
    const int64_t rows = PQntuples(second);
    PQclear(first);
    PQclear(second);
    return rows;
}

/* Side 0 refers, and side 1 waits for each statement. */
static double take_paired_turn(void *data, int side, int round)
{
    paired *const p = data;
    const double start = seconds_now();
    char user[160];

    (void)round;
    pqb_batch_clear(p->batch);
    if (side == 1)
        db_execute(p->pgs[1], "BEGIN");
    for (int n = 1; n <= p->what->pairs; n++) {
        snprintf(user, sizeof user, "%s /* %d */", p->what->user,
                 p->what->has_own_texts ? ++p->texts : 0);
        if (side == 1) {
            p->rows[1] += wait_for_pair(p->pgs[1], p->what->source, n * 100, user);
            continue;
        }
        pqb_add(p->batch, p->what->source, pqb_int((int64_t)n * 100));
        pqb_add(p->batch, user, pqb_ref(pqb_last_index(p->batch), 0));
    }
    if (side == 1)
        db_execute(p->pgs[1], "COMMIT");
    else
        must_run(p->conn, p->batch);
    for (size_t i = 1; i < pqb_batch_size(p->batch); i += 2)
        p->rows[0] += (int64_t)pqb_row_count(p->batch, i);
    return (seconds_now() - start) / (2 * p->what->pairs);
}

static void compare_pairs(const pairing *what)
{
    paired p = {.what = what, .pgs = {db_connect(NULL), db_connect(NULL)}};
    timing times[] = {{.name = "libpqbatch"}, {.name = "waiting for each statement"}};

    db_execute(p.pgs[0],
               "DROP TABLE IF EXISTS bench_node;"
               "CREATE TABLE bench_node (id int PRIMARY KEY, path text COLLATE \"C\");"
               "INSERT INTO bench_node SELECT n, '/' || n || '/' FROM generate_series(1, 100000) n;"
               "CREATE INDEX ON bench_node (path); ANALYZE bench_node");
    p.conn = pqb_attach(p.pgs[0]);
    p.batch = pqb_batch_new(0);
    for (int turn = 0; turn < 6; turn++)
        (void)take_paired_turn(&p, turn % 2, 0);
    rounds_run(&(round_rules){.sides = 2, .take_turn = take_paired_turn, .data = &p}, times);
    if (p.rows[0] == 0 || p.rows[0] != p.rows[1])
        fail("the sides found %" PRId64 " and %" PRId64 " rows", p.rows[0], p.rows[1]);
    pqb_batch_free(p.batch);
    pqb_detach(p.conn);
    db_execute(p.pgs[0], "DROP TABLE bench_node");
    PQfinish(p.pgs[0]);
    PQfinish(p.pgs[1]);
    report_speed(&times[0], &times[1], ">=1");
}

#define NODE " FROM bench_node WHERE id = $1"

static void measure_patterns(const workload *unused)
{
    (void)unused;
    compare_pairs(&(pairing){"SELECT path || '%'" NODE,
                             "SELECT id FROM bench_node WHERE path LIKE $1", 50, false});
}

static void measure_ranges(const workload *unused)
{
    (void)unused;
    compare_pairs(&(pairing){"SELECT id / 100" NODE,
                             "SELECT id FROM bench_node WHERE id <= $1 ORDER BY path LIMIT 5", 50,
                             false});
}

static void measure_keys(const workload *unused)
{
    (void)unused;
    compare_pairs(&(pairing){"SELECT id + 1" NODE, "SELECT path" NODE, 50, false});
}

static void measure_own_texts(const workload *unused)
{
    (void)unused;
    compare_pairs(&(pairing){"SELECT id + 1" NODE, "SELECT path" NODE, 500, true});
}

/* ---- Over the delay line ---- */

enum { FAR_ROUNDS = 15, FAR_WARM_UP = 3, IN_FLIGHT = 30 };

static const scale tpcc_size = {.warehouses = 1, .customers = 300, .items = 10000};

static void run_new_order(pqb_conn *conn, uint64_t *seed)
{
    const order wanted = random_order(seed, tpcc_size, 1);
    pqb_batch *const batch = pqb_batch_new(0);

    add_new_order(batch, &wanted);
    if (pqb_run(conn, batch) != PQB_OK && !has_unknown_item(batch))
        fail("%s", pqb_error_message(batch));
    pqb_batch_free(batch);
}

static void run_serializable_batches(pqb_conn *conn, uint64_t *seed)
{
    pqb_batch *batches[IN_FLIGHT];

    for (int n = 0; n < IN_FLIGHT; n++) {
        const pqb_value item = pqb_int((int64_t)(++*seed % (uint64_t)tpcc_size.items) + 1);
        batches[n] = pqb_batch_new(PQB_SERIALIZABLE);
        pqb_add(batches[n], "SELECT price FROM tpcc.item WHERE id = $1", item);
        pqb_add(batches[n], "UPDATE tpcc.stock SET quantity = 50 WHERE warehouse = 1 AND item = $1",
                item);
        pqb_seal(conn, batches[n]);
    }
    for (int n = 0; n < IN_FLIGHT; n++) {
        if (pqb_wait(conn, batches[n]) != PQB_OK || pqb_affected(batches[n], 1) != 1)
            fail("a batch did not update its row: %s", pqb_error_message(batches[n]));
        pqb_batch_free(batches[n]);
    }
}

/* The counter is the library's word; the clock shows from outside whether it is true. */
static void count_round_trips(void (*work)(pqb_conn *conn, uint64_t *seed), const char *target)
{
    const char *const host = getenv("BENCH_FAR_HOST");
    if (host == NULL) {
        report_skip("the whole case", target, "the delay line cannot run here");
        return;
    }

    PGconn *const pg = db_connect(host);
    pqb_conn *const conn = pqb_attach(pg);
    pqb_batch *const batch = pqb_batch_new(0);
    double waits[FAR_ROUNDS];
    double trips[FAR_ROUNDS];
    uint64_t seed = 1;

    if (create_database(conn, batch, tpcc_size) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    for (int round = 0; round < FAR_WARM_UP; round++)
        work(conn, &seed);
    for (int round = 0; round < FAR_ROUNDS; round++) {
        const int64_t before = pqb_counter(conn, PQB_COUNT_WAITS);
        const double start = seconds_now();
        db_execute(pg, "SELECT");
        const double middle = seconds_now();
        work(conn, &seed);
        trips[round] = (seconds_now() - middle) / (middle - start);
        waits[round] = (double)(pqb_counter(conn, PQB_COUNT_WAITS) - before);
    }
    if (check_database(conn, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    pqb_batch_free(batch);
    pqb_detach(conn);
    db_execute(pg, "DROP SCHEMA tpcc CASCADE");
    PQfinish(pg);
    report_samples("waits, by the counter", "count", target, waits, FAR_ROUNDS, "");
    report_samples("time, in round trips", "count", target, trips, FAR_ROUNDS, "");
}

static void measure_new_order(const workload *unused)
{
    (void)unused;
    count_round_trips(run_new_order, "<=2");
}

static void measure_serializable(const workload *unused)
{
    (void)unused;
    count_round_trips(run_serializable_batches, "<=4");
}

void suite_transactions(void)
{
    case_run("orders-with-generated-keys", measure_referring, NULL);
    case_run("orders-regrouped", measure_regrouped, NULL);
    case_run("references-into-like", measure_patterns, NULL);
    case_run("references-into-a-range", measure_ranges, NULL);
    case_run("references-into-a-key", measure_keys, NULL);
    case_run("references-in-500-texts", measure_own_texts, NULL);
    case_run("new-order-at-20ms", measure_new_order, NULL);
    case_run("30-serializable-at-20ms", measure_serializable, NULL);
}

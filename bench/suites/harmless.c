/* Work on which merging could lose, and the first work of a connection, with PQB_MERGE against
 * without. */
#include "../harness/script.h"
#include "suites.h"

enum {
    COLD_BATCHES = 10,
    /* Enough for the library to have tried all that it will. */
    WARM_UP_STATEMENTS = 20000,
    TURN_STATEMENTS = 500,
    MOST_CLIENTS = 4
};

typedef struct {
    const char *name;
    const char *tables;
    const char *batch; /* see script.h */
    unsigned flags;
    int clients; /* 0 means 1 */
} hazard;

#define ROWS(count) " FROM generate_series(1, " #count ") g"
#define RANDOM(below) "(random() * (" #below " - 1))::int"

#define ITEMS                                                                                      \
    "CREATE SEQUENCE ids; CREATE TABLE item (id bigint PRIMARY KEY, n int CHECK (n >= 0));"
#define COUNTERS ITEMS "INSERT INTO item SELECT g - 1, 0" ROWS(2000)
#define JOBS                                                                                       \
    "CREATE TABLE item AS SELECT g AS id, g % 10 AS tenant, md5(g::text) AS name, g AS at,"        \
    " CASE WHEN g % 1000 = 0 THEN 'new' ELSE 'done' END AS status" ROWS(200000) ";"
#define PARTITIONS(count)                                                                          \
    "CREATE TABLE item (id int PRIMARY KEY, n int) PARTITION BY LIST (id);"                        \
    "DO $$BEGIN FOR p IN 0.." #count " - 1 LOOP"                                                   \
    " EXECUTE format('CREATE TABLE item%s PARTITION OF item FOR VALUES IN (%1$s)', p);"            \
    " INSERT INTO item VALUES (p, 0); END LOOP; END$$"

#define PARTIAL_INDEX JOBS "CREATE INDEX ON item (at) WHERE status = 'new'"
#define NEXT_JOB                                                                                   \
    "SELECT 'SELECT id FROM item WHERE status = $1 AND at > $2 ORDER BY at LIMIT 1',"              \
    " 'new,' || " RANDOM(190000) ", false"
#define PREFIX_INDEX JOBS "CREATE INDEX ON item (tenant, name text_pattern_ops)"
#define BY_PREFIX                                                                                  \
    "SELECT 'SELECT id FROM item WHERE tenant = $1 AND name LIKE $2',"                             \
    " concat(g % 10, ',', left(md5(g::text), 12), '%'), false"
#define COUNT_UP(keys)                                                                             \
    "SELECT 'INSERT INTO item VALUES ($1, $2) ON CONFLICT (id) DO UPDATE"                          \
    " SET n = item.n + excluded.n', " RANDOM(keys) " || ',1', false"
#define CHANGE(keys)                                                                               \
    "SELECT 'UPDATE item SET n = n + 1 WHERE id = $1', " RANDOM(keys) "::text, false"
#define FIND(keys) "SELECT 'SELECT n FROM item WHERE id = $1', " RANDOM(keys) "::text, false"
#define ADD "SELECT 'INSERT INTO item VALUES ($1, $2)', nextval('ids') || ',1', false"
#define AFTER(command) "SELECT '" command "', '', false UNION ALL "
#define MANY_TEXTS(length)                                                                         \
    "SELECT format('SELECT n + %s FROM item WHERE id = $1', g / " #length "), (g % 2000)::text,"   \
    " false FROM generate_series(0, 300 * " #length " - 1) g"

static const hazard hazards[] = {
    {"four-writers", COUNTERS, COUNT_UP(2000) ROWS(1000), PQB_INDEPENDENT, MOST_CLIENTS},
    {"partial-index-16", PARTIAL_INDEX, NEXT_JOB ROWS(16), 0, 0},
    {"partial-index-600", PARTIAL_INDEX, NEXT_JOB ROWS(600), 0, 0},
    {"prefix-16", PREFIX_INDEX, BY_PREFIX ROWS(16), 0, 0},
    {"prefix-600", PREFIX_INDEX, BY_PREFIX ROWS(600), 0, 0},
    {"one-in-100-bad", ITEMS,
     "SELECT 'INSERT INTO item VALUES ($1, $2)', concat(nextval('ids'), ',', g % 100 - 1),"
     " g % 100 = 0" ROWS(10000),
     PQB_INDEPENDENT, 0},
    {"update-16", COUNTERS, CHANGE(2000) ROWS(16), 0, 0},
    {"hot-keys-600", COUNTERS, CHANGE(3) ROWS(600), 0, 0},
    {"set-role-200", ITEMS, AFTER("SET ROLE NONE") ADD ROWS(200), 0, 0},
    {"set-role-600-then-200", ITEMS,
     AFTER("SET ROLE NONE") ADD " FROM generate_series(1, CASE $1 WHEN 0 THEN 600 ELSE 200 END)", 0,
     0},
    {"search-path-200", ITEMS, AFTER("SET search_path = bench_hazard") ADD ROWS(200), 0, 0},
    {"300-texts-16", COUNTERS, MANY_TEXTS(16), 0, 0},
    {"300-texts-32", COUNTERS, MANY_TEXTS(32), 0, 0},
    {"1000-partitions-16", PARTITIONS(1000), FIND(1000) ROWS(16), 0, 0},
    {"200-partitions-independent-600", PARTITIONS(200), FIND(200) ROWS(600), PQB_INDEPENDENT, 0},
    {"1500-columns-32",
     "DO $$BEGIN EXECUTE (SELECT format('CREATE TABLE item (%s)',"
     " string_agg(format('c%s int', g), ','))" ROWS(1500) "); END$$",
     "SELECT sql, list, false" ROWS(
         32) ", (SELECT format('INSERT INTO item VALUES (%s)',"
             " string_agg('$' || g, ',')), string_agg(g::text, ',')" ROWS(
                 1500) ") AS wide (sql, list)",
     0, 0},
};

/* Four forms on each of six tables, in runs of 100. Ten runs make a batch. */
#define SIX_TABLES                                                                                 \
    "CREATE SEQUENCE ids; DO $$BEGIN FOR t IN 0..5 LOOP EXECUTE format('CREATE TABLE item%s (id "  \
    "bigint PRIMARY KEY,"                                                                          \
    " n int, note text); INSERT INTO item%1$s SELECT -g, 0" ROWS(2000) "', t); END LOOP; END$$"
#define MANY_FORMS                                                                                 \
    "SELECT format((ARRAY['INSERT INTO item%s VALUES ($1, 0)', 'SELECT n FROM item%s WHERE id = "  \
    "$1',"                                                                                         \
    " 'UPDATE item%s SET n = n + 1 WHERE id = $1', 'UPDATE item%s SET note = ''x'' WHERE id = "    \
    "$1'])"                                                                                        \
    "[1 + run % 4], run / 4 % 6), CASE run % 4 WHEN 0 THEN nextval('ids') ELSE -1 - (run * 100 + " \
    "g) % 2000 END::text,"                                                                         \
    " false FROM generate_series(0, 999) g, LATERAL (SELECT $1 * 10 + g / 100) AS r (run)"

/* What a new connection sends first. */
typedef struct {
    hazard work;
    int batches;
    const char *target;
    const char *merged_target;
} beginning;

static const beginning beginnings[] = {
    {{"first-1000-updates", COUNTERS,
      "SELECT 'UPDATE item SET n = n + 1 WHERE id = $1', (g * 7 % 2000)::text, false" ROWS(1000), 0,
      0},
     1,
     ">=0.9",
     NO_TARGET},
    {{"first-30000-of-24-forms", SIX_TABLES, MANY_FORMS, 0, 0}, 30, ">=1", ">=70"},
};

enum { MERGED, PLAIN, SIDES };

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    pqb_batch *batch;
    script *next;
    int batches_run;
} caller;

typedef struct {
    const hazard *work;
    int clients;
    int cold_batches;
    double cold_merged; /* the percentage of the statements, in the last cold turn */
    PGconn *admin;
    caller callers[SIDES][MOST_CLIENTS];
} trial;

static const hazard *chosen;
static const beginning *chosen_beginning; /* NULL for one of the hazards */

static void connect_side(trial *self, int side)
{
    for (int i = 0; i < self->clients; i++) {
        PGconn *const pg = db_connect(NULL);
        db_execute(pg, "SET search_path = bench_hazard");
        self->callers[side][i] =
            (caller){.pg = pg,
                     .conn = pqb_attach(pg),
                     .batch = pqb_batch_new(self->work->flags | (side == MERGED ? PQB_MERGE : 0))};
    }
}

static void disconnect_side(trial *self, int side)
{
    for (int i = 0; i < self->clients; i++) {
        const caller *const one = &self->callers[side][i];
        pqb_batch_free(one->batch);
        pqb_detach(one->conn);
        PQfinish(one->pg);
    }
}

static void *run_next(void *item)
{
    const caller *const one = item;
    script_run(one->next, one->conn, one->batch);
    return NULL;
}

/* Runs batches until both counts are reached, and returns the seconds that a statement took. */
static double run_batches(trial *self, int side, int batches, size_t least_statements)
{
    caller *const callers = self->callers[side];
    size_t statements = 0;
    double seconds = 0;

    for (int n = 0; n < batches || statements < least_statements; n++) {
        for (int i = 0; i < self->clients; i++)
            callers[i].next = script_make(self->admin, self->work->batch, callers[i].batches_run++);
        const double start = seconds_now();
        run_at_once(run_next, callers, self->clients, sizeof *callers);
        seconds += seconds_now() - start;
        statements += script_length(callers->next);
        for (int i = 0; i < self->clients; i++)
            script_free(callers[i].next);
    }
    return seconds / (double)statements / self->clients;
}

static double take_cold_turn(void *data, int side, int round)
{
    trial *const self = data;

    (void)round;
    connect_side(self, side);
    const double seconds = run_batches(self, side, self->cold_batches, 0);
    const pqb_conn *const conn = self->callers[side]->conn;
    if (side == MERGED)
        self->cold_merged = 100.0 * (double)pqb_counter(conn, PQB_COUNT_MERGED) /
                            (double)pqb_counter(conn, PQB_COUNT_STATEMENTS);
    disconnect_side(self, side);
    return seconds;
}

static double take_warm_turn(void *data, int side, int round)
{
    (void)round;
    return run_batches(data, side, 1, TURN_STATEMENTS);
}

static void measure_warm(trial *self)
{
    timing times[SIDES] = {0};

    for (int side = 0; side < SIDES; side++) {
        connect_side(self, side);
        const double until = seconds_now() + 1;
        for (size_t n = 0; n < WARM_UP_STATEMENTS && seconds_now() < until;
             n = (size_t)pqb_counter(self->callers[side]->conn, PQB_COUNT_STATEMENTS))
            (void)run_batches(self, side, 1, 0);
    }
    const pqb_conn *const conn = self->callers[MERGED]->conn;
    const int64_t statements = pqb_counter(conn, PQB_COUNT_STATEMENTS);
    const int64_t merged = pqb_counter(conn, PQB_COUNT_MERGED);
    rounds_run(&(round_rules){SIDES, take_warm_turn, self, .time_factor = 0.7}, times);
    times[MERGED].merged_share = (double)(pqb_counter(conn, PQB_COUNT_MERGED) - merged) /
                                 (double)(pqb_counter(conn, PQB_COUNT_STATEMENTS) - statements);
    report_ratio("warm", &times[MERGED], &times[PLAIN], ">=0.9");
    for (int side = 0; side < SIDES; side++)
        disconnect_side(self, side);
}

static void measure(const workload *unused)
{
    trial self = {.work = chosen,
                  .clients = chosen->clients ? chosen->clients : 1,
                  .cold_batches = chosen_beginning ? chosen_beginning->batches : COLD_BATCHES,
                  .admin = db_connect(NULL)};
    timing times[SIDES] = {0};

    (void)unused;
    db_execute(self.admin, "DROP SCHEMA IF EXISTS bench_hazard CASCADE;"
                           "CREATE SCHEMA bench_hazard; SET search_path = bench_hazard");
    db_execute(self.admin, "%s", chosen->tables);
    db_execute(self.admin, "DO $$BEGIN EXECUTE (SELECT 'ANALYZE ' || string_agg(tablename, ', ') "
                           "FROM pg_tables WHERE schemaname = 'bench_hazard'); END$$");
    if (chosen_beginning == NULL)
        measure_warm(&self);
    rounds_run(&(round_rules){SIDES, take_cold_turn, &self, .least_rounds = 2, .time_factor = 0.7},
               times);
    if (chosen_beginning == NULL) {
        report_ratio("first ten batches", &times[MERGED], &times[PLAIN], ">=0.8");
    } else {
        report_ratio("new connection", &times[MERGED], &times[PLAIN], chosen_beginning->target);
        report_value("merged", "%", chosen_beginning->merged_target, self.cold_merged, "");
    }
    db_execute(self.admin, "DROP SCHEMA bench_hazard CASCADE");
    PQfinish(self.admin);
}

void suite_harmless(void)
{
    for (chosen = hazards; chosen < hazards + COUNT_OF(hazards); chosen++)
        case_run(chosen->name, measure, NULL);
    for (size_t i = 0; i < COUNT_OF(beginnings); i++) {
        chosen_beginning = &beginnings[i];
        chosen = &chosen_beginning->work;
        case_run(chosen->name, measure, NULL);
    }
}

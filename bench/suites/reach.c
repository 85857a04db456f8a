/* Work that is shaped as real programs' is, against the hand-tuned pipeline. */
#include "suites.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    BATCH = 1000,
    /* Enough for a kind with a quarter of each batch to have repaid its questions and been timed.
     */
    WARM_UP_BATCHES = 40,
    MOST_KINDS = 5,
    MOST_VALUES = 3,
    READ_EVERY = 256,
    ACCOUNTS = 10000,
    TELLERS = 1000
};

/*
 * Each letter of values stands for one: a random (a)ccount or (t)eller, or the (n)umber of the
 * turn, all the same throughout a turn; the number of the (s)tatement; or a short te(x)t.
 */
typedef struct {
    const char *sql;
    const char *values;
} kind;

/* Every statement has one row. One that reads it finds its own first value in the first column. */
typedef struct {
    const char *name;
    const char *target;
    unsigned flags;
    const char *tables;
    kind turn[MOST_KINDS];
    const char *writes; /* a query for the number of statements that have written */
} program;

#define ACCOUNT                                                                                    \
    "CREATE TABLE account (id bigint PRIMARY KEY, owner bigint, balance bigint, name text,"        \
    " changed timestamptz) WITH (fillfactor = 50);"                                                \
    "INSERT INTO account SELECT g, g, 0, md5(g::text) FROM generate_series(0, 9999) g;"
#define CREDIT "UPDATE account SET balance = balance + 1 WHERE id = $1"
#define LINE                                                                                       \
    {                                                                                              \
        "INSERT INTO line VALUES ($1, $2, $3)", "snx"                                              \
    }
#define BY_OWNER                                                                                   \
    {                                                                                              \
        "SELECT owner, balance FROM account WHERE owner = $1", "a"                                 \
    }

static const program programs[] = {
    {"join",
     ">=1.9",
     0,
     ACCOUNT "CREATE TABLE person (id bigint PRIMARY KEY, name text);"
             "INSERT INTO person SELECT id, name FROM account",
     {{"SELECT a.id, a.balance, p.name FROM account a JOIN person p ON p.id = a.owner"
       " WHERE a.id = $1",
       "a"}},
     "SELECT 0"},
    {"audit-trigger",
     ">=1.55",
     0,
     "CREATE TABLE item (id bigint PRIMARY KEY, name text);"
     "CREATE TABLE audit (id bigint, name text, at timestamptz);"
     "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS"
     " 'BEGIN INSERT INTO audit VALUES (NEW.id, NEW.name, now()); RETURN NEW; END';"
     "CREATE TRIGGER audit AFTER INSERT ON item FOR EACH ROW EXECUTE FUNCTION audit()",
     {{"INSERT INTO item VALUES ($1, $2)", "sx"}},
     "SELECT count(*) FROM audit"},
    {"order-and-lines",
     ">=1.5",
     PQB_REGROUP,
     "CREATE TABLE purchase (id bigint PRIMARY KEY, account bigint, note text);"
     "CREATE TABLE line (id bigint PRIMARY KEY, purchase bigint REFERENCES purchase, item text)",
     {{"INSERT INTO purchase VALUES ($1, $2, $3)", "nax"}, LINE, LINE, LINE, LINE},
     "SELECT (SELECT count(*) FROM purchase) + count(*) FROM line"},
    {"timestamp-trigger",
     ">=1.3",
     0,
     ACCOUNT "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS"
             " 'BEGIN NEW.changed := now(); RETURN NEW; END';"
             "CREATE TRIGGER touch BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION touch()",
     {{CREDIT, "a"}},
     "SELECT sum(balance) FROM account WHERE changed IS NOT NULL"},
    {"four-kinds",
     ">=1.3",
     PQB_REGROUP,
     ACCOUNT "CREATE TABLE teller (id bigint PRIMARY KEY, balance bigint) WITH (fillfactor = 50);"
             "INSERT INTO teller SELECT generate_series(0, 999), 0;"
             "CREATE TABLE history (account bigint, teller bigint, note text)",
     {{CREDIT, "a"},
      {"SELECT id, balance FROM account WHERE id = $1", "a"},
      {"UPDATE teller SET balance = balance + 1 WHERE id = $1", "t"},
      {"INSERT INTO history VALUES ($1, $2, $3)", "atx"}},
     "SELECT (SELECT sum(balance) FROM account) + (SELECT sum(balance) FROM teller) + count(*)"
     " FROM history"},
    /* A lookup by owner might find any row that is written by id. */
    {"nothing-may-move",
     ">=0.93",
     PQB_REGROUP,
     ACCOUNT "CREATE UNIQUE INDEX ON account (owner)",
     {{CREDIT, "a"},
      BY_OWNER,
      {"INSERT INTO account (id, balance, name) VALUES ($1, 1, $2)", "sx"},
      BY_OWNER},
     "SELECT sum(balance) FROM account"},
};

static const char text[] = "a line of some thirty letters";

enum { LIBRARY, TUNED, SIDES };

typedef struct {
    const program *work;
    int64_t kinds;
    int64_t next; /* the number of the first statement that has not run */
    int64_t writes;
    PGconn *pg[SIDES];
    pqb_conn *conn;
    pqb_batch *batch;
} match;

static const program *chosen;

static const kind *kind_of(const match *m, int64_t n)
{
    return &m->work->turn[n % m->kinds];
}

static int64_t number_for(const match *m, int64_t n, char letter)
{
    const int64_t turn = n / m->kinds;
    uint64_t random = (uint64_t)turn * UINT64_C(0x9E3779B97F4A7C15);

    random = (random ^ random >> 31) * UINT64_C(0xBF58476D1CE4E5B9) >> 32;
    if (letter == 'a' || letter == 't')
        return (int64_t)(random % (letter == 'a' ? ACCOUNTS : TELLERS));
    return letter == 'n' ? turn : ACCOUNTS + n;
}

/* first is NULL if the statement returned no row. */
static void check_answer(match *m, int64_t n, int64_t affected, const char *first)
{
    if (affected != 1 ||
        (first != NULL && strtoll(first, NULL, 10) != number_for(m, n, kind_of(m, n)->values[0])))
        fail("statement %" PRId64 " has a wrong answer: %s", n, kind_of(m, n)->sql);
    m->writes += first == NULL;
}

/* ---- The library ---- */

static void run_library(match *m)
{
    for (int64_t n = m->next; n < m->next + BATCH; n++) {
        const kind *const one = kind_of(m, n);
        pqb_value values[MOST_VALUES];
        size_t count = 0;
        for (const char *letter = one->values; *letter != '\0'; letter++)
            values[count++] = *letter == 'x' ? pqb_text(text) : pqb_int(number_for(m, n, *letter));
        pqb_add_values(m->batch, one->sql, count, values);
    }
    if (pqb_run(m->conn, m->batch) != PQB_OK)
        fail("%s", pqb_error_message(m->batch));
    for (size_t i = 0; i < BATCH; i++) {
        const char *first = NULL;
        if (pqb_row_count(m->batch, i) > 0)
            (void)pqb_get_text(m->batch, i, 0, 0, &first, NULL);
        check_answer(m, m->next + (int64_t)i, pqb_affected(m->batch, i), first);
    }
    pqb_batch_clear(m->batch);
}

/* ---- By hand: prepared, numbers in binary, one Sync ---- */

static const char *const names[MOST_KINDS] = {"a", "b", "c", "d", "e"};

static void check(PGconn *pg, bool succeeded)
{
    if (!succeeded)
        fail("%s", PQerrorMessage(pg));
}

static void send_by_hand(const match *m, int64_t n)
{
    uint64_t numbers[MOST_VALUES];
    const char *values[MOST_VALUES];
    int lengths[MOST_VALUES];
    int formats[MOST_VALUES];
    int count = 0;

    for (const char *letter = kind_of(m, n)->values; *letter != '\0'; letter++, count++) {
        formats[count] = *letter != 'x';
        numbers[count] = formats[count] ? htobe64((uint64_t)number_for(m, n, *letter)) : 0;
        values[count] = formats[count] ? (const char *)&numbers[count] : text;
        lengths[count] = sizeof *numbers;
    }
    check(m->pg[TUNED], PQsendQueryPrepared(m->pg[TUNED], names[n % m->kinds], count, values,
                                            lengths, formats, 0));
}

static void read_by_hand(match *m, int64_t n)
{
    PGresult *const result = PQgetResult(m->pg[TUNED]);

    check_answer(m, n, strtoll(PQcmdTuples(result), NULL, 10),
                 PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : NULL);
    PQclear(result);
    check(m->pg[TUNED], PQgetResult(m->pg[TUNED]) == NULL);
}

static void run_tuned(match *m)
{
    PGconn *const pg = m->pg[TUNED];
    int64_t unread = m->next;

    for (int64_t sent = m->next; sent < m->next + BATCH;) {
        send_by_hand(m, sent++);
        if ((sent - m->next) % READ_EVERY != 0)
            continue;
        check(pg, PQconsumeInput(pg));
        while (unread < sent && !PQisBusy(pg))
            read_by_hand(m, unread++);
    }
    check(pg, PQpipelineSync(pg));
    while (unread < m->next + BATCH)
        read_by_hand(m, unread++);

    PGresult *const sync = PQgetResult(pg);
    check(pg, PQresultStatus(sync) == PGRES_PIPELINE_SYNC);
    PQclear(sync);
}

/* ---- The match ---- */

static double take_turn(void *data, int side, int round)
{
    match *const m = data;
    const double start = seconds_now();

    (void)round;
    (side == LIBRARY ? run_library : run_tuned)(m);
    m->next += BATCH;
    return (seconds_now() - start) / BATCH;
}

static void set_up(match *m)
{
    for (int side = 0; side < SIDES; side++) {
        m->pg[side] = db_connect(NULL);
        db_execute(m->pg[side], "SET search_path = bench_reach");
    }
    db_execute(m->pg[TUNED],
               "DROP SCHEMA IF EXISTS bench_reach CASCADE; CREATE SCHEMA bench_reach");
    db_execute(m->pg[TUNED], "%s", m->work->tables);
    /* A table that is known to be empty would be scanned for each foreign key. */
    db_execute(m->pg[TUNED], "DO $$DECLARE t regclass; BEGIN FOR t IN SELECT oid FROM pg_class"
                             " WHERE relnamespace = 'bench_reach'::regnamespace AND relkind = 'r'"
                             " AND pg_relation_size(oid) > 0"
                             " LOOP EXECUTE 'ANALYZE ' || t; END LOOP; END$$");
    db_execute(m->pg[TUNED], "CHECKPOINT");

    do
        PQclear(PQprepare(m->pg[TUNED], names[m->kinds], m->work->turn[m->kinds].sql, 0, NULL));
    while (++m->kinds < MOST_KINDS && m->work->turn[m->kinds].sql != NULL);
    check(m->pg[TUNED], PQenterPipelineMode(m->pg[TUNED]));
    m->conn = pqb_attach(m->pg[LIBRARY]);
    m->batch = pqb_batch_new(PQB_MERGE | m->work->flags);
}

static void measure(const workload *unused)
{
    match m = {.work = chosen};
    timing times[SIDES] = {{.name = "libpqbatch"}, {.name = tuned_pipeline().name}};

    (void)unused;
    set_up(&m);
    for (int turn = 0; turn < SIDES * WARM_UP_BATCHES; turn++)
        (void)take_turn(&m, turn % SIDES, 0);

    const int64_t merged = pqb_counter(m.conn, PQB_COUNT_MERGED);
    const int64_t statements = pqb_counter(m.conn, PQB_COUNT_STATEMENTS);
    rounds_run(&(round_rules){.sides = SIDES, .take_turn = take_turn, .data = &m}, times);
    times[LIBRARY].merged_share = (double)(pqb_counter(m.conn, PQB_COUNT_MERGED) - merged) /
                                  (double)(pqb_counter(m.conn, PQB_COUNT_STATEMENTS) - statements);
    pqb_batch_free(m.batch);
    pqb_detach(m.conn);
    if (db_integer(m.pg[LIBRARY], m.work->writes) != m.writes)
        fail("the tables do not show the %" PRId64 " writes", m.writes);
    db_execute(m.pg[LIBRARY], "DROP SCHEMA bench_reach CASCADE");
    for (int side = 0; side < SIDES; side++)
        PQfinish(m.pg[side]);
    report_speed(&times[LIBRARY], &times[TUNED], m.work->target);
}

void suite_reach(void)
{
    for (chosen = programs; chosen != programs + COUNT_OF(programs); chosen++)
        case_run(chosen->name, measure, NULL);
}

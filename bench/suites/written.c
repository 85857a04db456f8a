/* SQL as programs write it: with literals, comments, casts and several rows. */
#include "suites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { STATEMENTS = 1000, TABLE_ROWS = 10000, MOST_ROWS = 100, LINE_SIZE = 200, VALUES = 5 };
enum { INT8 = 20, INT2 = 21, INT4 = 23, WARM_UP_TURNS = 8, READ_EVERY = 256, MOST_SIDES = 3 };

typedef enum { LITERALS, UNLIKE, PARAMETERS, COMMENTED, SIZED, CAST } spelling;
typedef enum { MERGING, NO_FLAG, PIPELINE, JOINED } method;

typedef struct {
    const char *name;
    method method;
    spelling spelling;
} side;

/* The first side is set against each of the others. */
typedef struct {
    const char *name;
    statement_shape shape;
    int rows;
    const char *target;
    side sides[MOST_SIDES];
} written_case;

typedef struct {
    const char *sql;
    int count;
    Oid types[VALUES];
    const char *values[VALUES];
    char room[VALUES][LINE_SIZE / 4];
} statement;

typedef struct {
    const written_case *what;
    PGconn *admin;
    client clients[MOST_SIDES];
    statement statements[STATEMENTS];
    int count;
    char texts[STATEMENTS * 10 * LINE_SIZE];
    char joined[STATEMENTS * 10 * LINE_SIZE];
    int64_t next;
    int amounts[TABLE_ROWS]; /* what updates have left in each row */
    int64_t inserted;        /* the sum of the amounts that inserts have */
    tally expected;
} arena;

static const written_case *chosen;

/* ---- The statements ---- */

#define HOST "web-%02d"
#define LINE "request %d took too long, it's said"
#define QUOTED_LINE "'request %d took too long, it''s said'"
#define AT "2026-01-02 03:04:%02d+00"
#define INSERT_INTO "INSERT INTO bench_item (id, host, n, line, at) VALUES "

/* Enters row n in the books, and returns its key. */
static int64_t next_row(arena *state, int *amount)
{
    const int64_t n = state->next++;
    const statement_shape shape = state->what->shape;
    const int64_t key = shape == INSERT ? n : n * KEY_STRIDE % TABLE_ROWS;

    *amount = (int)(n * KEY_STRIDE % 65521);
    state->expected.affected++;
    if (shape == INSERT)
        state->inserted += *amount;
    else if (shape == UPDATE)
        state->amounts[key] = *amount;
    else
        state->expected.checksum += key;
    return key;
}

static int write_literals(arena *state, spelling how, char *out)
{
    int n = 0;
    int64_t key = next_row(state, &n);

    if (state->what->shape == UPDATE)
        return sprintf(out,
                       "UPDATE bench_item SET n = %d, line = " QUOTED_LINE " WHERE id = %" PRId64,
                       n, n, key);
    if (how == UNLIKE)
        return sprintf(out, "SELECT id, line AS l%" PRId64 " FROM bench_item WHERE id = %" PRId64,
                       state->next, key);
    if (state->what->shape == LOOKUP)
        return sprintf(out, "SELECT id, line FROM bench_item WHERE id = %" PRId64, key);

    int length = sprintf(out, INSERT_INTO);
    for (int row = 0; row < state->what->rows; row++) {
        key = row > 0 ? next_row(state, &n) : key;
        length +=
            sprintf(out + length, "%s(%" PRId64 ", '" HOST "', %d, " QUOTED_LINE ", '" AT "')",
                    row > 0 ? ", " : "", key, n % 100, n, n, n % 60);
    }
    return length;
}

/* As psycopg gives it. */
static Oid type_by_size(int64_t number)
{
    return number <= INT16_MAX ? INT2 : number <= INT32_MAX ? INT4 : INT8;
}

static int write_parameters(arena *state, spelling how, statement *one, char *out)
{
    static const char *const texts[][2] = {
        {INSERT_INTO "($1, $4, $2, $3, $5)",
         INSERT_INTO "($1::BIGINT, $4::VARCHAR, $2::INTEGER, $3::VARCHAR,"
                     " $5::TIMESTAMP WITH TIME ZONE)"},
        {"UPDATE bench_item SET n=$2, line=$3 WHERE bench_item.id = $1",
         "UPDATE bench_item SET n=$2::INTEGER, line=$3::VARCHAR WHERE bench_item.id = $1::BIGINT"}};
    const bool updates = state->what->shape == UPDATE;
    int n = 0;
    const int64_t key = next_row(state, &n);

    one->count = updates ? 3 : VALUES;
    sprintf(one->room[0], "%" PRId64, key);
    sprintf(one->room[1], "%d", n);
    sprintf(one->room[2], LINE, n);
    sprintf(one->room[3], HOST, n % 100);
    sprintf(one->room[4], AT, n % 60);
    for (int i = 0; i < VALUES; i++)
        one->values[i] = one->room[i];
    one->types[0] = how >= SIZED ? type_by_size(key) : 0;
    one->types[1] = how >= SIZED ? type_by_size(n) : 0;
    if (how != COMMENTED)
        return sprintf(out, "%s", texts[updates][how == CAST]);
    return sprintf(out, "%s /* traceparent='00-%032" PRIx64 "-%016x-01' */", texts[updates][0],
                   state->next * KEY_STRIDE, n);
}

static void write_statements(arena *state, spelling how)
{
    char *out = state->texts;
    char *joined = state->joined;

    state->expected = (tally){0};
    state->count = state->what->rows > 1 ? STATEMENTS / 10 : STATEMENTS;
    for (int i = 0; i < state->count; i++) {
        statement *const one = &state->statements[i];
        *one = (statement){.sql = out};
        out += 1 + (how <= UNLIKE ? write_literals(state, how, out)
                                  : write_parameters(state, how, one, out));
        joined += sprintf(joined, "%s;", one->sql);
    }
}

/* ---- The ways to run them ---- */

static void run_library(const arena *state, client *self)
{
    for (const statement *one = state->statements; one < state->statements + state->count; one++)
        pqb_add_params(self->batch, one->sql, one->count, one->types, one->values, NULL, NULL, 0);
    if (pqb_run(self->conn, self->batch) != PQB_OK)
        fail("%s", pqb_error_message(self->batch));
    for (size_t i = 0; i < (size_t)state->count; i++) {
        int64_t key = 0;
        self->seen.affected += pqb_affected(self->batch, i);
        if (state->what->shape == LOOKUP && pqb_get_int(self->batch, i, 0, 0, &key) == PQB_OK)
            self->seen.checksum += key;
    }
    pqb_batch_clear(self->batch);
}

/* False at the end of a statement's results. */
static bool read_next(client *self)
{
    PGresult *const result = PQgetResult(self->pg);

    if (result == NULL)
        return false;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR)
        fail("%s", PQresultErrorMessage(result));
    self->seen.affected += strtoll(PQcmdTuples(result), NULL, 10);
    if (PQntuples(result) > 0)
        self->seen.checksum += strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return true;
}

/* Reading now and then overlaps the server's work. */
static void run_pipeline(const arena *state, client *self)
{
    int ended = 0;

    for (int i = 0; i < state->count; i++) {
        PQsendQueryParams(self->pg, state->statements[i].sql, 0, NULL, NULL, NULL, NULL, 0);
        if (i % READ_EVERY == READ_EVERY - 1 && PQconsumeInput(self->pg))
            while (ended < i && !PQisBusy(self->pg))
                ended += !read_next(self);
    }
    PQpipelineSync(self->pg);
    while (ended < state->count)
        ended += !read_next(self);
    PQclear(PQgetResult(self->pg));
}

static void check_equal(const char *what, int64_t found, int64_t expected)
{
    if (found != expected)
        fail("the work was not done: %s is %" PRId64 ", not %" PRId64, what, found, expected);
}

static void check_table(arena *state)
{
    int64_t sum = state->inserted;

    for (int key = 0; key < TABLE_ROWS; key++)
        sum += state->amounts[key];
    check_equal("the table's sum",
                db_integer(state->admin, "SELECT coalesce(sum(n), 0) FROM bench_item"), sum);
}

static double take_turn(void *data, int n, int round)
{
    arena *const state = data;
    const side *const how = &state->what->sides[n];
    client *const self = &state->clients[n];

    (void)round;
    write_statements(state, how->spelling);
    self->seen = (tally){0};

    const double start = seconds_now();
    if (how->method == PIPELINE)
        run_pipeline(state, self);
    else if (how->method != JOINED)
        run_library(state, self);
    else if (PQsendQuery(self->pg, state->joined))
        while (read_next(self))
            continue;
    const double seconds = seconds_now() - start;

    check_equal("the sum of row counts", self->seen.affected, state->expected.affected);
    check_equal("the sum of the keys read", self->seen.checksum, state->expected.checksum);
    return seconds / state->count;
}

/* ---- The cases ---- */

static void measure_written(const workload *unused)
{
    arena *const state = allocate(sizeof *state);
    timing times[MOST_SIDES] = {0};
    int sides = 0;

    (void)unused;
    state->what = chosen;
    state->admin = db_connect(NULL);
    db_execute(state->admin,
               "DROP TABLE IF EXISTS bench_item; CHECKPOINT; CREATE TABLE bench_item"
               " (id bigint PRIMARY KEY, host text, n int, line text, at timestamptz)");
    db_execute(
        state->admin,
        "INSERT INTO bench_item SELECT g, 'web', 0, 'a line', now() FROM generate_series(0, %d) g",
        chosen->shape == INSERT ? -1 : TABLE_ROWS - 1);
    db_execute(state->admin, "VACUUM ANALYZE bench_item");
    for (; sides < MOST_SIDES && chosen->sides[sides].name != NULL; sides++) {
        const method how = chosen->sides[sides].method;
        client *const self = &state->clients[sides];
        times[sides].name = chosen->sides[sides].name;
        self->pg = db_connect(NULL);
        if (how == PIPELINE)
            PQenterPipelineMode(self->pg);
        self->conn = how <= NO_FLAG ? pqb_attach(self->pg) : NULL;
        self->batch = pqb_batch_new(how == MERGING ? PQB_MERGE : 0);
        for (int turn = 0; turn < WARM_UP_TURNS; turn++)
            take_turn(state, sides, turn);
    }

    const pqb_conn *const conn = state->clients[0].conn;
    const int64_t merged = pqb_counter(conn, PQB_COUNT_MERGED);
    rounds_run(&(round_rules){.sides = sides, .take_turn = take_turn, .data = state}, times);
    check_table(state);
    times[0].merged_share =
        (double)(pqb_counter(conn, PQB_COUNT_MERGED) - merged) / times[0].rounds / state->count;
    for (int n = 1; n < sides; n++)
        report_speed(&times[0], &times[n], chosen->target);
    for (int n = 0; n < sides; n++) {
        pqb_batch_free(state->clients[n].batch);
        pqb_detach(state->clients[n].conn);
        PQfinish(state->clients[n].pg);
    }
    PQfinish(state->admin);
    free(state);
}

/* clang-format off */
#define BY_HAND {{"", MERGING, LITERALS}, {"a pipeline", PIPELINE, LITERALS}, \
                 {"one joined text", JOINED, LITERALS}}
#define COMMENTS {{"", MERGING, COMMENTED}, {"no comments", MERGING, PARAMETERS}}
#define CASTS {{"", MERGING, CAST}, {"no casts", MERGING, SIZED}}
/* clang-format on */

void suite_written(void)
{
    static const written_case cases[] = {
        {"insert-literals", INSERT, 1, ">=4", BY_HAND},
        {"update-literals", UPDATE, 1, ">=2.5", BY_HAND},
        {"lookup-literals", LOOKUP, 1, ">=2.5", BY_HAND},
        {"insert-100-rows", INSERT, MOST_ROWS, ">=2", BY_HAND},
        {"insert-comments", INSERT, 1, ">=0.9", COMMENTS},
        {"update-comments", UPDATE, 1, ">=0.9", COMMENTS},
        {"insert-casts", INSERT, 1, ">=0.9", CASTS},
        {"update-casts", UPDATE, 1, ">=0.9", CASTS},
        {"lookup-unlike",
         LOOKUP,
         1,
         ">=0.95",
         {{"", MERGING, UNLIKE}, {"no flag", NO_FLAG, UNLIKE}}},
    };

    for (chosen = cases; chosen < cases + COUNT_OF(cases); chosen++)
        case_run(chosen->name, measure_written, NULL);
}

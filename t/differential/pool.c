/*
 * Threads and an event loop send random batches through a pool, while another connection holds
 * locks. The twin then runs them one at a time, each in a session as the setup leaves it. Answers
 * and stored data must agree, and nothing is excused.
 */
#include "pool.h"
#include "../pool/fixture.h"
#include "game.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, MOST_ROUTINES = 6, HOLD_MS = 25 };

typedef struct {
    int phases;        /* the schema changes before each */
    bool starts_plain; /* but not before the first, so that the pool comes to trust it */
    size_t most_connections;
    size_t tables;
    int batches; /* of each caller, in a phase */
    size_t routines;
    bool is_eager; /* short runs are made to merge; otherwise all options have their defaults */
} round_plan;

typedef struct {
    pthread_t thread;
    request *next;
    request *end;
} client;

static pqb_pool *pool;
static client clients[CALLERS];
static atomic_int at_work;
static const char *const *setup;
static const char *story = ""; /* the setup and the changes so far, for a failure's message */

/* ---- The pool's side ---- */

static int set_up(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    const round_plan *const plan = data;

    (void)pg;
    if (plan->is_eager)
        CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    for (const char *const *sql = setup; *sql != NULL; sql++)
        CHECK_OK(pqb_add(batch, *sql));
    return 0;
}

static void *run_thread(void *data)
{
    for (client *const me = data; me->next < me->end; me->next++) {
        pqb_conn *conn = NULL;
        PGconn *pg = NULL;

        if (!me->next->borrows) {
            pqb_pool_run(pool, me->next->batch);
            continue;
        }
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, me->next->account % 2 ? &pg : NULL));
        pqb_run(conn, me->next->batch);
        CHECK_OK(pqb_pool_give_back(pool, conn));
    }
    at_work--;
    return NULL;
}

static bool submit_next(client *who)
{
    if (who->next == who->end)
        return false;
    pqb_batch_set_data(who->next->batch, who);
    CHECK_OK(pqb_pool_submit(pool, who->next++->batch));
    return true;
}

static void *run_loop(void *unused)
{
    int waiting = 0;

    (void)unused;
    for (size_t n = THREADS; n < CALLERS; n++)
        waiting += submit_next(&clients[n]);
    while (waiting > 0)
        waiting -= !submit_next(pqb_batch_data(next_from_pool(pool)));
    at_work--;
    return NULL;
}

/* It takes one lock at a time, and waits for none, so it is part of no deadlock. */
static void hold_locks(dice d)
{
    for (int holds = roll(&d, 4); holds > 0 && at_work > 0; test_sleep_ms(roll(&d, 10))) {
        PGresult *const result = PQexec(
            test_observer(), expand(&d, NULL,
                                    "BEGIN; {SELECT FROM total FOR UPDATE NOWAIT|"
                                    "SELECT FROM account WHERE id = {0|1|2} FOR UPDATE NOWAIT|"
                                    "LOCK {a|b|c} IN {SHARE|ACCESS EXCLUSIVE} MODE NOWAIT}"));
        if (PQresultStatus(result) != PGRES_FATAL_ERROR) {
            test_sleep_ms(HOLD_MS);
            tally("locks_held", 1);
            holds--;
        }
        PQclear(result);
        observe("ROLLBACK");
    }
}

static void run_callers(dice *d, request *requests, int each)
{
    at_work = THREADS + 1;
    for (int n = 0; n < CALLERS; n++, requests += each)
        clients[n] = (client){.next = requests, .end = requests + each};
    for (int n = THREADS; n >= 0; n--)
        CHECK_INT(pthread_create(&clients[n].thread, NULL, n < THREADS ? run_thread : run_loop,
                                 &clients[n]),
                  0);
    /* How often it rolls depends on timing, so it has dice of its own. */
    hold_locks((dice){(uint64_t)roll(d, INT32_MAX)});
    for (int n = 0; n <= THREADS; n++)
        pthread_join(clients[n].thread, NULL);
}

/* ---- Requests ---- */

static int value_for(dice *d, char slot, const request *made)
{
    switch (slot) {
    case 'a':
        return made->account;
    case '1':
        return 1;
    case 'k':
        return roll(d, 3);
    case 'u':
        return 3 + roll(d, 100000);
    default:
        return chance(d, 1) ? -5000 : roll(d, 50);
    }
}

static request make_request(dice *d, const routine *chosen, int who, unsigned flags)
{
    request made = {.routine = chosen, .flags = flags, .borrows = who < THREADS && chance(d, 4)};

    made.account = chosen->is_common ? roll(d, COMMON_ACCOUNTS) : COMMON_ACCOUNTS + who;
    made.batch = pqb_batch_new(flags);
    for (size_t i = 0; i < chosen->count; i++) {
        const slotted_sql *const step = &chosen->steps[i];
        pqb_value values[MAX_VALUES];
        size_t n = 0;

        for (; step->slots[n] != '\0'; n++) {
            made.values[i][n] = test_format("%d", value_for(d, step->slots[n], &made));
            values[n] = pqb_text(made.values[i][n]);
        }
        CHECK_OK(pqb_add_values(made.batch, step->sql, n, values));
    }
    if (chosen->expects_row)
        CHECK_OK(pqb_expect(made.batch, 1, 1));
    return made;
}

static const char *describe(const request *one)
{
    const char *text = test_format("flags %u%s%s", one->flags, one->borrows ? ", on loan" : "",
                                   one->routine->expects_row ? ", expects a row" : "");

    for (size_t i = 0; i < one->routine->count; i++) {
        text = test_format("%s\n    %s --", text, one->routine->steps[i].sql);
        for (const char *const *value = one->values[i]; *value != NULL; value++)
            text = test_format("%s %s", text, *value);
    }
    return text;
}

/* A batch that failed gave its turn back, and so comes before the one that kept the same. */
static void find_place(request *one, int64_t in_callers_order)
{
    int64_t turn = 0;

    if (one->routine->is_common &&
        pqb_get_int(one->batch, one->routine->settings, 0, 0, &turn) != PQB_OK)
        FAIL("no turn: %s\n%s\n%s", pqb_error_message(one->batch), describe(one), story);
    one->place = turn > 0 ? 2 * turn + (pqb_status(one->batch) == PQB_OK) : in_callers_order;
}

static int compare_places(const void *left, const void *right)
{
    const request *const a = left;
    const request *const b = right;

    return a->account != b->account ? a->account - b->account
                                    : (a->place > b->place) - (a->place < b->place);
}

/* ---- Answers ---- */

/* A token is a transaction's id, which differs between the sides. */
static bool is_token(const PGresult *rows)
{
    return PQntuples(rows) > 0 && PQfnumber(rows, "token") == 0;
}

static void write_answer(FILE *out, int64_t affected, const PGresult *rows)
{
    fprintf(out, "%d [", (int)affected);
    for (int row = 0; row < PQntuples(rows) && !is_token(rows); row++)
        for (int n = 0; n < PQnfields(rows); n++)
            fprintf(out, "%s|", PQgetisnull(rows, row, n) ? "NULL" : PQgetvalue(rows, row, n));
    fputs("] ", out);
}

/* The caller frees it. */
static char *pools_answer(const request *one)
{
    pqb_batch *const batch = one->batch;
    test_text text;
    FILE *const out = test_text_open(&text);

    for (size_t i = 0; i < one->routine->count && i < pqb_error_index(batch); i++)
        write_answer(out, pqb_affected(batch, i), pqb_result(batch, i));
    fprintf(out, "status %d %s", pqb_status(batch), pqb_error_sqlstate(batch));
    CHECK(pqb_nothing_kept(batch) == (pqb_status(batch) != PQB_OK));
    return test_text_close(&text);
}

static void start_session(PGconn *twin)
{
    test_query(twin, "DISCARD ALL");
    for (const char *const *sql = setup; *sql != NULL; sql++)
        test_query(twin, *sql);
}

static char *twins_answer(PGconn *twin, const request *one)
{
    const routine *const steps = one->routine;
    test_text text;
    FILE *const out = test_text_open(&text);
    PGresult *last = NULL;
    int status = PQB_OK;

    start_session(twin);
    test_query(twin, "BEGIN");
    for (size_t i = 0; i < steps->count && status == PQB_OK; i++) {
        PQclear(last);
        last = PQexecParams(twin, steps->steps[i].sql, (int)strlen(steps->steps[i].slots), NULL,
                            one->values[i], NULL, NULL, 0);
        const int64_t affected = *PQcmdTuples(last) != 0 ? strtol(PQcmdTuples(last), NULL, 10) : -1;
        if (PQresultStatus(last) == PGRES_FATAL_ERROR ||
            (steps->expects_row && i + 1 == steps->count && affected != 1))
            status = PQB_E_STATEMENT;
        else
            write_answer(out, affected, last);
    }

    PGresult *const end = PQexec(twin, status == PQB_OK ? "COMMIT" : "ROLLBACK");
    const char *const sqlstate =
        PQresultErrorField(status == PQB_OK ? end : last, PG_DIAG_SQLSTATE);
    fprintf(out, "status %d %s", PQresultStatus(end) == PGRES_COMMAND_OK ? status : PQB_E_COMMIT,
            sqlstate != NULL ? sqlstate : "");
    PQclear(last);
    PQclear(end);
    return test_text_close(&text);
}

static void compare_answers(PGconn *twin, const request *one)
{
    char *const actual = pools_answer(one);
    char *const expected = twins_answer(twin, one);

    if (strcmp(actual, expected) != 0)
        FAIL("answers differ: %s\n  pool: %s %s\n  twin: %s\n%s", describe(one), actual,
             pqb_error_message(one->batch), expected, story);
    tally("failed", pqb_status(one->batch) != PQB_OK);
    tally("loans", one->borrows);
    for (size_t i = 0; i < one->routine->count; i++) {
        const bool merged = pqb_merged(one->batch, i, NULL);
        tally("merged_tenants", merged && one->routine->settings > 0);
        tally("merged_turns", merged && one->routine->is_common && i == one->routine->settings);
    }
    free(actual);
    free(expected);
}

static const char *token_of(const request *one)
{
    for (size_t i = 0; i < one->routine->count; i++)
        if (is_token(pqb_result(one->batch, i)))
            return first_value(one->batch, i);
    return NULL;
}

static void check_tokens(const request *requests, size_t count)
{
    const char **const tokens = (const char **)test_alloc(count * sizeof *tokens);
    size_t seen = 0;

    for (size_t n = 0; n < count; n++) {
        tokens[seen] = token_of(&requests[n]);
        for (size_t other = 0; tokens[seen] != NULL && other < seen; other++)
            if (strcmp(tokens[other], tokens[seen]) == 0)
                FAIL("two batches got one token: %s\n%s", describe(&requests[n]), story);
        seen += tokens[seen] != NULL;
    }
}

static void compare_data(PGconn *owner)
{
    for (const char *const *sql = pool_dumps; *sql != NULL; sql++) {
        const char *const actual = observe(*sql);
        const char *const expected = test_query(owner, *sql);
        size_t row = 0;

        for (size_t at = 0; actual[at] != '\0' && actual[at] == expected[at]; at++)
            row = actual[at] == ',' ? at + 1 : row;
        if (strcmp(actual, expected) != 0)
            FAIL("data differ: %s\n  pool: %.100s\n  twin: %.100s\n%s", *sql, actual + row,
                 expected + row, story);
    }
}

/* ---- Rounds ---- */

static bool has_pooler(void)
{
    return getenv("PQB_TEST_POOLER") != NULL;
}

/* An idle pool holds no lock, and a pooler's other clients find its sessions as new. */
static void check_leavings(PGconn *twin)
{
    AWAIT_SEEN("SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database"
               " WHERE locktype = 'advisory' AND datname = current_database()",
               "0");
    if (!has_pooler())
        return;

    PGconn *others[] = {test_connect(), test_connect()};
    start_session(twin);
    const char *const fresh = test_query(twin, "SELECT session()");
    for (size_t n = 0; n < COUNT_OF(others); n++)
        if (strcmp(test_query(others[n], "BEGIN; SELECT session()"), fresh) != 0)
            FAIL("another client finds: %s\n%s", test_query(others[n], "SELECT session()"), story);
    for (size_t n = 0; n < COUNT_OF(others); n++) {
        test_query(others[n], "COMMIT");
        PQfinish(others[n]);
    }
}

static void change_both(PGconn *owner, const char *sql)
{
    observe(sql);
    test_query(owner, sql);
    story = test_format("%s\n  %s", story, sql);
}

/* Their changes fire no triggers. */
static PGconn *become_owner(PGconn *pg)
{
    test_query(pg, "SET ROLE NONE; SET session_replication_role = replica");
    return pg;
}

static void tally_pool(void)
{
    tally("batches", COUNTER(pool, BATCHES));
    tally("statements", COUNTER(pool, STATEMENTS));
    tally("shared_sends", COUNTER(pool, BATCHES) - COUNTER(pool, SENDS));
    tally("shared_commits", COUNTER(pool, SHARED));
    tally("merged", COUNTER(pool, MERGED));
    tally("resends", COUNTER(pool, RESENDS));
    tally("reconnects", COUNTER(pool, RECONNECTS));
}

static void play_round(uint64_t seed, round_plan plan)
{
    static const unsigned flags[] = {PQB_MERGE, PQB_MERGE | PQB_REGROUP, 0};
    static const char *const no_setup[] = {NULL};
    const char *const twins_dsn = test_format("%s dbname=twin", test_dsn("unix"));
    const size_t count = (size_t)CALLERS * (size_t)plan.batches;
    PGconn *const twin = test_connect_to(twins_dsn);
    PGconn *const owner = become_owner(test_connect_to(twins_dsn));
    request *const requests = test_alloc(count * sizeof *requests);
    routine routines[MOST_ROUTINES];
    dice d = {seed * 1000 + (uint64_t)plan.batches};

    become_owner(test_observer());
    setup = pool_setup(&d);
    if (has_pooler())
        setup = no_setup;
    change_both(owner, pool_schema(&d));
    story = test_format("setup: %s", setup[0] != NULL ? setup[0] : "none");
    for (size_t n = 0; n < plan.routines; n++)
        routines[n] = pool_routine(&d, plan.tables);
    pool = pqb_pool_new(test_dsn(NULL), 1 + roll(&d, plan.most_connections));
    CHECK_OK(pqb_pool_on_setup(pool, set_up, &plan));

    for (int phase = 0; phase < plan.phases; phase++) {
        for (int left = phase == 0 && plan.starts_plain ? 0 : 1 + roll(&d, 3); left > 0; left--)
            change_both(owner, pool_change(&d, plan.tables));
        /* In one round of four, the callers' flags differ. */
        for (size_t n = 0; n < count; n++) {
            const unsigned chosen = seed % 4 < COUNT_OF(flags) ? flags[seed % 4] : PICK(&d, flags);
            const routine *const work = &routines[roll(&d, plan.routines)];
            requests[n] = make_request(&d, work, (int)n / plan.batches, chosen);
        }
        run_callers(&d, requests, plan.batches);

        for (size_t n = 0; n < count; n++)
            find_place(&requests[n], (int64_t)n);
        qsort(requests, count, sizeof *requests, compare_places);
        for (size_t n = 0; n < count; n++)
            compare_answers(twin, &requests[n]);
        check_tokens(requests, count);
        compare_data(owner);
        check_leavings(twin);
        for (size_t n = 0; n < count; n++)
            pqb_batch_free(requests[n].batch);
    }
    tally_pool();
    pqb_pool_free(pool);
    PQfinish(twin);
    PQfinish(owner);
}

static void play_cold(uint64_t seed)
{
    play_round(seed, (round_plan){.phases = 3,
                                  .tables = MOST_TABLES,
                                  .batches = 4,
                                  .most_connections = 4,
                                  .routines = MOST_ROUTINES});
}

/* One connection sees enough of these statements to merge them with default options. */
static void play_warm(uint64_t seed)
{
    play_round(seed, (round_plan){.phases = 2,
                                  .starts_plain = true,
                                  .tables = 2,
                                  .batches = 150,
                                  .most_connections = 1,
                                  .routines = 2});
}

static void play_eager(uint64_t seed)
{
    play_round(seed, (round_plan){.phases = 3,
                                  .tables = MOST_TABLES,
                                  .batches = 3,
                                  .most_connections = 4,
                                  .routines = 4,
                                  .is_eager = true});
}

static void play_changes(uint64_t seed)
{
    play_round(seed, (round_plan){.phases = 2,
                                  .starts_plain = true,
                                  .tables = 1,
                                  .batches = 2,
                                  .most_connections = 4,
                                  .routines = 2});
}

SCENARIO(cold)
{
    play_rounds(play_cold);
}

SCENARIO(warm)
{
    play_rounds(play_warm);
}

SCENARIO(changes)
{
    play_rounds(play_changes);
}

SCENARIO(eager)
{
    play_rounds(play_eager);
}

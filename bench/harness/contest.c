#include "contest.h"

#include "db.h"

#include <stdlib.h>

enum {
    MAX_CLIENTS = 16,
    /* A turn is short, so that the two sides of a pair meet the same noise. */
    TURN_BATCHES = 100,
    TURN_STATEMENTS = 2000,
    TURN_BYTES = 2 * MEGABYTE,
    BRIEF_ROUNDS = 6,
    BRIEF_STATEMENTS = 1000,
    BRIEF_BYTES = 10 * MEGABYTE,
    /* The server tries five plans for single values before it keeps a general one. */
    PLANNING_RUNS = 8,
    /* On Citus each statement is slow. Eight such turns take a connection past its questions. */
    SHARDED_STATEMENTS = 500,
    /* After a turn that inserts this much, the table is emptied. */
    TRUNCATE_BYTES = 8 * MEGABYTE
};

typedef struct {
    const contest *rules;
    PGconn *admin;
    int way_count, client_count;
    client clients[MAX_WAYS][MAX_CLIENTS];
    int64_t next; /* the number of the first statement that has not run */
    ledger written;
} arena;

/* One client's share of a turn. */
typedef struct {
    client *runner;
    int64_t first;
    size_t batch, batches;
} stint;

client client_open(const way *how, const workload *work)
{
    client opened = {.way = how, .work = work};
    how->open(&opened);
    return opened;
}

double contest_lap(client *runner, int64_t first, size_t count, ledger *written)
{
    runner->seen = (tally){0};
    const double start = seconds_now();
    runner->way->run(runner, first, count);
    const double seconds = seconds_now() - start;
    workload_check_answers(runner->work, first, count, runner->seen, written);
    return seconds;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void *run_stint(void *data)
{
    const stint *share = data;
    share->runner->seen = (tally){0};
    share->runner->peer.seconds = 0;
    for (size_t i = 0; i < share->batches; i++)
        share->runner->way->run(share->runner, share->first + (int64_t)(i * share->batch),
                                share->batch);
    return NULL;
}

static stint plan_stint(const workload *work, const way *how)
{
    const size_t payload = workload_mean_payload(work);
    size_t batch = how->most ? smaller(work->batch, how->most) : work->batch;
    /* A multiple of ten keeps the mix of sizes. */
    if (how->brief)
        batch = smaller(batch, smaller(BRIEF_STATEMENTS, BRIEF_BYTES / payload / 10 * 10));
    const size_t usual = work->shards > 0 ? SHARDED_STATEMENTS : TURN_STATEMENTS;
    const size_t statements =
        smaller(how->brief ? BRIEF_STATEMENTS / 2 : usual, TURN_BYTES / payload);
    const size_t batches = smaller(TURN_BATCHES, statements / batch);
    return (stint){.batch = batch, .batches = batches ? batches : 1};
}

/* Keeps the table from outgrowing the server's cache. */
static void tidy(arena *state, size_t statements)
{
    const workload *work = &state->rules->work;
    if (work->shape == LOOKUP || statements * workload_mean_payload(work) < TRUNCATE_BYTES)
        return;
    if (work->shape == INSERT) {
        workload_check_table(state->admin, state->written);
        db_execute(state->admin, "TRUNCATE bench_item");
        state->written = (ledger){0};
    } else {
        db_execute(state->admin, "VACUUM (TRUNCATE false) bench_item");
    }
}

/* Returns the seconds that one statement took. */
static double take_turn(arena *state, int way_index)
{
    const contest *rules = state->rules;
    const stint plan = plan_stint(&rules->work, &rules->ways[way_index]);
    const size_t statements = plan.batch * plan.batches;
    stint shares[MAX_CLIENTS];
    for (int i = 0; i < state->client_count; i++) {
        shares[i] = plan;
        shares[i].runner = &state->clients[way_index][i];
        shares[i].first = state->next;
        state->next += (int64_t)statements;
    }

    double (*const now)(void) = rules->cpu_time ? cpu_seconds_now : seconds_now;
    const double start = now();
    run_at_once(run_stint, shares, state->client_count, sizeof *shares);
    double seconds = now() - start;
    if (rules->ways[way_index].command)
        seconds = state->clients[way_index][0].peer.seconds;

    for (int i = 0; i < state->client_count; i++)
        workload_check_answers(&rules->work, shares[i].first, statements, shares[i].runner->seen,
                               &state->written);
    tidy(state, statements);
    return seconds / (double)statements / state->client_count;
}

static void set_up(arena *state)
{
    const contest *rules = state->rules;
    const workload *work = &rules->work;
    state->admin = db_connect(NULL);
    state->client_count = rules->clients ? rules->clients : 1;
    while (state->way_count < MAX_WAYS && rules->ways[state->way_count].name)
        state->way_count++;

    workload_create(work, state->admin);
    for (int w = 0; w < state->way_count; w++) {
        for (int i = 0; i < state->client_count; i++) {
            client *runner = &state->clients[w][i];
            *runner = client_open(&rules->ways[w], work);
            for (int run = 0; work->twist == TWIST_PLANNED_EMPTY && run < PLANNING_RUNS; run++)
                runner->way->run(runner, 0, work->batch);
        }
    }
    workload_fill(work, state->admin);
}

static void warm_up(arena *state)
{
    const workload *work = &state->rules->work;
    const bool is_long = work->batch * workload_mean_payload(work) >= TRUNCATE_BYTES;
    for (int w = 0; w < state->way_count && !state->rules->cold; w++) {
        const way *how = &state->rules->ways[w];
        const int turns = is_long || how->brief || state->client_count > 1 ? 1 : PLANNING_RUNS;
        for (int turn = 0; turn < turns; turn++)
            take_turn(state, w);
        const double until = seconds_now() + state->rules->warm_up_seconds;
        while (seconds_now() < until)
            take_turn(state, w);
    }
}

static int64_t counter_of(const arena *state, int way_index, pqb_counter_id which)
{
    const pqb_conn *conn = state->clients[way_index][0].conn;
    return conn ? pqb_counter(conn, which) : 0;
}

static double take_timed_turn(void *data, int way_index, int round)
{
    arena *const state = data;
    const bool sits_out = state->rules->ways[way_index].brief && round >= BRIEF_ROUNDS;
    return sits_out ? 0 : take_turn(state, way_index);
}

void contest_run(const contest *rules, timing *timings)
{
    arena *state = allocate(sizeof *state);
    state->rules = rules;
    set_up(state);
    warm_up(state);

    int64_t statements[MAX_WAYS] = {0};
    int64_t merged[MAX_WAYS] = {0};
    for (int w = 0; w < state->way_count; w++) {
        timings[w] = (timing){.name = rules->ways[w].name};
        statements[w] = counter_of(state, w, PQB_COUNT_STATEMENTS);
        merged[w] = counter_of(state, w, PQB_COUNT_MERGED);
    }
    rounds_run(&(round_rules){state->way_count, take_timed_turn, state, rules->least_rounds,
                              rules->time_factor},
               timings);
    workload_check_table(state->admin, state->written);

    for (int w = 0; w < state->way_count; w++) {
        if (rules->ways[w].flags & PQB_MERGE)
            timings[w].merged_share =
                (double)(counter_of(state, w, PQB_COUNT_MERGED) - merged[w]) /
                (double)(counter_of(state, w, PQB_COUNT_STATEMENTS) - statements[w]);
        for (int i = 0; i < state->client_count; i++)
            rules->ways[w].close(&state->clients[w][i]);
    }
    PQfinish(state->admin);
    free(state);
}

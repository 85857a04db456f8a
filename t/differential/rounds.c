/*
 * Plays rounds: PQB_TEST_ROUNDS of them, from the seed PQB_TEST_SEED on. A round does not depend
 * on those before it. PQB_TEST_VERBOSE shows every episode, and not only one that differs.
 */
#include "generate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EPISODES_PER_ROUND = 20, ORDINARY_RUN = 100 };
/* After a few, a failure or a change has unsettled the connection. */
enum { SETTLED_EPISODES = 6 };

typedef struct {
    int64_t batches, statements, failed, merged, resends, diverged, quick_guards;
} tally;

typedef struct {
    uint64_t seed;
    world world;
    side subject, twin;
    serial_history serials;
    int episodes;
    bool changed_elsewhere;
    bool widened_elsewhere;
    bool diverged;     /* by a known limit, which ends the round */
    const char *setup; /* for the report of a difference */
    tally *total;
} game;

static void ignore_notice(void *data, const char *message)
{
    (void)data;
    (void)message;
}

static PGconn *connect_as(const char *user, const char *database, const char *options)
{
    PGconn *pg =
        test_connect_to(test_format("%s user=%s dbname=%s options='-c search_path=main,public %s'",
                                    test_dsn(NULL), user, database, options));

    PQsetNoticeProcessor(pg, ignore_notice, NULL);
    return pg;
}

static side open_side(const char *database, const char *options, const char *traps,
                      const char *schema)
{
    const side made = {connect_as("app", database, options),
                       connect_as("postgres", database, options), NULL, PQB_OK};

    test_query(made.other, "DROP SCHEMA IF EXISTS main, shadow, hostile CASCADE;"
                           "CREATE SCHEMA main AUTHORIZATION app;"
                           "CREATE SCHEMA shadow AUTHORIZATION app;"
                           "CREATE SCHEMA hostile; GRANT USAGE ON SCHEMA hostile TO PUBLIC");
    /* The traps' own definitions use the usual operators. */
    test_query(made.other, test_format("SET LOCAL search_path = public; SELECT; %s", traps));
    test_query(made.pg, schema);
    return made;
}

static const char *session_options(world *w)
{
    static const char *const encodings[][2] = {
        {"UTF8", "\xE8\xA1\xA8"}, {"UTF8", "\xE8\xA1\xA8"},      {"UTF8", "\xF0\x9F\x90\x98"},
        {"LATIN1", "\xA0"},       {"SJIS", "\x95\x5C"},          {"BIG5", "\xA4\x7D"},
        {"GB18030", "\x81\x5C"},  {"SHIFT_JIS_2004", "\x81\x5F"}};
    dice *d = &w->dice;
    const char *const *encoding = encodings[w->ordinary ? 0 : roll(d, COUNT_OF(encodings))];

    w->wide_character = encoding[1];
    if (w->ordinary)
        return "";
    w->generic_plans = chance(d, 50);
    w->hostile = chance(d, 30);
    w->clerical = chance(d, 25);
    return test_format("%s -c client_encoding=%s -c plan_cache_mode=%s %s",
                       w->hostile ? "-c search_path=main,public,hostile,pg_catalog" : "",
                       encoding[0], w->generic_plans ? "force_generic_plan" : "auto",
                       expand(d, NULL,
                              "{|||||-c standard_conforming_strings=off|-c array_nulls=off|"
                              "-c extra_float_digits=-3|-c bytea_output=escape|"
                              "-c transform_null_equals=on|-c IntervalStyle=sql_standard}"));
}

static void set_option(game *g, int percent, pqb_option option, int64_t value)
{
    if (!chance(&g->world.dice, percent))
        return;
    CHECK_OK(pqb_set_option(g->subject.conn, option, value));
    g->setup = test_format("%s\noption %d = %" PRId64, g->setup, option, value);
}

static const char *compare_stored_data(const game *g)
{
    const table *first = &g->world.tables[0];
    const char *const shadow = first->words.of['t'];
    const char *const queries[] = {
        first->dump, g->world.tables[1].dump, "SELECT * FROM main.audit ORDER BY sn",
        "SELECT * FROM main.tally ORDER BY sn, id, n",
        /* An odd statement may change several rows, in the order that its plan gives. */
        g->world.ordinary ? "SELECT what FROM main.trail ORDER BY sn"
                          : "SELECT what FROM main.trail ORDER BY"
                            " CASE WHEN what ~ '^INSERT' THEN sn END, what",
        strchr(shadow, '.') ? "SELECT"
                            : test_format("SELECT * FROM shadow.%s ORDER BY tag", shadow)};
    const char *found = NULL;

    for (size_t i = 0; i < COUNT_OF(queries) && !found; i++) {
        PGresult *subject =
            PQexecParams(g->subject.other, queries[i], 0, NULL, NULL, NULL, NULL, 1);
        PGresult *twin = PQexecParams(g->twin.other, queries[i], 0, NULL, NULL, NULL, NULL, 1);

        CHECK_STR(PQresultErrorMessage(twin), "");
        if ((found = compare_rows(subject, twin, true, &g->serials)))
            found = test_format("%s: %s", queries[i], found);
        PQclear(subject);
        PQclear(twin);
    }
    return found;
}

/* Adds a job to the tally, and tells whether one of its statements missed its count. */
static bool count_job(const game *g, const job *work, const report *subject)
{
    bool missed = false;

    if (work->kind != JOB_BATCH && work->kind != JOB_STREAM)
        return false;
    g->total->batches++;
    for (size_t i = 0; i < work->count; i++) {
        const answer *got = &subject->answers[i];

        g->total->statements += got->outcome != PQB_SKIPPED;
        g->total->failed += got->outcome == PQB_FAILED;
        g->total->merged += *got->why_single == '\0';
        missed |= work->statements[i].expects && got->outcome == PQB_FAILED;
    }
    return missed;
}

static bool met_known_limit(const game *g, const job *work, const report *subject,
                            const report *twin, bool follows_unseen_failure)
{
    return (g->changed_elsewhere && was_overtaken_while_stale(work, subject)) ||
           (g->widened_elsewhere && was_overtaken_while_narrow(work, subject, twin, &g->serials)) ||
           (follows_unseen_failure && hid_a_syntax_error(work, subject, twin));
}

static void play(game *g, const episode *work)
{
    const int number = g->episodes++;
    const char *restart =
        test_format("SELECT restart_sequences(%d)", number * SERIALS_PER_EPISODE + 1);
    const int64_t resends = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS);
    report subject[MAX_JOBS];
    report twin[MAX_JOBS];
    const char *found = NULL;

    test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1, episode %d", g->seed, number);
    test_query(g->subject.other, restart);
    test_query(g->twin.other, restart);
    run_on_twin(&g->twin, work, twin);
    run_on_subject(&g->subject, work, subject);

    g->serials.gaps[number] = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS) > resends;
    for (size_t i = 0; i < work->count; i++)
        g->serials.gaps[number] |= count_job(g, &work->jobs[i], &subject[i]);
    for (size_t i = 0; i < work->count && !found && !g->diverged; i++) {
        if (number > 0 && work->jobs[i].kind == JOB_FOREIGN) {
            g->changed_elsewhere = true;
            g->widened_elsewhere |= strstr(work->jobs[i].statements->sql, "TYPE bigint") != NULL;
        }
        const bool follows_unseen_failure =
            i > 0 && work->jobs[i - 1].overlaps && twin[i - 1].transaction == PQTRANS_INERROR;
        if (met_known_limit(g, &work->jobs[i], &subject[i], &twin[i], follows_unseen_failure))
            g->diverged = true;
        else if ((found = compare_reports(&work->jobs[i], &subject[i], &twin[i], &g->serials)))
            found = test_format("job %zu: %s", i, found);
    }
    if (!found && !g->diverged)
        found = compare_stored_data(g);

    const bool shown = found || test_setting("PQB_TEST_VERBOSE", 0);
    if (found)
        puts(g->setup);
    for (size_t i = 0; i < work->count; i++) {
        if (shown) {
            printf("episode %d, job %zu: ", number, i);
            print_job(&work->jobs[i], &subject[i], &twin[i]);
        }
        report_free(&work->jobs[i], &subject[i]);
        report_free(&work->jobs[i], &twin[i]);
    }
    if (found)
        FAIL("%s", found);
}

static void start_game(game *g, uint64_t seed, bool ordinary, tally *total)
{
    *g = (game){seed, {.dice = {seed}, .ordinary = ordinary}, .total = total};
    test_watchdog(120);
    test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1", seed);

    const char *options = session_options(&g->world);
    const char *schema = make_schema(&g->world);
    const char *traps = make_traps(&g->world);
    g->setup = test_format("%s\n%s\n%s", options, traps, schema);
    g->subject = open_side("subject", options, traps, schema);
    g->twin = open_side("twin", options, traps, schema);
    g->subject.conn = test_attach(g->subject.pg);
    g->world.converter = g->twin.other;

    const episode setup = make_setup_episode(&g->world);
    play(g, &setup);
}

static void end_game(game *g)
{
    g->total->resends += pqb_counter(g->subject.conn, PQB_COUNT_RESENDS);
    g->total->diverged += g->diverged;
    CHECK_OK(pqb_detach(g->subject.conn));
    PQfinish(g->subject.pg);
    PQfinish(g->subject.other);
    PQfinish(g->twin.pg);
    PQfinish(g->twin.other);
}

static void play_random_round(uint64_t seed, tally *total)
{
    game g;

    start_game(&g, seed, false, total);
    set_option(&g, 30, PQB_OPT_MERGE_CHUNK, 2 + roll(&g.world.dice, 30));
    set_option(&g, 15, PQB_OPT_CACHE_SIZE, roll(&g.world.dice, 6));
    set_option(&g, 5, PQB_OPT_POOLER, PQB_POOLER_YES);
    for (size_t i = 0; i < SHAPE_COUNT; i++)
        g.world.shapes[i] = random_shape(&g.world);
    for (int i = 0; i < EPISODES_PER_ROUND && !g.diverged; i++) {
        const episode work = make_episode(&g.world);
        play(&g, &work);
    }
    end_game(&g);
}

static int64_t statements_executed(const char *condition)
{
    return strtoll(observe(test_format(
                       "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements s, pg_database d "
                       "WHERE d.oid = s.dbid AND datname = 'subject' "
                       "AND userid = 'app'::regrole AND %s",
                       condition)),
                   NULL, 10);
}

/* The default decisions, on a connection that has merged its few statements for a long time. */
static void play_settled_round(uint64_t seed, tally *total)
{
    game g;

    start_game(&g, seed, false, total);
    CHECK_OK(pqb_set_option(g.subject.conn, PQB_OPT_MERGE_LEAST, 0));
    settle_shapes(&g.world, &g.subject);
    observe("SELECT pg_stat_statements_reset()");
    const episode calm = {
        {make_run_job(&g.world, &g.world.shapes[0], (temper){0}, ORDINARY_RUN, PQB_MERGE)}, 1};
    play(&g, &calm);
    for (int i = 0; i < SETTLED_EPISODES && !g.diverged; i++) {
        const episode work = make_episode(&g.world);
        play(&g, &work);
    }
    total->quick_guards += statements_executed("query ~ 'AS stamp'");
    end_game(&g);
}

/* The server's own count of the statements that it ran shows whether they were merged. */
static void play_ordinary_round(uint64_t seed, tally *total)
{
    game g;

    start_game(&g, seed, true, total);
    for (size_t i = 0; i < ordinary_pattern_count; i++) {
        shape form = make_shape(&g.world, &g.world.tables[0], ordinary_patterns[i]);
        form.sized = i == 0 && chance(&g.world.dice, 50);
        const temper mood = {.binary = chance(&g.world.dice, 25) ? 100 : 0};
        const episode work = {{make_run_job(&g.world, &form, mood, ORDINARY_RUN, PQB_MERGE)}, 1};

        observe("SELECT pg_stat_statements_reset()");
        play(&g, &work);
        /* Questions and guards aside. */
        const int64_t executed = statements_executed("query !~ 'pg_catalog[.]pg_'");
        if (executed < 1 || executed > ORDINARY_RUN / 4)
            FAIL("the server ran %" PRId64 " statements for %d of\n%s\n%s", executed, ORDINARY_RUN,
                 form.sql, g.setup);
    }
    end_game(&g);
}

static void play_rounds(void (*play_round)(uint64_t seed, tally *total))
{
    const uint64_t first = test_setting("PQB_TEST_SEED", 1);
    tally total = {0};

    for (uint64_t seed = first; seed < first + test_setting("PQB_TEST_ROUNDS", 1); seed++)
        play_round(seed, &total);
    printf("batches=%" PRId64 " statements=%" PRId64 " failed=%" PRId64 " merged=%" PRId64
           " resends=%" PRId64 " diverged=%" PRId64 " quick_guards=%" PRId64 "\n",
           total.batches, total.statements, total.failed, total.merged, total.resends,
           total.diverged, total.quick_guards);
}

SCENARIO(random)
{
    play_rounds(play_random_round);
}

SCENARIO(settled)
{
    play_rounds(play_settled_round);
}

SCENARIO(ordinary)
{
    play_rounds(play_ordinary_round);
}

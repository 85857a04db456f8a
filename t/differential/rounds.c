/* Rounds of random schemas and statements, of every kind that the generator knows. */
#include "game.h"
#include "generate.h"

#include <inttypes.h>
#include <string.h>

enum { EPISODES_PER_ROUND = 20, ORDINARY_RUN = 100, FORCED_RUN = 16 };
/* After a few, a failure or a change has unsettled the connection. */
enum { SETTLED_EPISODES = 6 };
enum { LONG_SHAPES = 3 };

static const char *session_options(world *w)
{
    static const char *const encodings[][2] = {
        {"UTF8", "\xE8\xA1\xA8"}, {"UTF8", "\xE8\xA1\xA8"},      {"UTF8", "\xF0\x9F\x90\x98"},
        {"LATIN1", "\xA0"},       {"SJIS", "\x95\x5C"},          {"BIG5", "\xA4\x7D"},
        {"GB18030", "\x81\x5C"},  {"SHIFT_JIS_2004", "\x81\x5F"}};
    dice *d = &w->dice;
    const char *const *encoding =
        encodings[w->ordinary || w->on_citus ? 0 : roll(d, COUNT_OF(encodings))];

    w->wide_character = encoding[1];
    if (w->ordinary)
        return "";
    w->generic_plans = chance(d, 50);
    w->hostile = chance(d, w->on_citus ? 10 : 30);
    w->clerical = chance(d, 25);
    const char *const more =
        w->written && chance(d, 30) ? "-c standard_conforming_strings=off" : "";
    return test_format("%s %s -c client_encoding=%s -c plan_cache_mode=%s %s", more,
                       w->hostile ? "-c search_path=main,public,hostile,pg_catalog" : "",
                       encoding[0], w->generic_plans ? "force_generic_plan" : "auto",
                       expand(d, NULL,
                              "{|||||-c standard_conforming_strings=off|-c array_nulls=off|"
                              "-c extra_float_digits=-3|-c bytea_output=escape|"
                              "-c transform_null_equals=on|-c IntervalStyle=sql_standard}"));
}

static void list_dumps(game *g, const world *w)
{
    const char *const shadow = w->tables[0].words.of['t'];

    g->dumps[0] = w->tables[0].dump;
    g->dumps[1] = w->tables[1].dump;
    g->dumps[2] = "SELECT * FROM main.audit ORDER BY sn";
    g->dumps[3] = "SELECT * FROM main.tally ORDER BY sn, id, n";
    /* An odd statement may change several rows, in the order that its plan gives. */
    g->dumps[4] = w->ordinary ? "SELECT what FROM main.trail ORDER BY sn"
                              : "SELECT what FROM main.trail ORDER BY"
                                " CASE WHEN what ~ '^INSERT' THEN sn END, what";
    if (!strchr(shadow, '.'))
        g->dumps[5] = test_format("SELECT * FROM shadow.%s ORDER BY tag", shadow);
}

/* Where the key has two columns, the second serves as a tenant. */
static void distribute_tables(game *g, world *w)
{
    distribute(g, "main.tally", "id");
    for (const table *t = w->tables; t != w->tables + TABLE_COUNT; t++) {
        const bool has_tenant = strstr(t->words.of['k'], "part") != NULL && chance(&w->dice, 70);
        distribute(g, t->words.of['b'], has_tenant ? "part" : chance(&w->dice, 75) ? "id" : NULL);
    }
}

/* Makes the world's schema, and its first rows. */
static game start_round(uint64_t seed, world *w)
{
    w->dice = (dice){seed};
    w->on_citus = is_on_citus();

    const char *options = session_options(w);
    const char *schema = make_schema(w);
    game g = start_game(seed, options, make_traps(w), schema);
    list_dumps(&g, w);
    if (w->on_citus)
        distribute_tables(&g, w);
    w->converter = g.twin.other;
    w->escapes_strings = strstr(options, "strings=off") != NULL;

    const episode setup = make_setup_episode(w);
    play(&g, &setup);
    return g;
}

/* Citus 14 can crash at a plain UPDATE that gives the distribution column a parameter. */
static bool may_crash_citus(const shape *form)
{
    return strstr(form->text.sql, "SET id = $") != NULL ||
           strstr(form->text.sql, "SET part = $") != NULL;
}

static void choose_shapes(world *w)
{
    for (size_t i = 0; i < SHAPE_COUNT; i++)
        do
            w->shapes[i] = random_shape(w);
        while (w->on_citus && may_crash_citus(&w->shapes[i]));
}

static void play_episodes(game *g, world *w, int count)
{
    for (int i = 0; i < count && !g->over; i++) {
        const episode work = make_episode(w);
        play(g, &work);
    }
}

/* Short runs are made to merge, whether or not that pays. */
static void play_forced_round(uint64_t seed, world w)
{
    /* Citus refuses much of what is not ordinary. */
    w.ordinary = is_on_citus() && seed % 2 == 0;

    game g = start_round(seed, &w);
    set_option(&g, PQB_OPT_MERGE_LEAST, FORCED_RUN);
    if (chance(&w.dice, 30))
        set_option(&g, PQB_OPT_MERGE_CHUNK, 2 + roll(&w.dice, 30));
    if (chance(&w.dice, 15))
        set_option(&g, PQB_OPT_CACHE_SIZE, roll(&w.dice, 6));
    if (chance(&w.dice, 5))
        set_option(&g, PQB_OPT_POOLER, PQB_POOLER_YES);
    choose_shapes(&w);
    play_episodes(&g, &w, EPISODES_PER_ROUND);
    end_game(&g);
}

static void play_random_round(uint64_t seed)
{
    play_forced_round(seed, (world){0});
}

static void play_written_round(uint64_t seed)
{
    play_forced_round(seed, (world){.written = true});
}

/* Default options and no PQB_MERGE, which leaves preparing. */
static void play_unmerged_round(uint64_t seed)
{
    world w = {.unmerged = true};
    game g = start_round(seed, &w);

    choose_shapes(&w);
    play_episodes(&g, &w, EPISODES_PER_ROUND);
    end_game(&g);
}

/* Default options, on a new connection whose runs are long enough to merge. */
static void play_long_round(uint64_t seed)
{
    /* On Citus, one odd setting keeps a round's few shapes from merging. */
    world w = {.ordinary = is_on_citus()};
    game g = start_round(seed, &w);

    choose_shapes(&w);
    for (int i = 0; i < 2 * LONG_SHAPES && !g.over; i++) {
        const episode work = make_long_episode(&w, &w.shapes[i % LONG_SHAPES]);

        if (i >= LONG_SHAPES && chance(&w.dice, 50))
            play_elsewhere(&g, make_change(&w));
        play(&g, &work);
    }
    end_game(&g);
}

/* Default options, on a connection that has merged its few statements for a long time. */
static void play_settled_round(uint64_t seed)
{
    world w = {0};
    game g = start_round(seed, &w);

    settle_shapes(&w, &g.subject);
    reset_statements_executed();
    const episode calm =
        episode_of(make_run_job(&w, &w.shapes[0], (temper){0}, ORDINARY_RUN, PQB_MERGE), false);
    play(&g, &calm);
    play_episodes(&g, &w, SETTLED_EPISODES);
    tally("quick_guards", statements_executed("query ~ 'AS stamp'"));
    end_game(&g);
}

/* The server's own count of the statements that it ran shows whether they were merged. */
static void play_ordinary_patterns(uint64_t seed, world w)
{
    game g = start_round(seed, &w);

    set_option(&g, PQB_OPT_MERGE_LEAST, FORCED_RUN);
    for (size_t i = 0; i < ordinary_pattern_count; i++) {
        shape form = make_shape(&w, &w.tables[0], ordinary_patterns[i]);
        form.sized = i == 0 && chance(&w.dice, 50);
        /* An array merges only as text. */
        const temper mood = {.binary = chance(&w.dice, 25) && !strstr(g.setup, "[]") ? 100 : 0};
        const episode work =
            episode_of(make_run_job(&w, &form, mood, ORDINARY_RUN, PQB_MERGE), false);

        reset_statements_executed();
        play(&g, &work);
        /* Questions and guards aside. */
        const int64_t executed = statements_executed("query !~ 'pg_catalog[.]pg_'");
        if (executed < 1 || executed > ORDINARY_RUN / 4)
            FAIL("the server ran %" PRId64 " statements for %d of\n%s\n%s", executed, ORDINARY_RUN,
                 form.text.sql, g.setup);
    }
    end_game(&g);
}

static void play_ordinary_round(uint64_t seed)
{
    play_ordinary_patterns(seed, (world){.ordinary = true});
}

/* The types of kinds.c, as keys and as other columns. Any four seeds in a row have them all. */
static void play_everyday_round(uint64_t seed)
{
    static const char *const names[][3] = {{"timestamptz", "uuid", "text[]"},
                                           {"uuid", "int[]", "numeric"},
                                           {"numeric(6,1)", "text[]", "timestamptz"},
                                           {"int", "text[]", "int[]"}};

    play_ordinary_patterns(seed, (world){.ordinary = true, .type_names = names[seed % 4]});
}

SCENARIO(random)
{
    play_rounds(play_random_round);
}

SCENARIO(written)
{
    play_rounds(play_written_round);
}

SCENARIO(unmerged)
{
    play_rounds(play_unmerged_round);
}

SCENARIO(long_runs)
{
    play_rounds(play_long_round);
}

SCENARIO(settled)
{
    play_rounds(play_settled_round);
}

SCENARIO(ordinary)
{
    play_rounds(play_ordinary_round);
}

SCENARIO(everyday)
{
    play_rounds(play_everyday_round);
}

/*
 * Rounds with PQB_REGROUP.
 *
 * Most jobs are rehearsed, and lose the statements that fail. Such a job must then give the same
 * results with no second attempt, and so with the same serial values.
 */
#include "game.h"
#include "mix.h"

enum { SHORT_JOBS = 12, LONGEST_SHORT_JOB = 60, LONG_JOBS = 2, HARMLESS_JOB = 240 };
enum { STATEMENTS_WHILE_NEW = 3000 };
enum { REGROUP = PQB_MERGE | PQB_REGROUP };

static game start_round(uint64_t seed, mix *m)
{
    m->dice = (dice){seed};

    game g = start_game(seed, "", "", make_mix_schema(m));
    for (int number = 0; number < MIX_TABLES; number++)
        g.dumps[number] = test_format("TABLE t%d", number);
    g.dumps[MIX_TABLES] = "TABLE audit";
    /* With default options, a chunk goes again if a busy machine makes it slow. */
    g.sends_once = !m->large;
    return g;
}

/* ---- Random rounds ---- */

/* Drops the statements that would fail, but for a share of them. */
static void rehearse(mix *m, PGconn *pg, job *work, int percent_kept)
{
    size_t kept = 0;

    test_query(pg, (work->flags & PQB_INDEPENDENT) || chance(&m->dice, 70)
                       ? "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT s"
                       : "BEGIN; SAVEPOINT s");
    for (size_t i = 0; i < work->count; i++) {
        answer got = {0};
        const bool succeeded = run_plainly(pg, &work->statements[i], &got);

        PQclear(got.result);
        test_query(pg, succeeded ? "RELEASE s; SAVEPOINT s" : "ROLLBACK TO s");
        if (succeeded || chance(&m->dice, percent_kept))
            work->statements[kept++] = work->statements[i];
    }
    test_query(pg, "ROLLBACK");
    work->count = kept;
}

/* A few kinds in turn, each turn about one key. */
static job make_job(mix *m, PGconn *twin)
{
    static const unsigned flags[] = {0, 0, 0, PQB_INDEPENDENT, PQB_INDEPENDENT, PQB_NO_PREPARE};
    dice *const d = &m->dice;
    const size_t turn = 2 + (size_t)roll(d, m->large ? 2 : 4);
    const size_t count =
        m->large ? turn * (LONG_RUN + LONG_RUN / 4) : 8 + (size_t)roll(d, LONGEST_SHORT_JOB - 8);
    const bool faulty = !m->large && chance(d, 25);
    const mix_kind *kinds[MIX_KINDS];
    job work = {.kind = chance(d, 20) ? JOB_STREAM : JOB_BATCH,
                .flags = REGROUP | PICK(d, flags),
                .statements = test_alloc(count * sizeof(statement)),
                .count = count,
                .cut_at = m->large ? count : 8 + (size_t)roll(d, 20),
                .event_loop = chance(d, 20)};
    int key = 0;

    for (size_t i = 0; i < turn; i++)
        kinds[i] = &PICK(d, m->kinds);
    for (size_t i = 0; i < work.count; i++) {
        statement *const one = &work.statements[i];
        if (i % turn == 0 || chance(d, 20))
            key = roll(d, (size_t)m->keys);
        *one = make_mix_statement(
            m, !m->large && chance(d, 5) ? &PICK(d, m->kinds) : kinds[i % turn], key);
        one->expects = !m->large && chance(d, 3);
        one->least = one->most = 1;
        if (faulty && chance(d, 3))
            one->values[0] = "-9999999999999999999x";
    }
    rehearse(m, twin, &work, faulty ? 30 : 0);
    return work;
}

static void play_jobs(game *g, mix *m, int count)
{
    make_mix_kinds(m);
    for (int i = 0; i < count && !g->over; i++) {
        if (i >= count / 2 && chance(&m->dice, 30))
            play_elsewhere(g, make_mix_change(m));

        const job work = make_job(m, g->twin.pg);
        const episode all = episode_of(work, chance(&m->dice, 30));
        if (work.count > 0)
            play(g, &all);
    }
}

/* Short stretches are made to regroup, whether or not that pays. */
static void play_random_round(uint64_t seed)
{
    mix m = {0};
    game g = start_round(seed, &m);

    set_option(&g, PQB_OPT_MERGE_LEAST, 2 + roll(&m.dice, 3));
    if (chance(&m.dice, 25))
        set_option(&g, PQB_OPT_MERGE_CHUNK, 4 + roll(&m.dice, 20));
    play_jobs(&g, &m, SHORT_JOBS);
    end_game(&g);
}

/* A new connection asks the catalog nothing, and so keeps every order. */
static void use_for_a_while(const side *subject)
{
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE);

    for (int i = 0; i < STATEMENTS_WHILE_NEW; i++)
        pqb_add(batch, "SELECT");
    CHECK_RUN(subject->conn, batch, PQB_OK);
    pqb_batch_free(batch);
}

/* Default options, and jobs that are long enough for them. */
static void play_long_round(uint64_t seed)
{
    mix m = {.large = true};
    game g = start_round(seed, &m);

    use_for_a_while(&g.subject);
    play_jobs(&g, &m, LONG_JOBS);
    end_game(&g);
}

/* ---- Work that must merge ---- */

#define ADD "INSERT INTO @t (k, p, v) VALUES (?k, NULL, ?v) RETURNING sn"
#define BUMP "UPDATE @t SET v = v + ?v WHERE k = ?k"
#define READ "SELECT v FROM @t WHERE k = ?k"
#define DROP "DELETE FROM @t WHERE k = ?k"
#define ADD_LINE "INSERT INTO @t (k, p) VALUES (?k, ?k)"

/* Each turn has an even key, to which a statement adds its offset. Odd keys start out free. */
static const struct {
    const char *pattern;
    int table;
    int offset;
} turns[][MIX_KINDS] = {
    {{ADD, 2, 1}, {ADD, 3, 1}},
    {{ADD, 0, 1}, {ADD_LINE, 1, 1}},
    {{READ, 0, 0}, {BUMP, 0, 0}, {READ, 0, 0}},
    {{BUMP, 2, 0}, {READ, 2, 0}, {BUMP, 3, 0}, {DROP, 3, 1}},
    {{DROP, 1, 1}, {DROP, 0, 1}, {ADD, 0, 1}, {DROP, 2, 0}, {BUMP, 2, 1}},
    /* t1 refers to t0, and each turn's first statement needs the second of the turn before. */
    {{DROP, 0, 95}, {DROP, 1, 97}},
    {{ADD_LINE, 1, 93}, {ADD, 0, 95}},
};

static job make_harmless_job(mix *m, size_t which, unsigned flags)
{
    mix_kind kinds[MIX_KINDS];
    size_t turn = 0;
    job work = {.flags = REGROUP | flags,
                .statements = test_alloc(HARMLESS_JOB * sizeof(statement))};

    for (; turns[which][turn].pattern != NULL; turn++)
        kinds[turn] = make_mix_kind(m, turns[which][turn].pattern, turns[which][turn].table, 0);
    for (int key = 0; work.count + turn <= HARMLESS_JOB; key += 2)
        for (size_t i = 0; i < turn; i++)
            work.statements[work.count++] =
                make_mix_statement(m, &kinds[i], key + turns[which][i].offset);
    return work;
}

/* The server's own count of the statements that it ran shows whether they were merged. */
static void play_harmless_round(uint64_t seed)
{
    mix m = {.harmless = true};
    game g = start_round(seed, &m);

    set_option(&g, PQB_OPT_MERGE_LEAST, 16);
    for (size_t which = 0; which < COUNT_OF(turns); which++) {
        const episode work = episode_of(
            make_harmless_job(&m, which, chance(&m.dice, 50) ? PQB_INDEPENDENT : 0), false);

        reset_statements_executed();
        play(&g, &work);
        CHECK_RANGE(statements_executed("query ~ '(INTO|UPDATE|FROM) t[0-3]'"), 2, 2 * MIX_KINDS);
    }
    end_game(&g);
}

SCENARIO(random_mixes)
{
    play_rounds(play_random_round);
}

SCENARIO(long_mixes)
{
    play_rounds(play_long_round);
}

SCENARIO(harmless_mixes)
{
    play_rounds(play_harmless_round);
}

/*
 * Plays rounds with PQB_REGROUP: PQB_TEST_ROUNDS of them, from the seed PQB_TEST_SEED on.
 *
 * Most jobs are rehearsed, and lose the statements that fail. Such a job must then give the same
 * results with no second attempt, and so with the same serial values.
 */
#include "mix.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JOBS_PER_ROUND = 12, LONGEST_JOB = 60, HARMLESS_JOB = 240 };
enum { REGROUP = PQB_MERGE | PQB_REGROUP };

typedef struct {
    int64_t batches, statements, merged, regrouped, resends, unnoticed, reordered;
} tally;

typedef struct {
    uint64_t seed;
    mix mix;
    side subject, twin;
    serial_history serials;
    int episodes;
    bool may_be_stale; /* a guard may fail, since the schema has changed */
    bool diverged;     /* an error went unnoticed, in a way that the manual allows */
    const char *setup;
    tally *total;
} game;

static PGconn *connect_to(const char *database)
{
    return test_connect_to(test_format("%s dbname=%s options='-c search_path=main,public"
                                       " -c client_min_messages=error'",
                                       test_dsn(NULL), database));
}

static side open_side(const char *database, const char *schema)
{
    const side made = {connect_to(database), connect_to(database), NULL, PQB_OK};

    test_query(made.other,
               test_format("DROP SCHEMA IF EXISTS main CASCADE; CREATE SCHEMA main; %s", schema));
    return made;
}

static void start_game(game *g, uint64_t seed, bool harmless, tally *total)
{
    *g = (game){seed, {.dice = {seed}, .harmless = harmless}, .total = total};
    test_watchdog(120);
    test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1", seed);
    g->setup = make_mix_schema(&g->mix);
    g->subject = open_side("subject", g->setup);
    g->twin = open_side("twin", g->setup);
    g->subject.conn = test_attach(g->subject.pg);
}

static void end_game(game *g)
{
    g->total->resends += pqb_counter(g->subject.conn, PQB_COUNT_RESENDS);
    g->total->unnoticed += g->diverged;
    CHECK_OK(pqb_detach(g->subject.conn));
    PQfinish(g->subject.pg);
    PQfinish(g->subject.other);
    PQfinish(g->twin.pg);
    PQfinish(g->twin.other);
}

/* ---- Comparing ---- */

static bool failed_with(const answer *got, const char *sqlstate)
{
    const char *const found = PQresultErrorField(got->result, PG_DIAG_SQLSTATE);
    return found != NULL && strcmp(found, sqlstate) == 0;
}

static bool broke_key(const answer *got)
{
    return failed_with(got, "23503") || failed_with(got, "23505") || failed_with(got, "23001");
}

static bool is_update(const statement *one)
{
    return strstr(one->sql, "UPDATE t") != NULL;
}

/*
 * True if the first statement to fail on one side only did so on the twin, and either broke a key
 * or had too long a value for an UPDATE of no rows, which a generic plan never looks at.
 */
static bool went_unnoticed(const job *work, const report *subject, const report *twin)
{
    for (size_t i = 0; i < work->count; i++) {
        const answer *const ours = &subject->answers[i];
        const answer *const theirs = &twin->answers[i];
        if ((ours->outcome == PQB_FAILED) != (theirs->outcome == PQB_FAILED))
            return broke_key(theirs) || (failed_with(theirs, "22001") &&
                                         is_update(&work->statements[i]) && ours->affected == 0);
    }
    return false;
}

static bool updated_several_rows_at_once(const job *work, const report *twin)
{
    for (size_t i = 0; i < work->count; i++)
        if (is_update(&work->statements[i]) && twin->answers[i].affected > 1)
            return true;
    return false;
}

static bool has_statement(const job *work, const char *part, const char *other_part)
{
    for (size_t i = 0; i < work->count; i++)
        if (strstr(work->statements[i].sql, part) && strstr(work->statements[i].sql, other_part))
            return true;
    return false;
}

/* True if one command of the setup has the first part, and after it the second. */
static bool has_feature(const game *g, const char *part, const char *later_part)
{
    for (const char *at = strstr(g->setup, part); at != NULL; at = strstr(at + 1, part)) {
        const char *const later = strstr(at, later_part);
        if (later != NULL && later < at + strcspn(at, ";\n"))
            return true;
    }
    return false;
}

/*
 * A merged statement gives up if it writes a row before its parent, which an upsert or a deferred
 * key allows; and if a trigger gives two upserts one key.
 */
static bool may_give_up(const game *g, const job *work)
{
    for (int n = 0; n < MIX_TABLES; n++) {
        const char *const insert = test_format("INSERT INTO t%d", n);
        const char *const tree = test_format("t%d ADD FOREIGN KEY (p) REFERENCES t%d", n, n);
        const bool rekeys = has_feature(g, test_format("ON t%d FOR EACH ROW", n), "rekey");

        if ((has_statement(work, insert, "DO UPDATE") && (rekeys || has_feature(g, tree, ""))) ||
            (has_statement(work, insert, "") && has_feature(g, tree, "DEFERRED")))
            return true;
    }
    return false;
}

static const char *compare_stored_data(const game *g)
{
    const char *found = NULL;

    for (int number = 0; number <= MIX_TABLES && !found; number++) {
        const char *const query =
            number < MIX_TABLES ? test_format("TABLE t%d", number) : "TABLE audit";
        PGresult *const subject = PQexec(g->subject.other, query);
        PGresult *const twin = PQexec(g->twin.other, query);

        CHECK_STR(PQresultErrorMessage(twin), "");
        if ((found = compare_rows(subject, twin, false, &g->serials)))
            found = test_format("%s: %s", query, found);
        PQclear(subject);
        PQclear(twin);
    }
    return found;
}

static const char *compare_sides(const game *g, const job *work, const report *subject,
                                 const report *twin)
{
    const char *const found = compare_reports(work, subject, twin, &g->serials);
    return found ? found : compare_stored_data(g);
}

static void count_job(const game *g, const job *work, const report *subject)
{
    g->total->batches++;
    for (size_t i = 0; i < work->count; i++) {
        const statement *const one = &work->statements[i];
        const bool merged = *subject->answers[i].why_single == '\0';
        const bool alone =
            (i == 0 || one[-1].sql != one->sql) && (i + 1 == work->count || one[1].sql != one->sql);

        g->total->statements++;
        g->total->merged += merged;
        g->total->regrouped += merged && alone;
    }
}

/* The episode's one batch or stream is the job at this place. */
static void play(game *g, const episode *all, size_t place)
{
    const int number = g->episodes++;
    const char *const restart = test_format("SELECT setval(seqrelid, %d) FROM pg_sequence",
                                            number * SERIALS_PER_EPISODE + 1000);
    const int64_t resends = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS);
    const job *const work = &all->jobs[place];
    report subject[MAX_JOBS];
    report twin[MAX_JOBS];
    const char *found = NULL;

    test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1, episode %d", g->seed, number);
    test_query(g->subject.other, restart);
    test_query(g->twin.other, restart);
    run_on_twin(&g->twin, all, twin);
    run_on_subject(&g->subject, all, subject);
    count_job(g, work, &subject[place]);

    const bool failed = twin[place].status != PQB_OK;
    const bool resent = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS) > resends;
    g->serials.gaps[number] = resent || failed;
    g->diverged = went_unnoticed(work, &subject[place], &twin[place]);
    if (!g->diverged)
        found = compare_sides(g, work, &subject[place], &twin[place]);
    /* One statement visits its rows in any order, so their triggers may draw in any order. */
    if (found && updated_several_rows_at_once(work, &twin[place])) {
        g->serials.gaps[number] = true;
        g->total->reordered++;
        found = compare_sides(g, work, &subject[place], &twin[place]);
    }
    if (!found && resent && !failed && !g->may_be_stale && !may_give_up(g, work))
        found = "work that succeeds in order was sent again";

    if (found || test_setting("PQB_TEST_VERBOSE", 0)) {
        puts(g->setup);
        print_job(work, &subject[place], &twin[place]);
    }
    for (size_t i = 0; i < all->count; i++) {
        report_free(&all->jobs[i], &subject[i]);
        report_free(&all->jobs[i], &twin[i]);
    }
    if (found)
        FAIL("%s", found);
}

/* ---- Random rounds ---- */

/* Drops the statements that would fail, but for a share of them. */
static void rehearse(game *g, job *work, int percent_kept)
{
    PGconn *const pg = g->twin.pg;
    size_t kept = 0;

    test_query(pg, (work->flags & PQB_INDEPENDENT) || chance(&g->mix.dice, 70)
                       ? "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT s"
                       : "BEGIN; SAVEPOINT s");
    for (size_t i = 0; i < work->count; i++) {
        answer got = {0};
        const bool succeeded = run_plainly(pg, &work->statements[i], &got);

        PQclear(got.result);
        test_query(pg, succeeded ? "RELEASE s; SAVEPOINT s" : "ROLLBACK TO s");
        if (succeeded || chance(&g->mix.dice, percent_kept))
            work->statements[kept++] = work->statements[i];
    }
    test_query(pg, "ROLLBACK");
    work->count = kept;
}

/* A few kinds in turn, each turn about one key. */
static job make_job(game *g)
{
    static const unsigned flags[] = {0, 0, 0, PQB_INDEPENDENT, PQB_INDEPENDENT, PQB_NO_PREPARE};
    dice *const d = &g->mix.dice;
    const size_t turn = 2 + (size_t)roll(d, 4);
    const bool faulty = chance(d, 25);
    const mix_kind *kinds[MIX_KINDS];
    job work = {.kind = chance(d, 20) ? JOB_STREAM : JOB_BATCH,
                .flags = REGROUP | PICK(d, flags),
                .statements = test_alloc(LONGEST_JOB * sizeof(statement)),
                .count = 8 + (size_t)roll(d, LONGEST_JOB - 8),
                .cut_at = 8 + (size_t)roll(d, 20),
                .event_loop = chance(d, 20)};
    int key = 0;

    for (size_t i = 0; i < turn; i++)
        kinds[i] = &PICK(d, g->mix.kinds);
    for (size_t i = 0; i < work.count; i++) {
        statement *const one = &work.statements[i];
        if (i % turn == 0 || chance(d, 20))
            key = roll(d, (size_t)g->mix.keys);
        *one = make_mix_statement(&g->mix, chance(d, 5) ? &PICK(d, g->mix.kinds) : kinds[i % turn],
                                  key);
        one->expects = chance(d, 3);
        one->least = one->most = 1;
        if (faulty && chance(d, 3))
            one->values[0] = "-9999999999999999999x";
    }
    rehearse(g, &work, faulty ? 30 : 0);
    return work;
}

static job lone_job(job_kind kind, const char *sql)
{
    statement *const one = test_alloc(sizeof *one);

    one->sql = sql;
    return (job){.kind = kind, .statements = one, .count = 1};
}

static void change_schema(game *g)
{
    const char *const sql = make_mix_change(&g->mix);

    PQclear(PQexec(g->subject.other, sql));
    PQclear(PQexec(g->twin.other, sql));
    g->setup = test_format("%s\nbefore episode %d: %s", g->setup, g->episodes, sql);
    g->may_be_stale = true;
}

static void play_random_round(uint64_t seed, tally *total)
{
    game g;

    start_game(&g, seed, false, total);
    dice *const d = &g.mix.dice;
    CHECK_OK(pqb_set_option(g.subject.conn, PQB_OPT_MERGE_LEAST, 2 + roll(d, 3)));
    if (chance(d, 25))
        CHECK_OK(pqb_set_option(g.subject.conn, PQB_OPT_MERGE_CHUNK, 4 + roll(d, 20)));
    make_mix_kinds(&g.mix);

    for (int i = 0; i < JOBS_PER_ROUND && !g.diverged; i++) {
        if (i >= JOBS_PER_ROUND / 2 && chance(d, 30))
            change_schema(&g);
        const job work = make_job(&g);
        if (work.count == 0)
            continue;
        if (chance(d, 30))
            play(&g,
                 &(episode){{lone_job(JOB_DIRECT, "BEGIN"), work, lone_job(JOB_DIRECT, "COMMIT")},
                            3},
                 1);
        else
            play(&g, &(episode){{work}, 1}, 0);
    }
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

static job make_harmless_job(game *g, size_t which, unsigned flags)
{
    mix_kind kinds[MIX_KINDS];
    size_t turn = 0;
    job work = {.flags = REGROUP | flags,
                .statements = test_alloc(HARMLESS_JOB * sizeof(statement))};

    for (; turns[which][turn].pattern != NULL; turn++)
        kinds[turn] =
            make_mix_kind(&g->mix, turns[which][turn].pattern, turns[which][turn].table, 0);
    for (int key = 0; work.count + turn <= HARMLESS_JOB; key += 2)
        for (size_t i = 0; i < turn; i++)
            work.statements[work.count++] =
                make_mix_statement(&g->mix, &kinds[i], key + turns[which][i].offset);
    return work;
}

/* The server's own count of the statements that it ran shows whether they were merged. */
static void play_harmless_round(uint64_t seed, tally *total)
{
    game g;

    start_game(&g, seed, true, total);
    for (size_t which = 0; which < COUNT_OF(turns); which++) {
        const job work =
            make_harmless_job(&g, which, chance(&g.mix.dice, 50) ? PQB_INDEPENDENT : 0);

        observe("SELECT pg_stat_statements_reset()");
        play(&g, &(episode){{work}, 1}, 0);
        CHECK_RANGE(strtoll(observe("SELECT sum(calls) FROM pg_stat_statements s, pg_database d"
                                    " WHERE d.oid = s.dbid AND datname = 'subject'"
                                    " AND query ~ '(INTO|UPDATE|FROM) t[0-3]'"),
                            NULL, 10),
                    2, 2 * MIX_KINDS);
    }
    end_game(&g);
}

static void play_rounds(void (*play_round)(uint64_t seed, tally *total))
{
    const uint64_t first = test_setting("PQB_TEST_SEED", 1);
    tally total = {0};

    for (uint64_t seed = first; seed < first + test_setting("PQB_TEST_ROUNDS", 1); seed++)
        play_round(seed, &total);
    printf("batches=%" PRId64 " statements=%" PRId64 " merged=%" PRId64 " regrouped=%" PRId64
           " resends=%" PRId64 " unnoticed=%" PRId64 " reordered=%" PRId64 "\n",
           total.batches, total.statements, total.merged, total.regrouped, total.resends,
           total.unnoticed, total.reordered);
}

SCENARIO(random_mixes)
{
    play_rounds(play_random_round);
}

SCENARIO(harmless_mixes)
{
    play_rounds(play_harmless_round);
}

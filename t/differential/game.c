#include "game.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The tally ---- */

enum { MAX_SUMS = 32 };

static struct {
    const char *name;
    int64_t amount;
} sums[MAX_SUMS] = {{"batches", 0}};

void tally(const char *name, int64_t amount)
{
    size_t i = 0;

    while (sums[i].name != NULL && strcmp(sums[i].name, name) != 0)
        CHECK(++i < MAX_SUMS);
    sums[i].name = name;
    sums[i].amount += amount;
}

void play_rounds(void (*play_round)(uint64_t seed))
{
    const uint64_t first = test_setting("PQB_TEST_SEED", 1);

    for (uint64_t seed = first; seed < first + test_setting("PQB_TEST_ROUNDS", 1); seed++) {
        test_watchdog(120);
        test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1", seed);
        play_round(seed);
    }
    for (size_t i = 0; i < MAX_SUMS && sums[i].name != NULL; i++)
        printf("%s%s=%" PRId64, i > 0 ? " " : "", sums[i].name, sums[i].amount);
    puts("");
}

static bool is_for_library(const job *work)
{
    return work->kind == JOB_BATCH || work->kind == JOB_STREAM;
}

static void tally_job(const game *g, const job *work, const report *subject)
{
    int64_t sent = 0;
    int64_t failed = 0;
    int64_t merged = 0;
    int64_t regrouped = 0;

    for (size_t i = 0; i < work->count; i++) {
        const statement *const one = &work->statements[i];
        const answer *const got = &subject->answers[i];
        const bool alone =
            (i == 0 || one[-1].sql != one->sql) && (i + 1 == work->count || one[1].sql != one->sql);

        sent += got->outcome != PQB_SKIPPED;
        failed += got->outcome == PQB_FAILED;
        merged += *got->why_single == '\0';
        regrouped += *got->why_single == '\0' && alone;

        const char *const kind = everyday_kind(&work->statements[i], work->flags);
        if (kind != NULL)
            tally(kind, *got->why_single == '\0');
    }
    tally("batches", 1);
    tally("statements", sent);
    tally("failed", failed);
    tally("merged", merged);
    tally("regrouped", regrouped);
    tally("merged_by_default", g->has_options ? 0 : merged);
}

int64_t statements_executed(const char *condition)
{
    return strtoll(observe(test_format(
                       "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements s, pg_database d "
                       "WHERE d.oid = s.dbid AND datname = 'subject' "
                       "AND userid = 'app'::regrole AND %s",
                       condition)),
                   NULL, 10);
}

void reset_statements_executed(void)
{
    observe("SELECT pg_stat_statements_reset()");
}

/* ---- The sides ---- */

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

game start_game(uint64_t seed, const char *options, const char *traps, const char *schema)
{
    game g = {.seed = seed, .setup = test_format("%s\n%s\n%s", options, traps, schema)};

    g.subject = open_side("subject", options, traps, schema);
    g.twin = open_side("twin", options, traps, schema);
    g.subject.conn = pqb_attach(g.subject.pg);
    CHECK(g.subject.conn != NULL);
    return g;
}

void set_option(game *g, pqb_option option, int64_t value)
{
    CHECK_OK(pqb_set_option(g->subject.conn, option, value));
    g->setup = test_format("%s\noption %d = %" PRId64, g->setup, option, value);
    g->has_options = true;
}

bool is_on_citus(void)
{
    return test_setting("PQB_TEST_DISTRIBUTE", 0) != 0;
}

void distribute(game *g, const char *table_name, const char *column)
{
    const char *const sql =
        column != NULL
            ? test_format("SELECT create_distributed_table('%s', '%s')", table_name, column)
            : test_format("SELECT create_reference_table('%s')", table_name);

    PQclear(PQexec(g->subject.other, sql));
    PQclear(PQexec(g->twin.other, sql));
    g->setup = test_format("%s\n%s", g->setup, sql);
}

void end_game(game *g)
{
    tally("resends", pqb_counter(g->subject.conn, PQB_COUNT_RESENDS));
    tally("cache_hits", pqb_counter(g->subject.conn, PQB_COUNT_CACHE_HITS));
    CHECK_OK(pqb_detach(g->subject.conn));
    PQfinish(g->subject.pg);
    PQfinish(g->subject.other);
    PQfinish(g->twin.pg);
    PQfinish(g->twin.other);
}

/* ---- An episode ---- */

static const char *columns_in_catalog(const game *g)
{
    return ask_catalog(&g->twin, "SELECT md5(array_agg((attrelid, attname, atttypid, atttypmod)"
                                 " ORDER BY attrelid, attnum)::text)"
                                 " FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0");
}

/* Runs the twin's side, and notes what its other connection does to the catalog. */
static void run_and_note_changes(game *g, const episode *work, report twin[])
{
    const char *columns = NULL;

    for (size_t i = 0; i < work->count && columns == NULL; i++)
        if (work->jobs[i].kind == JOB_FOREIGN && g->episodes > 0)
            columns = columns_in_catalog(g);
    run_on_twin(&g->twin, work, twin);
    if (columns == NULL)
        return;
    g->columns_changed |= strcmp(columns, columns_in_catalog(g)) != 0;
    for (size_t i = 0; i < work->count; i++) {
        if (work->jobs[i].kind != JOB_FOREIGN || twin[i].answers->outcome != PQB_COMMITTED)
            continue;
        g->catalog_changed = true;
        g->setup =
            test_format("%s\nepisode %d: %s", g->setup, g->episodes, work->jobs[i].statements->sql);
    }
}

static const char *compare_stored_data(const game *g)
{
    const char *found = NULL;

    for (size_t i = 0; i < MAX_DUMPS && g->dumps[i] != NULL && !found; i++) {
        const char *const query = g->dumps[i];
        PGresult *subject = PQexecParams(g->subject.other, query, 0, NULL, NULL, NULL, NULL, 1);
        PGresult *twin = PQexecParams(g->twin.other, query, 0, NULL, NULL, NULL, NULL, 1);

        CHECK_STR(PQresultErrorMessage(twin), "");
        if ((found = compare_rows(subject, twin, strstr(query, "ORDER BY"), &g->serials)))
            found = test_format("%s: %s", query, found);
        PQclear(subject);
        PQclear(twin);
    }
    return found;
}

static const char *compare_sides(game *g, const episode *work, const report subject[],
                                 const report twin[])
{
    for (size_t i = 0; i < work->count; i++) {
        const job *const one = &work->jobs[i];
        const char *const found = compare_reports(one, &subject[i], &twin[i], &g->serials);
        const bool behind_failure =
            i > 0 && one[-1].overlaps && twin[i - 1].transaction == PQTRANS_INERROR;
        const bool ends_regrouped_work =
            i > 0 && one->kind == JOB_DIRECT && (one[-1].flags & PQB_REGROUP);

        if (found == NULL ||
            (ends_regrouped_work && excuse_first_violation(g, subject[i].answers, twin[i].answers)))
            continue;
        g->over =
            is_for_library(one) && excuse_error(g, one, &subject[i], &twin[i], behind_failure);
        return g->over ? NULL : test_format("job %zu: %s", i, found);
    }
    return compare_stored_data(g);
}

static const char *judge(game *g, const episode *work, const report subject[], const report twin[],
                         bool resent)
{
    bool failed = false;

    for (size_t i = 0; i < work->count; i++)
        failed |= twin[i].status != PQB_OK;
    if (resent || failed)
        excuse_gaps(g);

    const char *found = compare_sides(g, work, subject, twin);
    for (size_t i = 0; i < work->count && found; i++)
        if (excuse_order_of_draws(g, &work->jobs[i], &twin[i]))
            found = compare_sides(g, work, subject, twin);
    if (found || !g->sends_once || !resent || failed)
        return found;
    for (size_t i = 0; i < work->count; i++)
        if (is_for_library(&work->jobs[i]) && excuse_resend(g, &work->jobs[i]))
            return NULL;
    return "work that succeeds in order was sent again";
}

void play(game *g, const episode *work)
{
    /* The rows that a schema starts with have the serial values below this. */
    enum { FIRST_SERIAL = 10000 };
    const char *const restart = test_format("SELECT setval(seqrelid, %d) FROM pg_sequence"
                                            " WHERE seqrelid::regclass::text !~ '^pg_'",
                                            g->episodes * SERIALS_PER_EPISODE + FIRST_SERIAL);
    const int64_t resends = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS);
    report subject[MAX_JOBS];
    report twin[MAX_JOBS];

    CHECK(g->episodes < MAX_EPISODES);
    test_context("PQB_TEST_SEED=%" PRIu64 " PQB_TEST_ROUNDS=1, episode %d", g->seed, g->episodes);
    test_query(g->subject.other, restart);
    test_query(g->twin.other, restart);

    rival *const twin_rival = start_rival(&g->twin, work);
    run_and_note_changes(g, work, twin);
    const char *const twin_story = finish_rival(twin_rival);
    rival *const subject_rival = start_rival(&g->subject, work);
    run_on_subject(&g->subject, work, subject);
    const char *const subject_story = finish_rival(subject_rival);

    const bool resent = pqb_counter(g->subject.conn, PQB_COUNT_RESENDS) > resends;
    const char *found = differ("the other connection", subject_story, twin_story);
    found = found ? found : judge(g, work, subject, twin, resent);
    tally("blocked", *twin_story != '\0');

    const bool shown = found || test_setting("PQB_TEST_VERBOSE", 0);
    if (found || (shown && g->episodes == 0))
        puts(g->setup);
    if (shown && work->rival.holds != NULL)
        printf("the other connection holds: %s\nand then: %s\n", work->rival.holds,
               work->rival.then);
    for (size_t i = 0; i < work->count; i++) {
        if (is_for_library(&work->jobs[i]))
            tally_job(g, &work->jobs[i], &subject[i]);
        if (shown) {
            printf("episode %d, job %zu: ", g->episodes, i);
            print_job(&work->jobs[i], &subject[i], &twin[i]);
        }
        report_free(&work->jobs[i], &subject[i]);
        report_free(&work->jobs[i], &twin[i]);
    }
    if (found)
        FAIL("%s", found);
    g->episodes++;
}

void play_elsewhere(game *g, const char *sql)
{
    play(g, &(episode){{lone_job(JOB_FOREIGN, sql)}, .count = 1});
}

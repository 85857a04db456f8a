/* Puts statements together into batches and streams, and those into episodes. */
#include "generate.h"

enum { MAX_STATEMENTS = 200 };

static job new_job(job_kind kind, unsigned flags, size_t capacity)
{
    return (job){kind, flags, test_alloc(capacity * sizeof(statement)), .count = 0};
}

static statement *append(job *to, statement_role role, const char *sql)
{
    CHECK(to->count < MAX_STATEMENTS);
    to->statements[to->count] = (statement){.sql = sql, .role = role};
    return &to->statements[to->count++];
}

static void add_lone_statement(episode *to, job_kind kind, const char *sql)
{
    CHECK(to->count < MAX_JOBS);
    to->jobs[to->count++] = lone_job(kind, sql);
}

static const char *phrase(world *w, const char *pattern)
{
    return expand(&w->dice, &w->tables[0].words, pattern);
}

static temper random_temper(dice *d)
{
    static const int repeats[] = {0, 0, 0, 10, 60};
    static const int faults[] = {0, 0, 0, 0, 0, 0, 5, 25};
    static const int binary[] = {0, 0, 0, 0, 0, 100, 100, 40};
    temper mood = {0};

    mood.repeats = PICK(d, repeats);
    mood.respelt = chance(d, 25) ? 30 : 0;
    mood.faults = PICK(d, faults);
    mood.binary = PICK(d, binary);
    return mood;
}

static void fill_statement(world *w, const shape *form, temper mood, statement *out)
{
    const bool generic_plans = w->generic_plans;

    /* The server checks a literal's length even if no row is touched, whatever the plan. */
    w->generic_plans &= mood.writing < WITH_LITERALS;
    fill_values(w, form, mood, out);
    if (mood.writing != AS_IT_IS)
        write_values(w, form, mood, out);
    w->generic_plans = generic_plans;
}

job make_run_job(world *w, const shape *form, temper mood, size_t count, unsigned flags)
{
    job made = new_job(JOB_BATCH, flags, count);

    while (made.count < count) {
        statement *one = &made.statements[made.count++];
        fill_statement(w, form, mood, one);
        one->result_format = (flags & PQB_BINARY_RESULTS) != 0;
    }
    return made;
}

static void add_run(world *w, job *to)
{
    dice *d = &w->dice;
    const shape *form = &PICK(d, w->shapes);
    temper mood = random_temper(d);
    const int result_format = chance(d, 10) != ((to->flags & PQB_BINARY_RESULTS) != 0);
    const int expects = chance(d, 8) ? 80 : 0;
    const int by_callback = chance(d, 5) ? 70 : 0;
    const int least = w->settled ? 22 : 16;

    if (w->written) {
        mood.writing = chance(d, 50) ? WITH_LITERALS : roll(d, WITH_SEVERAL_ROWS + 1);
        mood.rare_spellings = chance(d, 30) ? 3 : 0;
        mood.binary = 0;
    }
    for (int left = chance(d, w->settled ? 90 : 60) ? least + roll(d, 24) : 1 + roll(d, 6);
         left > 0; left--) {
        statement *one = append(to, ROLE_WORK, NULL);
        fill_statement(w, form, mood, one);
        one->result_format = result_format;
        one->lent = chance(d, 20);
        one->by_callback = chance(d, by_callback);
        one->expects = chance(d, expects);
        one->least = chance(d, 30);
        one->most = chance(d, 70) ? 1 : INT64_MAX;
    }
}

static void add_copy(world *w, job *to)
{
    dice *d = &w->dice;

    if (chance(d, 40)) {
        append(to, ROLE_COPY_OUT,
               phrase(w, "COPY (SELECT id, n, @c FROM @t ORDER BY tag DESC LIMIT 20) TO STDOUT"));
        return;
    }
    const temper mood = random_temper(d);
    statement *copy =
        append(to, ROLE_COPY_IN,
               phrase(w, "COPY @b (id, part, tag, n, @c, @d) FROM STDIN (FORMAT csv, QUOTE '`')"));
    copy->by_callback = chance(d, 40);
    copy->copy_data = "";
    for (int left = roll(d, 5); left > 0; left--)
        copy->copy_data = test_format("%s%s", copy->copy_data, copy_line(w, &w->tables[0], mood));
}

static const char *session_change(world *w)
{
    if (chance(&w->dice, 30))
        return make_change(w);
    return phrase(w, "{SET {|LOCAL }search_path = {shadow, |}main, public{|, hostile, pg_catalog}|"
                     "SET {|LOCAL }ROLE {clerk|NONE}|"
                     "SELECT set_config('search_path', '{shadow,|}main,public', {true|false})|"
                     "SET {|LOCAL }DateStyle = '{ISO, DMY|ISO, MDY|SQL}'|"
                     "SET {|LOCAL }TIME ZONE '{UTC|America/New_York}'|"
                     "SET {|LOCAL }enable_{seqscan|indexscan|nestloop|hashjoin|sort} = {on|off}|"
                     "SET CONSTRAINTS ALL {DEFERRED|IMMEDIATE}|DEALLOCATE ALL|SHOW search_path|}");
}

static const char *begin(world *w)
{
    return phrase(w, "{BEGIN|START TRANSACTION|BEGIN ISOLATION LEVEL "
                     "{REPEATABLE READ|SERIALIZABLE}}");
}

static bool has_savepoint(const job *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->statements[i].role == ROLE_SAVEPOINT)
            return true;
    }
    return false;
}

/* *began tells whether the batch's own BEGIN is in force. */
static void add_control(world *w, job *to, bool *began)
{
    static const char *const verbs[] = {[ROLE_SAVEPOINT] = "SAVEPOINT",
                                        [ROLE_RELEASE] = "RELEASE",
                                        [ROLE_ROLLBACK_TO] = "ROLLBACK TO"};
    static const statement_role roles[] = {ROLE_BEGIN,     ROLE_BEGIN,       ROLE_COMMIT,
                                           ROLE_COMMIT,    ROLE_COMMIT,      ROLE_ROLLBACK,
                                           ROLE_SAVEPOINT, ROLE_SAVEPOINT,   ROLE_SAVEPOINT,
                                           ROLE_RELEASE,   ROLE_ROLLBACK_TO, ROLE_ROLLBACK_TO};
    dice *d = &w->dice;
    statement_role role = PICK(d, roles);

    if (role > ROLE_SAVEPOINT && !has_savepoint(to) && chance(d, 70))
        role = ROLE_SAVEPOINT;
    if (role == ROLE_BEGIN) {
        append(to, role, to->count == 0 ? begin(w) : "BEGIN");
        *began = true;
    } else if (role == ROLE_COMMIT || role == ROLE_ROLLBACK) {
        *began = *began && chance(d, 20);
        append(to, role,
               test_format("%s%s", role == ROLE_COMMIT ? "COMMIT" : "ROLLBACK",
                           *began ? " AND CHAIN" : ""));
    } else {
        const int number = chance(d, 20);
        append(to, role, test_format("%s s%d", verbs[role], number))->savepoint = number;
    }
}

static unsigned random_flags(world *w)
{
    dice *d = &w->dice;
    unsigned flags = chance(d, w->unmerged ? 0 : 80) ? PQB_MERGE : 0;

    flags |= chance(d, 25) ? PQB_INDEPENDENT : 0;
    flags |= chance(d, 6) ? PQB_DISCARD_ROWS : 0;
    flags |= chance(d, 8) ? PQB_NO_PREPARE : 0;
    flags |= chance(d, 15) ? PQB_BINARY_RESULTS : 0;
    return flags;
}

static void add_work(world *w, job *to)
{
    dice *d = &w->dice;

    if (chance(d, 5))
        add_copy(w, to);
    if (chance(d, 6))
        append(to, ROLE_WORK, session_change(w));
    add_run(w, to);
}

static job make_batch(world *w)
{
    static const unsigned modes[] = {PQB_READ_ONLY, PQB_READ_COMMITTED, PQB_REPEATABLE_READ,
                                     PQB_SERIALIZABLE};
    dice *d = &w->dice;
    job made = new_job(JOB_BATCH, random_flags(w), MAX_STATEMENTS);
    const bool atomic = !(made.flags & PQB_INDEPENDENT);
    const int control = atomic && chance(d, 30) ? 60 : 0;
    bool began = false;

    if (!control && chance(d, 6))
        made.flags |= PICK(d, modes);
    if (atomic && chance(d, 15))
        made.flags |= chance(d, 70) ? PQB_AUTO_ROLLBACK : PQB_SETTLE;
    for (int runs = 1 + roll(d, chance(d, 50) ? 4 : 1); runs > 0; runs--) {
        if (chance(d, control))
            add_control(w, &made, &began);
        add_work(w, &made);
    }
    if (chance(d, control))
        add_control(w, &made, &began);
    made.event_loop = chance(d, 25);
    return made;
}

static job make_stream(world *w, bool outside_transaction)
{
    dice *d = &w->dice;
    job made = new_job(JOB_STREAM, random_flags(w), MAX_STATEMENTS);

    if (outside_transaction && chance(d, 40))
        made.flags |= PQB_ONE_TRANSACTION;
    made.cut_at = 1 + (size_t)roll(d, 50);
    for (int runs = 1 + roll(d, 4); runs > 0; runs--)
        add_work(w, &made);

    bool expects = false;
    for (size_t i = 0; i < made.count; i++)
        expects |= made.statements[i].expects;
    if (outside_transaction && !expects && made.cut_at % 3 != 0 &&
        !(made.flags & (PQB_INDEPENDENT | PQB_ONE_TRANSACTION)))
        made.flags |= PQB_AUTOCOMMIT;
    return made;
}

static void add_batches(world *w, episode *to)
{
    dice *d = &w->dice;
    const int overlaps = chance(d, 50) ? 85 : 0;

    for (int left = 1 + roll(d, 4), made = 0; left > 0; left--, made++) {
        job *batch = &to->jobs[to->count++];
        *batch = make_batch(w);
        /* With a mode, it could have two reasons not to run. */
        if (made > 0 && !(batch->flags & MODES) && chance(d, 25))
            batch->flags |= PQB_CHAINED;
        batch->overlaps = left > 1 && chance(d, overlaps);
        if (!batch->overlaps && chance(d, 10))
            add_lone_statement(to, JOB_DIRECT,
                               chance(d, 50) ? "ROLLBACK TO s0" : session_change(w));
    }
}

episode make_episode(world *w)
{
    dice *d = &w->dice;
    episode made = {.count = 0};
    const bool in_transaction = chance(d, 25);

    if (w->clerical)
        add_lone_statement(&made, JOB_DIRECT, phrase(w, "SET ROLE {clerk|NONE}"));
    if (in_transaction) {
        add_lone_statement(&made, JOB_DIRECT, begin(w));
        /* This takes a snapshot, and no lock that would hold up the other connection. */
        add_lone_statement(&made, JOB_DIRECT, phrase(w, "{SELECT 1|SAVEPOINT s0}"));
    }
    if (chance(d, 12))
        add_lone_statement(&made, JOB_FOREIGN, make_change(w));
    if (chance(d, 12))
        made.jobs[made.count++] = make_stream(w, !in_transaction);
    else
        add_batches(w, &made);
    add_lone_statement(&made, JOB_DIRECT, chance(d, 85) ? "COMMIT" : "ROLLBACK");
    return made;
}

episode make_long_episode(world *w, const shape *form)
{
    dice *d = &w->dice;
    temper mood = random_temper(d);

    /* One bad value in so many would leave nothing merged. */
    mood.faults = 0;
    const unsigned flags = PQB_MERGE | (chance(d, 35) ? PQB_INDEPENDENT : 0);
    const job run = make_run_job(w, form, mood, LONG_RUN + (size_t)roll(d, 100), flags);
    return episode_of(run, chance(d, 25));
}

episode make_setup_episode(world *w)
{
    dice *d = &w->dice;
    episode made = {.count = 0};

    for (int left = roll(d, 4); left > 0; left--)
        add_lone_statement(&made, JOB_FOREIGN, make_change(w));
    for (int i = 0; i < TABLE_COUNT; i++) {
        const shape insert = make_shape(w, &w->tables[i], ordinary_patterns[0]);
        const size_t rows = w->ordinary ? 100 : 1 + (size_t)roll(d, 40);
        made.jobs[made.count++] = make_run_job(w, &insert, (temper){0}, rows, PQB_INDEPENDENT);
    }
    return made;
}

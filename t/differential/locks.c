/*
 * A batch runs into a lock of another connection, which then changes rows and commits.
 *
 * The batch meets its keys in rising order, and the other connection changes none below the one
 * that it holds. So the statements as written never deadlock, and have one possible result.
 */
#include "game.h"
#include "pattern.h"

#include <string.h>

enum { LONG_EPISODES = 2, MOST_FORMS = 3 };
/* Of each so many keys, the last has no row in t at the start. */
enum { KEY_CYCLE = 5 };

static const char schema[] =
    "CREATE TABLE parent (k int PRIMARY KEY); INSERT INTO parent VALUES (0), (1);"
    "CREATE TABLE t (k int PRIMARY KEY, v int, p int REFERENCES parent);"
    "CREATE TABLE u (k int PRIMARY KEY, v int);"
    "CREATE TABLE counted (k int PRIMARY KEY, v int);"
    "CREATE TABLE counter (k int PRIMARY KEY, n int); INSERT INTO counter VALUES (0, 0);"
    "CREATE FUNCTION count_change() RETURNS trigger LANGUAGE plpgsql AS"
    " 'BEGIN UPDATE counter SET n = n + 1 WHERE k = 0; RETURN NULL; END';"
    "CREATE TRIGGER counts AFTER UPDATE ON counted FOR EACH ROW EXECUTE FUNCTION count_change();";

/* @n is the number of keys, @t the table that the batch changes, and @h the key that is held. */
static const char fresh_rows[] =
    "DELETE FROM u; INSERT INTO u SELECT g, 200 FROM generate_series(0, @n) g;"
    "DELETE FROM @t; INSERT INTO @t SELECT g, 100 FROM generate_series(0, @n) g WHERE g % 5 < 4";

#define HOLD_ROW                                                                                   \
    "{SELECT FROM t WHERE k = @h FOR UPDATE|UPDATE t SET v = v + 50 WHERE k = @h|"                 \
    "DELETE FROM t WHERE k = @h}"
#define RENEW "DELETE FROM @t WHERE k > @h; INSERT INTO @t SELECT k, 60 FROM u WHERE k > @h"
#define CHANGE_LATER_ROWS                                                                          \
    "{UPDATE @t SET v = v + 50 WHERE k > @h AND k % 3 = 0|"                                        \
    "DELETE FROM @t WHERE k > @h AND k % 3 = 1|"                                                   \
    "INSERT INTO @t SELECT k, 70 FROM u WHERE k > @h ON CONFLICT DO NOTHING|" RENEW "|" RENEW "};" \
    "UPDATE u SET v = v + 50 WHERE k > @h"
#define UPSERT "INSERT INTO @t AS x (k, v) VALUES (?k, ?v) ON CONFLICT (k) DO "

/* ?k is the key of the turn, ?v a small number, and ?p the parent that only the held key has. */
static const struct scene {
    const char *table;
    const char *forms[MOST_FORMS]; /* one turn */
    const char *holds, *then;
    bool holds_first_key;
} scenes[] = {
    {"t",
     {"UPDATE t SET v = {v + ?v|?v|(SELECT v FROM u WHERE k = ?k)} WHERE k = ?k{|| AND v < 120}"
      "{| RETURNING v}"},
     HOLD_ROW,
     CHANGE_LATER_ROWS,
     false},
    {"t",
     {"DELETE FROM t WHERE k = ?k{| AND v < 120}{| RETURNING v}"},
     HOLD_ROW,
     CHANGE_LATER_ROWS,
     false},
    {"t",
     {UPSERT "{UPDATE SET v = x.v + excluded.v|NOTHING}{| RETURNING v}"},
     HOLD_ROW,
     CHANGE_LATER_ROWS,
     false},
    {"t",
     {"SELECT v{|, (SELECT v FROM u WHERE u.k = t.k)} FROM t WHERE k = ?k"
      " FOR {UPDATE|SHARE|NO KEY UPDATE}{|||| SKIP LOCKED| NOWAIT}"},
     HOLD_ROW,
     CHANGE_LATER_ROWS,
     false},
    /* These wait in a trigger, which a merged statement fires only when it has all its rows. */
    {"t",
     {"UPDATE t SET p = ?p, v = v + ?v WHERE k = ?k"},
     "SELECT FROM parent WHERE k = 1 FOR UPDATE",
     CHANGE_LATER_ROWS,
     false},
    {"counted",
     {"{UPDATE counted SET v = v + ?v WHERE k = ?k|" UPSERT "UPDATE SET v = x.v + 1}"},
     "UPDATE counter SET n = n + 1000",
     CHANGE_LATER_ROWS,
     true},
    /* Regrouped: the lock protects the read that follows it, also of another table. */
    {"t",
     {"SELECT v FROM {t|u} WHERE k = ?k",
      "{SELECT k FROM t WHERE k = ?k FOR {UPDATE|SHARE}|UPDATE t SET p = 0 WHERE k = ?k}",
      "UPDATE t SET v = v - ?v WHERE k = ?k"},
     "SELECT FROM t WHERE k = @h FOR UPDATE",
     "UPDATE t SET v = v + 50 WHERE k = @h; UPDATE u SET v = v + 50 WHERE k = @h",
     false},
};

static void add_statement(dice *d, const slotted_sql *of, int key, int held, job *to)
{
    statement *const one = &to->statements[to->count++];

    *one = (statement){.sql = of->sql, .count = (int)strlen(of->slots)};
    for (int n = 0; n < one->count; n++) {
        const char slot = of->slots[n];
        one->values[n] = test_format("%d", slot == 'k'   ? key
                                           : slot == 'p' ? key == held
                                                         : roll(d, 10));
    }
}

static job make_job(dice *d, const struct scene *scene, const vocabulary *words, int keys, int held)
{
    static const unsigned flags[] = {
        0, 0, 0, 0, PQB_INDEPENDENT, PQB_INDEPENDENT, PQB_NO_PREPARE, PQB_REPEATABLE_READ};
    const bool takes_turns = scene->forms[1] != NULL;
    const int repeats = chance(d, 25) ? 10 : 0;
    slotted_sql forms[MOST_FORMS] = {{0}};
    job work = {.flags = PQB_MERGE | (takes_turns ? PQB_REGROUP : 0) | PICK(d, flags),
                .statements = test_alloc((size_t)(keys + 1) * MOST_FORMS * sizeof(statement)),
                .event_loop = chance(d, 20)};

    /*
     * In a new order, a statement as written gives way too. The other connection may act on that
     * wait, and the second attempt's snapshot then rightly shows its commit.
     */
    if (takes_turns)
        work.flags &= ~(unsigned)PQB_REPEATABLE_READ;
    for (size_t i = 0; i < MOST_FORMS && scene->forms[i] != NULL; i++)
        forms[i] = expand_statement(d, words, scene->forms[i]);
    /* A read that comes before the first lock draws its like to the front. */
    if (takes_turns)
        add_statement(d, &forms[0], keys, held, &work);
    for (int key = 0; key < keys; key++) {
        if (takes_turns)
            add_statement(d, &forms[1], key, held, &work);
        add_statement(d, &forms[0], key, held, &work);
        if (takes_turns)
            add_statement(d, &forms[2], key, held, &work);
        else if (chance(d, repeats))
            add_statement(d, &forms[0], roll(d, (size_t)key + 1), held, &work);
    }
    return work;
}

static void play_scene(game *g, dice *d, const struct scene *scene, int keys)
{
    const int held = scene->holds_first_key ? 0 : KEY_CYCLE * roll(d, (size_t)keys / KEY_CYCLE);
    vocabulary words = {0};

    words.of['t'] = scene->table;
    words.of['n'] = test_format("%d", keys);
    words.of['h'] = test_format("%d", held);
    play_elsewhere(g, expand(d, &words, fresh_rows));

    const job work = make_job(d, scene, &words, keys, held);
    episode all = episode_of(work, !(work.flags & MODES) && chance(d, 30));
    all.rival.holds = expand(d, &words, scene->holds);
    all.rival.then =
        expand(d, &words, test_format("%s; {COMMIT|COMMIT|COMMIT|ROLLBACK}", scene->then));
    play(g, &all);
}

/* Every other round has default options, and runs that are long enough for them. */
static void play_round(uint64_t seed)
{
    dice d = {seed};
    game g = start_game(seed, "", "", schema);
    const bool forced = seed % 2 == 0;

    g.dumps[0] = "TABLE t";
    g.dumps[1] = "TABLE u";
    g.dumps[2] = "TABLE counted";
    g.dumps[3] = "TABLE counter";
    if (forced)
        set_option(&g, PQB_OPT_MERGE_LEAST, 4);
    if (forced && chance(&d, 30))
        set_option(&g, PQB_OPT_MERGE_CHUNK, 8 + roll(&d, 20));
    const size_t episodes = forced ? COUNT_OF(scenes) : LONG_EPISODES;
    for (size_t i = 0; i < episodes; i++)
        play_scene(&g, &d, &scenes[(seed / 2 * episodes + i) % COUNT_OF(scenes)],
                   (forced ? 20 : LONG_RUN) + roll(&d, 40));
    end_game(&g);
}

SCENARIO(locks)
{
    play_rounds(play_round);
}

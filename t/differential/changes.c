/*
 * A few statements come again and again, while another connection changes what they stand on. The
 * values hold more than the narrower types keep, so a type that outlives its column shows.
 */
#include "game.h"
#include "pattern.h"

#include <string.h>

enum { EPISODES = 16, FORMS = 3, KEYS = 12, LONGEST_SHORT_RUN = 9, MOST_RUNS = 2 };

/* Types that can all read the value, in which # stands for a digit. The last one is the widest. */
typedef struct {
    const char *types[3];
    const char *value;
    const char *only_widest; /* a value that the others refuse, or NULL */
} family;

static const family families[] = {
    {{"date", "timestamp", "timestamptz"}, "2026-03-1# 12:34:56.789+02", NULL},
    {{"date", "timestamp(0)", "timestamp"}, "2026-03-1# 12:34:56.789", NULL},
    {{"time", "timetz", "text"}, "12:3#:00+02", NULL},
    {{"real", "float8", "numeric"}, "#.12345678901234567891", NULL},
    {{"money", "numeric(6,1)", "numeric"}, "#.125", NULL},
    {{"smallint", "int", "bigint"}, "#", "500000000#"},
    {{"int", "numeric", "text"}, "00#", "n#"},
    {{"\"char\"", "name", "text"},
     "# is a text that is longer than the sixty-three bytes which a name can hold",
     NULL},
    {{"char(8)", "varchar(8)", "text"}, "a#  ", NULL},
    {{"jsonb", "json", "text"}, "{\"b\":  #, \"a\": 1, \"a\": 2}", "#{"},
    {{"bool", "varchar(3)", "text"}, "yes", NULL},
    {{"real[]", "float8[]", "numeric[]"}, "{#.12345678901234567891}", NULL},
    {{"day", "date", "timestamp"}, "2026-03-1# 12:34", NULL},
};

/* @y is the type of the column c, and @v a row's value for it. The index of task serves only a plan
 * that sees the state. */
static const char schema[] =
    "CREATE DOMAIN day AS date;"
    "CREATE TABLE t (k int PRIMARY KEY, c @y, n int DEFAULT 1, spare int);"
    "INSERT INTO t (k, c) SELECT k, @v FROM generate_series(0, 9) k;"
    "CREATE TABLE log (c @y, n int);"
    "CREATE TYPE parts AS (a int); CREATE TABLE box AS SELECT k, ROW(k)::parts AS v FROM t;"
    "ALTER TABLE box ADD PRIMARY KEY (k);"
    "CREATE TABLE task (k int, state text, n int);"
    "CREATE UNIQUE INDEX ON task (k) WHERE state = 'open';"
    "CREATE VIEW whole AS SELECT k, c FROM t;"
    "CREATE FUNCTION row_of(int) RETURNS SETOF t STABLE LANGUAGE {sql AS"
    " 'SELECT * FROM t WHERE k = $1'|plpgsql AS"
    " 'BEGIN RETURN QUERY SELECT * FROM t WHERE k = $1; END'};"
    "CREATE FUNCTION shown(@y) RETURNS text STABLE LANGUAGE sql AS 'SELECT $1::text';"
    "CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';"
    "CREATE FUNCTION chosen(bigint) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';"
    "CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS"
    " 'BEGIN NEW.n := 7; RETURN NEW; END';";

static const char new_type[] =
    "DROP VIEW whole; ALTER TABLE t ALTER c TYPE @y USING @v;"
    "ALTER TABLE log ALTER c TYPE @y USING NULL;"
    "CREATE VIEW whole AS SELECT k, c FROM t; ALTER VIEW whole OWNER TO app;"
    "DROP FUNCTION shown;"
    "CREATE FUNCTION shown(@y) RETURNS text STABLE LANGUAGE sql AS 'SELECT $1::text'";

static const char *const other_changes[] = {
    "ALTER TYPE parts {ADD ATTRIBUTE b text|ADD ATTRIBUTE b text|DROP ATTRIBUTE b}",
    "CREATE FUNCTION chosen(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2'",
    "ALTER TABLE t {ADD extra int DEFAULT 5|DROP extra|RENAME spare TO extra}",
    "ALTER TABLE t DROP {spare, ADD other|other, ADD spare} {int|text} DEFAULT '3'",
    "ALTER TABLE {t|log} ALTER n {SET DEFAULT 2|SET DEFAULT scaled(3)|DROP DEFAULT|TYPE bigint}",
    "{CREATE {|UNIQUE }INDEX extra_index ON t ({c|n|n, k})|DROP INDEX extra_index}",
    "{CREATE TRIGGER mark BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION mark()|"
    "DROP TRIGGER mark ON t}",
    "CREATE OR REPLACE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS"
    " 'BEGIN NEW.n := {8|(SELECT count(*) FROM t)}; RETURN NEW; END'",
    "CREATE OR REPLACE FUNCTION scaled(int) RETURNS int {IMMUTABLE LANGUAGE sql AS"
    " 'SELECT $1 * 3'|VOLATILE LANGUAGE sql AS 'SELECT count(*)::int FROM t'}",
};

/* ?k is a key that may exist, ?K a new one, ?c a value of the family, and ?r a reference to one. */
static const char *const patterns[] = {
    "INSERT INTO t (k, c) VALUES (?K, {?c|?r}){|| RETURNING *| RETURNING c}",
    "INSERT INTO {log|log (c)} VALUES ({?c|?r})",
    "INSERT INTO whole VALUES (?K, ?c)",
    ("INSERT INTO t (k, c, n) VALUES (?k, {?c|?r}, scaled(?n)) ON CONFLICT (k) DO UPDATE SET"
     " {c = excluded.c|c = ?c|n = excluded.n}"),
    "UPDATE t SET c = {?c|?r|coalesce(?c, c)}{|, n = DEFAULT} WHERE k = ?k{|| RETURNING *}",
    "SELECT {k|count(*)} FROM t WHERE c {=|<|>=} {?c|?r}",
    "SELECT {*|c|t::text} FROM t WHERE k = ?k",
    "SELECT {* FROM row_of(?k)|(row_of(?k)).*|* FROM whole WHERE k = ?k}",
    "SELECT shown({?c|?r})",
    "SELECT {(v).*|chosen(k)} FROM box WHERE k = ?k",
    ("INSERT INTO task AS x VALUES (?k, ?s, ?n) ON CONFLICT (k) WHERE state = ?s"
     " DO {UPDATE SET n = x.n + excluded.n|NOTHING}"),
};

typedef struct {
    dice dice;
    const family *family;
    vocabulary words;
    slotted_sql forms[FORMS];
    int next_key;
} plot;

static const char *value_of_family(plot *p)
{
    const bool is_widest = p->words.of['y'] == p->family->types[2];
    const bool wide = is_widest && p->family->only_widest != NULL && chance(&p->dice, 30);
    char *const value = test_format("%s", wide ? p->family->only_widest : p->family->value);
    char *const digit = strchr(value, '#');

    if (digit != NULL)
        *digit = (char)('0' + roll(&p->dice, 10));
    return value;
}

static const char *value_for(plot *p, char slot)
{
    switch (slot) {
    case 'c':
    case 'r':
        return value_of_family(p);
    case 'K':
        return test_format("%d", p->next_key++);
    case 's':
        return "open";
    default:
        return test_format("%d", roll(&p->dice, KEYS));
    }
}

static void add_statement(plot *p, const slotted_sql *of, job *to)
{
    statement one = {.sql = of->sql, .count = (int)strlen(of->slots), .lent = true};

    for (int n = 0; n < one.count; n++) {
        one.values[n] = value_for(p, of->slots[n]);
        one.refers[n] = of->slots[n] == 'r';
        if (one.refers[n])
            to->statements[to->count++] =
                (statement){.sql = "SELECT $1::text", .count = 1, .values = {one.values[n]}};
    }
    to->statements[to->count++] = one;
}

static job make_job(plot *p, unsigned flags, size_t least)
{
    dice *const d = &p->dice;
    /* Each statement may have a source. */
    const size_t most = (least + LONGEST_SHORT_RUN) * MOST_RUNS * 2;
    job work = {.flags = flags | (chance(d, 25) ? PQB_INDEPENDENT : 0),
                .statements = test_alloc(most * sizeof(statement)),
                .event_loop = chance(d, 20)};

    for (int runs = 1 + roll(d, MOST_RUNS); runs > 0; runs--, least = 1) {
        const slotted_sql *const of = &PICK(d, p->forms);
        for (size_t left = least + (size_t)roll(d, LONGEST_SHORT_RUN); left > 0; left--)
            add_statement(p, of, &work);
    }
    return work;
}

static void change_elsewhere(game *g, plot *p)
{
    dice *const d = &p->dice;
    const bool retypes = chance(d, 50);

    if (retypes)
        p->words.of['y'] = PICK(d, p->family->types);
    play_elsewhere(g, expand(d, &p->words, retypes ? new_type : PICK(d, other_changes)));
}

/* Of four rounds, one is made to merge, one has long runs that merge, and two only prepare. */
static void play_round(uint64_t seed)
{
    plot p = {.dice = {seed}, .family = &families[seed % COUNT_OF(families)], .next_key = KEYS};
    dice *const d = &p.dice;
    const bool forced = seed % 4 == 0;
    const bool has_long_runs = seed % 4 == 1;

    p.words.of['y'] = p.family->types[0];
    p.words.of['v'] = "replace(sample(), '#', (k % 10)::text)::@y";
    game g = start_game(seed, "", "",
                        test_format("CREATE FUNCTION sample() RETURNS text RETURN '%s'; %s",
                                    p.family->value, expand(d, &p.words, schema)));
    g.dumps[0] = "TABLE t";
    g.dumps[1] = "TABLE log";
    g.dumps[2] = "TABLE task";
    if (forced)
        set_option(&g, PQB_OPT_MERGE_LEAST, 3);
    p.forms[0] = expand_statement(d, NULL, patterns[seed / 2 % COUNT_OF(patterns)]);
    for (size_t i = 1; i < FORMS; i++)
        p.forms[i] = expand_statement(d, NULL, PICK(d, patterns));

    for (int i = 0; i < EPISODES && !g.over; i++) {
        if (i > 1 && chance(d, 50))
            change_elsewhere(&g, &p);

        const job work = make_job(&p, forced || has_long_runs ? PQB_MERGE : 0,
                                  has_long_runs && i % 6 == 0 ? LONG_RUN : 1);
        const episode all = episode_of(work, chance(d, 25));
        play(&g, &all);
    }
    end_game(&g);
}

SCENARIO(changes)
{
    play_rounds(play_round);
}

/*
 * The time or the transaction's id reaches a key or a condition, and so shows which statements
 * shared a transaction. Its values differ between the sides, so only their order is compared.
 */
#include "game.h"
#include "pattern.h"

#include <string.h>

enum { SHORT_EPISODES = 4, LONG_EPISODES = 1, SENSORS = 10 };

/* @y is the type, and @c the call that gives a value of it. */
static const char *const clocks[][2] = {
    {"timestamptz", "{now()|now()|CURRENT_TIMESTAMP|transaction_timestamp()}"},
    {"timestamptz", "{statement_timestamp()|clock_timestamp()}"},
    {"timestamp", "{LOCALTIMESTAMP|now() AT TIME ZONE 'UTC'|now()}"},
    {"numeric", "extract(epoch FROM now())"},
    {"bigint", "{txid_current()|pg_current_xact_id()::text::bigint}"},
};

/* The ways for it to get into the column at. Of the statements, @a names it and @v gives it. */
static const struct {
    const char *column, *rest, *named, *given;
} ways[] = {
    {"at @y DEFAULT (@c)", "", "", ""},
    {"at @y DEFAULT (@c)", "", ", at", ", DEFAULT"},
    {"at stamp", "", "", ""},
    {"at @y", "", ", at", ", @c"},
    {"at @y", "CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp_row()",
     "", ""},
};

static const char schema[] =
    "CREATE DOMAIN stamp AS @y DEFAULT (@c);"
    "CREATE FUNCTION stamp_row() RETURNS trigger LANGUAGE plpgsql AS"
    " $$BEGIN NEW.at := @c; RETURN NEW; END$$;"
    "CREATE TABLE history (sensor int, n int, at @y, PRIMARY KEY (sensor, at));"
    "CREATE FUNCTION keep_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO history"
    " VALUES (NEW.sensor, NEW.n, NEW.at) ON CONFLICT DO NOTHING; RETURN NULL; END';"
    "CREATE TABLE t (sensor int, n int, @d); @r; @k";

#define INSERT "INSERT INTO t AS x (sensor, n@a) VALUES (?s, ?n@v)"
#define BY_SENSOR "ALTER TABLE t ADD PRIMARY KEY (sensor)"

/*
 * ?s is a sensor, and ?t the word for the present time. ?n rises from each statement to the next,
 * so it gives the order of rows with the same time.
 */
static const struct {
    const char *key, *statement;
} uses[] = {
    {"{ALTER TABLE t ADD PRIMARY KEY|CREATE UNIQUE INDEX ON t} (sensor, at)",
     INSERT "{| ON CONFLICT DO NOTHING| ON CONFLICT DO NOTHING|"
            " ON CONFLICT (sensor, at) DO UPDATE SET n = excluded.n}"},
    {"ALTER TABLE t ADD EXCLUDE (at WITH =)", INSERT " ON CONFLICT DO NOTHING"},
    {BY_SENSOR, INSERT " ON CONFLICT (sensor) DO UPDATE SET n = excluded.n, at = excluded.at"
                       "{| WHERE x.at < excluded.at}"},
    {BY_SENSOR "; INSERT INTO t (sensor, n, at) SELECT g, g - 10, @c FROM generate_series(0, 9) g",
     "UPDATE t SET n = ?n, at = @c WHERE sensor = ?s AND at < @c"},
    {"ALTER TABLE t ADD copy @y GENERATED ALWAYS AS (at) STORED, ADD UNIQUE (sensor, copy)",
     INSERT " ON CONFLICT DO NOTHING"},
    {"CREATE TRIGGER keep AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep_row()", INSERT},
    {"ALTER TABLE t ADD said timestamptz, ADD UNIQUE (sensor, said)",
     "INSERT INTO t (sensor, n, said) VALUES (?s, ?n, ?t) ON CONFLICT DO NOTHING"},
    /* Nothing can tell here, so these merge. */
    {"", INSERT},
};

static job make_job(dice *d, const slotted_sql *text, size_t count, int *next)
{
    job work = {.kind = chance(d, 15) ? JOB_STREAM : JOB_BATCH,
                .flags = PQB_MERGE | (chance(d, 75) ? PQB_INDEPENDENT : 0),
                .statements = test_alloc(count * sizeof(statement)),
                .count = count,
                .cut_at = count};

    for (size_t i = 0; i < count; i++) {
        statement *const one = &work.statements[i];

        *one = (statement){.sql = text->sql, .count = (int)strlen(text->slots)};
        for (int n = 0; n < one->count; n++) {
            const char slot = text->slots[n];
            one->values[n] =
                slot == 't' ? "now" : test_format("%d", slot == 's' ? roll(d, SENSORS) : (*next)++);
        }
    }
    return work;
}

/* One round in three has default options, and a run that is long enough for them. */
static void play_round(uint64_t seed)
{
    dice d = {seed};
    const char *const *const clock = PICK(&d, clocks);
    const size_t way = (size_t)roll(&d, COUNT_OF(ways));
    const size_t use = seed % COUNT_OF(uses);
    const bool forced = seed % 3 != 0;
    vocabulary words = {0};
    int next = 0;

    words.of['y'] = clock[0];
    words.of['c'] = expand(&d, NULL, clock[1]);
    words.of['d'] = ways[way].column;
    words.of['r'] = ways[way].rest;
    words.of['a'] = ways[way].named;
    words.of['v'] = ways[way].given;
    words.of['k'] = uses[use].key;

    game g = start_game(seed, "", "", expand(&d, &words, schema));
    const slotted_sql text = expand_statement(&d, &words, uses[use].statement);
    g.dumps[0] = "SELECT sensor, n FROM t ORDER BY at, n";
    g.dumps[1] = "SELECT sensor, n FROM history ORDER BY at, n";
    if (forced)
        set_option(&g, PQB_OPT_MERGE_LEAST, 4);
    for (int i = 0; i < (forced ? SHORT_EPISODES : LONG_EPISODES); i++) {
        const job work = make_job(&d, &text, (forced ? 8 : LONG_RUN) + (size_t)roll(&d, 30), &next);
        const episode all = episode_of(work, chance(&d, 15));
        play(&g, &all);
    }
    end_game(&g);
}

SCENARIO(clocks)
{
    play_rounds(play_round);
}

/*
 * Updates of a few hot rows, with amounts that take them near their bounds. Another connection adds
 * checks and the like between the batches, or holds a row and changes it once a batch waits.
 */
#include "game.h"
#include "pattern.h"

enum { SHORT_EPISODES = 8, LONG_EPISODES = 2 };

static const char schema[] =
    "CREATE DOMAIN funds AS {int|numeric(6, 1)} CHECK (VALUE > -300);"
    "CREATE TABLE t (k {int|int|text|numeric} PRIMARY KEY, gone int,"
    " n {int2|int|int|int8|numeric|numeric(5, 2)|numeric(7, 1)|float4|float8|funds}{|| NOT NULL},"
    " m int8 DEFAULT 0, cap int DEFAULT 200, note text DEFAULT 'a'); ALTER TABLE t DROP gone;"
    "CREATE TABLE log (k text, n text);"
    "CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS"
    " 'BEGIN INSERT INTO log VALUES (NEW.k, NEW.n); RETURN NULL; END';";

static const char fresh_rows[] =
    "DELETE FROM t; INSERT INTO t (k, n) VALUES ('0', 0), ('1', 100), ('2', {50|7.5}), ('3', 150)";

static const char changes[] =
    "{ALTER TABLE t ADD CHECK ({n >= {0|-100|-400}|n < cap {|* 3}|n <> {13|77}|abs(n) < 500|"
    "n + m > -200 OR note = 'b'|n::text <> '21'}) NOT VALID|"
    "ALTER TABLE t ADD CHECK (n > -500) NOT VALID|ALTER TABLE t DROP CONSTRAINT t_n_check|"
    "ALTER TABLE t ALTER n {SET|DROP} NOT NULL|ALTER TABLE t ALTER n TYPE numeric(6, {0|1})|"
    "CREATE {|UNIQUE }INDEX ON t (n)|CREATE INDEX ON t ((1 / (n - 9)))|"
    "CREATE TRIGGER log AFTER UPDATE {|OF note }ON t FOR EACH ROW EXECUTE FUNCTION log_row()|"
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
    " CREATE POLICY p ON t USING ({note = 'a'|n < 250|k <> '2'})}";

/* ?k is a key, and ?a an amount, which is $1. */
static const char update[] =
    "UPDATE t {|AS t }SET n = {n + ?a|n - ?a|?a + t.n|n - ?a, m = m + 1|n + ?a / 3.0, m = n|"
    "coalesce(n, 0) + ?a|CASE WHEN n > 150 THEN 0 ELSE n + ?a END}"
    " WHERE k = ?k{||| AND n >= $1| AND n >= $1| AND n + $1 BETWEEN 0 AND cap| AND m < 9 AND note "
    "= 'a'}"
    "{|| RETURNING n| RETURNING *| RETURNING n - 1 AS before, t.m, k}";

static const char *amount(dice *d, int oddities)
{
    static const char *const odd[] = {NULL, "32000", "-32000", "2147483600", "990", "0.005", "x"};

    return chance(d, oddities) ? PICK(d, odd) : test_format("%d", roll(d, 61) - 30);
}

static job make_job(dice *d, const slotted_sql *text, size_t count, bool is_forced)
{
    static const unsigned flags[] = {0,
                                     0,
                                     0,
                                     PQB_INDEPENDENT,
                                     PQB_REGROUP,
                                     PQB_DISCARD_ROWS,
                                     PQB_BINARY_RESULTS,
                                     PQB_NO_PREPARE,
                                     PQB_REPEATABLE_READ};
    const size_t keys = 1 + (size_t)roll(d, 5);
    const int oddities = is_forced && chance(d, 30) ? 5 : 0;
    const bool expects = is_forced && chance(d, 10);
    job work = {.flags = PQB_MERGE | PICK(d, flags),
                .statements = test_alloc(count * sizeof(statement)),
                .count = count};

    for (size_t i = 0; i < count; i++)
        work.statements[i] =
            (statement){.sql = text->sql,
                        .count = 2,
                        .values = {amount(d, oddities), test_format("%d", roll(d, keys))},
                        .result_format = (work.flags & PQB_BINARY_RESULTS) != 0,
                        .expects = expects,
                        .least = 1,
                        .most = 1};
    return work;
}

/* One round in four has default options, and runs that are long enough for them. */
static void play_round(uint64_t seed)
{
    dice d = {seed};
    game g = start_game(seed, "", "", expand(&d, NULL, schema));
    const slotted_sql text = expand_statement(&d, NULL, update);
    const bool forced = seed % 4 != 0;

    g.dumps[0] = "TABLE t";
    g.dumps[1] = "TABLE log";
    if (forced)
        set_option(&g, PQB_OPT_MERGE_LEAST, 2);
    if (is_on_citus())
        distribute(&g, "main.t", chance(&d, 70) ? "k" : NULL);
    else
        reset_statements_executed();
    for (int i = 0; i < (forced ? SHORT_EPISODES : LONG_EPISODES) && !g.over; i++) {
        if (i == 0 || chance(&d, 40))
            play_elsewhere(&g, expand(&d, NULL, fresh_rows));
        if (chance(&d, 25))
            play_elsewhere(&g, expand(&d, NULL, changes));

        const job work =
            make_job(&d, &text, (forced ? 4 : LONG_RUN) + (size_t)roll(&d, 40), forced);
        episode all = episode_of(work, !(work.flags & MODES) && chance(&d, 20));
        /* Statements behind a missed count may run before they are undone, and so may wait. */
        if (!work.statements->expects && chance(&d, 8) && !is_on_citus())
            all.rival = (rival_script){
                "SELECT FROM t WHERE k = '0' FOR UPDATE",
                expand(&d, NULL, "UPDATE t SET n = {5|n + 20} WHERE k = '0'; {COMMIT|ROLLBACK}")};
        play(&g, &all);
    }
    if (!is_on_citus())
        tally("sums", statements_executed("query ~ 'WITH RECURSIVE .pqb:steps'"));
    end_game(&g);
}

SCENARIO(sums)
{
    play_rounds(play_round);
}

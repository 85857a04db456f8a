/* Three like tables, and what may hide behind a plain statement on one of them. @t is a table. */
#include "pool.h"

static const char *const tables[MOST_TABLES] = {"a", "b", "c"};

/* A custom setting that was once set reads as '', and nothing resets that. */
#define TENANT "nullif(current_setting('app.tenant', true), '')"

static const char common[] =
    "DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC;"
    "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO PUBLIC;"
    "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO PUBLIC;"
    "CREATE TABLE account AS SELECT generate_series(0, 99) id, 0 turn;"
    "ALTER TABLE account ADD PRIMARY KEY (id);"
    "CREATE TABLE wallet (id int PRIMARY KEY, n int CHECK (n >= 0));"
    "INSERT INTO wallet SELECT generate_series(0, 99), 100;"
    "CREATE TABLE total AS SELECT 0 n;"
    "CREATE TABLE history (acct int, n int, v int);"
    "CREATE TABLE audit (tx bigint PRIMARY KEY, acct int, n int);"
    "CREATE SEQUENCE ids; CREATE SEQUENCE calls;"
    "CREATE FUNCTION session() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN concat_ws(' ',"
    " current_user, " TENANT ", current_setting('lock_timeout'),"
    " current_setting('statement_timeout'), current_setting('synchronous_commit'),"
    " current_setting('work_mem'), to_regclass('pg_temp.litter'),"
    " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),"
    " (SELECT count(*) FROM pg_cursors WHERE is_holdable),"
    " (SELECT count(*) FROM pg_listening_channels())); END$$;";

#define FILL "INSERT INTO @t (acct, n, v) SELECT g / 3, g % 3, g % 3 FROM generate_series(0, 89) g;"

static const char table[] =
    "CREATE TABLE @t (acct int, n int, v int CHECK (v >= 0), note text, id bigint, ref bigint,"
    " at timestamptz, tx bigint, PRIMARY KEY (acct, n));" FILL
    "CREATE FUNCTION @t_of(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';"
    "CREATE VIEW @t_view AS SELECT acct, n, v FROM @t;";

/* What a function or a trigger may leave behind. @s is one of these. */
static const char leavings[] =
    "{PERFORM set_config('app.tenant', 'x', {true|false})|"
    "PERFORM set_config('app.tenant', 'x', false)|"
    "SET {|LOCAL} {synchronous_commit = off|work_mem = 1234|ROLE stranger|lock_timeout = 55555}|"
    "PERFORM pg_advisory_{xact_|}lock_shared(7)|"
    "CREATE TEMP TABLE IF NOT EXISTS litter ()|"
    "LISTEN news|"
    "IF NOT EXISTS (SELECT FROM pg_cursors WHERE name = 'c') THEN"
    " EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT 1'; END IF|"
    "PERFORM pg_notify('news', '')}";

#define TRIGGER(body, kind, when, timing)                                                          \
    "CREATE OR REPLACE FUNCTION @t_fire() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " body       \
    "; RETURN NEW; END$$; DROP TRIGGER IF EXISTS fire ON @t; CREATE " kind " fire " when           \
    " INSERT OR UPDATE ON @t " timing " FOR EACH ROW EXECUTE FUNCTION @t_fire();"                  \
    "COMMENT ON FUNCTION @t_fire IS NULL;"
#define BEFORE(body) TRIGGER(body, "TRIGGER", "BEFORE", "")
#define AFTER(body) TRIGGER(body, "TRIGGER", "AFTER", "")
#define DEFERRED(body) TRIGGER(body, "CONSTRAINT TRIGGER", "AFTER", "INITIALLY DEFERRED")

#define FUNCTION(kind, body)                                                                       \
    "CREATE OR REPLACE FUNCTION @t_of(int) RETURNS int " kind " LANGUAGE plpgsql AS"               \
    " $$BEGIN " body "; END$$; COMMENT ON FUNCTION @t_of IS NULL;"
#define VOUCH(name) "COMMENT ON FUNCTION " name " IS 'pqbatch: harmless';"

/* The rows that were there might break a new key. */
#define KEY(columns)                                                                               \
    "ALTER TABLE @t DROP CONSTRAINT IF EXISTS @t_key; DELETE FROM @t WHERE n > 2;"                 \
    "UPDATE @t SET v = n, at = NULL, tx = NULL; ALTER TABLE @t ADD CONSTRAINT @t_key "             \
    "UNIQUE " columns ";"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long SQL is split. */
static const char *const changes[] = {
    BEFORE("NEW.note := {'seen'|current_user|" TENANT "}"),
    AFTER("{INSERT INTO history VALUES (NEW.acct, NEW.n, NEW.v)|UPDATE total SET n = n + 1}"),
    AFTER("BEGIN UPDATE total SET n = n + 1; EXCEPTION WHEN OTHERS THEN RAISE DEBUG 'lost'; END"),
    AFTER("INSERT INTO audit VALUES (txid_current(), NEW.acct, NEW.n) ON CONFLICT DO NOTHING"),
    /* No rollback undoes a draw, so the sequence tells whether a batch ran twice. */
    BEFORE("PERFORM nextval('calls'); UPDATE total SET n = n + 1"),
    BEFORE("NEW.note := session()"),
    AFTER("FOR i IN 1..2 LOOP UPDATE total SET n = n + i; END LOOP") VOUCH("@t_fire"),
    BEFORE("NEW.note := (SELECT sum(v) FROM @t WHERE acct = NEW.acct)") VOUCH("@t_fire"),
    BEFORE("@s"),
    AFTER("@s"),
    DEFERRED("@s"),
    DEFERRED("IF (SELECT sum(v) FROM @t WHERE {acct = NEW.acct|xmin::text = txid_current()::text})"
             " % 5 = 1 THEN RAISE 'unbalanced'; END IF"),
    "DROP TRIGGER IF EXISTS fire ON @t;",

    "ALTER TABLE @t ALTER id SET DEFAULT nextval('ids');",
    "ALTER TABLE @t ALTER ref SET DEFAULT {currval('ids')|lastval()};"
    "ALTER TABLE a ALTER id SET DEFAULT nextval('ids');",
    "ALTER TABLE @t ALTER note SET DEFAULT {" TENANT "|session()|@t_of(1)};",
    "ALTER TABLE @t ALTER note SET DEFAULT concat(current_user, " TENANT ");",
    "ALTER TABLE @t ALTER at SET DEFAULT now();",
    "ALTER TABLE @t ALTER at SET DEFAULT now();" KEY("(acct, at)"),
    "ALTER TABLE @t ALTER tx SET DEFAULT txid_current();" KEY("(tx)"),
    KEY("(acct, v) INITIALLY DEFERRED"),

    "ALTER TABLE @t ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS mine ON @t;"
    "CREATE POLICY mine ON @t USING (n <> 1 OR {" TENANT " IS NOT NULL|@t_of(0) > 1})"
    " WITH CHECK (true);",
    FUNCTION("VOLATILE", "PERFORM set_config('app.tenant', 'x', false); RETURN $1"),
    FUNCTION("VOLATILE", "@s; RETURN $1"),
    FUNCTION("VOLATILE", "RETURN $1 + 2") VOUCH("@t_of"),
    FUNCTION("STABLE", "RETURN $1 + coalesce(length(" TENANT "), 0)"),
    "CREATE OR REPLACE VIEW @t_view AS SELECT acct, n, {v + 1|@t_of(v)|length(session())} v FROM "
    "@t;",
};

/* ?a is the account, ?k a row that it began with, ?u a new row, and ?v a value that may be bad. */
static const char *const statements[] = {
    "INSERT INTO @t (acct, n, v) VALUES (?a, ?u, ?v)",
    "INSERT INTO @t (acct, n, v) VALUES (?a, ?u, ?v){| ON CONFLICT DO NOTHING| RETURNING n, note}",
    "INSERT INTO @t (acct, n, v) VALUES (?a, ?u, ?v) ON CONFLICT DO NOTHING",
    ("INSERT INTO @t AS x (acct, n, v) VALUES (?a, ?k, ?v)"
     " ON CONFLICT (acct, n) DO UPDATE SET v = x.v + excluded.v RETURNING v"),
    "UPDATE @t SET v = {?v|(v * 3 + ?v) % 1000} WHERE acct = ?a AND n = ?k{| RETURNING v}",
    "UPDATE @t SET v = {?v|v + ?v} WHERE acct = ?a AND n = ?k{|| RETURNING xmin AS token}",
    "UPDATE wallet SET n = n - ?v WHERE id = ?a{ AND n >= $1| AND n >= $1|}{| RETURNING n}",
    "DELETE FROM @t WHERE acct = ?a AND n = ?k",
    "SELECT v FROM @t{||_view} WHERE acct = ?a AND n = ?k",
    "SELECT count(*), sum(v) FROM @t{||_view} WHERE acct = ?a",
    "SELECT {@t_of(?k)|@t_of(?k)|" TENANT ", current_user|session()|lastval() > 0|"
    "pg_advisory_xact_lock_shared(?a)|set_config('app.tenant', 'y', true)}",
};

static const char *const settings[] = {
    "SELECT set_config('app.tenant', ?k, true)", "SELECT set_config('app.tenant', ?k, true)",
    "SET LOCAL {app.tenant = {y|z}|app.other = 1|ROLE {stranger|caller}|work_mem = 4321}",
    "SELECT set_config('role', 'stranger', true), set_config('app.tenant', ?k, true)"};

const char *const pool_dumps[] = {
    ("WITH r AS (SELECT 'a' t, * FROM a UNION ALL SELECT 'b', * FROM b UNION ALL SELECT 'c', * "
     "FROM "
     "c)"
     " SELECT r.t, r.acct, r.n, r.v, r.note, r.at IS NULL, drawn.t, drawn.acct, drawn.n"
     " FROM r LEFT JOIN r drawn ON drawn.id = r.ref ORDER BY 1, 2, 3"),
    "SELECT * FROM history ORDER BY 1, 2, 3",
    "SELECT acct, n FROM audit ORDER BY 1, 2",
    "SELECT * FROM account ORDER BY 1",
    "SELECT * FROM wallet ORDER BY 1",
    "SELECT n AS total FROM total",
    "SELECT last_value AS calls, is_called FROM calls",
    NULL};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static const char *expand_for(dice *d, const char *name, const char *pattern)
{
    vocabulary words = {0};

    words.of['t'] = name;
    words.of['s'] = leavings;
    return expand(d, &words, pattern);
}

const char *pool_change(dice *d, size_t table_count)
{
    const char *const name = tables[roll(d, table_count)];
    return expand_for(d, name, PICK(d, changes));
}

const char *pool_schema(dice *d)
{
    const char *sql = common;

    for (size_t n = 0; n < COUNT_OF(tables); n++)
        sql = test_format("%s%s", sql, expand_for(d, tables[n], table));
    return sql;
}

static void add_step(dice *d, routine *made, size_t table_count, const char *pattern)
{
    vocabulary words = {0};

    words.of['t'] = tables[roll(d, table_count)];
    made->steps[made->count++] = expand_statement(d, &words, pattern);
}

routine pool_routine(dice *d, size_t table_count)
{
    routine made = {.is_common = chance(d, 35), .expects_row = chance(d, 15)};

    for (made.settings = chance(d, 30) ? 1 + (size_t)chance(d, 25) : 0; made.count < made.settings;)
        add_step(d, &made, table_count, PICK(d, settings));
    if (made.is_common)
        made.steps[made.count++] = (slotted_sql){TAKE_TURN, "a1"};
    /* The setup hook may have made this table. */
    if (chance(d, 6)) {
        add_step(d, &made, table_count, "INSERT INTO basket VALUES (?v)");
        add_step(d, &made, table_count, "SELECT count(*), sum(v) FROM basket");
        return made;
    }
    for (int left = chance(d, 60) ? 1 : 2 + roll(d, 2); left > 0; left--)
        add_step(d, &made, table_count, PICK(d, statements));
    return made;
}

const char *const *pool_setup(dice *d)
{
    static const char *const setups[][3] = {
        {NULL},
        {"SET work_mem = 2345", "SET statement_timeout = '100s'", NULL},
        {"SELECT set_config('app.tenant', 'ours', false)", "SET ROLE stranger", NULL},
        {"CREATE TEMP TABLE basket (v int) ON COMMIT DELETE ROWS", NULL},
        {"CREATE TEMP TABLE basket (v int)", "INSERT INTO basket VALUES (100)", NULL},
    };
    return PICK(d, setups);
}

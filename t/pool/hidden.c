/*
 * Each way for a plain statement to reach a function of the user's. The function sets a tenant for
 * the session, which no later caller may find. It is there from the start, or another connection
 * puts it there once the pool knows the statement. All options have their defaults.
 */
#include "fixture.h"

enum { BURST = 12, BURSTS = 3 };

static const char schema[] =
    "DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
    "CREATE FUNCTION mark(int) RETURNS int LANGUAGE plpgsql AS"
    " $$BEGIN PERFORM set_config('app.tenant', 'x', false); RETURN 1; END$$;"
    "CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS"
    " 'BEGIN PERFORM mark(1); RETURN coalesce(NEW, OLD); END';"
    "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(0, 199), 0;"
    "CREATE TABLE u (id int, v int); CREATE INDEX ON u (id); INSERT INTO u TABLE t;"
    "GRANT ALL ON SCHEMA public TO PUBLIC; GRANT ALL ON t, u TO PUBLIC;";

#define FIRE(when) "CREATE TRIGGER fire " when " EXECUTE FUNCTION fire()"
#define ADD "INSERT INTO u (id) VALUES ($1)"
#define CHANGE "UPDATE t SET v = 1 WHERE id = $1"
#define REMOVE "DELETE FROM t WHERE id = $1"
#define READ "SELECT v FROM t WHERE id = $1"
#define VIEW "CREATE VIEW w AS TABLE t; GRANT ALL ON w TO PUBLIC;"
#define REFER "ALTER TABLE u ADD FOREIGN KEY (id) REFERENCES t "
#define POLICY "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t "
#define F(signature, body) "CREATE OR REPLACE FUNCTION " signature " LANGUAGE sql AS '" body "';"
#define LOG_IN_U                                                                                   \
    "CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS"                                    \
    " 'BEGIN INSERT INTO u (id) VALUES (NEW.id); RETURN NEW; END';"                                \
    "CREATE TRIGGER log AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION log()"

static const struct {
    const char *before, *statement, *change;
} ways[] = {
    {"", ADD, FIRE("BEFORE INSERT ON u FOR EACH ROW")},
    {"", ADD, FIRE("AFTER INSERT ON u")},
    {FIRE("AFTER INSERT ON u") "; ALTER TABLE u DISABLE TRIGGER fire", ADD,
     "ALTER TABLE u ENABLE TRIGGER fire"},
    {"", ADD, "ALTER TABLE u ALTER v SET DEFAULT mark(1)"},
    {"", ADD, "ALTER TABLE u ADD x int DEFAULT mark(1)"},
    {"", ADD, "ALTER TABLE u ADD CHECK (mark(id) = 1) NOT VALID"},
    {"", ADD, "CREATE RULE r AS ON INSERT TO u DO ALSO UPDATE t SET v = mark(1) WHERE id = 0"},
    {"CREATE DOMAIN d AS int; ALTER TABLE u ALTER v TYPE d", ADD,
     "ALTER DOMAIN d SET DEFAULT mark(1)"},
    {"CREATE DOMAIN d AS int; ALTER TABLE u ALTER v TYPE d", ADD,
     "ALTER DOMAIN d ADD CHECK (mark(VALUE) = 1)"},
    {"CREATE DOMAIN d AS int", "SELECT $1::d", "ALTER DOMAIN d ADD CHECK (mark(VALUE) = 1)"},
    {"", "WITH x AS (" ADD ") SELECT 1", FIRE("AFTER INSERT ON u")},
    {"", "INSERT INTO t VALUES ($1) ON CONFLICT (id) DO UPDATE SET v = 2",
     FIRE("AFTER UPDATE ON t FOR EACH ROW")},
    {"", CHANGE, FIRE("AFTER UPDATE OF v ON t FOR EACH ROW")},
    {"", CHANGE,
     "CREATE TABLE c () INHERITS (t); INSERT INTO c TABLE t;" FIRE(
         "AFTER UPDATE ON c FOR EACH ROW")},
    {"", CHANGE,
     "CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW WHEN (mark(1) = 0)"
     " EXECUTE FUNCTION suppress_redundant_updates_trigger()"},
    {LOG_IN_U, CHANGE, FIRE("AFTER INSERT ON u")},
    {LOG_IN_U, CHANGE, "ALTER TABLE u ALTER v SET DEFAULT mark(1)"},
    {LOG_IN_U, CHANGE,
     "CREATE OR REPLACE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS"
     " 'BEGIN NEW.v := mark(1); RETURN NEW; END'"},
    {REFER "ON DELETE CASCADE", REMOVE, FIRE("AFTER DELETE ON u FOR EACH ROW")},
    {REFER "ON DELETE SET NULL", REMOVE, FIRE("AFTER UPDATE ON u FOR EACH ROW")},
    {REFER "ON DELETE SET DEFAULT", REMOVE, "ALTER TABLE u ALTER id SET DEFAULT 198 + mark(1)"},
    {FIRE("AFTER DELETE ON u FOR EACH ROW"), REMOVE, REFER "ON DELETE CASCADE NOT VALID"},
    {REFER "ON UPDATE CASCADE", "UPDATE t SET id = id + 1000 WHERE id = $1",
     FIRE("AFTER UPDATE ON u FOR EACH ROW")},
    {"DROP TABLE u; CREATE TABLE u (id int) PARTITION BY LIST (id);"
     "CREATE TABLE part PARTITION OF u DEFAULT; GRANT ALL ON u TO PUBLIC",
     ADD, FIRE("AFTER INSERT ON part FOR EACH ROW")},
    {"", READ, POLICY "USING (mark(id) = 1)"},
    {POLICY "USING (true)", CHANGE, "ALTER POLICY p ON t WITH CHECK (mark(id) = 1)"},
    {POLICY "USING (id IN (SELECT id FROM u))", READ,
     "ALTER TABLE u ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON u USING (mark(id) = 1)"},
    {"", READ,
     "ALTER TABLE t RENAME TO old; CREATE VIEW t AS SELECT id, mark(v) v FROM old;"
     "GRANT ALL ON t TO PUBLIC"},
    {"", READ,
     "CREATE SCHEMA AUTHORIZATION visitor; CREATE VIEW visitor.t AS SELECT id, mark(v) v FROM t;"
     "GRANT ALL ON visitor.t TO PUBLIC"},
    {VIEW "CREATE VIEW x AS TABLE w; GRANT ALL ON x TO PUBLIC", "SELECT v FROM x WHERE id = $1",
     "CREATE OR REPLACE VIEW w AS SELECT id, mark(v) v FROM t"},
    {VIEW, "UPDATE w SET v = 1 WHERE id = $1", FIRE("INSTEAD OF UPDATE ON w FOR EACH ROW")},
    {VIEW, "UPDATE w SET v = 1 WHERE id = $1", FIRE("AFTER UPDATE ON t FOR EACH ROW")},
    {F("f(int) RETURNS int IMMUTABLE", "SELECT 1"), "SELECT f($1)",
     F("f(int) RETURNS int", "SELECT mark(1)")},
    {F("f(int) RETURNS int IMMUTABLE", "SELECT 1"), "SELECT * FROM f($1)",
     F("f(int) RETURNS int", "SELECT mark(1)")},
    {F("f(bigint) RETURNS int IMMUTABLE", "SELECT 1"), "SELECT f(id) FROM t WHERE id = $1",
     F("f(int) RETURNS int", "SELECT mark(1)")},
    {F("f(t) RETURNS int IMMUTABLE", "SELECT 1"), "SELECT t.f FROM t WHERE id = $1",
     F("f(t) RETURNS int", "SELECT mark(1)")},
    {F("f(int) RETURNS int IMMUTABLE", "SELECT 1") "ALTER TABLE u ALTER v SET DEFAULT f(1)", ADD,
     F("f(int) RETURNS int", "SELECT mark(1)")},
    {F("f(int, int) RETURNS int IMMUTABLE",
       "SELECT 1") "CREATE OPERATOR ### (FUNCTION = f, LEFTARG = int, RIGHTARG = int)",
     "SELECT v ### 1 FROM t WHERE id = $1", F("f(int, int) RETURNS int", "SELECT mark(1)")},
    {F("f(int, int) RETURNS int IMMUTABLE",
       "SELECT 1") "CREATE AGGREGATE g(int) (SFUNC = f, STYPE = int, INITCOND = 0)",
     "SELECT g(v) FROM t WHERE id = $1", F("f(int, int) RETURNS int", "SELECT mark(1)")},
    {"CREATE TYPE e AS ENUM ('a');" F("f(int) RETURNS e IMMUTABLE",
                                      "SELECT ''a''::e") "CREATE CAST (int AS e) WITH FUNCTION f",
     "SELECT v::e FROM t WHERE id = $1",
     F("f(int) RETURNS e", "SELECT ''a''::e WHERE mark(1) = 1")},
    {"", "SELECT length(v::text::varchar) FROM t WHERE id = $1",
     F("length(varchar) RETURNS int", "SELECT mark(1)")},
};

static int become_visitor(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg, (void)conn;
    return pqb_add(batch, "SET ROLE visitor") == PQB_OK ? 0 : -1;
}

/* Between the statements, other callers look for a tenant. */
static void run_bursts(pqb_pool *pool, const char *statement, int *id)
{
    pqb_batch *batches[2 * BURST];

    for (int burst = 0; burst < BURSTS; burst++) {
        for (size_t n = 0; n < COUNT_OF(batches); n += 2) {
            batches[n] = pqb_batch_new(PQB_MERGE);
            CHECK_OK(pqb_add(batches[n], statement, pqb_text(test_format("%d", (*id)++))));
            batches[n + 1] =
                new_batch(PQB_MERGE, "SELECT coalesce(current_setting('app.tenant', true), '')");
        }
        run_together(pool, batches, COUNT_OF(batches));
        for (size_t n = 0; n < COUNT_OF(batches); n += 2) {
            CHECK_STATUS(batches[n], PQB_OK);
            CHECK_STATUS(batches[n + 1], PQB_OK);
            CHECK_STR(first_value(batches[n + 1], 0), "");
        }
        free_batches(batches, COUNT_OF(batches));
    }
}

/* The statement does reach the function. */
static void check_way(const char *statement, int id)
{
    const char *const value = test_format("%d", id);

    observe("RESET app.tenant; SET ROLE visitor");
    PQclear(PQexecParams(test_observer(), statement, 1, NULL, &value, NULL, NULL, 0));
    CHECK_SEEN("RESET ROLE; SHOW app.tenant", "x");
}

static void try_way(size_t way, bool is_late)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 2);
    int id = 0;

    test_context("%s, %s %s", ways[way].statement, is_late ? "and then" : "after",
                 ways[way].change);
    observe(test_format("DROP SCHEMA IF EXISTS visitor CASCADE; %s%s", schema, ways[way].before));
    CHECK_OK(pqb_pool_on_setup(pool, become_visitor, NULL));
    if (is_late)
        run_bursts(pool, ways[way].statement, &id);
    observe(ways[way].change);
    /* A pool that is never idle takes a moment to notice. */
    test_sleep_ms(2);
    run_bursts(pool, ways[way].statement, &id);
    pqb_pool_free(pool);
    check_way(ways[way].statement, id);
}

static void try_all(bool is_late)
{
    observe("SET client_min_messages = error; CREATE ROLE visitor");
    for (size_t way = 0; way < COUNT_OF(ways); way++)
        try_way(way, is_late);
    observe("DROP OWNED BY visitor CASCADE; DROP ROLE visitor");
}

SCENARIO(a_hidden_function_leaves_nothing)
{
    try_all(false);
}

SCENARIO(a_function_that_is_hidden_later_leaves_nothing)
{
    try_all(true);
}

static void check_call_as(pqb_pool *pool, unsigned flags, const char *role, int status)
{
    pqb_batch *batches[2];

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = pqb_batch_new(flags);
        if (role != NULL)
            pqb_add(batches[n], "SELECT set_config('role', $1, true)", pqb_text(role));
        pqb_add(batches[n], "SELECT secret() FROM doc WHERE id = $1", pqb_int(1));
    }
    run_together(pool, batches, COUNT_OF(batches));
    test_context("flags %u, %s", flags, role != NULL ? role : "the pool's own role");
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        CHECK_STATUS(batches[n], status);
    free_batches(batches, COUNT_OF(batches));
}

/* The server checks the right to call such a function only as it makes a plan. */
SCENARIO(a_plan_lends_no_role_the_rights_of_another)
{
    enum { UNTIL_GENERIC = 8 };

    observe(
        "CREATE TABLE doc (id int PRIMARY KEY); INSERT INTO doc VALUES (1);"
        "GRANT USAGE ON SCHEMA public TO PUBLIC; GRANT SELECT ON doc TO PUBLIC;"
        "CREATE FUNCTION secret() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 7';"
        "REVOKE ALL ON FUNCTION secret FROM PUBLIC; GRANT ALL ON FUNCTION secret TO pg_monitor");
    pqb_pool *const pool = open_pool_with(1, "SET ROLE pg_read_all_stats");

    for (unsigned round = 0; round < 8; round++) {
        const unsigned flags = round < 6 ? PQB_MERGE : 0;
        for (int n = 0; n < UNTIL_GENERIC; n++)
            check_call_as(pool, flags, "pg_monitor", PQB_OK);
        check_call_as(pool, flags, round % 2 ? NULL : "pg_signal_backend", PQB_E_STATEMENT);
    }
    CHECK(COUNTER(pool, SHARED_COMMITS) >= UNTIL_GENERIC);
    pqb_pool_free(pool);
}

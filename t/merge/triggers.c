/* Statements merge under the triggers that cannot notice it, and under no others. */
#include "twin.h"

#define TABLES                                                                                     \
    "CREATE TABLE t (id int PRIMARY KEY, n int, m int); CREATE TABLE log (s serial, n int8);"      \
    "INSERT INTO t SELECT 2 * g, g FROM generate_series(1, 20) g;"
#define FUNCTION(name, body)                                                                       \
    "CREATE OR REPLACE FUNCTION " name "() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " body      \
    " END$$;"
#define NAMED(name, when, body)                                                                    \
    FUNCTION(name, body) "CREATE TRIGGER " name " " when " EXECUTE FUNCTION " name "();"
#define TRIGGER(when, body) NAMED("f", when " ON t FOR EACH ROW", body)
#define AUDIT "INSERT INTO log (n) VALUES (coalesce(NEW.n, OLD.n)); RETURN coalesce(NEW, OLD);"
#define NOTICE "INSERT INTO log (n) SELECT sum(n) FROM t; RETURN coalesce(NEW, OLD);"
#define VOUCH "COMMENT ON TRIGGER f ON t IS 'Keeps the log. pqbatch: may merge';"
#define DEFERRED(body)                                                                             \
    FUNCTION("f", body)                                                                            \
    "CREATE CONSTRAINT TRIGGER f AFTER INSERT ON t INITIALLY DEFERRED"                             \
    " FOR EACH ROW EXECUTE FUNCTION f();"
#define PARTED                                                                                     \
    "CREATE TABLE t (id int, n int, m int) PARTITION BY LIST (m); CREATE INDEX ON t (id);"         \
    "CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE t1 PARTITION OF t DEFAULT;"    \
    "CREATE TABLE log (s serial, n int8); INSERT INTO t SELECT g, g, 0" FORTY ";"
#define REPEATS "SELECT g * g % 14, g" FORTY

static const char insert[] = "INSERT INTO t VALUES ($1 + 100, $2) RETURNING *";
static const char upsert[] = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2";
static const char update[] = "UPDATE t SET n = $2 WHERE id = $1 RETURNING *";
static const char erase[] = "DELETE FROM t WHERE id = $1 AND n <= $2";

static void run_forty(test_session *s, const char *sql, const char *values, const char *why)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, values);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    check_merged(s->batch, why);
}

SCENARIO(triggers_that_do_not_fire)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES TRIGGER("AFTER UPDATE OF m", NOTICE), update, NULL),
        VERDICT(TABLES TRIGGER("AFTER UPDATE OF m, n", NOTICE), update, "trigger"),
        VERDICT(TABLES "ALTER TABLE t ADD g int GENERATED ALWAYS AS (n) STORED;" TRIGGER(
                    "AFTER UPDATE OF g", NOTICE),
                update, "trigger"),
        VERDICT(TABLES TRIGGER("AFTER UPDATE", NOTICE) "ALTER TABLE t ENABLE REPLICA TRIGGER f",
                update, NULL),
        VERDICT(PARTED TRIGGER("AFTER INSERT", NOTICE), update, "trigger"),
        VERDICT(TABLES TRIGGER("AFTER INSERT", NOTICE), update, NULL),
        VERDICT(PARTED TRIGGER("AFTER INSERT", NOTICE), "UPDATE t SET m = $2 WHERE id = $1",
                "trigger"),
        VERDICT(PARTED TRIGGER("AFTER INSERT", NOTICE)
                    NAMED("g", "BEFORE UPDATE ON t0 FOR EACH ROW", "NEW.m := 1; RETURN NEW;"),
                update, "trigger"),
        VERDICT(TABLES TRIGGER("AFTER UPDATE", NOTICE) "SET session_replication_role = replica",
                update, NULL),
        VERDICT(TABLES TRIGGER("AFTER UPDATE", NOTICE) "ALTER TABLE t ENABLE ALWAYS TRIGGER f",
                update, "trigger"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(triggers_that_assign_to_the_row)
{
    static const twin_verdict cases[] = {
        VERDICT(
            TABLES TRIGGER("BEFORE UPDATE", "NEW.m := coalesce(OLD.m, 0) * 2 + NEW.n; RETURN NEW;"),
            update, NULL, REPEATS),
        VERDICT(TABLES TRIGGER("BEFORE INSERT",
                               "IF NEW.n % 3 = 0 THEN RETURN NULL; END IF; RETURN NEW;"),
                insert, NULL),
        VERDICT(TABLES TRIGGER("BEFORE INSERT", "NEW.n := -NEW.n; RETURN NEW;"), upsert, NULL,
                REPEATS),
        VERDICT(TABLES TRIGGER("BEFORE UPDATE", "NEW.m := nextval('log_s_seq'); RETURN NEW;"),
                update, NULL, REPEATS),
        VERDICT(
            TABLES TRIGGER("BEFORE UPDATE", "IF NEW.n = 8 THEN RAISE 'no'; END IF; RETURN NEW;"),
            update, NULL, .error = "7 P0001"),
        VERDICT(TABLES "CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION "
                       "suppress_redundant_updates_trigger()",
                update, NULL, "SELECT g, 3" FORTY),
        VERDICT(TABLES TRIGGER("BEFORE UPDATE", "NEW.id := OLD.id + 1; RETURN NEW;"), update,
                "by key", "SELECT g + 38, g" FORTY),
        VERDICT(
            TABLES
            "CREATE FUNCTION total() RETURNS int8 STABLE RETURN (SELECT sum(n) FROM t);" TRIGGER(
                "BEFORE UPDATE", "NEW.m := total(); RETURN NEW;"),
            update, "trigger"),
        VERDICT(TABLES
                "CREATE FUNCTION total() RETURNS int8 STABLE RETURN (SELECT sum(n) FROM t);" NAMED(
                    "f", "BEFORE UPDATE ON t FOR EACH ROW WHEN (total() % 2 = 0)", "RETURN NULL;"),
                update, "trigger"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

/* The check of a plan's order sees only the rows that are changed. */
SCENARIO(a_trigger_that_passes_rows_over_under_a_free_plan)
{
#define SKIPS "INSERT INTO log (n) VALUES (OLD.id); RETURN NULL;"
#define JOINED "CREATE TABLE o AS SELECT g AS k" FORTY "; SET enable_nestloop = off;"
    static const twin_verdict cases[] = {
        VERDICT(TABLES JOINED TRIGGER("BEFORE DELETE", SKIPS),
                "DELETE FROM t WHERE id IN (SELECT k FROM o) AND id = $1", "pass a row over",
                "SELECT 41 - g" FORTY),
        VERDICT(TABLES JOINED TRIGGER("BEFORE UPDATE", SKIPS),
                "UPDATE t SET n = 1 WHERE id IN (SELECT k FROM o) AND id = $1", "pass a row over",
                "SELECT 41 - g" FORTY),
        VERDICT(TABLES JOINED TRIGGER("BEFORE UPDATE", AUDIT) "RESET enable_nestloop",
                "UPDATE t SET n = (SELECT max(k) FROM o) WHERE id = $1", NULL,
                "SELECT 41 - g" FORTY),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(triggers_that_write_other_tables)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES TRIGGER("AFTER INSERT OR UPDATE", AUDIT), upsert, NULL, REPEATS),
        VERDICT(TABLES TRIGGER("AFTER UPDATE", AUDIT), update, NULL, REPEATS),
        VERDICT(TABLES TRIGGER("BEFORE DELETE", AUDIT), erase, NULL, REPEATS),
        VERDICT(TABLES "ALTER TABLE t ADD s serial;" TRIGGER("AFTER INSERT", AUDIT), insert, NULL),
        VERDICT(TABLES "INSERT INTO log VALUES (1, 0);" TRIGGER(
                    "AFTER INSERT",
                    "UPDATE public.log SET n = n * 2 + NEW.n; RETURN NULL;") "ALTER FUNCTION f SET "
                                                                             "search_path = ''",
                insert, NULL),
        VERDICT(TABLES TRIGGER("AFTER INSERT", AUDIT) "ALTER FUNCTION f SET search_path = public",
                insert, "schema.table"),
        VERDICT(TABLES NAMED("f", "AFTER INSERT ON t", AUDIT), insert, "statement-level"),
        VERDICT(TABLES TRIGGER("AFTER INSERT", "UPDATE t SET m = NEW.n; RETURN NULL;"), insert,
                "shares"),
        VERDICT(TABLES TRIGGER("AFTER INSERT", AUDIT)
                    NAMED("g", "BEFORE INSERT ON t FOR EACH ROW", AUDIT),
                insert, "shares"),
        VERDICT(TABLES TRIGGER("AFTER INSERT",
                               AUDIT) "ALTER TABLE t ALTER m SET DEFAULT nextval('log_s_seq')",
                insert, "shares"),
        VERDICT(TABLES TRIGGER("AFTER INSERT", AUDIT)
                    NAMED("g", "BEFORE INSERT ON log FOR EACH ROW",
                          "NEW.n := (SELECT count(*) FROM t); RETURN NEW;"),
                insert, "shares"),
        VERDICT(TABLES TRIGGER("AFTER INSERT",
                               AUDIT) "ALTER TABLE log ADD FOREIGN KEY (n) REFERENCES t",
                insert, "shares", "SELECT g, 102" FORTY, "0 23503"),
        VERDICT(TABLES TRIGGER("AFTER INSERT", AUDIT),
                "INSERT INTO t VALUES ($1 + 100, $2 + (SELECT count(*) FROM log))", "shares"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_vouched_trigger_is_taken_at_its_word)
{
#define DYNAMIC                                                                                    \
    "EXECUTE 'INSERT INTO log (n) VALUES ($1)' USING NEW.n; RETURN CASE WHEN NEW.n <> 4 THEN NEW " \
    "END;"
    static const twin_verdict cases[] = {
        VERDICT(TABLES TRIGGER("BEFORE INSERT", DYNAMIC), insert, "vouch"),
        VERDICT(TABLES TRIGGER("BEFORE INSERT", DYNAMIC) VOUCH, insert, NULL),
        VERDICT(PARTED TRIGGER("AFTER UPDATE", DYNAMIC) VOUCH, update, NULL, REPEATS),
        VERDICT(TABLES NAMED("f", "BEFORE UPDATE ON t", "RETURN NULL;") VOUCH, update,
                "statement-level"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_deferred_trigger_that_cannot_notice)
{
    observe(TABLES DEFERRED(AUDIT));
    test_session s = test_open(PQB_MERGE);
    run_forty(&s, insert, "SELECT g, g" FORTY, NULL);
    CHECK_SEEN("SELECT count(*) FROM log WHERE n = s", "40");
    test_close(&s);

    s = test_open(PQB_MERGE | PQB_INDEPENDENT);
    run_forty(&s, insert, "SELECT g + 40, g" FORTY, "deferred");
    test_close(&s);
}

/* The server does not show whether a constraint has been made immediate. */
SCENARIO(a_deferred_trigger_that_is_made_immediate_out_of_sight)
{
    observe(
        TABLES DEFERRED(NOTICE) "CREATE FUNCTION hasten() RETURNS void LANGUAGE plpgsql AS"
                                " $$BEGIN EXECUTE 'SET CONS' || 'TRAINTS ALL IMMEDIATE'; END$$");
    test_session s = test_open(PQB_MERGE);
    pqb_add(s.batch, "SELECT hasten()");
    add_rows(&s, insert, "SELECT g, g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(DISTINCT n) FROM log", "40");
    test_close(&s);
}

SCENARIO(triggers_see_the_callers_planner_settings)
{
    observe(
        TABLES TRIGGER("BEFORE UPDATE OR DELETE",
                       "INSERT INTO log (n) VALUES (current_setting('enable_seqscan')::bool::int"
                       " + current_setting('jit')::bool::int); RETURN coalesce(NEW, OLD);") VOUCH);
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET jit = on");
    run_forty(&s, update, REPEATS, NULL);
    run_forty(&s, erase, "SELECT g, g" FORTY, NULL);
    CHECK_SEEN("SELECT min(n), count(*) > 20 FROM log", "2|t");
    test_close(&s);
}

SCENARIO(a_trigger_that_reads_the_command_id)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES TRIGGER("AFTER INSERT",
                               "INSERT INTO log (n) VALUES (NEW.cmin::text::int); RETURN NULL;"),
                insert, "trigger"),
        VERDICT(TABLES NAMED("f",
                             "AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.cmin::text::int % 2 = 0)",
                             AUDIT),
                update, "cmin"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_replacement_that_was_rolled_back)
{
    observe(TABLES TRIGGER("AFTER UPDATE", AUDIT));
    observe("BEGIN;" FUNCTION("f", NOTICE) "ROLLBACK");
    test_session s = test_open(PQB_MERGE);
    run_forty(&s, update, "SELECT g, g" FORTY, NULL);
    test_query(s.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ");
    run_forty(&s, update, "SELECT g, g" FORTY, NULL);
    test_query(s.pg, "COMMIT");
    test_close(&s);
}

SCENARIO(a_trigger_changes)
{
    static const struct {
        const char *before;
        const char *change;
        const char *begin;
    } cases[] = {
        {TRIGGER("AFTER UPDATE", AUDIT), FUNCTION("f", NOTICE), "BEGIN"},
        {TRIGGER("AFTER UPDATE", AUDIT), FUNCTION("f", NOTICE),
         "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"},
        {TRIGGER("AFTER UPDATE", AUDIT),
         NAMED("g", "BEFORE INSERT ON log FOR EACH ROW", "NEW.n := sum(n) FROM t; RETURN NEW;"),
         "BEGIN"},
        {TRIGGER("AFTER UPDATE", NOTICE) VOUCH, "COMMENT ON TRIGGER f ON t IS NULL", "BEGIN"},
        {TRIGGER("AFTER UPDATE",
                 NOTICE) "ALTER TABLE t ENABLE REPLICA TRIGGER f;"
                         "CREATE PROCEDURE p() BEGIN ATOMIC SELECT "
                         "set_config('session_replication_role', 'replica', false); END",
         "SELECT", "BEGIN; CALL p()"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].change);
        observe("SET client_min_messages = warning; DROP SCHEMA public CASCADE;"
                "CREATE SCHEMA public;" TABLES);
        observe(cases[i].before);
        test_session s = test_open(PQB_MERGE);
        /* Enough for the quick guard to take over. */
        for (int n = 0; n < 12; n++)
            run_forty(&s, update, "SELECT g, g" FORTY, NULL);
        test_query(s.pg, cases[i].begin);
        observe(cases[i].change);
        run_forty(&s, update, "SELECT g, g" FORTY, "attempt failed");
        test_query(s.pg, "COMMIT");
        run_forty(&s, update, "SELECT g, g" FORTY, "trigger");
        test_close(&s);
    }
}

SCENARIO(lastval_is_that_of_the_last_statement)
{
    static const char *const inserts[] = {
        "INSERT INTO t (id, n) VALUES ($1 + 100, $2)",
        "INSERT INTO t (id, n) VALUES ($1 + 200, $2) RETURNING s"};

    observe(TABLES "ALTER TABLE t ADD s serial;" NAMED(
        "f", "AFTER INSERT ON t FOR EACH ROW WHEN (NEW.n = 1)", AUDIT));
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(inserts); i++) {
        run_forty(&s, inserts[i], "SELECT g, g" FORTY, NULL);
        CHECK_STR(test_query(s.pg, "SELECT lastval()"), i == 0 ? "60" : "100");
    }
    CHECK_STR(PQgetvalue(pqb_result(s.batch, 39), 0, 0), "100");
    run_forty(&s, "INSERT INTO t (id, n) SELECT $1 + 300, $2 WHERE $2 < 9", "SELECT g, g" FORTY,
              "INSERT ... SELECT");
    test_close(&s);
}

/* Two triggers of one transaction give way to one whose xmin is the sum of theirs. */
SCENARIO(versions_that_add_up_to_the_same)
{
    observe(TABLES FUNCTION("a", "RETURN NULL;") FUNCTION("f", NOTICE));
    observe("CREATE TRIGGER a AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION a();"
            "CREATE TRIGGER b AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION a()");
    test_session s = test_open(PQB_MERGE);
    run_forty(&s, insert, "SELECT g, g" FORTY, NULL);

    const char *const sum =
        observe("SELECT sum(xmin::text::int8) FROM pg_trigger WHERE tgrelid = 't'::regclass");
    observe(
        test_format("DO $$BEGIN WHILE txid_current() < %s LOOP COMMIT; END LOOP;"
                    " DROP TRIGGER a ON t; DROP TRIGGER b ON t;"
                    " CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f(); END$$",
                    sum));
    run_forty(&s, insert, "SELECT g + 40, g" FORTY, "attempt failed");
    CHECK_SEEN("SELECT count(DISTINCT n) FROM log", "40");
    test_close(&s);
}

/* A connection that has merged a statement, while the world changes around it. */
#include "support.h"
#include "twin.h"

static const char insert[] = "INSERT INTO t (n) VALUES ($1)";
static const char tables[] = "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE log (n int8);"
                             "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
                             " AS 'BEGIN INSERT INTO log SELECT count(*) FROM t; RETURN NULL; END';"
                             "CREATE FUNCTION rows_now() RETURNS int8 LANGUAGE plpgsql STABLE"
                             " AS 'BEGIN RETURN (SELECT count(*) FROM t); END';";
static const char plain_table[] = "CREATE TABLE t (n int, d int8)";
static const char referring_table[] = "CREATE TABLE t (n int, d int8, p int REFERENCES parent)";
static const char parted_table[] = "CREATE TABLE t (n int, d int8) PARTITION BY RANGE (n);"
                                   "CREATE TABLE part PARTITION OF t DEFAULT";

#define ADD_TRIGGER(table)                                                                         \
    "CREATE TRIGGER note AFTER INSERT ON " table " FOR EACH ROW EXECUTE FUNCTION note()"

/* Each change makes the statements leave 40 different numbers, where a merged one leaves one. */
static const struct {
    const char *table;
    const char *change;
} changes[] = {
    {plain_table, ADD_TRIGGER("t")},
    {referring_table, ADD_TRIGGER("t")},
    {parted_table, ADD_TRIGGER("part")},
    {plain_table, "ALTER TABLE t ALTER d SET DEFAULT rows_now()"},
    {plain_table, "CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log SELECT count(*) FROM t"},
    {plain_table, "DROP TABLE t; CREATE TABLE t (n int, d int8 DEFAULT rows_now())"},
};

static void run_forty(test_session *s, const char *sql, const char *values, int status)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, values);
    CHECK_RUN(s->conn, s->batch, status);
}

static void insert_forty(test_session *s)
{
    run_forty(s, insert, "SELECT g" FORTY, PQB_OK);
}

static const char *full_guards_run(const test_session *s)
{
    return test_query(s->pg, "SELECT sum(generic_plans + custom_plans) FROM pg_prepared_statements"
                             " WHERE statement ~ 'pqb:guard' AND statement !~ 'query_to_xml'");
}

/* Runs batches until the quick guard has taken the guard's place. */
static void settle_down(test_session *s, const char *sql)
{
    for (int n = 0; n < 20; n++)
        run_forty(s, sql, "SELECT g" FORTY, PQB_OK);
    const char *const before = full_guards_run(s);
    run_forty(s, sql, "SELECT g" FORTY, PQB_OK);
    CHECK_STR(full_guards_run(s), before);
}

typedef enum { COLD, WARM, SETTLED } warmth;

/* begin, if not NULL, opens a transaction and takes its snapshot before the change. */
static void check_changes(const char *begin, warmth warm)
{
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        test_context("%s; %s", changes[i].table, changes[i].change);
        observe(
            "SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        observe(tables);
        observe(changes[i].table);
        test_session s = test_open(PQB_MERGE);
        if (warm == SETTLED) {
            settle_down(&s, insert);
            observe("DELETE FROM t");
        }
        if (warm != COLD) {
            insert_forty(&s);
            check_merged(s.batch, NULL);
        }
        if (begin != NULL)
            test_query(s.pg, begin);
        observe(changes[i].change);
        insert_forty(&s);
        CHECK(!pqb_merged(s.batch, 0, NULL));
        if (begin != NULL)
            test_query(s.pg, "COMMIT");
        CHECK_SEEN("SELECT count(n) FROM (SELECT n FROM log UNION SELECT d FROM t) x", "40");

        /* It learns, and makes no more attempts. */
        insert_forty(&s);
        const int64_t resends = pqb_counter(s.conn, PQB_COUNT_RESENDS);
        insert_forty(&s);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), resends);
        test_close(&s);
    }
}

SCENARIO(table_changes_between_batches)
{
    check_changes(NULL, WARM);
}

SCENARIO(table_changes_under_the_quick_guard)
{
    check_changes(NULL, SETTLED);
    check_changes("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", SETTLED);
}

/* The merged statement's rows come before the guard's error, and cannot be told apart. */
static void check_new_trigger(const char *sql, bool skips, unsigned flags)
{
    const char *const body = skips ? "RETURN NULL;" : "NEW.id := -NEW.id;";

    test_context("%s; %s; flags %u", sql, body, flags);
    observe("SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
            "CREATE TABLE t (id int PRIMARY KEY, n int)");
    test_session s = test_open(PQB_MERGE | flags);
    run_forty(&s, sql, "SELECT g, g" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    observe(test_format("TRUNCATE t; CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql"
                        " AS 'BEGIN %s RETURN NEW; END';"
                        "CREATE TRIGGER meddle BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.n > 30)"
                        " EXECUTE FUNCTION meddle()",
                        body));

    run_forty(&s, sql, "SELECT g, g" FORTY, PQB_OK);
    for (size_t i = 0; i < 40; i++) {
        CHECK_INT(pqb_affected(s.batch, i), i < 30 || !skips);
        if (!(flags & PQB_DISCARD_ROWS) && (i < 30 || !skips))
            CHECK_STR(first_value(s.batch, i), test_format("%zu", i + 1));
    }
    CHECK_SEEN("SELECT count(*) FROM t", skips ? "30" : "40");
    test_close(&s);
}

SCENARIO(a_new_trigger_skips_rows_or_changes_their_keys)
{
    static const char *const endings[] = {"", " ON CONFLICT (id) DO NOTHING",
                                          " ON CONFLICT (id) DO UPDATE SET n = 0",
                                          " ON CONFLICT (id) DO UPDATE SET n = 0 WHERE t.n > 0"};
    static const unsigned flags[] = {0, PQB_DISCARD_ROWS, PQB_INDEPENDENT};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *const sql =
            test_format("INSERT INTO t VALUES ($1, $2)%s RETURNING n", endings[i]);
        for (size_t f = 0; f < COUNT_OF(flags); f++) {
            check_new_trigger(sql, true, flags[f]);
            check_new_trigger(sql, false, flags[f]);
        }
    }
}

/* The first form leaves the old default in the store, and the second the domain's new version. */
SCENARIO(a_domain_gets_a_default_between_two_forms)
{
    observe(tables);
    observe("CREATE DOMAIN counted AS int8; CREATE TABLE t (n int, d counted)");
    test_session s = test_open(PQB_MERGE);
    insert_forty(&s);
    check_merged(s.batch, NULL);
    observe("DELETE FROM t; ALTER DOMAIN counted SET DEFAULT rows_now()");
    run_forty(&s, "SELECT n FROM t, parent WHERE id = $1", "SELECT g" FORTY, PQB_OK);
    run_forty(&s, "INSERT INTO t (n) VALUES ((SELECT id FROM parent WHERE id = $1))",
              "SELECT g" FORTY, PQB_OK);
    CHECK_SEEN("SELECT count(DISTINCT d) FROM t", "40");
    test_close(&s);
}

SCENARIO(table_changes_inside_a_transaction)
{
    check_changes("BEGIN; SELECT 1", WARM);
}

SCENARIO(table_changes_behind_the_snapshot)
{
    check_changes("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", WARM);
}

SCENARIO(table_changes_behind_the_snapshot_before_the_first_run)
{
    check_changes("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1", COLD);
}

SCENARIO(functions_and_domains_change)
{
    static const char *const redefinitions[] = {
        "CREATE OR REPLACE FUNCTION f() RETURNS int8 STABLE RETURN rows_now()",
        "ALTER TABLE t ADD CHECK (rows_now() >= 0)",
        "ALTER DOMAIN d SET DEFAULT rows_now()",
        "ALTER DOMAIN d ADD CHECK (rows_now() >= 0)",
    };

    observe(tables);
    for (size_t i = 0; i < COUNT_OF(redefinitions); i++) {
        test_context("%s", redefinitions[i]);
        observe("CREATE FUNCTION f() RETURNS int8 IMMUTABLE RETURN 1; CREATE DOMAIN d AS int8;"
                "CREATE TABLE t (n int, f int8 DEFAULT f(), d d)");
        test_session s = test_open(PQB_MERGE);
        insert_forty(&s);
        check_merged(s.batch, NULL);
        observe(redefinitions[i]);
        insert_forty(&s);
        check_merged(s.batch, "attempt failed");
        insert_forty(&s);
        check_merged(s.batch, "a default");
        test_close(&s);
        observe("DROP TABLE t; DROP DOMAIN d; DROP FUNCTION f");
    }
}

/* Imitates the catalogs of Citus that merging reads. t/citus/merged.c meets the real one. */
SCENARIO(citus_arrives)
{
    observe("CREATE TABLE t (n int); CREATE TABLE local (n int)");
    test_session s = test_open(PQB_MERGE);
    insert_forty(&s);
    observe("SET allow_system_table_mods = on;"
            "CREATE TABLE pg_catalog.pg_dist_shard (logicalrelid regclass);"
            "CREATE TABLE pg_catalog.pg_dist_partition AS"
            " SELECT 't'::regclass AS logicalrelid, 'r' AS partmethod, '' AS partkey");
    for (int i = 0; i < 2; i++) {
        insert_forty(&s);
        check_merged(s.batch, i == 0 ? "attempt failed" : "Citus");
    }

    static const char lookup[] = "SELECT n FROM local WHERE n = $1";
    run_forty(&s, lookup, "SELECT g" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    observe("INSERT INTO pg_dist_partition VALUES ('local', 'r', '')");
    run_forty(&s, lookup, "SELECT g" FORTY, PQB_OK);
    check_merged(s.batch, "attempt failed");
    observe("DROP TABLE pg_dist_partition, pg_dist_shard");
    test_close(&s);
}

SCENARIO(repeatable_read_merges)
{
    observe(tables);
    observe("CREATE TABLE t (n int); CREATE TABLE r (id serial, n int, p int REFERENCES parent)");
    test_session s = test_open(PQB_MERGE | PQB_REPEATABLE_READ);
    insert_forty(&s);
    check_merged(s.batch, NULL);

    /* With a foreign key it takes one transaction to be sure. That attempt leaves a gap of 40. */
    for (int i = 0; i < 3; i++) {
        run_forty(&s, "INSERT INTO r (n) VALUES ($1)", "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, i == 0 ? "attempt failed" : NULL);
    }
    CHECK_SEEN("SELECT count(*), max(id) FROM r", "120|160");
    test_close(&s);
}

SCENARIO(columns_change)
{
    static const char lookup[] = "SELECT * FROM t WHERE n = $1";

    observe("CREATE TABLE t (n int)");
    test_session s = test_open(PQB_MERGE);
    insert_forty(&s);
    run_forty(&s, lookup, "SELECT g" FORTY, PQB_OK);
    observe("ALTER TABLE t ALTER n TYPE text, ADD more int");
    for (int i = 0; i < 2; i++) {
        run_forty(&s, insert, "SELECT '00' || g" FORTY, PQB_OK);
        check_merged(s.batch, i == 0 ? "attempt failed" : NULL);
        run_forty(&s, lookup, "SELECT '00' || g" FORTY, PQB_OK);
        check_merged(s.batch, i == 0 ? "attempt failed" : NULL);
        CHECK_INT(pqb_affected(s.batch, 39), i + 1);
        CHECK_INT(PQnfields(pqb_result(s.batch, 39)), 2);
    }
    test_close(&s);
}

SCENARIO(a_check_is_replaced)
{
    observe(tables);
    observe("CREATE TABLE t (n int CONSTRAINT c CHECK (n > 0))");
    test_session s = test_open(PQB_MERGE);
    insert_forty(&s);
    check_merged(s.batch, NULL);
    observe("ALTER TABLE t DROP CONSTRAINT c, ADD CHECK (rows_now() < 50)");
    run_forty(&s, insert, "SELECT g" FORTY, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 10);
    test_close(&s);
}

SCENARIO(housekeeping_costs_nothing)
{
    observe(tables);
    observe(referring_table);
    test_session s = test_open(PQB_MERGE);
    insert_forty(&s);
    observe("VACUUM ANALYZE t");
    observe("TRUNCATE t");
    const int64_t waits = pqb_counter(s.conn, PQB_COUNT_WAITS);
    insert_forty(&s);
    check_merged(s.batch, NULL);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_WAITS), waits + 1);
    test_close(&s);
}

SCENARIO(the_quick_guard_outlasts_housekeeping)
{
    observe("CREATE TABLE t (n int, id serial)");
    test_session s = test_open(PQB_MERGE);
    settle_down(&s, insert);
    observe("VACUUM ANALYZE t");
    test_query(s.pg, "SET DateStyle = SQL; SET TIME ZONE 'Asia/Tokyo'");
    settle_down(&s, insert);
    observe("TRUNCATE t");
    settle_down(&s, insert);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    CHECK_SEEN("SELECT max(id) FROM t", test_format("%d", 3 * 21 * 40));
    test_close(&s);
}

/* None of these has the server parse the quick guard again. */
SCENARIO(the_quick_guard_sees_what_a_parse_does_not)
{
    static const char *const unseen[] = {
        "CREATE OR REPLACE FUNCTION f() RETURNS int8 STABLE RETURN rows_now()",
        "ALTER DOMAIN d ADD CHECK (rows_now() >= 0)",
        "CREATE TABLE ahead.t (n int)",
    };

    observe(tables);
    for (size_t i = 0; i < COUNT_OF(unseen); i++) {
        test_context("%s", unseen[i]);
        observe("CREATE FUNCTION f() RETURNS int8 IMMUTABLE RETURN 1; CREATE DOMAIN d AS int8;"
                "CREATE TABLE t (n int CHECK (f() >= 0), d d); CREATE SCHEMA ahead");
        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, "SET search_path = ahead, public");
        settle_down(&s, insert);
        observe(unseen[i]);
        insert_forty(&s);
        check_merged(s.batch, "attempt failed");
        test_close(&s);
        observe("SET client_min_messages = warning; DROP SCHEMA ahead CASCADE; DROP TABLE t;"
                "DROP DOMAIN d; DROP FUNCTION f");
    }
}

static void check_each_saw_the_last(void)
{
    CHECK_SEEN("SELECT count(DISTINCT n) FROM log", "40");
}

SCENARIO(the_quick_guard_sees_a_change_that_it_waited_for)
{
    static const char *const begins[] = {"BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"};

    observe(tables);
    observe(parted_table);
    for (size_t i = 0; i < COUNT_OF(begins); i++) {
        test_context("%s", begins[i]);
        test_session s = test_open(PQB_MERGE);
        settle_down(&s, insert);
        observe("BEGIN; " ADD_TRIGGER("part"));
        test_query(s.pg, begins[i]);
        CHECK_OK(pqb_seal(s.conn, s.batch));
        run_until_blocked(&s);
        observe("COMMIT");
        CHECK_OK(pqb_wait(s.conn, s.batch));
        test_query(s.pg, "COMMIT");
        check_each_saw_the_last();
        test_close(&s);
        observe("DROP TRIGGER note ON part; TRUNCATE log");
    }
}

/* The quick guard is parsed anew after the change, and nobody has asked it for its stamp. */
SCENARIO(the_quick_guard_sees_a_change_after_losing_its_statement)
{
    enum { DEALLOCATE, RESET, NO_CACHE, WAYS };

    observe(tables);
    observe(referring_table);
    for (int way = 0; way < WAYS; way++) {
        test_context("way %d", way);
        test_session s = test_open(PQB_MERGE);
        settle_down(&s, insert);
        observe(ADD_TRIGGER("t"));
        if (way == DEALLOCATE)
            test_query(s.pg, "DEALLOCATE ALL");
        else if (way == RESET)
            PQreset(s.pg);
        else
            CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 1));
        insert_forty(&s);
        check_each_saw_the_last();
        test_close(&s);
        observe("DROP TRIGGER note ON t; TRUNCATE log");
    }
}

SCENARIO(the_quick_guard_sees_a_partition_attached_in_its_transaction)
{
    observe(tables);
    observe("CREATE TABLE t (n int, d int8) PARTITION BY RANGE (n);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);"
            "CREATE TABLE high (LIKE t);" ADD_TRIGGER("high"));
    test_session s = test_open(PQB_MERGE);
    settle_down(&s, insert);
    test_query(s.pg, "BEGIN");
    insert_forty(&s);
    observe("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200)");
    test_query(s.pg, "SELECT FROM log");
    run_forty(&s, insert, "SELECT g + 100" FORTY, PQB_OK);
    test_query(s.pg, "COMMIT");
    check_each_saw_the_last();
    test_close(&s);
}

SCENARIO(the_guard_stays_where_the_quick_one_is_forbidden)
{
    observe("SET client_min_messages = warning; DROP ROLE IF EXISTS merge_no_xml;"
            "CREATE ROLE merge_no_xml; GRANT USAGE ON SCHEMA public TO merge_no_xml;"
            "CREATE TABLE t (n int); GRANT INSERT ON t TO merge_no_xml;"
            "REVOKE EXECUTE ON FUNCTION query_to_xml FROM PUBLIC");
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET ROLE merge_no_xml");
    for (int n = 0; n < 20; n++)
        insert_forty(&s);
    observe("GRANT EXECUTE ON FUNCTION query_to_xml TO PUBLIC");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 20 * 40);
    test_close(&s);
}

SCENARIO(a_statement_that_keeps_failing_rests)
{
    static const char upsert[] =
        "INSERT INTO t VALUES ($1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1";
    int runs = 0;

    observe("CREATE TABLE t (k numeric PRIMARY KEY, n int DEFAULT 1)");
    test_session s = test_open(PQB_MERGE);
    for (int i = 0; i < 12; i++)
        run_forty(&s, upsert, "SELECT round(1, g)" FORTY, PQB_OK);
    check_merged(s.batch, "kept failing");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 3);
    CHECK_SEEN("SELECT n FROM t", "480");

    do {
        CHECK(runs++ < 60);
        run_forty(&s, upsert, "SELECT g" FORTY, PQB_OK);
    } while (!pqb_merged(s.batch, 0, NULL));
    test_close(&s);
}

SCENARIO(a_user_who_may_not_read)
{
    observe("DROP ROLE IF EXISTS merge_writer; CREATE ROLE merge_writer;"
            "CREATE TABLE t (n int UNIQUE, v text); GRANT USAGE ON SCHEMA public TO merge_writer;"
            "GRANT INSERT ON t TO merge_writer");
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET ROLE merge_writer");
    insert_forty(&s);
    check_merged(s.batch, NULL);
    run_forty(&s, "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING", "SELECT 2 * g" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_INT(pqb_affected(s.batch, 19), 0);
    CHECK_INT(pqb_affected(s.batch, 20), 1);
    run_forty(&s, "SELECT v FROM t WHERE n = $1", "SELECT g" FORTY, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "42501");

    observe("GRANT SELECT (n), UPDATE (v) ON t TO merge_writer");
    run_forty(&s, "INSERT INTO t VALUES ($1, $2) ON CONFLICT (n) DO UPDATE SET v = $2",
              "SELECT g, g" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    run_forty(&s, "UPDATE t SET v = $2 WHERE n = $1", "SELECT g, g" FORTY, PQB_OK);
    check_merged(s.batch, "SELECT on the whole table");
    test_close(&s);
}

SCENARIO(planner_settings_are_put_back)
{
    static const char show[] = "SELECT current_setting('enable_seqscan'), "
                               "current_setting('enable_material'), current_setting('jit')";

    observe("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); INSERT INTO t VALUES (1, 1)");
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET jit = off; BEGIN; SET LOCAL jit = on");
    run_forty(&s, "UPDATE t SET n = $2 WHERE id = $1", "SELECT g, g" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_STR(test_query(s.pg, show), "on|on|on");
    test_query(s.pg, "COMMIT");
    CHECK_STR(test_query(s.pg, show), "on|on|off");
    run_forty(&s, "UPDATE t SET n = $2 WHERE id = $1", "SELECT g, NULL" FORTY, PQB_E_STATEMENT);
    CHECK_STR(test_query(s.pg, show), "on|on|off");
    test_close(&s);
}

SCENARIO(independent_statements_meet_deferred_constraints_alone)
{
    observe("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);"
            "CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES parent INITIALLY DEFERRED);"
            "INSERT INTO t SELECT g" FORTY);
    test_session s = test_open(PQB_MERGE | PQB_INDEPENDENT);
    add_rows(&s, "UPDATE t SET p = $2 WHERE id = $1",
             "SELECT g % 40 + 1, CASE g WHEN 5 THEN 9 ELSE 1 END FROM generate_series(0, 79) g");
    CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
    for (size_t i = 0; i < 80; i++)
        CHECK_INT(pqb_outcome_of(s.batch, i) == PQB_COMMITTED, i != 5);
    CHECK(pqb_merged(s.batch, 79, NULL));
    test_close(&s);
}

/* Each is a better match than what the statement called before, and counts the table's rows. */
SCENARIO(a_new_function_operator_or_cast)
{
#define COUNTS " RETURNS int8 STABLE LANGUAGE plpgsql AS 'BEGIN RETURN rows_now(); END';"
    static const struct {
        const char *sql;
        const char *change;
        bool reaches_quick_guard;
    } cases[] = {
        {"INSERT INTO t VALUES ($1, sign($1::int))", "CREATE FUNCTION sign(int)" COUNTS, true},
        {"INSERT INTO t VALUES ($1, $1::int ^ 0)",
         "CREATE FUNCTION f(int, int)" COUNTS
         "CREATE OPERATOR ^ (FUNCTION = f, LEFTARG = int, RIGHTARG = int)",
         true},
        {"INSERT INTO t VALUES ($1, $1::int::text::int8)",
         "CREATE FUNCTION f(text)" COUNTS "CREATE CAST (text AS int8) WITH FUNCTION f(text)",
         false},
    };

    observe(tables);
    observe(plain_table);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].sql);
        test_session s = test_open(PQB_MERGE | (cases[i].reaches_quick_guard ? 0 : PQB_NO_PREPARE));
        if (cases[i].reaches_quick_guard)
            settle_down(&s, cases[i].sql);
        else
            run_forty(&s, cases[i].sql, "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, NULL);
        observe(cases[i].change);
        run_forty(&s, cases[i].sql, "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, "attempt failed");
        test_close(&s);
    }
    observe("DROP CAST (text AS int8)");
}

/* The server keeps the function that it first chose for a prepared statement, merged ones too. */
SCENARIO(a_closer_overload_that_may_merge)
{
#define GIVES(number) " RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN " number "; END';"
    static const struct {
        const char *sql;
        const char *first;
        const char *closer;
    } cases[] = {
        {"INSERT INTO t VALUES ($1, chosen($1::int))", "CREATE FUNCTION chosen(int8)" GIVES("1"),
         "CREATE FUNCTION chosen(int)" GIVES("2")},
        {"INSERT INTO t VALUES ($1, $1::int ^ 0)", "SELECT",
         "CREATE FUNCTION f(int, int)" GIVES(
             "2") "CREATE OPERATOR ^ (FUNCTION = f, LEFTARG = int, RIGHTARG = int)"},
    };

    observe(plain_table);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].sql);
        observe(cases[i].first);
        test_session s = test_open(PQB_MERGE);
        run_forty(&s, cases[i].sql, "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, NULL);
        observe(test_format("DELETE FROM t; %s", cases[i].closer));
        for (int n = 0; n < 3; n++)
            run_forty(&s, cases[i].sql, "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, NULL);
        CHECK_SEEN("SELECT d, count(*) FROM t GROUP BY d", "2|120");
        test_close(&s);
    }
}

SCENARIO(a_table_that_hides_another_gets_the_rows)
{
    observe("CREATE SCHEMA tenant; CREATE TABLE t (n int)");
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET search_path = tenant, public");
    for (int run = 0; run < 24; run++) {
        if (run == 20)
            observe("CREATE TABLE tenant.t (n int)");
        run_forty(&s, "INSERT INTO t VALUES ($1)", "SELECT g" FORTY, PQB_OK);
    }
    check_merged(s.batch, NULL);
    CHECK_SEEN("SELECT (SELECT count(*) FROM public.t), count(*) FROM tenant.t", "800|160");
    observe("SET client_min_messages = warning; DROP SCHEMA tenant CASCADE");
    test_close(&s);
}

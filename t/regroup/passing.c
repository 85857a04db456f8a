/* Which statements pass each other, and the nearest ones that must not. */
#include "script.h"
#include "support.h"

#include <string.h>

#define COMPARE(schema, tests) script_compare(schema, tests, COUNT_OF(tests))

#define TWO_TABLES                                                                                 \
    "CREATE TABLE t (k int PRIMARY KEY, v int DEFAULT 0); CREATE TABLE u (LIKE t INCLUDING ALL);"  \
    "INSERT INTO t SELECT generate_series(1, 5);"
#define INSERT_T "INSERT INTO t (k) VALUES ($1)"
#define INSERT_U "INSERT INTO u (k) VALUES ($1)"
#define READ_T "SELECT v FROM t WHERE k = $1"
#define BUMP_T "UPDATE t SET v = v + 1 WHERE k = $1"
#define DELETE_T "DELETE FROM t WHERE k = $1"

SCENARIO(other_tables_and_other_keys)
{
    static const script tests[] = {
        {{INSERT_T, INSERT_U}, "A6 B6 A7 B7", "A6 A7 B6 B7"},
        {{READ_T, BUMP_T}, "A1 B1 A2 B2 A3 B3", "A1 A2 A3 B1 B2 B3"},
        {{READ_T, BUMP_T}, "A1 B1 A1 B1 A1 B1", NULL},
        {{READ_T, BUMP_T}, "A1 B1 A1 A2 B2 A2", "A1 A2 B1 B2 A1 A2"},
        {{READ_T, BUMP_T}, "B1 A1 B1 A1 B2 A2", "B1 B2 A1 A2 B1 A1"},
        {{INSERT_T, BUMP_T, DELETE_T}, "A6 B6 C1 A7 B7 C6 A1 B2", "A6 A7 B6 B7 B2 C1 C6 A1"},
        /* One key, however it is written; and one that only the server can read. */
        {{READ_T, BUMP_T}, "A2 B1 A01 B2", "A2 B1 B2 A01"},
        {{READ_T, BUMP_T}, "A2 B1 A+1 B3", NULL},
        {{READ_T, BUMP_T}, "A2 B_1 A1 B3", "A2 B_1 B3 A1"},
        {{"SELECT v FROM t WHERE k = $1::int8", BUMP_T}, "A2 B1 A1 B2 A3", "A2 A3 B1 B2 A1"},
        {{"SELECT v FROM t WHERE k = $1::numeric", BUMP_T}, "A2 B1 A1.0 B1", NULL},
        /* Without a key, only reads and other tables pass. */
        {{"SELECT sum(v) FROM t WHERE k > $1", BUMP_T}, "A1 B2 A0 B3", NULL},
        {{"SELECT sum(v) FROM t WHERE k > $1", READ_T}, "A1 B2 A0 B3", "A1 A0 B2 B3"},
        {{"SELECT sum(v) FROM t WHERE k > $1 AND (k = $1 OR true)", BUMP_T}, "A1 B2 A0 B3", NULL},
        {{"UPDATE t SET k = k + 10 WHERE k = $1", READ_T}, "B1 A1 B11 A2 B12", NULL},
        {{"INSERT INTO t VALUES ($1 + 10)", READ_T}, "B1 A1 B11 A2 B12", NULL},
    };
    COMPARE(TWO_TABLES, tests);
}

SCENARIO(locks_that_may_protect)
{
#define READ_U "SELECT v FROM u WHERE k = $1"
#define BUMP_U "UPDATE u SET v = v + 1 WHERE k = $1"
#define LATE_FIRST "A0 B1 A1 B2 A2"
#define BEHIND_LOCKS "A0 B1 B2 A1 A2"
    static const script tests[] = {
        {{READ_T, READ_T " FOR UPDATE"}, LATE_FIRST, BEHIND_LOCKS},
        {{READ_U, READ_T " FOR NO KEY UPDATE"}, LATE_FIRST, BEHIND_LOCKS},
        {{BUMP_U, READ_T " FOR SHARE"}, LATE_FIRST, BEHIND_LOCKS},
        {{INSERT_U, "SELECT 1 FROM (" READ_T " FOR KEY SHARE) s"}, LATE_FIRST, BEHIND_LOCKS},
        {{INSERT_U, "SELECT v FROM locking WHERE k = $1"}, LATE_FIRST, BEHIND_LOCKS},
        {{READ_U, "SELECT pg_advisory_xact_lock($1)"}, LATE_FIRST, NULL},
        {{READ_T " FOR UPDATE", READ_T, BUMP_T}, "A1 B1 C1 A2 B2 C2", "A1 A2 B1 B2 C1 C2"},
        /* Writes protect what is not locked by the statement that finds it. */
        {{READ_U, BUMP_T}, LATE_FIRST, BEHIND_LOCKS},
        {{READ_U, DELETE_T}, LATE_FIRST, BEHIND_LOCKS},
        {{READ_U, INSERT_T " ON CONFLICT DO NOTHING"}, LATE_FIRST, BEHIND_LOCKS},
        {{"DELETE FROM u WHERE v = $1", BUMP_T}, LATE_FIRST, BEHIND_LOCKS},
        {{BUMP_U, BUMP_T}, LATE_FIRST, "A0 A1 A2 B1 B2"},
        {{READ_U " FOR UPDATE", BUMP_T}, LATE_FIRST, "A0 A1 A2 B1 B2"},
        {{READ_U, INSERT_T}, "A0 B6 A1 B7 A2", "A0 A1 A2 B6 B7"},
    };
    COMPARE(TWO_TABLES "CREATE INDEX ON u (v); CREATE VIEW locking AS TABLE t FOR UPDATE", tests);
}

SCENARIO(a_read_waits_for_its_lock)
{
    PGconn *const holder = test_connect();

    observe(TWO_TABLES "UPDATE t SET v = 100");
    test_query(holder, "BEGIN; UPDATE t SET v = v + 50 WHERE k = 3");
    test_session s = script_open(0);
    pqb_add(s.batch, READ_T, pqb_int(0));
    for (size_t k = 1; k <= 5; k++) {
        pqb_add(s.batch, READ_T " FOR UPDATE", pqb_int((int64_t)k));
        pqb_add(s.batch, READ_T, pqb_int((int64_t)k));
        pqb_add(s.batch, "UPDATE t SET v = $2 - 10 WHERE k = $1", pqb_int((int64_t)k),
                pqb_ref(3 * k - 1, 0));
    }
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (observe(test_format("SELECT pg_blocking_pids(%d)", PQbackendPID(s.pg)))[1] == '}') {
        CHECK_OK(pqb_process(s.conn));
        test_sleep_ms(1);
    }
    test_query(holder, "COMMIT");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN("SELECT v FROM t ORDER BY k", "90,90,140,90,90");
    test_close(&s);
    PQfinish(holder);
}

SCENARIO(keys_of_other_types)
{
#define ZEROS "0000000-0000-0000-0000-000000000000"
    static const script tests[] = {
        {{"SELECT v FROM s WHERE k = $1", "INSERT INTO s VALUES ($1)"},
         "Aa Bab___ Aab Bc Ad",
         "Aa Ad Bab___ Bc Aab"},
        {{"SELECT v FROM folded WHERE k = $1", "INSERT INTO folded VALUES ($1)"},
         "Aa Bb AB Bc AC",
         NULL},
        {{"SELECT v FROM ids WHERE k = $1", "INSERT INTO ids VALUES ($1)"},
         "A~ Ba" ZEROS " AA" ZEROS " Bb" ZEROS " Ac" ZEROS,
         "A~ Ac" ZEROS " Ba" ZEROS " Bb" ZEROS " AA" ZEROS},
        {{"SELECT v FROM pairs WHERE a = $1 AND b = $2",
          "INSERT INTO pairs (b, a) VALUES ($1, $2)"},
         "A0,0 B2,1 A1,2 A2,1 B3,1",
         "A0,0 A2,1 B2,1 B3,1 A1,2"},
        {{"SELECT count(*) FROM pairs WHERE a = $1", "INSERT INTO pairs VALUES ($1, $2)"},
         "A0 B1,1 A1 A2 B3,2",
         "A0 A2 B1,1 B3,2 A1"},
    };
    /* From 16 on, a server lists one such collation even if it lacks ICU. */
    if (strcmp(observe("SELECT count(*) > 1 FROM pg_collation WHERE collprovider = 'i'"), "t") != 0)
        test_skip("the server has no ICU");
    COMPARE("CREATE TABLE s (k varchar(2) PRIMARY KEY, v int DEFAULT 1);"
            "CREATE COLLATION folding (provider = icu, locale = '@colStrength=secondary',"
            " deterministic = false);"
            "CREATE TABLE folded (k text COLLATE folding PRIMARY KEY, v int DEFAULT 1);"
            "CREATE TABLE ids (k uuid PRIMARY KEY, v int DEFAULT 1);"
            "CREATE TABLE pairs (a int, b int, v int DEFAULT 1, PRIMARY KEY (a, b))",
            tests);
}

SCENARIO(unique_indexes)
{
#define ADD "INSERT INTO t VALUES ($1, $2)"
    static const script tests[] = {
        {{ADD, DELETE_T}, "A6,6 B1 A7,1 B2 A8,2", "A6,6 B1 B2 A7,1 A8,2"},
        {{ADD, "UPDATE t SET v = -v WHERE k = $1"}, "A6,6 B1 A7,1 B2 A8,2", "A6,6 B1 B2 A7,1 A8,2"},
        {{"UPDATE t SET v = $2 WHERE k = $1", "UPDATE t SET v = $2, n = 1 WHERE k = $1"},
         "A1,6 B2,7 A3,8 B4,9 A2,10",
         "A1,6 A3,8 B2,7 B4,9 A2,10"},
        /* Which row an insert meets depends on the indexes that it looks in. */
        {{ADD " ON CONFLICT DO NOTHING", DELETE_T}, "B2 A6,1 B1 A7,1 B3", NULL},
        {{ADD " ON CONFLICT (v) DO UPDATE SET n = 1", "SELECT n FROM t WHERE k = $1"},
         "B1 A6,1 B1 A7,2 B2",
         NULL},
        {{ADD " ON CONFLICT (k) DO UPDATE SET n = 1", "SELECT n FROM t WHERE k = $1"},
         "B1 A1,1 B2 A2,2",
         "B1 B2 A1,1 A2,2"},
        {{"INSERT INTO odd VALUES ($1) ON CONFLICT DO NOTHING", "DELETE FROM odd WHERE k = $1"},
         "B0 A-1 B1 A-1 B2",
         NULL},
    };
#undef ADD
    COMPARE("CREATE TABLE t (k int PRIMARY KEY, v int UNIQUE, n int);"
            "INSERT INTO t SELECT g, g FROM generate_series(1, 5) g;"
            "CREATE TABLE odd (k int PRIMARY KEY); CREATE UNIQUE INDEX ON odd (abs(k));"
            "INSERT INTO odd VALUES (1)",
            tests);
}

SCENARIO(foreign_keys)
{
#define ADD_LINE "INSERT INTO line VALUES ($1, $2)"
#define DROP_LINE "DELETE FROM line WHERE k = $1"
    static const script tests[] = {
        {{INSERT_T, ADD_LINE}, "A6 B6,6 B7,6 A7 B8,7", "A6 A7 B6,6 B7,6 B8,7"},
        {{INSERT_T, ADD_LINE}, "B5,1 A6 B6,6 A7 B7,7", "B5,1 A6 A7 B6,6 B7,7"},
        {{DELETE_T, DROP_LINE}, "A5 B1 A1 B2 A2", "A5 B1 B2 A1 A2"},
        {{INSERT_T, "UPDATE line SET t = $2 WHERE k = $1"},
         "B1,2 A6 B2,6 A7 B3,7",
         "B1,2 A6 A7 B2,6 B3,7"},
        {{BUMP_T, ADD_LINE}, "B5,1 A1 B6,1 A2", "B5,1 B6,1 A1 A2"},
        {{"INSERT INTO tree VALUES ($1, $2)", "UPDATE tree SET up = $2 WHERE k = $1"},
         "B1,1 A2,1 B1,2 A3,2 B1,3",
         "B1,1 A2,1 A3,2 B1,2 B1,3"},
        /* A cascade changes another table. */
        {{"DELETE FROM u WHERE k = $1", "SELECT count(*) FROM part WHERE k = $1"},
         "B1 A1 B1 A2 B2",
         NULL},
        {{"UPDATE u SET k = -k WHERE v = $1", "SELECT u FROM part WHERE k = $1"},
         "B1 A1 B1 A2 B2",
         NULL},
    };
    COMPARE(TWO_TABLES "CREATE TABLE line (k int PRIMARY KEY, t int REFERENCES t);"
                       "INSERT INTO line VALUES (1, 1), (2, 2), (3, 3);"
                       "CREATE TABLE tree (k int PRIMARY KEY, up int REFERENCES tree);"
                       "INSERT INTO tree VALUES (1);"
                       "CREATE TABLE part (k int PRIMARY KEY,"
                       " u int REFERENCES u ON DELETE CASCADE ON UPDATE CASCADE);"
                       "CREATE INDEX ON u (v); INSERT INTO u VALUES (1, 1), (2, 2);"
                       "INSERT INTO part TABLE u",
            tests);
}

SCENARIO(foreign_keys_that_act_unasked)
{
    static const script tests[] = {
        /* A row that leaves a partition is deleted from it. */
        {{"UPDATE whole SET side = 2 WHERE k = $1", "SELECT count(*) FROM part WHERE k = $1"},
         "B1 A1 B1 A2 B2",
         NULL},
        /* SET NULL changes a generated key, which is passed on. */
        {{DELETE_T, "SELECT g FROM leaf WHERE k = $1"}, "B1 A1 B1 A2 B2", NULL},
    };
    COMPARE(TWO_TABLES
            "CREATE TABLE whole (k int, side int) PARTITION BY LIST (side);"
            "CREATE INDEX ON whole (k);"
            "CREATE TABLE one PARTITION OF whole (UNIQUE (k)) FOR VALUES IN (1);"
            "CREATE TABLE two PARTITION OF whole FOR VALUES IN (2);"
            "CREATE TABLE part (k int PRIMARY KEY REFERENCES one (k) ON DELETE CASCADE);"
            "INSERT INTO whole VALUES (1, 1), (2, 1); INSERT INTO part VALUES (1), (2);"
            "CREATE TABLE twig (k int, t int REFERENCES t ON DELETE SET NULL,"
            " g int GENERATED ALWAYS AS (COALESCE(t, -k)) STORED UNIQUE);"
            "CREATE TABLE leaf (k int PRIMARY KEY,"
            " g int REFERENCES twig (g) ON UPDATE CASCADE);"
            "INSERT INTO twig VALUES (1, 1), (2, 2); INSERT INTO leaf SELECT k, g FROM twig",
            tests);
}

SCENARIO(conditions_that_go_on)
{
#define COUNT_WHERE(rest) "SELECT sum(v) FROM t WHERE k = $1 AND " rest " OR k = 3"
    static const script tests[] = {
        {{COUNT_WHERE("t.order = 0"), BUMP_T}, "A1 B3 A2 B3", NULL},
        {{COUNT_WHERE("COLLATION FOR (s) = ''"), BUMP_T}, "A1 B3 A2 B3", NULL},
        {{"SELECT v FROM t WHERE k = $1 ORDER BY v", BUMP_T}, "A1 B3 A2 B3", "A1 A2 B3 B3"},
    };
    COMPARE(TWO_TABLES "ALTER TABLE t ADD \"order\" int, ADD s text", tests);
}

SCENARIO(a_column_that_one_partition_generates)
{
    static const script tests[] = {
        {{"SELECT k FROM whole WHERE g = $1", "INSERT INTO whole VALUES ($1, $2)"},
         "A0 B1,1 A11 B2,2 A12",
         NULL},
    };
    if (strcmp(observe("SELECT current_setting('server_version_num')::int < 160000"), "t") != 0)
        test_skip("the server allows no such partition");
    COMPARE("CREATE TABLE whole (k int, g int) PARTITION BY RANGE (k); CREATE INDEX ON whole (g);"
            "CREATE TABLE piece (k int, g int GENERATED ALWAYS AS (k + 10) STORED);"
            "ALTER TABLE whole ATTACH PARTITION piece DEFAULT",
            tests);
}

SCENARIO(a_view_of_system_columns)
{
    static const script tests[] = {
        {{"SELECT age(locker) <= 0 FROM locked WHERE k = $1", "INSERT INTO line VALUES ($1)"},
         "A1 B1 A1 B2 A2",
         NULL},
    };
    COMPARE(TWO_TABLES "CREATE TABLE line (t int REFERENCES t);"
                       "CREATE VIEW locked AS SELECT k, xmax AS locker FROM t",
            tests);
}

/* One at a time, each statement commits, and so finds the table empty. */
static void check_emptied(const script *test)
{
    test_session s = script_open(PQB_INDEPENDENT);

    test_query(s.pg, "CREATE TEMP TABLE t (k int PRIMARY KEY) ON COMMIT DELETE ROWS");
    script_fill(s.batch, test);
    const char *const sent = script_run(&s, test);
    for (size_t i = 0; i < pqb_batch_size(s.batch); i++)
        CHECK_INT(pqb_affected(s.batch, i), sent[3 * i] == 'A');
    CHECK_STR(sent, test->added);
    test_close(&s);
}

SCENARIO(independent_runs_on_a_temporary_table)
{
    check_emptied(&(script){{INSERT_T " ON CONFLICT DO NOTHING", ""}, "A1 A1 A1", NULL});
}

SCENARIO(independent_stretches_on_a_temporary_table)
{
    check_emptied(&(script){{INSERT_T, DELETE_T}, "A1 B1 A2 B2", NULL});
}

SCENARIO(independent_stretches_that_could_tell)
{
    static const script tests[] = {
        {{INSERT_U, "INSERT INTO timed VALUES ($1) ON CONFLICT DO NOTHING"}, "A1 B1 A2 B1", NULL},
        {{INSERT_U, "INSERT INTO timed VALUES (2, $1) ON CONFLICT DO NOTHING"},
         "A3 Bnow A4 Bnow",
         NULL},
        {{INSERT_U, "INSERT INTO late VALUES ($1)"}, "A5 B1 A6 B2", NULL},
        {{INSERT_U, INSERT_T}, "A7 B7 A8 B8", "A7 A8 B7 B8"},
    };

    observe(TWO_TABLES "CREATE TABLE timed (k int, at timestamptz DEFAULT now(), UNIQUE (k, at));"
                       "CREATE TABLE late (k int PRIMARY KEY INITIALLY DEFERRED)");
    test_session s = script_open(PQB_INDEPENDENT);
    for (const script *test = tests; test != tests + COUNT_OF(tests); test++) {
        script_fill(s.batch, test);
        CHECK_STR(script_run(&s, test), test->sent != NULL ? test->sent : test->added);
    }
    CHECK_SEEN("SELECT count(*) FROM timed", "4");
    test_close(&s);
}

SCENARIO(sequences)
{
#define INTO(table) "INSERT INTO " table " (v) VALUES ($1) RETURNING k"
    static const script tests[] = {
        {{INTO("own"), INTO("identical")}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        {{INTO("own"), INTO("sharing")}, "A1 B1 A2 B2", NULL},
        {{INTO("identical"), INTO("borrowing")}, "A1 B1 A2 B2", NULL},
        {{INTO("own"), INTO("late")}, "A1 B1 A2 B2", NULL},
        {{INTO("own"), "INSERT INTO t VALUES (nextval('own_k_seq'), $1)"}, "A1 B1 A2 B2", NULL},
        {{INTO("own"), "INSERT INTO sharing VALUES ($1)"}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        {{INTO("own"), "INSERT INTO t VALUES (currval('own_k_seq'), $1)"}, "A1 B1 A2 B2", NULL},
        {{INTO("own"), INTO("identical"), "SELECT lastval()"},
         "A1 B1 A2 B2 A3 C",
         "A1 A2 B1 B2 A3 C"},
        /* The last statement that might draw from a sequence does not. */
        {{INTO("own"), INTO("identical"), INTO("dice"), "SELECT lastval()"},
         "A1 B1 A2 B2 A3 C1 D",
         "A1 A2 B1 B2 A3 C1 D"},
        {{INTO("own"), INTO("identical"), "INSERT INTO own (v) SELECT $1::int WHERE false",
          "SELECT lastval()"},
         "A1 B1 A2 B2 A3 C1 D",
         "A1 A2 B1 B2 A3 C1 D"},
        {{INTO("dice"), "INSERT INTO t VALUES (random() * 1e9, $1)"}, "A1 B1 A2 B2", NULL},
    };
    COMPARE("CREATE TABLE own (k serial, v int); CREATE TABLE t (k int, v int);"
            "CREATE TABLE identical (k int GENERATED ALWAYS AS IDENTITY, v int);"
            "CREATE TABLE sharing (k int DEFAULT nextval('own_k_seq'), v int);"
            "CREATE TABLE borrowing (k int DEFAULT nextval('identical_k_seq'), v int);"
            "CREATE TABLE late (k int DEFAULT nextval('own_k_seq'::text), v int);"
            "CREATE TABLE dice (k float8 DEFAULT random(), v int)",
            tests);
}

SCENARIO(barriers)
{
    static const script tests[] = {
        {{INSERT_T, INSERT_U, "SELECT count_u()"},
         "A6 B6 A7 B7 C A8 B8 A9 B9",
         "A6 A7 B6 B7 C A8 A9 B8 B9"},
        {{INSERT_T, INSERT_U, "TRUNCATE u"}, "A6 B6 C A7 B7", NULL},
        {{"INSERT INTO counts (k) VALUES ($1)", INSERT_U}, "A1 B1 A2 B2", NULL},
        {{"INSERT INTO watched VALUES ($1)", INSERT_U}, "A1 B1 A2 B2", NULL},
        {{"SELECT k FROM watched WHERE k = $1", INSERT_U}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        {{"INSERT INTO ruled VALUES ($1)", "SELECT v FROM u WHERE k = $1"}, "B1 A1 B1 A2 B2", NULL},
        {{"SELECT v FROM seen WHERE k = $1", INSERT_U}, "A1 B1 A1 B2 A2", NULL},
        {{"SELECT k FROM whole WHERE k = $1", "INSERT INTO piece VALUES ($1)"},
         "A1 B1 A1 B2 A2",
         NULL},
        {{"SELECT k FROM whole WHERE k = $1", "INSERT INTO whole VALUES ($1)"},
         "A1 B1 A2 B2",
         "A1 A2 B1 B2"},
        {{"SELECT k FROM elder WHERE k = $1", "INSERT INTO heir VALUES ($1)"},
         "A1 B1 A1 B2 A2",
         NULL},
    };
    COMPARE(
        TWO_TABLES
        "CREATE FUNCTION count_u() RETURNS int8 STABLE LANGUAGE sql AS 'SELECT count(*) FROM u';"
        "CREATE TABLE counts (k int, n int8 DEFAULT count_u());"
        "CREATE TABLE watched (k int PRIMARY KEY);"
        "CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN NEW.k := NEW.k * 10 + count_u(); RETURN NEW; END';"
        "CREATE TRIGGER watch BEFORE INSERT ON watched FOR EACH ROW EXECUTE FUNCTION watch();"
        "CREATE TABLE ruled (k int);"
        "CREATE RULE also AS ON INSERT TO ruled DO ALSO INSERT INTO u VALUES (NEW.k);"
        "CREATE VIEW seen AS TABLE u;"
        "CREATE TABLE whole (k int PRIMARY KEY) PARTITION BY RANGE (k);"
        "CREATE TABLE piece PARTITION OF whole DEFAULT;"
        "CREATE TABLE elder (k int PRIMARY KEY); CREATE TABLE heir () INHERITS (elder)",
        tests);
}

SCENARIO(queries_and_views)
{
#define JOINED "SELECT t.v FROM u JOIN t USING (k) WHERE k = $1"
#define INSERT_W "INSERT INTO w VALUES ($1)"
    static const script tests[] = {
        {{JOINED, INSERT_W}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        {{JOINED, BUMP_T}, "A1 B2 A2 B1", NULL},
        {{"SELECT v FROM seen WHERE k = $1", INSERT_W}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        {{"SELECT v FROM seen WHERE k = $1", BUMP_T}, "A1 B1 A2 B2", NULL},
        {{"UPDATE u SET v = (SELECT sum(v) FROM t) WHERE k = $1", BUMP_T}, "A1 B3 A2 B4", NULL},
        {{"UPDATE u SET v = (SELECT sum(v) FROM t) WHERE k = $1", "SELECT v FROM u WHERE k = $1"},
         "A1 B1 A2 B2",
         "A1 A2 B1 B2"},
        {{"SELECT v + total() FROM u WHERE k = $1", BUMP_T}, "A1 B3 A2 B4", NULL},
    };
    COMPARE(TWO_TABLES "INSERT INTO u TABLE t; CREATE TABLE w (k int);"
                       "CREATE VIEW seen AS SELECT k + 1 AS k, v FROM t;"
                       "CREATE FUNCTION total() RETURNS int8 STABLE LANGUAGE sql AS"
                       " 'SELECT sum(v) FROM t'",
            tests);
}

SCENARIO(triggers_and_cascades)
{
#define TRIGGER(name, when, body)                                                                  \
    "CREATE TABLE " name " (LIKE t INCLUDING ALL); INSERT INTO " name " TABLE t;"                  \
    "CREATE FUNCTION " name "() RETURNS trigger LANGUAGE plpgsql AS"                               \
    " $$BEGIN " body "; RETURN NEW; END$$;"                                                        \
    "CREATE " when " ON " name " FOR EACH ROW EXECUTE FUNCTION " name "();"
#define ADD_TO(table) "INSERT INTO " table " VALUES ($1)"
#define READ_IN(table) "SELECT v FROM " table " WHERE k = $1"
    static const script tests[] = {
        {{ADD_TO("touched"), READ_IN("touched")}, "A6 B6 A7 B7", "A6 A7 B6 B7"},
        {{ADD_TO("rekeyed"), READ_IN("rekeyed")}, "B1 A6 B16 A7 B17", NULL},
        {{"UPDATE rekeyed SET v = 1 WHERE k = $1", READ_IN("rekeyed")}, "B5 A1 B11 A2 B12", NULL},
        {{ADD_TO("audited"), INSERT_T}, "A6 B6 A7 B7", "A6 A7 B6 B7"},
        {{ADD_TO("audited"), READ_IN("u")}, "B1 A6 B16 A7 B17", NULL},
        {{ADD_TO("drawing"), "INSERT INTO numbered (v) VALUES ($1)"}, "A6 B6 A7 B7", NULL},
        /* A trigger's ON CONFLICT may wait for a lock, as the statement's own may. */
        {{READ_T, ADD_TO("audited")}, "A0 B6 A1 B7 A2", "A0 A1 A2 B6 B7"},
        {{READ_T, ADD_TO("claiming")}, "A0 B6 A1 B7 A2", "A0 B6 B7 A1 A2"},
        {{ADD_TO("late"), INSERT_T}, "A6 B6 A7 B7", NULL},
        {{"DELETE FROM owner WHERE k = $1", BUMP_T}, "A1 B1 A2 B2", "A1 A2 B1 B2"},
        /* The cascade lets go of the part's other parent. */
        {{"DELETE FROM owner WHERE k = $1", DELETE_T}, "B5 A1 B1 A2 B2", "B5 A1 A2 B1 B2"},
    };
    /* clang-format off */
    COMPARE(TWO_TABLES "CREATE TABLE numbered (k serial, v int);"
            TRIGGER("touched", "TRIGGER g BEFORE INSERT", "NEW.v := 9")
            TRIGGER("rekeyed", "TRIGGER g BEFORE INSERT OR UPDATE", "NEW.k := NEW.k + 10")
            TRIGGER("audited", "TRIGGER g AFTER INSERT", "INSERT INTO u VALUES (NEW.k + 10)")
            TRIGGER("claiming", "TRIGGER g AFTER INSERT",
                    "INSERT INTO u VALUES (NEW.k) ON CONFLICT DO NOTHING")
            TRIGGER("drawing", "TRIGGER g BEFORE INSERT", "NEW.v := nextval('numbered_k_seq')")
            "CREATE TABLE late (k int); CREATE CONSTRAINT TRIGGER g AFTER INSERT ON late"
            " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audited();"
            "CREATE TABLE owner (k int PRIMARY KEY); INSERT INTO owner VALUES (1), (2);"
            "CREATE TABLE part (k int REFERENCES owner ON DELETE CASCADE REFERENCES t);"
            "INSERT INTO part TABLE owner",
            tests);
    /* clang-format on */
}

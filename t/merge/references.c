/* What ORMs send, on tables with unique columns and foreign keys. */
#include "twin.h"

#define USERS                                                                                      \
    "CREATE TABLE u (id int8 PRIMARY KEY, login varchar(9) UNIQUE, note text);"                    \
    "INSERT INTO u SELECT g, g" FORTY ";"
#define TREE(action)                                                                               \
    "CREATE TABLE t (id int PRIMARY KEY, up int8 REFERENCES t " action ", name text);"             \
    "INSERT INTO t SELECT g, nullif(g / 2, 0)" FORTY ";"
#define CHILD(action)                                                                              \
    USERS "CREATE TABLE c (id int PRIMARY KEY, u int REFERENCES u " action ");"                    \
          "INSERT INTO c SELECT g, g" FORTY ";"

static const char save[] = "UPDATE u SET login = $2, note = 'x' WHERE id = $1";
static const char save_all[] = "UPDATE u SET id = $2::int, note = 'x' WHERE id = $1";
static const char erase[] = "DELETE FROM u WHERE u.id IN ($1) AND $2 > 0";
static const char plant[] = "INSERT INTO t VALUES ($1, $2) RETURNING *";
static const char fell[] = "DELETE FROM t WHERE id = $1 RETURNING up";

SCENARIO(updates_of_unique_columns)
{
    static const twin_verdict cases[] = {
        VERDICT(USERS, save, NULL),
        VERDICT(USERS, save, NULL, "SELECT g, g - 1" FORTY),
        VERDICT(USERS, save, NULL, "SELECT g, g + 1" FORTY, "0 23505"),
        VERDICT(USERS, save_all, NULL),
        VERDICT(USERS, save_all, "attempt failed", "SELECT g + 39, g + 40" FORTY),
        VERDICT(USERS "CREATE TABLE c (l text REFERENCES u (login)); INSERT INTO c VALUES ('1')",
                save, NULL),
        VERDICT(USERS "CREATE TABLE c (l text REFERENCES u (login)); INSERT INTO c VALUES ('1')",
                save, NULL, "SELECT g, g - 1" FORTY, "0 23503"),
        VERDICT(USERS "ALTER TABLE u DROP CONSTRAINT u_login_key, ADD UNIQUE (login) DEFERRABLE",
                save, NULL, "SELECT g, g + 1" FORTY, "0 23505"),
        VERDICT(CHILD(""), "UPDATE u SET id = $2 WHERE id = $1", "foreign key refers to"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_table_that_refers_to_itself)
{
    static const twin_verdict cases[] = {
        VERDICT(TREE(""), "UPDATE t SET name = 'x', up = $2 WHERE id = $1", NULL,
                "SELECT g, 41 - g" FORTY),
        VERDICT(TREE(""), plant, NULL,
                "SELECT 100 - g, CASE WHEN g < 3 THEN 99 ELSE 101 - g END" FORTY),
        VERDICT(TREE(""), plant, NULL, "SELECT 40 + g, CASE g WHEN 7 THEN 60 END" FORTY, "6 23503"),
        VERDICT(TREE("INITIALLY DEFERRED"), plant, "attempt failed", "SELECT 40 + g, 80" FORTY),
        VERDICT(TREE(""), "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET up = $2",
                NULL,
                "SELECT CASE WHEN g < 3 THEN 1 ELSE 40 + g END, CASE g WHEN 2 THEN 50 END" FORTY,
                "1 23503"),
        VERDICT(TREE(""), fell, "to itself", "SELECT 41 - g" FORTY),
        VERDICT(TREE(""), fell, "to itself", "SELECT g" FORTY, "0 23503"),
        VERDICT(TREE("ON DELETE CASCADE"), fell, "passes its change on", "SELECT g" FORTY),
        VERDICT(TREE("") "ALTER TABLE t ADD twin int REFERENCES t",
                "INSERT INTO t (id, up, twin) VALUES ($1, 1, $2)", NULL,
                "SELECT 40 + g, CASE g WHEN 7 THEN 60 END" FORTY, "6 23503"),
        VERDICT("CREATE TABLE t (a int, id int, up int, PRIMARY KEY (id, a), FOREIGN KEY (a, up) "
                "REFERENCES t (a, id))",
                "INSERT INTO t VALUES (1, $1, $2)", "to itself",
                "SELECT g, CASE g WHEN 9 THEN 10 ELSE 1 END" FORTY, "8 23503"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_period_that_refers_to_its_own_table)
{
    static const twin_verdict cases[] = {
        VERDICT("CREATE TABLE t (id int4range, up int4range, span int4range,"
                " PRIMARY KEY (id, span WITHOUT OVERLAPS),"
                " FOREIGN KEY (up, PERIOD span) REFERENCES t (id, PERIOD span))",
                "INSERT INTO t VALUES ($1, $2, $3)", "to itself",
                "SELECT int4range(g, g + 1), CASE g WHEN 1 THEN '[2,3)' END,"
                " CASE g WHEN 1 THEN '[2,3)' ELSE '[1,9)' END" FORTY,
                "0 23503"),
    };
    if (PQserverVersion(test_observer()) < 180000)
        test_skip("PERIOD needs PostgreSQL 18");
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(deletes_that_cascade)
{
#define GRANDCHILD(first, second)                                                                  \
    "CREATE TABLE g (c int REFERENCES c " first ", u int REFERENCES u " second ");"                \
    "INSERT INTO g VALUES (1, 2);"
#define NOTE                                                                                       \
    "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN"                               \
    " INSERT INTO c VALUES (100 + (SELECT count(*) FROM u)) ON CONFLICT DO NOTHING; RETURN OLD; "  \
    "END';"                                                                                        \
    "CREATE TRIGGER f BEFORE DELETE ON c FOR EACH ROW EXECUTE FUNCTION f()"
    static const twin_verdict cases[] = {
        VERDICT(CHILD("ON DELETE SET NULL"), erase, "SET NULL"),
        VERDICT(CHILD("ON DELETE CASCADE") GRANDCHILD("ON DELETE CASCADE", "ON DELETE CASCADE"),
                erase, NULL),
        VERDICT(CHILD("ON DELETE CASCADE") GRANDCHILD("", "ON DELETE CASCADE"), erase,
                "passes its change on", .error = "0 23503"),
        VERDICT(CHILD("ON DELETE CASCADE") "CREATE TABLE g (a int REFERENCES u, b int REFERENCES u "
                                           "ON DELETE CASCADE); INSERT INTO g VALUES (3, 4)",
                erase, NULL, .error = "2 23503"),
        VERDICT(CHILD("ON DELETE CASCADE") NOTE, erase, "passes its change on"),
    };
    twin_verdicts(cases, COUNT_OF(cases));

    observe("DROP TRIGGER f ON c; DROP FUNCTION f");
    test_session s = test_open(PQB_MERGE);
    for (int i = 0; i < 2; i++) {
        pqb_batch_clear(s.batch);
        add_rows(&s, erase, "SELECT g, g" FORTY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, i == 0 ? NULL : "attempt failed");
        observe(i == 0 ? NOTE : "SELECT");
    }
    test_close(&s);
}

/* Statement 1 reaches the row of g through c, and statement 2 reaches it at once. */
#define TWO_WAYS(rest)                                                                             \
    CHILD("ON DELETE CASCADE")                                                                     \
    "CREATE TABLE g (c int, u int REFERENCES u ON DELETE SET NULL, " rest ");"                     \
    "INSERT INTO g VALUES (1, 2);"

SCENARIO(a_cleared_column_that_another_key_uses)
{
    static const twin_verdict cases[] = {
        VERDICT(USERS "CREATE TABLE c (id int, u int REFERENCES u ON DELETE CASCADE, k int,"
                      " PRIMARY KEY (id, k)); INSERT INTO c VALUES (1, 1, 2);"
                      "CREATE TABLE g (c int, u int REFERENCES u ON DELETE SET NULL,"
                      " FOREIGN KEY (c, u) REFERENCES c ON DELETE CASCADE);"
                      "INSERT INTO g VALUES (1, 2)",
                erase, "passes its change on"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(columns_that_are_cleared_in_another_order)
{
#define CLEARED "FOREIGN KEY (c) REFERENCES c ON DELETE SET NULL"
    static const twin_verdict cases[] = {
        VERDICT(TWO_WAYS(CLEARED ", CHECK (c IS NOT NULL OR u IS NULL)"), erase,
                "passes its change on", .error = "0 23514"),
        VERDICT(TWO_WAYS(CLEARED ", x int NOT NULL GENERATED ALWAYS AS"
                                 " (CASE WHEN u IS NULL THEN 0 ELSE c END) STORED"),
                erase, "passes its change on", .error = "0 23502"),
        VERDICT(TWO_WAYS("FOREIGN KEY (c) REFERENCES u ON DELETE SET NULL"), erase, "SET NULL"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_row_that_leaves_a_partition)
{
    static const twin_verdict cases[] = {
        VERDICT("CREATE TABLE whole (k int, side int) PARTITION BY LIST (side);"
                "CREATE INDEX ON whole (k); CREATE TABLE log (n int8);"
                "CREATE TABLE one PARTITION OF whole (UNIQUE (k)) FOR VALUES IN (1);"
                "CREATE TABLE two PARTITION OF whole DEFAULT;"
                "CREATE TABLE c (k int REFERENCES one (k) ON DELETE CASCADE);"
                "INSERT INTO whole SELECT g, 1" FORTY "; INSERT INTO c SELECT k FROM one;"
                "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
                " 'BEGIN INSERT INTO log SELECT count(*) FROM one; RETURN OLD; END';"
                "CREATE TRIGGER note BEFORE DELETE ON c FOR EACH ROW EXECUTE FUNCTION note()",
                "UPDATE whole SET side = $2 WHERE k = $1", "foreign key refers to",
                "SELECT g, 2" FORTY),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

/* Its own constraints count, whatever numbers it has for the columns. */
SCENARIO(a_partition_with_keys_of_its_own)
{
#define PIECE(columns, more)                                                                       \
    "CREATE TABLE whole (k int, a int, b int) PARTITION BY RANGE (k); CREATE INDEX ON whole (k);"  \
    "CREATE TABLE piece (" columns "); ALTER TABLE whole ATTACH PARTITION piece DEFAULT;"          \
    "INSERT INTO whole SELECT g, g, g" FORTY ";" more
#define ALIKE "k int, a int, b int UNIQUE"
#define RENUMBERED "b int UNIQUE, k int, a int"
#define REFERRER "CREATE TABLE c (b int REFERENCES piece (b) ON UPDATE CASCADE)"
#define OWN_KEY "ALTER TABLE piece ADD FOREIGN KEY (a) REFERENCES piece (b)"
    static const char set_a[] = "UPDATE whole SET a = $2 + 100 WHERE k = $1";
    static const char set_b[] = "UPDATE whole SET b = $2 + 100 WHERE k = $1";
    static const char add[] = "INSERT INTO whole VALUES ($1, $2, $2 + 100)";
    static const twin_verdict cases[] = {
        VERDICT(PIECE(ALIKE, REFERRER), set_a, NULL),
        VERDICT(PIECE(ALIKE, REFERRER), set_b, "foreign key refers to"),
        VERDICT(PIECE(RENUMBERED, REFERRER), set_b, "foreign key refers to"),
        VERDICT(PIECE(RENUMBERED, ""), set_b, NULL),
        VERDICT(PIECE(RENUMBERED, "ALTER TABLE piece ADD UNIQUE (a) DEFERRABLE"), set_a,
                "deferrable"),
        VERDICT(PIECE(ALIKE, OWN_KEY), add, "key to itself"),
        VERDICT(PIECE(RENUMBERED, OWN_KEY), add, "key to itself"),
        VERDICT(PIECE(ALIKE, OWN_KEY), "DELETE FROM piece WHERE k = $1 AND a = $2",
                "key to itself"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

/* The plan finds the rows by v, and so in the order of the table. Only some statements can tell. */
SCENARIO(a_plan_that_takes_rows_out_of_turn_is_caught)
{
#define BY_V                                                                                       \
    "CREATE TABLE t (k int, v int, w int, u int UNIQUE); CREATE INDEX ON t USING hash (k); "       \
    "CREATE INDEX ON t (v);"                                                                       \
    "INSERT INTO t SELECT g % 40 + 1, g FROM generate_series(1, 4000) g; ANALYZE t;"               \
    "UPDATE t SET v = -1 WHERE v <= 40;"
    static const twin_verdict cases[] = {
        VERDICT(BY_V, "UPDATE t SET w = $2 WHERE k = $1 AND v = -1", NULL,
                "SELECT 41 - g, g" FORTY),
        VERDICT(BY_V, "UPDATE t SET u = $2 WHERE k = $1 AND v = -1", "attempt failed",
                "SELECT 41 - g, g" FORTY),
        VERDICT(BY_V
                "CREATE TABLE log (k int); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
                " AS 'BEGIN INSERT INTO log (k) VALUES (OLD.k); RETURN NULL; END';"
                "CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()",
                "UPDATE t SET w = $2 WHERE k = $1 AND v = -1", "attempt failed",
                "SELECT 41 - g, g" FORTY),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

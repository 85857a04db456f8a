/*
 * What a connection has learnt outlasts a change of role or settings, as far as the guard agrees.
 */
#include "thrift.h"

static const char insert[] = "INSERT INTO t (n) VALUES ($1)";

static thrift learn(const char *sql, const char *values)
{
    thrift t = thrift_open(0);

    thrift_send(&t, sql, values, 600);
    CHECK_INT(t.merged, 600);
    return t;
}

static void create_role(void)
{
    observe("SET client_min_messages = warning; DROP ROLE IF EXISTS merge_keeper;"
            "CREATE ROLE merge_keeper; GRANT USAGE ON SCHEMA public TO merge_keeper");
}

SCENARIO(harmless_changes_cost_no_questions)
{
    static const char *const changes[] = {
        "SET ROLE merge_keeper",        "RESET ROLE",
        "SET search_path = public",     "SELECT set_config('search_path', 'absent, public', true)",
        "SET TIME ZONE 'Asia/Tokyo'",   "CREATE TEMPORARY TABLE IF NOT EXISTS scratch (n int)",
        "DROP TABLE IF EXISTS scratch",
    };

    create_role();
    observe("CREATE TABLE t (n int); GRANT INSERT ON t TO merge_keeper");
    thrift t = learn(insert, "g");
    test_query(t.session.pg, "SET client_min_messages = warning");
    for (size_t i = 0; i < 2 * COUNT_OF(changes); i++) {
        test_context("%s, way %zu", changes[i / 2], i % 2);
        thrift_add(&t, insert, "g", 0);
        if (i % 2 == 0)
            pqb_add(t.session.batch, changes[i / 2]);
        else
            test_query(t.session.pg, changes[i / 2]);
        thrift_send(&t, insert, "g", 300);
        CHECK_INT(t.merged, 300);
        CHECK_INT(t.questions, 0);
        CHECK_INT(t.waits, 1);
    }
    thrift_close(&t);
}

SCENARIO(a_search_path_comes_back)
{
    observe("CREATE TABLE t (n int)");
    thrift t = learn(insert, "g");
    test_query(t.session.pg, "SET search_path = pg_catalog; SELECT 1; RESET search_path");
    thrift_send(&t, insert, "g", 300);
    CHECK_INT(t.merged, 300);
    CHECK_INT(t.questions, 0);
    thrift_close(&t);
}

SCENARIO(a_temporary_table_takes_the_name)
{
    observe("CREATE TABLE t (n int)");
    thrift t = learn(insert, "g");
    test_query(t.session.pg, "CREATE TEMP TABLE t (id serial, n text)");
    thrift_send(&t, insert, "'00' || g", 300);
    CHECK_INT(t.merged, 0);
    CHECK_STR(test_query(t.session.pg, "SELECT min(n), count(id) FROM t"), "001|300");
    thrift_close(&t);
}

/* The parameter is an integer for one function, and text for the other. */
SCENARIO(another_search_path_gives_a_parameter_another_type)
{
    static const char sql[] = "INSERT INTO t (n) VALUES (f($1))";

    observe(
        "CREATE TABLE t (n text); CREATE FUNCTION f(int) RETURNS text IMMUTABLE RETURN $1::text;"
        "CREATE SCHEMA other; CREATE FUNCTION other.f(text) RETURNS text IMMUTABLE RETURN $1");
    thrift t = learn(sql, "1");
    test_query(t.session.pg, "SET search_path = other, public");
    thrift_send(&t, sql, "'007'", 300);
    const char *const stored = observe("SELECT count(*) FROM t WHERE n = '007'");
    observe("SET client_min_messages = warning; DROP SCHEMA other CASCADE");
    CHECK_STR(stored, "300");
    thrift_close(&t);
}

SCENARIO(another_role_lacks_a_privilege)
{
    static const char sql[] = "INSERT INTO t (n, d) VALUES ($1, DEFAULT)";

    create_role();
    observe("CREATE TABLE t (n int, d int); GRANT INSERT (n) ON t TO merge_keeper");
    thrift t = learn(sql, "g");
    test_query(t.session.pg, "SET ROLE merge_keeper");
    thrift_add(&t, sql, "g", 300);
    CHECK_RUN(t.session.conn, t.session.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(t.session.batch), "42501");
    thrift_close(&t);
}

/* The client hears of the new encoding only after the batch. */
SCENARIO(the_encoding_changes_within_the_batch)
{
    observe("CREATE TABLE t (n text)");
    thrift t = learn(insert, "g");
    thrift_add(&t, insert, "g", 0);
    pqb_add(t.session.batch, "SET client_encoding = LATIN1");
    thrift_send(&t, insert, "g", 300);
    CHECK_CONTAINS(thrift_reason(&t), "attempt failed");
    thrift_close(&t);
}

SCENARIO(a_refusal_does_not_outlast_its_table)
{
    observe("CREATE TABLE t (n int); CREATE RULE r AS ON DELETE TO t DO NOTHING");
    thrift t = thrift_open(0);
    thrift_send(&t, insert, "g", 600);
    CHECK_CONTAINS(thrift_reason(&t), "rule");
    test_query(t.session.pg, "CREATE TEMP TABLE t (n int)");
    thrift_send(&t, insert, "g", 600);
    CHECK_INT(t.merged, 600);
    thrift_close(&t);
}

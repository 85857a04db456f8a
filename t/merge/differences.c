/* The differences that docs/differences.md lists are there, and are as it describes them. */
#include "twin.h"

static void create_table(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0" FORTY);
}

static void run_rows(test_session *s, const char *sql, const char *values, int status)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, values);
    CHECK_RUN(s->conn, s->batch, status);
}

SCENARIO(an_expression_of_parameters_needs_a_row)
{
    static const char update[] = "UPDATE t SET n = 100 / $2 WHERE id = $1";
    const char *const values[] = {"-1", "0"};

    create_table();
    test_session s = test_open(PQB_MERGE);
    PGresult *const alone = PQexecParams(s.pg, update, 2, NULL, values, NULL, NULL, 0);
    CHECK_STR(PQresultErrorField(alone, PG_DIAG_SQLSTATE), "22012");
    PQclear(alone);
    run_rows(&s, update, "SELECT -g, 0" FORTY, PQB_OK);
    check_merged(s.batch, NULL);
    test_close(&s);
}

SCENARIO(all_partitions_are_locked)
{
    observe("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);"
            "CREATE TABLE high PARTITION OF t DEFAULT");
    for (int merged = 0; merged < 2; merged++) {
        test_session s = test_open(merged ? PQB_MERGE : PQB_NO_PREPARE);
        test_query(s.pg, "BEGIN");
        run_rows(&s, "DELETE FROM t WHERE id = $1", "SELECT g" FORTY, PQB_OK);
        CHECK_SEEN("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'high'::regclass",
                   merged ? "t" : "f");
        test_close(&s);
    }
}

/* The chunk's own tag would give every statement the count of them all. */
SCENARIO(results_have_no_command_tag)
{
    static const char *const statements[] = {"INSERT INTO t VALUES (-$1::int) RETURNING id",
                                             "SELECT n FROM t WHERE id = $1",
                                             "UPDATE t SET n = 1 WHERE id = $1 RETURNING n"};

    create_table();
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        run_rows(&s, statements[i], "SELECT g" FORTY, PQB_OK);
        check_merged(s.batch, NULL);
        CHECK_INT(pqb_affected(s.batch, 0), 1);
        PGresult *const result = pqb_take_result(s.batch, 0);
        CHECK_STR(PQcmdStatus(result), "");
        PQclear(result);
    }
    test_close(&s);
}

SCENARIO(rows_share_a_command_id)
{
    observe("CREATE TABLE t (n int)");
    for (int merged = 0; merged < 2; merged++) {
        test_session s = test_open(merged ? PQB_MERGE | PQB_REGROUP : 0);
        observe("TRUNCATE t");
        add_rows(&s, "INSERT INTO t VALUES ($1)", "SELECT g" FORTY);
        pqb_add(s.batch, "SELECT count(DISTINCT cmin::text) FROM t");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 40), 0, 0), merged ? "1" : "40");
        test_close(&s);
    }
}

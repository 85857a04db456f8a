/* An UPDATE that repeats a key changes its row once, and gives what the statements give in turn. */
#include "support.h"
#include "twin.h"

#include <stdlib.h>

#define ACCOUNTS(type, more)                                                                       \
    "CREATE TABLE t (id int PRIMARY KEY, n " type ", m int8 DEFAULT 0, at timestamp(0),"           \
    " note varchar(9) DEFAULT 'x'); INSERT INTO t VALUES (0, 50), (1, 100), (2, 0);" more
#define INTS ACCOUNTS("int", "")

#define ADD "UPDATE t SET n = n + $2 WHERE id = $1"
#define DEBIT "UPDATE t SET n = n - $2 WHERE id = $1 AND n >= $2"

/* Key 3 has no row. */
#define EITHER_SIGN "SELECT g % 4, g * 7 % 23 - 11" FORTY
/* The second and third statements, which have the same key, take these amounts. */
#define THERE_AND_BACK(amount)                                                                     \
    "SELECT g / 4, CASE g WHEN 2 THEN " amount " WHEN 3 THEN -(" amount ") ELSE 0 END" FORTY

typedef struct {
    const char *schema;
    const char *sql;
    const char *values; /* NULL for EITHER_SIGN */
    const char *error;
} sum_case;

/* Those of the present transaction, and of earlier ones that the server has not yet reported. */
static int64_t rows_updated(PGconn *pg)
{
    return strtoll(test_query(pg, "SELECT pg_stat_get_xact_tuples_updated('t'::regclass)"), NULL,
                   10);
}

/* Runs the statements once more and undoes them. Returns whether any were spared their change. */
static bool is_summed(test_session *s, const twin_case *test)
{
    int64_t affected = 0;

    pqb_batch_clear(s->batch);
    add_rows(s, test->sql, test->values);
    test_query(s->pg, "BEGIN");
    const int64_t before = rows_updated(s->pg);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    const int64_t updated = rows_updated(s->pg) - before;
    test_query(s->pg, "ROLLBACK");
    for (size_t i = 0; i < pqb_batch_size(s->batch); i++)
        affected += pqb_affected(s->batch, i);
    return updated < affected;
}

static void check_cases(const sum_case *cases, size_t count, bool sums)
{
    for (size_t i = 0; i < count; i++) {
        const sum_case *const c = &cases[i];
        const twin_case test = {c->sql, c->values ? c->values : EITHER_SIGN, NULL, c->error};
        test_session s = test_open(PQB_MERGE);

        test_context("%s; %s", c->schema, c->sql);
        test_query(s.pg, "SET client_min_messages = warning;"
                         "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        test_query(s.pg, c->schema);
        if (c->error == NULL)
            CHECK_INT(is_summed(&s, &test), sums);
        twin_run(&s, &test, i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
        test_close(&s);
    }
}

#define CASE(schema_sql, ...)                                                                      \
    {                                                                                              \
        .schema = schema_sql, .sql = __VA_ARGS__                                                   \
    }
#define AS_READER                                                                                  \
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT USAGE ON SCHEMA public TO PUBLIC;"             \
    "GRANT ALL ON t TO PUBLIC; SET ROLE pg_monitor"

SCENARIO(each_statement_has_its_own_answer)
{
    static const sum_case cases[] = {
        CASE(INTS, ADD),
        CASE(INTS, ADD " RETURNING n"),
        CASE(INTS, DEBIT " RETURNING *, t.*, n - 1 AS before, t.note", "SELECT g % 3, g" FORTY),
        CASE(INTS, DEBIT, "SELECT 1, CASE g % 5 WHEN 0 THEN -30 ELSE g END" FORTY),
        CASE(INTS, DEBIT " RETURNING n",
             "SELECT g % 3, 1000" FORTY " UNION ALL VALUES (1, 1), (1, 1)"),
        CASE(INTS,
             "UPDATE ONLY public.t AS a SET m = a.n + m, n = m % 7 + 1, at = $2"
             " WHERE $1 = a.id AND note = 'x' AND (at IS NULL OR at <= $2) RETURNING a.*",
             "SELECT g % 3, '2020-01-01'::timestamp + g % 9 * interval '0.3 s'" FORTY),
        CASE(INTS, "UPDATE t SET n = n + 1 WHERE id = $1 AND n = $2 RETURNING n",
             "SELECT 2, g / 2" FORTY),
        CASE(INTS, ADD " RETURNING n", "SELECT nullif(g % 4, 3), nullif(g, 17)" FORTY),
        CASE(INTS, "UPDATE t SET n = n + $2 / 4.0 WHERE id = $1 RETURNING n"),
        CASE(ACCOUNTS("numeric(7, 2)", ""), ADD " RETURNING n", "SELECT g % 2, g * 0.004" FORTY),
        CASE(ACCOUNTS("numeric", ""), ADD " RETURNING n", "SELECT g % 2, round(1.5, g % 5)" FORTY),
        CASE(ACCOUNTS("float4", ""), ADD " RETURNING n", THERE_AND_BACK("1e9")),
        CASE(ACCOUNTS("int CHECK (n >= 0 OR note = 'a' OR m IN (1, 2))",
                      "ALTER TABLE t ADD CHECK (at > '2020-01-01')"),
             ADD, THERE_AND_BACK("-50")),
        CASE(ACCOUNTS("int", "ALTER TABLE t ADD CHECK (n > 0) NOT VALID"), DEBIT,
             "SELECT g % 3, 1" FORTY),
        CASE("CREATE DOMAIN d AS int CHECK (VALUE >= 0);" ACCOUNTS("d", ""), ADD " RETURNING n",
             THERE_AND_BACK("-50")),
        CASE("CREATE TABLE t (gone int, day date, \"a \"\"b\" text, n int,"
             " PRIMARY KEY (day, \"a \"\"b\")); ALTER TABLE t DROP gone;"
             "INSERT INTO t VALUES ('2020-01-01', 'a', 0)",
             "UPDATE t SET n = n + 1 WHERE day = $1 AND \"a \"\"b\" = $2 RETURNING *",
             "SELECT '2020-01-01', chr(97 + g % 2)" FORTY),
        CASE(INTS, "UPDATE t SET n = n + cardinality($2::int[]) WHERE id = $1 RETURNING n",
             "SELECT g % 3, array_fill(1, ARRAY[g])" FORTY),
        CASE(INTS "CREATE POLICY p ON t USING (id > 0);" AS_READER, ADD " RETURNING n"),
    };
    check_cases(cases, COUNT_OF(cases), true);
}

/* In each, the sum itself would be accepted. */
SCENARIO(what_fails_in_passing_fails)
{
    static const sum_case cases[] = {
        CASE(INTS, ADD, THERE_AND_BACK("2147483647"), "1 22003"),
        CASE(ACCOUNTS("int2", ""), "UPDATE t SET n = n + $2::int WHERE id = $1",
             THERE_AND_BACK("40000"), "1 22003"),
        CASE(ACCOUNTS("numeric(5, 2)", ""), ADD, THERE_AND_BACK("950"), "1 22003"),
        CASE(ACCOUNTS("int CHECK (n >= 0)", ""), ADD, THERE_AND_BACK("-51"), "1 23514"),
        CASE(ACCOUNTS("int CHECK (n <> 57)", ""), ADD, "SELECT 0, 1" FORTY, "6 23514"),
        CASE(ACCOUNTS("int", "ALTER TABLE t ADD CHECK (n >= m), ADD c text COLLATE \"C\""), ADD,
             THERE_AND_BACK("-51"), "1 23514"),
        CASE(ACCOUNTS("int CHECK (abs(n) < 200)", ""), ADD, THERE_AND_BACK("200"), "1 23514"),
        CASE(ACCOUNTS("int CHECK (n < 200::float8 OR at > '2020-01-01' AND at IS NOT NULL)", ""),
             ADD, THERE_AND_BACK("200"), "1 23514"),
        CASE("CREATE DOMAIN d AS int CHECK (VALUE >= 0);" ACCOUNTS("d", ""), ADD,
             THERE_AND_BACK("-51"), "1 23514"),
        CASE(ACCOUNTS("int NOT NULL", ""), "UPDATE t SET n = COALESCE(n, 0) + $2 WHERE id = $1",
             "SELECT 0, nullif(g, 2)" FORTY, "1 23502"),
        CASE(ACCOUNTS("int", "ALTER TABLE t ADD UNIQUE (n)"), ADD, THERE_AND_BACK("50"), "1 23505"),
        CASE("CREATE TABLE p (n int PRIMARY KEY); INSERT INTO p VALUES (0), (50), (100);" ACCOUNTS(
                 "int REFERENCES p", ""),
             ADD, THERE_AND_BACK("1"), "1 23503"),
        CASE(ACCOUNTS("int", "ALTER TABLE t ADD g int2 GENERATED ALWAYS AS (n) STORED"), ADD,
             THERE_AND_BACK("40000"), "1 22003"),
        CASE(ACCOUNTS("int", "CREATE INDEX ON t ((1 / (n - 1)))"), ADD, THERE_AND_BACK("-49"),
             "1 22012"),
        CASE(INTS "CREATE POLICY p ON t USING (true) WITH CHECK (n < 200);" AS_READER, ADD,
             THERE_AND_BACK("200"), "1 42501"),
        CASE(INTS "CREATE TABLE whole (LIKE t) PARTITION BY RANGE (n);"
                  "ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (0) TO (200)",
             ADD, THERE_AND_BACK("200"), "1 23514"),
        CASE(INTS, "UPDATE t SET n = n + 1, note = $2 WHERE id = $1",
             "SELECT 0, repeat('x', CASE g WHEN 2 THEN 10 ELSE 1 END)" FORTY, "1 22001"),
    };
    check_cases(cases, COUNT_OF(cases), true);
}

SCENARIO(what_could_tell_goes_in_rounds)
{
    static const sum_case cases[] = {
        CASE(INTS, "UPDATE t SET n = $2 WHERE id = $1"),
        CASE(INTS, "UPDATE t SET n = n + $2, m = DEFAULT WHERE id = $1"),
        CASE(INTS, "UPDATE t SET n = n + $2, (m, at) = (m + 1, NULL) WHERE id = $1"),
        CASE(INTS, ADD " RETURNING t"),
        CASE(INTS, ADD " RETURNING concat(1, t.*), t.to_json"),
        CASE(INTS, ADD " RETURNING tableoid"),
        CASE(INTS, ADD " RETURNING public.t.n"),
        CASE(INTS "CREATE INDEX ON t (m)", "UPDATE t SET n = n + $2 WHERE m = $1"),
        CASE(INTS "CREATE POLICY p ON t USING (n < 60) WITH CHECK (true);" AS_READER, ADD,
             "SELECT g % 3, 0" FORTY),
        CASE(INTS "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
                  " AS 'BEGIN NEW.m := OLD.m + 1; RETURN NEW; END';"
                  "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()",
             ADD " RETURNING m"),
    };
    check_cases(cases, COUNT_OF(cases), false);
}

SCENARIO(what_only_the_server_knows_undoes_the_sum)
{
    static const twin_verdict cases[] = {
        /* Under its second spelling the row would seem too poor. */
        VERDICT("CREATE TABLE t (id numeric PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)",
                DEBIT, "attempt failed", "SELECT 1.0, -1" FORTY " UNION ALL SELECT 1.00, 10"),
        VERDICT(INTS "CREATE POLICY r ON t FOR SELECT USING (true);"
                     "CREATE POLICY w ON t FOR UPDATE USING (id = 1);" AS_READER,
                ADD, "attempt failed", EITHER_SIGN),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

static void add_credits(pqb_batch *batch, int count, int keys)
{
    pqb_batch_clear(batch);
    for (int i = 0; i < count; i++)
        pqb_add(batch, ADD " RETURNING n", pqb_int(i % keys), pqb_int(1));
}

/* It commits while the summed statement, which has read the row, is held up by its condition. */
SCENARIO(a_change_by_another_connection_is_not_lost)
{
    static const struct {
        const char *sql, *balances;
    } changes[] = {{"UPDATE t SET n = n + 1000 WHERE id = 1", "1120"},
                   {"DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 7)", "27"}};

    observe("CREATE FUNCTION pause() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$BEGIN"
            " WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.002); END LOOP;"
            " RETURN true; END$$;"
            "CREATE FUNCTION pause(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql"
            " AS $$BEGIN RETURN (SELECT pause() WHERE $1 IS NOT NULL); END$$");
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        observe("SET client_min_messages = warning; DROP TABLE IF EXISTS t;" INTS);
        test_session s = test_open(PQB_MERGE);
        PGconn *const other = test_connect();
        const char *const is_held_up = test_format(
            "SELECT count(*) FROM pg_stat_activity WHERE pid = %d AND wait_event = 'PgSleep'",
            PQbackendPID(s.pg));

        test_query(other, "SELECT pg_advisory_lock(1)");
        for (int n = 0; n < 20; n++)
            pqb_add(s.batch, ADD " AND pause(n)", pqb_int(1), pqb_int(1));
        CHECK_OK(pqb_seal(s.conn, s.batch));
        while (observe(is_held_up)[0] == '0')
            CHECK_OK(pqb_process(s.conn));
        test_query(other, changes[i].sql);
        PQfinish(other);
        CHECK_OK(pqb_wait(s.conn, s.batch));
        check_merged(s.batch, "attempt failed");
        CHECK_SEEN("SELECT n FROM t WHERE id = 1", changes[i].balances);
        test_close(&s);
    }
}

SCENARIO(a_new_check_is_noticed)
{
    static const twin_case sound = {.sql = ADD, .values = EITHER_SIGN};
    static const twin_case overdrawn = {
        .sql = ADD, .values = THERE_AND_BACK("-5000"), .error = "1 23514"};

    observe(INTS);
    test_session s = test_open(PQB_MERGE);
    twin_run(&s, &sound, TWIN_TEXT);
    observe("ALTER TABLE t ADD CHECK (n > -1000)");
    /* First the guard must notice, and then the questions. */
    twin_run(&s, &overdrawn, TWIN_TEXT);
    twin_run(&s, &overdrawn, TWIN_TEXT);
    test_close(&s);
}

SCENARIO(rows_are_discarded_or_referred_to)
{
    observe(INTS "CREATE TABLE log (n int)");
    test_session s = test_open(PQB_MERGE | PQB_DISCARD_ROWS);

    add_credits(s.batch, 40, 4);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    for (size_t i = 0; i < 40; i++)
        CHECK_INT(pqb_affected(s.batch, i), i % 4 != 3);
    add_credits(s.batch, 20, 1);
    for (size_t i = 0; i < 4; i++)
        pqb_add(s.batch, "INSERT INTO log VALUES ($1)", pqb_ref(i, 0));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT array_agg(n ORDER BY n) FROM log", "{61,62,63,64}");
    test_close(&s);
}

/* With default options, in pgbench's order. */
SCENARIO(many_transactions_of_tpcb_change_a_branch_once)
{
    enum { TRANSACTIONS = 64, WARM_UP = 40 };

    observe("CREATE TABLE account (id int PRIMARY KEY, n int); CREATE TABLE teller (LIKE account"
            " INCLUDING ALL); CREATE TABLE t (LIKE account INCLUDING ALL);"
            "CREATE TABLE history (account int, n int, at timestamp);"
            "INSERT INTO account SELECT g, 0 FROM generate_series(0, 999) g;"
            "INSERT INTO teller SELECT * FROM account WHERE id < 20;"
            "INSERT INTO t SELECT * FROM account WHERE id < 2");
    test_session s = test_open(PQB_MERGE | PQB_REGROUP);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 0));
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_ALLOWANCE_MS, 60000));

    bool was_summed = false;
    for (int round = 0; !was_summed && round < 5 * WARM_UP; round++) {
        pqb_batch_clear(s.batch);
        for (int i = 0; i < TRANSACTIONS; i++) {
            const pqb_value account = pqb_int(i * 7), delta = pqb_int(i - 20);
            pqb_add(s.batch, "UPDATE account SET n = n + $1 WHERE id = $2", delta, account);
            pqb_add(s.batch, "SELECT n FROM account WHERE id = $1", account);
            pqb_add(s.batch, "UPDATE teller SET n = n + $1 WHERE id = $2", delta, pqb_int(i % 20));
            pqb_add(s.batch, "UPDATE t SET n = n + $1 WHERE id = $2", delta, pqb_int(i % 2));
            pqb_add(s.batch, "INSERT INTO history VALUES ($1, $2, CURRENT_TIMESTAMP)", account,
                    delta);
        }
        const int64_t merged = pqb_counter(s.conn, PQB_COUNT_MERGED);
        test_query(s.pg, "BEGIN");
        const int64_t before = rows_updated(s.pg);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        /* The first read cannot wait for the others, which must stay behind the branch's lock. */
        was_summed = rows_updated(s.pg) - before == 2 &&
                     pqb_counter(s.conn, PQB_COUNT_MERGED) - merged >= 5 * TRANSACTIONS - 1;
        test_query(s.pg, "COMMIT");
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 5 * 23 + 1), 0, 0),
                  test_format("%d", 3 * (round + 1)));
    }
    CHECK(was_summed);
    CHECK_SEEN("SELECT sum(n) = ALL (SELECT sum(n) FROM t UNION SELECT sum(n) FROM teller"
               " UNION SELECT sum(n) FROM account) FROM history",
               "t");
    test_close(&s);
}

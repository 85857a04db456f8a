/* Row counts that the server checks. t/outcomes/row_counts.c has what a miss means. */
#include "ways.h"

#include <stdlib.h>
#include <string.h>

static test_session open_with_rows(unsigned flags)
{
    observe("DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int PRIMARY KEY, v varchar(9));"
            "INSERT INTO t VALUES (1, 'one'), (2, 'two'), (3, 'three')");
    test_session s = test_open(flags);
    test_learn_route(&s);
    return s;
}

SCENARIO(a_counted_statement_has_its_own_result_and_costs_no_round_trip)
{
    static const char *const statements[] = {
        "UPDATE t SET v = v WHERE id < 3;",
        "UPDATE t SET v = v WHERE id > 9",
        "UPDATE t SET v = upper(v) WHERE id < 3 RETURNING *, 1",
        "INSERT INTO t VALUES (3), (4) ON CONFLICT DO NOTHING",
        "INSERT INTO t SELECT 7 AS returning",
        "WITH a AS (DELETE FROM t WHERE id = 1 RETURNING id) INSERT INTO t SELECT id + 7 FROM a",
        "DELETE FROM t WHERE id > 9 RETURNING id",
        "SELECT v, v, NULL FROM t ORDER BY id DESC",
        "SELECT v FROM t WHERE EXISTS (SELECT FROM t)",
        "TABLE t FOR SHARE",
    };
    test_session s = open_with_rows(0);

    for (size_t n = 0; n < 3 * COUNT_OF(statements); n++) {
        test_context("%s, case %zu", statements[n / 3], n % 3);
        test_query(s.pg, "BEGIN");
        PGresult *const plain = PQexec(s.pg, statements[n / 3]);
        const int64_t rows = strtol(PQcmdTuples(plain), NULL, 10);
        const bool met = n % 3 == 0 || (n % 3 == 1 && rows == 0);
        test_queries(s.pg, "ROLLBACK; BEGIN");

        FILL(s.batch, statements[n / 3]);
        pqb_expect(s.batch, n % 3 == 1 ? 0 : rows + (n % 3 == 2),
                   met          ? rows
                   : n % 3 == 1 ? rows - 1
                                : INT64_MAX);
        /* The server checks no count that may be 0, and none of a WITH that writes. */
        const bool is_carried =
            n % 3 != 1 && rows + (n % 3 == 2) > 0 && statements[n / 3][0] != 'W';
        CHECK_RANGE(trips_of(&s, met ? PQB_OK : PQB_E_STATEMENT), 1, is_carried ? 1 : 2);
        CHECK_INT(PQtransactionStatus(s.pg), met ? PQTRANS_INTRANS : PQTRANS_INERROR);
        CHECK_STR(pqb_error_sqlstate(s.batch), "");
        CHECK_INT(pqb_affected(s.batch, 0), rows);
        CHECK_STR(picture_of(pqb_result(s.batch, 0)),
                  picture_of(PQresultStatus(plain) == PGRES_TUPLES_OK ? plain : NULL));
        test_query(s.pg, "ROLLBACK");
        PQclear(plain);
    }
    test_close(&s);
}

SCENARIO(a_counted_query_with_no_columns_keeps_its_rows)
{
    static const char *const queries[] = {"SELECT FROM t", "SELECT * FROM (SELECT ALL FROM t) x",
                                          "SELECT UNION ALL SELECT UNION ALL SELECT"};
    test_session s = open_with_rows(0);

    for (size_t n = 0; n < COUNT_OF(queries); n++) {
        FILL(s.batch, queries[n]);
        pqb_expect(s.batch, 3, 3);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(PQntuples(pqb_result(s.batch, 0)), 3);
    }
    test_close(&s);
}

/* Slots are used again, and a statement with no rows writes nothing to its own. */
SCENARIO(a_miss_among_many_counts)
{
    static const unsigned modes[] = {PQB_BINARY_RESULTS, PQB_INDEPENDENT};

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = open_with_rows(modes[mode]);

        for (int missing = 100; missing >= 70; missing -= 30) {
            pqb_batch_clear(s.batch);
            for (int n = 0; n < 100; n++) {
                pqb_add(s.batch, "UPDATE t SET v = $2 WHERE id = $1 RETURNING id",
                        pqb_int(n == missing ? 0 : 1), pqb_int(missing + n));
                pqb_expect(s.batch, 1, 1);
            }
            CHECK_RANGE(trips_of(&s, missing < 100 ? PQB_E_STATEMENT : PQB_OK), 1,
                        missing < 100 ? 1 : 2);
        }
        CHECK_INT(pqb_error_index(s.batch), 70);
        CHECK_INT(pqb_outcome_of(s.batch, 71) == PQB_COMMITTED, mode == 1);
        CHECK_SEEN("SELECT v FROM t WHERE id = 1", mode == 1 ? "169" : "199");
        test_close(&s);
    }
}

SCENARIO(each_count_is_held_to_its_own_bounds)
{
    test_session s = open_with_rows(0);

    for (int missing = 3; missing >= 0; missing--) {
        test_context("statement %d misses", missing);
        pqb_batch_clear(s.batch);
        for (int n = 0; n < 3; n++) {
            const int rows = 1 + n % 2;
            pqb_add(s.batch, "UPDATE t SET v = $2 WHERE id <= $1",
                    pqb_int(n == missing ? 3 - rows : rows), pqb_int(missing));
            pqb_expect(s.batch, rows, rows);
        }
        CHECK_INT(trips_of(&s, missing < 3 ? PQB_E_STATEMENT : PQB_OK), 1);
        CHECK(missing == 3 || pqb_error_index(s.batch) == (size_t)missing);
        CHECK_SEEN("SELECT v FROM t ORDER BY id", "3,3,three");
    }
    test_close(&s);
}

SCENARIO(a_statement_that_cannot_be_counted_goes_the_plain_way)
{
    static const unsigned modes[] = {0, PQB_INDEPENDENT};

    for (size_t n = 0; n < 2 * COUNT_OF(modes); n++) {
        test_session s = open_with_rows(modes[n / 2]);

        test_context("case %zu", n);
        observe("CREATE RULE r AS ON UPDATE TO t DO ALSO NOTIFY changed");
        pqb_add(s.batch, "UPDATE t SET v = v || '+' WHERE id = 1");
        pqb_expect(s.batch, 1, 1);
        pqb_add(s.batch, "INSERT INTO t SELECT max(id) + 1 FROM t");
        for (int run = 0; run < 4; run++) {
            if (n % 2)
                test_query(s.pg, "BEGIN");
            CHECK_INT(trips_of(&s, PQB_OK), run < 2 ? -1 : 2);
            if (n % 2)
                test_query(s.pg, "COMMIT");
        }
        CHECK_SEEN("SELECT min(v), max(id) FROM t", "one++++|7");
        test_close(&s);
    }
}

/* The server counts only a rule's statement of the same kind, whatever RETURNING gives. */
SCENARIO(a_rule_that_writes_instead_has_the_count_of_its_tag)
{
    static const char *const statements[] = {"DELETE FROM t WHERE id = 1",
                                             "DELETE FROM public.\"t\" WHERE id = 1 RETURNING id",
                                             "DELETE FROM front WHERE id = 1"};
    test_session s = open_with_rows(0);

    observe(
        "CREATE RULE r AS ON DELETE TO t DO INSTEAD "
        "UPDATE t SET v = 'gone' WHERE id = old.id RETURNING t.*; CREATE VIEW front AS TABLE t");
    for (size_t n = 0; n < 4 * COUNT_OF(statements); n++) {
        test_context("%s, run %zu", statements[n / 4], n % 4);
        FILL(s.batch, "SELECT 1", statements[n / 4]);
        pqb_expect(s.batch, 1, 1);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_INT(pqb_affected(s.batch, 1), 0);
        CHECK_SEEN("SELECT v FROM t WHERE id = 1", "one");
    }
    test_close(&s);
}

SCENARIO(a_slot_that_was_emptied_does_not_pass_for_no_rows)
{
    static const char *const statements[] = {"UPDATE t SET v = 'x'",
                                             "UPDATE t SET v = 'x' RETURNING id"};
    static const unsigned modes[] = {0, PQB_INDEPENDENT};

    observe("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'RESET ALL'");
    for (size_t n = 0; n < 2 * COUNT_OF(modes); n++) {
        test_session s = open_with_rows(modes[n / 2]);

        test_context("case %zu", n);
        pqb_group_begin(s.batch, 0);
        pqb_add(s.batch, statements[n % 2]);
        pqb_expect(s.batch, 0, 1);
        pqb_add(s.batch, "SELECT wipe()");
        pqb_group_end(s.batch);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_SEEN("SELECT count(*) FROM t WHERE v = 'x'", "0");
        test_close(&s);
    }
}

/* The added RETURNING reads no column, so it calls for no right or policy to select. */
SCENARIO(a_count_is_that_of_the_tag_under_triggers_views_and_policies)
{
    static const char *const statements[] = {"UPDATE t SET v = 'x'", "DELETE FROM t",
                                             "INSERT INTO t VALUES (7), (8)",
                                             "UPDATE front SET v = 'x'", "DELETE FROM front"};
    test_session s = open_with_rows(0);

    observe(
        "CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN "
        "RETURN CASE WHEN coalesce(new.id, old.id) % 2 = 1 THEN coalesce(new, old) END; END$$;"
        "CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd();"
        "CREATE VIEW front AS TABLE t;"
        "CREATE TRIGGER odd INSTEAD OF DELETE ON front FOR EACH ROW EXECUTE FUNCTION odd();"
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY u ON t FOR UPDATE USING (id < 3);"
        "CREATE POLICY d ON t FOR DELETE USING (id > 2);"
        "CREATE POLICY i ON t FOR INSERT WITH CHECK (true);"
        "GRANT USAGE ON SCHEMA public TO pg_monitor;"
        "GRANT INSERT, UPDATE (v), DELETE ON t, front TO pg_monitor");
    test_query(s.pg, "SET ROLE pg_monitor");
    for (size_t n = 0; n < COUNT_OF(statements); n++) {
        test_context("%s", statements[n]);
        test_query(s.pg, "BEGIN");
        PGresult *const plain = PQexec(s.pg, statements[n]);
        const int64_t rows = strtol(PQcmdTuples(plain), NULL, 10);
        PQclear(plain);
        CHECK(rows > 0);
        test_queries(s.pg, "ROLLBACK; BEGIN");

        FILL(s.batch, statements[n]);
        pqb_expect(s.batch, rows, rows);
        CHECK_INT(trips_of(&s, PQB_OK), strstr(statements[n], "front") != NULL ? -1 : 1);
        test_query(s.pg, "ROLLBACK");
    }
    test_close(&s);
}

SCENARIO(counting_does_not_bring_in_a_policy_for_select)
{
    static const char *const statements[] = {
        "UPDATE t SET v = 'x'",
        "DELETE FROM t RETURNING 1",
        "INSERT INTO t VALUES (4), (5), (6)",
        "DELETE FROM t WHERE current_date > '2000-01-01'",
        "DELETE FROM t USING (SELECT 1 AS n) o WHERE n = 1",
        "DELETE FROM t USING (SELECT 1 AS n) o RETURNING n",
        "DELETE FROM t RETURNING CURRENT_DATE - 1",
        "DELETE FROM t RETURNING ARRAY[1]",
        "DELETE FROM t WHERE CURRENT_USER = $1",
        "DELETE FROM t USING (SELECT CURRENT_USER AS n) o WHERE n = $1"};
    test_session s = open_with_rows(0);

    observe(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY s ON t FOR SELECT USING (id = 1);"
        "CREATE POLICY u ON t FOR UPDATE USING (true); CREATE POLICY d ON t FOR DELETE USING "
        "(true);"
        "CREATE POLICY i ON t FOR INSERT WITH CHECK (true);"
        "GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT ALL ON t TO pg_monitor");
    test_query(s.pg, "SET ROLE pg_monitor");
    for (size_t n = 0; n < COUNT_OF(statements); n++) {
        test_context("%s", statements[n]);
        FILL(s.batch, "BEGIN");
        pqb_add_params(s.batch, statements[n], strchr(statements[n], '$') != NULL, NULL,
                       &(const char *){"pg_monitor"}, NULL, NULL, 0);
        pqb_expect(s.batch, 1, 3);
        CHECK_INT(trips_of(&s, PQB_OK), 1);
        CHECK_INT(pqb_affected(s.batch, 1), 3);
        test_query(s.pg, "ROLLBACK");
    }
    test_close(&s);
}

/* The library's own queries end with FOR UPDATE. */
SCENARIO(carrying_works_in_a_read_only_transaction)
{
    test_session s = open_with_rows(PQB_READ_ONLY | PQB_SERIALIZABLE);

    pqb_add(s.batch, "SELECT id FROM t WHERE v = 'three'");
    pqb_add(s.batch, "SELECT v FROM t WHERE id = $1", pqb_ref(0, 0));
    pqb_expect(s.batch, 1, 1);
    CHECK_INT(trips_of(&s, PQB_OK), 2);
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    CHECK_STR(first_value(s.batch, 1), "three");
    test_close(&s);
}

SCENARIO(errors_are_those_of_the_statement_as_written)
{
    static const char *const statements[] = {"UPDATE t SET nothing = 1", "UPDATE t SET id = 'x'",
                                             "UPDATE t SET v = 'x'", "SELECT 1; SELECT 2"};
    test_session s = open_with_rows(PQB_READ_ONLY);

    for (size_t n = 0; n < COUNT_OF(statements); n++) {
        test_query(s.pg, "BEGIN READ ONLY");
        PGresult *const plain = PQexecParams(s.pg, statements[n], 0, NULL, NULL, NULL, NULL, 0);
        test_query(s.pg, "ROLLBACK");

        FILL(s.batch, statements[n]);
        pqb_expect(s.batch, 1, 1);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_STR(PQresultErrorMessage(pqb_result(s.batch, 0)), PQresultErrorMessage(plain));
        PQclear(plain);
    }
    test_close(&s);
}

SCENARIO(a_counted_statement_whose_types_have_gone_stale)
{
    test_session s = open_with_rows(0);

    for (int run = 0; run < 5; run++) {
        if (run == 3)
            observe("ALTER TABLE t ALTER id TYPE bigint");
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, INSERT_ID, pqb_int((INT64_C(1) << (run < 3 ? 4 : 40)) + run));
        pqb_expect(s.batch, 1, 1);
        CHECK_INT(trips_of(&s, PQB_OK), 1);
    }
    test_close(&s);
}

SCENARIO(batches_with_counts_or_blocks_share_the_wire)
{
    enum { BATCHES = 30 };
    static const unsigned modes[] = {0, PQB_SERIALIZABLE, PQB_READ_COMMITTED};
    pqb_batch *batches[BATCHES];

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = open_with_rows(modes[mode]);

        FILL(s.batch, "UPDATE t SET v = 'x' WHERE id = 1");
        for (int n = -1; n < BATCHES; n++) {
            pqb_batch *const batch = n < 0 ? s.batch : (batches[n] = pqb_batch_new(modes[mode]));
            pqb_add(batch, "INSERT INTO t SELECT $1::int WHERE $1 % 10 <> 5", pqb_int(n + 10));
            pqb_expect(batch, 1, 1);
        }
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        for (int n = 0; n < BATCHES; n++)
            CHECK_OK(pqb_seal(s.conn, batches[n]));
        for (int n = 0; n < BATCHES; n++) {
            CHECK_INT(pqb_wait(s.conn, batches[n]), n % 10 == 5 ? PQB_E_STATEMENT : PQB_OK);
            pqb_batch_free(batches[n]);
        }
        CHECK_RANGE(round_trips(s.conn), 2, 5);
        CHECK_SEEN(ROW_COUNT, "31");
        check_reusable(&s);
        test_close(&s);
    }
}

/* The server runs a query in parallel only if it changes no setting. */
SCENARIO(a_source_that_scans_is_sent_as_written)
{
    test_session s = open_with_rows(0);

    pqb_add(s.batch, "SELECT max(length(current_query())) FROM t");
    pqb_add(s.batch, "SELECT $1::int", pqb_ref(0, 0));
    for (int run = 0; run < 4; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 1), "42");
    test_close(&s);
}

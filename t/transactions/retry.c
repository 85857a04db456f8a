/* pqb_run_retrying. */
#include "support.h"

/* A sequence outlives rollbacks, so it counts the tries from the server's side. */
static void create_flaky(void)
{
    observe("DROP SEQUENCE IF EXISTS tries; CREATE SEQUENCE tries; "
            "CREATE OR REPLACE FUNCTION flaky(failures int, code text) RETURNS void "
            "LANGUAGE plpgsql AS $$BEGIN IF nextval('tries') <= failures THEN "
            "RAISE 'not yet' USING ERRCODE = code; END IF; END$$");
}

static void add_flaky(pqb_batch *batch, int failures, const char *sqlstate)
{
    create_flaky();
    pqb_add(batch, "SELECT flaky($1, $2)", pqb_int(failures), pqb_text(sqlstate));
}

static void check_tries(const test_session *s, int max_tries, int status, int expected)
{
    int tries = -1;

    CHECK_INT(pqb_run_retrying(s->conn, s->batch, max_tries, 1, &tries), status);
    CHECK_INT(pqb_status(s->batch), status);
    CHECK_INT(tries, expected);
    CHECK_SEEN("SELECT last_value FROM tries", test_format("%d", expected));
}

SCENARIO(retry_only_transient_errors_up_to_the_limit)
{
    static const struct {
        const char *sqlstate;
        int failures, tries;
        bool succeeds;
    } cases[] = {{"40001", 0, 1, true},  {"40001", 3, 4, true},  {"40P01", 2, 3, true},
                 {"40001", 4, 4, false}, {"23505", 1, 1, false}, {"40003", 1, 1, false}};
    test_session s = open_with_ids(0);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("case %zu", i);
        observe("DELETE FROM t");
        pqb_batch_clear(s.batch);
        add_id(s.batch, 1);
        add_flaky(s.batch, cases[i].failures, cases[i].sqlstate);
        check_tries(&s, 4, cases[i].succeeds ? PQB_OK : PQB_E_STATEMENT, cases[i].tries);
        CHECK_OUTCOMES(s.batch, cases[i].succeeds ? "CC" : "RF");
        CHECK_SEEN(IDS, cases[i].succeeds ? "1" : "");
    }
    test_close(&s);
}

static void interfere_once(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                           int64_t time_ns)
{
    bool *opened = data;

    (void)batch, (void)i, (void)time_ns;
    if (event != PQB_TRACE_SENT || *opened)
        return;
    *opened = true;
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    observe("UPDATE t SET id = id + 10");
    open_gate();
}

SCENARIO(retry_after_a_real_serialization_failure)
{
    test_session s = open_with_ids(PQB_SERIALIZABLE);
    bool opened = false;
    int tries = 0;

    observe("INSERT INTO t VALUES (0)");
    test_learn_route(&s);
    close_gate();
    pqb_on_trace(s.conn, interfere_once, &opened);
    pqb_add(s.batch, WAIT_AT_GATE);
    pqb_add(s.batch, "UPDATE t SET id = id + 1");
    CHECK_OK(pqb_run_retrying(s.conn, s.batch, 3, 0, &tries));
    CHECK_INT(tries, 2);
    CHECK_SEEN(IDS, "11");
    test_close(&s);
}

SCENARIO(retry_after_a_failure_at_the_commit)
{
    test_session s = open_with_ids(0);

    create_flaky();
    observe("CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS "
            "$$BEGIN PERFORM flaky(2, '40001'); RETURN NULL; END$$; "
            "CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED "
            "FOR EACH ROW EXECUTE FUNCTION late()");
    add_id(s.batch, 1);
    check_tries(&s, 5, PQB_OK, 3);
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

SCENARIO(retry_never_when_something_was_kept)
{
    test_session s = open_with_ids(0);

    add_id(s.batch, 1);
    pqb_add(s.batch, "COMMIT");
    add_flaky(s.batch, 1, "40001");
    check_tries(&s, 5, PQB_E_STATEMENT, 1);
    CHECK(pqb_error_is_transient(s.batch) && !pqb_nothing_kept(s.batch));
    test_close(&s);

    s = test_open(PQB_INDEPENDENT);
    add_id(s.batch, 2);
    add_flaky(s.batch, 1, "40001");
    check_tries(&s, 5, PQB_E_STATEMENT, 1);
    CHECK_SEEN(IDS, "1,2");
    test_close(&s);
}

SCENARIO(retry_never_inside_the_callers_transaction)
{
    test_session s = open_with_ids(PQB_AUTO_ROLLBACK);

    add_flaky(s.batch, 1, "40001");
    test_queries(s.pg, "BEGIN; INSERT INTO t VALUES (1)");
    check_tries(&s, 5, PQB_E_STATEMENT, 1);
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_close(&s);
}

SCENARIO(retry_a_batch_with_its_own_begin_and_commit)
{
    test_session s = open_with_ids(0);

    pqb_add(s.batch, "BEGIN ISOLATION LEVEL SERIALIZABLE");
    add_id(s.batch, 1);
    add_flaky(s.batch, 2, "40001");
    pqb_add(s.batch, "COMMIT");
    check_tries(&s, 5, PQB_OK, 3);
    CHECK_SEEN(IDS, "1");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(retry_of_a_chained_batch_is_not_skipped_for_its_own_failure)
{
    test_session s = test_open(PQB_CHAINED);

    add_flaky(s.batch, 1, "40001");
    check_tries(&s, 5, PQB_OK, 2);
    test_close(&s);
}

SCENARIO(retry_backs_off_within_one_deadline)
{
    test_session s = test_open(0);
    int tries = 0;

    add_flaky(s.batch, INT32_MAX, "40001");
    pqb_batch_set_deadline(s.batch, 200);
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, INT32_MAX, 20, &tries), PQB_E_DEADLINE);
    CHECK_INT(pqb_status(s.batch), PQB_E_DEADLINE);
    CHECK_RANGE(tries, 1, 15);
    CHECK(pqb_nothing_kept(s.batch));
    check_reusable(&s);
    test_close(&s);
}

static void cancel_when_finished(void *data, pqb_trace_event event, const pqb_batch *batch,
                                 size_t i, int64_t time_ns)
{
    (void)batch, (void)i, (void)time_ns;
    if (event == PQB_TRACE_FINISHED)
        CHECK_OK(pqb_cancel(data));
}

SCENARIO(retry_is_ended_by_a_cancel_between_tries)
{
    test_session s = test_open(0);
    int tries = 0;

    add_flaky(s.batch, INT32_MAX, "40001");
    pqb_on_trace(s.conn, cancel_when_finished, s.conn);
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, 100, INT32_MAX, &tries), PQB_E_CANCELLED);
    CHECK_INT(tries, 1);
    pqb_on_trace(s.conn, NULL, NULL);
    check_reusable(&s);
    test_close(&s);
}

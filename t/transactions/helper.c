/* pqb_transact. */
#include "support.h"

/* Two batches: the first reads, and the second is left to go with the COMMIT. */
typedef struct script {
    const char *first;
    const char *last;
    int code; /* to return, if not PQB_OK */
    bool runs_last;
    bool ignores_failure;
    int calls;
    PGconn *pg;
} script;

static int follow(void *data, pqb_conn *conn, pqb_batch *batch)
{
    script *const steps = data;

    steps->calls++;
    CHECK_INT(pqb_batch_size(batch), 0);
    if (steps->first != NULL) {
        pqb_add(batch, steps->first);
        if (pqb_run(conn, batch) != PQB_OK && !steps->ignores_failure)
            return pqb_status(batch);
        pqb_batch_clear(batch);
    }
    if (steps->last != NULL)
        pqb_add(batch, steps->last);
    if (steps->runs_last)
        pqb_run(conn, batch);
    return steps->code;
}

static int transact(const test_session *s, script steps, int expected_tries)
{
    int tries = -1;
    const int code = pqb_transact(s->conn, s->batch, follow, &steps, 4, 1, &tries);

    CHECK_INT(tries, expected_tries);
    CHECK_INT(steps.calls, expected_tries);
    CHECK_INT(pqb_status(s->batch), code);
    CHECK(pqb_is_clean(s->conn));
    return code;
}

#define ONE "INSERT INTO t VALUES (1)"
#define TWO "INSERT INTO t VALUES (2)"

SCENARIO(begin_and_commit_travel_with_the_batches)
{
    static const struct {
        script steps;
        int trips;
        const char *ids;
    } cases[] = {{{.first = ONE, .last = TWO}, 2, "1,2"},
                 {{.last = TWO}, 1, "2"},
                 {{.first = ONE}, 2, "1"},
                 {{.first = ONE, .last = TWO, .runs_last = true}, 3, "1,2"},
                 {{0}, 0, ""}};
    test_session s = open_with_ids(PQB_SERIALIZABLE);

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        const int64_t trips = round_trips(s.conn);

        test_context("case %zu", n);
        observe("DELETE FROM t");
        CHECK_OK(transact(&s, cases[n].steps, 1));
        CHECK_INT(round_trips(s.conn) - trips, cases[n].trips);
        CHECK_INT(pqb_batch_outcome(s.batch), PQB_COMMITTED);
        CHECK_OUTCOMES(s.batch, cases[n].steps.last != NULL ? "C" : "");
        CHECK(!pqb_nothing_kept(s.batch));
        CHECK_SEEN(IDS, cases[n].ids);
    }
    CHECK_OK(transact(&s, (script){.first = "SELECT 1", .last = "SHOW transaction_isolation"}, 1));
    CHECK_STR(first_value(s.batch, 0), "serializable");
    test_close(&s);
}

SCENARIO(nothing_commits_after_a_failure)
{
    static const struct {
        script steps;
        int code;
        const char *message;
    } cases[] = {
        {{.first = ONE, .last = "SELECT 1/0"}, PQB_E_STATEMENT, "division by zero"},
        {{.first = "SELECT 1/0", .last = ONE, .ignores_failure = true}, PQB_E_STATEMENT, "by zero"},
        {{"SELECT 1/0", ONE, PQB_OK, true, true, 0, NULL}, PQB_E_STATEMENT, "by zero"},
        {{.first = ONE, .last = ONE}, PQB_E_COMMIT, "duplicate key"},
        {{.first = ONE, .last = ONE, .runs_last = true},
         PQB_E_COMMIT,
         "the commit failed: duplicate key"},
        {{.first = ONE, .last = TWO, .code = 7}, 7, "returned 7"},
        {{.first = ONE, .last = "COMMIT"}, PQB_E_USAGE, "begins and ends"},
        {{.first = "COMMIT", .last = ONE, .ignores_failure = true}, PQB_E_USAGE, "begins and ends"},
        {{.first = ONE, .last = "COPY t FROM STDIN"}, PQB_E_USAGE, "pqb_add_copy_in"},
    };
    test_session s = open_with_deferred_key(0);

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        test_context("case %zu", n);
        CHECK_INT(transact(&s, cases[n].steps, 1), cases[n].code);
        CHECK_CONTAINS(pqb_error_message(s.batch), cases[n].message);
        CHECK(pqb_nothing_kept(s.batch));
        CHECK_INT(pqb_batch_outcome(s.batch), n == 7 ? PQB_SKIPPED : PQB_ROLLED_BACK);
        CHECK_SEEN(IDS, "");
    }
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(tries_again_wherever_the_failure_comes)
{
    test_session s = open_with_ids(0);

    observe("CREATE SEQUENCE tries; CREATE FUNCTION flaky() RETURNS trigger LANGUAGE plpgsql AS "
            "$$BEGIN IF nextval('tries') % 3 > 0 OR NEW.id = 9 THEN RAISE 'not yet' USING ERRCODE "
            "= TG_ARGV[0]; END IF; RETURN NEW; END$$; CREATE TRIGGER at_once AFTER INSERT ON t FOR "
            "EACH ROW WHEN (NEW.id IN (1, 9)) EXECUTE FUNCTION flaky('40P01'); CREATE CONSTRAINT "
            "TRIGGER at_commit AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.id = 2) "
            "EXECUTE FUNCTION flaky('40001')");
    for (int n = 0; n < 4; n++) {
        const char *const other = "INSERT INTO t VALUES (5)";
        observe("DELETE FROM t");
        CHECK_OK(transact(&s,
                          (script){.first = n == 0 ? ONE : other,
                                   .last = n == 0   ? other
                                           : n == 1 ? ONE
                                                    : TWO,
                                   .runs_last = n == 3},
                          3));
        CHECK_STR(pqb_error_sqlstate(s.batch), "");
        CHECK_SEEN(IDS, n < 2 ? "1,5" : "2,5");
    }
    CHECK_INT(transact(&s, (script){.last = "INSERT INTO t VALUES (9)"}, 4), PQB_E_STATEMENT);
    CHECK(pqb_error_is_transient(s.batch));
    test_close(&s);
}

static int dawdle(void *data, pqb_conn *conn, pqb_batch *batch)
{
    add_id(batch, 1);
    CHECK_RUN(conn, batch, PQB_OK);
    if (data != NULL)
        pqb_cancel(conn);
    else
        test_sleep_ms(250);
    return PQB_OK;
}

SCENARIO(a_deadline_or_a_cancel_ends_it)
{
    test_session s = open_with_ids(0);

    CHECK_INT(pqb_transact(s.conn, s.batch, dawdle, &s, 3, 0, NULL), PQB_E_CANCELLED);
    CHECK_OUTCOMES(s.batch, "R");
    CHECK_OK(pqb_batch_set_deadline(s.batch, 250));
    CHECK_INT(pqb_transact(s.conn, s.batch, dawdle, NULL, 3, 0, NULL), PQB_E_DEADLINE);
    CHECK_INT(transact(&s, (script){.first = ONE, .last = "SELECT pg_sleep(30)"}, 1),
              PQB_E_DEADLINE);
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(independent_statements_fail_alone_inside_it)
{
    test_session s = open_with_ids(PQB_INDEPENDENT | PQB_REPEATABLE_READ);

    CHECK_OK(
        transact(&s, (script){.first = "SELECT 1/0", .last = ONE, .ignores_failure = true}, 1));
    CHECK_OUTCOMES(s.batch, "C");
    CHECK_INT(transact(&s, (script){.first = TWO, .code = 1}, 1), 1);
    CHECK_INT(transact(&s, (script){.first = ONE}, 1), PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

typedef enum { SEALS, NESTS, HAS_MODE, RUNS_NULL, COMES_EARLY, FAILS_DIRECTLY, ROLLS_BACK } misdeed;

static int misbehave(void *data, pqb_conn *conn, pqb_batch *batch)
{
    const script *const steps = data;
    pqb_batch *const other = new_insert(steps->code == HAS_MODE ? PQB_SERIALIZABLE : 0, 2);

    pqb_batch_free(batch);
    add_id(batch, 1);
    if (steps->code != COMES_EARLY)
        CHECK_RUN(conn, batch, PQB_OK);
    if (steps->code == SEALS)
        CHECK_INT(pqb_seal(conn, other), PQB_E_USAGE);
    else if (steps->code == NESTS)
        CHECK_INT(pqb_transact(conn, other, misbehave, data, 1, 0, NULL), PQB_E_USAGE);
    else if (steps->code <= RUNS_NULL)
        CHECK(pqb_run(conn, steps->code == HAS_MODE ? other : NULL) != PQB_OK);
    else
        PQclear(PQexec(steps->pg, (const char *[]){"SELECT 1", "SELECT 1/0",
                                                   "ROLLBACK"}[steps->code - COMES_EARLY]));
    pqb_batch_free(other);
    return PQB_OK;
}

SCENARIO(misuse_inside_it_commits_nothing)
{
    test_session s = open_with_ids(0);

    for (int what = SEALS; what <= ROLLS_BACK; what++) {
        script steps = {.code = what, .pg = s.pg};
        test_context("case %d", what);
        CHECK_INT(pqb_transact(s.conn, s.batch, misbehave, &steps, 2, 0, NULL),
                  what == RUNS_NULL        ? PQB_E_MEMORY
                  : what == FAILS_DIRECTLY ? PQB_E_STATEMENT
                                           : PQB_E_USAGE);
        CHECK(pqb_is_clean(s.conn));
        CHECK_SEEN(IDS, "");
    }
    CHECK_INT(pqb_transact(s.conn, s.batch, NULL, NULL, 1, 0, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_transact(s.conn, s.batch, follow, NULL, 0, 0, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_transact(NULL, s.batch, follow, NULL, 1, 0, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_transact(s.conn, NULL, follow, NULL, 1, 0, NULL), PQB_E_MEMORY);
    test_query(s.pg, "BEGIN");
    CHECK_INT(pqb_transact(s.conn, s.batch, follow, NULL, 1, 0, NULL), PQB_E_USAGE);
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INTRANS);
    test_close(&s);
}

SCENARIO(a_stale_statement_in_either_batch_goes_again)
{
    test_session s = open_with_ids(0);

    for (int run = 0; run < 8; run++) {
        const bool in_first = run < 4;
        if (run % 4 == 3)
            observe(test_format("ALTER TABLE t ADD c%d int", run));
        const char *const insert = "INSERT INTO t SELECT count(*) FROM t RETURNING *";
        CHECK_OK(transact(&s,
                          (script){.first = in_first ? insert : "DELETE FROM t WHERE id < 0",
                                   .last = in_first ? "SELECT 1" : insert},
                          1));
    }
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 2);
    CHECK_SEEN(ROW_COUNT, "8");
    test_close(&s);
}

/* The helpers that call the library. */
#include "harness.h"

#include <string.h>

pqb_conn *test_attach(PGconn *pg)
{
    pqb_conn *const conn = pqb_attach(pg);
    if (conn != NULL) {
        CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 16));
        CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_ALLOWANCE_MS, 600000));
    }
    return conn;
}

test_session test_open(unsigned flags)
{
    test_session session = {.pg = test_connect()};
    session.conn = test_attach(session.pg);
    session.batch = pqb_batch_new(flags);
    CHECK(session.conn != NULL && session.batch != NULL);
    return session;
}

static void run_first_batch(test_session *session, unsigned flags, int count)
{
    pqb_batch *batch = pqb_batch_new(PQB_NO_PREPARE | flags);
    for (int n = 0; n < count; n++)
        pqb_add(batch, n % 2 ? "SELECT 2" : "SELECT 1");
    CHECK_RUN(session->conn, batch, PQB_OK);
    pqb_batch_free(batch);
    pqb_detach(session->conn);
    session->conn = test_attach(session->pg);
}

void test_learn_route(test_session *session)
{
    run_first_batch(session, 0, 2);
}

void test_warm_up(test_session *session)
{
    run_first_batch(session, PQB_MERGE, 3000);
}

void test_close(test_session *session)
{
    pqb_batch_free(session->batch);
    pqb_detach(session->conn);
    PQfinish(session->pg);
    *session = (test_session){0};
}

const char *test_outcomes(const pqb_batch *batch)
{
    static const char letter[] = {
        [PQB_PENDING] = 'P',     [PQB_COMMITTED] = 'C', [PQB_UNCOMMITTED] = 'U', [PQB_FAILED] = 'F',
        [PQB_ROLLED_BACK] = 'R', [PQB_SKIPPED] = 'S',   [PQB_UNKNOWN] = '?'};
    const size_t size = pqb_batch_size(batch);
    char *letters = test_alloc(size + 1);
    for (size_t i = 0; i < size; i++) {
        const size_t outcome = pqb_outcome_of(batch, i);
        CHECK(outcome < sizeof letter);
        letters[i] = letter[outcome];
    }
    return letters;
}

void check_run(const char *file, int line, pqb_conn *conn, pqb_batch *batch, int status)
{
    const int actual = pqb_run(conn, batch);
    if (actual != status)
        test_fail(file, line, "pqb_run\n  expected: %d (%s)\n    actual: %d (%s)\n   message: %s",
                  status, pqb_strerror(status), actual, pqb_strerror(actual),
                  pqb_error_message(batch));
}

void check_outcomes(const char *file, int line, const pqb_batch *batch, const char *letters)
{
    const char *actual = test_outcomes(batch);
    if (strcmp(actual, letters) != 0)
        check_string(file, line, test_format("outcomes (message: %s)", pqb_error_message(batch)),
                     actual, letters);
}

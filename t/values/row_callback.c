/* pqb_on_rows: rows as they come. */
#include "support.h"

/* Checks that the first column counts up from 1, with no row lost or repeated. */
typedef struct {
    int64_t rows;
    int largest_call;
} counter;

static void count_up(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    counter *seen = data;

    CHECK(PQntuples(rows) > 0);
    CHECK_INT(pqb_row_count(batch, i), PQntuples(rows));
    for (int row = 0; row < PQntuples(rows); row++) {
        int64_t value = 0;

        CHECK_OK(pqb_get_int(batch, i, (size_t)row, 0, &value));
        CHECK_INT(value, ++seen->rows);
    }
    if (PQntuples(rows) > seen->largest_call)
        seen->largest_call = PQntuples(rows);
}

static void add_series(pqb_batch *batch, int last, counter *seen)
{
    pqb_add(batch, "SELECT generate_series(1, $1::int)", pqb_int(last));
    CHECK_OK(pqb_on_rows(batch, count_up, seen));
}

SCENARIO(rows_come_in_pieces_and_are_not_kept)
{
    static const unsigned modes[] = {0, PQB_NO_PREPARE, PQB_BINARY_RESULTS, PQB_INDEPENDENT,
                                     PQB_SERIALIZABLE};

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = test_open(modes[mode]);
        counter first = {0}, empty = {0}, last = {0};

        test_context("flags %u", modes[mode]);
        test_learn_route(&s);
        add_series(s.batch, 30000, &first);
        pqb_add(s.batch, "SELECT generate_series(1, $1::int)", pqb_int(5));
        add_series(s.batch, 0, &empty);
        add_series(s.batch, 30000, &last);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(first.rows == 30000 && empty.rows == 0 && last.rows == 30000);
        CHECK(first.largest_call < 10000 && last.largest_call < 10000);
        CHECK_INT(pqb_affected(s.batch, 0), 30000);
        CHECK_INT(pqb_affected(s.batch, 2), 0);
        CHECK_INT(pqb_row_count(s.batch, 0), 0);
        CHECK_INT(pqb_row_count(s.batch, 1), 5);
        CHECK_INT(round_trips(s.conn), 1);
        check_reusable(&s);
        test_close(&s);
    }
}

SCENARIO(rows_arrive_before_their_statement_ends)
{
    test_session s = test_open(0);
    counter seen = {0};

    close_gate();
    pqb_add(s.batch, "SELECT generate_series(1, 50000) UNION ALL "
                     "SELECT 50001 FROM pg_advisory_xact_lock_shared(1)");
    pqb_on_rows(s.batch, count_up, &seen);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (seen.rows == 0)
        turn(s.conn, -1);
    open_gate();
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_INT(seen.rows, 50001);
    test_close(&s);
}

SCENARIO(rows_are_no_proof_of_a_commit)
{
    test_session s = open_with_ids(0);
    counter returned = {0}, cut_short = {0}, skipped = {0};

    pqb_add(s.batch, "INSERT INTO t SELECT generate_series(1, 10) RETURNING id");
    pqb_on_rows(s.batch, count_up, &returned);
    pqb_add(s.batch, "SELECT n, 1 / (20000 - n) FROM generate_series(1, 30000) n");
    pqb_on_rows(s.batch, count_up, &cut_short);
    add_series(s.batch, 5, &skipped);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RFS");
    CHECK_STR(sqlstate_of(s.batch, 1), "22012");
    CHECK(returned.rows == 10 && skipped.rows == 0);
    CHECK_RANGE(cut_short.rows, 1, 19999);
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(rows_count_towards_an_expectation)
{
    test_session s = open_with_ids(0);
    counter seen = {0};

    add_id(s.batch, 1);
    add_series(s.batch, 5000, &seen);
    pqb_expect(s.batch, 0, 4999);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_SEEN(IDS, "");
    test_close(&s);
}

SCENARIO(rows_are_not_repeated_when_a_merged_run_fails)
{
    test_session s = open_with_ids(PQB_MERGE);
    counter seen = {0};

    add_series(s.batch, 100, &seen);
    for (int id = 0; id < 20; id++)
        add_id(s.batch, id == 15 ? -1 : id);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 16);
    CHECK_INT(seen.rows, 100);
    test_close(&s);
}

SCENARIO(rows_are_not_repeated_when_a_statement_is_stale)
{
    test_session s = open_with_ids(0);
    counter seen = {0};

    add_series(s.batch, 100, &seen);
    pqb_add(s.batch, "SELECT * FROM t");
    for (int run = 0; run < 3; run++) {
        seen.rows = 0;
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(seen.rows, 100);
        observe(test_format("ALTER TABLE t ADD extra%d int", run));
    }
    test_close(&s);
}

SCENARIO(rows_of_like_statements_reach_their_callback_when_merging)
{
    test_session s = open_with_ids(PQB_MERGE);
    counter seen = {0};

    for (int id = 1; id <= 50; id++) {
        pqb_add(s.batch, INSERT_ID " RETURNING id", pqb_int(id));
        pqb_on_rows(s.batch, count_up, &seen);
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(seen.rows, 50);
    CHECK_SEEN(ROW_COUNT, "50");
    test_close(&s);
}

static void cancel_at_once(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch, (void)i, (void)rows;
    CHECK_OK(pqb_cancel(data));
}

SCENARIO(rows_callback_can_cancel_an_endless_result)
{
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT generate_series(1, 1e15::bigint)");
    pqb_on_rows(s.batch, cancel_at_once, s.conn);
    CHECK_RUN(s.conn, s.batch, PQB_E_CANCELLED);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(rows_callback_is_silent_once_its_batch_is_freed)
{
    test_session s = test_open(0);
    counter seen = {0};

    add_series(s.batch, 1000000, &seen);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (seen.rows == 0)
        turn(s.conn, -1);
    const int64_t before = seen.rows;
    pqb_batch_clear(s.batch);
    CHECK_OK(pqb_drain(s.conn));
    CHECK_INT(seen.rows, before);
    check_reusable(&s);
    test_close(&s);
}

/* Combinations that make no sense, and calls from callbacks, are refused with nothing sent. */
#include "support.h"

SCENARIO(refuse_flags_that_conflict)
{
    static const unsigned conflicts[] = {PQB_INDEPENDENT | PQB_SETTLE,
                                         PQB_REGROUP,
                                         PQB_READ_COMMITTED | PQB_REPEATABLE_READ,
                                         PQB_READ_COMMITTED | PQB_SERIALIZABLE,
                                         PQB_REPEATABLE_READ | PQB_SERIALIZABLE,
                                         1U << 30,
                                         PQB_ONE_TRANSACTION};
    test_session s = test_open(0);

    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        pqb_batch *batch = pqb_batch_new(conflicts[i]);

        test_context("flags %u", conflicts[i]);
        CHECK_INT(pqb_add(batch, "SELECT 1"), PQB_E_USAGE);
        check_refused(&s, batch);
        pqb_batch_free(batch);
        if (conflicts[i] == PQB_ONE_TRANSACTION)
            continue;

        pqb_stream *stream = pqb_stream_new(s.conn, conflicts[i]);
        CHECK(pqb_add(pqb_stream_next(stream), "SELECT 1") != PQB_OK);
        CHECK_INT(pqb_stream_finish(stream), PQB_E_USAGE);
        CHECK(*pqb_stream_error_message(stream) != '\0');
        pqb_stream_free(stream);
    }
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_FLUSHES), 0);
    check_reusable(&s);
    test_close(&s);
}

static const char *const transaction_control[] = {
    "BEGIN", "start transaction", "/* c */ COMMIT", "END", "ROLLBACK", "abort",
    "PREPARE TRANSACTION 'x'",
    /* The rest neither begin nor end a transaction. */
    "SAVEPOINT a", "RELEASE a", "ROLLBACK TO a"};
enum { BEGINNING_OR_ENDING = 7 };

SCENARIO(refuse_transaction_control_where_the_library_owns_it)
{
    static const unsigned modes[] = {PQB_INDEPENDENT, PQB_SERIALIZABLE, PQB_READ_ONLY};
    test_session s = open_with_ids(0);

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        const size_t count =
            modes[mode] == PQB_INDEPENDENT ? COUNT_OF(transaction_control) : BEGINNING_OR_ENDING;

        for (size_t i = 0; i < count; i++) {
            pqb_batch *batch = new_insert(modes[mode], 1);

            test_context("flags %u, %s", modes[mode], transaction_control[i]);
            pqb_add(batch, transaction_control[i]);
            check_refused(&s, batch);
            pqb_batch_free(batch);
        }
    }
    test_close(&s);
}

SCENARIO(refuse_transaction_control_in_a_stream)
{
    test_session s = test_open(0);

    for (size_t i = 0; i < COUNT_OF(transaction_control); i++) {
        pqb_stream *stream = pqb_stream_new(s.conn, 0);

        test_context("%s", transaction_control[i]);
        pqb_add(pqb_stream_next(stream), transaction_control[i]);
        CHECK_INT(pqb_stream_finish(stream), PQB_E_USAGE);
        pqb_stream_free(stream);
    }
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_FLUSHES), 0);
    test_close(&s);
}

SCENARIO(refuse_a_mode_inside_the_callers_transaction)
{
    test_session s = open_with_ids(PQB_SERIALIZABLE);
    pqb_batch *begin = new_insert(0, 1);

    pqb_add(begin, "BEGIN");
    add_id(s.batch, 2);
    CHECK_OK(pqb_seal(s.conn, begin));
    CHECK_RUN(s.conn, s.batch, PQB_E_USAGE);
    CHECK_OK(pqb_wait(s.conn, begin));
    check_refused(&s, s.batch);

    pqb_stream *stream = pqb_stream_new(s.conn, PQB_ONE_TRANSACTION);
    pqb_add(pqb_stream_next(stream), INSERT_ID, pqb_int(3));
    CHECK_INT(pqb_stream_finish(stream), PQB_E_USAGE);
    pqb_stream_free(stream);
    CHECK_SEEN(IDS, "");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(IDS, "1");
    pqb_batch_free(begin);
    test_close(&s);
}

static void ignore_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)data, (void)batch, (void)i, (void)rows;
}

static int64_t give_nothing(void *data, void *buffer, size_t capacity)
{
    (void)data, (void)buffer, (void)capacity;
    return 0;
}

static int ignore_copy(void *data, const void *bytes, size_t length)
{
    (void)data, (void)bytes, (void)length;
    return 0;
}

static void check_add_refused(const test_session *s, int code)
{
    CHECK_INT(code, PQB_E_USAGE);
    check_refused(s, s->batch);
    pqb_batch_clear(s->batch);
    CHECK_OK(pqb_add(s->batch, "SELECT 1"));
}

#define CHECK_ADD_REFUSED(call) (test_context("%s", #call), check_add_refused(&s, call))

SCENARIO(refuse_senseless_additions)
{
    test_session s = test_open(0);

    CHECK_ADD_REFUSED(pqb_expect(s.batch, 2, 1));
    CHECK_ADD_REFUSED(pqb_expect(s.batch, -1, 1));
    CHECK_ADD_REFUSED(pqb_on_rows(s.batch, NULL, NULL));
    CHECK_ADD_REFUSED(pqb_add_copy_in(s.batch, "SELECT 1", "", 0));
    CHECK_ADD_REFUSED(pqb_add_copy_in(s.batch, NULL, "", 0));
    CHECK_ADD_REFUSED(pqb_add_copy_in(s.batch, "COPY t FROM STDIN", NULL, 1));
    CHECK_ADD_REFUSED(pqb_add_copy_in(s.batch, "COPY t TO STDOUT", "", 0));
    CHECK_ADD_REFUSED(pqb_add_copy_in(s.batch, "COPY t FROM 'file'", "", 0));
    CHECK_ADD_REFUSED(pqb_add_copy_source(s.batch, "COPY t FROM STDIN", NULL, NULL));
    CHECK_ADD_REFUSED(pqb_add_copy_source(s.batch, "COPY t TO STDOUT", give_nothing, NULL));
    CHECK_ADD_REFUSED(pqb_add_copy_out(s.batch, "COPY t TO STDOUT", NULL, NULL));
    CHECK_ADD_REFUSED(pqb_add_copy_out(s.batch, "COPY t FROM STDIN", ignore_copy, NULL));
    pqb_add_copy_out(s.batch, "COPY t TO STDOUT", ignore_copy, NULL);
    CHECK_ADD_REFUSED(pqb_on_rows(s.batch, ignore_rows, NULL));
    pqb_batch_clear(s.batch);
    CHECK_ADD_REFUSED(pqb_expect(s.batch, 1, 1));
    pqb_batch_clear(s.batch);
    CHECK_ADD_REFUSED(pqb_on_rows(s.batch, ignore_rows, NULL));
    test_close(&s);
}

SCENARIO(refuse_a_second_statement_behind_a_copy)
{
    test_session s = open_with_ids(0);
    static const char sql[] = "COPY t FROM STDIN; COMMIT; INSERT INTO t VALUES (9)";

    add_id(s.batch, 1);
    pqb_add_copy_in(s.batch, sql, "2\n", 2);
    CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(refuse_numbers_out_of_range)
{
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT 1");
    CHECK_INT(pqb_batch_set_deadline(s.batch, -1), PQB_E_USAGE);
    CHECK_INT(pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, -1), PQB_E_USAGE);
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, 0, 1, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, 1, -1, NULL), PQB_E_USAGE);

    pqb_stream *stream = pqb_stream_new(s.conn, 0);
    CHECK_INT(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 0), PQB_E_USAGE);
    CHECK_INT(pqb_stream_set_option(stream, PQB_STREAM_BYTES, 0), PQB_E_USAGE);
    CHECK_INT(pqb_stream_set_option(stream, PQB_STREAM_DEPTH, 0), PQB_E_USAGE);
    CHECK_INT(pqb_stream_set_option(stream, PQB_STREAM_DEADLINE_MS, -1), PQB_E_USAGE);
    CHECK_INT(pqb_stream_set_option(stream, (pqb_stream_option)99, 1), PQB_E_USAGE);
    CHECK_INT(pqb_stream_set_option(stream, (pqb_stream_option)PQB_OPT_CACHE_SIZE, 1), PQB_E_USAGE);
    CHECK_INT(pqb_set_option(s.conn, (pqb_option)PQB_STREAM_BYTES, 1), PQB_E_USAGE);
    pqb_stream_free(stream);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_FLUSHES), 0);
    test_close(&s);
}

SCENARIO(refuse_other_work_beside_a_stream_or_a_retry)
{
    test_session s = open_with_ids(0);
    pqb_stream *stream = pqb_stream_new(s.conn, 0);
    pqb_stream *second = pqb_stream_new(s.conn, 0);
    pqb_batch *other = new_insert(0, 3);

    add_id(s.batch, 1);
    check_refused(&s, s.batch);
    CHECK(!pqb_is_clean(s.conn));
    CHECK_INT(pqb_stream_finish(second), PQB_E_USAGE);
    pqb_stream_free(second);
    add_id(pqb_stream_next(stream), 2);
    CHECK_OK(pqb_stream_finish(stream));
    pqb_stream_free(stream);

    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_INT(pqb_run_retrying(s.conn, other, 2, 0, NULL), PQB_E_USAGE);
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN(IDS, "1,2");
    pqb_batch_free(other);
    test_close(&s);
}

SCENARIO(refuse_a_null_stream_without_crashing)
{
    uint64_t unknown = 1;

    CHECK(pqb_stream_next(NULL) == NULL);
    CHECK(pqb_stream_set_option(NULL, PQB_STREAM_DEPTH, 1) != PQB_OK);
    CHECK(pqb_stream_on_report(NULL, NULL, NULL) != PQB_OK);
    CHECK(pqb_stream_flush(NULL) != PQB_OK);
    CHECK(pqb_stream_finish(NULL) != PQB_OK);
    CHECK(pqb_stream_ready(NULL));
    CHECK(pqb_stream_resume_at(NULL, &unknown) == 0 && unknown == 0);
    CHECK(*pqb_stream_error_message(NULL) != '\0');
    pqb_stream_free(NULL);

    pqb_stream *stream = pqb_stream_new(NULL, 0);
    CHECK(pqb_stream_finish(stream) != PQB_OK);
    pqb_stream_free(stream);
}

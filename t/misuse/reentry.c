/* A callback that calls back into the library is refused, and the work goes on unharmed. */
#include "support.h"

typedef struct {
    test_session s;
    pqb_batch *other;
    pqb_stream *stream;
    int calls;
} meddler;

static void meddle(meddler *m)
{
    pqb_conn *conn = m->s.conn;

    m->calls++;
    CHECK_INT(pqb_seal(conn, m->other), PQB_E_USAGE);
    CHECK_INT(pqb_run(conn, m->other), PQB_E_USAGE);
    CHECK_INT(pqb_run_retrying(conn, m->other, 2, 0, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_wait(conn, m->s.batch), PQB_E_USAGE);
    CHECK_INT(pqb_drain(conn), PQB_E_USAGE);
    CHECK_INT(pqb_process(conn), PQB_E_USAGE);
    CHECK_INT(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, 0), PQB_E_USAGE);
    CHECK_INT(pqb_detach(conn), PQB_E_USAGE);
    CHECK(pqb_next_done(conn) == NULL);
    if (m->stream) {
        CHECK(pqb_stream_next(m->stream) == NULL);
        CHECK_INT(pqb_stream_flush(m->stream), PQB_E_USAGE);
        CHECK_INT(pqb_stream_finish(m->stream), PQB_E_USAGE);
    } else {
        CHECK_INT(pqb_add(m->s.batch, "SELECT 1"), PQB_E_USAGE);
        CHECK_INT(pqb_expect(m->s.batch, 5, 5), PQB_E_USAGE);
    }
}

static void from_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                       int64_t time_ns)
{
    (void)event, (void)batch, (void)i, (void)time_ns;
    meddle(data);
}

static void from_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch, (void)i, (void)rows;
    meddle(data);
}

static int64_t from_source(void *data, void *buffer, size_t capacity)
{
    (void)buffer, (void)capacity;
    meddle(data);
    return 0;
}

static int from_sink(void *data, const void *bytes, size_t length)
{
    (void)bytes, (void)length;
    meddle(data);
    return 0;
}

static void from_notice(void *data, const char *message)
{
    (void)message;
    meddle(data);
}

static void from_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    (void)position;
    meddle(data);
    CHECK_INT(pqb_outcome_of(batch, i), PQB_COMMITTED);
}

static meddler open_meddler(void)
{
    return (meddler){.s = open_with_ids(0), .other = new_insert(0, 99)};
}

static void check_unharmed(meddler *m, int calls, const char *ids)
{
    CHECK_INT(m->calls, calls);
    CHECK_SEEN(IDS, ids);
    check_reusable(&m->s);
    pqb_batch_free(m->other);
    test_close(&m->s);
}

SCENARIO(reentry_from_the_trace_hook)
{
    meddler m = open_meddler();

    pqb_on_trace(m.s.conn, from_trace, &m);
    add_id(m.s.batch, 1);
    CHECK_RUN(m.s.conn, m.s.batch, PQB_OK);
    CHECK_OUTCOMES(m.s.batch, "C");
    pqb_on_trace(m.s.conn, NULL, NULL);
    check_unharmed(&m, 4, "1");
}

SCENARIO(reentry_from_rows_copy_and_notices)
{
    meddler m = open_meddler();
    pqb_batch *chained = new_insert(PQB_CHAINED, 2);

    PQsetNoticeProcessor(m.s.pg, from_notice, &m);
    pqb_add(m.s.batch, "INSERT INTO t VALUES (1) RETURNING id");
    pqb_on_rows(m.s.batch, from_rows, &m);
    pqb_add_copy_source(m.s.batch, "COPY t FROM STDIN", from_source, &m);
    pqb_add_copy_out(m.s.batch, "COPY t TO STDOUT", from_sink, &m);
    pqb_add(m.s.batch, "DO $$BEGIN RAISE NOTICE 'hello'; END$$");
    CHECK_OK(pqb_seal(m.s.conn, m.s.batch));
    CHECK_RUN(m.s.conn, chained, PQB_OK);
    CHECK_OUTCOMES(m.s.batch, "CCCC");
    pqb_batch_free(chained);
    check_unharmed(&m, 4, "1,2");
}

SCENARIO(reentry_from_a_streams_report)
{
    meddler m = open_meddler();

    m.stream = pqb_stream_new(m.s.conn, 0);
    pqb_stream_set_option(m.stream, PQB_STREAM_STATEMENTS, 2);
    pqb_stream_set_option(m.stream, PQB_STREAM_DEPTH, 1);
    pqb_stream_on_report(m.stream, from_report, &m);
    for (int id = 1; id <= 5; id++)
        add_id(pqb_stream_next(m.stream), id);
    CHECK_OK(pqb_stream_finish(m.stream));
    pqb_stream_free(m.stream);
    check_unharmed(&m, 5, "1,2,3,4,5");
}

static void copy_elsewhere(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    const test_session *target = data;

    (void)batch, (void)i;
    pqb_batch_clear(target->batch);
    for (int row = 0; row < PQntuples(rows); row++)
        pqb_add(target->batch, INSERT_ID, pqb_text(PQgetvalue(rows, row, 0)));
    CHECK_RUN(target->conn, target->batch, PQB_OK);
}

SCENARIO(reentry_on_another_connection_is_allowed)
{
    test_session target = open_with_ids(0);
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT generate_series(1, 3)");
    pqb_on_rows(s.batch, copy_elsewhere, &target);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(IDS, "1,2,3");
    test_close(&target);
    test_close(&s);
}

static void free_other(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    meddler *m = data;

    (void)batch, (void)i, (void)rows;
    pqb_batch_free(m->other);
    m->other = NULL;
    m->calls++;
}

SCENARIO(reentry_may_free_another_batch_in_flight)
{
    meddler m = open_meddler();

    pqb_expect(m.other, 1, 1);
    pqb_add(m.s.batch, "SELECT pg_sleep(0.02)");
    pqb_on_rows(m.s.batch, free_other, &m);
    CHECK_OK(pqb_seal(m.s.conn, m.s.batch));
    CHECK_OK(pqb_seal(m.s.conn, m.other));
    CHECK_OK(pqb_drain(m.s.conn));
    check_unharmed(&m, 1, "");
}

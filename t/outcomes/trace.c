/* The trace hook. */
#include "support.h"

#include <string.h>
#include <time.h>

enum { MAX_EVENTS = 200 };

/* A letter for each event: < sealed, = sent, a digit for a result, > finished. */
typedef struct {
    char letters[MAX_EVENTS + 1];
    int64_t times[MAX_EVENTS];
    const char *outcomes_at_finish;
} journal;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void record(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                   int64_t time_ns)
{
    journal *seen = data;
    const size_t count = strlen(seen->letters);

    CHECK(count < MAX_EVENTS);
    CHECK_INT(i == PQB_NO_STATEMENT, event != PQB_TRACE_RESULT);
    CHECK_RANGE(time_ns, count > 0 ? seen->times[count - 1] : 1, now_ns());
    seen->times[count] = time_ns;
    seen->letters[count] = (char)(event == PQB_TRACE_RESULT ? '0' + (int)i : " <= >"[event]);
    if (event == PQB_TRACE_FINISHED)
        seen->outcomes_at_finish = test_outcomes(batch);
}

SCENARIO(trace_sees_a_batch_from_seal_to_finish)
{
    test_session s = open_with_ids(0);
    journal seen = {0};

    test_learn_route(&s);
    CHECK_OK(pqb_on_trace(s.conn, record, &seen));
    add_id(s.batch, 1);
    pqb_add(s.batch, "SELECT pg_sleep(0.05)");
    add_id(s.batch, 2);
    CHECK_STR(seen.letters, "");
    const int64_t start = now_ns();
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(seen.letters, "<=012>");
    CHECK_STR(seen.outcomes_at_finish, "CCC");
    CHECK(seen.times[0] >= start);
    CHECK(seen.times[3] - seen.times[0] >= 50000000);
    CHECK_INT(round_trips(s.conn), 1);

    CHECK_OK(pqb_on_trace(s.conn, NULL, NULL));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(seen.letters, "<=012>");
    test_close(&s);
}

static const char *trace_of(const test_session *s)
{
    journal *seen = test_alloc(sizeof *seen);

    pqb_on_trace(s->conn, record, seen);
    pqb_run(s->conn, s->batch);
    CHECK_STR(seen->outcomes_at_finish, test_outcomes(s->batch));
    return seen->letters;
}

SCENARIO(trace_shows_failures_and_hides_the_librarys_own_statements)
{
    test_session s = open_with_ids(PQB_SERIALIZABLE);

    for (int id = 1; id >= -1; id--)
        add_id(s.batch, id);
    add_id(s.batch, 5);
    CHECK_STR(trace_of(&s), "<=012>");
    test_close(&s);

    s = test_open(PQB_INDEPENDENT);
    test_query(s.pg, "BEGIN");
    for (int id = -1; id <= 1; id++)
        add_id(s.batch, id);
    CHECK_STR(trace_of(&s), "<=012>");
    test_close(&s);
}

SCENARIO(trace_shows_each_merged_statement)
{
    test_session s = open_with_ids(PQB_MERGE);

    char results[65] = "";

    for (int id = 0; id < 64; id++) {
        add_id(s.batch, id);
        results[id] = (char)('0' + id);
    }
    CHECK_STR(trace_of(&s), test_format("<=%s>", results));
    CHECK(pqb_merged(s.batch, 9, NULL));
    test_close(&s);
}

SCENARIO(trace_closes_every_span_that_it_opens)
{
    test_session s = open_with_ids(PQB_CHAINED);
    journal seen = {0};

    add_id(s.batch, -1);
    CHECK_STR(trace_of(&s), "<=0>");
    CHECK_STR(trace_of(&s), "<>");
    test_close(&s);

    s = test_open(0);
    pqb_on_trace(s.conn, record, &seen);
    pqb_add(s.batch, "SELECT 1");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    pqb_batch_clear(s.batch);
    CHECK_OK(pqb_drain(s.conn));
    CHECK(strchr(seen.letters, '>') != NULL);

    seen = (journal){0};
    close_gate();
    pqb_add(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    pqb_detach(s.conn);
    s.conn = NULL;
    CHECK_STR(seen.letters, "<=>");
    test_close(&s);
}

static void read_values(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    const char *bytes = NULL;
    size_t length = 0;
    bool binary = true;

    (void)time_ns;
    if (event != PQB_TRACE_RESULT)
        return;
    CHECK_STR(pqb_sql(batch, i), "SELECT $1::text, $2::int");
    CHECK(pqb_sql(batch, i + 1) == NULL);
    CHECK_OK(pqb_parameter(batch, i, 0, &bytes, &length, &binary));
    CHECK(length == 6 && memcmp(bytes, "secret", 6) == 0 && !binary);
    CHECK_INT(pqb_parameter(batch, i, 1, &bytes, &length, NULL), PQB_E_NULL);
    CHECK_INT(pqb_parameter(batch, i, 2, &bytes, &length, NULL), PQB_E_RANGE);
    CHECK_INT(pqb_affected(batch, i), 1);
    ++*(int *)data;
}

SCENARIO(trace_reads_values_only_when_it_asks)
{
    test_session s = test_open(0);
    int calls = 0;

    pqb_on_trace(s.conn, read_values, &calls);
    pqb_add(s.batch, "SELECT $1::text, $2::int", pqb_text("secret"), pqb_null());
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(calls, 1);
    test_close(&s);
}

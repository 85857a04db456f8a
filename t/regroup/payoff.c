/* With PQB_OPT_MERGE_LEAST at 0: when a new order is worth its questions and its risk. */
#include "support.h"

#define SCHEMA                                                                                     \
    "CREATE TABLE t (k int PRIMARY KEY CHECK (k >= 0), v int DEFAULT 0);"                          \
    "CREATE TABLE u (LIKE t INCLUDING ALL);"

static test_session open_unforced(unsigned flags)
{
    test_session s = test_open(PQB_MERGE | PQB_REGROUP | flags);

    test_warm_up(&s);
    observe(SCHEMA);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 0));
    return s;
}

static void add_pair(pqb_batch *batch, int key)
{
    pqb_add(batch, "INSERT INTO t VALUES ($1)", pqb_int(key));
    pqb_add(batch, "INSERT INTO u VALUES ($1)", pqb_int(key));
}

static void fill_with_pairs(pqb_batch *batch, int pairs)
{
    static int key;

    pqb_batch_clear(batch);
    for (int i = 0; i < pairs; i++)
        add_pair(batch, key++);
}

static const char *why_not(const pqb_batch *batch, size_t i)
{
    const char *why = "";

    return pqb_merged(batch, i, &why) ? "it was merged" : why;
}

SCENARIO(inserts_into_two_tables_in_turn)
{
    test_session s = open_unforced(0);

    fill_with_pairs(s.batch, 600);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 1200);
    CHECK_INT(round_trips(s.conn), 2);

    fill_with_pairs(s.batch, 30);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 1260);
    CHECK_INT(round_trips(s.conn), 3);

    fill_with_pairs(s.batch, 10);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_CONTAINS(why_not(s.batch, 0), "no neighbour");
    CHECK_SEEN("SELECT count(*) FROM t JOIN u USING (k)", "640");
    test_close(&s);
}

SCENARIO(short_runs_of_a_long_stretch_share_a_wait_for_their_answers)
{
    test_session s = open_unforced(0);

    fill_with_pairs(s.batch, 300);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 600);
    CHECK_INT(round_trips(s.conn), 2);
    test_close(&s);
}

SCENARIO(short_batches_must_first_repay_the_questions)
{
    enum { PAIRS = 40 };
    test_session s = open_unforced(0);
    int batches = 0;

    do {
        fill_with_pairs(s.batch, PAIRS);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        if (++batches == 1)
            CHECK_CONTAINS(why_not(s.batch, 0), "not yet sent enough");
    } while (!pqb_merged(s.batch, 0, NULL) && batches < 100);
    CHECK_RANGE(batches * PAIRS, 100, 200);
    CHECK_INT(round_trips(s.conn), batches);
    test_close(&s);
}

SCENARIO(barriers_that_come_often_cost_no_questions)
{
    test_session s = open_unforced(0);

    for (int key = 0; key < 700; key++) {
        add_pair(s.batch, key);
        if (key % 10 == 0)
            pqb_add(s.batch, "SELECT pg_backend_pid()");
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_CONTAINS(why_not(s.batch, 0), "barriers");
    CHECK_INT(round_trips(s.conn), 1);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 3);
    test_close(&s);
}

SCENARIO(mixed_forms_are_not_sorted_apart)
{
    test_session s = open_unforced(0);

    for (int key = 0; key < 1200; key++)
        pqb_add_params(s.batch, "INSERT INTO t VALUES ($1)", 1,
                       &(Oid){key % 2 ? INT4_OID : INT8_OID},
                       &(const char *){test_format("%d", key)}, NULL, NULL, 0);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 1200);
    CHECK_SEEN("SELECT k FROM t ORDER BY ctid LIMIT 3", "0,1,2");
    test_close(&s);
}

/* As a driver sends it: in binary, in the least type that holds it. */
static pqb_value sized(int number)
{
    unsigned char *const bytes = test_alloc(sizeof(int32_t));
    const size_t size = number > INT16_MAX ? sizeof(int32_t) : sizeof(int16_t);

    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(number >> 8 * (size - 1 - i));
    return pqb_binary(size == sizeof(int32_t) ? INT4_OID : 21, bytes, size);
}

/* The inserts draw from one sequence, so their forms could not have been sorted apart. */
SCENARIO(mixed_forms_share_a_run)
{
    enum { TURNS = 600 };
    test_session s = open_unforced(0);

    observe("ALTER TABLE t ADD s serial");
    for (int turn = 0; turn < TURNS; turn++) {
        const int key = turn % 2 * 40000 + turn;
        pqb_add(s.batch, "SELECT s FROM t WHERE k = $1", sized(key));
        pqb_add(s.batch, "INSERT INTO t VALUES ($1, $2) RETURNING s", sized(key),
                turn % 3 == 0 ? pqb_null() : sized(turn));
    }
    pqb_add(s.batch, "SELECT s FROM t WHERE k = $1", pqb_typed(INT4_OID, pqb_text("2")));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    /* The server times some lookups first. */
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 2 * TURNS - 25);
    CHECK_INT(round_trips(s.conn), 3);
    for (size_t turn = 0; turn < TURNS; turn++) {
        CHECK_INT(pqb_affected(s.batch, 2 * turn), 0);
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 2 * turn + 1), 0, 0),
                  test_format("%zu", turn + 1));
    }
    CHECK_INT(pqb_affected(s.batch, 2 * (size_t)TURNS), 1);
    CHECK_SEEN("SELECT count(v), max(k) FROM t", "400|40599");
    test_close(&s);
}

SCENARIO(forms_whose_types_would_show_stay_apart)
{
    test_session s = open_unforced(0);

    for (int key = 0; key < 1200; key++) {
        pqb_add(s.batch, "INSERT INTO t VALUES ($1, $2 << 15)", pqb_int(key),
                sized(key % 2 * 65536 + 1));
        pqb_add(s.batch, "INSERT INTO u VALUES ($1)", pqb_int(key));
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 2400);
    CHECK_SEEN("SELECT DISTINCT k % 2, v FROM t ORDER BY 1", "0|-32768,1|-2147450880");
    test_close(&s);
}

SCENARIO(batches_that_keep_failing_are_seldom_sent_twice)
{
    enum { BATCHES = 40 };
    test_session s = open_unforced(0);

    fill_with_pairs(s.batch, 600);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (int i = 0; i < BATCHES; i++) {
        fill_with_pairs(s.batch, 30);
        pqb_add(s.batch, "INSERT INTO u VALUES ($1)", pqb_int(1000000));
        pqb_expect(s.batch, 2, 2);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_INT(pqb_error_index(s.batch), 60);
    }
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1, 3 + BATCHES / 8);
    test_close(&s);
}

SCENARIO(independent_statements_share_a_round_trip)
{
    test_session s = open_unforced(PQB_INDEPENDENT);

    fill_with_pairs(s.batch, 1000);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 2000);
    CHECK_INT(round_trips(s.conn), 3);
    CHECK_SEEN("SELECT count(DISTINCT x) FROM (SELECT xmin::text FROM t UNION ALL"
               " SELECT xmin::text FROM u) AS made (x)",
               "2");
    test_close(&s);
}

SCENARIO(short_independent_stretches_do_not_each_wait)
{
    test_session s = open_unforced(PQB_INDEPENDENT);

    fill_with_pairs(s.batch, 600);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    pqb_batch_clear(s.batch);
    for (int key = 1000; key < 2200; key++) {
        add_pair(s.batch, key);
        if (key % 30 == 0)
            pqb_add(s.batch, "SELECT pg_backend_pid()");
    }
    const int64_t before = round_trips(s.conn);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_RANGE(round_trips(s.conn) - before, 8, 15);
    CHECK_SEEN("SELECT count(*) FROM t JOIN u USING (k)", "1800");
    test_close(&s);
}

SCENARIO(a_stream_stops_at_the_statement_to_blame)
{
    test_session s = open_unforced(0);
    pqb_stream *const stream = pqb_stream_new(s.conn, PQB_MERGE | PQB_REGROUP);

    CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 1200));
    for (int key = 0; key < 2400; key++)
        add_pair(pqb_stream_next(stream), key == 1300 ? -1 : key);
    CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
    CHECK_CONTAINS(pqb_stream_error_message(stream), "position 2600");
    CHECK_INT(pqb_stream_resume_at(stream, NULL), 2400);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 2400);
    CHECK_SEEN("SELECT count(*), max(k) FROM t FULL JOIN u USING (k)", "1200|1199");
    pqb_stream_free(stream);
    test_close(&s);
}

/* Longer than a stretch may be, with more keys than the sorter has buckets for in the full form. */
SCENARIO(a_long_batch_of_many_kinds)
{
    const int kinds = test_full() ? 40 : 2;
    const int turns = test_full() ? 5000 : 8500;
    test_session s = open_unforced(0);

    observe(test_format("INSERT INTO t SELECT generate_series(0, %d)", turns));
    for (int i = 0; i < turns * kinds; i++)
        pqb_add(s.batch,
                test_format(i % 2 ? "SELECT v, %d FROM t WHERE k = $1"
                                  : "UPDATE t SET v = v + 1 WHERE k = $1 AND %d >= 0",
                            i % kinds % 30),
                pqb_int(i / kinds));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (int i = 1; i < turns * kinds; i += 2) {
        int64_t v = 0;
        CHECK_OK(pqb_get_int(s.batch, (size_t)i, 0, 0, &v));
        CHECK_INT(v, i % kinds / 2 + 1);
    }
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_MERGED), turns, turns * kinds);
    test_close(&s);
}

/* COPY in and out as items of a batch. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#define COPY_IN "COPY t FROM STDIN"
#define COPY_OUT "COPY (" IDS ") TO STDOUT"

static void add_copy(pqb_batch *batch, const char *lines)
{
    CHECK_OK(pqb_add_copy_in(batch, COPY_IN, lines, strlen(lines)));
}

/* Gives the ids from next to last, one a call, and then the ending. */
typedef struct {
    int next, last;
    int64_t ending;
    bool ended;
} id_source;

static int64_t give_ids(void *data, void *buffer, size_t capacity)
{
    id_source *source = data;

    CHECK(!source->ended);
    if (source->next <= source->last)
        return snprintf(buffer, capacity, "%d\n", source->next++);
    source->ended = true;
    return source->ending;
}

typedef struct {
    char text[100];
    int rows;
    int fail_at; /* the row to refuse, from 1; 0: none */
} row_sink;

static int take_row(void *data, const void *bytes, size_t length)
{
    row_sink *sink = data;
    const size_t used = strlen(sink->text);

    if (used + length < sizeof sink->text)
        memcpy(sink->text + used, bytes, length);
    return ++sink->rows == sink->fail_at ? -1 : 0;
}

SCENARIO(copy_shares_one_transaction_with_its_neighbours)
{
    test_session s = open_with_ids(0);
    id_source source = {.next = 4, .last = 5};
    row_sink sink = {0};
    char lines[] = "2\n3\n";

    add_id(s.batch, 1);
    add_copy(s.batch, lines);
    lines[0] = 'x';
    CHECK_OK(pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source));
    CHECK_OK(pqb_add_copy_out(s.batch, COPY_OUT, take_row, &sink));
    add_id(s.batch, 6);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "CCCCC");
    CHECK_STR(sink.text, "1\n2\n3\n4\n5\n");
    CHECK_INT(pqb_affected(s.batch, 1), 2);
    CHECK_INT(pqb_affected(s.batch, 3), 5);
    CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text) FROM t", "6|1");
    CHECK_RANGE(round_trips(s.conn), 2, 10);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(copy_alone_empty_and_run_again)
{
    test_session s = open_with_ids(0);

    add_copy(s.batch, "");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_affected(s.batch, 0), 0);
    pqb_batch_clear(s.batch);
    add_copy(s.batch, "1\n2");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "C");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
    CHECK_SEEN(IDS, "1,2");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(copy_is_all_or_nothing_wherever_the_batch_fails)
{
    static const struct {
        int64_t before;
        const char *sql, *lines;
        int64_t after;
        const char *outcomes, *sqlstate;
    } cases[] = {{-1, COPY_IN, "2\n", 3, "FSS", "23514"},
                 {1, COPY_IN, "2\nx\n", 3, "RFS", "22P02"},
                 {1, "COPY missing FROM STDIN", "2\n", 3, "RFS", "42P01"},
                 {1, COPY_IN " (nonsense", "2\n", 3, "RFS", "42601"},
                 {1, COPY_IN, "2\n", 2, "RRF", "23505"}};
    test_session s = open_with_ids(0);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("case %zu", i);
        pqb_batch_clear(s.batch);
        add_id(s.batch, cases[i].before);
        pqb_add_copy_in(s.batch, cases[i].sql, cases[i].lines, strlen(cases[i].lines));
        add_id(s.batch, cases[i].after);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, cases[i].outcomes);
        CHECK_STR(pqb_error_sqlstate(s.batch), cases[i].sqlstate);
        CHECK(pqb_nothing_kept(s.batch));
        CHECK_SEEN(IDS, "");
        check_reusable(&s);
    }
    test_close(&s);
}

SCENARIO(copy_is_undone_by_a_refused_commit_or_a_missed_count)
{
    test_session s = open_with_deferred_key(0);

    add_copy(s.batch, "1\n1\n");
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_OUTCOMES(s.batch, "R");
    pqb_batch_clear(s.batch);
    add_copy(s.batch, "1\n2\n");
    pqb_expect(s.batch, 3, 3);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "F");
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(copy_refused_early_while_much_is_unsent)
{
    enum { SIZE = 20 << 20 };
    test_session s = open_with_ids(0);
    char *lines = memset(test_alloc(SIZE), '\n', SIZE);

    pqb_add_copy_in(s.batch, COPY_IN, lines, SIZE);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "22P02");
    check_reusable(&s);
    test_close(&s);
}

static void count_notice(void *data, const char *message)
{
    (void)message;
    ++*(int *)data;
}

SCENARIO(copy_in_reads_notices_while_it_writes)
{
    enum { ROWS = 200, ROW_SIZE = 100000 };
    test_session s = test_open(0);
    char *lines = memset(test_alloc((size_t)ROWS * ROW_SIZE), 'x', (size_t)ROWS * ROW_SIZE);
    int notices = 0;

    observe("CREATE TABLE t (body text); CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql "
            "AS $$BEGIN RAISE INFO '%', NEW.body; RETURN NULL; END$$; "
            "CREATE TRIGGER echo BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION echo()");
    test_query(s.pg, "SET log_min_messages = panic");
    for (size_t row = 1; row <= ROWS; row++)
        lines[row * ROW_SIZE - 1] = '\n';
    PQsetNoticeProcessor(s.pg, count_notice, &notices);
    pqb_add_copy_in(s.batch, COPY_IN, lines, (size_t)ROWS * ROW_SIZE);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(notices, ROWS);
    test_close(&s);
}

static void check_callback_failed(const test_session *s)
{
    add_id(s->batch, 9000000);
    CHECK_RUN(s->conn, s->batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s->batch, "RFS");
    CHECK_INT(pqb_error_index(s->batch), 1);
    CHECK(*pqb_statement_error_message(s->batch, 1) != '\0');
    CHECK_SEEN(IDS, "");
    check_reusable(s);
}

SCENARIO(copy_source_that_fails_undoes_the_batch)
{
    static const int64_t endings[] = {-1, INT64_MAX};
    test_session s = open_with_ids(0);

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        id_source source = {.next = 1, .last = 5000, .ending = endings[i]};

        test_context("ending %zu", i);
        pqb_batch_clear(s.batch);
        add_id(s.batch, 0);
        pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source);
        check_callback_failed(&s);
    }
    test_close(&s);
}

SCENARIO(copy_sink_that_fails_undoes_the_batch)
{
    test_session s = open_with_ids(0);
    row_sink sink = {.fail_at = 2};

    pqb_add(s.batch, "INSERT INTO t SELECT generate_series(1, 5000)");
    pqb_add_copy_out(s.batch, COPY_OUT, take_row, &sink);
    check_callback_failed(&s);
    CHECK_INT(sink.rows, 2);
    test_close(&s);
}

SCENARIO(copy_sink_that_fails_keeps_the_rows_it_was_moving)
{
    static const unsigned modes[] = {0, PQB_INDEPENDENT};

    observe("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)");
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = test_open(modes[mode]);
        row_sink sink = {.fail_at = 2};

        pqb_add_copy_out(s.batch, "COPY (DELETE FROM t RETURNING id) TO STDOUT", take_row, &sink);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, "F");
        CHECK_SEEN(IDS, "1,2");
        check_reusable(&s);
        test_close(&s);
    }
}

SCENARIO(copy_out_fails_on_the_server_halfway)
{
    test_session s = open_with_ids(0);
    row_sink sink = {0};

    add_id(s.batch, 1);
    pqb_add_copy_out(s.batch, "COPY (SELECT 1 / (9 - n) FROM generate_series(1, 20) n) TO STDOUT",
                     take_row, &sink);
    check_callback_failed(&s);
    CHECK_STR(pqb_error_sqlstate(s.batch), "22012");
    CHECK_INT(sink.rows, 8);
    test_close(&s);
}

SCENARIO(copy_follows_the_batchs_own_transactions)
{
    test_session s = open_with_ids(0);

    add_copy(s.batch, "1\n");
    pqb_add(s.batch, "COMMIT");
    add_copy(s.batch, "2\n");
    pqb_add(s.batch, "ROLLBACK");
    pqb_add(s.batch, "BEGIN");
    add_copy(s.batch, "3\n");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_outcome_of(s.batch, 0), PQB_COMMITTED);
    CHECK_INT(pqb_outcome_of(s.batch, 2), PQB_ROLLED_BACK);
    CHECK_INT(pqb_outcome_of(s.batch, 5), PQB_UNCOMMITTED);
    CHECK_SEEN(IDS, "1");

    pqb_batch_clear(s.batch);
    add_copy(s.batch, "4\n");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "U");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(IDS, "1,3,4");
    test_close(&s);
}

SCENARIO(copy_has_its_own_fate_when_independent)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_id(s.batch, -1);
    add_copy(s.batch, "1\n2\n");
    add_copy(s.batch, "3\n1\n");
    add_id(s.batch, 4);
    add_copy(s.batch, "5\n");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FCFCC");
    CHECK_SEEN(IDS, "1,2,4,5");

    test_queries(s.pg, "BEGIN; DELETE FROM t");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FUFUU");
    test_queries(s.pg, "INSERT INTO t VALUES (6); COMMIT");
    CHECK_SEEN(IDS, "1,2,4,5,6");
    test_close(&s);
}

SCENARIO(copy_between_other_batches_in_flight)
{
    test_session s = open_with_ids(0);
    pqb_batch *before = new_insert(0, 1);
    pqb_batch *after = new_insert(0, 3);

    add_copy(s.batch, "2\n1\n");
    CHECK_OK(pqb_seal(s.conn, before));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, after, PQB_OK);
    CHECK_OUTCOMES(s.batch, "F");
    CHECK_SEEN(IDS, "1,3");
    pqb_batch_free(before);
    pqb_batch_free(after);
    test_close(&s);
}

SCENARIO(copy_source_is_read_once_although_a_neighbour_fails)
{
    test_session s = open_with_ids(PQB_MERGE);
    id_source source = {.next = 1, .last = 10};

    pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source);
    for (int id = 30; id >= 10; id--)
        add_id(s.batch, id);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 21);
    CHECK_SEEN(IDS, "");

    source = (id_source){.next = 1, .last = 10};
    pqb_batch_clear(s.batch);
    pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source);
    pqb_add(s.batch, "DO $$BEGIN RAISE serialization_failure; END$$");
    int tries = 0;
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, 3, 0, &tries), PQB_E_STATEMENT);
    CHECK_INT(tries, 1);
    test_close(&s);
}

SCENARIO(copy_freed_halfway_is_rolled_back)
{
    test_session s = open_with_ids(0);
    id_source source = {.next = 1, .last = INT32_MAX - 1};

    pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (source.next == 1)
        turn(s.conn, -1);
    pqb_batch_clear(s.batch);
    source.ended = true;
    CHECK_OK(pqb_drain(s.conn));
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(copy_meets_its_deadline_in_both_directions)
{
    test_session s = open_with_ids(0);
    id_source source = {.next = 1, .last = INT32_MAX - 1};
    row_sink sink = {0};

    pqb_batch_set_deadline(s.batch, 50);
    pqb_add_copy_source(s.batch, COPY_IN, give_ids, &source);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    check_reusable(&s);
    pqb_batch_clear(s.batch);
    add_id(s.batch, 0);
    pqb_add_copy_out(s.batch, "COPY (SELECT generate_series(1, 2e9::int)) TO STDOUT", take_row,
                     &sink);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

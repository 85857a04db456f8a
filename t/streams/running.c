/* Streams: cutting, transactions, push-back and reports. */
#include "fixture.h"

#include <string.h>

#define TRANSACTIONS "SELECT count(*), count(DISTINCT xmin::text) FROM t"

SCENARIO(stream_commits_batch_by_batch)
{
    fixture *f = start_stream(open_with_ids(0), 0, 100);

    CHECK_INT(feed(f, 2050, -1, 0), 2050);
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_INT(strspn(f->outcomes, "C"), 2050);
    CHECK_SEEN(TRANSACTIONS, "2050|21");
    CHECK_STR(pqb_stream_error_message(f->stream), "");
    check_resumes_at(f, 2050);
    CHECK(pqb_stream_next(f->stream) == NULL);
    CHECK_OK(pqb_stream_finish(f->stream));
    check_reusable(&f->s);
    end_stream(f);
}

SCENARIO(stream_with_no_statements)
{
    for (unsigned flags = 0; flags <= PQB_ONE_TRANSACTION; flags += PQB_ONE_TRANSACTION) {
        fixture *f = start_stream(test_open(0), flags, 10);

        CHECK(pqb_stream_next(f->stream) != NULL);
        CHECK_OK(pqb_stream_flush(f->stream));
        CHECK_OK(pqb_stream_finish(f->stream));
        check_resumes_at(f, 0);
        end_stream(f);
    }
}

SCENARIO(stream_seals_by_bytes_and_keeps_groups_together)
{
    fixture *f = start_stream(test_open(0), 0, 1000);
    const char *text = text_of_size(1000);

    CHECK_OK(pqb_stream_set_option(f->stream, PQB_STREAM_BYTES, 10000));
    for (int group = 0; group < 40; group++) {
        pqb_batch *batch = pqb_stream_next(f->stream);

        for (int i = 0; i < 3; i++)
            CHECK_OK(pqb_add(batch, "SELECT length($1)", pqb_lend(pqb_text(text))));
    }
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_INT(f->reported, 120);
    CHECK_INT(f->largest_batch, 12);
    end_stream(f);
}

SCENARIO(stream_in_one_transaction_commits_at_the_end)
{
    fixture *f = start_stream(open_with_ids(0), PQB_ONE_TRANSACTION | PQB_SERIALIZABLE, 10);

    feed(f, 500, -1, 0);
    pqb_batch *batch = pqb_stream_next(f->stream);
    pqb_add(batch, "SELECT WHERE current_setting('transaction_isolation') = 'serializable'");
    pqb_expect(batch, 1, 1);
    CHECK(f->reported > 0);
    CHECK_SEEN(ROW_COUNT, "0");
    check_resumes_at(f, 0);
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_INT(strspn(f->outcomes, "U"), 501);
    check_resumes_at(f, 501);
    CHECK_SEEN(TRANSACTIONS, "500|1");
    end_stream(f);
}

SCENARIO(stream_of_independent_statements_goes_on)
{
    static const unsigned modes[] = {0, PQB_MERGE, PQB_ONE_TRANSACTION,
                                     PQB_ONE_TRANSACTION | PQB_MERGE};

    observe("CREATE TABLE t (id int PRIMARY KEY)");
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        fixture *f = start_stream(test_open(0), PQB_INDEPENDENT | modes[mode], 200);
        const char *good = modes[mode] & PQB_ONE_TRANSACTION ? "U" : "C";

        test_context("flags %u", modes[mode]);
        observe("DELETE FROM t");
        /* The later copy must be the one that fails, although its batch is sealed early. */
        for (int id = 0; id < 2000; id++)
            add_id(pqb_stream_next(f->stream), id == 150 ? 0 : id == 450 ? 160 : id);
        CHECK_INT(pqb_stream_finish(f->stream), PQB_E_STATEMENT);
        CHECK(f->outcomes[150] == 'F' && f->outcomes[450] == 'F');
        CHECK_INT(strspn(f->outcomes, good), 150);
        CHECK_INT(strspn(f->outcomes + 151, good), 299);
        CHECK_INT(strspn(f->outcomes + 451, good), 1549);
        CHECK_CONTAINS(pqb_stream_error_message(f->stream), "150");
        check_resumes_at(f, 2000);
        CHECK_SEEN(ROW_COUNT, "1998");
        CHECK_INT(pqb_counter(f->s.conn, PQB_COUNT_MERGED) > 1000, (modes[mode] & PQB_MERGE) != 0);
        end_stream(f);
    }
}

SCENARIO(stream_joins_the_callers_transaction)
{
    const test_session s = open_with_ids(0);

    test_query(s.pg, "BEGIN");
    fixture *f = start_stream(s, 0, 10);
    feed(f, 95, -1, 0);
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_INT(strspn(f->outcomes, "U"), 95);
    check_resumes_at(f, 95);
    CHECK_SEEN(ROW_COUNT, "0");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(ROW_COUNT, "95");
    end_stream(f);
}

SCENARIO(stream_pushes_back_when_the_server_is_behind)
{
    fixture *f = start_stream(open_with_ids(0), 0, 10);

    CHECK_OK(pqb_stream_set_option(f->stream, PQB_STREAM_DEPTH, 3));
    const int taken = fill_behind_the_gate(f);
    CHECK_RANGE(taken + 1, 30, 40);
    CHECK_INT(pqb_in_flight(f->s.conn), 3);
    CHECK(!pqb_stream_ready(f->stream));
    CHECK_INT(pqb_timeout_ms(f->s.conn), -1);
    open_gate();
    while (!pqb_stream_ready(f->stream))
        turn(f->s.conn, -1);
    CHECK(f->reported >= 10);
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_SEEN(ROW_COUNT, test_format("%d", taken));
    end_stream(f);
}

/* With the client asleep, only batches that were already on the wire can be committed. */
SCENARIO(stream_keeps_the_link_full)
{
    static const unsigned modes[] = {0, PQB_INDEPENDENT};

    observe("CREATE TABLE t (id int)");
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = test_open(0);
        test_learn_route(&s);
        fixture *f = start_stream(s, modes[mode], 10);

        test_context("flags %u", modes[mode]);
        observe("DELETE FROM t");
        fill_behind_the_gate(f);
        open_gate();
        AWAIT_SEEN("SELECT count(*) >= 59 FROM t", "t");
        end_stream(f);
    }
}

SCENARIO(stream_flush_sends_a_part_filled_batch)
{
    fixture *f = start_stream(open_with_ids(0), 0, 1000);

    feed(f, 3, -1, 0);
    CHECK_INT(pqb_counter(f->s.conn, PQB_COUNT_FLUSHES), 0);
    CHECK_OK(pqb_stream_flush(f->stream));
    AWAIT_SEEN(IDS, "0,1,2");
    while (pqb_stream_ready(f->stream) && f->reported < 3)
        turn(f->s.conn, -1);
    CHECK(pqb_next_done(f->s.conn) == NULL);
    CHECK_INT(pqb_timeout_ms(f->s.conn), -1);
    check_resumes_at(f, 3);
    end_stream(f);
}

SCENARIO(stream_carries_expectations_and_copy)
{
    fixture *f = start_stream(open_with_ids(0), 0, 2);

    feed(f, 3, -1, 0);
    pqb_add_copy_in(pqb_stream_next(f->stream), "COPY t FROM STDIN", "3\n4\n", 4);
    add_id(pqb_stream_next(f->stream), 5);
    pqb_batch *batch = pqb_stream_next(f->stream);
    pqb_add(batch, "DELETE FROM t");
    pqb_expect(batch, 1, 1);
    pqb_add(pqb_stream_next(f->stream), INSERT_ID, pqb_int(6));
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_STATEMENT);
    CHECK(strncmp(f->outcomes, "CCCCRF", 6) == 0);
    check_resumes_at(f, 4);
    CHECK_SEEN(IDS, "0,1,2,3,4");
    end_stream(f);
}

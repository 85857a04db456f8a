/* Streams that stop early, and where to resume them. */
#include "fixture.h"

#include <string.h>

SCENARIO(stream_stops_at_a_failure_and_says_where_to_resume)
{
    observe("CREATE TABLE t (id int PRIMARY KEY CHECK (id >= 0))");
    for (unsigned merge = 0; merge <= PQB_MERGE; merge += PQB_MERGE) {
        fixture *f = start_stream(test_open(0), merge, 10);

        test_context("merge flag %u", merge);
        observe("DELETE FROM t");
        const int taken = feed(f, 10000, 25, -1);
        CHECK_RANGE(taken, 26, 200);
        CHECK_INT(pqb_stream_finish(f->stream), PQB_E_STATEMENT);
        CHECK_INT(f->reported, taken);
        CHECK(strncmp(f->outcomes, "CCCCCCCCCCCCCCCCCCCCRRRRRF", 26) == 0);
        CHECK_INT(strspn(f->outcomes + 26, "S"), taken - 26);
        CHECK_CONTAINS(pqb_stream_error_message(f->stream), "25");
        CHECK_CONTAINS(pqb_stream_error_message(f->stream), "t_id_check");
        check_resumes_at(f, 20);
        CHECK_SEEN("SELECT count(*), max(id) FROM t", "20|19");
        end_stream(f);
    }
}

SCENARIO(autocommit_keeps_all_before_a_failure_and_runs_nothing_after_it)
{
    enum { BAD_AT = 257 };

    observe("CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (id >= 0))");
    for (int n = 0; n < 4; n++) {
        const unsigned merge = n < 2 ? 0 : PQB_MERGE;
        fixture *f = start_stream(test_open(0), PQB_AUTOCOMMIT | merge, 100);

        test_context("merge flag %u, failing at the %s", merge, n % 2 ? "commit" : "statement");
        observe("DELETE FROM t");
        const int taken = feed(f, 1000, BAD_AT, n % 2 ? 0 : -1);
        CHECK_INT(pqb_stream_finish(f->stream), PQB_E_STATEMENT);
        CHECK_INT(strspn(f->outcomes, "C"), BAD_AT);
        CHECK_INT(f->outcomes[BAD_AT], 'F');
        CHECK_INT(strspn(f->outcomes + BAD_AT + 1, "S"), taken - BAD_AT - 1);
        check_resumes_at(f, BAD_AT);
        CHECK_SEEN("SELECT count(*), max(id) FROM t", "257|256");
        if (!merge)
            CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t", "257");
        end_stream(f);
    }
}

SCENARIO(autocommit_shares_a_commit_only_where_nothing_can_tell)
{
    static const char *const cases[][2] = {{"", "3"}, {", UNIQUE (at)", "300"}};

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        observe(test_format("DROP TABLE IF EXISTS t;"
                            "CREATE TABLE t (id int, at timestamptz DEFAULT now()%s)",
                            cases[n][0]));
        fixture *f = start_stream(test_open(0), PQB_AUTOCOMMIT | PQB_MERGE, 100);
        feed(f, 300, -1, 0);
        CHECK_OK(pqb_stream_finish(f->stream));
        CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t", cases[n][1]);
        end_stream(f);
    }
}

SCENARIO(autocommit_learns_once_behind_a_definition)
{
    enum { COUNT = 60 };
    fixture *f = start_stream(test_open(0), PQB_AUTOCOMMIT | PQB_MERGE, 1000);

    CHECK_OK(pqb_set_option(f->s.conn, PQB_OPT_MERGE_LEAST, 2));
    CHECK_OK(pqb_set_option(f->s.conn, PQB_OPT_MERGE_CHUNK, 2));
    pqb_add(pqb_stream_next(f->stream), "CREATE TABLE t (id int)");
    for (int id = 0; id < COUNT; id++)
        add_id(pqb_stream_next(f->stream), id);
    CHECK_OK(pqb_stream_finish(f->stream));
    CHECK_INT(pqb_counter(f->s.conn, PQB_COUNT_MERGED), COUNT);
    CHECK_RANGE(round_trips(f->s.conn), 1, 6);
    end_stream(f);
}

SCENARIO(autocommit_refuses_what_spans_statements)
{
    fixture *f = start_stream(open_with_ids(0), PQB_AUTOCOMMIT, 100);
    pqb_stream *const both = pqb_stream_new(f->s.conn, PQB_AUTOCOMMIT | PQB_INDEPENDENT);

    CHECK_CONTAINS(pqb_stream_error_message(both), "PQB_AUTOCOMMIT excludes");
    pqb_stream_free(both);
    pqb_batch *const batch = pqb_stream_next(f->stream);
    add_id(batch, 1);
    pqb_expect(batch, 1, 1);
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_USAGE);
    CHECK_SEEN(ROW_COUNT, "0");
    end_stream(f);
}

SCENARIO(stream_stops_at_a_refused_commit)
{
    fixture *f = start_stream(open_with_deferred_key(0), 0, 10);

    feed(f, 1000, 25, 0);
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_COMMIT);
    check_resumes_at(f, 20);
    CHECK_SEEN(ROW_COUNT, "20");
    end_stream(f);
}

SCENARIO(stream_stops_at_a_failed_add_and_loses_nothing_silently)
{
    fixture *f = start_stream(open_with_ids(0), 0, 10);

    feed(f, 25, -1, 0);
    CHECK_INT(pqb_add(pqb_stream_next(f->stream), INSERT_ID, pqb_text(NULL)), PQB_E_USAGE);
    CHECK(pqb_add(pqb_stream_next(f->stream), INSERT_ID, pqb_int(99)) != PQB_OK);
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_USAGE);
    CHECK_INT(f->reported, 25);
    check_resumes_at(f, 20);
    CHECK_SEEN(ROW_COUNT, "20");
    end_stream(f);
}

SCENARIO(stream_in_one_transaction_keeps_nothing_after_a_failure)
{
    static const struct {
        unsigned flags;
        int bad_id, status;
    } cases[] = {{0, -1, PQB_E_STATEMENT},
                 {PQB_MERGE, -1, PQB_E_STATEMENT},
                 {0, 0, PQB_E_COMMIT},
                 {PQB_INDEPENDENT, 0, PQB_E_COMMIT}};

    observe("CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (id >= 0))");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture *f = start_stream(test_open(0), PQB_ONE_TRANSACTION | cases[i].flags, 10);

        test_context("case %zu", i);
        feed(f, 300, 55, cases[i].bad_id);
        CHECK_INT(pqb_stream_finish(f->stream), cases[i].status);
        CHECK_CONTAINS(pqb_stream_error_message(f->stream), "violates");
        CHECK(cases[i].status == PQB_E_COMMIT || f->outcomes[55] == 'F');
        CHECK(strchr(f->outcomes, 'C') == NULL);
        check_resumes_at(f, 0);
        CHECK_SEEN(ROW_COUNT, "0");
        end_stream(f);
    }
}

SCENARIO(stream_freed_unfinished_rolls_back_its_transaction)
{
    fixture *f = start_stream(open_with_ids(0), PQB_ONE_TRANSACTION, 10);

    fill_behind_the_gate(f);
    pqb_stream_free(f->stream);
    f->stream = NULL;
    open_gate();
    add_id(f->s.batch, 5000);
    CHECK_RUN(f->s.conn, f->s.batch, PQB_OK);
    CHECK_OUTCOMES(f->s.batch, "C");
    CHECK_INT(f->reported, 0);
    CHECK_SEEN(IDS, "5000");
    end_stream(f);
}

SCENARIO(stream_freed_unfinished_drops_what_was_not_sealed)
{
    fixture *f = start_stream(open_with_ids(0), 0, 10);

    feed(f, 15, -1, 0);
    AWAIT_SEEN(ROW_COUNT, "10");
    end_stream(f);
    CHECK_SEEN(ROW_COUNT, "10");
}

/* Position 0 is the gate, so that id n is at position n + 1. */
static void check_resume_agrees_with_the_table(const fixture *f)
{
    uint64_t unknown = 0;
    const uint64_t resume = pqb_stream_resume_at(f->stream, &unknown);

    CHECK_INT(resume, 0);
    CHECK_SEEN(test_format("SELECT count(*) FROM t WHERE id + 1 >= %lu",
                           (unsigned long)(resume + unknown)),
               "0");
}

SCENARIO(stream_stops_at_a_cancel_or_a_deadline)
{
    observe("CREATE TABLE t (id int)");
    for (int by_deadline = 0; by_deadline <= 1; by_deadline++) {
        fixture *f = start_stream(test_open(0), 0, 10);

        test_context("by deadline: %d", by_deadline);
        CHECK_OK(pqb_stream_set_option(f->stream, PQB_STREAM_DEADLINE_MS, by_deadline ? 100 : 0));
        close_gate();
        pqb_add(pqb_stream_next(f->stream), WAIT_AT_GATE);
        feed(f, 50, -1, 0);
        if (!by_deadline)
            pqb_cancel(f->s.conn);
        CHECK_INT(pqb_stream_finish(f->stream), by_deadline ? PQB_E_DEADLINE : PQB_E_CANCELLED);
        check_resumes_at(f, 0);
        CHECK_SEEN(IDS, "");
        open_gate();
        end_stream(f);
    }
}

/* The statement was sound, so whoever resumes must send it again. */
SCENARIO(stream_does_not_resume_past_a_cancelled_statement)
{
    fixture *f = start_stream(open_with_ids(0), PQB_INDEPENDENT, 10);

    close_gate();
    feed(f, 3, -1, 0);
    pqb_add(pqb_stream_next(f->stream), WAIT_AT_GATE);
    pqb_stream_flush(f->stream);
    run_until_blocked(&f->s);
    pqb_cancel(f->s.conn);
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_CANCELLED);
    check_resumes_at(f, 3);
    end_stream(f);
}

SCENARIO(stream_bounds_what_is_unknown_after_a_lost_connection)
{
    static const unsigned modes[] = {0, PQB_INDEPENDENT, PQB_ONE_TRANSACTION};

    observe("CREATE TABLE t (id int)");
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        fixture *f = start_stream(test_open(0), modes[mode], 10);
        const int taken = fill_behind_the_gate(f);

        test_context("flags %u", modes[mode]);
        observe(test_format("SELECT pg_terminate_backend(%d, 20000)", PQbackendPID(f->s.pg)));
        open_gate();
        CHECK_INT(pqb_stream_finish(f->stream), PQB_E_CONNECTION);
        CHECK_INT(f->reported, taken + 1);
        check_resume_agrees_with_the_table(f);
        PQreset(f->s.pg);
        end_stream(f);
    }
}

SCENARIO(stream_outlives_its_connection)
{
    test_session s = open_with_ids(0);
    uint64_t unknown = 0;

    test_learn_route(&s);
    fixture *f = start_stream(s, 0, 10);
    fill_behind_the_gate(f);
    test_close(&f->s);
    open_gate();
    CHECK(pqb_stream_next(f->stream) == NULL);
    CHECK_INT(pqb_stream_finish(f->stream), PQB_E_CONNECTION);
    check_resume_agrees_with_the_table(f);
    pqb_stream_resume_at(f->stream, &unknown);
    CHECK(unknown >= 10);
    pqb_stream_free(f->stream);
}

/* Groups, in batches and in streams. */
#include "support.h"

#define INSERT_OTHER "INSERT INTO other VALUES ($1)"

static test_session open_with_two_tables(unsigned flags)
{
    observe("SET client_min_messages = warning; DROP TABLE IF EXISTS t, other");
    test_session s = open_with_ids(flags);
    observe("CREATE TABLE other (LIKE t INCLUDING ALL)");
    test_learn_route(&s);
    return s;
}

/* Its number is its first id. The statement for the id that is bad fails. */
static void add_group(pqb_batch *batch, int first, int count, int bad, bool mixed)
{
    CHECK_OK(pqb_group_begin(batch, (uint64_t)first));
    for (int id = first; id < first + count; id++)
        pqb_add(batch, mixed && id % 2 ? INSERT_OTHER : INSERT_ID, pqb_int(id == bad ? -1 : id));
    CHECK_OK(pqb_group_end(batch));
}

SCENARIO(independent_group_has_one_fate_and_a_number)
{
    test_session s = open_with_two_tables(PQB_INDEPENDENT);
    uint64_t number = 0;
    size_t first = 0;
    size_t count = 0;

    add_group(s.batch, 10, 2, 0, false);
    add_group(s.batch, 20, 3, 21, false);
    add_group(s.batch, 25, 0, 0, false);
    add_id(s.batch, 30);
    add_group(s.batch, 40, 1, 0, false);
    CHECK_INT(pqb_group_outcome(s.batch, 0), PQB_PENDING);
    for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
        if (in_transaction)
            test_queries(s.pg, "BEGIN; DELETE FROM t");
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, in_transaction ? "UURFSUU" : "CCRFSCC");
        CHECK_INT(pqb_group_outcome(s.batch, 1), in_transaction ? PQB_UNCOMMITTED : PQB_COMMITTED);
        CHECK_INT(pqb_group_outcome(s.batch, 4), PQB_FAILED);
        CHECK_INT(pqb_group_error_index(s.batch, 2), 3);
        CHECK(pqb_group_error_index(s.batch, 5) == PQB_NO_STATEMENT);
    }
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(IDS, "10,11,30,40");
    CHECK(pqb_group_of(s.batch, 4, &number, &first, &count));
    CHECK(number == 20 && first == 2 && count == 3);
    CHECK(!pqb_group_of(s.batch, 5, NULL, NULL, NULL) && !pqb_group_of(NULL, 0, NULL, NULL, NULL));
    test_close(&s);
}

SCENARIO(independent_group_fails_once_for_a_miss)
{
    static const unsigned modes[] = {0, PQB_NO_PREPARE};

    for (size_t n = 0; n < COUNT_OF(modes); n++) {
        test_session s = open_with_two_tables(PQB_INDEPENDENT | modes[n]);

        for (int group = 0; group < 3; group++) {
            pqb_group_begin(s.batch, 0);
            for (int member = 0; member < 2; member++) {
                add_id(s.batch, 10 * group + member);
                pqb_expect(s.batch, group == 1 ? 2 : 1, 2);
            }
            add_id(s.batch, group == 1 ? -1 : 10 * group + 2);
            pqb_group_end(s.batch);
        }
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, "CCCFRRCCC");
        CHECK_SEEN(IDS, "0,1,2,20,21,22");
        test_close(&s);
    }
}

SCENARIO(independent_group_fails_at_its_commit)
{
    test_session s = open_with_deferred_key(PQB_INDEPENDENT);

    add_group(s.batch, 1, 2, 0, false);
    add_group(s.batch, 2, 2, 0, false);
    add_group(s.batch, 5, 2, 0, false);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CCFRCC");
    CHECK_SEEN(IDS, "1,2,5,6");
    test_close(&s);
}

static void check_merging(unsigned flags, int size, bool mixed)
{
    enum { STATEMENTS = 600, BAD = 310 };
    test_session s = open_with_two_tables(PQB_INDEPENDENT | PQB_MERGE | flags);

    test_context("groups of %d", size);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_CHUNK, 100));
    for (int first = 0; first < STATEMENTS; first += size)
        add_group(s.batch, first, size, BAD, mixed);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    for (int i = 0; i < STATEMENTS; i++)
        CHECK_INT(pqb_outcome_of(s.batch, (size_t)i), i / size != BAD / size ? PQB_COMMITTED
                                                      : i < BAD              ? PQB_ROLLED_BACK
                                                      : i == BAD             ? PQB_FAILED
                                                                             : PQB_SKIPPED);
    CHECK(pqb_merged(s.batch, 0, NULL));
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_MERGED), STATEMENTS / 2, STATEMENTS - size);
    CHECK_SEEN("SELECT count(*) FROM (TABLE t UNION TABLE other) a",
               test_format("%d", STATEMENTS - size));
    CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t WHERE id < 90", "1");
    test_close(&s);
}

SCENARIO(groups_merge_with_each_other_and_within)
{
    check_merging(0, 3, false);
    check_merging(0, 150, false);
    check_merging(PQB_REGROUP, 4, true);
}

SCENARIO(a_run_within_a_group_merges)
{
    test_session s = open_with_two_tables(PQB_INDEPENDENT | PQB_MERGE);

    for (int group = 0; group < 3; group++) {
        pqb_group_begin(s.batch, 0);
        pqb_add(s.batch, INSERT_OTHER, pqb_int(group == 0 ? -1 : group));
        for (int id = 0; id < 20; id++)
            add_id(s.batch, group == 1 && id == 19 ? -1 : 100 * group + id);
        pqb_group_end(s.batch);
    }
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(
        s.batch, test_format("F%s%sF%s", repeated('S', 20), repeated('R', 20), repeated('C', 21)));
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 20);
    CHECK_SEEN("SELECT min(id), count(*) FROM (TABLE t UNION TABLE other) a", "2|21");
    test_close(&s);
}

SCENARIO(groups_must_be_well_formed)
{
    test_session s = open_with_two_tables(PQB_INDEPENDENT);

    CHECK_INT(pqb_group_end(s.batch), PQB_E_USAGE);
    check_refused(&s, s.batch);
    pqb_batch_clear(s.batch);
    CHECK_OK(pqb_group_begin(s.batch, 1));
    add_id(s.batch, 1);
    check_refused(&s, s.batch);
    CHECK_CONTAINS(pqb_error_message(s.batch), "pqb_group_end");
    CHECK_INT(pqb_group_begin(s.batch, 2), PQB_E_USAGE);
    CHECK_CONTAINS(pqb_error_message(s.batch), "nest");
    CHECK_INT(pqb_group_begin(NULL, 0), PQB_E_MEMORY);
    CHECK_INT(pqb_group_end(NULL), PQB_E_MEMORY);
    test_close(&s);
}

static void list_failed(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    const char **const list = data;
    uint64_t number = 0;

    CHECK(pqb_group_of(batch, i, &number, NULL, NULL));
    CHECK_INT(number, 1000 + position / 5);
    if (pqb_group_error_index(batch, i) == i)
        *list = test_format("%s%d", *list, (int)number);
}

/* Ten groups of five, of which the fourth fails; and the start of one more. */
SCENARIO(stream_keeps_groups_whole_and_resumes_after_one)
{
    static const struct {
        unsigned flags;
        bool left_open;
        int resume_at;
        int rows;
    } cases[] = {{PQB_INDEPENDENT, false, 50, 45},
                 {PQB_INDEPENDENT, true, 50, 45},
                 {PQB_INDEPENDENT | PQB_ONE_TRANSACTION, false, 50, 45},
                 {0, false, 10, 10},
                 {PQB_ONE_TRANSACTION, false, 0, 0}};

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        test_session s = open_with_two_tables(0);
        pqb_stream *const stream = pqb_stream_new(s.conn, cases[n].flags);
        const char *failed = "";
        uint64_t after = 0;

        test_context("case %zu", n);
        pqb_stream_on_report(stream, list_failed, (void *)&failed);
        pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 7);
        for (int id = 0; id < 50; id++) {
            if (id % 5 == 0)
                pqb_group_begin(pqb_stream_next(stream), 1000 + (uint64_t)id / 5);
            pqb_add(pqb_stream_next(stream), INSERT_ID, pqb_int(id == 17 ? -1 : id));
            pqb_stream_flush(stream);
            if (id % 5 == 4)
                pqb_group_end(pqb_stream_next(stream));
        }
        if (cases[n].left_open) {
            pqb_group_begin(pqb_stream_next(stream), 0);
            add_id(pqb_stream_next(stream), 50);
            while (pqb_in_flight(s.conn) > 0)
                pqb_stream_ready(stream);
            pqb_stream_ready(stream);
            pqb_stream_on_report(stream, NULL, NULL);
        }
        CHECK_INT(pqb_stream_finish(stream), cases[n].left_open ? PQB_E_USAGE : PQB_E_STATEMENT);
        CHECK_STR(failed, "1003");
        CHECK_INT(pqb_stream_resume_at(stream, NULL), cases[n].resume_at);
        CHECK_INT(pqb_stream_resume_after(stream, &after), cases[n].resume_at > 0);
        CHECK_INT(after, cases[n].resume_at > 0 ? 999 + cases[n].resume_at / 5 : 0);
        CHECK_SEEN(ROW_COUNT, test_format("%d", cases[n].rows));
        pqb_stream_free(stream);
        test_close(&s);
    }
}

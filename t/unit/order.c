/* Batches that are sent in another order than that of adding, or whose statements share fates. */
#include "batch/batch.h"
#include "support.h"

static const size_t backwards[] = {3, 2, 1, 0};

static void add_ids(pqb_batch *batch, int a, int b, int c, int d)
{
    const int ids[] = {a, b, c, d};

    pqb_batch_clear(batch);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        add_id(batch, ids[i]);
}

SCENARIO(results_go_to_their_index)
{
    test_session s = test_open(0);

    observe("CREATE SEQUENCE turn");
    for (int i = 0; i < 4; i++)
        CHECK_OK(pqb_add(s.batch, "SELECT $1::int * 10 + nextval('turn')", pqb_int(i)));
    s.batch->order.indexes = backwards;
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < 4; i++)
        CHECK_STR(first_value(s.batch, i), test_format("%zu", i * 10 + 4 - i));
    test_close(&s);
}

SCENARIO(an_error_names_its_index)
{
    test_session s = open_with_ids(0);

    add_ids(s.batch, 1, 2, -3, 4);
    s.batch->order.indexes = backwards;
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "SSFR");
    CHECK_INT(pqb_error_index(s.batch), 2);
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(a_missed_count_names_its_index)
{
    test_session s = open_with_ids(0);

    FILL(s.batch, "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)", "DELETE FROM t");
    CHECK_OK(pqb_expect(s.batch, 1, 1));
    add_id(s.batch, 0);
    s.batch->order.indexes = (const size_t[]){2, 3, 0, 1};
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 2);
    CHECK_SEEN(IDS, "");
    test_close(&s);
}

/* Odd statements insert and even ones look up, so only the order makes two runs of them. */
SCENARIO(a_run_is_made_of_neighbouring_positions)
{
    enum { COUNT = 2000 };
    size_t *const indexes = test_alloc(COUNT * sizeof *indexes);
    test_session s = open_with_ids(PQB_MERGE);

    for (size_t i = 0; i < COUNT; i++) {
        CHECK_OK(pqb_add(s.batch, i % 2 ? INSERT_ID : "SELECT id FROM t WHERE id = $1",
                         pqb_int((int64_t)i / 2)));
        indexes[i / 2 + (i % 2 ? 0 : COUNT / 2)] = i;
    }
    s.batch->order.indexes = indexes;
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK(pqb_merged(s.batch, COUNT - 1, NULL));
    for (size_t i = 0; i < COUNT; i += 2)
        CHECK_STR(first_value(s.batch, i), test_format("%zu", i / 2));
    test_close(&s);
}

static void check_shared_fates(bool in_transaction)
{
    static const bool pairs[] = {false, true, false, true};
    static const struct {
        int ids[4];
        const size_t *indexes;
        const char *outcomes; /* K is kept */
        const char *kept;
    } cases[] = {{{1, -2, 3, 4}, NULL, "RFKK", "3,4"},
                 {{-1, 2, 3, 4}, NULL, "FSKK", "3,4"},
                 {{1, 2, 3, -4}, NULL, "KKRF", "1,2"},
                 {{1, 2, -3, 4}, backwards, "KKFR", "1,2"},
                 {{1, 2, 3, 4}, backwards, "KKKK", "1,2,3,4"}};
    test_session s = open_with_ids(PQB_INDEPENDENT);

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        const int *const ids = cases[n].ids;
        char *const outcomes = test_format("%s", cases[n].outcomes);

        test_context("%s", cases[n].outcomes);
        for (char *letter = outcomes; *letter; letter++)
            if (*letter == 'K')
                *letter = in_transaction ? 'U' : 'C';
        test_queries(s.pg, in_transaction ? "TRUNCATE t; BEGIN" : "TRUNCATE t");
        add_ids(s.batch, ids[0], ids[1], ids[2], ids[3]);
        s.batch->order = (pqbi_order){.indexes = cases[n].indexes, .joins_previous = pairs};
        pqb_run(s.conn, s.batch);
        CHECK_OUTCOMES(s.batch, outcomes);
        if (in_transaction)
            test_query(s.pg, "COMMIT");
        CHECK_SEEN(IDS, cases[n].kept);
    }
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(statements_share_a_transaction)
{
    check_shared_fates(false);
}

SCENARIO(statements_share_a_savepoint)
{
    check_shared_fates(true);
}

#define INSERT_OTHER "INSERT INTO other VALUES ($1)"

static test_session open_for_regrouping(unsigned flags)
{
    const test_session s = open_with_ids(PQB_MERGE | PQB_REGROUP | flags);

    observe("CREATE TABLE other (LIKE t INCLUDING ALL)");
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 2));
    return s;
}

SCENARIO(a_reference_keeps_a_statement_behind_its_source)
{
    static const size_t expected[] = {0, 2, 1, 3, 5, 7, 4, 6};
    test_session s = open_for_regrouping(0);

    for (int i = 0; i < 8; i++)
        CHECK_OK(pqb_add(s.batch, i % 2 ? INSERT_OTHER " RETURNING id + 10" : INSERT_ID,
                         i == 4 ? pqb_ref(1, 0) : pqb_int(i)));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t at = 0; at < COUNT_OF(expected); at++)
        CHECK_INT(pqbi_index_at(&s.batch->order, at), expected[at]);
    test_close(&s);
}

/* A stretch of nine would end within a pair. */
SCENARIO(shared_fates_stay_whole_in_a_new_order)
{
    enum { COUNT = 16 };
    test_session s = open_for_regrouping(PQB_INDEPENDENT);
    bool pairs[COUNT];

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_CHUNK, 9));
    for (int i = 0; i < COUNT; i++) {
        CHECK_OK(pqb_add(s.batch, i % 2 ? INSERT_OTHER : INSERT_ID, pqb_int(i == 9 ? -1 : i)));
        pairs[i] = i % 2;
    }
    s.batch->order.joins_previous = pairs;
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CCCCCCCCRFCCCCCC");
    CHECK(pqb_merged(s.batch, 0, NULL) && pqb_merged(s.batch, 7, NULL));
    CHECK_SEEN(IDS, "0,2,4,6,10,12,14");
    test_close(&s);
}

/* What references cost: round trips, and what they leave in the session. */
#include "ways.h"

#define LINES_FIT_ORDERS                                                                           \
    "SELECT count(*), count(*) FILTER (WHERE lines = customer % 4 + 1) FROM "                      \
    "(SELECT customer, count(*) AS lines FROM orders JOIN line ON of = id GROUP BY id) o"

/* All such questions but the first are prepared. */
#define QUESTIONS_ASKED                                                                            \
    "SELECT coalesce(sum(generic_plans + custom_plans), 0) FROM pg_prepared_statements WHERE "     \
    "statement LIKE '%indisunique%'"

static void add_orders(pqb_batch *batch, int count, bool grouped)
{
    for (int customer = 0; customer < count; customer++) {
        if (grouped)
            pqb_group_begin(batch, (uint64_t)customer);
        add_order(batch, customer, customer % 4 + 1);
        if (grouped)
            pqb_group_end(batch);
    }
}

SCENARIO(a_warm_batch_takes_one_round_trip)
{
    static const unsigned modes[] = {0, PQB_SERIALIZABLE, PQB_MERGE, PQB_INDEPENDENT};
    test_session s = open_shop(0);

    test_close(&s);
    for (size_t n = 0; n < 2 * COUNT_OF(modes); n++) {
        s = test_open(modes[n / 2]);
        test_context("case %zu", n);
        test_learn_route(&s);
        if (n % 2)
            CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_YES));
        observe("TRUNCATE orders, line");
        add_orders(s.batch, 20, true);
        CHECK_RANGE(trips_of(&s, PQB_OK), 2, 5);
        CHECK_INT(trips_of(&s, PQB_OK), 1);
        CHECK_SEEN(LINES_FIT_ORDERS, "40|40");
        test_close(&s);
    }
}

SCENARIO(a_chain_takes_one_round_trip_and_uses_its_slots_again)
{
    enum { LINKS = 600 };
    test_session s = open_shop(0);

    pqb_add(s.batch, "SELECT 0");
    for (size_t n = 0; n < LINKS; n++)
        pqb_add(s.batch, "SELECT $1::int + 1", pqb_ref(n, 0));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    CHECK_STR(first_value(s.batch, LINKS), test_format("%d", LINKS));
    CHECK_STR(test_query(s.pg, "SELECT current_setting('pqbatch.value255', true), "
                               "current_setting('pqbatch.value256', true)"),
              "|NULL");
    CHECK_STR(test_query(s.pg, "SELECT count(*) < 8 FROM pg_prepared_statements"), "t");
    test_close(&s);
}

SCENARIO(more_sources_than_slots_cost_one_wait)
{
    enum { ORDERS = 300 };
    test_session s = open_shop(0);

    for (int n = 0; n < ORDERS; n++)
        add_order(s.batch, 0, 0);
    for (size_t n = 0; n < ORDERS; n++)
        pqb_add(s.batch, ADD_LINE, pqb_ref(n, 0), pqb_int(1));
    CHECK_INT(trips_of(&s, PQB_OK), 2);
    CHECK_INT(trips_of(&s, PQB_OK), 2);
    CHECK_SEEN(LINES_FIT_ORDERS, "600|600");
    CHECK_STR(test_query(s.pg, "SELECT current_setting('pqbatch.value256', true)"), "NULL");
    test_close(&s);
}

SCENARIO(the_plain_way_waits_for_each_source)
{
    test_session s = open_shop(PQB_NO_PREPARE);

    add_orders(s.batch, 5, false);
    CHECK_INT(trips_of(&s, PQB_OK), 6);
    CHECK_INT(trips_of(&s, PQB_OK), 6);
    CHECK_SEEN(LINES_FIT_ORDERS, "10|10");
    test_close(&s);
}

SCENARIO(behind_a_pooler_too)
{
    test_session s = open_shop(0);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_YES));
    add_orders(s.batch, 5, false);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    CHECK_SEEN(LINES_FIT_ORDERS, "10|10");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), 0);
    test_close(&s);
}

SCENARIO(a_long_run_waits_and_merges)
{
    test_session s = open_shop(PQB_MERGE);

    add_order(s.batch, 3, 100);
    for (int run = 0; run < 3; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(trips_of(&s, PQB_OK), 2);
    CHECK(pqb_merged(s.batch, 1, NULL) && pqb_merged(s.batch, 100, NULL));
    CHECK_SEEN("SELECT count(*) FROM line GROUP BY of", "100,100,100,100");
    test_close(&s);
}

SCENARIO(regrouped_orders_and_lines_all_merge)
{
    static const unsigned modes[] = {0, PQB_BINARY_RESULTS | PQB_DISCARD_ROWS, PQB_INDEPENDENT};
    test_session s = open_shop(0);

    test_close(&s);
    for (size_t n = 0; n < COUNT_OF(modes); n++) {
        s = test_open(PQB_MERGE | PQB_REGROUP | modes[n]);
        test_context("flags %u", modes[n]);
        observe("TRUNCATE orders, line");
        add_orders(s.batch, 200, true);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(trips_of(&s, PQB_OK), 2);
        for (size_t i = 0; i < pqb_batch_size(s.batch); i++) {
            const char *why = NULL;
            pqb_merged(s.batch, i, &why);
            CHECK_STR(why, "");
        }
        CHECK_SEEN(LINES_FIT_ORDERS, "400|400");
        test_close(&s);
    }
}

/* Each line is deleted again, by the key that its reference gave. */
SCENARIO(a_key_that_is_a_reference_may_be_any_key)
{
    test_session s = open_shop(PQB_MERGE | PQB_REGROUP);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 2));
    add_order(s.batch, 0, 0);
    for (int n = 0; n < 6; n++) {
        pqb_add(s.batch, "DELETE FROM line WHERE of = $1 AND n = $2", pqb_int(1), pqb_int(n));
        pqb_add(s.batch, ADD_LINE, pqb_ref(0, 0), pqb_int(n + 1));
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT * FROM line", "1|6");
    test_close(&s);
}

SCENARIO(a_stream_passes_keys_on_within_a_batch)
{
    test_session s = open_shop(0);
    pqb_stream *const stream = pqb_stream_new(s.conn, 0);

    CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 7));
    for (int customer = 0; customer < 100; customer++)
        add_order(pqb_stream_next(stream), customer, customer % 4 + 1);
    CHECK_OK(pqb_stream_finish(stream));
    CHECK_RANGE(round_trips(s.conn), 1, 30);
    CHECK_SEEN(LINES_FIT_ORDERS, "100|100");
    pqb_stream_free(stream);
    test_close(&s);
}

/* The server's timer starts at a Parse or Describe, which is how a statement's types are learnt. */
SCENARIO(other_work_after_the_seal_does_not_count_as_a_statements_time)
{
    static const unsigned modes[] = {0, PQB_INDEPENDENT, PQB_MERGE};
    test_session sessions[COUNT_OF(modes)] = {open_shop(0)};

    test_close(&sessions[0]);
    for (size_t n = 0; n < COUNT_OF(modes); n++) {
        test_session s = test_open(modes[n]);

        test_learn_route(&s);
        sessions[n] = s;
        test_query(s.pg, "SET statement_timeout = '1s'");
        pqb_group_begin(s.batch, 0);
        for (int order = 0; modes[n] == PQB_MERGE && order < 100; order++)
            pqb_add(s.batch, ADD_ORDER, pqb_int(0));
        add_order(s.batch, 0, 1);
        pqb_group_end(s.batch);
        CHECK_OK(pqb_seal(s.conn, s.batch));
    }
    observe("SELECT pg_sleep(1.3)");
    for (size_t n = 0; n < COUNT_OF(modes); n++) {
        CHECK_OK(pqb_wait(sessions[n].conn, sessions[n].batch));
        CHECK_INT(pqb_counter(sessions[n].conn, PQB_COUNT_RESENDS), 0);
        test_close(&sessions[n]);
    }
    CHECK_SEEN("SELECT count(*) FROM line", "3");
}

SCENARIO(a_batch_of_many_statements_learns_none)
{
    enum { TEXTS = 300 };
    test_session s = open_shop(0);

    for (int n = 0; n < TEXTS; n++) {
        add_order(s.batch, 0, 0);
        pqb_add(s.batch, test_format("INSERT INTO line VALUES ($1, %d)", n),
                pqb_ref(pqb_last_index(s.batch), 0));
    }
    test_query(s.pg, "BEGIN");
    CHECK_INT(trips_of(&s, PQB_OK), TEXTS + 1);
    CHECK_STR(test_query(s.pg, QUESTIONS_ASKED), "0");
    test_query(s.pg, "COMMIT");
    test_close(&s);
}

SCENARIO(a_reference_in_a_range_gets_no_generic_plan)
{
    test_session s = open_shop(0);

    for (int n = 0; n < 10; n++) {
        add_order(s.batch, 0, 0);
        pqb_add(s.batch, "SELECT id FROM orders WHERE id <= $1 ORDER BY customer LIMIT 5",
                pqb_ref(pqb_last_index(s.batch), 0));
    }
    for (int run = 0; run < 2; run++)
        CHECK_INT(trips_of(&s, PQB_OK), 11);
    CHECK_STR(test_query(s.pg, "SELECT count(*) FROM pg_prepared_statements "
                               "WHERE statement LIKE '%LIMIT 5%'"),
              "0");
    test_close(&s);
}

/* Each execution of a prepared statement counts once, whatever its plan. */
SCENARIO(rewritten_statements_stay_prepared)
{
    static const char *const pairs[][2] = {
        {ADD_ORDER, "INSERT INTO line VALUES ($1, 1)"},
        {"INSERT INTO orders (customer) VALUES ($1) RETURNING id - 0",
         "UPDATE orders SET customer = 2 WHERE id = $1"},
        {"SELECT id FROM orders WHERE id = $1", "SELECT * FROM line WHERE of = $1 AND n = $1"},
    };
    static const char runs[] =
        "SELECT sum(generic_plans + custom_plans) FROM pg_prepared_statements"
        " WHERE statement LIKE '%pqb:carry%' OR statement LIKE '%pqb:rows%'";
    test_session s = open_shop(0);

    for (size_t n = 0; n < COUNT_OF(pairs); n++) {
        pqb_add(s.batch, pairs[n][0], pqb_int(1));
        pqb_add(s.batch, pairs[n][1], pqb_ref(pqb_last_index(s.batch), 0));
        pqb_expect(s.batch, 1, 1);
    }
    for (int run = 0; run < 4; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);

    const int64_t prepares = pqb_counter(s.conn, PQB_COUNT_PREPARES);
    const char *const before = test_query(s.pg, runs);
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), prepares);
    CHECK_STR(test_query(s.pg, test_format("SELECT (%s) - %s", runs, before)), "6");
    test_close(&s);
}

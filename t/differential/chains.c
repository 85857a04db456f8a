/* Random references, row counts and groups give what waiting for each statement does. */
#include "chain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES_IN_A_ROUND = 40 };

typedef enum { BY_ITSELF, IN_TRANSACTION, BY_HELPER } frame;

typedef struct {
    int batches, failed, one_trip, merged;
} tally;

static PGconn *connect_in(const char *schema)
{
    PGconn *const pg = test_connect();

    test_query(pg, test_format("SET client_min_messages = error; DROP SCHEMA IF EXISTS %s CASCADE; "
                               "CREATE SCHEMA %s; SET search_path = %s; %s",
                               schema, schema, schema, chain_tables_sql));
    return pg;
}

static const char *sqlstate_in(const PGresult *result)
{
    const char *const sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return sqlstate != NULL ? sqlstate : "";
}

static void compare_rows(pqb_batch *batch, size_t i, PGresult *expected, unsigned flags)
{
    const char *const count = PQcmdTuples(expected);

    CHECK_INT(pqb_affected(batch, i), *count != '\0' ? strtol(count, NULL, 10) : -1);
    if (flags & PQB_DISCARD_ROWS)
        return;
    const PGresult *const actual = pqb_result(batch, i);
    CHECK_INT(PQntuples(actual), PQntuples(expected));
    CHECK_INT(PQnfields(actual), PQnfields(expected));
    for (int row = 0; !(flags & PQB_BINARY_RESULTS) && row < PQntuples(expected); row++) {
        for (int column = 0; column < PQnfields(expected); column++) {
            CHECK_INT(PQgetisnull(actual, row, column), PQgetisnull(expected, row, column));
            CHECK_STR(PQgetvalue(actual, row, column), PQgetvalue(expected, row, column));
        }
    }
}

/* What follows a failure may have been sent already, and so may have run. */
static void compare(pqb_batch *batch, size_t i, const verdict *expected, unsigned flags, frame how)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);

    if (expected->outcome == PQB_UNCOMMITTED) {
        CHECK_INT(outcome, how == IN_TRANSACTION ? PQB_UNCOMMITTED : PQB_COMMITTED);
        compare_rows(batch, i, expected->result, flags);
    } else if (expected->outcome == PQB_FAILED) {
        CHECK_INT(outcome, PQB_FAILED);
        CHECK_STR(sqlstate_in(pqb_result(batch, i)), sqlstate_in(expected->result));
    } else if (expected->outcome == PQB_ROLLED_BACK || outcome != PQB_SKIPPED) {
        CHECK_INT(outcome, PQB_ROLLED_BACK);
    }
}

static int leave_chain(void *data, pqb_conn *conn, pqb_batch *batch)
{
    (void)conn;
    add_chain(batch, data);
    return PQB_OK;
}

static unsigned any_flags(dice *d)
{
    const unsigned merging = chance(d, 50) ? PQB_MERGE | PQB_REGROUP : PQB_MERGE;

    return (chance(d, 50) ? PQB_INDEPENDENT : 0U) | (chance(d, 40) ? merging : 0U) |
           (chance(d, 10) ? PQB_NO_PREPARE : 0U) | (chance(d, 15) ? PQB_BINARY_RESULTS : 0U) |
           (chance(d, 10) ? PQB_DISCARD_ROWS : 0U);
}

static void run_one(dice *d, const test_session *s, PGconn *twin, const char *name, chain *c,
                    tally *sum)
{
    const unsigned flags = any_flags(d);
    const frame how = chance(d, 60) ? BY_ITSELF : chance(d, 60) ? IN_TRANSACTION : BY_HELPER;
    const int64_t trips = pqb_counter(s->conn, PQB_COUNT_WAITS);
    pqb_batch *const batch = pqb_batch_new(flags);
    verdict expected[MOST_LINKS];

    test_query(twin, "BEGIN");
    run_chain_plainly(twin, c, (flags & PQB_INDEPENDENT) != 0, expected);
    test_query(twin, "COMMIT");

    if (how == IN_TRANSACTION)
        test_query(s->pg, "BEGIN");
    if (how == BY_HELPER) {
        pqb_transact(s->conn, batch, leave_chain, c, 1, 0, NULL);
    } else {
        add_chain(batch, c);
        pqb_run(s->conn, batch);
    }
    if (how == IN_TRANSACTION)
        test_query(s->pg, "COMMIT");

    for (size_t i = 0; i < c->count; i++) {
        test_context("%s, flags %u, frame %d, outcomes %s, statement %zu: %s; %s", name, flags, how,
                     test_outcomes(batch), i, c->links[i].sql, pqb_error_message(batch));
        compare(batch, i, &expected[i], flags, how);
        sum->merged += pqb_merged(batch, i, NULL);
        PQclear(expected[i].result);
    }
    CHECK_STR(test_query(s->pg, chain_dump_sql), test_query(twin, chain_dump_sql));
    CHECK(pqb_is_clean(s->conn));
    sum->batches++;
    sum->failed += pqb_status(batch) != PQB_OK;
    sum->one_trip += pqb_counter(s->conn, PQB_COUNT_WAITS) == trips + 1;
    pqb_batch_free(batch);
}

static void set_options(dice *d, pqb_conn *conn)
{
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2 + roll(d, 4)));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_CHUNK, chance(d, 50) ? 1000 : 5 + roll(d, 20)));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, chance(d, 70) ? 256 : 1 + roll(d, 9)));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_SAVEPOINT_LIMIT, chance(d, 85) ? 32 : 0));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_BLOCK, chance(d, 70) ? PQB_BLOCK_DETECT : PQB_BLOCK_YES));
    CHECK_OK(
        pqb_set_option(conn, PQB_OPT_POOLER, chance(d, 85) ? PQB_POOLER_DETECT : PQB_POOLER_YES));
}

/* Every third round keeps the default options. */
static void run_round(uint64_t seed, tally *sum)
{
    dice d = {seed};
    PGconn *const twin = connect_in("chain_twin");
    test_session s = {.pg = connect_in("chain_subject")};
    int next_key = 0;
    chain c;

    s.conn = pqb_attach(s.pg);
    if (seed % 3 != 0)
        set_options(&d, s.conn);
    for (int n = 0; n < BATCHES_IN_A_ROUND; n++) {
        make_chain(&d, &next_key, &c);
        run_one(&d, &s, twin, test_format("seed %" PRIu64 ", batch %d", seed, n), &c, sum);
    }
    test_query(twin, "DROP SCHEMA chain_twin, chain_subject CASCADE");
    PQfinish(twin);
    test_close(&s);
}

SCENARIO(chains)
{
    const uint64_t first = test_setting("PQB_TEST_SEED", 1);
    const uint64_t rounds = test_setting("PQB_TEST_ROUNDS", test_full() ? 300 : 6);
    tally sum = {0};

    for (uint64_t seed = first; seed < first + rounds; seed++) {
        test_watchdog(60);
        run_round(seed, &sum);
    }
    printf("batches=%d failed=%d one_trip=%d merged=%d\n", sum.batches, sum.failed, sum.one_trip,
           sum.merged);
    CHECK(rounds < 4 ||
          (sum.failed > 0 && sum.failed < sum.batches && sum.one_trip > 0 && sum.merged > 0));
}

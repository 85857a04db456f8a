/* How work is spread over the connections, and how those who fight over rows take turns. */
#include "fixture.h"

#include <string.h>

enum { CALLERS = 32, SLOW = 8 };

#define DEBIT "UPDATE account SET n = n - $1 WHERE id = $2 AND n >= $1"
#define WAITERS(event) "SELECT count(*) FROM pg_stat_activity WHERE wait_event = '" event "'"

static void create_accounts(void)
{
    observe("CREATE TABLE account (id int PRIMARY KEY, n bigint); CREATE TABLE t (id int);"
            "INSERT INTO account SELECT generate_series(0, 9), 1000");
}

static pqb_batch *new_debit(int id, int amount)
{
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE | PQB_REGROUP);

    pqb_add(batch, DEBIT, pqb_int(amount), pqb_int(id));
    pqb_expect(batch, 1, 1);
    add_id(batch, amount);
    return batch;
}

/* The pool learns the statements, and then sees callers name the same rows. It takes no money. */
static void heat_up(pqb_pool *pool)
{
    pqb_batch *batches[CALLERS];

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_debit(0, 0);
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    run_together(pool, batches, CALLERS);
    free_batches(batches, CALLERS);
    observe("DELETE FROM t");
}

SCENARIO(those_who_name_the_same_rows_travel_together)
{
    pqb_batch *batches[CALLERS];
    create_accounts();
    pqb_pool *const pool = open_pool(4);

    heat_up(pool);
    for (int n = 0; n < CALLERS; n++)
        CHECK_OK(pqb_pool_submit(pool, batches[n] = new_debit(n % 2, 1)));
    for (int n = 0; n < CALLERS; n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
    /* On a busy machine a send is late, and the next need not wait for it. */
    CHECK_SEEN("SELECT max(count) > 1 + 32 / 4 FROM (SELECT count(*) FROM t GROUP BY xmin::text) c",
               "t");
    CHECK_SEEN("SELECT n FROM account WHERE id < 2", "984,984");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

/* The first pool holds row 1 and waits for row 2. The second would take row 3, and wait for row 1.
 */
SCENARIO(two_pools_take_turns)
{
    static const int rows[2][3] = {{1, 2, 3}, {3, 1, 1}};
    static const char *const waits[] = {WAITERS("transactionid"), WAITERS("advisory")};
    pqb_batch *batches[2][3];
    pqb_pool *pools[2];
    create_accounts();
    PGconn *const holder = test_connect();

    for (size_t p = 0; p < 2; p++)
        heat_up(pools[p] = open_pool_with(1, "SET deadlock_timeout = '1h'"));
    test_query(holder, "BEGIN; UPDATE account SET n = n WHERE id = 2");
    for (size_t p = 0; p < 2; p++) {
        for (size_t n = 0; n < 3; n++)
            CHECK_OK(pqb_pool_submit(pools[p], batches[p][n] = new_debit(rows[p][n], 1)));
        while (strcmp(observe(waits[p]), "1") != 0)
            CHECK_OK(pqb_pool_process(pools[p]));
        /* A chunk gives way after a moment, and the statements then wait one by one. */
        while (p == 0 &&
               strcmp(observe(WAITERS("transactionid") " AND query NOT LIKE '%unnest%'"), "1") != 0)
            CHECK_OK(pqb_pool_process(pools[p]));
    }
    PQfinish(holder);
    for (size_t p = 0; p < 2; p++) {
        for (size_t n = 0; n < 3; n++)
            CHECK_STATUS(next_from_pool(pools[p]), PQB_OK);
        CHECK_INT(COUNTER(pools[p], RESENDS), 0);
        pqb_pool_free(pools[p]);
        free_batches(batches[p], 3);
    }
    CHECK_SEEN("SELECT n FROM account WHERE id BETWEEN 1 AND 3 ORDER BY id", "997,999,998");
    CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t", "2");
}

SCENARIO(a_turn_that_is_never_given_up_stops_nobody)
{
    pqb_batch *batches[CALLERS];
    create_accounts();
    pqb_pool *const pool = open_impatient_pool(2);

    heat_up(pool);
    observe("SELECT pg_advisory_lock(1886478964, generate_series(0, 63))");
    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_debit(n % 2, 1);
    run_together(pool, batches, CALLERS);
    CHECK_SEEN("SELECT count(DISTINCT xmin::text) FROM t", "32");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(a_send_that_waits_for_a_lock_holds_no_other_back)
{
    create_accounts();
    pqb_pool *const pool = open_pool(2);
    pqb_batch *batches[] = {new_debit(1, 1), new_debit(2, 1)};
    PGconn *const holder = test_connect();

    heat_up(pool);
    test_query(holder, "BEGIN; UPDATE account SET n = n WHERE id = 1");
    caller *const blocked = start_caller(pool, batches[0]);
    AWAIT_SEEN(WAITERS("transactionid"), "1");
    CHECK_OK(pqb_pool_run(pool, batches[1]));
    PQfinish(holder);
    END_CALLER(blocked, PQB_OK);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

SCENARIO(all_who_are_refused_leave_at_once)
{
    pqb_batch *batches[CALLERS];
    create_accounts();
    pqb_pool *const pool = open_pool(1);

    heat_up(pool);
    const int64_t sends = COUNTER(pool, SENDS);
    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_debit(n % 2, n % 8 == 3 ? 5000 : 1);
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++) {
        CHECK_OUTCOMES(batches[n], n % 8 == 3 ? "FR" : "CC");
        CHECK(n % 8 == 3 || pqb_merged(batches[n], 0, NULL));
    }
    CHECK_INT(COUNTER(pool, SENDS) - sends, 2);
    CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text) FROM t", "28|1");
    CHECK_SEEN("SELECT n FROM account WHERE id < 2 ORDER BY id", "984,988");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

/* Two rounds of refusals make a statement risky. The sequence counts the runs of the other. */
SCENARIO(a_trial_finds_who_will_be_refused)
{
    pqb_batch *batches[CALLERS];
    create_accounts();
    observe("ALTER TABLE t ADD n serial");
    pqb_pool *const pool = open_pool(1);

    heat_up(pool);
    for (int round = 0; round < 3; round++) {
        const int64_t sends = COUNTER(pool, SENDS);
        observe("SELECT setval('t_n_seq', 1, false); DELETE FROM t");
        for (int n = 0; n < CALLERS; n++)
            batches[n] = new_debit(n % 2, round < 2 && n % 8 == 3 ? 5000 : 1);
        run_together(pool, batches, CALLERS);
        for (int n = 0; n < CALLERS; n++)
            CHECK_OUTCOMES(batches[n], round < 2 && n % 8 == 3 ? "FR" : "CC");
        CHECK_INT(COUNTER(pool, SENDS) - sends, 2);
        CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text), max(n) <= 32 FROM t",
                   test_format("%d|1|%s", round < 2 ? 28 : 32, round > 0 ? "t" : "f"));
        free_batches(batches, CALLERS);
    }
    CHECK_SEEN("SELECT n FROM account WHERE id < 2 ORDER BY id", "952,960");
    pqb_pool_free(pool);
}

/* A trial leaves out the refunds, and so takes for culprits callers who would have had the money.
 */
SCENARIO(trials_end_if_they_blame_those_who_succeed)
{
    enum { REFUSALS = 4 };
    pqb_batch *batches[CALLERS];
    pqb_batch *const refused = new_debit(0, 5000);
    create_accounts();
    pqb_pool *const pool = open_pool(1);

    for (int n = 0; n < CALLERS; n++) {
        const int amount = n % 8 == 3 ? 1000 : 0;
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], DEBIT, pqb_int(amount), pqb_int(0));
        pqb_expect(batches[n], 1, 1);
        pqb_add(batches[n], "UPDATE account SET n = n + $1 WHERE id = 0", pqb_int(amount));
    }
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    for (int n = 0; n < REFUSALS; n++)
        CHECK_INT(pqb_pool_run(pool, refused), PQB_E_STATEMENT);
    for (int round = 0; round < 2; round++) {
        run_together(pool, batches, CALLERS);
        CHECK_INT(COUNTER(pool, RESENDS), CALLERS);
    }
    CHECK_INT(COUNTER(pool, FAILED), REFUSALS);
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
    pqb_batch_free(refused);
}

/* By itself each child would lack its parent, and all would be taken for culprits. */
SCENARIO(a_trial_takes_along_what_a_statement_needs)
{
    pqb_batch *batches[CALLERS];
    observe("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE t (id int, n serial);"
            "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);"
            "INSERT INTO child VALUES (-1)");
    pqb_pool *const pool = open_pool(1);

    for (int round = 0; round < 2; round++) {
        observe("SELECT setval('t_n_seq', 1, false); DELETE FROM t");
        for (int n = 0; n < CALLERS; n++) {
            const int id = round * CALLERS + n;
            batches[n] = pqb_batch_new(PQB_MERGE | PQB_REGROUP);
            pqb_add(batches[n], "INSERT INTO parent VALUES ($1)", pqb_int(id));
            pqb_add(batches[n], "INSERT INTO child VALUES ($1, $2)", pqb_int(n % 8 == 3 ? -1 : id),
                    pqb_int(id));
            add_id(batches[n], id);
            add_id(batches[n], id);
        }
        run_together(pool, batches, CALLERS);
        for (int n = 0; n < CALLERS; n++)
            CHECK_OUTCOMES(batches[n], n % 8 == 3 ? "RFSS" : "CCCC");
        free_batches(batches, CALLERS);
    }
    CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text), max(n) FROM t", "56|1|56");
    CHECK_SEEN("SELECT count(*) FROM parent", "56");
    pqb_pool_free(pool);
}

/* The first round finds one culprit with each try. The same key twice fails only one of the two. */
SCENARIO(all_who_repeat_a_key_come_to_leave_at_once)
{
    pqb_batch *batches[CALLERS];
    observe("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (-1)");
    pqb_pool *const pool = open_pool(1);

    for (int round = 0; round < 3; round++) {
        const int64_t sends = COUNTER(pool, SENDS);
        int refused = 0;
        for (int n = 0; n < CALLERS; n++) {
            const bool repeats = round < 2 && n % (round == 0 ? CALLERS : 8) == 3;
            batches[n] = pqb_batch_new(PQB_MERGE);
            pqb_add(batches[n], "INSERT INTO t VALUES ($1)RETURNING id;",
                    pqb_int(repeats ? -1 : round * CALLERS + n - (round == 2 && n == 1)));
        }
        run_together(pool, batches, CALLERS);
        for (int n = 0; n < CALLERS; n++) {
            refused += pqb_status(batches[n]) != PQB_OK;
            if (pqb_status(batches[n]) != PQB_OK)
                CHECK_CONTAINS(pqb_error_message(batches[n]), "23505");
            else if (n != 1)
                CHECK_STR(first_value(batches[n], 0), test_format("%d", round * CALLERS + n));
        }
        CHECK_INT(refused, round == 1 ? 4 : 1);
        if (round == 1)
            CHECK_INT(COUNTER(pool, SENDS) - sends, 2);
        free_batches(batches, CALLERS);
    }
    CHECK_SEEN("SELECT count(*) FROM t", test_format("%d", 1 + 3 * CALLERS - 6));
    pqb_pool_free(pool);
}

/* Returns the sends that the second round of them took. */
static int64_t run_slow_batches(pqb_pool *pool)
{
    pqb_batch *batches[SLOW];
    observe("CREATE FUNCTION slowly() RETURNS void STABLE LANGUAGE sql AS 'SELECT pg_sleep(0.03)'");

    for (int n = 0; n < SLOW; n++) {
        CHECK_STR(pool_value(pool, "SELECT 1"), "1");
        batches[n] = new_batch(0, "SELECT slowly()");
    }
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    run_together(pool, batches, SLOW);
    const int64_t sends = COUNTER(pool, SENDS);
    run_together(pool, batches, SLOW);
    free_batches(batches, SLOW);
    return COUNTER(pool, SENDS) - sends;
}

/* In one long send the last would wait for all, though another connection might be free. */
SCENARIO(slow_batches_leave_a_few_at_a_time)
{
    pqb_pool *const pool = open_impatient_pool(1);

    CHECK_RANGE(run_slow_batches(pool), 2, 3 * SLOW);
    pqb_pool_free(pool);
}

/* After slow batches, three quick ones with a transaction each come to fit in one send again. */
static void check_that_sends_grow(size_t sharers, int pause_ms)
{
    enum { UNSHARED = 3, MOST_ROUNDS = 100 };
    pqb_batch *batches[SLOW];
    const size_t count = UNSHARED + sharers;
    pqb_pool *const pool = open_impatient_pool(1);
    int64_t sends = run_slow_batches(pool);

    for (size_t n = 0; n < count; n++)
        batches[n] = new_batch(n < UNSHARED ? 0 : PQB_MERGE, "SELECT 1");
    for (int round = 0; sends > 1 && round < MOST_ROUNDS; round++) {
        const int64_t before = COUNTER(pool, SENDS);
        for (size_t n = 0; n < count; n++)
            CHECK_OK(pqb_pool_submit(pool, batches[n]));
        for (size_t done = 0; done < count; test_sleep_ms(pause_ms)) {
            turn_pool(pool);
            while (pqb_pool_next_done(pool) != NULL)
                done++;
        }
        sends = COUNTER(pool, SENDS) - before;
    }
    CHECK_INT(sends, 1);
    pqb_pool_free(pool);
    free_batches(batches, count);
}

SCENARIO(sends_grow_again_beside_a_shared_transaction)
{
    check_that_sends_grow(2, 0);
}

SCENARIO(a_busy_loop_is_not_taken_for_slow_batches)
{
    check_that_sends_grow(0, 10);
}

SCENARIO(work_that_waits_is_spread_over_every_connection)
{
    pqb_batch *batches[CALLERS];
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(4);
    PGconn *const holder = test_connect();

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_insert(PQB_MERGE, n);
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    test_query(holder, "DELETE FROM t; BEGIN; LOCK t IN SHARE MODE");
    for (int n = 0; n < CALLERS; n++)
        CHECK_OK(pqb_pool_submit(pool, batches[n]));
    while (strcmp(observe(WAITERS("relation")), "4") != 0)
        CHECK_OK(pqb_pool_process(pool));
    test_query(holder, "COMMIT");
    for (int n = 0; n < CALLERS; n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
    /* The first takes its part. On a busy machine it is late, and the next take more. */
    CHECK_SEEN("SELECT bool_or(count = 8) FROM (SELECT count(*) FROM t GROUP BY xmin::text) c",
               "t");
    PQfinish(holder);
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

/* Batches that leave together: what they share, and what each still has to itself. */
#include "fixture.h"

#include <string.h>

enum { CALLERS = 24 };

#define COMMITS "SELECT count(DISTINCT xmin::text) FROM t"

static void create_table(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY CHECK (id >= 0), note text)");
}

static void insert_together(pqb_pool *pool, pqb_batch **batches, unsigned flags)
{
    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_insert(flags, n);
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++) {
        CHECK_STATUS(batches[n], PQB_OK);
        CHECK_OUTCOMES(batches[n], "C");
        CHECK_INT(pqb_affected(batches[n], 0), 1);
    }
}

SCENARIO(merged_callers_share_a_commit)
{
    pqb_batch *batches[CALLERS];
    create_table();
    pqb_pool *const pool = open_pool(1);

    insert_together(pool, batches, PQB_MERGE);
    CHECK(pqb_merged(batches[0], 0, NULL));
    CHECK_SEEN(COMMITS, "1");
    CHECK_INT(COUNTER(pool, SENDS), 1);
    CHECK_INT(COUNTER(pool, BATCHES), CALLERS);
    CHECK_INT(COUNTER(pool, STATEMENTS), CALLERS);
    CHECK_INT(COUNTER(pool, MERGED), CALLERS);
    CHECK_INT(COUNTER(pool, SHARED), CALLERS);
    CHECK_STR(pool_value(pool, "SHOW lock_timeout"), "0");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(callers_merge_whatever_their_literals_and_comments)
{
    pqb_batch *batches[CALLERS];
    create_table();
    pqb_pool *const pool = open_pool(1);

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_batch(
            PQB_MERGE, test_format("/* %d */ INSERT INTO t VALUES (%d, 'it''s')%s RETURNING id", n,
                                   n, n % 2 ? test_format(", (%d, NULL)", 100 + n) : ""));
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++) {
        CHECK_STATUS(batches[n], PQB_OK);
        CHECK(pqb_merged(batches[n], 0, NULL));
        CHECK_INT(pqb_affected(batches[n], 0), 1 + n % 2);
        CHECK_STR(PQgetvalue(pqb_result(batches[n], 0), n % 2, 0),
                  test_format("%d", n % 2 * 100 + n));
    }
    CHECK_SEEN(COMMITS, "1");
    free_batches(batches, CALLERS);

    /* A number rounds, where a parameter would fail. */
    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_batch(
            PQB_MERGE, test_format("INSERT INTO t VALUES (%d.4, 'a') RETURNING id", 200 + n));
    run_together(pool, batches, CALLERS);
    CHECK_SEEN("SELECT count(*) FROM t WHERE id >= 200", test_format("%d", CALLERS));
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(other_callers_share_only_the_send)
{
    pqb_batch *batches[CALLERS];
    create_table();
    pqb_pool *const pool = open_pool(1);

    insert_together(pool, batches, 0);
    CHECK_SEEN(COMMITS, test_format("%d", CALLERS));
    CHECK_INT(COUNTER(pool, SENDS), 1);
    CHECK_INT(COUNTER(pool, SHARED), 0);
    CHECK_STR(pool_value(pool, "SHOW lock_timeout"), "0");
    CHECK_STR(pool_value(pool, "SHOW statement_timeout"), "0");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(threads_that_had_to_wait_leave_together)
{
    caller *callers[CALLERS];
    pqb_conn *conn = NULL;
    create_table();
    pqb_pool *const pool = open_pool(1);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    for (int n = 0; n < CALLERS; n++)
        callers[n] = start_caller(pool, new_insert(n % 2 ? PQB_MERGE : 0, n));
    await_counter(pool, PQB_POOL_COUNT_QUEUED, CALLERS);
    test_sleep_ms(2);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    for (int n = 0; n < CALLERS; n++)
        pqb_batch_free(END_CALLER(callers[n], PQB_OK));
    CHECK_INT(COUNTER(pool, SENDS), 1);
    CHECK(COUNTER(pool, QUEUE_WAIT_US) >= (int64_t)CALLERS * 2000);
    CHECK_SEEN(COMMITS, test_format("%d", CALLERS / 2 + 1));
    pqb_pool_free(pool);
}

SCENARIO(mixed_kinds_merge_and_each_gets_its_own_rows)
{
    static const char *const kinds[] = {
        "SELECT note FROM t WHERE id = $1",
        "UPDATE t SET note = note || '!' WHERE id = $1 RETURNING note",
        "DELETE FROM t WHERE id = $1 RETURNING note"};
    pqb_batch *batches[CALLERS];
    create_table();
    observe("INSERT INTO t SELECT n, 'note ' || n FROM generate_series(0, 99) n");
    pqb_pool *const pool = open_pool(1);

    for (int n = 0; n < CALLERS; n++) {
        batches[n] = pqb_batch_new(PQB_MERGE | (n % 2 ? PQB_BINARY_RESULTS : 0) |
                                   (n == 4 ? PQB_DISCARD_ROWS : 0));
        pqb_add(batches[n], kinds[n % 3], pqb_int(n));
    }
    run_together(pool, batches, CALLERS);
    CHECK_INT(COUNTER(pool, MERGED), CALLERS);
    pqb_pool_free(pool);

    for (int n = 0; n < CALLERS; n++) {
        const PGresult *const rows = pqb_result(batches[n], 0);
        test_context("caller %d", n);
        CHECK_INT(pqb_affected(batches[n], 0), 1);
        CHECK_INT(PQntuples(rows), n != 4);
        if (n != 4) {
            CHECK_INT(PQnfields(rows), 1);
            CHECK_INT(PQfformat(rows, 0), n % 2);
            CHECK_STR(PQgetvalue(rows, 0, 0), test_format("note %d%s", n, n % 3 == 1 ? "!" : ""));
        }
        pqb_batch_free(batches[n]);
    }
}

/* Each kind of failure must end just as it does on a connection of its own. */
static pqb_batch *new_case(unsigned flags, int n)
{
    pqb_batch *const batch = pqb_batch_new(flags);

    pqb_add(batch, "INSERT INTO t VALUES ($1, $2) RETURNING id", pqb_int(n),
            pqb_text(test_format("secret %d.", n)));
    switch (n % 12) {
    case 1:
        pqb_add(batch, "INSERT INTO t VALUES ($1, $2)", pqb_int(-n), pqb_text_or_null(NULL));
        break;
    case 3:
        pqb_add(batch, "UPDATE t SET note = '' WHERE id = $1", pqb_int(1000));
        pqb_expect(batch, 1, 1);
        break;
    case 5:
        pqb_add(batch, "INSERT INTO child VALUES ($1)", pqb_int(1000 + n));
        break;
    case 7:
        pqb_add(batch, "SELECT nothing FROM t");
        break;
    case 9:
        pqb_add(batch, "SELECT note FROM t WHERE id = $1", pqb_text("many"));
        break;
    default:
        pqb_add(batch, "INSERT INTO child VALUES ($1) RETURNING parent", pqb_ref(0, 0));
    }
    return batch;
}

static void check_failures_stay_apart(unsigned flags)
{
    pqb_batch *batches[CALLERS];
    create_table();
    observe("CREATE TABLE child (parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)");
    pqb_pool *const pool = open_pool(1);
    test_session alone = test_open(0);

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_case(flags, n);
    run_together(pool, batches, CALLERS);
    const char *const kept = observe(IDS);
    observe("TRUNCATE t, child");

    for (int n = 0; n < CALLERS; n++) {
        pqb_batch *const expected = new_case(flags, n);
        test_context("caller %d", n);
        CHECK_STATUS(batches[n], pqb_run(alone.conn, expected));
        CHECK_OUTCOMES(batches[n], test_outcomes(expected));
        CHECK_STR(pqb_error_message(batches[n]), pqb_error_message(expected));
        CHECK_INT(pqb_error_index(batches[n]), pqb_error_index(expected));
        CHECK_INT(pqb_affected(batches[n], 1), pqb_affected(expected, 1));
        if (pqb_status(expected) == PQB_OK)
            CHECK_STR(first_value(batches[n], 1), first_value(expected, 1));
        pqb_batch_free(expected);
    }
    CHECK_SEEN(IDS, kept);
    test_close(&alone);
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(short_runs_of_mixed_kinds_come_to_merge_by_default)
{
    enum { KINDS = 3, MOST_SENDS = 1000 };
    static const char *const kinds[KINDS] = {"SELECT note FROM t WHERE id = $1",
                                             "SELECT id FROM t WHERE id = $1",
                                             "INSERT INTO visit VALUES ($1)"};
    pqb_batch *batches[CALLERS];
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    int64_t merged = 0;
    int sends = 0;

    create_table();
    observe("INSERT INTO t SELECT n, n FROM generate_series(0, 99) n; CREATE TABLE visit (id int)");
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    for (int n = 0; n < CALLERS; n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], kinds[n % KINDS], pqb_int(n));
    }
    do {
        merged = COUNTER(pool, MERGED);
        run_together(pool, batches, CALLERS);
    } while (++sends < MOST_SENDS && COUNTER(pool, MERGED) - merged < CALLERS);

    CHECK_INT(COUNTER(pool, MERGED) - merged, CALLERS);
    CHECK_STR(PQgetvalue(pqb_result(batches[9], 0), 0, 0), "9");
    CHECK_SEEN("SELECT count(*) FROM visit", test_format("%d", sends * CALLERS / KINDS));
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(failures_stay_apart_in_a_shared_send)
{
    check_failures_stay_apart(0);
}

SCENARIO(failures_stay_apart_in_a_shared_transaction)
{
    check_failures_stay_apart(PQB_MERGE);
}

SCENARIO(failures_stay_apart_when_regrouped)
{
    check_failures_stay_apart(PQB_MERGE | PQB_REGROUP);
}

SCENARIO(batches_with_references_share_a_commit)
{
    pqb_batch *batches[CALLERS];
    create_table();
    observe("CREATE TABLE child (parent int REFERENCES t)");
    pqb_pool *const pool = open_pool(1);

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_case(PQB_MERGE | PQB_REGROUP, 2 * n);
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++)
        CHECK_STR(first_value(batches[n], 1), test_format("%d", 2 * n));
    CHECK_SEEN(COMMITS, "1");
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(one_bad_row_leaves_the_others_their_commit)
{
    pqb_batch *batches[CALLERS];
    create_table();
    pqb_pool *const pool = open_pool(1);

    for (int n = 0; n < CALLERS; n++)
        batches[n] = new_insert(PQB_MERGE, n == 7 ? -7 : n);
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++)
        CHECK_OUTCOMES(batches[n], n == 7 ? "F" : "C");
    CHECK_SEEN(COMMITS, "1");
    CHECK_INT(COUNTER(pool, SENDS), 2);
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

SCENARIO(a_statement_that_keeps_failing_stops_sharing_transactions)
{
    pqb_batch *batches[2];
    create_table();
    pqb_pool *const pool = open_pool(1);

    for (int round = 0; round < 100; round++) {
        batches[0] = new_insert(PQB_MERGE, -1);
        batches[1] = new_insert(PQB_MERGE, round);
        run_together(pool, batches, 2);
        free_batches(batches, 2);
    }
    CHECK_RANGE(COUNTER(pool, RESENDS), 2, 100);
    CHECK_SEEN(ROW_COUNT, "100");
    pqb_pool_free(pool);
}

SCENARIO(what_a_function_leaves_in_its_transaction_reaches_nobody)
{
    static const char *const setters[] = {"SELECT become('alice')",
                                          "SELECT set_config('app.who', 'alice', true)",
                                          "SELECT public.lower(1)"};
    observe("CREATE FUNCTION become(who text) RETURNS text LANGUAGE sql"
            " AS $$ SELECT set_config('app.who', who, true) $$;"
            "CREATE FUNCTION public.lower(int) RETURNS text LANGUAGE sql"
            " AS $$ SELECT become('alice') $$;"
            "CREATE VIEW who AS SELECT coalesce(current_setting('app.who', true), '')");
    pqb_pool *const pool = open_pool(1);

    for (size_t n = 0; n < COUNT_OF(setters); n++) {
        pqb_batch *batches[] = {new_batch(PQB_MERGE, setters[n]), new_batch(PQB_MERGE, setters[n])};
        pqb_batch_clear(batches[1]);
        pqb_add(batches[0], "TABLE who");
        pqb_add(batches[1], "TABLE who");
        run_together(pool, batches, 2);
        CHECK_STR(first_value(batches[0], 1), "alice");
        CHECK_STR(first_value(batches[1], 0), "");
        free_batches(batches, 2);
    }
    /* Only the plain set_config is seen for what it is. */
    CHECK_INT(COUNTER(pool, SHARED), 2);
    pqb_pool_free(pool);
}

SCENARIO(modes_and_independent_statements_are_kept)
{
    create_table();
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_insert(PQB_MERGE | PQB_READ_ONLY, 1), new_insert(PQB_MERGE, 2),
                            new_insert(PQB_MERGE | PQB_INDEPENDENT, -3), new_insert(PQB_MERGE, 4),
                            pqb_batch_new(PQB_MERGE)};

    add_id(batches[2], 3);
    run_together(pool, batches, COUNT_OF(batches));
    CHECK_STR(pqb_error_sqlstate(batches[0]), "25006");
    CHECK_OUTCOMES(batches[2], "FC");
    CHECK_STATUS(batches[4], PQB_OK);
    CHECK_SEEN(IDS, "2,3,4");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(a_changed_table_fails_nobody)
{
    static const char *const changes[] = {"SELECT", "ALTER TABLE t ADD more int",
                                          "ALTER TABLE t ALTER id TYPE bigint"};
    create_table();
    pqb_pool *const pool = open_pool(1);

    for (size_t round = 0; round < 2 * COUNT_OF(changes); round++) {
        pqb_batch *batches[4];
        observe(round % 2 ? "SELECT" : changes[round / 2]);
        for (size_t n = 0; n < COUNT_OF(batches); n++) {
            batches[n] = pqb_batch_new(0);
            pqb_add(batches[n], "SELECT * FROM t WHERE id = $1",
                    pqb_int(round < 4 ? 1 : 1LL << 40));
        }
        run_together(pool, batches, COUNT_OF(batches));
        for (size_t n = 0; n < COUNT_OF(batches); n++)
            CHECK_STATUS(batches[n], PQB_OK);
        free_batches(batches, COUNT_OF(batches));
    }
    pqb_pool_free(pool);
}

static void note_event(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                       int64_t time_ns)
{
    char *const events = pqb_batch_data(batch);

    (void)time_ns;
    CHECK(data != NULL && events != NULL);
    CHECK_INT(i, event == PQB_TRACE_RESULT ? 0 : PQB_NO_STATEMENT);
    CHECK_INT(pqb_status(batch), event == PQB_TRACE_FINISHED ? PQB_OK : PQB_E_PENDING);
    events[strlen(events)] = (char)('0' + event);
}

SCENARIO(the_trace_hook_sees_callers_batches_only)
{
    static const unsigned flags[] = {PQB_MERGE, PQB_MERGE, 0, 0, PQB_SETTLE};
    pqb_batch *batches[COUNT_OF(flags)];
    create_table();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_trace(pool, note_event, pool));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    for (size_t n = 0; n < COUNT_OF(flags); n++) {
        batches[n] = new_insert(flags[n], (int64_t)n);
        pqb_batch_set_data(batches[n], test_alloc(16));
    }
    run_together(pool, batches, COUNT_OF(flags));
    for (size_t n = 0; n < COUNT_OF(flags); n++)
        CHECK_STR(pqb_batch_data(batches[n]), flags[n] == PQB_SETTLE ? "1324" : "1234");
    CHECK_INT(pqb_pool_on_trace(pool, NULL, NULL), PQB_E_USAGE);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(flags));
}

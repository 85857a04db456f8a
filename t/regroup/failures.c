/* After an error, a missed count, a cancel or a change of the schema, all is as in order. */
#include "script.h"
#include "support.h"

#include <string.h>

#define SCHEMA                                                                                     \
    "CREATE TABLE t (k int PRIMARY KEY CHECK (k > 0), v int DEFAULT 0);"                           \
    "CREATE TABLE u (LIKE t INCLUDING ALL);"
#define INSERT_T "INSERT INTO t VALUES ($1)"
#define INSERT_U "INSERT INTO u VALUES ($1)"
#define BUMP_U "UPDATE u SET v = v + 1 WHERE k = $1"
#define ALL_KEYS "SELECT k FROM t UNION ALL SELECT k + 100 FROM u ORDER BY 1"

typedef struct {
    const char *added;
    const char *together;    /* the outcomes */
    const char *independent; /* K is kept */
    const char *kept;
} failure;

static const failure failures[] = {
    {"A1 B-1 A-2 B2", "RFSS", "KFFK", "1,102"},
    {"A1 B1 A-2 B2", "RRFS", "KKFK", "1,101,102"},
    /* In a statement that has moved, but is not merged. */
    {"A1 Cx A2 A3", "RFSS", "KFKK", "1,2,3"},
    {"A1 C1! A2 A3", "RFSS", "KFKK", "1,2,3"},
    {"A1 B1 C1! C2! A2 C3! B2", "RRRFSSS", "KKKFKFK", "1,2,101,102"},
    {"A1 C1! A1 A3", "RFSS", "KFFK", "1,3"},
    /* Behind a barrier, and between two stretches. */
    {"A1 B1 A2 B2 D0 A3 B3 A4 B4", "RRRRFSSSS", "KKKKFKKKK", "1,2,3,4,101,102,103,104"},
    {"A1 B1 A2 B2 D1 A3 B2 A4 B4", "RRRRRRFSS", "KKKKKKFKK", "1,2,3,4,101,102,104"},
    {"A1 C1! A2 C2 E A3 B3 A4 B4", "RFSSSSSSS", "KFKKKKKKK", "1,2,3,4,103,104"},
};

static script script_of(const char *added)
{
    return (script){
        {INSERT_T, INSERT_U, BUMP_U, "SELECT pg_backend_pid() / $1", "SHOW jit"}, added, NULL};
}

static const char *with_kept_as(const char *outcomes, char kept)
{
    char *const letters = test_format("%s", outcomes);

    for (char *letter = letters; *letter != '\0'; letter++)
        if (*letter == 'K')
            *letter = kept;
    return letters;
}

/* A new session for each, since failures pause merging. */
static void check_failure(const failure *test, unsigned flags, bool in_transaction)
{
    const script batch = script_of(test->added);
    const bool independent = (flags & PQB_INDEPENDENT) != 0;
    const char *const outcomes = independent ? test->independent : test->together;
    test_session s = script_open(flags);

    observe("DELETE FROM t; DELETE FROM u");
    script_fill(s.batch, &batch);
    if (in_transaction)
        test_query(s.pg, "BEGIN");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    /* Where the client checks a row count, the statements behind it may have run. */
    if (independent || strchr(test->added, '!') == NULL)
        CHECK_OUTCOMES(s.batch, with_kept_as(outcomes, in_transaction ? 'U' : 'C'));
    CHECK_INT(pqb_error_index(s.batch), strchr(outcomes, 'F') - outcomes);

    int64_t merged = 0;
    for (size_t i = 0; i < pqb_batch_size(s.batch); i++)
        merged += pqb_merged(s.batch, i, NULL);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), merged);
    if (in_transaction)
        test_query(s.pg, "COMMIT");
    CHECK_SEEN(ALL_KEYS, independent ? test->kept : "");
    check_reusable(&s);
    test_close(&s);
}

static void check_failures(unsigned flags, bool in_transaction)
{
    observe(SCHEMA);
    /* The quick form gives each case one of the two kinds of transaction. */
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (test_full() || (i % 2 == 1) == in_transaction)
            check_failure(&failures[i], flags, in_transaction);
}

SCENARIO(in_its_own_transaction)
{
    check_failures(0, false);
}

SCENARIO(in_the_callers_transaction)
{
    check_failures(0, true);
}

SCENARIO(among_independent_statements)
{
    check_failures(PQB_INDEPENDENT, false);
}

SCENARIO(among_independent_statements_in_a_transaction)
{
    check_failures(PQB_INDEPENDENT, true);
}

SCENARIO(a_constraint_that_is_broken_in_passing_goes_unnoticed)
{
    static const script early_line = {{INSERT_T, INSERT_U}, "A1 B2 A2 B1", NULL};
    test_session s = script_open(0);

    observe(SCHEMA "ALTER TABLE u ADD FOREIGN KEY (k) REFERENCES t");
    script_fill(s.batch, &early_line);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(ALL_KEYS, "1,2,101,102");
    test_close(&s);
}

SCENARIO(a_batch_that_has_run_can_grow_and_run_again)
{
    static const script reads = {
        {"SELECT k FROM t WHERE k = $1", "SELECT k FROM u WHERE k = $1"}, "A1 B1 A2 B2", NULL};
    test_session s = script_open(0);

    observe(SCHEMA "INSERT INTO t SELECT generate_series(1, 100)");
    script_fill(s.batch, &reads);
    CHECK_STR(script_run(&s, &reads), "A1 A2 B1 B2");
    for (int k = 5; k <= 100; k++)
        CHECK_OK(pqb_add(s.batch, reads.forms[0], pqb_int(k)));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 2), "2");
    CHECK_STR(first_value(s.batch, 99), "100");
    test_close(&s);
}

/* ---- Changes by another connection ---- */

/* B moves but does not merge, so no chunk brings its guard. */
static void check_change(unsigned flags, const char *change, const char *query, const char *seen)
{
    static const script first = {{"INSERT INTO t (k) VALUES ($1)", INSERT_U}, "A1 B1 A2", NULL};
    static const script second = {{"INSERT INTO t (k) VALUES ($1)", INSERT_U}, "A3 B3 A4", NULL};
    test_session s = script_open(flags);

    observe("DROP TABLE IF EXISTS t, u CASCADE;" SCHEMA
            "CREATE SEQUENCE s OWNED BY t.v; ALTER TABLE t ALTER v SET DEFAULT nextval('s')");
    script_fill(s.batch, &first);
    CHECK_STR(script_run(&s, &first), "A1 A2 B1");
    observe(change);
    script_fill(s.batch, &second);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1, 2);
    CHECK_SEEN(query, seen);
    test_close(&s);
}

SCENARIO(a_statement_that_only_moves_is_guarded)
{
    observe("CREATE FUNCTION count_t() RETURNS trigger LANGUAGE plpgsql AS"
            " 'BEGIN NEW.v := (SELECT count(*) FROM t); RETURN NEW; END'");
    for (unsigned flags = 0; flags <= PQB_INDEPENDENT; flags += PQB_INDEPENDENT) {
        check_change(flags,
                     "CREATE TRIGGER g BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION count_t()",
                     "SELECT v FROM u WHERE k = 3", "3");
        check_change(flags, "ALTER TABLE u ALTER v SET DEFAULT nextval('s')",
                     "SELECT t.v - u.v FROM t, u WHERE t.k = 4 AND u.k = 3", "1");
    }
}

SCENARIO(a_statement_that_only_moves_may_be_stale)
{
    static const script reads = {
        {"SELECT k FROM t WHERE k = $1", "SELECT * FROM u WHERE k = $1"}, "A1 B1 A2", NULL};

    observe(SCHEMA);
    for (unsigned flags = 0; flags <= PQB_INDEPENDENT; flags += PQB_INDEPENDENT) {
        test_session s = script_open(flags);
        script_fill(s.batch, &reads);
        for (int run = 0; run < 3; run++)
            CHECK_STR(script_run(&s, &reads), "A1 A2 B1");
        observe(test_format("ALTER TABLE u ADD w%u int", flags));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(PQnfields(pqb_result(s.batch, 1)), 3 + flags);
        test_close(&s);
    }
}

/* A snapshot can hide a new trigger, so each guard must first have been prepared. */
SCENARIO(under_repeatable_read)
{
    test_session s = script_open(PQB_REPEATABLE_READ);
    const char *sent = "";

    observe(SCHEMA "ALTER TABLE u ADD FOREIGN KEY (k) REFERENCES t");
    for (int k = 1; k < 8; k += 2) {
        const script order = script_of(test_format("A%d B%d A%d B%d", k, k, k + 1, k + 1));
        script_fill(s.batch, &order);
        sent = script_run(&s, &order);
        CHECK_OUTCOMES(s.batch, "CCCC");
    }
    CHECK_STR(sent, "A7 A8 B7 B8");
    test_close(&s);
}

/* ---- Locks and cancels ---- */

static void cancel_at_lock(unsigned flags, const char *outcomes)
{
    const script waits = script_of("A1 C1 A2 A3");
    test_session s = script_open(flags);
    PGconn *const holder = test_connect();

    test_query(holder, "BEGIN; SELECT FROM u FOR UPDATE");
    script_fill(s.batch, &waits);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    /* On a busy machine, the stretch's own short wait can look like the statement's. */
    while (pqb_counter(s.conn, PQB_COUNT_RESENDS) == 0)
        turn(s.conn, 2);
    run_until_blocked(&s);
    observe(test_format("SELECT pg_cancel_backend(%d)", PQbackendPID(s.pg)));
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, outcomes);
    CHECK_STR(sqlstate_of(s.batch, 1), "57014");
    PQfinish(holder);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(a_cancel_fails_the_statement_that_waits)
{
    observe(SCHEMA "INSERT INTO u VALUES (1)");
    cancel_at_lock(0, "RFSS");
    CHECK_SEEN(ALL_KEYS, "101");
    cancel_at_lock(PQB_INDEPENDENT, "CFCC");
    CHECK_SEEN(ALL_KEYS, "1,2,3,101");
}

/* The function cancels its own backend once, in the middle of the stretch. */
static void cancel_midway(size_t first_group, bool in_transaction, const char *outcomes,
                          const char *kept)
{
    test_session s = script_open(PQB_INDEPENDENT);

    observe("DELETE FROM t; DELETE FROM u; ALTER SEQUENCE calls RESTART");
    CHECK_OK(pqb_group_begin(s.batch, 0));
    for (size_t i = 0; i < 6; i++) {
        pqb_add(s.batch, i % 2 == 0 ? INSERT_T : "INSERT INTO u VALUES (cancels($1::int))",
                pqb_int((int64_t)i + 1));
        if (i + 1 == first_group)
            CHECK_OK(pqb_group_end(s.batch));
    }
    if (in_transaction)
        test_query(s.pg, "BEGIN");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, outcomes);
    CHECK_STR(sqlstate_of(s.batch, 0), "57014");
    if (in_transaction)
        test_query(s.pg, "COMMIT");
    CHECK_SEEN(ALL_KEYS, kept);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(a_cancel_in_an_independent_stretch_fails_its_first_group)
{
    observe(SCHEMA
            "CREATE SEQUENCE calls;"
            "CREATE FUNCTION cancels(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN"
            " IF nextval('calls') = 2 THEN"
            " PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(10); END IF;"
            " RETURN k; END$$");
    cancel_midway(1, false, "FCCCCC", "3,5,102,104,106");
    cancel_midway(3, true, "FSSUUU", "5,104,106");
}

SCENARIO(a_deadline_keeps_no_part_of_a_stretch)
{
    const script waits = script_of("A1 C1 A2 A3");
    test_session s = script_open(0);

    observe(SCHEMA "INSERT INTO u VALUES (1)");
    observe("BEGIN; SELECT FROM u FOR UPDATE");
    script_fill(s.batch, &waits);
    CHECK_OK(pqb_batch_set_deadline(s.batch, 200));
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK(pqb_nothing_kept(s.batch));
    observe("ROLLBACK");
    CHECK_SEEN(ALL_KEYS, "101");
    check_reusable(&s);
    test_close(&s);
}

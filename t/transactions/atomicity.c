/* A batch acts as if it stood in BEGIN ... COMMIT, and the caller's own control works. */
#include "support.h"

#include <string.h>

#define PUT(key) "INSERT INTO t VALUES (" #key ")"
#define LOCK "LOCK TABLE t IN ROW SHARE MODE"
#define BREAK "SELECT 1/0"
#define COMMITS_INSIDE "CALL put_and_commit(7)"

typedef struct {
    const char *before; /* run on the PGconn first */
    const char *statements[9];
    const char *outcomes; /* "." matches any: for control statements, where no row can tell */
    const char *sqlstate;
    pqb_outcome last;
    PGTransactionStatusType left;
    const char *keys; /* what another connection then sees */
} story;

static void check_story(test_session *s, const story *tale)
{
    observe("DELETE FROM t");
    if (tale->before)
        test_queries(s->pg, tale->before);
    fill(s->batch, tale->statements);
    const int status = pqb_run(s->conn, s->batch);

    char *expected = test_format("%s", tale->outcomes);
    for (char *any; (any = strchr(expected, '.'));)
        *any = test_outcomes(s->batch)[any - expected];
    CHECK_OUTCOMES(s->batch, expected);
    CHECK_STR(pqb_error_sqlstate(s->batch), tale->sqlstate);
    CHECK_INT(status == PQB_OK, tale->sqlstate[0] == '\0');
    CHECK_INT(pqb_batch_outcome(s->batch), tale->last);
    CHECK_INT(PQtransactionStatus(s->pg), tale->left);
    CHECK_INT(pqb_is_clean(s->conn), tale->left == PQTRANS_IDLE);
    CHECK_SEEN(KEYS_IN_T, tale->keys);
    if (tale->keys[0] || strchr(expected, 'U'))
        CHECK(!pqb_nothing_kept(s->batch));
    if (tale->left != PQTRANS_IDLE)
        test_query(s->pg, "ROLLBACK");
}

/* Each story runs three times, so that it also meets its statements prepared. */
static void check_stories(const story *stories, size_t count)
{
    const char *notices;
    test_session s = open_with_table(0);
    collect_notices(s.pg, &notices);
    observe("CREATE TABLE deferred (a int UNIQUE DEFERRABLE INITIALLY DEFERRED);"
            "CREATE PROCEDURE put_and_commit(k int) LANGUAGE plpgsql AS"
            " $$BEGIN INSERT INTO t VALUES (k); COMMIT; PERFORM 1/k; END$$");
    for (size_t i = 0; i < count; i++) {
        for (int run = 0; run < 3; run++) {
            test_context("story %zu, run %d", i, run);
            check_story(&s, &stories[i]);
        }
    }
    test_close(&s);
}

#define COMMITTED "", PQB_COMMITTED, PQTRANS_IDLE
#define ROLLED_BACK(sqlstate) sqlstate, PQB_ROLLED_BACK, PQTRANS_IDLE
#define LEFT_OPEN "", PQB_UNCOMMITTED, PQTRANS_INTRANS
#define LEFT_FAILED(sqlstate) sqlstate, PQB_ROLLED_BACK, PQTRANS_INERROR

SCENARIO(the_callers_begin_commit_and_rollback)
{
    static const story stories[] = {
        {NULL, {"BEGIN", PUT(1), "COMMIT"}, "CCC", COMMITTED, "1"},
        {NULL, {"start transaction", PUT(1), "/* c */ end work;"}, "CCC", COMMITTED, "1"},
        {NULL, {"BEGIN", PUT(1), "ROLLBACK"}, "RR.", ROLLED_BACK(""), ""},
        {NULL, {"BEGIN", PUT(1), "ABORT", PUT(2)}, "RR.C", COMMITTED, "2"},
        {NULL, {"BEGIN", PUT(1)}, "UU", LEFT_OPEN, ""},
        {NULL, {"BEGIN", PUT(1), "COMMIT", PUT(2), BREAK}, "CCCRF", ROLLED_BACK("22012"), "1"},
        {NULL, {"BEGIN", PUT(1), "COMMIT AND CHAIN", PUT(2)}, "CC.U", LEFT_OPEN, "1"},
        {NULL, {"BEGIN", PUT(1), "ROLLBACK AND CHAIN", PUT(2), "END"}, "RR.CC", COMMITTED, "2"},
        {NULL, {"BEGIN", PUT(1), "BEGIN", PUT(2), "COMMIT"}, "CCCCC", COMMITTED, "1,2"},
        {NULL, {"BEGIN", BREAK, "ROLLBACK"}, "RFS", LEFT_FAILED("22012"), ""},
        {NULL,
         {"BEGIN", PUT(1), "INSERT INTO deferred VALUES (1), (1)", "COMMIT", PUT(2)},
         "RRRFS",
         ROLLED_BACK("23505"),
         ""},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(control_with_no_begin_before_it)
{
    static const story stories[] = {
        {NULL, {PUT(1), "COMMIT", PUT(2), BREAK}, "CCRF", ROLLED_BACK("22012"), "1"},
        {NULL, {PUT(1), "ROLLBACK", PUT(2)}, "R.C", COMMITTED, "2"},
        {NULL, {PUT(1), "BEGIN", PUT(2)}, "UUU", LEFT_OPEN, ""},
        {NULL, {PUT(1), "BEGIN", PUT(2), "ROLLBACK"}, "RRR.", ROLLED_BACK(""), ""},
        {NULL, {LOCK, PUT(1), "BEGIN", PUT(2)}, "UUUU", LEFT_OPEN, ""},
        {NULL, {LOCK, PUT(1), "COMMIT", LOCK, PUT(2)}, "CCCCC", COMMITTED, "1,2"},
        {NULL, {LOCK, BREAK, "BEGIN", PUT(2)}, "RFSS", ROLLED_BACK("22012"), ""},
        {NULL, {LOCK, "COMMIT", LOCK, BREAK}, "CCRF", ROLLED_BACK("22012"), ""},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(inside_the_callers_transaction)
{
    static const story stories[] = {
        {"BEGIN", {PUT(1), PUT(2)}, "UU", LEFT_OPEN, ""},
        {"BEGIN", {LOCK, "SAVEPOINT a", PUT(1)}, "UUU", LEFT_OPEN, ""},
        {"BEGIN", {PUT(1), BREAK, PUT(2)}, "RFS", LEFT_FAILED("22012"), ""},
        {"BEGIN", {LOCK, BREAK}, "RF", LEFT_FAILED("22012"), ""},
        {"BEGIN; " PUT(1), {PUT(2), "COMMIT"}, "CC", COMMITTED, "1,2"},
        {"BEGIN; " PUT(1), {PUT(2), "ROLLBACK", LOCK, PUT(3)}, "R.CC", COMMITTED, "3"},
        {"BEGIN; SAVEPOINT a", {PUT(1), "ROLLBACK TO a", PUT(2), "END"}, "R.CC", COMMITTED, "2"},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(savepoints)
{
    static const story stories[] = {
        {NULL, {PUT(1), "SAVEPOINT a", PUT(2), "ROLLBACK TO a", PUT(3)}, "C.R.C", COMMITTED, "1,3"},
        {NULL, {"SAVEPOINT a", PUT(1), "RELEASE a"}, "CCC", COMMITTED, "1"},
        {NULL,
         {"SAVEPOINT a", PUT(1), "SAVEPOINT a", PUT(2), "ROLLBACK TO SAVEPOINT A"},
         ".C.R.",
         COMMITTED,
         "1"},
        {NULL,
         {"SAVEPOINT a", PUT(1), "SAVEPOINT a", PUT(2), "RELEASE a", "ROLLBACK WORK TO \"a\""},
         ".RRRR.",
         COMMITTED,
         ""},
        {NULL,
         {"SAVEPOINT \"A\"", PUT(1), "SAVEPOINT a", PUT(2), "ROLLBACK TO \"A\"", PUT(3)},
         ".RRR.C",
         COMMITTED,
         "3"},
        {NULL,
         {"SAVEPOINT savepoint", PUT(1), "SAVEPOINT b", "ROLLBACK TO savepoint", PUT(2)},
         ".RR.C",
         COMMITTED,
         "2"},
        {NULL, {PUT(1), "SAVEPOINT a", PUT(2), BREAK}, "RRRF", ROLLED_BACK("22012"), ""},
        {NULL, {PUT(1), "ROLLBACK TO absent"}, "RF", ROLLED_BACK("3B001"), ""},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(a_savepoint_name_that_outcomes_cannot_follow_is_refused)
{
    test_session s = open_with_table(0);
    FILL(s.batch, PUT(1), "SAVEPOINT U&\"\\0061\"", PUT(2), "ROLLBACK TO a");
    CHECK_RUN(s.conn, s.batch, PQB_E_USAGE);
    CHECK_OUTCOMES(s.batch, "SSSS");
    CHECK_CONTAINS(pqb_error_message(s.batch), "savepoint");
    test_close(&s);
}

SCENARIO(work_before_a_savepoint_outlives_a_failure)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "BEGIN", PUT(1), "SAVEPOINT a", PUT(2), BREAK);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_outcome_of(s.batch, 1), PQB_UNCOMMITTED);
    CHECK_INT(pqb_outcome_of(s.batch, 3), PQB_ROLLED_BACK);
    CHECK(!pqb_nothing_kept(s.batch));
    FILL(s.batch, "ROLLBACK TO a", PUT(3), "COMMIT");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(KEYS_IN_T, "1,3");
    test_close(&s);
}

SCENARIO(statements_that_need_a_real_block)
{
    static const story stories[] = {
        {NULL, {LOCK, PUT(1)}, "CC", COMMITTED, "1"},
        {NULL, {PUT(1), LOCK, BREAK}, "RRF", ROLLED_BACK("22012"), ""},
        {NULL, {PUT(1), "DECLARE c CURSOR FOR TABLE t", "FETCH c"}, "CCC", COMMITTED, "1"},
        {NULL, {PUT(1), COMMITS_INSIDE, PUT(2)}, "RFS", ROLLED_BACK("2D000"), ""},
        {NULL, {COMMITS_INSIDE, BREAK}, "FS", ROLLED_BACK("2D000"), ""},
        {NULL, {PUT(1), "DO $$BEGIN COMMIT; END$$", BREAK}, "RFS", ROLLED_BACK("2D000"), ""},
        {NULL, {PUT(1), "COMMIT", COMMITS_INSIDE, BREAK}, "CCFS", ROLLED_BACK("2D000"), "1"},
        {NULL, {"CREATE INDEX CONCURRENTLY ON t (a)", PUT(1)}, "FS", ROLLED_BACK("25001"), ""},
        {NULL,
         {"SET search_path = public", "CREATE INDEX CONCURRENTLY ON t (a)"},
         "RF",
         ROLLED_BACK("25001"),
         ""},
        {NULL, {"VACUUM t", PUT(1)}, "FS", ROLLED_BACK("25001"), ""},
        {NULL, {PUT(1), "ANALYZE", BREAK}, "RRF", ROLLED_BACK("22012"), ""},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(alone_in_a_batch_they_work)
{
    static const story stories[] = {
        {NULL, {"CREATE INDEX CONCURRENTLY ON t (a)"}, "C", COMMITTED, ""},
        {NULL, {"VACUUM t"}, "C", COMMITTED, ""},
        {NULL, {"DISCARD ALL"}, "C", COMMITTED, ""},
        {NULL, {COMMITS_INSIDE}, "C", COMMITTED, "7"},
    };
    check_stories(stories, COUNT_OF(stories));
}

SCENARIO(a_lone_statement_may_have_kept_something)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "DO $$BEGIN " PUT(1) "; COMMIT; PERFORM 1/0; END$$");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_SEEN(KEYS_IN_T, "1");
    CHECK(!pqb_nothing_kept(s.batch));

    observe("CREATE TABLE twice AS VALUES (1), (1)");
    FILL(s.batch, "CREATE UNIQUE INDEX CONCURRENTLY half_made ON twice (column1)");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_SEEN("SELECT to_regclass('half_made')", "half_made");
    CHECK(!pqb_nothing_kept(s.batch));

    FILL(s.batch, PUT(1));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK(pqb_nothing_kept(s.batch));
    test_close(&s);
}

SCENARIO(local_settings_last_for_the_batch_and_do_not_warn)
{
    const char *notices;
    test_session s = test_open(0);
    collect_notices(s.pg, &notices);
    FILL(s.batch, "SET TRANSACTION READ ONLY", "SET LOCAL work_mem = '7MB'",
         "SET CONSTRAINTS ALL DEFERRED", "SHOW work_mem", "SHOW transaction_read_only");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 3), "7MB");
    CHECK_STR(first_value(s.batch, 4), "on");
    CHECK_STR(test_query(s.pg, "SHOW work_mem"), "4MB");
    CHECK_STR(notices, "");
    test_close(&s);
}

SCENARIO(nothing_takes_a_snapshot_before_begin)
{
    test_session s = open_with_table(0);
    for (int run = 0; run < 3; run++) {
        FILL(s.batch, "BEGIN ISOLATION LEVEL SERIALIZABLE", "SHOW transaction_isolation");
        add_inserts(s.batch, run * 2, run * 2 + 1);
        pqb_add(s.batch, "COMMIT");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 1), "serializable");
    }
    test_close(&s);
}

SCENARIO(a_failed_transaction_is_named_and_can_be_ended)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "BEGIN", BREAK, "ROLLBACK");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_CONTAINS(pqb_error_message(s.batch), "failed transaction");
    FILL(s.batch, PUT(1), PUT(2));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "25P02");
    CHECK_OUTCOMES(s.batch, "FS");
    FILL(s.batch, "ROLLBACK", PUT(3));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(KEYS_IN_T, "3");
    test_close(&s);
}

/* The server answers this COMMIT with ROLLBACK, and with no error. */
SCENARIO(committing_a_failed_transaction_is_no_success)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "BEGIN", PUT(1), BREAK);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    FILL(s.batch, "COMMIT");
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_ROLLED_BACK);
    CHECK_SEEN(KEYS_IN_T, "");
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_prepared_transaction_is_not_committed)
{
    test_session s = open_with_table(0);
    FILL(s.batch, "BEGIN", PUT(1), "PREPARE TRANSACTION 'later'", PUT(2));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const char *keys = observe(KEYS_IN_T);
    const char *outcomes = test_outcomes(s.batch);
    CHECK(!pqb_nothing_kept(s.batch));

    FILL(s.batch, "COMMIT PREPARED 'later'");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(keys, "2");
    CHECK_STR(outcomes, "UUUC");
    CHECK_SEEN(KEYS_IN_T, "1,2");
    test_close(&s);
}

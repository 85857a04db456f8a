/* Merged independent statements among bad rows and other connections' locks. */
#include "support.h"

enum { MERGED_EACH = PQB_INDEPENDENT | PQB_MERGE };

/* Inserts count ids from first on. If bad_every is not 0, one in that many is negative. */
static void load(test_session *s, int first, int count, int bad_every)
{
    pqb_batch_clear(s->batch);
    for (int id = first; id < first + count; id++)
        add_id(s->batch, bad_every > 0 && id % bad_every == 1 ? -id : id);
    CHECK_RUN(s->conn, s->batch, bad_every > 0 ? PQB_E_STATEMENT : PQB_OK);
    for (int id = first; id < first + count; id++)
        CHECK_INT(pqb_outcome_of(s->batch, (size_t)(id - first)),
                  bad_every > 0 && id % bad_every == 1 ? PQB_FAILED : PQB_COMMITTED);
}

/* Each failed chunk is one resend. The count of waits would depend on the machine's timing. */
SCENARIO(resends_do_not_grow_with_the_bad_rows)
{
    static const int bad_every[] = {2, 10, 100, 500};
    enum { ROWS = 8000 };

    for (size_t n = 0; n < COUNT_OF(bad_every); n++) {
        test_context("one in %d", bad_every[n]);
        test_session s = open_with_ids(MERGED_EACH);
        load(&s, 0, ROWS, bad_every[n]);
        CHECK_SEEN(ROW_COUNT, test_format("%d", ROWS - ROWS / bad_every[n]));
        CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1, 32);
        test_close(&s);
        observe("DROP TABLE t");
    }
}

SCENARIO(the_pause_outlasts_a_batch_and_then_ends)
{
    test_session s = open_with_ids(MERGED_EACH);
    const char *why = NULL;

    load(&s, 0, 1000, 10);
    load(&s, 1000, 1000, 0);
    CHECK(!pqb_merged(s.batch, 0, &why));
    CHECK_CONTAINS(why, "for a while");
    load(&s, 2000, 8000, 0);
    CHECK(pqb_merged(s.batch, 7990, NULL));
    load(&s, 10000, 1000, 0);
    CHECK(pqb_merged(s.batch, 0, NULL));
    test_close(&s);
}

/* A chunk that waited for the last row would hold the first, and the two would deadlock. */
SCENARIO(a_chunk_gets_no_other_connection_aborted)
{
    enum { ROWS = 40 };
    test_session s = test_open(MERGED_EACH);
    PGconn *const other = test_connect();

    observe(test_format("CREATE TABLE t (id int PRIMARY KEY, n int);"
                        "INSERT INTO t SELECT g, 0 FROM generate_series(1, %d) g",
                        ROWS));
    for (int id = 1; id <= ROWS; id++)
        pqb_add(s.batch, "UPDATE t SET n = n + 1 WHERE id = $1", pqb_int(id));
    test_query(other, test_format("BEGIN; UPDATE t SET n = n + 10 WHERE id = %d", ROWS));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    test_query(other, "SET lock_timeout = '500ms'; UPDATE t SET n = n + 10 WHERE id = 1; COMMIT");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK(pqb_merged(s.batch, 0, NULL));
    CHECK_SEEN("SELECT n, count(*) FROM t GROUP BY n ORDER BY n", "1|38,11|2");
    PQfinish(other);
    test_close(&s);
}

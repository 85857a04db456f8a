/* What leaves, and when. */
#include "interpose.h"
#include "spy.h"
#include "support.h"

#include <unistd.h>

static size_t consumes, needless_consumes;

int PQconsumeInput(PGconn *conn)
{
    if (CALLER_IS_OURS()) {
        consumes++;
        needless_consumes += !PQisBusy(conn);
    }
    return REAL(PQconsumeInput)(conn);
}

SCENARIO(nothing_leaves_before_the_seal)
{
    test_session s = open_with_table(0);
    pqb_batch *unsealed = pqb_batch_new(0);
    test_learn_route(&s);
    spy_on(s.pg);
    add_inserts(unsealed, 1, 20000);
    CHECK_OK(pqb_process(s.conn));
    CHECK_INT(PQflush(s.pg), 0);
    CHECK_INT(spy.sends, 0);

    /* Not even beside another batch. */
    add_inserts(s.batch, 0, 0);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    pqb_batch_free(unsealed);
    CHECK_OK(pqb_detach(s.conn));
    s.conn = NULL;
    CHECK_INT(spy.sends, 1);
    CHECK_INT(spy_messages('E'), 1);
    CHECK_SEEN(KEYS_IN_T, "0");
    test_close(&s);
}

SCENARIO(the_seal_sends_at_once)
{
    test_session s = open_with_table(0);
    add_inserts(s.batch, 1, 3);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    AWAIT_SEEN(KEYS_IN_T, "1,2,3");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    test_close(&s);
}

static void check_one_send(test_session *s, int status)
{
    spy_on(s->pg);
    const int64_t waits = pqb_counter(s->conn, PQB_COUNT_WAITS);
    CHECK_RUN(s->conn, s->batch, status);
    CHECK_INT(spy.sends, 1);
    CHECK_INT(spy.round_trips, 1);
    CHECK_INT(spy.empty_reads, 0);
    CHECK_INT(pqb_counter(s->conn, PQB_COUNT_WAITS) - waits, 1);
}

SCENARIO(a_small_batch_is_one_send_and_one_wait)
{
    observe("CREATE TABLE t (a int)");
    test_session s = test_open(0);
    for (int run = 0; run < 3; run++) {
        test_context("run %d", run);
        /* A first batch that mixes queries with writes waits for the probe. */
        if (run > 0)
            FILL(s.batch, "SELECT 1", "SELECT 2");
        add_inserts(s.batch, 1, 100);
        check_one_send(&s, PQB_OK);
        /* The first batch has a block. From libpq 17 on, a Sync goes before its COMMIT. */
        CHECK_RANGE(spy_messages('S'), 1, run == 0 ? 2 : 1);
        CHECK_INT(spy_messages('H'), 0);

        FILL(s.batch, "BEGIN", "SAVEPOINT a", "TABLE t", "RELEASE a", "COMMIT");
        check_one_send(&s, PQB_OK);
        FILL(s.batch, "SELECT 1", "SELECT 1/0", "SELECT 2");
        check_one_send(&s, PQB_E_STATEMENT);
    }
    test_close(&s);
}

SCENARIO(a_block_of_our_own_is_one_send_too)
{
    test_session s = open_with_table(0);
    test_learn_route(&s);
    FILL(s.batch, "LOCK t", "SELECT 1");
    check_one_send(&s, PQB_OK);
    test_close(&s);
}

/* The statements that the library adds to a batch of two inserts. */
static size_t additions(test_session *s)
{
    observe("DELETE FROM t");
    pqb_batch_clear(s->batch);
    add_inserts(s->batch, 1, 2);
    spy_on(s->pg);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    return spy_messages('E') - 2;
}

SCENARIO(a_direct_connection_needs_no_block_unless_it_is_forced)
{
    test_session s = open_with_table(0);
    CHECK_INT(additions(&s), 6); /* the probe, and a block */
    CHECK_INT(additions(&s), 0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_YES));
    CHECK_INT(additions(&s), 2);
    test_close(&s);

    s = test_open(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_YES));
    CHECK_INT(additions(&s), 6);
    CHECK_INT(additions(&s), 2);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_NO));
    CHECK_INT(additions(&s), 0);
    test_close(&s);
}

SCENARIO(a_full_cache_costs_no_second_send)
{
    test_session s = test_open(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 2));
    for (int run = 0; run < 8; run++) {
        const char *sql = test_format("SELECT %d", run);
        test_context("%s", sql);
        FILL(s.batch, sql, sql);
        check_one_send(&s, PQB_OK);
    }
    test_close(&s);
}

SCENARIO(a_large_batch_has_one_sync_and_full_sends)
{
    test_session s = open_with_table(0);
    test_learn_route(&s);
    add_inserts(s.batch, 1, 30000);
    spy_on(s.pg);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(spy_messages('E'), 30000);
    CHECK_INT(spy_messages('S'), 1);
    CHECK_INT(spy_messages('H'), 0);
    CHECK_RANGE(spy.sends, 1, spy.bytes_sent / 4096);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_WAITS), 1);
    test_close(&s);
}

SCENARIO(batches_sealed_in_a_row_share_their_wait)
{
    test_session s = open_with_table(0);
    pqb_batch *batches[100];

    for (int warm = 0; warm <= 1; warm++) {
        const int64_t waits = pqb_counter(s.conn, PQB_COUNT_WAITS);
        for (int i = 0; i < (int)COUNT_OF(batches); i++) {
            batches[i] = pqb_batch_new(0);
            add_inserts(batches[i], 1000 * warm + 2 * i, 1000 * warm + 2 * i + 1);
            CHECK_OK(pqb_seal(s.conn, batches[i]));
        }
        for (size_t i = 0; i < COUNT_OF(batches); i++) {
            CHECK_OK(pqb_wait(s.conn, batches[i]));
            pqb_batch_free(batches[i]);
        }
        /* At first the others wait for the probe, which may be answered before its batch. */
        CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_WAITS) - waits, 1, warm ? 1 : 2);
    }
    test_close(&s);
}

SCENARIO(a_later_batch_does_not_wait_for_an_earlier_one)
{
    test_session s = open_with_table(0);
    pqb_batch *later = pqb_batch_new(0);
    test_learn_route(&s);
    close_gate();
    FILL(s.batch, WAIT_AT_GATE);
    add_inserts(s.batch, 1, 2);
    add_inserts(later, 3, 4);
    spy_on(s.pg);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_seal(s.conn, later));
    CHECK_INT(spy.sends, 2);
    CHECK_INT(spy_messages('S'), 2);
    open_gate();
    CHECK_OK(pqb_wait(s.conn, later));
    CHECK_INT(spy.sends, 2);
    pqb_batch_free(later);
    test_close(&s);
}

SCENARIO(input_is_read_only_while_libpq_is_busy)
{
    test_session s = test_open(0);
    for (int i = 0; i < 100; i++)
        pqb_add(s.batch, "SELECT repeat('x', $1)", pqb_int(i * 100));
    for (int run = 0; run < 20; run++) {
        CHECK_OK(pqb_seal(s.conn, s.batch));
        if (run % 2)
            CHECK_OK(pqb_wait(s.conn, s.batch));
        else
            while (!pqb_next_done(s.conn))
                turn_loop(s.conn);
    }
    CHECK(consumes >= 20);
    CHECK_INT(needless_consumes, 0);
    test_close(&s);
}

SCENARIO(the_counters_agree_with_what_happened)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1", "SELECT 1", "SELECT 1");
    spy_on(s.pg);
    for (int run = 0; run < 5; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_BATCHES), 5);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_STATEMENTS), 15);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_FLUSHES), spy.sends);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_READS), consumes);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_WAITS), spy.round_trips);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS), 14);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), 0);

    pqb_detach(s.conn);
    s.conn = pqb_attach(s.pg);
    for (pqb_counter_id which = PQB_COUNT_BATCHES; which <= PQB_COUNT_RESENDS; which++)
        CHECK_INT(pqb_counter(s.conn, which), 0);
    test_close(&s);
}

/* t/wire.t runs this under strace, and reads what lies between the marks. */
static void mark(const char *name)
{
    CHECK(access(test_format("pqbatch-mark-%s", name), F_OK) != 0);
}

SCENARIO(marked_for_strace)
{
    observe("CREATE TABLE t (a int)");
    test_session s = test_open(0);
    mark("adding");
    add_inserts(s.batch, 1, 100);
    mark("cold");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    mark("warm");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    mark("end");
    CHECK_SEEN("SELECT count(*) FROM t", "200");
    test_close(&s);
}

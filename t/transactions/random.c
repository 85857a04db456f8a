/*
 * Random batches of writes, failures and transaction control, several in flight
 * at once. Whatever they do, each outcome must agree with the table.
 */
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BATCHES = 3, MOST_STATEMENTS = 7 };

static const char *const others[] = {"BEGIN",
                                     "BEGIN",
                                     "COMMIT",
                                     "COMMIT",
                                     "ROLLBACK",
                                     "COMMIT AND CHAIN",
                                     "SAVEPOINT a",
                                     "SAVEPOINT a",
                                     "SAVEPOINT b",
                                     "ROLLBACK TO a",
                                     "ROLLBACK TO b",
                                     "RELEASE a",
                                     "SELECT 1/0",
                                     "LOCK t IN ROW SHARE MODE",
                                     "DEALLOCATE ALL",
                                     "INSERT INTO deferred VALUES (1), (1)",
                                     "SELEC",
                                     "DO $$BEGIN END$$",
                                     "ROLLBACK AND CHAIN",
                                     ""};

typedef struct {
    pqb_batch *batch;
    int keys[MOST_STATEMENTS]; /* 0 for a statement that inserts none */
} trial;

static uint64_t state;
static int last_key;

static size_t pick(size_t below)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % below;
}

static void invent(trial *t)
{
    pqb_batch_clear(t->batch);
    const size_t size = 1 + pick(MOST_STATEMENTS);
    for (size_t i = 0; i < size; i++) {
        t->keys[i] = pick(2) ? ++last_key : 0;
        if (t->keys[i])
            add_inserts(t->batch, t->keys[i], t->keys[i]);
        else
            CHECK_OK(pqb_add(t->batch, others[pick(COUNT_OF(others))]));
    }
}

static const char *describe(const trial *trials, size_t count)
{
    const char *text = "";
    for (size_t b = 0; b < count; b++) {
        text = test_format("%s\n    %s:", text, test_outcomes(trials[b].batch));
        for (size_t i = 0; i < MOST_STATEMENTS && pqb_sql(trials[b].batch, i); i++)
            text = test_format("%s %s;", text,
                               trials[b].keys[i] ? "insert" : pqb_sql(trials[b].batch, i));
    }
    return text;
}

static bool holds(const char *keys, int key)
{
    return strstr(test_format(",%s,", keys), test_format(",%d,", key)) != NULL;
}

/* Commits all that can still be saved of the open transaction. */
static void salvage(PGconn *pg)
{
    if (PQtransactionStatus(pg) == PQTRANS_INERROR)
        PQclear(PQexec(pg, "ROLLBACK TO a"));
    if (PQtransactionStatus(pg) == PQTRANS_INERROR)
        PQclear(PQexec(pg, "ROLLBACK TO b"));
    if (PQtransactionStatus(pg) != PQTRANS_IDLE)
        PQclear(PQexec(pg, "COMMIT"));
}

static void check_trial(const trial *t, const char *before, const char *after, bool is_last,
                        const char *own_view)
{
    const char *outcomes = test_outcomes(t->batch);
    CHECK(strpbrk(outcomes, "P?") == NULL);
    if (pqb_status(t->batch) == PQB_OK)
        CHECK(strpbrk(outcomes, "FS") == NULL);

    /* No statement of ours may fail where plain statements would not. */
    CHECK(strcmp(pqb_error_sqlstate(t->batch), "42P05") != 0);
    CHECK(strcmp(pqb_error_sqlstate(t->batch), "26000") != 0);

    for (size_t i = 0; i < MOST_STATEMENTS && outcomes[i]; i++) {
        const int key = t->keys[i];
        if (key == 0)
            continue;
        if (outcomes[i] == 'C')
            CHECK(holds(before, key));
        else if (outcomes[i] != 'U' || pqb_nothing_kept(t->batch))
            CHECK(!holds(after, key));
        else if (is_last)
            CHECK(!holds(before, key) && (!own_view || holds(own_view, key)));
        if (pqb_nothing_kept(t->batch))
            CHECK(!holds(after, key));
    }
}

static bool mentions_begin(const trial *trials, size_t count)
{
    const char *text = describe(trials, count);
    return strstr(text, " BEGIN;") || strstr(text, "CHAIN");
}

SCENARIO(outcomes_agree_with_the_table)
{
    const char *seed = getenv("PQB_TEST_SEED"), *notices;
    state = seed ? strtoull(seed, NULL, 10) : 1;
    observe("CREATE TABLE deferred (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    test_session s = open_with_table(0);
    trial trials[MOST_BATCHES] = {0};
    for (size_t b = 0; b < MOST_BATCHES; b++)
        trials[b].batch = pqb_batch_new(0);

    for (int round = 0; round < (test_full() ? 30000 : 1500); round++) {
        const size_t count = 1 + pick(MOST_BATCHES);
        test_watchdog(60);
        collect_notices(s.pg, &notices);
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, (int64_t)pick(4) * 2));
        for (size_t b = 0; b < count; b++) {
            invent(&trials[b]);
            CHECK_OK(pqb_seal(s.conn, trials[b].batch));
            if (pick(3) == 0)
                CHECK_OK(pqb_drain(s.conn));
        }
        CHECK_OK(pqb_drain(s.conn));
        test_context("round %d%s", round, describe(trials, count));

        const PGTransactionStatusType left = PQtransactionStatus(s.pg);
        CHECK(left == PQTRANS_IDLE || mentions_begin(trials, count));
        const char *before = observe(KEYS_IN_T);
        const char *own_view = left == PQTRANS_INTRANS ? test_query(s.pg, KEYS_IN_T) : NULL;
        salvage(s.pg);
        const char *after = observe("DELETE FROM t RETURNING a");
        for (size_t b = 0; b < count; b++)
            check_trial(&trials[b], before, after, b + 1 == count, own_view);
        if (round % 200 == 199)
            observe("TRUNCATE t, deferred");
    }
    for (size_t b = 0; b < MOST_BATCHES; b++)
        pqb_batch_free(trials[b].batch);
    test_close(&s);
}

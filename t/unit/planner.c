/* The steps that the planner makes of a batch. planner_rig.c explains the letters and the steps. */
#include "planner_rig.h"

#include <string.h>

#define IDLE PQBI_TX_IDLE
#define OPEN PQBI_TX_OPEN
#define PROBE "BEGIN ISOLATION LEVEL READ COMMITTED probe probe COMMIT "

typedef struct {
    unsigned flags;
    pqbi_tx tx;
    const char *script;
    const char *steps;
} example;

static void check_examples(pqbi_route_kind route, const example *examples, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        rig *r = rig_new(route);
        test_context("%s with flags %u", examples[n].script, examples[n].flags);
        rig_start(r, examples[n].flags, examples[n].script, examples[n].tx, false);
        CHECK_STR(rig_rest(r), examples[n].steps);
        rig_free(r);
    }
}

SCENARIO(one_transaction)
{
    static const example examples[] = {
        {0, IDLE, "", ""},
        {0, IDLE, "isd", "q0 q1 q2 Sync!"},
        {0, IDLE, "iisi", "Parse n0 n1 q2 n3 Sync!"},
        {PQB_NO_PREPARE, IDLE, "ii", "q0 q1 Sync!"},
        {0, OPEN, "is", "q0 q1 Sync"},
        {0, PQBI_TX_FAILED, "ii", "q0 q1 Sync"},
        {0, IDLE, "v", "q0! Sync!"},
        {0, IDLE, "li", "BEGIN q0 q1 Sync COMMIT! Sync"},
        {PQB_SERIALIZABLE, IDLE, "i", "BEGIN ISOLATION LEVEL SERIALIZABLE q0 Sync COMMIT! Sync"},
        {0, IDLE, "iBdC", "q0 q1 q2 q3! Sync"},
        {0, IDLE, "BiCdPs", "q0 q1 q2! BEGIN q3 q4 q5 COMMIT! Sync"},
        {0, IDLE, "BiAd", "q0 q1 q2! q3 Sync"},
        {0, IDLE, "ed", "vet q0 q1 Parse counts Sync!"},
        {0, OPEN, "eC", "SAVEPOINT vet q0 Parse counts RELEASE q1! Sync"},
        {PQB_NO_PREPARE, IDLE, "ed", "q0 q1 Flush | Sync!"},
        {PQB_NO_PREPARE, OPEN, "eC", "q0 Flush | q1! Sync"},
        {PQB_SETTLE, IDLE, "i", "q0 xact-id Flush | Sync!"},
        {PQB_SETTLE, IDLE, "BiCd", "q0 q1 xact-id Flush | q2! q3 xact-id Flush | Sync!"},
        {0, IDLE, "iyd", "BEGIN q0 Sync | copy1 | q2 Sync COMMIT! Sync"},
    };
    check_examples(PQBI_ROUTE_DIRECT, examples, COUNT_OF(examples));
}

SCENARIO(independent_statements)
{
    enum { EACH = PQB_INDEPENDENT };
    static const example examples[] = {
        {EACH, IDLE, "iis", "Parse n0 Sync! n1 Sync! q2 Sync!"},
        {EACH, IDLE, "ed", "vet q0 Parse counts Sync! | q1 Sync!"},
        {EACH | PQB_NO_PREPARE, IDLE, "ed", "q0 Flush | Sync! q1 Sync!"},
        {EACH | PQB_READ_ONLY, IDLE, "s", "BEGIN READ ONLY q0 Sync COMMIT! Sync"},
        {EACH, IDLE, "yd", "BEGIN Sync | copy0 | Sync COMMIT! Sync q1 Sync!"},
        {EACH, OPEN, "id",
         "SAVEPOINT q0 RELEASE SAVEPOINT Sync ROLLBACK-TO q1 RELEASE SAVEPOINT Sync ROLLBACK-TO "
         "RELEASE Sync"},
        {EACH, OPEN, "ts", "q0 Sync SAVEPOINT q1 RELEASE SAVEPOINT Sync ROLLBACK-TO RELEASE Sync"},
        {EACH, OPEN, "o",
         "SAVEPOINT q0 carry RELEASE carry SAVEPOINT Sync ROLLBACK-TO RELEASE Sync"},
    };
    check_examples(PQBI_ROUTE_DIRECT, examples, COUNT_OF(examples));
}

SCENARIO(behind_a_proxy)
{
    static const example examples[] = {
        {0, IDLE, "s", "q0 Sync!"},
        {0, IDLE, "v", "q0! Sync!"},
        {0, IDLE, "i", "BEGIN q0 Sync COMMIT! Sync"},
        {0, IDLE, "ss", "BEGIN Parse n0 n1 Sync COMMIT! Sync"},
        {0, IDLE, "isd", "BEGIN q0 primary q1 q2 Sync COMMIT! Sync"},
        {0, IDLE, "wi", "BEGIN q0 q1 Flush | Sync COMMIT! Sync"},
        {0, IDLE, "BsC", "q0 primary q1 q2! Sync"},
        {0, OPEN, "s", "primary q0 Sync"},
        {PQB_INDEPENDENT, IDLE, "is",
         "BEGIN q0 Sync COMMIT! Sync BEGIN primary q1 Sync COMMIT! Sync"},
        {PQB_INDEPENDENT, OPEN, "i",
         "SAVEPOINT SAVEPOINT' q0 SAVEPOINT' Sync ROLLBACK-TO' Sync RELEASE Sync"},
    };
    check_examples(PQBI_ROUTE_RELAYED, examples, COUNT_OF(examples));
}

SCENARIO(behind_a_pooler)
{
    static const example pooled[] = {
        {0, IDLE, "iid", "BEGIN Parse-unnamed u0 u1 q2 COMMIT! Sync"},
        {PQB_INDEPENDENT, IDLE, "ss", "q0 Sync! | q1 Sync! |"},
    };
    static const example split = {0, IDLE, "is",
                                  "BEGIN q0 Flush | primary q1 Flush | COMMIT! Sync"};

    check_examples(PQBI_ROUTE_POOLED, pooled, COUNT_OF(pooled));
    check_examples(PQBI_ROUTE_SPLIT, &split, 1);
}

SCENARIO(a_first_batch)
{
    static const example examples[] = {
        {0, IDLE, "s", "q0 Sync!"},
        {0, IDLE, "i", PROBE "BEGIN q0 Sync COMMIT! Sync"},
        {0, IDLE, "iBC", PROBE "Flush | q0 q1 q2! Sync"},
        {0, IDLE, "is", PROBE "BEGIN q0 primary q1 Flush | Sync COMMIT! Sync"},
        {0, OPEN, "i", "q0 Sync"},
        {PQB_INDEPENDENT, IDLE, "id", PROBE "BEGIN q0 Sync COMMIT! Sync | q1 Sync!"},
    };
    check_examples(PQBI_ROUTE_UNTESTED, examples, COUNT_OF(examples));
}

SCENARIO(an_old_libpq_sends_twice_only_for_a_follower)
{
    rig *r = rig_new(PQBI_ROUTE_DIRECT);

    rig_use_old_libpq(r);
    rig_start(r, 0, "ll", IDLE, false);
    CHECK_STR(rig_rest(r), "BEGIN q0 q1 COMMIT! Sync");
    CHECK(rig_holds_back(r));
    rig_start(r, 0, "ll", IDLE, true);
    CHECK_STR(rig_rest(r), "BEGIN q0 q1 Sync COMMIT! Sync");
    CHECK(!rig_holds_back(r));
    rig_free(r);
}

SCENARIO(a_streams_batch_has_no_sync)
{
    rig *r = rig_new(PQBI_ROUTE_DIRECT);
    rig_start_open_ended(r, "id");
    CHECK_STR(rig_rest(r), "BEGIN q0 q1 COMMIT! Flush");
    rig_free(r);
}

SCENARIO(prepared_statements_across_batches)
{
    rig *r = rig_new(PQBI_ROUTE_DIRECT);

    rig_start(r, 0, "i", IDLE, false);
    CHECK_STR(rig_rest(r), "q0 Sync!");
    rig_start(r, 0, "i", IDLE, false);
    CHECK_STR(rig_rest(r), "Parse n0 Sync!");
    rig_set_option(r, PQB_OPT_SAVEPOINT_LIMIT, 0);
    rig_start(r, 0, "ii", OPEN, false);
    CHECK_STR(rig_rest(r), "Parse-unnamed u0 u1 Sync");
    rig_set_option(r, PQB_OPT_SAVEPOINT_LIMIT, 1);
    rig_start(r, 0, "il", OPEN, false);
    CHECK_STR(rig_rest(r), "SAVEPOINT n0 RELEASE q1 Sync");
    CHECK(rig_holds_back(r));
    rig_start(r, 0, "i", OPEN, false);
    CHECK_STR(rig_rest(r), "n0 Sync");

    rig_set_option(r, PQB_OPT_CACHE_SIZE, 1);
    rig_start(r, 0, "dd", IDLE, false);
    CHECK_STR(rig_rest(r), "Close Parse n0 n1 Sync!");
    rig_use_old_libpq(r);
    rig_start(r, 0, "ss", IDLE, false);
    CHECK_STR(rig_rest(r), "DEALLOCATE Parse n0 n1 Sync!");
    rig_free(r);
}

SCENARIO(no_sync_commits_a_part_of_a_batch)
{
    rig *r = rig_new(PQBI_ROUTE_DIRECT);

    rig_start(r, 0, "id", IDLE, false);
    rig_stop(r);
    CHECK_STR(rig_rest(r), "");

    rig_start(r, PQB_NO_PREPARE, "id", IDLE, false);
    CHECK_STR(rig_once(r), "q0");
    rig_stop(r);
    CHECK_STR(rig_rest(r), "abort Sync");

    rig_start(r, PQB_NO_PREPARE, "id", IDLE, false);
    CHECK_STR(rig_once(r), "q0");
    rig_fail(r);
    CHECK_STR(rig_rest(r), "Sync");

    rig_start(r, PQB_NO_PREPARE, "e", IDLE, false);
    CHECK_STR(rig_until_wait(r), "q0 Flush");
    rig_miss(r);
    CHECK_STR(rig_rest(r), "abort Sync");

    rig_start(r, PQB_NO_PREPARE | PQB_INDEPENDENT, "ed", IDLE, false);
    CHECK_STR(rig_until_wait(r), "q0 Flush");
    rig_miss(r);
    CHECK_STR(rig_rest(r), "abort Sync q1 Sync!");

    rig_start(r, PQB_NO_PREPARE | PQB_INDEPENDENT, "ed", IDLE, false);
    CHECK_STR(rig_until_wait(r), "q0 Flush");
    rig_stop(r);
    CHECK_STR(rig_rest(r), "abort Sync");
    rig_free(r);
}

SCENARIO(a_merged_attempt_that_fails_goes_again_unmerged)
{
    enum { RUN = 16, MERGE = PQB_MERGE | PQB_NO_PREPARE };
    static const struct {
        pqbi_tx tx;
        pqbi_undo undo;
        const char *attempt;
        const char *again;
    } cases[] = {{IDLE, PQBI_UNDO_NOTHING, "ask Flush", "q0"},
                 {OPEN, PQBI_UNDO_SAVEPOINT, "SAVEPOINT ask Flush", "ROLLBACK-TO q0"}};

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        rig *r = rig_new(PQBI_ROUTE_DIRECT);
        rig_start(r, MERGE, memset(test_alloc(RUN + 1), 'i', RUN), cases[n].tx, false);
        CHECK_STR(rig_until_wait(r), cases[n].attempt);
        rig_fail(r);
        CHECK_STR(rig_rest(r), "Sync");
        rig_again(r, 0, cases[n].undo);
        CHECK_STR(rig_once(r), cases[n].again);
        CHECK(rig_holds_back(r));
        rig_free(r);
    }
}

SCENARIO(statements_go_by_position)
{
    static const size_t indexes[] = {2, 0, 3, 1};
    rig *r = rig_new(PQBI_ROUTE_DIRECT);

    rig_set_order(r, (pqbi_order){.indexes = indexes});
    rig_start(r, 0, "isid", IDLE, false);
    CHECK_STR(rig_rest(r), "Parse n2 n0 q3 q1 Sync!");
    rig_start(r, PQB_NO_PREPARE | PQB_INDEPENDENT, "esid", IDLE, false);
    CHECK_STR(rig_rest(r), "q2 Sync! q0 Flush | Sync! q3 Sync! q1 Sync!");
    rig_free(r);
}

SCENARIO(statements_that_share_a_fate_share_a_transaction)
{
    static const bool joins_previous[] = {false, true, false};
    rig *r = rig_new(PQBI_ROUTE_DIRECT);

    rig_set_order(r, (pqbi_order){.joins_previous = joins_previous});
    rig_start(r, PQB_NO_PREPARE | PQB_INDEPENDENT, "isd", IDLE, false);
    CHECK_STR(rig_rest(r), "q0 q1 Sync! q2 Sync!");
    rig_start(r, PQB_NO_PREPARE | PQB_INDEPENDENT, "isd", OPEN, false);
    CHECK_STR(rig_rest(r), "SAVEPOINT q0 q1 RELEASE SAVEPOINT Sync ROLLBACK-TO q2 RELEASE "
                           "SAVEPOINT Sync ROLLBACK-TO RELEASE Sync");
    rig_free(r);
}

/* Breaks the link at each byte of each workload, in both directions. */
#include "relay.h"
#include "sweep.h"
#include "trial.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_DEADLINE_MS = 15,
    LAST_DEADLINE_MS = 240,
    GRACE_MS = 10,
    PATIENT_MS = 20000,
    SHORTEST_MESSAGE = 5
};

typedef struct {
    const char *title;
    fault_kind kinds[2]; /* taken in turn */
    size_t samples;      /* offsets for each workload and direction, where not all are tried */
    const char *last_words;
    size_t last_words_length;
} sweep_plan;

typedef struct {
    relay *relay;
    test_session spare; /* straight to the server, for settling */
    int deadline_ms;    /* for each batch; a stall needs one */
    tally sum;
    size_t planned, struck, settled;
} bench;

static bool stalls(fault_kind kind)
{
    return kind == FAULT_STALL || kind == FAULT_OUTAGE;
}

/* Runs the workload once under the fault. Gives the bytes that it took, if asked. */
static void try_fault(bench *b, const workload *work, bool warm, link_fault fault, size_t *bytes)
{
    PGconn *pg = relay_connect(b->relay);
    pqb_conn *conn = test_attach(pg);
    trial t = trial_new(work);
    tally others = {0};

    test_watchdog(30);
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CANCEL_GRACE_MS, GRACE_MS));
    if (warm)
        trial_expect_success(work, conn, &others);
    t.deadline_ms = b->deadline_ms;
    relay_arm(b->relay, fault);
    trial_run(&t, conn);
    if (fault.kind == FAULT_NONE || fault.kind == FAULT_SPLIT)
        trial_check_undisturbed(&t);
    if (bytes)
        *bytes = relay_count(b->relay, fault.way);
    b->struck += relay_has_struck(b->relay);

    const trial next = trial_follow(&t, pg, conn);
    pqb_detach(conn);
    PQfinish(pg);
    relay_await_quiet(b->relay);
    if (trial_can_settle(&t)) {
        CHECK_OK(trial_settle(&t, b->spare.conn, PATIENT_MS));
        CHECK(!trial_can_settle(&t));
        b->settled++;
    }
    trial_release(&t);
    trial_verify(&t, &b->sum);
    trial_verify(&next, &others);
}

/* On a busy machine a short deadline can end the workload before it reaches the stall. */
static void try_until_struck(bench *b, const workload *work, bool warm, link_fault fault)
{
    const size_t struck = b->struck;

    b->deadline_ms = stalls(fault.kind) ? FIRST_DEADLINE_MS : 0;
    do {
        try_fault(b, work, warm, fault, NULL);
        b->deadline_ms *= 2;
    } while (stalls(fault.kind) && b->struck == struck && b->deadline_ms <= LAST_DEADLINE_MS);
    b->planned++;
}

static size_t measure(bench *b, const sweep_plan *plan, const workload *work, bool warm,
                      direction way)
{
    size_t bytes = 0;

    /* A deadline changes what is sent. */
    b->deadline_ms = stalls(plan->kinds[0]) ? PATIENT_MS : 0;
    test_context("%s, %s, undisturbed", work->name, warm ? "warm" : "cold");
    try_fault(b, work, warm, (link_fault){.kind = FAULT_NONE, .way = way}, &bytes);
    return bytes;
}

static bool merges(const workload *work)
{
    unsigned flags = 0;

    for (size_t part = 0; part < WORKLOAD_PARTS; part++)
        flags |= work->parts[part].flags;
    return (flags & PQB_MERGE) != 0;
}

/* Every offset, or a sample that has the edges of the commit and of its answer in it. */
static void sweep_one(bench *b, const sweep_plan *plan, size_t which, bool warm, direction way)
{
    const workload *work = &workloads[which];
    /* A first merge spends most of its bytes on the text of one question about the table. */
    const bool every_byte = test_full() && warm == merges(work);
    const size_t step = plan->last_words ? SHORTEST_MESSAGE : 1;
    const size_t bytes = measure(b, plan, work, warm, way);
    const size_t count = every_byte ? bytes / step + 1 : sweep_size(1, 8) * plan->samples;
    dice d = dice_for(which * 4 + (size_t)warm * 2 + way);

    for (size_t n = 0; n < count; n++) {
        const size_t edge = way == TO_SERVER ? bytes - roll(&d, 2) : bytes - 1 - roll(&d, 8);
        const size_t sampled = n == 0 && !warm ? edge : roll(&d, bytes);
        const link_fault fault = {plan->kinds[roll(&d, 2)], way, every_byte ? n * step : sampled,
                                  plan->last_words, plan->last_words_length};
        if (!sweep_takes(n))
            continue;
        test_context("%s, %s, fault %d at byte %zu of %zu to the %s, seed %llu", work->name,
                     warm ? "warm" : "cold", fault.kind, fault.offset, bytes,
                     way == TO_SERVER ? "server" : "client", (unsigned long long)sweep_seed());
        try_until_struck(b, work, warm, fault);
    }
}

static void sweep(const sweep_plan *plan)
{
    bench b = {.relay = relay_open(), .spare = test_open(0)};
    dice d = dice_for(plan->kinds[0]);

    workload_create_tables();
    for (size_t which = 0; which < workload_count; which++) {
        for (direction way = plan->last_words ? TO_CLIENT : TO_SERVER; way <= TO_CLIENT; way++) {
            const bool warm = !test_full() && roll(&d, 3) == 0;
            sweep_one(&b, plan, which, warm, way);
            if (test_full())
                sweep_one(&b, plan, which, true, way);
        }
    }
    CHECK(b.struck > 0);
    tally_print(plan->title, &b.sum);
    printf("%s: %zu of %zu faults struck, %zu lost commits settled\n", plan->title, b.struck,
           b.planned, b.settled);
    test_close(&b.spare);
    relay_close(b.relay);
}

SCENARIO(cut)
{
    sweep(&(sweep_plan){.title = "cut", .kinds = {FAULT_RESET, FAULT_CLOSE}, .samples = 6});
}

SCENARIO(split)
{
    sweep(&(sweep_plan){.title = "split", .kinds = {FAULT_SPLIT, FAULT_SPLIT}, .samples = 2});
}

SCENARIO(stall)
{
    sweep(&(sweep_plan){.title = "stall", .kinds = {FAULT_STALL, FAULT_OUTAGE}, .samples = 2});
}

/* ---- Errors that come from a pooler, while the server behind it may well commit ---- */

static size_t write_error(char *out, const char *severity, const char *sqlstate)
{
    const int fields = sprintf(out + SHORTEST_MESSAGE, "S%s%cV%s%cC%s%cMlast words%c", severity, 0,
                               severity, 0, sqlstate, 0, 0);
    const size_t length = SHORTEST_MESSAGE + (size_t)fields + 1;

    memset(out, 0, SHORTEST_MESSAGE);
    out[0] = 'E';
    out[SHORTEST_MESSAGE - 1] = (char)(length - 1);
    return length;
}

static void sweep_last_words(const char *title, const char *words, size_t length)
{
    sweep(&(sweep_plan){title, {FAULT_FAREWELL, FAULT_FAREWELL}, 3, words, length});
}

SCENARIO(two_fatal_errors)
{
    char words[256];
    size_t length = write_error(words, "FATAL", "57P01");
    length += write_error(words + length, "FATAL", "08006");
    sweep_last_words("two fatal errors", words, length);
}

SCENARIO(pooler_error)
{
    char words[256];
    sweep_last_words("a pooler's error", words, write_error(words, "ERROR", "08P01"));
}

SCENARIO(cut_just_after_the_sync)
{
    bench b = {.relay = relay_open()};
    const workload *work = workload_named("plain");
    size_t bytes = 0;

    workload_create_tables();
    try_fault(&b, work, false, (link_fault){.kind = FAULT_NONE, .way = TO_SERVER}, &bytes);
    b.sum = (tally){0};
    try_fault(&b, work, false, (link_fault){.kind = FAULT_RESET, .offset = bytes}, NULL);

    /* The server is quick, and its answer can slip through before the reset. */
    CHECK_INT(b.sum.unknown + b.sum.kept, strlen(work->fates));
    b.sum = (tally){0};
    /* A first batch would not have sent its commit yet. */
    try_fault(&b, work, true, (link_fault){.kind = FAULT_RESET, .way = TO_CLIENT}, NULL);
    CHECK_INT(b.sum.unknown, strlen(work->fates));
    CHECK_SEEN("SELECT count(*), count(DISTINCT id) FROM ledger", "15|15");
    relay_close(b.relay);
}

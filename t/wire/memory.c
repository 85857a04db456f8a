/* What the library allocates, apart from what libpq does. */
#include "interpose.h"
#include "spy.h"
#include "support.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static int64_t allocations, held, peak;

/* The blocks that make up held. The caller of free does not tell whose a block is. */
enum { BUCKETS = 4093, BUCKET_SIZE = 16 };
static uintptr_t blocks[BUCKETS][BUCKET_SIZE]; /* inverted, so that a leak checker ignores them */

EARLY static bool replace_in_bucket(const void *memory, const void *from, const void *to)
{
    uintptr_t *const bucket = blocks[(uintptr_t)memory % BUCKETS];
    for (int i = 0; i < BUCKET_SIZE; i++) {
        if (bucket[i] == (from ? ~(uintptr_t)from : 0)) {
            bucket[i] = to ? ~(uintptr_t)to : 0;
            return true;
        }
    }
    return false;
}

EARLY static void *count(void *memory)
{
    if (!replace_in_bucket(memory, NULL, memory))
        FAIL("the library holds too many blocks to follow");
    allocations++;
    held += (int64_t)malloc_usable_size(memory);
    peak = held > peak ? held : peak;
    return memory;
}

EARLY static void discount(void *memory)
{
    if (memory && replace_in_bucket(memory, memory, NULL))
        held -= (int64_t)malloc_usable_size(memory);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EARLY void *malloc(size_t size)
{
    void *const memory = real_malloc(size);
    return CALLER_IS_OURS() ? count(memory) : memory;
}

EARLY void *calloc(size_t number, size_t size)
{
    void *const memory = real_calloc(number, size);
    return CALLER_IS_OURS() ? count(memory) : memory;
}

EARLY void *realloc(void *old, size_t size)
{
    discount(old);
    void *const memory = real_realloc(old, size);
    return CALLER_IS_OURS() ? count(memory) : memory;
}

EARLY void free(void *memory)
{
    discount(memory);
    real_free(memory);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void start_counting(void)
{
    allocations = held = peak = 0;
}

static void refill_and_run(test_session *s)
{
    pqb_batch_clear(s->batch);
    for (int i = 0; i < 20; i++) {
        pqb_add(s->batch, "INSERT INTO m VALUES ($1, $2, $3)", pqb_int(i), pqb_text("note"),
                pqb_float(i / 3.0));
        pqb_add(s->batch, "SELECT $1::text", pqb_lend(pqb_text_n("lent", 3)));
    }
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    CHECK_STR(first_value(s->batch, 39), "len");
}

SCENARIO(a_warm_batch_allocates_nothing_outside_libpq)
{
    observe("CREATE TABLE m (a int, b text, c float8)");
    test_session s = test_open(0);
    start_counting();
    for (int run = 0; run < 3; run++)
        refill_and_run(&s);
    CHECK(allocations > 0);

    start_counting();
    for (int run = 0; run < 50; run++)
        refill_and_run(&s);
    CHECK_INT(allocations, 0);
    test_close(&s);
}

SCENARIO(literals_take_little_room_beside_their_text)
{
    const char *const line = repeated('v', 1000);
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE);
    int64_t text = 0;

    start_counting();
    for (int i = 0; i < 8000; i++) {
        char sql[1100];
        text += snprintf(sql, sizeof sql, "INSERT INTO m VALUES (%d, '%s', 0.5)", i, line);
        CHECK_OK(pqb_add(batch, sql));
    }
    CHECK_RANGE(peak, text, text * 4 / 3);
    pqb_batch_free(batch);
}

static int64_t peak_resident_bytes(void)
{
    struct rusage usage;
    CHECK_INT(getrusage(RUSAGE_SELF, &usage), 0);
    return (int64_t)usage.ru_maxrss * 1024;
}

SCENARIO(a_chunks_rows_are_dropped_as_they_come)
{
    static const char *const statements[] = {
        "SELECT repeat('v', 300000) FROM t WHERE a = $1",
        "DELETE FROM t WHERE a = $1 RETURNING repeat('v', 300000)",
        "INSERT INTO t VALUES ($1) RETURNING repeat('v', 300000)"};
    test_session s = open_with_table(PQB_MERGE | PQB_DISCARD_ROWS);
    const int64_t resident = peak_resident_bytes();

    observe("INSERT INTO t SELECT generate_series(1, 399)");
    for (size_t n = 0; n < COUNT_OF(statements); n++) {
        pqb_batch_clear(s.batch);
        for (int key = 1; key <= 400; key++)
            pqb_add(s.batch, statements[n], pqb_int(key));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(pqb_merged(s.batch, 0, NULL));
        CHECK_INT(pqb_affected(s.batch, 398), 1);
        CHECK_INT(pqb_affected(s.batch, 399), n == 2);
    }
#ifndef __SANITIZE_ADDRESS__ /* which keeps what is freed */
    CHECK_RANGE(peak_resident_bytes() - resident, 0, 48 * MEGABYTE);
#endif
    (void)resident;
    test_close(&s);
}

/* The resident size shows that libpq, too, is given only a window. */
SCENARIO(lent_values_are_not_copied)
{
    const char *value = repeated('v', MEGABYTE);
    test_session s = test_open(0);
    const int64_t resident = peak_resident_bytes();
    start_counting();
    for (int i = 0; i < 64; i++) {
        pqb_add(s.batch, "SELECT length($1::bytea)", pqb_lend(pqb_bytes(value, MEGABYTE)));
        pqb_add(s.batch, "SELECT length($1::text)", pqb_lend(pqb_text(value)));
    }
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_RANGE(peak, 1, MEGABYTE / 2);
    CHECK_RANGE(peak_resident_bytes() - resident, 0, 48 * MEGABYTE);
    test_close(&s);
}

typedef struct {
    int64_t memory, allocations, bytes_sent;
} cost;

static cost cost_of_inserts(int rows)
{
    observe("DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t (a int)");
    test_session s = test_open(0);
    start_counting();
    spy_on(s.pg);
    add_inserts(s.batch, 1000001, 1000000 + rows);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const cost result = {peak, allocations, (int64_t)spy.bytes_sent};
    CHECK_SEEN("SELECT count(*) FROM t", test_format("%d", rows));
    test_close(&s);
    return result;
}

/* Time is the benchmark's to measure. A buffer that doubles may be just past a step. */
SCENARIO(ten_times_the_statements_cost_ten_times_as_much)
{
    const int rows = test_full() ? 100000 : 10000;
    test_watchdog(300);
    const cost small = cost_of_inserts(rows), large = cost_of_inserts(10 * rows);
    CHECK_RANGE(large.bytes_sent, 9 * small.bytes_sent, 10 * small.bytes_sent);
    CHECK_RANGE(large.allocations, 1, 10 * small.allocations);
    CHECK_RANGE(large.memory, small.memory, 20 * small.memory);
}

/* Fails the library's nth allocation, for every n, in each kind of merged run. */
#include "interpose.h"
#include "twin.h"

#include <stdlib.h>

/* The allocation that brings this to zero fails. Those of libpq do not count. */
static long countdown;

/* So do all of this size or more, unless it is 0. */
static size_t too_large;

EARLY static bool fails(size_t size)
{
    return (too_large > 0 && size >= too_large) || (countdown > 0 && --countdown == 0);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EARLY void *malloc(size_t size)
{
    return CALLER_IS_OURS() && fails(size) ? NULL : real_malloc(size);
}

EARLY void *calloc(size_t count, size_t size)
{
    return CALLER_IS_OURS() && fails(count * size) ? NULL : real_calloc(count, size);
}

EARLY void *realloc(void *old, size_t size)
{
    return CALLER_IS_OURS() && fails(size) ? NULL : real_realloc(old, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Each of the 40 statements adds 1 to the table's sum. Returns false once nothing failed. */
static bool run_failing(const char *sql, long nth)
{
    test_context("%s, allocation %ld", sql, nth);
    observe("UPDATE t SET n = 0");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, sql, "SELECT g % 10, 1" FORTY);
    countdown = nth;
    const int status = pqb_run(s.conn, s.batch);
    const bool failed = countdown == 0;
    countdown = 0;

    CHECK(status == PQB_OK || (failed && status == PQB_E_MEMORY));
    for (size_t i = 0; status == PQB_OK && i < pqb_batch_size(s.batch); i++)
        CHECK_INT(pqb_affected(s.batch, i), 1);
    if (!failed)
        check_merged(s.batch, NULL);
    const pqb_outcome outcome = pqb_batch_outcome(s.batch);
    test_close(&s);
    if (outcome != PQB_UNKNOWN)
        CHECK_SEEN("SELECT sum(n) FROM t", outcome == PQB_COMMITTED ? "40" : "0");
    return failed;
}

SCENARIO(every_allocation)
{
    static const char *const statements[] = {
        "UPDATE t SET n = n + $2 WHERE k = $1 RETURNING n",
        "INSERT INTO t VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET n = t.n + $2",
    };
    const long stride = test_full() ? 1 : 3;

    test_watchdog(300);
    observe("CREATE TABLE t (k numeric PRIMARY KEY, n int);"
            "INSERT INTO t SELECT generate_series(0, 9)");
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        long nth = 1 + (long)i % stride;
        while (run_failing(statements[i], nth))
            nth += stride;
        CHECK(nth > 30);
    }
}

SCENARIO(a_shortage_that_lasts)
{
    static const unsigned flags[] = {PQB_MERGE, PQB_MERGE | PQB_INDEPENDENT};

    test_watchdog(20);
    observe("CREATE TABLE t (n int)");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        for (size_t size = 512; size <= 32768; size *= 4) {
            test_context("flags %u, no %zu bytes", flags[i], size);
            test_session s = test_open(flags[i]);
            test_learn_route(&s);
            add_rows(&s, "INSERT INTO t VALUES ($1)", "SELECT g" FORTY);
            too_large = size;
            const int status = pqb_run(s.conn, s.batch);
            too_large = 0;
            CHECK(status == PQB_OK || status == PQB_E_MEMORY);
            if (status == PQB_OK) {
                CHECK_RUN(s.conn, s.batch, PQB_OK);
                check_merged(s.batch, NULL);
            }
            test_close(&s);
        }
    }
}

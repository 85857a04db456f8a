#include "sweep.h"

#include <stdlib.h>

uint64_t sweep_seed(void)
{
    const char *text = getenv("PQB_TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

dice dice_for(uint64_t which)
{
    return (dice){sweep_seed() << 32 ^ which};
}

/* SplitMix64, whose streams differ well even for neighbouring seeds. */
size_t roll(dice *d, size_t sides)
{
    uint64_t mixed = d->state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (size_t)((mixed ^ mixed >> 31) % sides);
}

size_t sweep_size(size_t quick, size_t full)
{
    return test_full() ? full : quick;
}

bool sweep_takes(size_t case_number)
{
    const char *text = getenv("PQB_TEST_SLICE");
    if (!text)
        return true;

    char *slash = NULL;
    const size_t slice = strtoul(text, &slash, 10);
    const size_t slices = *slash == '/' ? strtoul(slash + 1, NULL, 10) : 0;
    if (slice < 1 || slice > slices)
        FAIL("PQB_TEST_SLICE is \"%s\", and should be like 2/8", text);
    return case_number % slices == slice - 1;
}

static void ignore_notice(void *data, const char *message)
{
    (void)data, (void)message;
}

PGconn *without_notices(PGconn *pg)
{
    PQsetNoticeProcessor(pg, ignore_notice, NULL);
    return pg;
}

void make_probes_fail(void)
{
    if (!*observe("SELECT 1 FROM pg_roles WHERE rolname = 'unprobed'"))
        observe("CREATE ROLE unprobed IN ROLE pg_read_all_data, pg_write_all_data;"
                "REVOKE EXECUTE ON FUNCTION pg_backend_pid FROM PUBLIC");
    CHECK(putenv(test_format("PGOPTIONS=-c role=unprobed")) == 0);
}

void await_other_backends_gone(void)
{
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'", "1");
}

void check_deadline_cancels(pqb_conn *conn)
{
    const int deadline_ms = 60;
    const int64_t start = test_now_ms();
    pqb_batch *batch = pqb_batch_new(0);

    pqb_batch_set_deadline(batch, deadline_ms);
    pqb_add(batch, "SELECT pg_sleep(3600)");
    CHECK_RUN(conn, batch, PQB_E_DEADLINE);
    CHECK(test_now_ms() - start >= deadline_ms - 1);
    CHECK(pqb_is_clean(conn));
    pqb_batch_free(batch);
}

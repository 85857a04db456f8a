/* What a pool makes of a form whose shared transactions have waited for locks. */
#include "calls/pool/records.h"
#include "harness.h"

static bool pauses_after_waits(uint64_t turn, bool may_take_turns)
{
    pqbi_pool_record record = {.turn = turn};

    for (int n = 0; n < 10; n++)
        pqbi_note_trouble(&record, PQBI_TROUBLE_BLOCKED, may_take_turns);
    return record.troubles[PQBI_TROUBLE_BLOCKED].pauses;
}

/* A new pool has many sends under way before it knows that their rows are hot. */
SCENARIO(waits_end_sharing_only_where_turns_cannot_cure_them)
{
    CHECK(!pauses_after_waits(1, true));
    CHECK(pauses_after_waits(1, false));
    CHECK(pauses_after_waits(0, true));
}

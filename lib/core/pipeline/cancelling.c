#include "core/pipeline/cancelling.h"

#include "base/os/clock.h"

/* A request that arrives between two statements is ignored, so it is repeated. */
enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 500 };

static void pause_cancels(pqbi_interrupts *interrupts, int64_t now)
{
    const int64_t longer =
        interrupts->cancel_pause_ms == 0 ? FIRST_PAUSE_MS : interrupts->cancel_pause_ms * 2;
    interrupts->cancel_pause_ms = longer < LONGEST_PAUSE_MS ? longer : LONGEST_PAUSE_MS;
    interrupts->next_cancel = now + interrupts->cancel_pause_ms * PQBI_NS_PER_MS;
}

void pqbi_interrupts_drive(pqbi_interrupts *interrupts, PGconn *pg, bool may_meet_pooler,
                           bool wanted, int64_t now)
{
    pqbi_canceller *const canceller = &interrupts->canceller;

    if (!wanted && pqbi_interrupts_are_quiet(interrupts))
        return;
    if (!canceller->active && now < interrupts->next_cancel)
        return;
    if (!canceller->active)
        pqbi_canceller_start(canceller, pg, may_meet_pooler);
    if (canceller->active)
        pqbi_canceller_advance(canceller);
    if (!canceller->active)
        pause_cancels(interrupts, now);
}

void pqbi_interrupts_note_reply(pqbi_interrupts *interrupts)
{
    interrupts->give_up_at = 0;
    interrupts->cancel_pause_ms = 0;
    interrupts->next_cancel = pqbi_earlier(
        interrupts->next_cancel, pqbi_now_ns() + (int64_t)FIRST_PAUSE_MS * PQBI_NS_PER_MS);
}

bool pqbi_interrupts_are_quiet(pqbi_interrupts *interrupts)
{
    if (interrupts->canceller.active && !interrupts->canceller.asked)
        pqbi_canceller_close(&interrupts->canceller);
    return !interrupts->canceller.active;
}

void pqbi_interrupts_reset(pqbi_interrupts *interrupts)
{
    pqbi_canceller_abandon(&interrupts->canceller);
    interrupts->next_deadline = 0;
    interrupts->next_cancel = 0;
    interrupts->cancel_pause_ms = 0;
    interrupts->give_up_at = 0;
}

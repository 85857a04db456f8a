/*
 * The times of a connection's deadlines, and its cancel request. A request hits whatever the server
 * is running when it arrives, so while one is under way no batch starts and none ends.
 */
#ifndef PQBI_PIPELINE_CANCELLING_H
#define PQBI_PIPELINE_CANCELLING_H

#include "base/os/clock.h"
#include "core/link/cancel.h"

#include <stdint.h>

/* Times are pqbi_now_ns's, or 0 for none. */
typedef struct pqbi_interrupts {
    pqbi_canceller canceller;
    int64_t next_deadline;
    int64_t next_cancel;
    int64_t cancel_pause_ms;
    int64_t give_up_at;
} pqbi_interrupts;

/* Starts a request if one is wanted and due, and carries one that is under way forward. */
void pqbi_interrupts_drive(pqbi_interrupts *interrupts, PGconn *pg, bool may_meet_pooler,
                           bool wanted, int64_t now);
void pqbi_interrupts_note_reply(pqbi_interrupts *interrupts);
/* True if no cancel request can still take effect. Drops one that has not gone yet. */
bool pqbi_interrupts_are_quiet(pqbi_interrupts *interrupts);
void pqbi_interrupts_reset(pqbi_interrupts *interrupts);

#endif

#include "calls/pool/debts.h"

/* Counted in batches. A failure wastes a send; a wait for a lock takes as long as many sends. */
enum {
    CREDIT = 512,
    DEBT_OF_A_FAILURE = 128,
    DEBT_OF_A_BLOCK = 8192,
    DEBT_OF_SLOWNESS = 256,
    MOST_DEBT = 2 * DEBT_OF_A_BLOCK
};

void pqbi_debts_add(pqbi_debts *debts, uint64_t form, pqbi_cause cause)
{
    struct pqbi_debt *const debt = &debts->places[form % PQBI_DEBT_PLACES];

    if (cause != PQBI_CAUSE_FAILED && cause != PQBI_CAUSE_BLOCKED && cause != PQBI_CAUSE_SLOW)
        return;
    if (debt->form != form)
        *debt = (struct pqbi_debt){.form = form};
    if (cause == PQBI_CAUSE_SLOW)
        debt->to_lines = DEBT_OF_SLOWNESS;
    else if (debt->to_shared < MOST_DEBT)
        debt->to_shared += cause == PQBI_CAUSE_FAILED ? DEBT_OF_A_FAILURE : DEBT_OF_A_BLOCK;
}

pqbi_sharing_level pqbi_debts_repay(pqbi_debts *debts, const pqb_batch *batch)
{
    pqbi_sharing_level sharing = PQBI_SHARES_TRANSACTION;

    for (size_t n = 0; n < batch->forms.count; n++) {
        const uint64_t form = batch->forms.items[n].hash;
        struct pqbi_debt *const debt = &debts->places[form % PQBI_DEBT_PLACES];
        if (debt->form != form)
            continue;
        if (debt->to_lines > 0)
            sharing = PQBI_ALONE;
        else if (debt->to_shared > CREDIT && sharing == PQBI_SHARES_TRANSACTION)
            sharing = PQBI_SHARES_SEND;
        debt->to_lines -= debt->to_lines > 0;
        debt->to_shared -= debt->to_shared > 0;
    }
    return sharing;
}

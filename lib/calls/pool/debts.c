#include "calls/pool/debts.h"

/* Counted in batches. A failure wastes a send; a wait for a lock takes as long as many sends. */
enum {
    CREDIT = 512,
    DEBT_OF_A_FAILURE = 128,
    DEBT_OF_A_BLOCK = 8192,
    DEBT_OF_SLOWNESS = 256,
    MOST_DEBT = 2 * DEBT_OF_A_BLOCK
};

void pqbi_debts_add(pqbi_debts *debts, uint64_t form, pqbi_offence offence)
{
    struct pqbi_debt *const debt = &debts->places[form % PQBI_DEBT_PLACES];

    if (offence != PQBI_OFFENCE_FAILED && offence != PQBI_OFFENCE_BLOCKED &&
        offence != PQBI_OFFENCE_SLOW)
        return;
    if (debt->form != form)
        *debt = (struct pqbi_debt){.form = form};
    if (offence == PQBI_OFFENCE_SLOW)
        debt->to_lines = DEBT_OF_SLOWNESS;
    else if (debt->to_convoys < MOST_DEBT)
        debt->to_convoys += offence == PQBI_OFFENCE_FAILED ? DEBT_OF_A_FAILURE : DEBT_OF_A_BLOCK;
}

pqbi_manner pqbi_debts_repay(pqbi_debts *debts, const pqb_batch *batch)
{
    pqbi_manner manner = PQBI_IN_CONVOY;

    for (size_t n = 0; n < batch->forms.count; n++) {
        const uint64_t form = batch->forms.items[n].hash;
        struct pqbi_debt *const debt = &debts->places[form % PQBI_DEBT_PLACES];
        if (debt->form != form)
            continue;
        if (debt->to_lines > 0)
            manner = PQBI_ALONE;
        else if (debt->to_convoys > CREDIT && manner == PQBI_IN_CONVOY)
            manner = PQBI_IN_LINE;
        debt->to_lines -= debt->to_lines > 0;
        debt->to_convoys -= debt->to_convoys > 0;
    }
    return manner;
}

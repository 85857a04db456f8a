/*
 * Whether merging is likely to repay what it costs; timing.h finds out whether it does. All is
 * counted in statements. A cost of n is what merging n statements saves.
 */
#ifndef PQBI_MERGE_PAYOFF_H
#define PQBI_MERGE_PAYOFF_H

#include "catalog/facts.h"

enum {
    /* The fixed cost of a chunk: its own statement, and the guard. */
    PQBI_LEAST_RUN = 20,
    /* The same, with the quick guard. */
    PQBI_LEAST_QUICK_RUN = 6,
    /* The cost of each round after the first. */
    PQBI_ROUND_COST = 5,
    /* A few runs this long repay the questions, so the first does not wait for others to come. */
    PQBI_LARGE_RUN = 600,
    /* A run this long repays them by itself. */
    PQBI_HUGE_RUN = 3000
};

/* The shortest chunk that gains, as far as the facts have been learnt. */
size_t pqbi_least_chunk(const pqbi_facts *facts);
/* The same, if it can count on the quick guard. */
size_t pqbi_least_quick_chunk(const pqbi_facts *facts);

/*
 * Questions and planning are bets, since nobody knows whether a statement will come again. Each is
 * made only for so many statements sent that losing them all costs about a tenth of the time.
 * All zeroes is a new account.
 */
typedef struct pqbi_account {
    size_t sent;          /* since the questions were last put */
    size_t merged;        /* of those */
    unsigned lost_bets;   /* times in a row that the questions were put, and did not repay */
    bool prepaid;         /* memory ran out */
    bool follows_up;      /* they called for another series, which belongs to the same bet */
    size_t planning_debt; /* statements to be sent for the plans made so far */
} pqbi_account;

/* The questions that a connection has put for large runs before their accounts could pay. */
typedef struct pqbi_advances {
    size_t debt;
} pqbi_advances;

void pqbi_note_sent(pqbi_account *account, pqbi_advances *advances, size_t count, bool merged);

/* Whether the statements sent so far pay for the questions. */
bool pqbi_has_earned_questions(const pqbi_account *account);

/* Pays for the questions, if need be by an advance for this run. False if they must wait. */
bool pqbi_pay_for_questions(pqbi_account *account, pqbi_advances *advances, size_t run_length);

/* A chunk had to be planned. surplus is the number of its statements beyond the least. */
void pqbi_note_planning(pqbi_account *account, size_t surplus);

static inline bool pqbi_owes_planning(const pqbi_account *account)
{
    return account->planning_debt > 0;
}

/* False if the chunks have been planned too often, and one with this surplus would not repay it. */
bool pqbi_may_risk_planning(const pqbi_account *account, size_t surplus);

#endif

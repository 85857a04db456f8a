/* The costs were measured with bench/cliffs, as the server's CPU time. */
#include "speed/merge/payoff.h"

enum {
    /* The guard reads a row for each column. */
    COLUMNS_PER_STATEMENT = 10,
    /* A chunk opens every partition, where one statement opens its own. */
    PARTITION_COST = 3,
    /* The guard has a part for each table. */
    TABLE_COST = 10,
    /* A DELETE may find nothing, and then saves too little to pay for the planner's settings. */
    DELETE_COST = 10,
    /* The planner's settings around an UPDATE, which PQBI_LEAST_RUN has room for. */
    SETTINGS_COST = 5,
    /* Parsing and planning a merged statement and its guard. */
    PLANNING_COST = 200,
    PLANNING_PRICE = 20 * PLANNING_COST,
    /* Statements to be sent for one series of questions. It doubles with each lost bet. */
    QUESTIONS_PRICE = 10 * PQBI_LARGE_RUN,
    MOST_DOUBLINGS = 4,
    /* A later series asks only about what is new. */
    FOLLOW_UP_PRICE = QUESTIONS_PRICE / 2,
    /* A run that gets an advance has not shown that it will come again, so it is charged more. */
    ADVANCE_FACTOR = 2,
    MOST_DEBT = 8 * ADVANCE_FACTOR * QUESTIONS_PRICE
};

static size_t least_chunk(const pqbi_facts *facts, size_t fixed)
{
    size_t columns = facts->width;
    size_t partitions = 0;

    fixed += facts->shape->verb == PQBI_VERB_DELETE ? DELETE_COST : 0;
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        fixed += i > 0 ? TABLE_COST : 0;
        columns = table->column_count > columns ? table->column_count : columns;
        partitions += table->members.count > 0 ? table->members.count - 1 : 0;
    }
    return fixed + columns / COLUMNS_PER_STATEMENT + PARTITION_COST * partitions;
}

size_t pqbi_least_chunk(const pqbi_facts *facts)
{
    return least_chunk(facts, PQBI_LEAST_RUN);
}

size_t pqbi_least_quick_chunk(const pqbi_facts *facts)
{
    return least_chunk(facts, PQBI_LEAST_QUICK_RUN +
                                  (facts->shape->verb == PQBI_VERB_UPDATE ? SETTINGS_COST : 0));
}

static size_t sum(size_t a, size_t b)
{
    return a < SIZE_MAX - b ? a + b : SIZE_MAX;
}

static size_t rest(size_t debt, size_t paid)
{
    return debt > paid ? debt - paid : 0;
}

void pqbi_note_sent(pqbi_account *account, pqbi_advances *advances, size_t count, bool merged)
{
    account->sent = sum(account->sent, count);
    account->merged = sum(account->merged, merged ? count : 0);
    if (account->merged >= PQBI_HUGE_RUN)
        account->lost_bets = 0;
    account->planning_debt = rest(account->planning_debt, count);
    advances->debt = rest(advances->debt, count);
}

static size_t price(const pqbi_account *account)
{
    return account->follows_up ? FOLLOW_UP_PRICE : (size_t)QUESTIONS_PRICE << account->lost_bets;
}

bool pqbi_has_earned_questions(const pqbi_account *account)
{
    return account->prepaid || account->sent >= price(account);
}

bool pqbi_pay_for_questions(pqbi_account *account, pqbi_advances *advances, size_t run_length)
{
    if (!pqbi_has_earned_questions(account) && run_length < PQBI_HUGE_RUN) {
        /* To stop half way would waste the first series, so later statements bear the debt. */
        if (run_length < PQBI_LARGE_RUN || (advances->debt >= MOST_DEBT && !account->follows_up))
            return false;
        advances->debt += ADVANCE_FACTOR * price(account);
    }
    /* The bet counts as lost until enough statements have merged. */
    if (!account->prepaid && !account->follows_up && account->lost_bets < MOST_DOUBLINGS)
        account->lost_bets++;
    account->sent = account->merged = 0;
    account->prepaid = account->follows_up = false;
    return true;
}

void pqbi_note_planning(pqbi_account *account, size_t surplus)
{
    if (surplus < PLANNING_COST)
        account->planning_debt = sum(account->planning_debt, PLANNING_PRICE);
}

/* Every statement must be planned once, so one price may be owed. */
bool pqbi_may_risk_planning(const pqbi_account *account, size_t surplus)
{
    return surplus >= PLANNING_COST || account->planning_debt <= PLANNING_PRICE;
}

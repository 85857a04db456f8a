/*
 * Every cost that a decision about speed rests on. The unit is a statement: what the server saves
 * when one quick statement is merged, which is most of its time. They were measured with
 * bench/cliffs, as the server's CPU time.
 */
#ifndef PQBI_UTIL_COSTS_H
#define PQBI_UTIL_COSTS_H

/* Penalties: see penalty.h. */
enum {
    /* A pause is this many times as long as the waste that caused it. */
    PQBI_PENALTY_FACTOR = 20,
    PQBI_LONGEST_PAUSE = 1000 * 1000
};

/* The shortest chunk that gains is the sum of those that apply. */
enum {
    /* Its own statement, and the guard. */
    PQBI_CHUNK_COST = 20,
    PQBI_GUARD_COST = PQBI_CHUNK_COST / 2,
    /* The same with the quick guard, which leaves no room for an UPDATE's settings. */
    PQBI_QUICK_CHUNK_COST = 6,
    PQBI_SETTINGS_COST = 5,
    /* A DELETE may find nothing, and then saves too little to pay for its settings. */
    PQBI_DELETE_COST = 10,
    /* The guard has a part for each table after the first, and reads a row for each column. */
    PQBI_TABLE_COST = 10,
    PQBI_COLUMNS_PER_STATEMENT = 10,
    /* A chunk opens every partition, where one statement opens its own. */
    PQBI_PARTITION_COST = 3,
    /* Each round after the first. */
    PQBI_ROUND_COST = 5,
    /* Parsing and planning a merged statement and its guard, unless they stay prepared. */
    PQBI_PLANNING_COST = 200
};

/* Nobody knows whether a form will come again, so its questions are waste until it has merged. */
enum {
    PQBI_QUESTIONS_COST = 150,
    /* A refusal seldom ends, so it is charged beyond its questions. */
    PQBI_REFUSAL_COST = 600,
    /* What a connection may have spent on questions and planning that are not yet repaid. */
    PQBI_LEARNING_TOLERANCE = 4000,
    /* Statements that go before any question: of a form, and of a connection, which is cold. */
    PQBI_FORM_DELAY = 100,
    PQBI_CONNECTION_DELAY = 2000,
    /* A few runs this long repay the questions, so the first has no delay. */
    PQBI_LARGE_RUN = 600,
    /* A run this long repays them by itself. */
    PQBI_HUGE_RUN = 3000
};

/* Round trips, for independent statements and for carrying. */
enum {
    PQBI_RESEND_COST = 25,
    /* To find one bad row takes several failed chunks. */
    PQBI_RESEND_TOLERANCE = 16 * PQBI_RESEND_COST,
    /* An independent batch may wait this often for short chunks, and once more for so many sent. */
    PQBI_FREE_WAITS = 8,
    PQBI_STATEMENTS_PER_WAIT = PQBI_PENALTY_FACTOR * PQBI_RESEND_COST
};

#endif

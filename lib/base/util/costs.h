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
    /* On Citus: each shard that a round reaches, after its first. */
    PQBI_SHARD_COST = 3,
    /* Parsing and planning a merged statement and its guard, unless they stay prepared. */
    PQBI_PLANNING_COST = 200
};

/* Nobody knows whether a form will come again, so its questions are waste until it has merged. */
enum {
    /* The mean of a form on a known table, at 60, and one on a new table, at 370. */
    PQBI_QUESTIONS_COST = 150,
    /* A further series, about triggers, policies, partitions and the like. */
    PQBI_FOLLOW_UP_COST = 1000,
    /* A refusal seldom ends, so it is charged beyond its questions. */
    PQBI_REFUSAL_COST = 600,
    /* What a connection may have spent on questions and planning that are not yet repaid. */
    PQBI_LEARNING_TOLERANCE = 6000,
    /*
     * Statements that go before the first question of a form, and of a connection. The latter finds
     * the server's caches cold, and costs about 1200 with its first chunk.
     */
    PQBI_FORM_DELAY = 100,
    PQBI_CONNECTION_DELAY = 3000,
    /* An independent statement counts as so many, since merging saves its commit too. */
    PQBI_COMMIT_COST = 5,
    /* A chunk that may well lose its allowance waits until its form has taken so many. */
    PQBI_RISK_FACTOR = 6,
    /* A run this long repays a round trip, and has no delay of its own. */
    PQBI_LARGE_RUN = 600,
    /* A run this long repays any questions by itself. */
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

/* A pool: what a form costs the other batches of its send. One case of each kind is tolerated. */
enum {
    /* A batch that is not known to be harmless costs a reset, so few uses repay the questions. */
    PQBI_POOL_FORM_DELAY = 8,
    PQBI_POOL_ASKING_TOLERANCE = 4 * PQBI_QUESTIONS_COST,
    /* A failure costs its companions what a few have gained, and chance brings several at once. */
    PQBI_POOL_SHARING_GAIN = 3,
    PQBI_POOL_FAILURE_TOLERANCE = 16,
    /* A shared transaction that waits for a lock until its limit. */
    PQBI_POOL_WAIT_COST = 400,
    PQBI_POOL_WAIT_TOLERANCE = 5 * PQBI_POOL_WAIT_COST / 2,
    /* In the slow form's own uses, each of which takes long. */
    PQBI_POOL_SLOWNESS_COST = 8,
    PQBI_POOL_SLOWNESS_TOLERANCE = 3 * PQBI_POOL_SLOWNESS_COST / 2
};

#endif

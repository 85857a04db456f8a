/* A round as it is played: its two sides, how they are compared, and what is counted. */
#ifndef DIFFERENTIAL_GAME_H
#define DIFFERENTIAL_GAME_H

#include "round.h"

enum { MAX_DUMPS = 8 };

typedef struct {
    uint64_t seed;
    side subject, twin;
    const char *dumps[MAX_DUMPS]; /* queries for all that is stored, up to a NULL */
    bool sends_once;              /* work that succeeds on the twin must need no second attempt */

    serial_history serials;
    int episodes;
    bool has_options;     /* the subject's connection has left the defaults */
    bool catalog_changed; /* by another connection, since the first episode */
    bool columns_changed; /* the same, of the number or the types of columns */
    bool over;            /* an excuse has left the two sides with different data */
    const char *setup;    /* for the report of a difference */
} game;

/*
 * Plays PQB_TEST_ROUNDS rounds, from the seed PQB_TEST_SEED on, and prints the tally. A round does
 * not depend on those before it.
 */
void play_rounds(void (*play_round)(uint64_t seed));

/* Adds to one of the tally's sums. */
void tally(const char *name, int64_t amount);

/*
 * Connects both sides with these server options, and attaches the subject with default options.
 * A superuser runs the SQL in traps, and then the role app that in schema.
 */
game start_game(uint64_t seed, const char *options, const char *traps, const char *schema);
void set_option(game *g, pqb_option option, int64_t value);
void end_game(game *g);

/* PQB_TEST_DISTRIBUTE says that the server is a Citus coordinator, with no pg_stat_statements. */
bool is_on_citus(void);
/* With no column it becomes a reference table. Citus may refuse, and it then stays as it is. */
void distribute(game *g, const char *table_name, const char *column);

/* Fails at a difference, and shows the episode. PQB_TEST_VERBOSE shows every episode. */
void play(game *g, const episode *work);
/* An episode of one statement on the other connection. It may fail. */
void play_elsewhere(game *g, const char *sql);

/* The server's count of the subject's statements that meet a condition, since it was reset. */
int64_t statements_executed(const char *condition);
void reset_statements_executed(void);

/* ---- Differences that the manual allows. Each use is tallied, and the test caps the sums. ---- */

/* Lets this episode's serial values differ, if work that was undone has drawn from a sequence. */
void excuse_gaps(game *g);

/* The same, if one statement of the job drew for several rows, which it visits in any order. */
bool excuse_order_of_draws(game *g, const job *work, const report *twin);

/*
 * True if the first statement that fails on one side only has a known cause, and all before it
 * agree. behind_failure tells that a batch in flight had failed the transaction.
 */
bool excuse_error(const game *g, const job *work, const report *subject, const report *twin,
                  bool behind_failure);

/* True if the caller's COMMIT fails on both sides, each time for a deferred foreign key. */
bool excuse_first_violation(const game *g, const answer *subject, const answer *twin);

/* True if the job had cause for a second attempt, though it succeeds in order. */
bool excuse_resend(const game *g, const job *work);

#endif

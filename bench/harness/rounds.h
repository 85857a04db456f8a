/* Lets several sides take short turns, so that all of them meet the same noise. */
#ifndef BENCH_ROUNDS_H
#define BENCH_ROUNDS_H

enum { MAX_ROUNDS = 400 };

typedef struct {
    const char *name;
    int rounds;
    double seconds[MAX_ROUNDS]; /* for one statement, in each round */
    double merged_share;        /* of the statements in the timed rounds */
} timing;

typedef struct {
    int sides;
    /* Returns the seconds that one statement took, or 0 if the side sits this round out. */
    double (*take_turn)(void *data, int side, int round);
    void *data;
    int least_rounds;   /* 0 means 6 */
    double time_factor; /* on the usual time for a case; 0 means 1 */
} round_rules;

/* Adds each side's turns to its timing. */
void rounds_run(const round_rules *rules, timing *timings);

/* Calls work for each of count items of this size, all at once on threads of their own. */
void run_at_once(void *(*work)(void *item), void *items, int count, int size);

double seconds_now(void);
double cpu_seconds_now(void);

#endif

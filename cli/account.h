/* What has become of the statements: how far they are committed, and how many have merged. */
#ifndef PQBATCH_CLI_ACCOUNT_H
#define PQBATCH_CLI_ACCOUNT_H

#include "options.h"

enum { MOST_REASONS = 128 };

typedef struct reason {
    const char *sentence;
    uint64_t count;
} reason;

/* All zeroes is the start. It takes the statements in their order. */
typedef struct account {
    uint64_t ran;
    uint64_t merged;
    uint64_t failed;
    reason reasons[MOST_REASONS];
    bool has_counted_all; /* what follows is the program's own */

    bool has_done;     /* some statement is done with */
    bool has_prepared; /* one of those is a PREPARE TRANSACTION */
    bool has_open;     /* some statement is not: it is uncommitted, or it has stopped the run */
    place open;        /* the first of those */
    bool has_doubt;    /* some from there on may have been committed */
    place doubt;       /* where the last of those ends */
} account;

/* why_not is NULL for one that has merged, and else a static sentence. */
void account_count(account *books, const char *why_not);

/* The statement is done with, and so are all before it. */
void account_close(account *books);

/* The statement is not committed, or not yet. */
void account_leave_open(account *books, place at);

/* The statement may have been committed. */
void account_doubt(account *books, place at, uint64_t last_line);

/* After a run that has stopped early. next is the first statement that it has not been told of. */
void account_say_how_far(const account *books, const options *given, place next);

void account_say_summary(const account *books, const options *given, double seconds);
void account_say_reasons(account *books);

#endif

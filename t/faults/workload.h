/* Small pieces of work, one for each way in which the library can reach a commit. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "harness.h"

enum { WORKLOAD_PARTS = 3 };

typedef enum {
    RUN_TOGETHER,       /* every part is in flight at once */
    RUN_IN_TRANSACTION, /* one after another: BEGIN, the work, and COMMIT whatever came of it */
    RUN_AS_FUNCTION,    /* by pqb_transact: each statement is a batch, and the last commits */
    RUN_AS_STREAM
} workload_mode;

typedef struct {
    const char *name;
    workload_mode mode;
    struct {
        unsigned flags;
        const char *script; /* a letter for each statement: see workload_add */
    } parts[WORKLOAD_PARTS];

    /*
     * What becomes of each row when nothing goes wrong: '-' is never kept, '.' is
     * kept by itself, and rows with the same letter are kept together.
     */
    const char *fates;
} workload;

extern const workload workloads[];
extern const size_t workload_count;

const workload *workload_named(const char *name);

/** Creates the tables that the statements use. */
void workload_create_tables(void);

/** True if the letter's statement tries to write a row of the table ledger, or its digit in purse.
 */
bool workload_writes(char letter);

/** Adds the letter's statement. A row that it writes has this id. */
int workload_add(pqb_batch *batch, char letter, int64_t id);

#endif

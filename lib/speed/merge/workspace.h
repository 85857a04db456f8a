/* A chunk while it is being built: its rows, their rounds, and its requests. */
#ifndef PQBI_MERGE_WORKSPACE_H
#define PQBI_MERGE_WORKSPACE_H

#include "batch/statement.h"
#include "speed/merge/recipe.h"

/* One value of one statement. */
typedef struct pqbi_operand {
    pqbi_param given;
    pqbi_param binary; /* see pqbi_element_fit */
    char scratch[PQBI_SCRATCH_SIZE];
} pqbi_operand;

/* One statement, or one row of its VALUES. */
typedef struct pqbi_row {
    uint32_t owner; /* its statement's place in the chunk */
    uint32_t round;
    uint32_t previous; /* see pqbi_find_equals */
    uint32_t next;     /* in its round */
    uint32_t follower; /* the next that has its key; 0 after the last */
} pqbi_row;

typedef struct pqbi_round {
    uint32_t first;
    uint32_t last;
    uint32_t count;
} pqbi_round;

/* What one request of a chunk is for, and so what its result holds. */
typedef enum {
    PQBI_CHUNK_CHECK,  /* of how the server reads strings; or a SET for the workers of Citus */
    PQBI_CHUNK_LIMITS, /* sets limits, or puts them back, and reads the clock */
    PQBI_CHUNK_START_TIMING,    /* the same, where the chunk is timed */
    PQBI_CHUNK_END_TIMING,      /* or one that only reads the clock, after the guard */
    PQBI_CHUNK_ONE_ROW_EACH,    /* a merged statement in which every original affects one row */
    PQBI_CHUNK_POSITIONED_ROWS, /* one whose last column says which original each row is from */
    PQBI_CHUNK_SUMMED_ROWS,     /* the same, with each column again for its description alone */
    PQBI_CHUNK_DISCARDED_EACH, /* as the first two, with rows that are to be dropped as they come */
    PQBI_CHUNK_DISCARDED_ROWS,
    PQBI_CHUNK_GUARD,      /* checks that the catalog is as the questions found it */
    PQBI_CHUNK_STAMP,      /* after the guard: asks for the stamp that the quick guard needs */
    PQBI_CHUNK_QUICK_GUARD /* in the guard's place */
} pqbi_chunk_role;

static inline bool pqbi_reads_clock(pqbi_chunk_role role)
{
    return role == PQBI_CHUNK_LIMITS || role == PQBI_CHUNK_START_TIMING ||
           role == PQBI_CHUNK_END_TIMING;
}

static inline bool pqbi_discards_rows(pqbi_chunk_role role)
{
    return role == PQBI_CHUNK_DISCARDED_EACH || role == PQBI_CHUNK_DISCARDED_ROWS;
}

typedef struct pqbi_chunk_request {
    pqbi_chunk_role role;
    pqbi_request request;
} pqbi_chunk_request;

/* Its memory is kept from one chunk to the next. All zeroes is empty. */
typedef struct pqbi_workspace {
    pqbi_arena memory;    /* the arrays below, and all that the requests point to */
    pqbi_buffer text;     /* the SQL or the value that is being written */
    pqbi_buffer requests; /* pqbi_chunk_request */
    bool failed;          /* memory ran out */

    const pqbi_recipe *recipe;
    pqbi_row *rows;
    size_t count; /* of rows */
    pqbi_operand *cells;
    unsigned char *fits; /* for each parameter: the formats that its array may have */
    bool has_backslash;  /* in any statement's text */
    pqbi_round *rounds;  /* none of which repeats a key */
    size_t round_count;
    size_t key_count;
    bool is_summed; /* so that one round has all the rows */

    pqbi_request *request; /* the newest */
} pqbi_workspace;

static inline size_t pqbi_count_statements(const pqbi_workspace *work)
{
    return work->count > 0 ? work->rows[work->count - 1].owner + 1U : 0;
}

/* True if the chunk is long enough for this further cost. */
static inline bool pqbi_repays(const pqbi_workspace *work, size_t cost)
{
    return work->recipe->round_cost == 0 || cost == 0 ||
           work->recipe->least_run + cost <= work->count;
}

/* ---- workspace.c ---- */

/* Makes room for a chunk of at most so many rows. False if memory ran out. */
bool pqbi_workspace_start(pqbi_workspace *work, const pqbi_recipe *recipe, size_t rows);
void pqbi_workspace_free(pqbi_workspace *work);
/* With any contents; NULL if memory ran out. */
void *pqbi_workspace_array(pqbi_workspace *work, size_t count, size_t item_size);
/* Adds a request with room for so many values. If sql is NULL, it has just been written to text. */
void pqbi_add_request(pqbi_workspace *work, pqbi_chunk_role role, const char *sql,
                      size_t most_values, int result_format);
/* These add to the newest request. */
void pqbi_add_value(pqbi_workspace *work, Oid type, pqbi_param value);
void pqbi_add_int8(pqbi_workspace *work, int64_t value);
/* One for each parameter, and at most two more. */
void pqbi_add_arrays(pqbi_workspace *work, const pqbi_round *round);

/* ---- rounds.c ---- */

/* Sorts the rows into rounds, and may lower their count. */
void pqbi_schedule_rounds(pqbi_workspace *work);
/*
 * Gives each row 0, or 1 + the previous one of its round that has the same value for a parameter;
 * or for all keys, if that is SIZE_MAX. Returns the number of leading rows that it could do.
 */
size_t pqbi_find_equals(pqbi_workspace *work, size_t parameter);
/* Makes the rounds anew from the rows' numbers, each at most one more than any before. */
void pqbi_link_rounds(pqbi_workspace *work);

/* ---- limits.c: the settings under which merged statements run ---- */

enum {
    /*
     * With no sequential scan to choose, the planner takes the statements in turn and finds
     * each one's rows by index, however small the table was when the plan was made.
     */
    PQBI_LIMIT_PLANS = 1,
    /*
     * After a wait for a lock, a chunk's snapshot is older than any single statement's would be.
     * And while it waits, it holds locks that they would not yet have. So it fails instead.
     */
    PQBI_LIMIT_WAITS = 2,
    /*
     * For code that might catch that failure and go on. WHEN OTHERS does not catch a statement
     * timeout, so one ends the wait before the other side can find a deadlock.
     */
    PQBI_LIMIT_DEADLOCKS = 4,
    /*
     * The opening query takes the microseconds that the statements would need unmerged, and the
     * allowance. A chunk fails once it has taken their sum.
     */
    PQBI_LIMIT_TIME = 8,
    /* In its place, at twice the cost: a transaction's chunks have one allowance between them. */
    PQBI_LIMIT_SHARED_TIME = 16,
    PQBI_LIMIT_ANY_TIME = PQBI_LIMIT_TIME | PQBI_LIMIT_SHARED_TIME,
    /* The cost that PQBI_LIMIT_PLANS adds to a scan that must be made would have it compiled. */
    PQBI_LIMIT_JIT = 32,
    /* For any chunk on Citus, and for a write, whose lock_timeout the workers must get. */
    PQBI_LIMIT_SHARDS = 64,
    PQBI_LIMIT_SHARD_WAITS = 128
};

/*
 * Adds the query that makes the settings, and keeps the caller's values on the server; or the one
 * that puts those back, as a rollback does too. Both read the clock, and with no limits only that.
 */
void pqbi_add_limits(pqbi_workspace *work, pqbi_chunk_role role, unsigned limits, bool opens);

/* Adds a query that fails unless the server reads strings in this way. */
void pqbi_add_dialect_check(pqbi_workspace *work, pqbi_dialect dialect);

/*
 * A statement that runs other queries ends PQBI_LIMIT_PLANS and PQBI_LIMIT_JIT as it starts, since
 * it has been planned by then. This expression does that, and the query goes before each of its
 * later rounds.
 */
extern const char pqbi_end_plan_limits[];
extern const char pqbi_limit_plans_again_sql[];

/* PQBI_LIMIT_WAITS for several statements. Chunks among them may have limits of their own. */
extern const char pqbi_give_way_sql[];
extern const char pqbi_wait_again_sql[];

/* Each reads the clock. The second is as quick as can be, and leaves out the timeout. */
extern const char pqbi_clock_sql[];
extern const char pqbi_bare_clock_sql[];

/* What the server said, in microseconds. */
typedef struct pqbi_clock {
    int64_t now;
    int64_t timeout; /* statement_timeout from here on: 0 for none, or -1 if it did not say */
} pqbi_clock;

/* For the binary result of any query above that reads the clock. */
pqbi_clock pqbi_read_clock(const PGresult *result);

#endif

/* The space in which a chunk is built. It is kept from one chunk to the next. */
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
    uint32_t round;
    uint32_t previous; /* see pqbi_find_equals */
    uint32_t next;     /* in its round */
    uint32_t follower; /* the next that has its key; 0 after the last */
    int64_t sum;       /* its amount, and those of all that follow for its key */
} pqbi_row;

typedef struct pqbi_round {
    uint32_t first;
    uint32_t last;
    uint32_t count;
} pqbi_round;

/* The statements of a chunk, sorted into rounds in which no key is repeated. */
typedef struct pqbi_schedule {
    const pqbi_operand *cells;
    const uint32_t *owners;    /* for each row: its statement's place in the chunk */
    const unsigned char *fits; /* for each parameter: the formats that its array may have */
    size_t count;              /* of rows */
    bool has_backslash;        /* in any statement's text */
    pqbi_row *rows;
    pqbi_round *rounds;
    size_t round_count;
    size_t key_count;
    enum {
        PQBI_NOT_SUMMED,
        PQBI_SUMMED_BY_CLIENT, /* the one round has only the first row for each key */
        PQBI_SUMMED_BY_SERVER  /* it has all */
    } summed;
} pqbi_schedule;

static inline size_t pqbi_count_statements(const pqbi_schedule *schedule)
{
    return schedule->count > 0 ? schedule->owners[schedule->count - 1] + 1U : 0;
}

/* What one request of a chunk is for, and so what its result holds. */
typedef enum {
    PQBI_CHUNK_CHECK,        /* of how the server reads strings, or of what citus/chunk.c needs */
    PQBI_CHUNK_LIMITS,       /* sets limits, or puts them back, and reads the clock: see limits.h */
    PQBI_CHUNK_START_TIMING, /* the same, where the chunk is timed */
    PQBI_CHUNK_END_TIMING,   /* or one that only reads the clock, after the guard */
    PQBI_CHUNK_ONE_ROW_EACH, /* a merged statement in which every original affects one row */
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

/* All zeroes is empty. A failed allocation sticks until the next chunk. */
typedef struct pqbi_workspace {
    pqbi_arena memory;    /* the arrays of the schedule and of the requests */
    pqbi_buffer text;     /* the requests' own SQL and values in turn, each with a terminator */
    size_t written;       /* the length of those that are complete */
    pqbi_buffer requests; /* pqbi_chunk_request */
    bool failed;

    /* The newest request, and its arrays. */
    pqbi_request *request;
    Oid *types;
    const char **values;
    int *lengths;
    int *formats;
} pqbi_workspace;

/* workspace.c */
void pqbi_workspace_reset(pqbi_workspace *workspace);
void pqbi_workspace_free(pqbi_workspace *workspace);
/* With any contents; NULL if memory ran out. */
void *pqbi_workspace_array(pqbi_workspace *workspace, size_t count, size_t item_size);
/* Adds a request with room for so many values. If sql is NULL, it has just been written to text. */
void pqbi_add_request(pqbi_workspace *workspace, pqbi_chunk_role role, const char *sql,
                      size_t most_values, int result_format);
/* These add to the newest request. */
void pqbi_add_value(pqbi_workspace *workspace, Oid type, pqbi_param value);
void pqbi_add_int8(pqbi_workspace *workspace, int64_t value);
/* One for each parameter, and at most two more. */
void pqbi_add_arrays(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                     const pqbi_schedule *schedule, const pqbi_round *round);
/* Makes the requests fit to be sent. Returns their number, or 0 if memory ran out. */
size_t pqbi_end_requests(pqbi_workspace *workspace);

/* rounds.c */
/* Fills in a schedule from its cells and count, which it may lower. False if memory ran out. */
bool pqbi_schedule_rounds(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                          pqbi_schedule *schedule);
/*
 * Gives each row 0, or 1 + the previous one of its round that has the same value for a parameter;
 * or for all keys, if that is SIZE_MAX. Returns the number of leading rows that it could do.
 */
size_t pqbi_find_equals(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                        const pqbi_schedule *schedule, size_t parameter);
/* Makes the rounds anew from the rows' numbers, each of which is at most one more than any before.
 */
void pqbi_link_rounds(pqbi_schedule *schedule);

#endif

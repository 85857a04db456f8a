/* The space in which a chunk is built. It is kept from one chunk to the next. */
#ifndef PQBI_MERGE_WORKSPACE_H
#define PQBI_MERGE_WORKSPACE_H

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
    uint32_t leader;   /* the first statement that has its key */
    uint32_t next;     /* in its round; 0 after the last */
    uint32_t follower; /* the next that has its key; 0 after the last */
    int64_t sum;       /* of a leader: the amounts for its key */
} pqbi_row;

typedef struct pqbi_round {
    uint32_t first;
    uint32_t last;
    uint32_t count;
} pqbi_round;

/* All zeroes is empty. Each buffer is used as an array of the type named. */
typedef struct pqbi_workspace {
    pqbi_buffer cells;    /* pqbi_operand, by statement and then by parameter */
    pqbi_buffer fits;     /* unsigned char: the formats that each parameter's array may have */
    pqbi_buffer owners;   /* uint32_t */
    pqbi_buffer rows;     /* pqbi_row */
    pqbi_buffer rounds;   /* pqbi_round */
    pqbi_buffer buckets;  /* uint32_t */
    pqbi_buffer requests; /* pqbi_chunk_request */
    pqbi_buffer types;    /* Oid */
    pqbi_buffer formats;  /* int */
    pqbi_buffer values;   /* const char *, by round and then by parameter */
    pqbi_buffer lengths;  /* int, likewise */
    pqbi_buffer bytes;
    pqbi_buffer opening_sql; /* see limits.h */
    pqbi_buffer closing_sql;
    pqbi_buffer dialect_sql;
    pqbi_buffer lists; /* see citus/insert.c */
    pqbi_buffer list_values;
    char times[2][sizeof(int64_t)]; /* see PQBI_LIMIT_TIME */
    const char *opening_values[2];  /* point to those */
    const char *stamp;              /* the quick guard's one value */
} pqbi_workspace;

/* Makes a buffer an array of this many items, with any contents; NULL if memory ran out. */
void *pqbi_workspace_array(pqbi_buffer *buffer, size_t count, size_t item_size);
void pqbi_workspace_free(pqbi_workspace *workspace);

/* The statements of a chunk, sorted into rounds in which no key is repeated. */
typedef struct pqbi_schedule {
    const pqbi_operand *cells;
    const uint32_t *owners; /* for each row: its statement's place in the chunk */
    size_t count;           /* of rows */
    bool has_backslash;     /* in any statement's text */
    pqbi_row *rows;
    pqbi_round *rounds;
    size_t round_count;
    size_t key_count;
    enum {
        PQBI_NOT_SUMMED,
        PQBI_SUMMED_BY_CLIENT, /* the one round has only the leaders */
        PQBI_SUMMED_BY_SERVER  /* it has all */
    } summed;
} pqbi_schedule;

static inline size_t pqbi_count_statements(const pqbi_schedule *schedule)
{
    return schedule->count > 0 ? schedule->owners[schedule->count - 1] + 1U : 0;
}

/* Fills in a schedule from its cells and count, which it may lower. False if memory ran out. */
bool pqbi_schedule_rounds(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                          pqbi_schedule *schedule);

#endif

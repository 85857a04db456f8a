/* How the runs of one statement are merged. */
#ifndef PQBI_MERGE_RECIPE_H
#define PQBI_MERGE_RECIPE_H

#include "catalog/footprint.h"

/* A position is a statement's place in its chunk, times this, plus its place in its round. */
enum { PQBI_MAX_CHUNK = 32768 };
enum { PQBI_MAX_PINS = 16 };

/* The start of the errors by which a merged statement finds that its values do not suit it. */
#define PQBI_GAVE_UP "pqbatch: cannot merge, since "
#define PQBI_KEYS_EQUAL PQBI_GAVE_UP "two statements have equal keys"
#define PQBI_ROW_CHANGED PQBI_GAVE_UP "another transaction has changed a row"
#define PQBI_BROKE_CHECK PQBI_GAVE_UP "a statement breaks a constraint"

/* How one parameter's values are sent. */
typedef struct pqbi_packing {
    pqbi_element element;
    Oid array_type;
    bool is_key; /* statements that agree on all such parameters touch the same row */
    bool widens; /* see pqbi_may_widen */
    Oid declared_type;
    pqbi_room room;
} pqbi_packing;

/* One statement cannot change a row twice, so a run that repeats a key goes in rounds. */
typedef enum {
    PQBI_REPEATS_HARMLESS,
    PQBI_REPEATS_REORDER,   /* round n has the nth statement for each key */
    PQBI_REPEATS_NEW_ROUND, /* a repeat starts the next round */
    PQBI_REPEATS_NEW_CHUNK  /* a repeat starts the next chunk */
} pqbi_repeats;

/* See catalog/guard.sql. */
typedef struct pqbi_quick_guard {
    pqbi_buffer sql;      /* empty if there is none */
    unsigned calm_chunks; /* sent in a row with nothing to prepare, and no stamp lost */
    bool has_stamp;
    char stamp[sizeof(int64_t)];
} pqbi_quick_guard;

/* See citus/citus.h. */
typedef struct pqbi_citus_recipe {
    enum {
        PQBI_NOT_ON_CITUS,
        PQBI_ONE_SHARD, /* as a reference table has */
        PQBI_BY_TENANT, /* a round has one value of the distribution column */
        PQBI_SPREAD     /* a round goes to all the shards that its rows need */
    } route;
    const pqbi_column *column; /* the distribution column, or NULL */
    size_t parameter;          /* that has its value, or SIZE_MAX */
    size_t shard_count;
    size_t rows_at; /* where the SQL lacks the rows of its VALUES, or 0 */
} pqbi_citus_recipe;

/* Valid for as long as the facts that it was made from. */
typedef struct pqbi_recipe {
    pqbi_merge_reason why; /* the first that was found against merging; if none, the rest holds */
    size_t width;
    pqbi_packing *packings; /* one for each parameter */
    pqbi_repeats repeats;
    bool may_sum;    /* an UPDATE may change a repeated row once: see rewrite/sum.c */
    bool exact_keys; /* keys are equal only if their binary forms are, and nothing else checks */
    bool in_order;   /* no statement may go ahead of an earlier one */
    bool last_goes_alone;             /* a chunk's last statement has a round to itself */
    bool is_vouched_for;              /* it fires a trigger whose function has not been read */
    bool may_skip_rows;               /* a trigger may pass a row over */
    bool runs_other_queries;          /* in triggers or functions, which must be planned as usual */
    pqbi_merge_reason why_not_shared; /* with its like: see pqbi_judge_sharing */
    bool is_independent;              /* as in the offer; each verdict sets it */
    bool checks_references;           /* to its own table: see rewrite/insert.c */
    bool numbered;                    /* an array of positions follows the parameters' arrays */
    bool returns_positions;           /* in sql's last column */
    bool disables_seqscan;            /* see PQBI_LIMIT_PLANS */
    size_t least_run;                 /* the statements that a chunk needs; each verdict sets it */
    size_t round_cost;                /* and those that it needs for each round after the first */
    const pqbi_column *pins[PQBI_MAX_PINS]; /* that an UPDATE assigns to, and may not change */
    size_t pin_count;
    pqbi_citus_recipe citus;
    pqbi_buffer sql;
    pqbi_buffer summed_sql;
    pqbi_buffer guard_sql;
    pqbi_quick_guard quick_guard;
} pqbi_recipe;

static inline void pqbi_refuse_if(pqbi_recipe *recipe, bool holds, pqbi_merge_reason why)
{
    if (holds && recipe->why == PQBI_WHY_NONE)
        recipe->why = why;
}

/* Completes a recipe that has only its guards, or refuses. */
void pqbi_judge(const pqbi_footprint *footprint, pqbi_recipe *recipe);

/* Leaves the recipe empty: all zeroes. */
void pqbi_recipe_free(pqbi_recipe *recipe);

/* keys.c, for a write. The second needs the packings, and in_order as all else has left it. */
void pqbi_judge_references(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_judge_keys(const pqbi_facts *facts, pqbi_recipe *recipe);

#endif

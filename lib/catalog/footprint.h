/* All that a statement may read, write or draw from, as far as its facts show. Pure. */
#ifndef PQBI_CATALOG_FOOTPRINT_H
#define PQBI_CATALOG_FOOTPRINT_H

#include "catalog/values.h"

enum { PQBI_MOST_KEYS = 8, PQBI_MOST_TOUCHES = 24, PQBI_MOST_SEQUENCES = 8 };

/* What a statement may do to a table. */
enum {
    PQBI_WRITES = 1,
    PQBI_TAKES_UNIQUE = 2, /* a value that no other row may have */
    PQBI_FREES_UNIQUE = 4,
    PQBI_ADDS_PARENT = 8, /* a key that foreign keys may refer to */
    PQBI_DROPS_PARENT = 16,
    PQBI_ADDS_CHILD = 32, /* a reference to a row of one of its parents */
    PQBI_DROPS_CHILD = 64,
    PQBI_LOCKS_ROWS = 128,    /* it writes rows that were there, and so waits for their holders */
    PQBI_READS_UNLOCKED = 256 /* what it finds could have changed by the time that it commits */
};

/* One way in which a statement comes to a table. It may come to the same in another too. */
typedef struct pqbi_touch {
    Oid oid;
    const pqbi_table *table; /* NULL for one that a cascade reaches, of which no more is known */
    unsigned acts;
    bool by_trigger;
} pqbi_touch;

/* A column that equals a parameter in every row that the statement touches, before and after. */
typedef struct pqbi_key {
    uint32_t column; /* its number */
    size_t parameter;
    pqbi_element element;
    bool parts_unique; /* rows that differ in it never meet in a unique index */
} pqbi_key;

/* Where the functions that a statement calls are named. */
typedef enum {
    PQBI_IN_TEXT,    /* for a write, outside its subqueries */
    PQBI_IN_QUERIES, /* those, and views */
    PQBI_IN_POLICIES,
    PQBI_IN_DEFAULTS,
    PQBI_IN_CHECKS, /* also domains and casts */
    PQBI_IN_TRIGGERS,
    PQBI_IN_WHEN,
    PQBI_ORIGINS
} pqbi_origin;

/* Sequences, or PQBI_ANY_SEQUENCE. */
typedef struct pqbi_sequences {
    Oid oids[PQBI_MOST_SEQUENCES];
    size_t count;
} pqbi_sequences;

typedef struct pqbi_footprint {
    const pqbi_facts *facts;
    /* What it reaches that could not be followed at all, functions aside; or PQBI_WHY_NONE. */
    pqbi_merge_reason why;
    /* It reaches more than its touches tell, or could see more, though not in a run of its like. */
    bool is_partial;
    pqbi_effect effect; /* of all that it calls */
    pqbi_effect effects[PQBI_ORIGINS];

    /*
     * A rollback undoes it, nothing in it can catch an error, and it leaves nothing in the session
     * but what it drew from a sequence. Functions that are STABLE or vouched for are believed.
     */
    bool is_harmless;
    /* Nothing in it can tell whose transaction it is in, if its values pass pqbi_has_value_now. */
    bool may_share_transaction;
    bool is_known; /* if not, the statement is a barrier */

    pqbi_touch touches[PQBI_MOST_TOUCHES];
    size_t touch_count;
    pqbi_key keys[PQBI_MOST_KEYS]; /* of the first touch, in the order of their columns */
    size_t key_count;
    pqbi_sequences sequences; /* with PQBI_ANY_SEQUENCE for anything else whose order shows */
    pqbi_sequences early;     /* by nextval, as a row passes */
    pqbi_sequences late;      /* by nextval, in AFTER triggers */
    bool is_on_citus;         /* Citus manages one of its tables */
    bool always_draws;        /* from a sequence */
    bool has_locking_read;    /* FOR UPDATE or the like, in the statement, a view or a policy */
} pqbi_footprint;

bool pqbi_sequences_meet(const pqbi_sequences *some, const pqbi_sequences *others);

/* It lasts as long as the facts. NULL if memory ran out. */
const pqbi_footprint *pqbi_footprint_of(pqbi_facts *facts);

/* ---- keys.c: by which two statements on one table are known to touch different rows ---- */

void pqbi_find_keys(pqbi_footprint *footprint, const pqbi_facts *facts);

/* Some of a footprint's keys: bit n stands for key n. */
typedef uint8_t pqbi_key_set;

/* One statement's values for the keys. Values that the server takes for equal have equal hashes. */
typedef struct pqbi_key_values {
    uint64_t hashes[PQBI_MOST_KEYS];
    pqbi_key_set unread; /* the client cannot tell what these mean */
} pqbi_key_values;

void pqbi_read_keys(pqbi_key_values *values, const pqbi_footprint *footprint, pqbi_key_set wanted,
                    const pqbi_statement *statement);

static inline uint64_t pqbi_mix_hash(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* ---- sharing.c: whether statements could tell that they share a transaction, or a moment ---- */

/* What else the transaction holds. */
typedef enum {
    PQBI_AMONG_ITS_LIKE, /* only statements of its own form, as pqbi_judge lets them merge */
    PQBI_AMONG_OTHERS
} pqbi_company;

/*
 * For a statement that merges, or has a footprint: PQBI_WHY_NONE, or what could tell. All that may
 * differ is the time in a column that nothing tests, and the xmin that later transactions see.
 */
pqbi_merge_reason pqbi_judge_sharing(const pqbi_facts *facts, pqbi_company company);

/* For a write: true if clock_timestamp() may reach a key, a constraint or a condition. */
bool pqbi_tests_clock(const pqbi_facts *facts);

/* True if the server may read one of the statement's values as the time of its transaction. */
bool pqbi_has_value_now(const pqbi_facts *facts, const pqbi_statement *statement);

#endif

/* All that a statement may read, write or draw from, as far as its facts show. Pure. */
#ifndef PQBI_CATALOG_FOOTPRINT_H
#define PQBI_CATALOG_FOOTPRINT_H

#include "batch/array.h"
#include "catalog/sharing.h"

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
} pqbi_touch;

/* A column that equals a parameter in every row that the statement touches, before and after. */
typedef struct pqbi_key {
    uint32_t column; /* its number */
    size_t parameter;
    pqbi_element element;
    bool parts_unique; /* rows that differ in it never meet in a unique index */
} pqbi_key;

typedef struct pqbi_footprint {
    const pqbi_facts *facts;
    /*
     * A rollback undoes it, nothing in it can catch an error, and it leaves nothing in the session
     * but what it drew from a sequence. Functions that are STABLE or vouched for are believed.
     */
    bool is_harmless;
    /* Nothing in it can tell whose transaction it is in, if its values pass pqbi_has_value_now. */
    bool may_share_transaction;
    pqbi_effect effect; /* of all that it calls */

    bool is_known; /* if not, the statement is a barrier, and the rest means nothing */
    pqbi_touch touches[PQBI_MOST_TOUCHES];
    size_t touch_count;
    pqbi_key keys[PQBI_MOST_KEYS]; /* of the first touch, in the order of their columns */
    size_t key_count;
    Oid sequences[PQBI_MOST_SEQUENCES]; /* sequences, or PQBI_ANY_SEQUENCE for anything that varies
                                         */
    size_t sequence_count;
    bool always_draws;     /* from a sequence */
    bool has_locking_read; /* FOR UPDATE or the like */
} pqbi_footprint;

/* It lasts as long as the facts. NULL if memory ran out. */
const pqbi_footprint *pqbi_footprint_of(pqbi_facts *facts);

#endif

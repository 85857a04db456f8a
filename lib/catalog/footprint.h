/*
 * What a statement's facts amount to: all that it may read, write or draw from, and what follows
 * from that. Pure.
 */
#ifndef PQBI_CATALOG_FOOTPRINT_H
#define PQBI_CATALOG_FOOTPRINT_H

#include "batch/array.h"
#include "catalog/facts.h"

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
    bool tests_transaction;   /* a view, a policy, a check or a WHEN may, by its time or xmin */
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
pqbi_merge_reason pqbi_judge_sharing(const pqbi_footprint *footprint, pqbi_company company);

/* For a write: true if clock_timestamp() may reach a key, a constraint or a condition. */
bool pqbi_tests_clock(const pqbi_facts *facts);

/* True if the server may read one of the statement's values as the time of its transaction. */
bool pqbi_has_value_now(const pqbi_facts *facts, const pqbi_statement *statement);

/* ---- passing.c: whether a statement may pass one that was added before it ---- */

typedef enum { PQBI_PASSES, PQBI_PASSES_OTHER_KEYS, PQBI_STAYS } pqbi_passing_rule;

typedef struct pqbi_passing {
    pqbi_passing_rule rule;
    /* For PQBI_PASSES_OTHER_KEYS: the same columns, of which at least one must differ. */
    pqbi_key_set earlier_keys;
    pqbi_key_set later_keys;
} pqbi_passing;

/*
 * It may if the two, wherever they succeed in the order of adding, succeed the other way round
 * with the same results. The converse need not hold: an order that passes a line may save that
 * line from its foreign key. Nor may it pass a lock that could be what keeps other connections from
 * changing what it reads.
 */
pqbi_passing pqbi_judge_passing(const pqbi_footprint *earlier, const pqbi_footprint *later);

/* ---- values.c: what the server makes of values under casts, in other types, as literals ---- */

/*
 * True if there is no cast, or if values that pass it equal just what they did before.
 * The type is as pqbi_span_take_parameter gives it.
 */
bool pqbi_cast_keeps_value(const pqbi_facts *facts, size_t parameter, pqbi_span type);

/* True if a narrower integer, or a NULL of no type, does the same there: see batch/mixed.c. */
bool pqbi_may_widen(const pqbi_facts *facts, size_t parameter);

/*
 * Whether the literals that were taken out of a statement mean the same as its form's values.
 * If not, the form's facts say nothing sure of the statement.
 */
bool pqbi_literals_keep_meaning(const pqbi_facts *facts, const pqbi_statement *statement);

/*
 * The server fits a literal to its column and cast as it plans, so an assignment can fail although
 * no row matches. In a chunk it would not. This is the size up to which a literal is sure to fit.
 */
typedef struct pqbi_room {
    size_t size;    /* in characters; SIZE_MAX for any */
    bool is_digits; /* only those before the point count */
} pqbi_room;

pqbi_room pqbi_room_for_literal(const pqbi_facts *facts, size_t parameter);
bool pqbi_literal_fits(pqbi_room room, pqbi_param literal, int encoding);

/* ---- guard.c: a query that fails unless the catalog still says what it told ---- */

/* The starts of the errors that it raises. */
#define PQBI_TABLE_CHANGED "pqbatch: the table has changed"
#define PQBI_SNAPSHOT_TOO_OLD "pqbatch: the snapshot may hide a change to the table"

/*
 * The merged statement takes locks that keep its tables from changing. So a guard that is sent
 * after it, and passes, shows that the facts held while it was executed.
 *
 * Above READ COMMITTED the catalog may have changed behind the snapshot. Most changes show in the
 * xmax of a row that is visible, but a second trigger does not. So on a table that has triggers,
 * as every foreign key gives it, the guard passes only if it was prepared in an earlier
 * transaction and has not been invalidated since.
 *
 * quick_sql gets the quick guard, if there can be one.
 */
void pqbi_write_guard(pqbi_buffer *sql, pqbi_buffer *quick_sql, const pqbi_facts *facts);

/* Adds to a guard that has no quick one: the sequence gives ever larger values. */
void pqbi_guard_rising(pqbi_buffer *sql, Oid sequence);

#endif

/*
 * Carrying: the server passes a value or a row count from one statement to a later one, so that
 * the client need not wait for it. No I/O: the planner sends the requests and brings the answers.
 * docs/internals/carried-sql.md shows the SQL.
 *
 * What is carried lies in a slot, which is a setting that lasts until the transaction ends. It
 * starts with a token that is new for each use, since a statement with no rows writes nothing, and
 * an older content must not pass for its own.
 */
#ifndef PQBI_CARRY_CARRY_H
#define PQBI_CARRY_CARRY_H

#include "base/util/buffer.h"
#include "base/util/penalty.h"
#include "batch/statement.h"
#include "sql/shape.h"

enum {
    /* A setting's name stays in the session, so these bound what carrying leaves there. */
    PQBI_VALUE_SLOTS = 256,
    PQBI_COUNT_SLOTS = 32,
    /* Of each kind, in one statement. */
    PQBI_MOST_CARRIED = 64,
    PQBI_MOST_ADDED_VALUES = 4 * PQBI_MOST_CARRIED + 2,
    PQBI_TOKEN_LENGTH = 16,
    PQBI_MOST_VARIANTS = 8
};

#define PQBI_VALUE_SLOT "pqbatch.value"
#define PQBI_COUNT_SLOT "pqbatch.count" /* numbered from 1 */
/* In a value's slot, one of these follows the token; or nothing, after a second row. */
#define PQBI_TEXT_FOLLOWS '0'
#define PQBI_VALUE_IS_NULL '1'

/*
 * What one statement takes from slots and leaves in them. Its values are its own, with the slot's
 * name in the place of each that it takes; and then
 *
 *     for each that it takes:  the token and PQBI_TEXT_FOLLOWS, the token and PQBI_VALUE_IS_NULL
 *     for each that it gives:  the slot's name, the token
 *     if it counts:            the slot's name, the token
 */
typedef struct pqbi_transfer {
    uint16_t takes[PQBI_MOST_CARRIED]; /* 0 for $1; ascending */
    uint16_t gives[PQBI_MOST_CARRIED]; /* columns */
    size_t take_count;
    size_t give_count;
    bool counts;
} pqbi_transfer;

/* A form, rewritten for one transfer. */
typedef struct pqbi_variant {
    pqbi_transfer transfer;
    pqbi_form form;         /* its memory is the variant's */
    unsigned place;         /* among its carrier's */
    bool is_proven;         /* it has succeeded since the carrier last failed or was doubted */
    uint64_t checked_epoch; /* see pqbi_write_check */
} pqbi_variant;

/* Whether a value can be taken, by the worst place where it stands. See places.c. */
typedef enum {
    PQBI_PLACE_FREE,  /* it can */
    PQBI_PLACE_KEYED, /* it can if the statement's condition fixes a unique key */
    PQBI_PLACE_OTHER  /* it cannot */
} pqbi_place;

/* What a session knows of a form that has a part in carrying. */
typedef struct pqbi_carrier {
    pqbi_form form; /* its memory is the record's */
    pqbi_shape shape;
    bool
        may_scan; /* a query with no =, which may want the parallel workers that a slot rules out */
    bool can_be_rewritten;  /* if not, the shape means nothing */
    bool needs_rules_check; /* before it gives or counts: see write_proof_of_table */
    uint8_t *places;        /* a pqbi_place for each value */

    bool is_known; /* the server has told these: */
    Oid *types;    /* as it infers them */
    bool has_key;  /* the answer to pqbi_key_sql */

    pqbi_variant *variants[PQBI_MOST_VARIANTS];
    unsigned variants_written; /* each takes the place of the oldest */
    pqbi_penalty failing;      /* while it pauses, statements go the plain way */

    /* The planner's notes. */
    uint64_t described_by; /* a batch's sequence */
    uint64_t used_epoch;   /* 1 + the session's */
} pqbi_carrier;

/* What one session's carriers share. */
typedef struct pqbi_carriers {
    uint64_t tokens;
    unsigned generation; /* answers to the questions of an earlier one are out of date */
    bool counts_proven;  /* the check of counts has passed once */
} pqbi_carriers;

/* carriers.c */
/* The form's SQL and types must outlast it. NULL if memory ran out. */
pqbi_carrier *pqbi_carrier_new(const pqbi_form *form, pqbi_dialect dialect);
void pqbi_carrier_free(pqbi_carrier *carrier);
/* Names may now mean something else. */
void pqbi_carrier_doubt(pqbi_carrier *carrier);
/* NULL if memory ran out. */
pqbi_variant *pqbi_carrier_variant(pqbi_carrier *carrier, const pqbi_transfer *transfer);
/* The description of its form. The caller keeps it. */
void pqbi_carrier_described(pqbi_carrier *carrier, const PGresult *description);
void pqbi_carrier_succeeded(pqbi_carrier *carrier, unsigned variant);
/* Carrying may have caused an error. */
void pqbi_carrier_failed(pqbi_carrier *carrier);

/* places.c */
/* For a new carrier that has its shape. */
void pqbi_find_places(pqbi_carrier *carrier);
/* The value's first use as all of an item of an INSERT's one row, which is always read; or NULL. */
const pqbi_token *pqbi_whole_item(const pqbi_shape *shape, size_t value);
/* The item of RETURNING that holds the column, if it gives the same when it is evaluated again. */
pqbi_span pqbi_returned_item(const pqbi_carrier *carrier, size_t column);

/* write.c */
/*
 * $1 is a table's name or NULL, and $2 comes from pqbi_write_fixed_columns. It tells whether those
 * hold a unique key. On Citus it gives no row.
 */
extern const char pqbi_key_sql[];
/* Fails unless each slot from the first holds its count. $1 is their token; $2 and $3 are int8[].
 */
extern const char pqbi_check_counts_sql[];
/* What an error of that check may quote. */
#define PQBI_NOT_CARRIED_ON_CITUS "nothing is carried on Citus"

/* Whether it can take the value, or might once it has learnt more. */
bool pqbi_may_take(const pqbi_carrier *carrier, size_t value);
bool pqbi_can_take(const pqbi_carrier *carrier, size_t value);
bool pqbi_can_give(const pqbi_carrier *carrier, size_t column);
/* Appends the statement. Unless it only takes, its result has one more column, the last; or, if it
 * had none, one row that starts with the count. */
void pqbi_write_variant(pqbi_buffer *out, const pqbi_carrier *carrier,
                        const pqbi_transfer *transfer);
/* Appends a query that fails unless this value could be taken. It has the same three values. */
void pqbi_write_value_check(pqbi_buffer *out, const pqbi_carrier *carrier, size_t value);
/*
 * Appends a statement to be parsed and never run. That fails unless the values which are taken
 * still have the types that were learnt, and unless a write's table is no view and has no rule.
 */
void pqbi_write_check(pqbi_buffer *out, const pqbi_carrier *carrier, const pqbi_transfer *transfer);
/* Appends the name of its table. */
void pqbi_write_target(pqbi_buffer *out, const pqbi_carrier *carrier);
/* Appends an array of the names of the columns that its condition sets equal to a value. */
void pqbi_write_fixed_columns(pqbi_buffer *out, const pqbi_carrier *carrier);

#endif

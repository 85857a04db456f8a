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
    PQBI_MOST_VARIANTS = 8
};

#define PQBI_VALUE_SLOT "pqbatch.value"
#define PQBI_COUNT_SLOT "pqbatch.count" /* numbered from 1 */
/* Tokens count up from here, so each has 16 digits. */
#define PQBI_FIRST_TOKEN UINT64_C(1000000000000000)
/* In a value's slot, one of these digits follows the token; or nothing, after a second row. */
enum { PQBI_TEXT_FOLLOWS, PQBI_VALUE_IS_NULL };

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
    uint16_t take_count;
    uint16_t give_count;
    uint16_t counts; /* 0 or 1. There is no padding, so two transfers compare as bytes */
} pqbi_transfer;

/*
 * A form, rewritten for one transfer. Unless it only takes, its result has one more column, the
 * last; or, if it had none, one row that starts with the count.
 */
typedef struct pqbi_variant {
    pqbi_transfer transfer;
    pqbi_form form; /* its memory is the variant's */
    /* The SQL of its checks follows its own, at these offsets; 0 for none. See write.c. */
    size_t check;
    size_t value_checks[PQBI_MOST_CARRIED]; /* for each that it takes */
    unsigned place;                         /* among its carrier's */
    bool is_proven;                         /* it has succeeded */
    uint64_t used_epoch;                    /* as the carrier's */
} pqbi_variant;

/* Whether a value can be taken, by the worst place where it stands. See carriers.c. */
typedef enum {
    PQBI_PLACE_FREE,  /* it can */
    PQBI_PLACE_KEYED, /* it can if the statement's condition fixes a unique key */
    PQBI_PLACE_OTHER  /* it cannot */
} pqbi_place;

/* What a session knows of a form that has a part in carrying. */
typedef struct pqbi_carrier {
    pqbi_form form; /* its memory is the record's */
    pqbi_shape shape;
    bool can_be_rewritten;  /* if not, the shape means nothing */
    bool may_scan;          /* a query with no =: a slot would rule out parallel workers */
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
    uint64_t used_epoch;   /* the session's */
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
void pqbi_carrier_succeeded(pqbi_carrier *carrier, unsigned variant);
/* Carrying may have caused an error. */
void pqbi_carrier_failed(pqbi_carrier *carrier);
/* The value's first use as all of an item of an INSERT's one row, which is always read; or NULL. */
const pqbi_token *pqbi_whole_item(const pqbi_shape *shape, size_t value);
/* The item of RETURNING that holds the column, if it gives the same when it is evaluated again. */
pqbi_span pqbi_returned_item(const pqbi_carrier *carrier, size_t column);

/* write.c */
/* Whether it can take the value, or might once it has learnt more. */
bool pqbi_may_take(const pqbi_carrier *carrier, size_t value);
bool pqbi_can_take(const pqbi_carrier *carrier, size_t value);
bool pqbi_can_give(const pqbi_carrier *carrier, size_t column);
/* NULL if memory ran out. */
pqbi_variant *pqbi_carrier_variant(pqbi_carrier *carrier, const pqbi_transfer *transfer);
/* Tells whether the columns $2 of the table $1 hold a unique key. On Citus it gives no row. */
extern const char pqbi_key_sql[];
/* Its values: the columns that the condition sets equal to a value, and their table if any. */
void pqbi_write_key(pqbi_buffer *table, pqbi_buffer *columns, const pqbi_carrier *carrier);
/* Fails unless each of the first $2 slots holds the token $1, and a count from $3 to $4. */
extern const char pqbi_check_counts_sql[];
/* What an error of that check may quote. */
#define PQBI_NOT_CARRIED_ON_CITUS "nothing is carried on Citus"

#endif

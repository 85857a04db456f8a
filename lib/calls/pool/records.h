/*
 * What the pool knows of each form, under each role: whether the catalog shows it to be harmless,
 * when a guard last proved that, whether its rows are hot, and whether it has been costing its
 * companions time. No I/O. The pool's lock guards all of it, but for what a send holds.
 */
#ifndef PQBI_POOL_RECORDS_H
#define PQBI_POOL_RECORDS_H

#include "base/util/penalty.h"
#include "catalog/inquiry.h"

typedef struct pqbi_pool_request pqbi_pool_request;

/* What a batch may share with others, from the most to the least. */
typedef enum {
    PQBI_SHARES_TRANSACTION,
    PQBI_SHARES_SEND,
    PQBI_ALONE,      /* it is harmless, but is not to give way */
    PQBI_UNDER_RESET /* it is not known to be harmless: once, and with a reset behind it */
} pqbi_sharing_level;

typedef struct pqbi_sharing {
    pqbi_sharing_level level;
    pqbi_merge_reason why; /* it shares no more than that, for pqb_merged */
} pqbi_sharing;

static inline void pqbi_share_at_most(pqbi_sharing *sharing, pqbi_sharing_level level,
                                      pqbi_merge_reason why)
{
    if (level > sharing->level)
        *sharing = (pqbi_sharing){level, why};
}

/* What a statement has cost its companions. */
typedef enum {
    PQBI_TROUBLE_FAILED,  /* and so undid a shared transaction */
    PQBI_TROUBLE_BLOCKED, /* in one */
    PQBI_TROUBLE_SLOW,
    PQBI_TROUBLE_NONE
} pqbi_trouble;

enum {
    PQBI_STAMP_SIZE = 8,
    /* A form's hash names its set, where it replaces the one that was used least lately. */
    PQBI_RECORD_SETS = 256,
    PQBI_RECORDS_IN_SET = 8,
    PQBI_LOCKED_ROWS = 1024,
    /* Each table has one of so many turns, and a set of them has a bit for each. */
    PQBI_TURNS = 64,
    /* At this risk a statement is worth a trial. Each shared transaction or trial takes 1 off. */
    PQBI_RISKY = 12
};

/* Until the form has recurred its inquiry has no SQL, and it is known only by its hash. */
typedef struct pqbi_pool_record {
    uint64_t hash;
    char role[PQBI_NAME_SIZE];
    size_t sql_length;
    size_t width;     /* the number of its values */
    unsigned holders; /* while there are any it stays, and is not asked about again */
    int64_t used_at;

    /* While it is asked about, these belong to the send that asks. */
    pqbi_inquiry inquiry;
    bool is_refuted; /* by a guard, since it was last asked about */
    pqbi_buffer guard;
    pqbi_buffer quick_guard;         /* empty if there can be none */
    char (*stamps)[PQBI_STAMP_SIZE]; /* of the quick guard; each belongs to one connection */

    pqbi_sharing sharing;
    bool draws;    /* from a sequence, or may */
    uint64_t turn; /* of the first table whose rows it locks, or 0 */
    int64_t guarded_at;
    unsigned guards_sent; /* and not yet read */
    pqbi_penalty asking;
    pqbi_penalty troubles[PQBI_TROUBLE_NONE];
    pqbi_penalty repeats; /* of a key that another batch in the pool has */
    int quick_runs;       /* in a row under a reset; below 0 after a slow one */
    unsigned wary_sends;  /* after it has failed a shared transaction: see shared.c */
    int risk;             /* that it will: see there too */
    bool has_culprit;     /* a batch has given way at it, and has not finished */
} pqbi_pool_record;

void pqbi_pool_records_free(pqb_pool *pool);

/* For the request's form n, and for its statement i. NULL if that has none. */
pqbi_pool_record *pqbi_record_of(const pqb_pool *pool, const pqbi_pool_request *request, size_t n);
pqbi_pool_record *pqbi_record_at(const pqb_pool *pool, const pqbi_pool_request *request, size_t i);

/* Sets what the request may share now, by its forms and values, and the turns that it needs. */
void pqbi_judge_request(const pqb_pool *pool, pqbi_pool_request *request);
/* For a new request: notes the rows that it will lock. */
void pqbi_note_rows(pqb_pool *pool, const pqbi_pool_request *request);
/* Counts a use of each of its forms, which wears their penalties off. */
void pqbi_count_uses(pqb_pool *pool, const pqbi_pool_request *request, int64_t now);
/* For one that has finished. */
void pqbi_note_risk(const pqb_pool *pool, const pqbi_pool_request *request);
/* The same, if it was not harmless. */
void pqbi_note_run(const pqb_pool *pool, const pqbi_pool_request *request, bool was_quick);

/*
 * A form of the request that is worth asking about now, or NULL. Its record is then the caller's,
 * until pqbi_end_asking. If is_eager, it need not have been seen before.
 */
pqbi_pool_record *pqbi_begin_asking(pqb_pool *pool, const pqbi_pool_request *request, bool is_eager,
                                    int64_t now);
/* With no lock: what the facts amount to, once the inquiry is done. Writes the guards. */
pqbi_sharing pqbi_read_facts(pqbi_pool_record *record, size_t connections, bool stays_prepared);
void pqbi_end_asking(pqbi_pool_record *record, pqbi_sharing found);

/* Its guard has failed. */
void pqbi_refute(pqbi_pool_record *record);
void pqbi_note_trouble(pqbi_pool_record *record, pqbi_trouble trouble, bool may_take_turns);

#endif

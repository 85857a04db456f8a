/*
 * What the pool knows of each form, under each role: whether the catalog shows it to be harmless,
 * when a guard last proved that, whether its rows are hot, and whether it has been costing its
 * companions time. No I/O. The pool's lock guards all of it, but for what a send holds.
 */
#ifndef PQBI_POOL_RECORDS_H
#define PQBI_POOL_RECORDS_H

#include "base/util/penalty.h"
#include "calls/pool/tenant.h"
#include "catalog/inquiry.h"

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

enum { PQBI_STAMP_SIZE = 8, PQBI_POOL_BUCKETS = 1024 };

/* Each table has one of so many turns, and a set of them has a bit for each. */
enum { PQBI_TURNS = 64 };

typedef struct pqbi_pool_record {
    struct pqbi_pool_record *next;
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
    int risk;             /* that it will: see trial.c */
    bool has_culprit;     /* a batch has given way at it, and has not finished */
} pqbi_pool_record;

/* All zeroes is none. A form gets a record only once it has recurred, so most texts never do. */
typedef struct pqbi_pool_records {
    pqbi_pool_record *buckets[PQBI_POOL_BUCKETS];
    size_t count;
    struct pqbi_sighting {
        uint64_t hash;
        unsigned count;
    } sightings[PQBI_POOL_BUCKETS][2];
    struct pqbi_locked_row {
        uint64_t hash;
        uint64_t sequence; /* of the last request that named it */
    } rows[PQBI_POOL_BUCKETS];
} pqbi_pool_records;

void pqbi_pool_records_free(pqbi_pool_records *records);

/* For the batch's form n. NULL if it has none. */
pqbi_pool_record *pqbi_pool_record_of(const pqbi_pool_records *records, const pqb_batch *batch,
                                      const pqbi_tenant *tenant, size_t n);

/*
 * Lowers what the batch may share to what its forms and values allow. Returns the turns of those
 * whose rows are hot.
 */
uint64_t pqbi_judge_forms(const pqbi_pool_records *records, const pqb_batch *batch,
                          const pqbi_tenant *tenant, pqbi_sharing *sharing);

/* For a new request, with so many others in the pool: notes the rows that it will lock. */
void pqbi_note_rows(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                    uint64_t sequence, size_t others);

/* Counts a use of each of the batch's forms, which wears their penalties off. */
void pqbi_count_uses(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                     int64_t now);

/* These two are for a batch that is not harmless. */
void pqbi_note_run(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                   bool was_quick);
bool pqbi_has_been_quick(const pqbi_pool_records *records, const pqb_batch *batch,
                         const pqbi_tenant *tenant);

/*
 * A form of the batch that is worth asking about now, or NULL. Its record is then the caller's,
 * until pqbi_end_asking. If is_eager, it need not have been seen before.
 */
pqbi_pool_record *pqbi_begin_asking(pqbi_pool_records *records, const pqb_batch *batch,
                                    const pqbi_tenant *tenant, size_t connections, bool is_eager);
/* With no lock: what the facts amount to, once the inquiry is done. Writes the guards. */
pqbi_sharing pqbi_read_facts(pqbi_pool_record *record, size_t connections, bool stays_prepared);
void pqbi_end_asking(pqbi_pool_record *record, pqbi_sharing found);

/* Its guard has failed. */
void pqbi_refute(pqbi_pool_record *record);
void pqbi_note_trouble(pqbi_pool_record *record, pqbi_trouble trouble, bool may_take_turns);

#endif

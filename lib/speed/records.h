/* One record for each form that a session knows anything of. */
#ifndef PQBI_SPEED_RECORDS_H
#define PQBI_SPEED_RECORDS_H

#include "base/util/list.h"
#include "speed/carry/carry.h"
#include "speed/merge/merge.h"

/* Forms that have a candidate or a carrier. The one that was used least lately loses both. */
enum { PQBI_MOST_LEARNT = 256 };

/* It lasts for as long as it has any of its three parts. */
typedef struct pqbi_record {
    struct pqbi_record *same_bucket;
    pqbi_form form;               /* a copy of its SQL, types and hash */
    struct pqbi_cached *prepared; /* see core/session/cache.h */
    pqbi_candidate *candidate;
    pqbi_carrier *carrier;
    pqbi_dialect dialect; /* in which those two have read the SQL */
    pqbi_list node;       /* among the learnt */
} pqbi_record;

/* As many as there are records under the default PQB_OPT_CACHE_SIZE. */
enum { PQBI_RECORD_BUCKETS = 512 };

typedef struct pqbi_records {
    pqbi_record *buckets[PQBI_RECORD_BUCKETS];
    pqbi_list learnt; /* most recently used first */
    size_t learnt_count;
} pqbi_records;

/* After the last prepared statement has left them. */
void pqbi_records_free(pqbi_records *records);

/* NULL if there is none. */
pqbi_record *pqbi_record_find(const pqbi_records *records, const pqbi_form *form);
/* Makes one if need be, which the caller must give a part or tidy. NULL if memory ran out. */
pqbi_record *pqbi_record_for(pqbi_records *records, const pqbi_form *form);
/* Frees a record if it has no part left. */
void pqbi_record_tidy(pqbi_records *records, pqbi_record *record);

/*
 * Each makes its part if need be, or gives NULL if memory ran out. The part lasts until
 * PQBI_MOST_LEARNT other forms have been asked for, or this one in another dialect. A candidate
 * also lasts while it is held.
 */
pqbi_candidate *pqbi_candidate_for(pqbi_records *records, const pqbi_form *form,
                                   pqbi_dialect dialect);
pqbi_carrier *pqbi_carrier_for(pqbi_records *records, const pqbi_form *form, pqbi_dialect dialect);
/* NULL if there is none yet. */
pqbi_carrier *pqbi_carrier_find(const pqbi_records *records, const pqbi_form *form);

/* Names may now mean something else. is_guarded: only in ways that a guard can see. */
void pqbi_records_doubt(pqbi_records *records, bool is_guarded);

#endif

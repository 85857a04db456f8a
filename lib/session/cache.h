/*
 * The statements that the library has prepared on one server session. An entry is live while it
 * can be found, retired while the server still has it, and gone after that.
 */
#ifndef PQBI_SESSION_CACHE_H
#define PQBI_SESSION_CACHE_H

#include "util/list.h"
#include "util/request.h"

#include <stdint.h>

enum { PQBI_STATEMENT_NAME_SIZE = 48, PQBI_SIGHTINGS = 512 };

typedef struct pqbi_cache_key {
    const pqbi_request *request; /* its SQL and types */
    size_t sql_length;
    uint64_t hash;
} pqbi_cache_key;

typedef enum { PQBI_LIVE, PQBI_RETIRED, PQBI_CLOSING, PQBI_GONE } pqbi_cached_state;

typedef struct pqbi_cached {
    pqbi_list node;
    struct pqbi_cached *same_bucket;
    pqbi_cached_state state;
    bool confirmed; /* the server has answered its Parse */
    size_t holds;   /* replies that point here */

    /* The planner's notes: see pqbi_session. */
    uint64_t segment;
    uint64_t prepared_epoch;
    uint64_t used_epoch;
    uint64_t used_by;

    char name[PQBI_STATEMENT_NAME_SIZE];
    uint64_t hash;
    size_t sql_length;
    int count;
    Oid types[]; /* and then the SQL */
} pqbi_cached;

typedef struct pqbi_cache {
    pqbi_list live; /* most recently used first */
    pqbi_list retired;
    size_t live_count;
    size_t size; /* live and retired: what the server holds */
    pqbi_cached **buckets;
    size_t bucket_count;
    /* Names are random, so that behind a pooler no client can run another's statement. */
    uint64_t name_prefix;
    uint64_t names_given;
    /* Hashes of statements seen once. They are kept apart so that they evict nothing. */
    uint32_t sightings[PQBI_SIGHTINGS];
} pqbi_cache;

void pqbi_cache_init(pqbi_cache *cache, uint64_t name_prefix);
void pqbi_cache_free(pqbi_cache *cache);

/* The live entry, which becomes the most recently used; or NULL. */
pqbi_cached *pqbi_cache_find(pqbi_cache *cache, const pqbi_cache_key *key);
/* Notes a sighting, and tells whether there was a recent one. */
bool pqbi_cache_seen_before(pqbi_cache *cache, uint64_t hash);
/* A new live entry, or NULL if memory ran out. */
pqbi_cached *pqbi_cache_admit(pqbi_cache *cache, const pqbi_cache_key *key);
pqbi_cached *pqbi_cache_least_used(const pqbi_cache *cache);
pqbi_cached *pqbi_cache_oldest_retired(const pqbi_cache *cache);

void pqbi_cache_retire(pqbi_cache *cache, pqbi_cached *entry);
void pqbi_cache_retire_all(pqbi_cache *cache);
void pqbi_cache_begin_close(pqbi_cache *cache, pqbi_cached *entry);
/* The close was skipped, so the server still has the statement. */
void pqbi_cache_undo_close(pqbi_cache *cache, pqbi_cached *entry);

/* The server no longer has it, or never did. */
void pqbi_cache_drop(pqbi_cache *cache, pqbi_cached *entry);
/* Drops every entry but those whose Parse is still on its way. */
void pqbi_cache_drop_confirmed(pqbi_cache *cache);

/* Ends a hold, and frees an entry that is gone. */
void pqbi_cached_release(pqbi_cached *entry);

#endif

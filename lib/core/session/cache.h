/*
 * The statements that the library has prepared on one server session. An entry is live while it
 * can be found, retired while the server still has it, and gone after that.
 */
#ifndef PQBI_SESSION_CACHE_H
#define PQBI_SESSION_CACHE_H

#include "speed/records.h"
#include "sql/reliance.h"

#include <stdint.h>

enum { PQBI_STATEMENT_NAME_SIZE = 48, PQBI_SIGHTINGS = 512 };

typedef enum { PQBI_LIVE, PQBI_RETIRED, PQBI_CLOSING, PQBI_GONE } pqbi_cached_state;

/*
 * A new table can hide one that lies later in the search path, and the server tells no prepared
 * statement. So one that names such a table serves a single batch.
 */
typedef enum {
    PQBI_PATH_UNASKED,
    PQBI_PATH_ASKED,
    PQBI_PATH_ONE_SCHEMA,
    PQBI_PATH_SEVERAL
} pqbi_path;
typedef enum { PQBI_TABLES_UNASKED, PQBI_TABLES_COME_FIRST, PQBI_TABLES_CAN_BE_HIDDEN } pqbi_tables;

typedef struct pqbi_cached {
    pqbi_list node;
    pqbi_record *record; /* of its form, while it is live */
    pqbi_cached_state state;
    bool confirmed; /* the server has answered its Parse, and its check's */
    size_t holds;   /* replies that point here */

    bool described; /* and its Describe, so the inferred types are known */
    pqbi_reliance reliance;
    pqbi_tables tables;
    uint64_t stored; /* see pqbi_read_reliance */
    /* The check of its columns is prepared and closed with it: see sql/reliance.h. */
    char check[PQBI_STATEMENT_NAME_SIZE]; /* its name, or empty */
    bool checks_on_primary;               /* no load balancer sends it to a standby */

    /* The planner's notes: see pqbi_session. */
    uint64_t segment;
    uint64_t prepared_epoch;
    uint64_t prepared_by;
    uint64_t used_epoch;
    uint64_t used_by;
    uint64_t checked_epoch;
    char role[PQBI_NAME_SIZE]; /* that of the asides with which it was prepared */

    char name[PQBI_STATEMENT_NAME_SIZE];
    size_t weight; /* about the bytes that the server needs for it; 0 for the library's own */
    int count;
    Oid types[]; /* as inferred */
} pqbi_cached;

typedef struct pqbi_cache {
    pqbi_records *records;
    pqbi_list live; /* most recently used first */
    pqbi_list retired;
    pqbi_path path; /* for the live entries */
    size_t live_count;
    size_t size;   /* live and retired: what the server holds */
    size_t weight; /* of those */
    /* Names are random, so that behind a pooler no client can run another's statement. */
    uint64_t name_prefix;
    uint64_t names_given;
    /* Hashes of statements seen once. They are kept apart so that they evict nothing. */
    uint32_t sightings[PQBI_SIGHTINGS];
} pqbi_cache;

/* The live entry, which becomes the most recently used; or NULL. */
pqbi_cached *pqbi_cache_find(pqbi_cache *cache, const pqbi_form *form);
/* Notes a sighting, and tells whether there was a recent one. */
bool pqbi_cache_seen_before(pqbi_cache *cache, uint64_t hash);
/* A new live entry, or NULL if memory ran out. */
pqbi_cached *pqbi_cache_admit(pqbi_cache *cache, const pqbi_form *form, size_t weight);
/* Writes a new name for a live entry or its check, and adds the weight of that statement. */
void pqbi_cache_name(pqbi_cache *cache, pqbi_cached *entry, char *name, size_t weight);

void pqbi_cache_set_state(pqbi_cache *cache, pqbi_cached *entry, pqbi_cached_state state);
/* If it is live. It may be NULL. */
void pqbi_cache_retire(pqbi_cache *cache, pqbi_cached *entry);
void pqbi_cache_retire_all(pqbi_cache *cache);
/* The close was skipped, so the server still has the statement. */
void pqbi_cache_undo_close(pqbi_cache *cache, pqbi_cached *entry);

/* The server no longer has it, or never did. */
void pqbi_cache_drop(pqbi_cache *cache, pqbi_cached *entry);
/* Those whose Parse is still on its way are unconfirmed. */
void pqbi_cache_drop_all(pqbi_cache *cache, bool unconfirmed_too);

/* Whether these values mean the same to the statement as to a fresh parse, whatever has changed. */
bool pqbi_cached_reads_alike(const pqbi_cached *entry, const pqbi_request *request);

/* The search path as it is listed, but for the user's own schema, which few have. */
#define PQBI_PATH_SQL                                                                              \
    "pg_catalog.replace(pg_catalog.replace(pg_catalog.current_setting('search_path'), '\"', ''),"  \
    " '$user, ', '')"
#define PQBI_HAS_ONE_SCHEMA_SQL PQBI_PATH_SQL " OPERATOR(pg_catalog.=) pg_catalog.current_schema()"

#endif

/*
 * The answers that one connection has had from the catalog, or all those of a pool, so that a
 * question about a table or a function is put once. Any thread may call these.
 *
 * An answer may be out of date, since a guard proves the facts for each use. But those in the store
 * at one time agree with each other: if a new one contradicts it, the store is emptied first. The
 * answer about the database is among them, and does so under any other role, schemas or encoding.
 */
#ifndef PQBI_CATALOG_STORE_H
#define PQBI_CATALOG_STORE_H

#include "base/util/buffer.h"

#include <libpq-fe.h>
#include <stdint.h>

typedef struct pqbi_store pqbi_store;

/* NULL if memory ran out. */
pqbi_store *pqbi_store_new(void);

/* These take NULL too. */
void pqbi_store_free(pqbi_store *store);
void pqbi_store_empty(pqbi_store *store);

/* Counts from 1, and grows each time that the store is emptied. */
uint64_t pqbi_store_generation(pqbi_store *store);

typedef struct pqbi_answer {
    pqbi_buffer question; /* its topic in a byte, and then each value with a terminator */
    PGresult *result;     /* NULL until it has come */
    unsigned place;       /* in the series that asks for it, or 0 */
    bool is_recalled;     /* from a store */
    bool may_be_kept;     /* in one */
} pqbi_answer;

typedef struct pqbi_answers {
    pqbi_answer *items;
    size_t count;
    size_t capacity;
} pqbi_answers;

/* Adds the question unless it is there; NULL if memory ran out. It lasts until the next call. */
pqbi_answer *pqbi_answer_to(pqbi_answers *answers, const pqbi_buffer *question);

/* Frees all but the first so many. */
void pqbi_drop_answers(pqbi_answers *answers, size_t kept);

/* Gives the answer a copy of the store's result, if it has one of this generation. */
void pqbi_store_recall(pqbi_store *store, uint64_t generation, pqbi_answer *answer);

/* Keeps copies of those that may be kept. Returns the generation that they are in. */
uint64_t pqbi_store_keep(pqbi_store *store, const pqbi_answers *answers);

#endif

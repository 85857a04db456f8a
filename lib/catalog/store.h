/*
 * The answers that one connection has had from the catalog, or all those of a pool, so that a
 * question about a table or a function is put once. Any thread may call these.
 *
 * An answer may be out of date, since a guard proves the facts for each use. But those in the store
 * at one time agree with each other: if a new one contradicts it, the store is emptied first.
 */
#ifndef PQBI_CATALOG_STORE_H
#define PQBI_CATALOG_STORE_H

#include "catalog/questions.h"

typedef struct pqbi_store pqbi_store;

/* NULL if memory ran out. */
pqbi_store *pqbi_store_new(void);

/* These take NULL too. */
void pqbi_store_free(pqbi_store *store);
void pqbi_store_empty(pqbi_store *store);

/* Counts from 1, and grows each time that the store is emptied. */
uint64_t pqbi_store_generation(pqbi_store *store);

typedef struct pqbi_answer {
    pqbi_question question;
    PGresult *result; /* NULL until it has come */
    unsigned place;   /* in the series that asks for it, or 0 */
    bool is_recalled; /* from a store */
    bool may_be_kept; /* in one */
} pqbi_answer;

/* Answers that were given in one context: under the same role, schemas and encoding. */
typedef struct pqbi_answers {
    pqbi_buffer context; /* empty while it is not known */
    pqbi_answer *items;
    size_t count;
    size_t capacity;
} pqbi_answers;

/* NULL if the question is not among them. */
pqbi_answer *pqbi_find_answer(const pqbi_answers *answers, const pqbi_question *question);

/* Adds a copy of the question, with no result; NULL if memory ran out. It lasts until the next. */
pqbi_answer *pqbi_add_question(pqbi_answers *answers, const pqbi_question *question);

/* Leaves them empty: all zeroes. */
void pqbi_answers_free(pqbi_answers *answers);

/*
 * A copy of the store's answer, or NULL if it has none of this generation and context. An empty
 * context becomes the store's.
 */
PGresult *pqbi_store_recall(pqbi_store *store, uint64_t generation, pqbi_buffer *context,
                            const pqbi_question *question);

/* Keeps copies of those that may be kept. Returns the generation that they are in. */
uint64_t pqbi_store_keep(pqbi_store *store, const pqbi_answers *answers);

#endif

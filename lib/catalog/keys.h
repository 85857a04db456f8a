/* The keys by which two statements on one table are known to touch different rows. Pure. */
#ifndef PQBI_CATALOG_KEYS_H
#define PQBI_CATALOG_KEYS_H

#include "catalog/footprint.h"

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

static inline uint64_t pqbi_mix_hash(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

#endif

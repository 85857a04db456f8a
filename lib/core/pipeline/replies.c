#include "core/pipeline/replies.h"

#include <stdlib.h>

bool pqbi_replies_reserve(pqbi_replies *replies)
{
    if (replies->count < replies->capacity)
        return true;

    const size_t capacity = replies->capacity > 0 ? replies->capacity * 2 : 16;
    pqbi_reply *const ring =
        capacity < SIZE_MAX / sizeof *ring ? malloc(capacity * sizeof *ring) : NULL;
    if (ring == NULL)
        return false;
    for (size_t n = 0; n < replies->count; n++)
        ring[n] = *pqbi_replies_at(replies, n);
    free(replies->ring);
    *replies = (pqbi_replies){ring, capacity, 0, replies->count};
    return true;
}

static bool continues(const pqbi_reply *last, const struct pqbi_flight *flight,
                      const pqbi_purpose *next)
{
    return next->role == PQBI_FOR_STATEMENT && last->purpose.role == PQBI_FOR_STATEMENT &&
           last->flight == flight && !last->voided && !last->purpose.commits && !next->commits &&
           last->purpose.regrouped == next->regrouped &&
           last->purpose.position + last->purpose.count == next->position;
}

void pqbi_replies_push(pqbi_replies *replies, struct pqbi_flight *flight,
                       const pqbi_purpose *purpose)
{
    if (replies->count > 0) {
        pqbi_reply *const last = pqbi_replies_at(replies, replies->count - 1);
        if (continues(last, flight, purpose)) {
            last->purpose.count++;
            return;
        }
    }
    *pqbi_replies_at(replies, replies->count++) =
        (pqbi_reply){.purpose = *purpose, .flight = flight};
    if (purpose->entry != NULL)
        purpose->entry->holds++;
    if (purpose->candidate != NULL)
        pqbi_candidate_hold(purpose->candidate);
}

bool pqbi_replies_pop(pqbi_replies *replies)
{
    pqbi_purpose *const purpose = &pqbi_replies_at(replies, 0)->purpose;

    if (purpose->role == PQBI_FOR_STATEMENT && purpose->count > 1) {
        purpose->position++;
        purpose->count--;
        return false;
    }
    if (purpose->entry != NULL)
        pqbi_cached_release(purpose->entry);
    if (purpose->candidate != NULL)
        pqbi_candidate_release(purpose->candidate);
    replies->first++;
    replies->count--;
    return true;
}

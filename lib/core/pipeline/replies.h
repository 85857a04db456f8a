/* The queue of replies that the server owes, in the order that it will give them. */
#ifndef PQBI_PIPELINE_REPLIES_H
#define PQBI_PIPELINE_REPLIES_H

#include "core/plan/step.h"

typedef struct pqbi_reply {
    /* For the caller's statements, count is the number of replies: neighbours share an entry. */
    pqbi_purpose purpose;
    struct pqbi_flight *flight;
    bool voided; /* the server skips it, and its batch will start afresh */
    bool ends_round_trip;
} pqbi_reply;

/* A ring whose capacity is a power of two. All zeroes is an empty queue. */
typedef struct pqbi_replies {
    pqbi_reply *ring;
    size_t capacity;
    size_t first;
    size_t count;
} pqbi_replies;

static inline pqbi_reply *pqbi_replies_at(const pqbi_replies *replies, size_t n)
{
    return &replies->ring[(replies->first + n) & (replies->capacity - 1)];
}

/* Makes room for one push. False if memory ran out. */
bool pqbi_replies_reserve(pqbi_replies *replies);
/* Holds the purpose's cache entry and candidate until the reply is popped. */
void pqbi_replies_push(pqbi_replies *replies, struct pqbi_flight *flight,
                       const pqbi_purpose *purpose);
/* Takes one reply off the front. True if that was the last of its entry. */
bool pqbi_replies_pop(pqbi_replies *replies);

#endif

/*
 * The kinds of statement, and what each can do to its table. Decide by pqbi_verb_does, or by a
 * switch with no default, so that the compiler shows where a new kind must be thought of.
 */
#ifndef PQBI_SQL_VERB_H
#define PQBI_SQL_VERB_H

#include <stdbool.h>

typedef enum { PQBI_VERB_INSERT, PQBI_VERB_SELECT, PQBI_VERB_UPDATE, PQBI_VERB_DELETE } pqbi_verb;

enum {
    PQBI_SEARCHES = 1, /* it finds rows by a condition */
    PQBI_INSERTS = 2,
    PQBI_UPDATES = 4,
    PQBI_DELETES = 8,
    PQBI_STORES = PQBI_INSERTS | PQBI_UPDATES,
    PQBI_MODIFIES = PQBI_STORES | PQBI_DELETES
};

/* True if it does any of these, apart from ON CONFLICT and from rows that change partition. */
static inline bool pqbi_verb_does(pqbi_verb verb, unsigned actions)
{
    switch (verb) {
    case PQBI_VERB_SELECT:
        return actions & PQBI_SEARCHES;
    case PQBI_VERB_INSERT:
        return actions & PQBI_INSERTS;
    case PQBI_VERB_UPDATE:
        return actions & (PQBI_SEARCHES | PQBI_UPDATES);
    case PQBI_VERB_DELETE:
        return actions & (PQBI_SEARCHES | PQBI_DELETES);
    }
    return true;
}

#endif

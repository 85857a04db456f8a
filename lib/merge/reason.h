/* Why a statement was not merged. */
#ifndef PQBI_MERGE_REASON_H
#define PQBI_MERGE_REASON_H

/* Stored in one byte. */
typedef enum {
    /* Given by the planner. */
    PQBI_WHY_NOT_SENT,     /* the batch has not run, or ended before this statement */
    PQBI_WHY_NOT_ASKED,    /* the batch lacks PQB_MERGE */
    PQBI_WHY_ALONE,        /* no neighbour has the same text and types */
    PQBI_WHY_NOT_PLAIN,    /* not an INSERT, SELECT, UPDATE or DELETE */
    PQBI_WHY_UNREPEATABLE, /* the batch holds a callback or a statement that cannot run twice */
    PQBI_WHY_FELL_BACK,    /* a merged attempt failed, so it was sent again by itself */
    PQBI_WHY_NO_MEMORY
    /* Given by the rules. */
} pqbi_merge_reason;

/* A static sentence that helps the user to rewrite the statement. */
const char *pqbi_merge_reason_text(pqbi_merge_reason reason);

#endif

/* What a statement leaves in its session, as far as its text shows. Pure. */
#ifndef PQBI_SQL_REACH_H
#define PQBI_SQL_REACH_H

#include "sql/classify.h"

typedef enum {
    PQBI_REACH_UNREAD,
    PQBI_REACH_NOTHING,
    PQBI_REACH_SETTING,
    PQBI_REACH_LISTENING,
    PQBI_REACH_STATEMENTS,
    PQBI_REACH_CURSOR,
    PQBI_REACH_TEMPORARY,
    PQBI_REACH_LOCK
} pqbi_reach;

/* what is the statement's class. */
pqbi_reach pqbi_read_reach(const char *sql, pqbi_sql_class what, pqbi_dialect dialect);

#endif

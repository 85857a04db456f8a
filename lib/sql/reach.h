/* How far a statement's effects may reach beyond its rows, as far as its text shows. Pure. */
#ifndef PQBI_SQL_REACH_H
#define PQBI_SQL_REACH_H

#include "sql/classify.h"

typedef enum {
    PQBI_REACH_UNREAD,
    /* A plain statement that calls only well-known functions. It reads and writes rows. */
    PQBI_REACH_ROWS,
    /* It may leave state in its transaction, catch an error, or do what no rollback undoes. */
    PQBI_REACH_TRANSACTION,
    /* As that, and it reads what the session last drew from a sequence. */
    PQBI_REACH_SEQUENCES,
    /* From here on it leaves state in the session. */
    PQBI_REACH_SETTING,
    PQBI_REACH_LISTENING,
    PQBI_REACH_STATEMENTS,
    PQBI_REACH_CURSOR,
    PQBI_REACH_TEMPORARY,
    PQBI_REACH_LOCK
} pqbi_reach;

/* what is the statement's class. */
pqbi_reach pqbi_read_reach(const char *sql, pqbi_sql_class what, pqbi_dialect dialect);

static inline bool pqbi_reaches_session(pqbi_reach reach)
{
    return reach >= PQBI_REACH_SETTING;
}

#endif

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

/* Each is one token. But the name of a SET LOCAL is all of its words and dots, as one word. */
typedef struct pqbi_local_setting {
    pqbi_token name;
    pqbi_token value;
} pqbi_local_setting;

enum { PQBI_MOST_LOCAL_SETTINGS = 8 };

/*
 * Counts and lists the settings that a SET LOCAL, or a SELECT of set_config(..., true), gives
 * constants or parameters. 0 if the statement may do anything else.
 */
size_t pqbi_read_local_settings(const char *sql, pqbi_sql_class what, pqbi_dialect dialect,
                                pqbi_local_setting settings[PQBI_MOST_LOCAL_SETTINGS]);

#endif

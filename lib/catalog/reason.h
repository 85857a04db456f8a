/* Why a statement has no facts, may not share a transaction, or was not merged. */
#ifndef PQBI_CATALOG_REASON_H
#define PQBI_CATALOG_REASON_H

/* Stored in one byte. */
typedef enum {
    /* Given by the planner. */
    PQBI_WHY_NOT_SENT,     /* the batch has not started, or ended before this statement */
    PQBI_WHY_NOT_ASKED,    /* the batch lacks PQB_MERGE */
    PQBI_WHY_ALONE,        /* no neighbour has the same text and types */
    PQBI_WHY_NOT_PLAIN,    /* not an INSERT, SELECT, UPDATE or DELETE */
    PQBI_WHY_UNREPEATABLE, /* the batch holds a callback or a statement that cannot be repeated */
    PQBI_WHY_FELL_BACK,    /* a merged attempt failed, so it was sent again by itself */
    PQBI_WHY_SETTINGS,
    PQBI_WHY_FAILED_TRANSACTION,
    PQBI_WHY_SAVEPOINT_LIMIT,
    PQBI_WHY_NO_MEMORY,
    PQBI_WHY_REFERENCE,
    /* Given by lib/speed/regroup. */
    PQBI_WHY_BARRIER,
    PQBI_WHY_KEPT_APART,
    /* Given by lib/speed/merge, for the statement's text. */
    PQBI_WHY_GRAMMAR,
    PQBI_WHY_UNSURE_NAME,
    PQBI_WHY_WRITING_WITH,
    PQBI_WHY_MANY_TABLES,
    PQBI_WHY_OTHER_ROWS,
    PQBI_WHY_SEVERAL_ROWS,
    PQBI_WHY_NO_KEY,
    PQBI_WHY_MISPLACED_PARAMETER,
    PQBI_WHY_SYSTEM_COLUMN,
    PQBI_WHY_TIME_LITERAL,
    /* For what the server told of it. */
    PQBI_WHY_NOT_A_TABLE,
    PQBI_WHY_DISTRIBUTED,
    PQBI_WHY_INHERITANCE,
    PQBI_WHY_READS_WRITTEN,
    PQBI_WHY_QUERY_FUNCTION,
    PQBI_WHY_ROW_SECURITY,
    PQBI_WHY_RULE,
    PQBI_WHY_TRIGGER,
    PQBI_WHY_STATEMENT_TRIGGER,
    PQBI_WHY_TRIGGER_PATH,
    PQBI_WHY_TRIGGER_TABLE,
    PQBI_WHY_SKIPPING_TRIGGER,
    PQBI_WHY_SELF_REFERENCE,
    PQBI_WHY_CASCADE,
    PQBI_WHY_DEFERRABLE,
    PQBI_WHY_FUNCTION,
    PQBI_WHY_TABLE_FUNCTION,
    PQBI_WHY_SEQUENCE,
    PQBI_WHY_UNIQUE_COLUMN,
    PQBI_WHY_KEY_TYPE,
    PQBI_WHY_NO_INDEX,
    PQBI_WHY_FILTER,
    PQBI_WHY_VALUE_TYPE,
    PQBI_WHY_COMPOSITE_STAR,
    PQBI_WHY_TESTS_CLOCK,
    PQBI_WHY_LOCKING_READ,
    PQBI_WHY_LIST,
    PQBI_WHY_UNLABELLED,
    PQBI_WHY_PRIVILEGE,
    PQBI_WHY_OPERATOR,
    PQBI_WHY_CAST,
    PQBI_WHY_UNKNOWN_FORMAT,
    /* For this run. */
    PQBI_WHY_SEES_TRANSACTION,
    PQBI_WHY_DEFERS_WORK,
    PQBI_WHY_TEMPORARY,
    PQBI_WHY_SHORT_RUN,
    PQBI_WHY_COSTLY_CHUNK,
    PQBI_WHY_SMALL_CHUNKS,
    PQBI_WHY_NOT_REPAID,
    PQBI_WHY_LEARNING,
    PQBI_WHY_TIMING,
    PQBI_WHY_SLOWER,
    PQBI_WHY_NOT_PREPARED,
    PQBI_WHY_MANY_WAITS,
    PQBI_WHY_LARGE_VALUE,
    PQBI_WHY_VALUE_FORMAT,
    PQBI_WHY_REPEATED_KEYS,
    PQBI_WHY_BACKING_OFF,
    /* Given by a pool, for a batch that shared no transaction with others. */
    PQBI_WHY_POOL_NO_COMPANY,
    PQBI_WHY_POOL_BATCH,
    PQBI_WHY_POOL_UNASKED,
    PQBI_WHY_POOL_NOT_HARMLESS,
    PQBI_WHY_POOL_TELLS,
    PQBI_WHY_POOL_UNDONE,
    PQBI_WHY_POOL_GAVE_WAY,
    PQBI_WHY_POOL_TROUBLE,
    PQBI_WHY_NONE /* nothing stands in the way; never stored */
} pqbi_merge_reason;

/* A static sentence that helps the user to rewrite the statement. */
const char *pqbi_merge_reason_text(pqbi_merge_reason reason);

#endif

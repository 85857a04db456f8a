#include "catalog/reason.h"

static const char *const texts[] = {
    [PQBI_WHY_NOT_SENT] = "it has not been sent",
    [PQBI_WHY_NOT_ASKED] = "the batch was not made with PQB_MERGE",
    [PQBI_WHY_ALONE] = "no neighbour has the same SQL and types; add like statements one after "
                       "another or use PQB_REGROUP, and pass what differs as values",
    [PQBI_WHY_NOT_PLAIN] = "only INSERT, SELECT, UPDATE and DELETE merge",
    [PQBI_WHY_UNREPEATABLE] = "the batch holds a callback or a statement that cannot run twice; "
                              "give that a batch of its own",
    [PQBI_WHY_FELL_BACK] = "a merged attempt failed, so the statement was sent again by itself",
    [PQBI_WHY_SETTINGS] = "the statement changes a setting, or follows a change in the same batch "
                          "that may alter how its SQL is read",
    [PQBI_WHY_FAILED_TRANSACTION] = "the batch began in a failed transaction",
    [PQBI_WHY_SAVEPOINT_LIMIT] =
        "each merged batch takes a savepoint, and the open transaction has "
        "had PQB_OPT_SAVEPOINT_LIMIT; use fewer and larger batches",
    [PQBI_WHY_NO_MEMORY] = "there was not enough memory to merge it",
    [PQBI_WHY_REFERENCE] = "the value of one of its references was not at hand; add all the "
                           "statements that it refers to first, or pass PQB_REGROUP",

    [PQBI_WHY_BARRIER] = "it may read or write more than the library can tell, as by a function, a "
                         "trigger or a changed key, so nothing changes places with it",
    [PQBI_WHY_KEPT_APART] = "too few like it could meet, since they may not pass the statements "
                            "between them: those have the same keys or sequence, or are barriers",

    [PQBI_WHY_GRAMMAR] = "only a query, an INSERT of whole columns, and an UPDATE or DELETE with a "
                         "WHERE clause can merge, and only in their usual forms",
    [PQBI_WHY_UNSURE_NAME] = "the client cannot be sure what a name in it stands for; put names "
                             "that are not ASCII in plain double quotes, and keep names short",
    [PQBI_WHY_WRITING_WITH] = "it writes inside WITH; make each write a statement of its own",
    [PQBI_WHY_MANY_TABLES] = "it reaches too many tables, or reaches them through too many views",
    [PQBI_WHY_OTHER_ROWS] = "it is an INSERT ... SELECT, or a write with WITH, FROM or USING; read "
                            "other tables in subqueries, within VALUES, SET or WHERE",
    [PQBI_WHY_SEVERAL_ROWS] = "its VALUES has several rows; add one statement for each row",
    [PQBI_WHY_NO_KEY] = "it does not find rows by key; give it WHERE column = $n, joined to any "
                        "other condition by AND, on a column that it does not assign",
    [PQBI_WHY_MISPLACED_PARAMETER] =
        "it has a parameter in RETURNING, in its conflict target, or in a subquery of DO UPDATE; "
        "name a column there, or move the condition to WHERE",
    [PQBI_WHY_SYSTEM_COLUMN] = "it names ctid, cmin or cmax, or has a view, policy or trigger that "
                               "names one of those or xmax; merging would change them",
    [PQBI_WHY_TIME_LITERAL] = "it holds a literal such as 'now', which is read when it is parsed; "
                              "call now(), or pass the literal as a value",

    [PQBI_WHY_NOT_A_TABLE] = "it writes to a view, or uses a foreign table or partition, or "
                             "something else that is no ordinary table; name one that is",
    [PQBI_WHY_DISTRIBUTED] =
        "Citus manages its table, and does not keep the order of a merged statement's rows",
    [PQBI_WHY_INHERITANCE] = "other tables inherit from its table; name a child, or use partitions",
    [PQBI_WHY_READS_WRITTEN] = "it reads a table that it or a trigger may write, and so would miss "
                               "its neighbours' effects; pass that result as a value",
    [PQBI_WHY_QUERY_FUNCTION] =
        "a view or subquery of it calls a function that might write, read what it writes, or vary "
        "from call to call; pass the result as a value, or declare the function IMMUTABLE",
    [PQBI_WHY_ROW_SECURITY] =
        "a policy of row security calls a function that might write, or see its neighbours' "
        "effects; put the function's work in the policy, or declare it IMMUTABLE",
    [PQBI_WHY_RULE] = "its table has a rule, which would apply once to the whole run",
    [PQBI_WHY_TRIGGER] = "it would fire a trigger that might see its neighbours' effects; have it "
                         "only assign to NEW or write to other tables, or vouch for it",
    [PQBI_WHY_STATEMENT_TRIGGER] = "it would fire a statement-level trigger once for the whole "
                                   "run; use a row-level one, or vouch for it if it fires AFTER",
    [PQBI_WHY_TRIGGER_PATH] =
        "it would fire a trigger that writes to a table which the library cannot be sure to find; "
        "write schema.table there, or vouch for the trigger",
    [PQBI_WHY_TRIGGER_TABLE] =
        "it would fire a trigger that writes to a table with triggers, rules, policies or "
        "functions of its own, or shares a table, foreign key or sequence with the rest of its "
        "work; vouch for the trigger if that cannot matter",
    [PQBI_WHY_SKIPPING_TRIGGER] =
        "a BEFORE trigger may pass a row over, and other tables or policies may make "
        "its plan take rows out of turn; find the rows first, and change them by primary key",
    [PQBI_WHY_SELF_REFERENCE] =
        "its table has a foreign key to itself; only updates merge, and inserts where the table is "
        "not partitioned and that key has integers, strings or UUIDs which the role may read",
    [PQBI_WHY_CASCADE] = "a foreign key passes its change on to a table where the order could "
                         "show, through a trigger, a rule, a cycle or a second foreign key; change "
                         "that table by statements of its own",
    [PQBI_WHY_DEFERRABLE] = "it changes a unique column of a table with a deferrable unique or "
                            "exclusion constraint, which would be checked only after the whole run",
    [PQBI_WHY_FUNCTION] = "it uses a function or operator that might write, or give another result "
                          "when merged; pass the result as a value, or declare it IMMUTABLE",
    [PQBI_WHY_TABLE_FUNCTION] = "a default, check, domain or cast calls a function that might "
                                "write or read tables; give the column a value, or declare the "
                                "function IMMUTABLE",
    [PQBI_WHY_SEQUENCE] = "it might draw sequence values in another order; leave nextval to the "
                          "defaults of an INSERT",
    [PQBI_WHY_UNIQUE_COLUMN] =
        "it changes a unique column that a foreign key refers to, or the partition key of such a "
        "table; leave that column out, or change it in a statement of its own",
    [PQBI_WHY_KEY_TYPE] = "its key is an array or a row, has a nondeterministic collation, or is "
                          "compared with a value of another type; let the server infer the type",
    [PQBI_WHY_NO_INDEX] = "no index starts with a column that it compares with a parameter; add "
                          "one, or pass the index's first column as a value too",
    [PQBI_WHY_FILTER] = "it has a subquery or reads other tables, and its key is not unique; "
                        "compare every column of a unique index with a parameter",
    [PQBI_WHY_VALUE_TYPE] = "its values do not match its parameters, or one has a type that "
                            "cannot go in an array",
    [PQBI_WHY_COMPOSITE_STAR] = "a * in it may stand for the attributes of a composite value, "
                                "which could change unseen; name the columns",
    [PQBI_WHY_TESTS_CLOCK] =
        "clock_timestamp() may reach a key or a condition, and merged rows can come within one "
        "microsecond; pass the time as a value",
    [PQBI_WHY_LOCKING_READ] = "it locks the rows that it reads, and each such statement needs a "
                              "snapshot of its own; lock them all at once, with = ANY and ORDER BY",
    [PQBI_WHY_LIST] = "a parameter in an IN list might be compared as another type when merged; "
                      "use = ANY with an array, or let the list hold only parameters",
    [PQBI_WHY_UNLABELLED] = "a parameter is a column whose name may matter, and merging would "
                            "rename it; put that column in a select list, and name it with AS",
    [PQBI_WHY_PRIVILEGE] = "the role lacks a privilege that merging needs: INSERT on a column that "
                           "is given DEFAULT, or SELECT on the whole table for an UPDATE or DELETE",
    [PQBI_WHY_OPERATOR] = "an operator of your own may stand for the = of its key, or takes a "
                          "domain and another type; merging cannot be sure what that does",
    [PQBI_WHY_CAST] = "one of its values is an array, and a cast from text to that type exists, "
                      "which merging would call",
    [PQBI_WHY_UNKNOWN_FORMAT] = "the server describes its table or types in a way that this "
                                "release of the library does not know",

    [PQBI_WHY_SEES_TRANSACTION] =
        "it has a transaction of its own, whose time or id may reach a key or a condition, also "
        "through a default, a trigger or a function; pass the time as a value, or leave "
        "PQB_INDEPENDENT out",
    [PQBI_WHY_DEFERS_WORK] =
        "it has a transaction of its own, at whose end a deferred trigger or constraint would see "
        "its neighbours' effects; leave PQB_INDEPENDENT out",
    [PQBI_WHY_TEMPORARY] =
        "it writes a temporary table, which the commit of each independent statement may empty; "
        "use an unlogged table, or leave PQB_INDEPENDENT out",
    [PQBI_WHY_SHORT_RUN] = "the run is too short to gain from merging; add more like statements "
                           "one after another",
    [PQBI_WHY_COSTLY_CHUNK] = "the run is too short to repay a merged statement on so many "
                              "partitions or columns; add more like statements one after another",
    [PQBI_WHY_SMALL_CHUNKS] =
        "no chunk can hold enough statements to gain, given PQB_OPT_MERGE_CHUNK and the number of "
        "partitions, columns and values",
    [PQBI_WHY_NOT_REPAID] = "the connection has not yet sent enough like it to repay asking the "
                            "server about it; longer runs merge sooner",
    [PQBI_WHY_LEARNING] =
        "the server was being asked about it, and the run was too short to wait for the answers",
    [PQBI_WHY_TIMING] = "it was sent by itself, so that the server could time it",
    [PQBI_WHY_SLOWER] =
        "merged, it took the server longer than by itself; its best plan may depend on its values, "
        "so compare every column of a unique index with a parameter",
    [PQBI_WHY_NOT_PREPARED] =
        "its merged statement does not stay prepared, and the run is too short to repay planning "
        "it again; raise PQB_OPT_CACHE_SIZE, or change roles and settings less often",
    [PQBI_WHY_MANY_WAITS] = "each chunk of independent statements takes a round trip, and the "
                            "batch has had too many short ones; add like statements together",
    [PQBI_WHY_LARGE_VALUE] = "its values, or a neighbour's, are too large to gain from merging",
    [PQBI_WHY_VALUE_FORMAT] =
        "one of its values, or a neighbour's, cannot share an array with the "
        "others; keep each parameter to one format, pass arrays as text, and write keys plainly",
    [PQBI_WHY_REPEATED_KEYS] = "its run repeats keys too often to gain from merging; combine the "
                               "changes to each key first",
    [PQBI_WHY_BACKING_OFF] = "its merged attempts kept failing, so it goes unmerged for a while",
    [PQBI_WHY_NONE] = "",
    [PQBI_WHY_POOL_NO_COMPANY] =
        "no other batch that could share its transaction was waiting in the pool",
    [PQBI_WHY_POOL_BATCH] =
        "the batch's size, flags, groups or callbacks keep it from sharing a transaction in a pool",
    [PQBI_WHY_POOL_UNASKED] = "the batch went alone, since the pool had not yet asked the catalog "
                              "about all of its statements",
    [PQBI_WHY_POOL_NOT_HARMLESS] =
        "the batch went alone, since the pool cannot show that all of it is harmless; if its "
        "functions are, comment them with 'pqbatch: harmless'",
    [PQBI_WHY_POOL_TELLS] = "a statement of the batch could tell that its transaction is shared: "
                            "by its time or id, a deferred check, or a STABLE function",
    [PQBI_WHY_POOL_UNDONE] =
        "a transaction that the batch shared was undone, so it went again in one of its own",
    [PQBI_WHY_POOL_GAVE_WAY] = "the batch was slow or blocked in company, so it went again alone",
    [PQBI_WHY_POOL_TROUBLE] = "a statement of the batch has often failed or waited in company, so "
                              "the pool keeps it apart for a while",
};

const char *pqbi_merge_reason_text(pqbi_merge_reason reason)
{
    return texts[reason <= PQBI_WHY_NONE ? reason : PQBI_WHY_NONE];
}

/* After an error, a missed count, a cancel or a change of the schema, all is as in order. */
#include "script.h"
#include "support.h"

#include <string.h>

#define SCHEMA                                                                                     \
    "CREATE TABLE t (k int PRIMARY KEY CHECK (k > 0), v int DEFAULT 0);"                           \
    "CREATE TABLE u (LIKE t INCLUDING ALL);"
#define INSERT_T "INSERT INTO t VALUES ($1)"
#define INSERT_U "INSERT INTO u VALUES ($1)"
#define BUMP_U "UPDATE u SET v = v + 1 WHERE k = $1"
#define ALL_KEYS "SELECT k FROM t UNION ALL SELECT k + 100 FROM u ORDER BY 1"

typedef struct {
    const char *added;
    const char *together;    /* the outcomes */
    const char *independent; /* K is kept */
    const char *kept;
} failure;

static const failure failures[] = {
    {"A1 B-1 A-2 B2", "RFSS", "KFFK", "1,102"},
    {"A1 B1 A-2 B2", "RRFS", "KKFK", "1,101,102"},
    /* In a statement that has moved, but is not merged. */
    {"A1 Cx A2 A3", "RFSS", "KFKK", "1,2,3"},
    {"A1 C1! A2 A3", "RFSS", "KFKK", "1,2,3"},
    {"A1 B1 C1! C2! A2 C3! B2", "RRRFSSS", "KKKFKFK", "1,2,101,102"},
    {"A1 C1! A1 A3", "RFSS", "KFFK", "1,3"},
    /* Behind a barrier, and between two stretches. */
    {"A1 B1 A2 B2 D0 A3 B3 A4 B4", "RRRRFSSSS", "KKKKFKKKK", "1,2,3,4,101,102,103,104"},
    {"A1 B1 A2 B2 D1 A3 B2 A4 B4", "RRRRRRFSS", "KKKKKKFKK", "1,2,3,4,101,102,104"},
    {"A1 C1! A2 C2 E A3 B3 A4 B4", "RFSSSSSSS", "KFKKKKKKK", "1,2,3,4,103,104"},
};

static script script_of(const char *added)
{
    return (script){
        {INSERT_T, INSERT_U, BUMP_U, "SELECT pg_backend_pid() / $1", "SHOW jit"}, added, NULL};
}

static const char *with_kept_as(const char *outcomes, char kept)
{
    char *const letters = test_format("%s", outcomes);

    for (char *letter = letters; *letter != '\0'; letter++)
        if (*letter == 'K')
            *letter = kept;
    return letters;
}

/* A new session for each, since failures pause merging. */
static void check_failure(const failure *test, unsigned flags, bool in_transaction)
{
    const script batch = script_of(test->added);
    const bool independent = (flags & PQB_INDEPENDENT) != 0;
    const char *const outcomes = independent ? test->independent : test->together;
    test_session s = script_open(flags);

    observe("DELETE FROM t; DELETE FROM u");
    script_fill(s.batch, &batch);
    if (in_transaction)
        test_query(s.pg, "BEGIN");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    /* Where the client checks a row count, the statements behind it may have run. */
    if (independent || strchr(test->added, '!') == NULL)
        CHECK_OUTCOMES(s.batch, with_kept_as(outcomes, in_transaction ? 'U' : 'C'));
    CHECK_INT(pqb_error_index(s.batch), strchr(outcomes, 'F') - outcomes);

    int64_t merged = 0;
    for (size_t i = 0; i < pqb_batch_size(s.batch); i++)
        merged += pqb_merged(s.batch, i, NULL);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), merged);
    if (in_transaction)
        test_query(s.pg, "COMMIT");
    CHECK_SEEN(ALL_KEYS, independent ? test->kept : "");
    check_reusable(&s);
    test_close(&s);
}

static void check_failures(unsigned flags, bool in_transaction)
{
    observe(SCHEMA);
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        check_failure(&failures[i], flags, in_transaction);
}

SCENARIO(in_its_own_transaction)
{
    check_failures(0, false);
}

SCENARIO(in_the_callers_transaction)
{
    check_failures(0, true);
}

SCENARIO(among_independent_statements)
{
    check_failures(PQB_INDEPENDENT, false);
}

SCENARIO(among_independent_statements_in_a_transaction)
{
    check_failures(PQB_INDEPENDENT, true);
}

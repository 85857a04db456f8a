#include "workload.h"
#include "sweep.h"
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REGROUP = PQB_MERGE | PQB_REGROUP };

const workload workloads[] = {
    {"plain", RUN_TOGETHER, {{0, "iisi"}}, "aaa"},
    {"failing", RUN_TOGETHER, {{0, "ixi"}}, "---"},
    {"refused_commit", RUN_TOGETHER, {{0, "id"}}, "-"},
    {"merged", RUN_TOGETHER, {{PQB_MERGE, "iiiiiiiiiiiiiiii"}}, "aaaaaaaaaaaaaaaa"},
    {"merged_failing", RUN_TOGETHER, {{PQB_MERGE, "iiiiiiiiiiiiiixi"}}, "----------------"},
    {"independent", RUN_TOGETHER, {{PQB_INDEPENDENT, "ixi"}}, ".-."},
    {"independent_merged",
     RUN_TOGETHER,
     {{PQB_INDEPENDENT | PQB_MERGE, "iiiiiiiiiiiiiixi"}},
     "..............-."},
    {"summed", RUN_TOGETHER, {{PQB_MERGE, "puuuuuuuuuuuuuuuu"}}, "aaaaaaaaaaaaaaaa"},
    {"regrouped", RUN_TOGETHER, {{REGROUP, "iiiiliiiiliiiiliiii"}}, "aaaaaaaaaaaaaaaa"},
    {"independent_regrouped",
     RUN_TOGETHER,
     {{PQB_INDEPENDENT | REGROUP, "iiiiliiiiliiiiliixi"}},
     "..............-."},
    {"regrouped_in_transaction",
     RUN_IN_TRANSACTION,
     {{0, "B"}, {REGROUP, "iiiiliiiiliiiiliimi"}, {0, "C"}},
     "----------------"},
    {"own_commits", RUN_TOGETHER, {{0, "BiPiTiCBiRi"}}, "a-a-b"},
    {"in_flight", RUN_TOGETHER, {{0, "ii"}, {0, "ix"}, {0, "i"}}, "aa--b"},
    {"chained", RUN_TOGETHER, {{0, "i"}, {PQB_CHAINED, "ix"}, {PQB_CHAINED, "i"}}, "a---"},
    {"expecting", RUN_TOGETHER, {{0, "ei"}, {0, "im"}}, "aa--"},
    {"referring", RUN_TOGETHER, {{0, "kfkf"}, {0, "inf"}}, "aa--"},
    {"grouped", RUN_TOGETHER, {{PQB_INDEPENDENT, "gkfhgxhgmh"}}, "aaa------"},
    {"function", RUN_AS_FUNCTION, {{0, "ei"}}, "aa"},
    {"serializable", RUN_TOGETHER, {{PQB_SERIALIZABLE, "iri"}}, "aa"},
    {"settling", RUN_TOGETHER, {{PQB_SETTLE, "ii"}}, "aa"},
    {"copy", RUN_TOGETHER, {{0, "iyoi"}}, "aaa"},
    {"in_transaction", RUN_IN_TRANSACTION, {{0, "B"}, {0, "ii"}, {0, "C"}}, "aa"},
    {"independent_in_transaction",
     RUN_IN_TRANSACTION,
     {{0, "B"}, {PQB_INDEPENDENT, "ixi"}, {0, "C"}},
     ".-."},
    {"stream", RUN_AS_STREAM, {{0, "iiiii"}}, "aabbc"},
    {"stream_grouped", RUN_AS_STREAM, {{0, "gihii"}}, "aaabb"},
    {"stream_failing", RUN_AS_STREAM, {{0, "iiixi"}}, "aa---"},
    {"stream_autocommit", RUN_AS_STREAM, {{PQB_AUTOCOMMIT, "iiixi"}}, "...--"},
    {"stream_autocommit_merged",
     RUN_AS_STREAM,
     {{PQB_AUTOCOMMIT | PQB_MERGE, "iiiiiiiiiiiiiiiiixi"}},
     "aaaaaaaaaaaaaaaa.--"},
    {"stream_one_transaction", RUN_AS_STREAM, {{PQB_ONE_TRANSACTION, "iii"}}, "aaa"},
    {"stream_one_transaction_failing", RUN_AS_STREAM, {{PQB_ONE_TRANSACTION, "iix"}}, "---"},
};
const size_t workload_count = COUNT_OF(workloads);

const workload *workload_named(const char *name)
{
    for (size_t i = 0; i < workload_count; i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    FAIL("no workload is called %s", name);
}

/* The ledger has no unique key, so that a row written twice shows. */
void workload_create_tables(void)
{
    observe("CREATE TABLE ledger (id bigint NOT NULL, good bool CHECK (good));"
            "CREATE INDEX ON ledger (id);"
            "CREATE TABLE purse (id bigint PRIMARY KEY, n numeric CHECK (n >= 0));"
            "CREATE TABLE pair (k bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    if (getenv("PQB_TEST_PROBES_FAIL"))
        make_probes_fail();
}

bool workload_writes(char letter)
{
    return strchr("ixemyfghu", letter) != NULL;
}

static void ignore_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)data, (void)batch, (void)i, (void)rows;
}

static int ignore_copy(void *data, const void *bytes, size_t length)
{
    (void)data, (void)bytes, (void)length;
    return 0;
}

static int add_row(pqb_batch *batch, int64_t id, bool good)
{
    return pqb_add(batch, "INSERT INTO ledger VALUES ($1, $2)", pqb_int(id), pqb_bool(good));
}

static int add_copied_row(pqb_batch *batch, int64_t id)
{
    char line[32];
    const int length = snprintf(line, sizeof line, "%" PRId64 "\tt\n", id);
    return pqb_add_copy_in(batch, "COPY ledger FROM STDIN", line, (size_t)length);
}

int workload_add(pqb_batch *batch, char letter, int64_t id)
{
    switch (letter) {
    case 'i':
        return add_row(batch, id, true);
    case 'x': /* breaks a check */
        return add_row(batch, id, false);
    case 'e':
        add_row(batch, id, true);
        return pqb_expect(batch, 1, 1);
    case 'm': /* misses its row count */
        add_row(batch, id, true);
        return pqb_expect(batch, 2, 2);
    case 'k': /* returns the id of the next row */
    case 'n': /* returns no row */
        return pqb_add(batch, "SELECT $1::bigint WHERE $2", pqb_int(id), pqb_bool(letter == 'k'));
    case 'f': /* takes its id from the statement before */
        return pqb_add(batch, "INSERT INTO ledger VALUES ($1, $2)",
                       pqb_ref(pqb_last_index(batch), 0), pqb_bool(true));
    case 'g': /* the first of a group */
        pqb_group_begin(batch, (uint64_t)id);
        return add_row(batch, id, true);
    case 'h': /* and the last */
        add_row(batch, id, true);
        return pqb_group_end(batch);
    case 'p': /* makes the hot row of the next ids */
        return pqb_add(batch, "INSERT INTO purse VALUES ($1, 0) ON CONFLICT DO NOTHING",
                       pqb_int(id / TRIAL_ROWS));
    case 'u': /* in the place of a row, adds one to a digit of its own there */
        return pqb_add(batch,
                       "UPDATE purse SET n = n + 10::numeric ^ $2::int WHERE id = $1 RETURNING n",
                       pqb_int(id / TRIAL_ROWS), pqb_int(id % TRIAL_ROWS));
    case 'd': /* fails at the commit */
        return pqb_add(batch, "INSERT INTO pair VALUES ($1), ($1)", pqb_int(id));
    case 'y':
        return add_copied_row(batch, id);
    case 'o':
        return pqb_add_copy_out(batch, "COPY (VALUES (1), (2)) TO STDOUT", ignore_copy, NULL);
    case 's':
        return pqb_add(batch, "SELECT 1 a");
    case 'l': /* no row has this key, so the inserts may pass it */
        return pqb_add(batch, "SELECT good FROM ledger WHERE id = $1", pqb_int(-id));
    case 'r':
        pqb_add(batch, "VALUES (1), (2)");
        return pqb_on_rows(batch, ignore_rows, NULL);
    case 'B':
        return pqb_add(batch, "BEGIN");
    case 'C':
        return pqb_add(batch, "COMMIT");
    case 'R':
        return pqb_add(batch, "ROLLBACK");
    case 'P':
        return pqb_add(batch, "SAVEPOINT p");
    case 'T':
        return pqb_add(batch, "ROLLBACK TO p");
    default:
        FAIL("no statement has the letter %c", letter);
    }
}

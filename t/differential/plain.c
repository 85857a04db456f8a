/* One statement through plain libpq, the smallest jobs, and the reports that answers go into. */
#include "round.h"

#include <stdlib.h>
#include <string.h>

job lone_job(job_kind kind, const char *sql)
{
    statement *const one = test_alloc(sizeof *one);

    one->sql = sql;
    return (job){.kind = kind, .statements = one, .count = 1};
}

episode episode_of(job work, bool in_transaction)
{
    if (!in_transaction)
        return (episode){{work}, .count = 1};
    return (episode){{lone_job(JOB_DIRECT, "BEGIN"), work, lone_job(JOB_DIRECT, "COMMIT")},
                     .count = 3};
}

const char *ask_catalog(const side *on, const char *sql)
{
    return test_query(on->other, test_format("SET LOCAL search_path = main; %s", sql));
}

report report_new(const job *work)
{
    const report fresh = {.answers = test_alloc(work->count * sizeof(answer)),
                          .error_index = PQB_NO_STATEMENT,
                          .sqlstate = "",
                          .message = "",
                          .outcome = PQB_SKIPPED};

    for (size_t i = 0; i < work->count; i++)
        fresh.answers[i] = (answer){PQB_SKIPPED, -1, NULL, "", "not sent"};
    return fresh;
}

void report_free(const job *work, report *done)
{
    for (size_t i = 0; i < work->count; i++)
        PQclear(done->answers[i].result);
}

static PGresult *finish_copy(PGconn *pg, PGresult *started, const statement *one, answer *out)
{
    if (PQresultStatus(started) == PGRES_COPY_IN) {
        CHECK_INT(PQputCopyData(pg, one->copy_data, (int)strlen(one->copy_data)), 1);
        CHECK_INT(PQputCopyEnd(pg, NULL), 1);
    } else {
        for (char *row = NULL; PQgetCopyData(pg, &row, 0) > 0; PQfreemem(row))
            out->copied = test_format("%s%s", out->copied, row);
    }
    PQclear(started);
    PGresult *result = PQgetResult(pg);
    CHECK(PQgetResult(pg) == NULL);
    return result;
}

bool run_plainly(PGconn *pg, const statement *one, answer *out)
{
    const char *values[MAX_VALUES];

    for (int n = 0; n < one->count; n++)
        values[n] = one->refers[n] ? PQgetvalue(out[-1].result, 0, 0) : one->values[n];

    PGresult *result = PQexecParams(pg, one->sql, one->count, one->types, values, one->lengths,
                                    one->formats, one->result_format);

    if (PQresultStatus(result) == PGRES_COPY_IN || PQresultStatus(result) == PGRES_COPY_OUT)
        result = finish_copy(pg, result, one, out);
    CHECK_INT(PQstatus(pg), CONNECTION_OK);
    out->result = result;
    if (*PQcmdTuples(result))
        out->affected = strtoll(PQcmdTuples(result), NULL, 10);

    const bool missed = one->expects && (out->affected < one->least || out->affected > one->most);
    out->outcome =
        missed || PQresultStatus(result) == PGRES_FATAL_ERROR ? PQB_FAILED : PQB_UNCOMMITTED;
    return out->outcome != PQB_FAILED;
}

void run_lone_statement(const side *on, const job *work, report *out)
{
    PGresult *result =
        PQexec(work->kind == JOB_FOREIGN ? on->other : on->pg, work->statements->sql);

    out->answers->result = result;
    out->answers->outcome =
        PQresultStatus(result) == PGRES_FATAL_ERROR ? PQB_FAILED : PQB_COMMITTED;
}

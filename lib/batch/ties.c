/* The calls that tie statements together while a batch is built: references and groups. */
#include "batch/batch.h"

#include <stdio.h>

enum { PROBLEM_SIZE = 160 };

static int refuse(pqb_batch *batch, int code, const char *why)
{
    return batch->add_status = pqbi_batch_fail(batch, code, why);
}

static const char *reference_problem(const pqb_batch *batch, size_t n, size_t statement)
{
    const pqbi_form *const form = pqbi_written_of(batch, batch->count - 1);

    if (n >= form->value_count)
        return "cannot be made a reference, since the statement has no such value";
    if (pqbi_sql_is_control(form->what.kind))
        return "is a reference, which transaction control cannot take";
    if (statement >= batch->count - 1)
        return "must refer to an earlier statement of the same batch";

    const pqbi_form *const source = pqbi_form_of(batch, statement);
    return pqbi_is_copy(source) || pqbi_sql_is_control(source->what.kind)
               ? "refers to a COPY or to transaction control, which returns no rows"
               : NULL;
}

int pqb_set_ref(pqb_batch *batch, size_t n, size_t statement, size_t column)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK)
        return code;
    if (batch->count == 0)
        return refuse(batch, PQB_E_USAGE, "pqb_set_ref needs a statement to be added first");

    const char *const problem = reference_problem(batch, n, statement);
    if (problem == NULL && pqbi_references_add(batch, n, statement, column))
        return PQB_OK;

    char why[PROBLEM_SIZE] = "out of memory";
    if (problem != NULL)
        (void)snprintf(why, sizeof why, "value $%zu %s", n + 1, problem);
    return batch->add_status =
               pqbi_batch_refuse_statement(batch, problem != NULL ? PQB_E_USAGE : PQB_E_MEMORY,
                                           batch->count - 1, pqb_sql(batch, batch->count - 1), why);
}

int pqb_group_begin(pqb_batch *batch, uint64_t number)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK)
        return code;
    if (batch->groups.is_open)
        return refuse(batch, PQB_E_USAGE, "groups cannot nest: call pqb_group_end first");

    batch->groups.is_open = true;
    batch->groups.open = (pqbi_group){batch->count, 0, number, PQB_NO_STATEMENT};
    return PQB_OK;
}

int pqb_group_end(pqb_batch *batch)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK)
        return code;
    if (!batch->groups.is_open)
        return refuse(batch, PQB_E_USAGE, "pqb_group_end needs pqb_group_begin first");
    return pqbi_groups_end(batch) ? PQB_OK : refuse(batch, PQB_E_MEMORY, "out of memory");
}

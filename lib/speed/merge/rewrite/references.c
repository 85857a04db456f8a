/*
 * A foreign key from a table to itself is checked at the end of a merged statement, when a later
 * statement's row may have satisfied it. So an INSERT becomes a WITH query, which also returns the
 * keys' columns, and the query around it fails if a row came before its parent.
 */
#include "speed/merge/rewrite/writer.h"
#include "speed/merge/rules.h"

#define DONE PQBI_OWN("done")
/* Positions are divided by PQBI_MAX_CHUNK: the rows of one statement may come in any order. */
#define LEAST_POSITION "pg_catalog.min(pg_catalog.int4div(n, 32768)) FILTER (WHERE "
_Static_assert(PQBI_MAX_CHUNK == 32768, "LEAST_POSITION spells it out");

void pqbi_start_reference_check(const pqbi_writer *w)
{
    if (!w->recipe->checks_references)
        return;
    pqbi_put(w, "WITH " DONE " (");
    for (size_t i = 0; i < w->facts->result_width; i++)
        pqbi_buffer_format(w->sql, "c%zu, ", i);
    pqbi_put(w, "n) AS (");
}

/* Each column is returned once, under a name made of its number. */
static void put_key_columns(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);

    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        pqbi_oids rest = table->own_references;
        bool used = false;
        for (pqbi_own_reference key; pqbi_next_own_reference(&rest, &key);)
            used |= pqbi_oids_have((pqbi_oids){key.referring, 2 * key.length}, column->number);
        if (used) {
            pqbi_put(w, ", ");
            pqbi_put_column(w, column);
            pqbi_buffer_format(w->sql, " AS k%u", column->number);
        }
    }
}

static void put_list(const pqbi_writer *w, const Oid *numbers, size_t count, const char *separator)
{
    for (size_t i = 0; i < count; i++)
        pqbi_buffer_format(w->sql, "%sk%u", i > 0 ? separator : "", numbers[i]);
}

static void put_disorder(const pqbi_writer *w, pqbi_own_reference key)
{
    pqbi_put(w, "EXISTS (SELECT FROM (SELECT n, true AS is_parent, ");
    put_list(w, key.referred, key.length, ", ");
    pqbi_put(w, " FROM " DONE " UNION ALL SELECT n, false, ");
    put_list(w, key.referring, key.length, ", ");
    pqbi_put(w, " FROM " DONE " WHERE ");
    put_list(w, key.referring, key.length, " IS NOT NULL AND ");
    pqbi_put(w, " IS NOT NULL) keys GROUP BY ");
    put_list(w, key.referred, key.length, ", ");
    pqbi_put(w, " HAVING " LEAST_POSITION "NOT is_parent) OPERATOR(pg_catalog.<) ");
    pqbi_put(w, LEAST_POSITION "is_parent))");
}

void pqbi_end_reference_check(const pqbi_writer *w)
{
    pqbi_oids rest = pqbi_target(w->facts)->own_references;

    if (!w->recipe->checks_references)
        return;
    put_key_columns(w);
    pqbi_put(w, ") SELECT ");
    pqbi_put_results(w, DONE);
    pqbi_put(w,
             "n AS " PQBI_POSITION " FROM " DONE " LIMIT (SELECT " PQBI_TO_INT4 "CASE WHEN false");
    for (pqbi_own_reference key; pqbi_next_own_reference(&rest, &key);) {
        pqbi_put(w, " OR ");
        put_disorder(w, key);
    }
    pqbi_put(w, " THEN '" PQBI_GAVE_UP
                "a row is out of turn with its parent' ELSE '2147483647' END)))");
}

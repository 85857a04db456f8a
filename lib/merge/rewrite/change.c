/* An UPDATE or a DELETE becomes a join of the run with its table. */
#include "merge/rewrite/writer.h"

/* The cost that enable_seqscan adds to a foreign key's query would otherwise have it compiled. */
const char pqbi_disable_seqscan_sql[] =
    "SELECT pg_catalog.concat("
    "pg_catalog.set_config('pqbatch.seqscan', pg_catalog.current_setting('enable_seqscan'), true),"
    " pg_catalog.set_config('pqbatch.jit', pg_catalog.current_setting('jit'), true),"
    " pg_catalog.set_config('enable_seqscan', 'off', true),"
    " pg_catalog.set_config('jit', 'off', true)) AS " PQBI_OWN("settings");

const char pqbi_restore_settings_sql[] =
    "SELECT pg_catalog.concat("
    "pg_catalog.set_config('enable_seqscan', pg_catalog.current_setting('pqbatch.seqscan'), true),"
    " pg_catalog.set_config('jit', pg_catalog.current_setting('pqbatch.jit'), true))"
    " AS " PQBI_OWN("settings");

/*
 * The rows must be locked in statement order, so the run must be the outer side of a nested loop.
 * No hash or merge join can use = ANY, so the keys are compared with that. The other conditions are
 * tied to the run, so that they offer no way into the table that could make it the outer side.
 *
 * The = is the statement's own, and must resolve as it did there. So it alone is not qualified.
 */
static void put_change(const pqbi_writer *w)
{
    const pqbi_shape *const shape = w->shape;
    const bool update = shape->verb == PQBI_VERB_UPDATE;
    const char *separator = " WHERE ";
    bool filtered = shape->filter_count > 0;

    pqbi_put_clause(w, update ? "UPDATE " : "DELETE FROM ", shape->target, PQBI_SEES_RUN);
    pqbi_put_clause(w, " SET ", shape->assignments, PQBI_SEES_RUN);
    pqbi_put(w, update ? " FROM" : " USING");
    pqbi_put_outer_run(w, update && !w->recipe->exact_keys);
    for (size_t n = 0; n < shape->equality_count; n++) {
        filtered |= !w->recipe->equality_is_key[n];
        if (!w->recipe->equality_is_key[n])
            continue;
        pqbi_put_clause(w, separator, shape->equalities[n].column, PQBI_SEES_RUN);
        separator = " AND ";
        pqbi_put(w, " = ANY (ARRAY[");
        pqbi_put_parameter(w, shape->equalities[n].parameter, PQBI_SEES_RUN);
        pqbi_put(w, "])");
    }
    if (filtered) {
        pqbi_put_clause(w, " AND CASE WHEN " PQBI_RUN "." PQBI_POSITION " IS NOT NULL THEN (",
                        shape->condition, PQBI_SEES_RUN);
        pqbi_put(w, ") END");
    }
    pqbi_put_returning(w, PQBI_RUN "." PQBI_POSITION);
}

void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    recipe->numbered = recipe->returns_positions = recipe->disables_seqscan = true;
    put_change(&(pqbi_writer){&recipe->sql, facts, facts->shape, recipe});
}

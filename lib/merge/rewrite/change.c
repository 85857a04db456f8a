/* An UPDATE or a DELETE becomes a join of the run with its table. */
#include "merge/rewrite/writer.h"

/* The cost that enable_seqscan adds to a foreign key's query would otherwise have it compiled. */
#define DISABLE_SETTINGS                                                                           \
    "pg_catalog.set_config('enable_seqscan', 'off', true),"                                        \
    " pg_catalog.set_config('enable_material', 'off', true),"                                      \
    " pg_catalog.set_config('jit', 'off', true)"

/* clang-format off */
const char pqbi_disable_seqscan_sql[] =
    "SELECT pg_catalog.concat("
    PQBI_COPY_SETTING("enable_seqscan", "pqbatch.seqscan") ", "
    PQBI_COPY_SETTING("enable_material", "pqbatch.material") ", "
    PQBI_COPY_SETTING("jit", "pqbatch.jit") ", "
    DISABLE_SETTINGS ") AS " PQBI_OWN("settings");
/* clang-format on */

const char pqbi_restore_settings_sql[] =
    "SELECT " PQBI_RESTORE_SETTINGS " AS " PQBI_OWN("settings");

const char pqbi_disable_seqscan_again_sql[] =
    "SELECT pg_catalog.concat(" DISABLE_SETTINGS ") AS " PQBI_OWN("settings");

#define OWN_POSITION PQBI_RUN "." PQBI_POSITION

/* The position as text, or a message if that of the setting does not compare so with it. */
#define IF_IN_TURN(sign)                                                                           \
    "CASE WHEN " PQBI_READ_POSITION " OPERATOR(pg_catalog." sign ") " OWN_POSITION                 \
    " THEN " PQBI_INT4_TO_TEXT(OWN_POSITION) " ELSE '" PQBI_GAVE_UP                                \
                                             "its plan takes rows out of turn' END"

/* The position, or an error if it is less than that of the row before. */
#define POSITION_IN_TURN                                                                           \
    PQBI_TEXT_TO_INT4("pg_catalog.set_config('pqbatch.position', " IF_IN_TURN("<=") ", true)")

/* The position, or an error if the plan has since read further in the run. */
#define POSITION_IN_HAND PQBI_TEXT_TO_INT4(IF_IN_TURN("="))

/*
 * A row is locked before RETURNING can look at it, so a free plan must fail before it comes to a
 * second row out of turn. Here the run leaves each position as it is read, and then its end. A plan
 * that reads it twice fails there, and one that hashes or sorts it fails at its first row. With
 * enable_material off, there is no other way back to an earlier statement.
 */
static void put_watched_run(const pqbi_writer *w, unsigned preludes)
{
    pqbi_put(w, " (SELECT * FROM");
    pqbi_put_outer_run(w, preludes);
    pqbi_put(w, " WHERE " POSITION_IN_TURN " OPERATOR(pg_catalog.<) " PQBI_END_POSITION
                " OFFSET 0) " PQBI_RUN);
}

/*
 * The rows must be locked in statement order, so the run must be the outer side of a nested loop.
 * No hash or merge join can use = ANY, so the keys are compared with that. The other conditions are
 * tied to the run, so that they offer no way into the table that could make it the outer side,
 * unless the plan needs them.
 *
 * The = is the statement's own, and must resolve as it did there. So it alone is not qualified.
 */
static void put_condition(const pqbi_writer *w)
{
    const pqbi_shape *const shape = w->shape;
    const char *separator = " WHERE ";
    bool filtered = shape->filter_count > 0;

    if (w->recipe->has_free_plan) {
        pqbi_put_clause(w, " WHERE (", shape->condition, PQBI_SEES_RUN);
        pqbi_put(w, ")");
        return;
    }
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
        pqbi_put_clause(w, " AND CASE WHEN " OWN_POSITION " IS NOT NULL THEN (", shape->condition,
                        PQBI_SEES_RUN);
        pqbi_put(w, ") END");
    }
}

/* Values are compared by their bytes, as a foreign key compares them to see whether it must act. */
static void put_pin(const pqbi_writer *w, pqbi_pinned pin)
{
    pqbi_put(w, " AND " PQBI_TO_INT4 "CASE WHEN pg_catalog.record_image_eq(ROW(");
    pqbi_put_column(w, pin.column);
    pqbi_put_clause(w, "), ROW((", pin.value, PQBI_SEES_RUN);
    pqbi_buffer_format(w->sql,
                       ")::%s)) THEN '0' ELSE '" PQBI_GAVE_UP "a key changes' END)) IS NOT NULL",
                       pqbi_find_type(w->facts, pin.column->type)->name);
}

static void put_change(const pqbi_writer *w)
{
    const pqbi_shape *const shape = w->shape;
    const pqbi_recipe *const recipe = w->recipe;
    const bool update = shape->verb == PQBI_VERB_UPDATE;
    const bool checks_keys = recipe->repeats != PQBI_REPEATS_HARMLESS && !recipe->exact_keys;
    const unsigned preludes =
        (checks_keys ? PQBI_CHECK_KEYS : 0U) |
        (recipe->in_order || recipe->has_free_plan ? PQBI_RESET_POSITION : 0U);

    pqbi_start_reference_check(w);
    pqbi_put_verb(w);
    pqbi_put_clause(w, " SET ", shape->assignments, PQBI_SEES_RUN);
    pqbi_put(w, update ? " FROM" : " USING");
    if (recipe->has_free_plan)
        put_watched_run(w, preludes);
    else
        pqbi_put_outer_run(w, preludes);
    pqbi_put_clause(w, ", ", shape->from, PQBI_SEES_RUN);
    put_condition(w);
    for (size_t i = 0; i < recipe->pin_count; i++)
        put_pin(w, recipe->pins[i]);
    if (recipe->has_free_plan)
        pqbi_put_returning(w, POSITION_IN_HAND);
    else
        pqbi_put_returning(w, recipe->in_order ? POSITION_IN_TURN : OWN_POSITION);
    pqbi_end_reference_check(w);
}

void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    recipe->numbered = recipe->returns_positions = recipe->disables_seqscan = true;
    put_change(&(pqbi_writer){&recipe->sql, facts, facts->shape, recipe});
}

/*
 * A write's keys: whether constraints could tell a merged statement from its originals, which
 * parameters pick its rows, and what to do when a run repeats them. Foreign keys and deferrable
 * constraints are checked at its end, and other unique indexes row by row.
 */
#include "speed/merge/recipe.h"

#include <string.h>

/* ---- Unique columns ---- */

/*
 * Has the merged UPDATE fail if it changes the column. False if it cannot be made to.
 *
 * An ORM assigns to every column, and seldom changes the keys among them. A statement that assigns
 * to nothing else must mean to change its column, and would fail each time.
 */
static bool pin(const pqbi_facts *facts, const pqbi_column *column, pqbi_recipe *recipe)
{
    pqbi_span value = column->assigned;
    pqbi_span cast;

    for (size_t i = 0; i < recipe->pin_count; i++)
        if (recipe->pins[i] == column)
            return true;
    if (!pqbi_shape_does(facts->shape, PQBI_UPDATES) || pqbi_span_is_empty(value) ||
        pqbi_span_take_parameter(&value, &cast) == SIZE_MAX || !pqbi_span_is_empty(value) ||
        !pqbi_span_has(facts->shape->assignments, ",") || !column->may_select ||
        column->is_updated_by_trigger || pqbi_find_type(facts, column->type) == NULL ||
        recipe->pin_count == PQBI_MAX_PINS)
        return false;
    recipe->pins[recipe->pin_count++] = column;
    return true;
}

static void judge_unique_columns(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_table *const table = pqbi_target(facts);

    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (!(column->is_unique || column->is_referred_to) ||
            !(column->is_generated || column->is_updated))
            continue;
        if (!column->is_referred_to && !table->defers_uniqueness)
            recipe->in_order = true;
        else
            pqbi_refuse_if(recipe, !pin(facts, column, recipe),
                           column->is_referred_to ? PQBI_WHY_UNIQUE_COLUMN : PQBI_WHY_DEFERRABLE);
    }
}

/* ---- A table that refers to itself ---- */

/* True if GROUP BY over both columns finds the values that the foreign key takes to match. */
static bool can_be_compared(const pqbi_facts *facts, const pqbi_column *one,
                            const pqbi_column *other)
{
    if (one == NULL || other == NULL || !one->may_select || !other->may_select ||
        !one->is_deterministic || !other->is_deterministic)
        return false;

    const Oid type = pqbi_base_type(facts, one->type);
    const Oid other_type = pqbi_base_type(facts, other->type);
    return (pqbi_is_integer_type(type) && pqbi_is_integer_type(other_type)) ||
           (type == other_type && (pqbi_is_string_type(type) || type == PQBI_OID_UUID));
}

/*
 * An UPDATE changes no value that is referred to, so each reference holds or fails in any order.
 * A merged INSERT must check that rows come after their parents.
 */
static void judge_own_references(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_table *const table = pqbi_target(facts);
    const pqbi_oids pairs = table->own_references;

    if (!pqbi_oids_have(table->parents, table->root) ||
        !pqbi_shape_does(facts->shape, PQBI_INSERTS | PQBI_DELETES))
        return;
    pqbi_refuse_if(recipe,
                   pqbi_shape_does(facts->shape, PQBI_DELETES) || table->is_partitioned ||
                       table->is_partition || pairs.count == 0 || pairs.count % 2 != 0,
                   PQBI_WHY_SELF_REFERENCE);
    for (size_t i = 0; i < pairs.count; i += 2)
        pqbi_refuse_if(recipe,
                       !can_be_compared(facts, pqbi_column_numbered(facts, pairs.oids[i]),
                                        pqbi_column_numbered(facts, pairs.oids[i + 1])),
                       PQBI_WHY_SELF_REFERENCE);
    recipe->checks_references = recipe->in_order = true;
}

/* ---- Cascades ---- */

static void judge_cascade(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_cascade *const cascade = &facts->cascade;

    if (cascade->tables.count == 0)
        return;
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        pqbi_refuse_if(recipe, pqbi_oids_meet(table->members, cascade->tables), PQBI_WHY_CASCADE);
        pqbi_refuse_if(recipe,
                       (table->uses & PQBI_USE_BY_TRIGGER) &&
                           pqbi_oids_meet(table->parents, cascade->tables),
                       PQBI_WHY_CASCADE);
    }
    recipe->in_order = recipe->runs_other_queries = true;
}

void pqbi_judge_references(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    judge_cascade(facts, recipe);
    judge_own_references(facts, recipe);
    if (!pqbi_span_is_empty(facts->shape->assignments))
        judge_unique_columns(facts, recipe);
}

/* ---- Sums ---- */

/* A cast to these does what an assignment does, and an index has room for them. */
static bool is_plain_type(Oid type)
{
    return pqbi_is_integer_type(type) || type == PQBI_OID_NUMERIC || type == PQBI_OID_FLOAT4 ||
           type == PQBI_OID_FLOAT8 || type == PQBI_OID_BOOL || type == PQBI_OID_DATE ||
           type == PQBI_OID_TIMESTAMP || type == PQBI_OID_TIMESTAMPTZ || type == PQBI_OID_UUID;
}

/* A subquery stands in for the row, and has its columns but not its type or its system columns. */
static bool reads_only_columns(const pqbi_facts *facts, pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        const bool qualifies = pqbi_token_is(at[1], ".");
        if (!qualifies && pqbi_column_in(pqbi_target(facts), at) != NULL)
            continue;
        if (pqbi_same_name(facts->shape->alias, at) &&
            (!qualifies || pqbi_token_is(at[-1], ".") ||
             pqbi_column_in(pqbi_target(facts), at + 2) == NULL))
            return false;
        if (pqbi_names_any((pqbi_span){at, at + 1}, "tableoid xmin xmax old new"))
            return false;
    }
    return true;
}

static bool returns_only_columns(const pqbi_facts *facts)
{
    pqbi_span list = facts->shape->returning;

    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        const bool is_all = pqbi_span_length(item) == 3 && pqbi_token_is(item.first[2], "*") &&
                            pqbi_same_name(facts->shape->alias, item.first);
        if (!is_all && !reads_only_columns(facts, item))
            return false;
    }
    return true;
}

/*
 * See rewrite/sum.c. The values that a row has on its way to the sum are worked out, but never
 * stored. So all that storing them would do, or refuse, must be known.
 */
static bool can_be_summed(const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const pqbi_table *const table = pqbi_target(facts);
    bool runs_on = false;

    /* The meaning of a backslash in the text of a check depends on a setting. */
    if (recipe->runs_other_queries || recipe->pin_count > 0 || shape->has_queries ||
        table->derives_values || table->is_partitioned || table->is_partition ||
        strchr(table->check_conditions, '\\') != NULL ||
        pqbi_span_mentions(shape->assignments, "default") ||
        !reads_only_columns(facts, shape->assignments) ||
        !reads_only_columns(facts, shape->condition) || !returns_only_columns(facts))
        return false;
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (!column->is_assigned)
            continue;
        if (pqbi_span_is_empty(column->assigned) || column->is_constrained ||
            pqbi_find_type(facts, column->type) == NULL ||
            !is_plain_type(pqbi_base_type(facts, column->type)))
            return false;
        runs_on |= pqbi_span_has_name(column->assigned, column->name);
    }
    /* Other runs have no sum, and whoever follows the table's changes is shown each of them. */
    return runs_on;
}

/* ---- UPDATE and DELETE ---- */

static bool compares_exactly(const pqbi_facts *facts, size_t parameter)
{
    const Oid type = pqbi_value_type(facts, parameter);
    return pqbi_is_integer_type(type) || type == PQBI_OID_UUID ||
           (pqbi_is_string_type(type) && facts->session.same_encoding);
}

static bool has_steady_index(const pqbi_table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].match != PQBI_UNMATCHED && table->columns[i].starts_index &&
            !table->columns[i].is_updated && !table->columns[i].is_generated)
            return true;
    return false;
}

/* A unique column that is assigned to serves as a key too if it is pinned, and no other will do. */
static void find_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const bool may_pin = !has_steady_index(pqbi_target(facts));
    pqbi_merge_reason why = PQBI_WHY_NO_KEY;
    bool keyed = false;
    bool indexed = false;

    recipe->exact_keys = true;
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        if (column->match == PQBI_UNMATCHED || column->is_generated ||
            (column->is_updated &&
             !(may_pin && column->unique_indexes != 0 && pin(facts, column, recipe))))
            continue;
        /* Under a user's own =, keys that look different might match the same row. */
        pqbi_refuse_if(recipe, pqbi_has_own_equality(facts, column->type), PQBI_WHY_OPERATOR);
        if (column->match < PQBI_MATCHED_PLAINLY) {
            why = PQBI_WHY_KEY_TYPE;
            continue;
        }
        keyed = recipe->packings[column->parameter].is_key = true;
        indexed |= column->starts_index;
        recipe->exact_keys &= compares_exactly(facts, column->parameter);
    }
    pqbi_refuse_if(recipe, !indexed, !keyed || why == PQBI_WHY_KEY_TYPE ? why : PQBI_WHY_NO_INDEX);
}

static void judge_change_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    find_keys(facts, recipe);
    /* The merged statement reads each row's xmax, which no grant on columns covers. */
    pqbi_refuse_if(recipe, !pqbi_target(facts)->may_select_all, PQBI_WHY_PRIVILEGE);
    /* A subquery that takes a parameter is executed for each row, not for each statement. */
    pqbi_refuse_if(recipe,
                   facts->shape->has_queries && !pqbi_hold_unique_key(facts, PQBI_MATCHED_AS_KEY),
                   PQBI_WHY_FILTER);

    /* A join with another table could change the order of such rows, once it has been checked. */
    pqbi_refuse_if(recipe, recipe->in_order && recipe->may_skip_rows && pqbi_reads_more(facts),
                   PQBI_WHY_SKIPPING_TRIGGER);
    recipe->repeats = recipe->in_order ? PQBI_REPEATS_NEW_ROUND : PQBI_REPEATS_REORDER;
    recipe->may_sum = pqbi_shape_does(facts->shape, PQBI_UPDATES) && !recipe->in_order &&
                      pqbi_hold_unique_key(facts, PQBI_MATCHED_AS_KEY) &&
                      can_be_summed(facts, recipe);
}

/* ---- Upserts ---- */

/* True for ON CONSTRAINT, and for a list of bare columns with no predicate. */
static bool arbiter_is_plain(const pqbi_shape *shape)
{
    pqbi_span item;

    for (pqbi_span list = shape->arbiter_columns; pqbi_span_next_item(&list, &item);)
        if (pqbi_span_length(item) != 1)
            return false;
    return !pqbi_span_has(shape->arbiter, "where");
}

/*
 * Keys need not be exact here. If two that differ turn out to be equal, the first statements for
 * both are in the first round, and the server refuses to change their row twice.
 */
static void judge_upsert_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    bool keyed = false;
    bool in_order =
        recipe->in_order || !arbiter_is_plain(shape) || !pqbi_span_is_empty(shape->condition);

    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        if (!column->is_in_arbiter && !pqbi_span_has_name(shape->arbiter_columns, column->name))
            continue;
        const pqbi_span value = column->given;
        in_order |= pqbi_span_is_empty(value);
        for (const pqbi_token *at = value.first; at != value.end; at++)
            if (at->kind == PQBI_TOKEN_PARAMETER)
                keyed = recipe->packings[pqbi_parameter_index(at)].is_key = true;
    }
    if (keyed)
        recipe->repeats = in_order ? PQBI_REPEATS_NEW_ROUND : PQBI_REPEATS_REORDER;
}

void pqbi_judge_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    if (pqbi_shape_does(facts->shape, PQBI_UPDATES | PQBI_DELETES))
        judge_change_keys(facts, recipe);
    else if (facts->shape->conflict == PQBI_CONFLICT_UPDATES)
        judge_upsert_keys(facts, recipe);

    /* A chunk of independent statements commits once, so a later round could hide a bad value. */
    if (recipe->repeats != PQBI_REPEATS_HARMLESS && pqbi_target(facts)->defers_references) {
        recipe->repeats = PQBI_REPEATS_NEW_CHUNK;
        recipe->may_sum = false;
    }
}

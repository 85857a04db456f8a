/*
 * Decides whether constraints could tell a merged statement from its originals. Foreign keys and
 * deferrable constraints are checked at its end, and other unique indexes row by row.
 */
#include "speed/merge/rules.h"

/* ---- Unique columns ---- */

/* The value in "column = $n" or "column = $n::type"; empty if SET has no such item. */
static pqbi_span assigned_parameter(const pqbi_shape *shape, const pqbi_column *column)
{
    const pqbi_span value = pqbi_assigned_value(shape, column);
    pqbi_span rest = value;
    pqbi_span type;

    return !pqbi_span_is_empty(rest) && pqbi_span_take_parameter(&rest, &type) != SIZE_MAX &&
                   pqbi_span_is_empty(rest)
               ? value
               : (pqbi_span){0};
}

/*
 * An ORM assigns to every column, and seldom changes the keys among them. A statement that assigns
 * to nothing else must mean to change its column, and would fail each time.
 */
bool pqbi_pin(const pqbi_facts *facts, const pqbi_column *column, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const pqbi_span value = assigned_parameter(shape, column);

    for (size_t i = 0; i < recipe->pin_count; i++)
        if (recipe->pins[i].column == column)
            return true;
    if (!pqbi_shape_does(shape, PQBI_UPDATES) || pqbi_span_is_empty(value) ||
        !pqbi_span_has(shape->assignments, ",") || !column->may_select ||
        pqbi_trigger_updates(facts, column) || pqbi_find_type(facts, column->type) == NULL ||
        recipe->pin_count == PQBI_MAX_PINS)
        return false;
    recipe->pins[recipe->pin_count++] = (pqbi_pinned){column, value};
    return true;
}

static pqbi_merge_reason judge_unique_columns(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_table *const table = pqbi_target(facts);

    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        const bool referred_to = pqbi_is_referred_to(table, column);
        if (!(column->is_unique || referred_to) ||
            !(column->is_generated || pqbi_is_updated(facts, column)))
            continue;

        if (!referred_to && !table->defers_uniqueness)
            recipe->in_order = true;
        else if (!pqbi_pin(facts, column, recipe))
            return referred_to ? PQBI_WHY_UNIQUE_COLUMN : PQBI_WHY_DEFERRABLE;
    }
    return PQBI_WHY_NONE;
}

/* ---- A table that refers to itself ---- */

bool pqbi_next_own_reference(pqbi_oids *rest, pqbi_own_reference *reference)
{
    if (rest->count == 0 || rest->oids[0] > (rest->count - 1) / 2)
        return false;

    const size_t length = rest->oids[0];
    *reference = (pqbi_own_reference){length, rest->oids + 1, rest->oids + 1 + length};
    *rest = (pqbi_oids){rest->oids + 1 + 2 * length, rest->count - 1 - 2 * length};
    return true;
}

/*
 * True if GROUP BY over both columns finds the values that the foreign key takes to match. A key
 * with a PERIOD matches ranges that are not equal.
 */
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
static pqbi_merge_reason judge_own_references(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_table *const table = pqbi_target(facts);
    pqbi_oids rest = table->own_references;

    if (!table->refers_to_itself || !pqbi_shape_does(facts->shape, PQBI_INSERTS | PQBI_DELETES))
        return PQBI_WHY_NONE;
    if (pqbi_shape_does(facts->shape, PQBI_DELETES) || table->is_partitioned ||
        table->is_partition || rest.count == 0)
        return PQBI_WHY_SELF_REFERENCE;
    for (pqbi_own_reference key; pqbi_next_own_reference(&rest, &key);)
        for (size_t i = 0; i < key.length; i++)
            if (!can_be_compared(facts, pqbi_column_numbered(facts, key.referring[i]),
                                 pqbi_column_numbered(facts, key.referred[i])))
                return PQBI_WHY_SELF_REFERENCE;
    recipe->checks_references = recipe->in_order = true;
    return rest.count == 0 ? PQBI_WHY_NONE : PQBI_WHY_UNKNOWN_FORMAT;
}

/* ---- Cascades ---- */

static pqbi_merge_reason judge_cascade(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_cascade *const cascade = &facts->cascade;

    if (cascade->tables.count == 0)
        return PQBI_WHY_NONE;
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        if (table->uses != 0 && pqbi_oids_meet(table->members, cascade->tables))
            return PQBI_WHY_CASCADE;
        if ((table->uses & PQBI_USE_BY_TRIGGER) && pqbi_oids_meet(table->parents, cascade->tables))
            return PQBI_WHY_CASCADE;
    }
    recipe->in_order = recipe->runs_other_queries = true;
    return PQBI_WHY_NONE;
}

pqbi_merge_reason pqbi_judge_references(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_merge_reason why = judge_cascade(facts, recipe);

    if (why == PQBI_WHY_NONE)
        why = judge_own_references(facts, recipe);
    if (why == PQBI_WHY_NONE &&
        (pqbi_shape_does(shape, PQBI_UPDATES) || shape->conflict == PQBI_CONFLICT_UPDATES))
        why = judge_unique_columns(facts, recipe);
    return why;
}

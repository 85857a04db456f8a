/* Finds the parameters that pick a statement's rows, and what to do when a run repeats them. */
#include "speed/merge/recipe.h"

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
static pqbi_merge_reason find_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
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
             !(may_pin && column->unique_indexes != 0 && pqbi_pin(facts, column, recipe))))
            continue;
        /* Under a user's own =, keys that look different might match the same row. */
        if (pqbi_has_own_equality(facts, column->type))
            return PQBI_WHY_OPERATOR;
        if (column->match < PQBI_MATCHED_PLAINLY) {
            why = PQBI_WHY_KEY_TYPE;
            continue;
        }
        keyed = recipe->packings[column->parameter].is_key = true;
        indexed |= column->starts_index;
        recipe->exact_keys &= compares_exactly(facts, column->parameter);
    }
    if (indexed)
        return PQBI_WHY_NONE;
    return !keyed || why == PQBI_WHY_KEY_TYPE ? why : PQBI_WHY_NO_INDEX;
}

static pqbi_merge_reason judge_change_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_merge_reason why = find_keys(facts, recipe);
    if (why != PQBI_WHY_NONE)
        return why;
    /* The merged statement reads each row's xmax, which no grant on columns covers. */
    if (!pqbi_target(facts)->may_select_all)
        return PQBI_WHY_PRIVILEGE;
    /* A subquery that takes a parameter is executed for each row, not for each statement. */
    if (facts->shape->has_queries && !pqbi_hold_unique_key(facts, PQBI_MATCHED_AS_KEY))
        return PQBI_WHY_FILTER;

    /* Behind the join that checks the order of such rows, one with another table could change it.
     */
    if (recipe->in_order && recipe->may_skip_rows && pqbi_reads_more(facts))
        return PQBI_WHY_SKIPPING_TRIGGER;
    recipe->repeats = recipe->in_order ? PQBI_REPEATS_NEW_ROUND : PQBI_REPEATS_REORDER;
    recipe->sums_on_server = pqbi_shape_does(facts->shape, PQBI_UPDATES) && !recipe->in_order &&
                             pqbi_hold_unique_key(facts, PQBI_MATCHED_AS_KEY) &&
                             pqbi_may_sum(facts, recipe);
    return PQBI_WHY_NONE;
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

static bool is_reference(const pqbi_facts *facts, pqbi_span span, const char *table,
                         const pqbi_column *column)
{
    return pqbi_span_length(span) == 3 && pqbi_token_names(span.first, table) &&
           pqbi_token_is(span.first[1], ".") &&
           pqbi_column_in(pqbi_target(facts), span.first + 2) == column;
}

/* True if the span is the one token that the column is given in VALUES, or EXCLUDED's column. */
static bool is_amount(const pqbi_facts *facts, pqbi_span span, const pqbi_token *amount,
                      const pqbi_column *column)
{
    return is_reference(facts, span, "excluded", column) ||
           (pqbi_span_length(span) == 1 && span.first->length == amount->length &&
            memcmp(span.first->text, amount->text, amount->length) == 0);
}

static bool read_amount(const pqbi_facts *facts, const pqbi_token *amount, size_t uses,
                        pqbi_counter *counter)
{
    counter->parameter = pqbi_parameter_index(amount);
    if (counter->parameter != SIZE_MAX)
        return pqbi_is_integer_type(facts->parameter_types[counter->parameter]) &&
               pqbi_parameter_uses(facts, counter->parameter) == uses;

    const pqbi_element element = {.codec = PQBI_CODEC_INT4};
    const pqbi_param text = {.bytes = amount->text, .length = amount->length};
    char scratch[PQBI_SCRATCH_SIZE];
    pqbi_param binary;
    if (!(pqbi_element_fit(&element, text, scratch, &binary) & PQBI_FITS_BINARY))
        return false;
    counter->constant = pqbi_binary_signed(binary.bytes, binary.length);
    return true;
}

/* Matches VALUES (keys, amount) ... SET n = t.n + amount. */
static bool find_counter(const pqbi_facts *facts, const pqbi_recipe *recipe, pqbi_counter *counter)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_span left = shape->assignments;
    pqbi_span right;
    char alias[PQBI_NAME_SIZE];

    if (pqbi_span_length(left) < 2 || !pqbi_span_is_empty(shape->returning) ||
        !pqbi_token_name(*shape->alias, alias))
        return false;
    const pqbi_column *const column = pqbi_column_in(pqbi_target(facts), left.first++);
    /* Nothing may check, or derive from, the values that it has on the way to its sum. */
    if (column == NULL || column->is_tested || !pqbi_stores_plainly(pqbi_target(facts)) ||
        pqbi_applies_policies(pqbi_target(facts)))
        return false;
    const pqbi_span amount = column->given;
    if (pqbi_span_length(amount) != 1 || !pqbi_span_take(&left, "=") ||
        !pqbi_span_cut(&left, "+", &right) || !pqbi_is_integer_type(column->type))
        return false;

    const bool stored_first = is_reference(facts, left, alias, column);
    const pqbi_span added = stored_first ? right : left;
    if (!(stored_first || is_reference(facts, right, alias, column)) ||
        !is_amount(facts, added, amount.first, column) ||
        !read_amount(facts, amount.first, pqbi_span_length(added) == 1 ? 2 : 1, counter))
        return false;
    /* Amounts are summed on the client, which is right only if the statement's + is addition. */
    if (pqbi_has_own_operator_on(facts, column->type))
        return false;
    /* Any other value of a repeat would go unchecked. */
    for (size_t i = 0; i < recipe->width; i++)
        if (recipe->packings[i].is_key == (i == counter->parameter))
            return false;
    counter->column = column;
    return true;
}

/*
 * Keys need not be exact here. If two that differ turn out to be equal, the first statements for
 * both are in the first round, and the server refuses to change their row twice.
 */
static void judge_upsert_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    bool keyed = false;
    bool bare = true;
    bool in_order =
        recipe->in_order || !arbiter_is_plain(shape) || !pqbi_span_is_empty(shape->condition);

    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        if (!column->is_in_arbiter && !pqbi_span_has_name(shape->arbiter_columns, column->name))
            continue;
        const pqbi_span value = column->given;
        in_order |= pqbi_span_is_empty(value);
        bare &= pqbi_bare_parameter(value) != SIZE_MAX;
        for (const pqbi_token *at = value.first; at != value.end; at++)
            if (at->kind == PQBI_TOKEN_PARAMETER)
                keyed = recipe->packings[pqbi_parameter_index(at)].is_key = true;
    }
    if (!keyed)
        return;
    recipe->repeats = in_order ? PQBI_REPEATS_NEW_ROUND : PQBI_REPEATS_REORDER;

    pqbi_counter counter = {0};
    if (!in_order && bare && find_counter(facts, recipe, &counter))
        recipe->counter = counter;
}

pqbi_merge_reason pqbi_judge_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    pqbi_merge_reason why = PQBI_WHY_NONE;

    if (pqbi_shape_does(facts->shape, PQBI_UPDATES | PQBI_DELETES))
        why = judge_change_keys(facts, recipe);
    else if (facts->shape->conflict == PQBI_CONFLICT_UPDATES)
        judge_upsert_keys(facts, recipe);

    /* A chunk of independent statements commits once, so a later round could hide a bad value. */
    if (recipe->repeats != PQBI_REPEATS_HARMLESS && pqbi_target(facts)->defers_references) {
        recipe->repeats = PQBI_REPEATS_NEW_CHUNK;
        recipe->counter.column = NULL;
        recipe->sums_on_server = false;
    }
    return why;
}

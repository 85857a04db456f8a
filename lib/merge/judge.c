/* Decides whether a statement gives the same results when it is merged. */
#include "merge/recipe.h"

#include <stdlib.h>

/* The guard looks at every partition. */
enum { LEAST_RUN_PER_PARTITION = 2 };

static bool changes_rows(const pqbi_shape *shape)
{
    return shape->verb == PQBI_VERB_UPDATE || shape->conflict == PQBI_CONFLICT_UPDATES;
}

static uint64_t trigger_events(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    if (shape->verb == PQBI_VERB_INSERT)
        return PQBI_ON_INSERT | (changes_rows(shape) ? PQBI_ON_UPDATE : 0);
    if (shape->verb == PQBI_VERB_DELETE)
        return PQBI_ON_DELETE;
    /* A row that moves to another partition is deleted and inserted. */
    return pqbi_table_flag(facts, PQBI_TABLE_IS_PARTITIONED)
               ? PQBI_ON_UPDATE | PQBI_ON_INSERT | PQBI_ON_DELETE
               : PQBI_ON_UPDATE;
}

static pqbi_merge_reason judge_table(const pqbi_facts *facts)
{
    const pqbi_verb verb = facts->shape->verb;

    if (!pqbi_table_flag(facts, PQBI_TABLE_IS_ORDINARY))
        return PQBI_WHY_NOT_A_TABLE;
    if (pqbi_table_flag(facts, PQBI_TABLE_HAS_ROW_SECURITY))
        return PQBI_WHY_ROW_SECURITY;
    if (verb != PQBI_VERB_INSERT && pqbi_table_flag(facts, PQBI_TABLE_HAS_HEIRS))
        return PQBI_WHY_INHERITANCE;
    /* libpq cannot make a result that has rows but no columns. */
    if (verb == PQBI_VERB_SELECT)
        return PQnfields(facts->answers[PQBI_ASK_DESCRIPTION]) > 0 ? PQBI_WHY_NONE
                                                                   : PQBI_WHY_GRAMMAR;

    if (pqbi_table_flag(facts, PQBI_TABLE_HAS_RULES))
        return PQBI_WHY_RULE;
    if (pqbi_table_number(facts, PQBI_TABLE_TRIGGER_EVENTS) & trigger_events(facts))
        return PQBI_WHY_TRIGGER;
    if (pqbi_table_flag(facts, PQBI_TABLE_REFERS_TO_ITSELF))
        return PQBI_WHY_SELF_REFERENCE;
    if (verb == PQBI_VERB_DELETE && pqbi_table_flag(facts, PQBI_TABLE_CASCADES_DELETES))
        return PQBI_WHY_CASCADE;
    return PQBI_WHY_NONE;
}

/* ---- Functions ---- */

static bool mentions(pqbi_span span, const char *keyword)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (pqbi_is_keyword(at, keyword))
            return true;
    return false;
}

static size_t count_draws(const pqbi_shape *shape, pqbi_span span)
{
    size_t draws = 0;
    for (const pqbi_token *at = span.first; at != span.end; at++)
        draws += pqbi_shape_names(shape, at, "nextval");
    return draws;
}

/* The worst pqbi_effect of the defaults that the statement inserts, or else of those it assigns. */
static uint64_t defaults_effect(const pqbi_facts *facts, bool inserted)
{
    const pqbi_shape *const shape = facts->shape;
    const bool all_inserted = mentions(shape->overriding, "user");
    uint64_t worst = PQBI_EFFECT_NONE;

    if (inserted ? shape->verb != PQBI_VERB_INSERT : !mentions(shape->assignments, "default"))
        return worst;
    for (int column = 0; column < pqbi_column_count(facts); column++) {
        const uint64_t effect = pqbi_column_number(facts, column, PQBI_COLUMN_DEFAULT_EFFECT);
        if (effect > worst &&
            (inserted ? all_inserted || pqbi_span_is_empty(pqbi_column_value(facts, column))
                      : pqbi_shape_assigns(shape, pqbi_column_name(facts, column))))
            worst = effect;
    }
    return worst;
}

/* Sets *in_order if a sequence or the statement's own functions would show a change of order. */
static pqbi_merge_reason judge_functions(const pqbi_facts *facts, bool *in_order)
{
    const pqbi_shape *const shape = facts->shape;
    const bool stores = shape->verb == PQBI_VERB_INSERT || shape->verb == PQBI_VERB_UPDATE;
    const uint64_t own = pqbi_table_number(facts, PQBI_TABLE_STATEMENT_EFFECT);
    const uint64_t inserted = defaults_effect(facts, true);
    const uint64_t assigned = defaults_effect(facts, false);

    if (own > (stores ? PQBI_EFFECT_SEQUENCE : PQBI_EFFECT_NONE))
        return PQBI_WHY_FUNCTION;
    if (inserted == PQBI_EFFECT_UNKNOWN || assigned == PQBI_EFFECT_UNKNOWN ||
        pqbi_types_effect(facts) > PQBI_EFFECT_VARIES ||
        (stores && pqbi_table_number(facts, PQBI_TABLE_CHECK_EFFECT) > PQBI_EFFECT_VARIES))
        return PQBI_WHY_TABLE_FUNCTION;

    /* Within a row, merging evaluates the values in the order written, and the defaults last. */
    const bool draws_once = count_draws(shape, shape->all) == 1 &&
                            count_draws(shape, shape->values) == 1 &&
                            inserted != PQBI_EFFECT_SEQUENCE;
    if (assigned == PQBI_EFFECT_SEQUENCE || (own == PQBI_EFFECT_SEQUENCE && !draws_once))
        return PQBI_WHY_SEQUENCE;
    *in_order = own != PQBI_EFFECT_NONE || inserted == PQBI_EFFECT_SEQUENCE;
    return PQBI_WHY_NONE;
}

/* ---- Constraints ---- */

static bool assigns_unique_column(const pqbi_facts *facts)
{
    for (int column = 0; column < pqbi_column_count(facts); column++) {
        if (pqbi_column_flag(facts, column, PQBI_COLUMN_IS_UNIQUE) &&
            (pqbi_column_flag(facts, column, PQBI_COLUMN_IS_GENERATED) ||
             pqbi_shape_assigns(facts->shape, pqbi_column_name(facts, column))))
            return true;
    }
    return false;
}

/* An upsert may move a unique value, since its rows are sure to be taken in turn. */
static pqbi_merge_reason judge_uniqueness(const pqbi_facts *facts, bool *in_order)
{
    if (!changes_rows(facts->shape) || !assigns_unique_column(facts))
        return PQBI_WHY_NONE;
    if (facts->shape->verb == PQBI_VERB_UPDATE || pqbi_table_flag(facts, PQBI_TABLE_IS_REFERRED_TO))
        return PQBI_WHY_UNIQUE_COLUMN;
    if (pqbi_table_flag(facts, PQBI_TABLE_DEFERS_UNIQUENESS))
        return PQBI_WHY_DEFERRABLE;
    *in_order = true;
    return PQBI_WHY_NONE;
}

/* ---- Values ---- */

static pqbi_codec codec_for(const pqbi_facts *facts, Oid type)
{
    const Oid base = pqbi_base_type(facts, type);
    return pqbi_type_kind(facts, base) == 'e' ? PQBI_CODEC_STRING : pqbi_codec_of(base);
}

static bool fill_slot(const pqbi_facts *facts, Oid type, pqbi_slot *slot)
{
    const char kind = pqbi_type_kind(facts, type);

    if (kind == '\0' || kind == 'p')
        return false;
    slot->element = (pqbi_element){
        .type = type,
        .codec = codec_for(facts, type),
        .delimiter = pqbi_type_fact(facts, type, PQBI_TYPE_DELIMITER)[0],
        .converted = !pqbi_table_flag(facts, PQBI_TABLE_SAME_ENCODING),
        .text_nulls = pqbi_table_flag(facts, PQBI_TABLE_ARRAY_NULLS),
    };
    slot->array_type = pqbi_related_type(facts, type, PQBI_TYPE_ARRAY);
    if (kind == 'A') {
        slot->element.item_type = pqbi_related_type(facts, type, PQBI_TYPE_ITEM);
        slot->element.item_codec = codec_for(facts, slot->element.item_type);
        slot->element.type = PQBI_OID_TEXT;
        slot->element.codec = PQBI_CODEC_ARRAY;
        slot->array_type = PQBI_OID_TEXT_ARRAY;
    }
    return slot->array_type != InvalidOid;
}

static pqbi_merge_reason judge_values(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_span list = shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++)
        if (pqbi_column_of_item(facts, n) < 0)
            return PQBI_WHY_UNSURE_NAME;
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) >= facts->width)
            return PQBI_WHY_VALUE_TYPE;

    recipe->width = facts->width;
    recipe->slots = calloc(facts->width + 1, sizeof *recipe->slots);
    if (recipe->slots == NULL)
        return PQBI_WHY_NO_MEMORY;
    for (size_t i = 0; i < facts->width; i++)
        if (!fill_slot(facts, facts->types[i], &recipe->slots[i]))
            return PQBI_WHY_VALUE_TYPE;
    return PQBI_WHY_NONE;
}

/* ---- The whole ---- */

static pqbi_merge_reason judge_keys(const pqbi_facts *facts, bool in_order, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_merge_reason why = PQBI_WHY_NONE;

    recipe->counter.column = -1;
    if (shape->verb == PQBI_VERB_UPDATE || shape->verb == PQBI_VERB_DELETE)
        why = pqbi_judge_change_keys(facts, in_order, recipe);
    else if (shape->conflict == PQBI_CONFLICT_UPDATES)
        pqbi_judge_upsert_keys(facts, in_order, recipe);

    /* A chunk of independent statements commits once, so a later round could hide a bad value. */
    if (recipe->repeats != PQBI_REPEATS_HARMLESS &&
        pqbi_table_flag(facts, PQBI_TABLE_DEFERS_REFERENCES)) {
        recipe->repeats = PQBI_REPEATS_STOP;
        recipe->counter.column = -1;
    }
    return why;
}

pqbi_merge_reason pqbi_judge(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const bool writes = facts->shape->verb != PQBI_VERB_SELECT;
    bool in_order = false;

    pqbi_merge_reason why = judge_table(facts);
    if (why == PQBI_WHY_NONE)
        why = judge_functions(facts, &in_order);
    if (why == PQBI_WHY_NONE)
        why = judge_uniqueness(facts, &in_order);
    if (why == PQBI_WHY_NONE)
        why = judge_values(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = judge_keys(facts, in_order, recipe);
    if (why != PQBI_WHY_NONE)
        return why;

    const size_t partitions = writes ? pqbi_table_number(facts, PQBI_TABLE_MEMBER_COUNT) - 1 : 0;
    recipe->least_run = PQBI_LEAST_RUN + LEAST_RUN_PER_PARTITION * partitions;
    recipe->guard_first = writes && pqbi_table_flag(facts, PQBI_TABLE_NEEDS_OLD_GUARD);
    pqbi_rewrite(facts, recipe);
    pqbi_write_guard(&recipe->guard_sql, facts);
    return recipe->sql.failed || recipe->summed_sql.failed || recipe->guard_sql.failed
               ? PQBI_WHY_NO_MEMORY
               : PQBI_WHY_NONE;
}

void pqbi_recipe_free(pqbi_recipe *recipe)
{
    free(recipe->slots);
    pqbi_buffer_free(&recipe->sql);
    pqbi_buffer_free(&recipe->summed_sql);
    pqbi_buffer_free(&recipe->guard_sql);
    *recipe = (pqbi_recipe){0};
}

/* Decides whether a statement gives the same results when it is merged. */
#include "batch/batch.h"
#include "catalog/guard.h"
#include "catalog/sharing.h"
#include "speed/merge/keys.h"
#include "speed/merge/parameters.h"
#include "speed/merge/references.h"
#include "speed/merge/rewrite/rewrite.h"
#include "speed/merge/triggers.h"
#include "speed/merge/widening.h"
#include "sql/from.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What a query may call. Parts of it may be executed only once for the run, so nothing may vary. */
static pqbi_effect allowed_in_queries(const pqbi_shape *shape)
{
    return PQBI_EFFECT_SETS | (pqbi_shape_does(shape, PQBI_MODIFIES) ? 0 : PQBI_EFFECT_READS);
}

/* ---- Tables ---- */

static pqbi_merge_reason judge_stored_queries(const pqbi_facts *facts, const pqbi_table *table)
{
    if (!table->is_view && !pqbi_applies_policies(table))
        return PQBI_WHY_NONE;
    if (!table->queries.is_known_format)
        return PQBI_WHY_UNKNOWN_FORMAT;
    if (table->queries.calls.effect & ~allowed_in_queries(facts->shape))
        return table->is_view ? PQBI_WHY_QUERY_FUNCTION : PQBI_WHY_ROW_SECURITY;
    return pqbi_shape_does(facts->shape, PQBI_MODIFIES) && table->queries.reads_traces
               ? PQBI_WHY_SYSTEM_COLUMN
               : PQBI_WHY_NONE;
}

static pqbi_merge_reason judge_table(const pqbi_facts *facts, const pqbi_table *table)
{
    /* A name in a query that no table has is that of a WITH query. The guard makes sure. */
    if (table->oid == InvalidOid) {
        const char *const name =
            pqbi_names_at(&facts->dependencies.tables, (size_t)(table - facts->tables));
        if (table->uses != PQBI_USE_READ || !facts->shape->has_queries)
            return PQBI_WHY_NOT_A_TABLE;
        return strpbrk(name, "'\\") == NULL ? PQBI_WHY_NONE : PQBI_WHY_UNSURE_NAME;
    }
    if (table->is_view ? table->uses & PQBI_USE_WRITTEN : !table->is_ordinary)
        return PQBI_WHY_NOT_A_TABLE;
    /*
     * Citus executes a statement on several servers at once, and passes none of our settings on.
     * So neither the order of the work nor that of its rows is sure.
     */
    if (table->is_distributed)
        return PQBI_WHY_DISTRIBUTED;
    if (table->has_children && pqbi_is_searched(facts, table))
        return PQBI_WHY_INHERITANCE;
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES) && (table->uses & PQBI_USE_READ) &&
        pqbi_oids_meet(table->members, pqbi_target(facts)->members))
        return PQBI_WHY_READS_WRITTEN;
    return judge_stored_queries(facts, table);
}

static pqbi_merge_reason judge_written_table(const pqbi_facts *facts)
{
    const pqbi_table *const table = pqbi_target(facts);

    if (table->has_rules)
        return PQBI_WHY_RULE;
    /* INSERT ... SELECT cannot say DEFAULT, and a column that is left out needs no privilege. */
    for (size_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].may_insert && pqbi_is_given_default(facts, &table->columns[i]))
            return PQBI_WHY_PRIVILEGE;
    return table->is_known_format ? PQBI_WHY_NONE : PQBI_WHY_UNKNOWN_FORMAT;
}

static pqbi_merge_reason judge_tables(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        const pqbi_merge_reason why = table->uses & (PQBI_USE_WRITTEN | PQBI_USE_READ)
                                          ? judge_table(facts, table)
                                          : PQBI_WHY_NONE;
        if (why != PQBI_WHY_NONE)
            return why;
    }
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        return judge_written_table(facts);
    /* libpq cannot make a result that has rows but no columns. */
    return facts->result_width > 0 ? PQBI_WHY_NONE : PQBI_WHY_GRAMMAR;
}

/* ---- Types and operators ---- */

/*
 * Beside a domain, a parameter of no declared type makes the server look for an operator on the
 * base type alone. Once merged the parameter has that type, and an operator between the domain and
 * its base type would match better.
 */
static bool may_resolve_otherwise(const pqbi_facts *facts, const pqbi_operator *made)
{
    return made->left_type != made->right_type &&
           (pqbi_type_kind(facts, made->left_type) == PQBI_KIND_DOMAIN ||
            pqbi_type_kind(facts, made->right_type) == PQBI_KIND_DOMAIN);
}

/* The merged statement lists the columns, and the guard watches only those of tables. */
static bool may_expand_composite(const pqbi_facts *facts)
{
    bool gets_rows = false;

    for (size_t i = 0; i < facts->function_count; i++)
        gets_rows |= facts->shape->has_function_in_from && facts->functions[i].may_return_row;
    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++) {
        if (!pqbi_token_is(*at, "*"))
            continue;
        if (pqbi_token_is(at[-1], ".")
                ? gets_rows || !pqbi_token_is_name(at - 2)
                : gets_rows && (pqbi_token_is(at[1], ",") || pqbi_is_keyword(at + 1, "from")))
            return true;
    }
    return false;
}

static pqbi_merge_reason judge_types(const pqbi_facts *facts)
{
    if (may_expand_composite(facts))
        return PQBI_WHY_COMPOSITE_STAR;
    for (size_t i = 0; i < facts->type_count; i++) {
        const pqbi_type *const type = &facts->types[i];
        if (!type->is_known_format)
            return PQBI_WHY_UNKNOWN_FORMAT;
        if (type->checks.effect > PQBI_EFFECT_VARIES || type->casts.effect > PQBI_EFFECT_VARIES)
            return PQBI_WHY_TABLE_FUNCTION;
    }
    for (size_t i = 0; i < facts->operator_count; i++)
        if (may_resolve_otherwise(facts, &facts->operators[i]))
            return PQBI_WHY_OPERATOR;
    return PQBI_WHY_NONE;
}

/* ---- Functions ---- */

static size_t count_nextvals(const pqbi_shape *shape, pqbi_span span)
{
    size_t count = 0;
    for (const pqbi_token *at = span.first; at != span.end; at++)
        count += pqbi_shape_names(shape, at, "nextval");
    return count;
}

/*
 * The effect of the defaults that the statement inserts, or else of those it assigns. One that
 * varies counts only if it shows the order in which it was drawn.
 */
static pqbi_effect defaults_effect(const pqbi_facts *facts, bool inserted)
{
    const pqbi_shape *const shape = facts->shape;
    const bool all_inserted = pqbi_span_mentions(shape->overriding, "user");
    pqbi_effect effect = PQBI_EFFECT_NONE;

    if (inserted ? !pqbi_shape_does(shape, PQBI_INSERTS)
                 : !pqbi_span_mentions(shape->assignments, "default"))
        return effect;
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        if (inserted ? all_inserted || pqbi_takes_default(facts, column)
                     : pqbi_shape_assigns(shape, column->name))
            effect |= column->default_sequence == PQBI_NO_SEQUENCE
                          ? column->default_calls.effect & ~(pqbi_effect)PQBI_EFFECT_VARIES
                          : column->default_calls.effect;
    }
    return effect;
}

static pqbi_effect effect_of(const pqbi_facts *facts, pqbi_span span)
{
    return pqbi_effect_of_calls(facts, pqbi_calls_in(facts->shape, span));
}

/* Parts the effect of the statement's functions into that of its queries, and that of the rest. */
static void find_effects(const pqbi_facts *facts, pqbi_effect *queries, pqbi_effect *own)
{
    pqbi_span rest = facts->shape->all;
    const pqbi_token *start = rest.first;

    for (pqbi_span subquery; pqbi_next_subquery(&rest, &subquery); start = subquery.end) {
        *own |= effect_of(facts, (pqbi_span){start, subquery.first});
        *queries |= effect_of(facts, subquery);
    }
    *own |= effect_of(facts, (pqbi_span){start, rest.end});
}

static pqbi_merge_reason judge_lookup_functions(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_effect effect = effect_of(facts, facts->shape->all);

    recipe->runs_other_queries =
        ((effect | pqbi_target(facts)->queries.calls.effect) & PQBI_EFFECT_READS) != 0;
    return effect & ~allowed_in_queries(facts->shape) ? PQBI_WHY_FUNCTION : PQBI_WHY_NONE;
}

static pqbi_merge_reason judge_write_functions(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const bool stores = pqbi_shape_does(shape, PQBI_STORES);
    const pqbi_effect inserted = defaults_effect(facts, true);
    const pqbi_effect assigned = defaults_effect(facts, false);
    pqbi_effect queries = PQBI_EFFECT_NONE;
    pqbi_effect own = PQBI_EFFECT_NONE;

    find_effects(facts, &queries, &own);
    if (stores ? own >= PQBI_EFFECT_SETS : own != PQBI_EFFECT_NONE)
        return PQBI_WHY_FUNCTION;
    if (queries & ~allowed_in_queries(shape))
        return PQBI_WHY_QUERY_FUNCTION;
    if ((inserted | assigned) >= PQBI_EFFECT_SETS ||
        (stores && pqbi_target(facts)->checks.effect > PQBI_EFFECT_VARIES))
        return PQBI_WHY_TABLE_FUNCTION;

    /* Within a row, merging evaluates the values in the order written, and the defaults last. */
    const bool one_nextval = count_nextvals(shape, shape->all) == 1 &&
                             count_nextvals(shape, shape->values) == 1 &&
                             !(inserted & PQBI_EFFECT_SEQUENCE);
    if ((assigned & PQBI_EFFECT_SEQUENCE) || ((own & PQBI_EFFECT_SEQUENCE) && !one_nextval))
        return PQBI_WHY_SEQUENCE;
    recipe->in_order |= (own | inserted | assigned) != PQBI_EFFECT_NONE;
    return pqbi_judge_triggers(facts, own, recipe);
}

/* ---- Values ---- */

static pqbi_codec codec_for(const pqbi_facts *facts, Oid type)
{
    const Oid base = pqbi_base_type(facts, type);
    return pqbi_type_kind(facts, base) == PQBI_KIND_ENUM ? PQBI_CODEC_STRING : pqbi_codec_of(base);
}

static pqbi_merge_reason fill_packing(const pqbi_facts *facts, Oid oid, pqbi_packing *packing)
{
    const pqbi_type *const type = pqbi_find_type(facts, oid);

    if (type == NULL)
        return PQBI_WHY_VALUE_TYPE;
    packing->element = (pqbi_element){
        .type = oid,
        .codec = codec_for(facts, oid),
        .delimiter = type->delimiter,
        .converted = !facts->session.same_encoding,
        .text_nulls = facts->session.array_nulls,
    };
    switch (type->kind) {
    case PQBI_KIND_ARRAY:
        /* There are no arrays of arrays, so these values go as text, and the SQL casts them. */
        packing->element.type = PQBI_OID_TEXT;
        packing->element.codec = PQBI_CODEC_ARRAY;
        packing->array_type = PQBI_OID_TEXT_ARRAY;
        return type->has_cast_from_text ? PQBI_WHY_CAST : PQBI_WHY_NONE;
    case PQBI_KIND_BASE:
    case PQBI_KIND_COMPOSITE:
    case PQBI_KIND_DOMAIN:
    case PQBI_KIND_ENUM:
    case PQBI_KIND_MULTIRANGE:
    case PQBI_KIND_RANGE:
        packing->array_type = type->array_type;
        return packing->array_type != InvalidOid ? PQBI_WHY_NONE : PQBI_WHY_VALUE_TYPE;
    default:
        return PQBI_WHY_VALUE_TYPE;
    }
}

static pqbi_merge_reason judge_values(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_span list = shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++)
        if (pqbi_column_of_item(facts, n) == NULL)
            return PQBI_WHY_UNSURE_NAME;
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) >= facts->width)
            return PQBI_WHY_VALUE_TYPE;

    recipe->width = facts->width;
    recipe->packings = calloc(facts->width + 1, sizeof *recipe->packings);
    if (recipe->packings == NULL)
        return PQBI_WHY_NO_MEMORY;
    pqbi_merge_reason why = PQBI_WHY_NONE;
    for (size_t i = 0; why == PQBI_WHY_NONE && i < facts->width; i++) {
        why = fill_packing(facts, facts->parameter_types[i], &recipe->packings[i]);
        recipe->packings[i].declared_type = facts->declared_types[i];
        recipe->packings[i].widens = pqbi_may_widen(facts, i);
    }
    return why;
}

/* ---- The whole ---- */

static pqbi_merge_reason judge_keys(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_merge_reason why = PQBI_WHY_NONE;

    switch (shape->verb) {
    case PQBI_VERB_SELECT:
        break;
    case PQBI_VERB_INSERT:
        if (shape->conflict == PQBI_CONFLICT_UPDATES)
            pqbi_judge_upsert_keys(facts, recipe);
        break;
    case PQBI_VERB_UPDATE:
    case PQBI_VERB_DELETE:
        why = pqbi_judge_change_keys(facts, recipe);
        break;
    }

    /* A chunk of independent statements commits once, so a later round could hide a bad value. */
    if (recipe->repeats != PQBI_REPEATS_HARMLESS && pqbi_target(facts)->defers_references) {
        recipe->repeats = PQBI_REPEATS_NEW_CHUNK;
        recipe->counter.column = NULL;
    }
    return why;
}

/*
 * A prepared statement keeps the tables and functions that it first found, and the cache finds it
 * by its text. So the text must change with the facts, which the guard holds.
 */
static void name_facts(pqbi_buffer *sql, const pqbi_buffer *guard)
{
    if (sql->length > 0 && !guard->failed)
        pqbi_buffer_format(sql, "\n-- %016" PRIx64,
                           pqbi_form_hash(guard->bytes, guard->length, NULL, 0));
}

pqbi_merge_reason pqbi_judge(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const bool writes = pqbi_shape_does(facts->shape, PQBI_MODIFIES);

    pqbi_merge_reason why = judge_tables(facts);
    if (why == PQBI_WHY_NONE)
        why = writes ? judge_write_functions(facts, recipe) : judge_lookup_functions(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = judge_types(facts);
    if (why == PQBI_WHY_NONE && writes)
        why = pqbi_judge_references(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = judge_values(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = pqbi_judge_parameters(facts);
    if (why == PQBI_WHY_NONE)
        why = judge_keys(facts, recipe);
    if (why == PQBI_WHY_NONE && writes && pqbi_tests_clock(facts))
        why = PQBI_WHY_TESTS_CLOCK;
    /* Alone, each would take its snapshot after the locks of those before it. */
    if (why == PQBI_WHY_NONE && pqbi_has_locking_read(facts))
        why = PQBI_WHY_LOCKING_READ;
    if (why != PQBI_WHY_NONE)
        return why;

    recipe->why_not_shared = pqbi_judge_sharing(facts, PQBI_AMONG_ITS_LIKE);
    recipe->guard_first = pqbi_guard_goes_first(facts, pqbi_guard_needs_age(facts));
    switch (facts->shape->verb) {
    case PQBI_VERB_SELECT:
        pqbi_rewrite_lookup(facts, recipe);
        break;
    case PQBI_VERB_INSERT:
        pqbi_rewrite_insert(facts, recipe);
        break;
    case PQBI_VERB_UPDATE:
    case PQBI_VERB_DELETE:
        pqbi_rewrite_change(facts, recipe);
        break;
    }
    pqbi_write_guard(&recipe->guard_sql, &recipe->quick_guard.sql, facts);
    name_facts(&recipe->sql, &recipe->guard_sql);
    name_facts(&recipe->summed_sql, &recipe->guard_sql);
    return recipe->sql.failed || recipe->summed_sql.failed || recipe->guard_sql.failed ||
                   recipe->quick_guard.sql.failed
               ? PQBI_WHY_NO_MEMORY
               : PQBI_WHY_NONE;
}

void pqbi_recipe_free(pqbi_recipe *recipe)
{
    free(recipe->packings);
    pqbi_buffer_free(&recipe->sql);
    pqbi_buffer_free(&recipe->summed_sql);
    pqbi_buffer_free(&recipe->guard_sql);
    pqbi_buffer_free(&recipe->quick_guard.sql);
    *recipe = (pqbi_recipe){0};
}

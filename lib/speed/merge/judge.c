/* Decides whether a statement gives the same results when it is merged. */
#include "batch/batch.h"
#include "speed/merge/citus/citus.h"
#include "speed/merge/rewrite/writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tables ---- */

/* A table that is written must be used in no other way, or a statement could miss what came before.
 */
static pqbi_merge_reason judge_tables(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++) {
        unsigned uses = 0;
        for (size_t j = 0; pqbi_is_written(&facts->tables[i]) && j < facts->table_count; j++)
            if (pqbi_oids_meet(facts->tables[i].members, facts->tables[j].members))
                uses |= facts->tables[j].uses & ~(unsigned)PQBI_USE_INDIRECT;
        if (uses & (uses - 1))
            return uses & PQBI_USE_BY_TRIGGER ? PQBI_WHY_TRIGGER_TABLE : PQBI_WHY_READS_WRITTEN;
    }
    /* libpq cannot make a result that has rows but no columns. */
    if (!pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        return facts->result_width > 0 ? PQBI_WHY_NONE : PQBI_WHY_GRAMMAR;

    /* INSERT ... SELECT cannot say DEFAULT, and a column that is left out needs no privilege. */
    const pqbi_table *const table = pqbi_target(facts);
    for (size_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].may_insert && table->columns[i].is_given_default)
            return PQBI_WHY_PRIVILEGE;
    return PQBI_WHY_NONE;
}

/* ---- Types and operators ---- */

/* The merged statement lists the columns, and the guard watches only those of tables. */
static bool may_expand_composite(const pqbi_facts *facts)
{
    const bool gets_rows = facts->shape->has_function_in_from;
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
    /*
     * Beside a domain, a parameter of no declared type makes the server look for an operator on the
     * base type alone. Once merged the parameter has that type, and an operator between the domain
     * and its base type would match better.
     */
    for (size_t i = 0; i < facts->operators.mixed.count; i++)
        if (pqbi_is_of_kind(facts, facts->operators.mixed.oids[i], PQBI_KIND_DOMAIN))
            return PQBI_WHY_OPERATOR;
    return PQBI_WHY_NONE;
}

/* ---- Functions ---- */

static size_t count_nextvals(pqbi_span span)
{
    size_t count = 0;
    for (const pqbi_token *at = span.first; at != span.end; at++)
        count += pqbi_token_names(at, "nextval");
    return count;
}

static pqbi_merge_reason judge_functions(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = footprint->facts->shape;
    const bool writes = pqbi_shape_does(shape, PQBI_MODIFIES);
    /* Parts of a query may be executed only once for the run, so nothing in it may vary. */
    const pqbi_effect in_queries = PQBI_EFFECT_SETS | (writes ? 0 : PQBI_EFFECT_READS);
    const pqbi_effect varies = PQBI_EFFECT_UUID | PQBI_EFFECT_VARIES;
    const pqbi_effect in_rows = varies | PQBI_EFFECT_SEQUENCE;
    const pqbi_effect in_writes = pqbi_shape_does(shape, PQBI_STORES) ? in_rows : 0;
    const struct {
        pqbi_effect allowed;
        pqbi_merge_reason why;
    } rules[PQBI_ORIGINS] = {
        [PQBI_IN_TEXT] = {writes ? in_writes : in_queries, PQBI_WHY_FUNCTION},
        [PQBI_IN_QUERIES] = {in_queries, PQBI_WHY_QUERY_FUNCTION},
        [PQBI_IN_POLICIES] = {in_queries, PQBI_WHY_ROW_SECURITY},
        [PQBI_IN_DEFAULTS] = {in_rows, PQBI_WHY_TABLE_FUNCTION},
        [PQBI_IN_CHECKS] = {varies, PQBI_WHY_TABLE_FUNCTION},
        [PQBI_IN_TRIGGERS] = {in_rows | PQBI_EFFECT_SETS, PQBI_WHY_TRIGGER},
        [PQBI_IN_WHEN] = {varies, PQBI_WHY_TRIGGER},
    };

    for (size_t i = 0; i < PQBI_ORIGINS; i++)
        if (footprint->effects[i] & ~rules[i].allowed)
            return rules[i].why;
    if (!writes) {
        recipe->runs_other_queries = (footprint->effect & PQBI_EFFECT_READS) != 0;
        return PQBI_WHY_NONE;
    }

    const pqbi_effect own = footprint->effects[PQBI_IN_TEXT];
    const bool defaults_draw = (footprint->effects[PQBI_IN_DEFAULTS] & PQBI_EFFECT_SEQUENCE) != 0;
    /* Within a row, merging evaluates the values in the order written, and the defaults last. */
    const bool one_nextval =
        count_nextvals(shape->all) == 1 && count_nextvals(shape->values) == 1 && !defaults_draw;
    if ((defaults_draw && pqbi_span_mentions(shape->assignments, "default")) ||
        ((own & PQBI_EFFECT_SEQUENCE) && !one_nextval))
        return PQBI_WHY_SEQUENCE;
    recipe->in_order |= own != PQBI_EFFECT_NONE || footprint->sequences.count > 0;
    return pqbi_judge_triggers(footprint, recipe);
}

/* ---- Values ---- */

static pqbi_merge_reason fill_packing(const pqbi_facts *facts, Oid oid, pqbi_packing *packing)
{
    const pqbi_type *const type = pqbi_find_type(facts, oid);
    const Oid base = pqbi_base_type(facts, oid);

    if (type == NULL)
        return PQBI_WHY_VALUE_TYPE;
    packing->element = (pqbi_element){
        .type = oid,
        .codec =
            pqbi_is_of_kind(facts, base, PQBI_KIND_ENUM) ? PQBI_CODEC_STRING : pqbi_codec_of(base),
        .delimiter = type->delimiter,
        .converted = !facts->session.same_encoding,
        .text_nulls = facts->session.array_nulls,
    };
    packing->array_type = type->array_type;
    /* That leaves out pseudo-types, and any kind that a later server adds. */
    if (type->kind != PQBI_KIND_ARRAY)
        return strchr("bcdemr", type->kind) != NULL && type->array_type != InvalidOid
                   ? PQBI_WHY_NONE
                   : PQBI_WHY_VALUE_TYPE;
    /* There are no arrays of arrays, so these values go as text, and the SQL casts them. */
    packing->element.type = PQBI_OID_TEXT;
    packing->element.codec = PQBI_CODEC_ARRAY;
    packing->array_type = PQBI_OID_TEXT_ARRAY;
    return type->has_cast_from_text ? PQBI_WHY_CAST : PQBI_WHY_NONE;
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
        recipe->packings[i].room = pqbi_room_for_literal(facts, i);
    }
    return why;
}

/* ---- The whole ---- */

/*
 * A prepared statement keeps the tables and functions that it first found, and the cache finds it
 * by its text. So the text must change with the facts, which the guard holds.
 */
static void name_facts(pqbi_buffer *sql, const pqbi_buffer *guard)
{
    if (sql->length > 0)
        pqbi_buffer_format(sql, "\n-- %016" PRIx64,
                           pqbi_form_hash(guard->bytes, guard->length, NULL, 0));
}

static void rewrite(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_writer w = pqbi_writer_to(&recipe->sql, facts, recipe);

    switch (facts->shape->verb) {
    case PQBI_VERB_SELECT:
        recipe->numbered = recipe->returns_positions = true;
        /*
         * The server plans a statement on partitions each time, and so sees them grow. The merged
         * one's plan is kept, and must not be one that suits only small partitions.
         */
        recipe->disables_seqscan = pqbi_target(facts)->is_partitioned;
        pqbi_put_lookup(&w);
        break;
    case PQBI_VERB_INSERT:
        pqbi_rewrite_insert(facts, recipe);
        break;
    case PQBI_VERB_UPDATE:
    case PQBI_VERB_DELETE:
        pqbi_rewrite_change(facts, recipe);
        break;
    }
}

pqbi_merge_reason pqbi_judge(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;
    const bool writes = pqbi_shape_does(facts->shape, PQBI_MODIFIES);
    pqbi_merge_reason why = footprint->why;

    if (why == PQBI_WHY_NONE)
        why = judge_tables(facts);
    if (why == PQBI_WHY_NONE)
        why = judge_functions(footprint, recipe);
    if (why == PQBI_WHY_NONE)
        why = judge_types(facts);
    if (why == PQBI_WHY_NONE && writes)
        why = pqbi_judge_references(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = judge_values(facts, recipe);
    if (why == PQBI_WHY_NONE)
        why = pqbi_judge_parameters(facts);
    if (why == PQBI_WHY_NONE)
        why = pqbi_judge_keys(facts, recipe);
    if (why == PQBI_WHY_NONE && writes && pqbi_tests_clock(facts))
        why = PQBI_WHY_TESTS_CLOCK;
    /* Alone, each would take its snapshot after the locks of those before it. */
    if (why == PQBI_WHY_NONE && footprint->has_locking_read)
        why = PQBI_WHY_LOCKING_READ;
    if (why != PQBI_WHY_NONE)
        return why;

    recipe->why_not_shared = pqbi_judge_sharing(facts, PQBI_AMONG_ITS_LIKE);
    if (footprint->is_on_citus)
        why = pqbi_citus_rewrite(footprint, recipe);
    else
        rewrite(facts, recipe);
    name_facts(&recipe->sql, &recipe->guard_sql);
    name_facts(&recipe->summed_sql, &recipe->guard_sql);
    return recipe->sql.failed || recipe->summed_sql.failed ? PQBI_WHY_NO_MEMORY : why;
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

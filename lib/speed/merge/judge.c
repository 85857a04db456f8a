/* Decides whether a statement gives the same results when it is merged. */
#include "batch/batch.h"
#include "speed/merge/citus/citus.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tables ---- */

/* A written table must be used in no other way, or a statement could miss what came before. */
static void judge_tables(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    for (size_t i = 0; i < facts->table_count; i++) {
        unsigned uses = 0;
        for (size_t j = 0; pqbi_is_written(&facts->tables[i]) && j < facts->table_count; j++)
            if (pqbi_oids_meet(facts->tables[i].members, facts->tables[j].members))
                uses |= facts->tables[j].uses & ~(unsigned)PQBI_USE_INDIRECT;
        pqbi_refuse_if(recipe, (uses & (uses - 1)) != 0,
                       uses & PQBI_USE_BY_TRIGGER ? PQBI_WHY_TRIGGER_TABLE
                                                  : PQBI_WHY_READS_WRITTEN);
    }
    /* libpq cannot make a result that has rows but no columns. */
    pqbi_refuse_if(recipe,
                   !pqbi_shape_does(facts->shape, PQBI_MODIFIES) && facts->result_width == 0,
                   PQBI_WHY_GRAMMAR);
}

/* ---- Triggers ---- */

/* OLD is NULL in an INSERT, and NEW in a DELETE. */
static bool may_skip_row(const pqbi_trigger *trigger)
{
    const unsigned nulls = PQBI_RETURNS_NULL |
                           (trigger->type & PQBI_ON_INSERT ? PQBI_RETURNS_OLD : 0U) |
                           (trigger->type & PQBI_ON_DELETE ? PQBI_RETURNS_NEW : 0U);

    return (trigger->type & PQBI_BEFORE) &&
           (trigger->voucher != InvalidOid || (trigger->body.returns & nulls));
}

/* The statement's own foreign keys are checked at its end, and those of a trigger's at once. */
static bool shares_foreign_key(const pqbi_touch *child, const pqbi_touch *parent)
{
    return (child->by_trigger || parent->by_trigger) && child->oid != parent->oid &&
           child->table != NULL && parent->table != NULL && (child->acts & PQBI_WRITES) &&
           (parent->acts & (PQBI_ADDS_PARENT | PQBI_DROPS_PARENT)) &&
           pqbi_oids_have(child->table->parents, parent->table->root);
}

/*
 * In a merged statement BEFORE triggers fire as each row passes, but AFTER triggers only when all
 * have. So the work falls into two phases, each in statement order. Triggers cannot notice that if
 * they read no table, and if the phases share no table, foreign key or sequence.
 */
static void judge_triggers(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;

    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        const bool is_vouched_for = trigger->voucher != InvalidOid;
        /* It would fire before the merged statement has put the planner's settings back. */
        pqbi_refuse_if(recipe, (trigger->type & (PQBI_BEFORE | PQBI_FOR_EACH_ROW)) == PQBI_BEFORE,
                       PQBI_WHY_STATEMENT_TRIGGER);
        /* It may write any table. */
        pqbi_refuse_if(recipe, is_vouched_for && pqbi_reads_more(facts), PQBI_WHY_READS_WRITTEN);
        recipe->may_skip_rows |= may_skip_row(trigger);
        recipe->is_vouched_for |= is_vouched_for;
        recipe->runs_other_queries = true;
        /* An upsert's trigger may change its key, so that the client cannot tell its repeats. */
        recipe->in_order |= is_vouched_for || trigger->body.write_count > 0 ||
                            footprint->effects[PQBI_IN_TRIGGERS] != PQBI_EFFECT_NONE ||
                            pqbi_shape_does(facts->shape, PQBI_INSERTS);
    }
    for (size_t i = 0; i < footprint->touch_count; i++)
        for (size_t j = 0; j < footprint->touch_count; j++)
            pqbi_refuse_if(recipe,
                           shares_foreign_key(&footprint->touches[i], &footprint->touches[j]),
                           PQBI_WHY_TRIGGER_TABLE);
    pqbi_refuse_if(recipe, pqbi_sequences_meet(&footprint->early, &footprint->late),
                   PQBI_WHY_TRIGGER_TABLE);
    /*
     * If both phases draw, lastval() could give what an earlier statement's AFTER trigger drew. It
     * does not if the last statement is sure to draw, and comes after those triggers.
     */
    recipe->last_goes_alone = footprint->early.count > 0 && footprint->late.count > 0;
    pqbi_refuse_if(recipe, recipe->last_goes_alone && !footprint->always_draws, PQBI_WHY_SEQUENCE);
}

/* ---- Functions ---- */

static size_t count_nextvals(pqbi_span span)
{
    size_t count = 0;
    for (const pqbi_token *at = span.first; at != span.end; at++)
        count += pqbi_token_names(at, "nextval");
    return count;
}

static void judge_functions(const pqbi_footprint *footprint, pqbi_recipe *recipe)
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
        pqbi_refuse_if(recipe, footprint->effects[i] & ~rules[i].allowed, rules[i].why);
    if (!writes) {
        recipe->runs_other_queries = (footprint->effect & PQBI_EFFECT_READS) != 0;
        return;
    }

    const pqbi_effect own = footprint->effects[PQBI_IN_TEXT];
    const bool defaults_draw = (footprint->effects[PQBI_IN_DEFAULTS] & PQBI_EFFECT_SEQUENCE) != 0;
    /* Within a row, merging evaluates the values in the order written, and the defaults last. */
    const bool one_nextval =
        count_nextvals(shape->all) == 1 && count_nextvals(shape->values) == 1 && !defaults_draw;
    pqbi_refuse_if(recipe,
                   (defaults_draw && pqbi_span_mentions(shape->assignments, "default")) ||
                       ((own & PQBI_EFFECT_SEQUENCE) && !one_nextval),
                   PQBI_WHY_SEQUENCE);
    recipe->in_order |= own != PQBI_EFFECT_NONE || footprint->sequences.count > 0;
    judge_triggers(footprint, recipe);
}

/* ---- The text: it has a column where a parameter was, and the parser may tell them apart ---- */

/*
 * The items of an IN list are brought to one type, but for those that hold a column of the same
 * query, which are compared one by one. So r IN ($1, 0.1) would compare a float4 as a float8. Only
 * parameters that took their type from the list have that one type already.
 */
static bool list_may_change_type(const pqbi_facts *facts, pqbi_span rest)
{
    pqbi_span list;

    if (pqbi_is_keyword(rest.first + 1, "select with") || !pqbi_span_take_group(&rest, &list) ||
        !pqbi_span_has_parameter(list) || !pqbi_span_has(list, ","))
        return false;
    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        const size_t parameter = pqbi_bare_parameter(item);
        if (parameter >= facts->width || facts->declared_types[parameter] != InvalidOid ||
            pqbi_parameter_uses(facts, parameter) > 1)
            return true;
    }
    return false;
}

/* A column passes its name on through parentheses, casts, subscripts and the ELSE of a CASE. */
static bool may_be_named_by_parameter(pqbi_span item)
{
    const bool is_case = pqbi_is_keyword(item.first, "case");
    const pqbi_token *const last = item.end - 1;

    if (pqbi_span_has(item, "as") || !pqbi_span_has_parameter(item))
        return false;
    if (is_case)
        return true;
    for (const pqbi_token *at = item.first; at != item.end; at = pqbi_token_step(at))
        if (at->kind == PQBI_TOKEN_OPERATOR)
            return false;
    if (item.first->kind != PQBI_TOKEN_PARAMETER)
        return pqbi_token_is(*item.first, "(") || pqbi_is_keyword(item.first, "cast");
    /* $n label is named, but the second word of $n::double precision is no label. */
    return !(pqbi_span_length(item) == 2 && pqbi_token_is_name(last));
}

/*
 * Nothing sees the names of the outermost select list but ORDER BY, GROUP BY and DISTINCT ON. Those
 * of any other may show in a whole row, or decide what outer names mean. A CAST that stands for a
 * table names both that and its column.
 */
static bool may_rename(const pqbi_shape *shape)
{
    const pqbi_span all = shape->all;
    const bool has_keys = pqbi_span_has(all, "by") || pqbi_is_keyword(all.first + 1, "distinct");

    for (const pqbi_token *at = all.first + !has_keys; at != all.end; at++) {
        if (!pqbi_is_keyword(at, "select"))
            continue;
        pqbi_span items = pqbi_select_list((pqbi_span){at + 1, all.end});
        for (pqbi_span item; pqbi_span_next_item(&items, &item);)
            if (!pqbi_span_is_empty(item) && may_be_named_by_parameter(item))
                return true;
    }
    return shape->has_function_in_from && pqbi_span_mentions(all, "cast");
}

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

static void judge_text(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_span all = facts->shape->all;

    pqbi_refuse_if(recipe, may_expand_composite(facts), PQBI_WHY_COMPOSITE_STAR);
    /*
     * Beside a domain, a parameter of no declared type makes the server look for an operator on the
     * base type alone. Once merged the parameter has that type, and an operator between the domain
     * and its base type would match better.
     */
    for (size_t i = 0; i < facts->operators.mixed.count; i++)
        pqbi_refuse_if(recipe,
                       pqbi_is_of_kind(facts, facts->operators.mixed.oids[i], PQBI_KIND_DOMAIN),
                       PQBI_WHY_OPERATOR);
    /* In a query the run belongs to an outer level, and its columns count as values. */
    for (const pqbi_token *at = all.first;
         pqbi_shape_does(facts->shape, PQBI_MODIFIES) && at != all.end;
         at = pqbi_token_is(*at, "(") && pqbi_is_keyword(at + 1, "select with")
                  ? pqbi_token_step(at)
                  : at + 1)
        if (pqbi_is_keyword(at, "in"))
            pqbi_refuse_if(recipe, list_may_change_type(facts, (pqbi_span){at + 1, all.end}),
                           PQBI_WHY_LIST);
    pqbi_refuse_if(recipe, may_rename(facts->shape), PQBI_WHY_UNLABELLED);
}

/* ---- Values ---- */

static void fill_packing(const pqbi_facts *facts, size_t parameter, pqbi_recipe *recipe)
{
    const pqbi_type *const type = pqbi_find_type(facts, facts->parameter_types[parameter]);
    const Oid base = pqbi_value_type(facts, parameter);
    pqbi_packing *const packing = &recipe->packings[parameter];

    pqbi_refuse_if(recipe, type == NULL, PQBI_WHY_VALUE_TYPE);
    if (type == NULL)
        return;
    *packing = (pqbi_packing){
        .element = {type->oid,
                    pqbi_is_of_kind(facts, base, PQBI_KIND_ENUM) ? PQBI_CODEC_STRING
                                                                 : pqbi_codec_of(base),
                    type->delimiter, .converted = !facts->session.same_encoding,
                    .text_nulls = facts->session.array_nulls},
        .array_type = type->array_type,
        .widens = pqbi_may_widen(facts, parameter),
        .declared_type = facts->declared_types[parameter],
        .room = pqbi_room_for_literal(facts, parameter)};
    /* There are no arrays of arrays, so these values go as text, and the SQL casts them. */
    if (type->kind == PQBI_KIND_ARRAY) {
        packing->element.type = PQBI_OID_TEXT;
        packing->element.codec = PQBI_CODEC_ARRAY;
        packing->array_type = PQBI_OID_TEXT_ARRAY;
        pqbi_refuse_if(recipe, type->has_cast_from_text, PQBI_WHY_CAST);
    }
    /* That leaves out pseudo-types, and any kind that a later server adds. */
    pqbi_refuse_if(recipe,
                   strchr("Abcdemr", type->kind) == NULL || packing->array_type == InvalidOid,
                   PQBI_WHY_VALUE_TYPE);
}

static void judge_values(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    pqbi_span list = shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++)
        pqbi_refuse_if(recipe, pqbi_column_of_item(facts, n) == NULL, PQBI_WHY_UNSURE_NAME);
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER)
            pqbi_refuse_if(recipe, pqbi_parameter_index(at) >= facts->width, PQBI_WHY_VALUE_TYPE);
    recipe->width = facts->width;
    recipe->packings = calloc(facts->width + 1, sizeof *recipe->packings);
    pqbi_refuse_if(recipe, recipe->packings == NULL, PQBI_WHY_NO_MEMORY);
    for (size_t i = 0; recipe->packings != NULL && i < facts->width; i++)
        fill_packing(facts, i, recipe);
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

void pqbi_judge(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;
    const bool writes = pqbi_shape_does(facts->shape, PQBI_MODIFIES);

    recipe->why = footprint->why;
    judge_tables(facts, recipe);
    judge_functions(footprint, recipe);
    judge_text(facts, recipe);
    if (writes)
        pqbi_judge_references(facts, recipe);
    judge_values(facts, recipe);
    if (writes && recipe->why == PQBI_WHY_NONE)
        pqbi_judge_keys(facts, recipe);
    pqbi_refuse_if(recipe, writes && pqbi_tests_clock(facts), PQBI_WHY_TESTS_CLOCK);
    /* Alone, each would take its snapshot after the locks of those before it. */
    pqbi_refuse_if(recipe, footprint->has_locking_read, PQBI_WHY_LOCKING_READ);
    if (recipe->why != PQBI_WHY_NONE)
        return;

    recipe->why_not_shared = pqbi_judge_sharing(footprint, PQBI_AMONG_ITS_LIKE);
    if (footprint->is_on_citus)
        recipe->why = pqbi_citus_rewrite(footprint, recipe);
    else
        rewrite(facts, recipe);
    name_facts(&recipe->sql, &recipe->guard_sql);
    name_facts(&recipe->summed_sql, &recipe->guard_sql);
    pqbi_refuse_if(recipe, recipe->sql.failed || recipe->summed_sql.failed, PQBI_WHY_NO_MEMORY);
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

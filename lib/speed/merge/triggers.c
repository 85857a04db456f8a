/*
 * In a merged statement BEFORE triggers fire as each row passes, but AFTER triggers only when all
 * have. So the work falls into two phases, each in statement order. Triggers cannot notice that if
 * they read no table, and if the phases share no table, foreign key or sequence.
 */
#include "speed/merge/triggers.h"

#include "catalog/dependencies.h"

/* ---- The row ---- */

/* OLD is NULL in an INSERT, and NEW in a DELETE. A row that leaves its partition meets both. */
static bool may_skip_row(const pqbi_facts *facts, const pqbi_trigger *trigger)
{
    const pqbi_verb verb = facts->shape->verb;
    const bool may_move = pqbi_verb_does(verb, PQBI_UPDATES) && pqbi_target(facts)->is_partitioned;
    unsigned nulls = PQBI_RETURNS_NULL;

    if ((pqbi_verb_does(verb, PQBI_INSERTS) || may_move) && (trigger->type & PQBI_ON_INSERT))
        nulls |= PQBI_RETURNS_OLD;
    if ((pqbi_verb_does(verb, PQBI_DELETES) || may_move) && (trigger->type & PQBI_ON_DELETE))
        nulls |= PQBI_RETURNS_NEW;
    return (trigger->type & PQBI_BEFORE) &&
           (trigger->voucher != InvalidOid || (trigger->body.returns & nulls));
}

/* ---- The tables that they write ---- */

/* True if it may remove or alter a value that a foreign key could refer to. */
static bool changes_keys(const pqbi_trigger *trigger, const pqbi_trigger_write *write,
                         const pqbi_table *table)
{
    for (size_t i = 0; !pqbi_span_is_empty(write->assignments) && i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if ((column->is_unique || column->is_partition_key) &&
            (column->is_generated ||
             pqbi_span_assigns(write->assignments, trigger->body.dialect, column->name)))
            return true;
    }
    return pqbi_verb_does(write->verb, PQBI_DELETES);
}

/* True if another table that is written has a foreign key to this one. */
static bool is_parent_of_written(const pqbi_facts *facts, const pqbi_table *table)
{
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const child = &facts->tables[i];
        if (pqbi_is_written(child) && child->oid != table->oid &&
            pqbi_oids_have(child->parents, table->root))
            return true;
    }
    return false;
}

/* True if writing it runs nothing but defaults and checks that read no table. */
static bool is_plain(const pqbi_table *table, uint32_t events)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].default_calls.effect >= PQBI_EFFECT_SETS)
            return false;
    return table->is_ordinary && !table->is_distributed && !table->has_children &&
           !table->has_rules && !table->has_row_security && table->is_known_format &&
           table->checks.effect <= PQBI_EFFECT_VARIES && !(table->trigger_events & events);
}

static bool is_used_otherwise(const pqbi_facts *facts, const pqbi_table *table, unsigned use)
{
    for (size_t i = 0; i < facts->table_count; i++)
        if ((facts->tables[i].uses & ~use) &&
            pqbi_oids_meet(facts->tables[i].members, table->members))
            return true;
    return false;
}

static pqbi_merge_reason judge_write(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                     const pqbi_trigger_write *write)
{
    const pqbi_table *const table = pqbi_written_table(facts, trigger, write);

    if (table == NULL)
        return PQBI_WHY_TRIGGER_PATH;

    const uint32_t events = pqbi_events_of_write(write->verb, write->assignments, table);
    if (!is_plain(table, events) ||
        is_used_otherwise(facts, table,
                          (trigger->type & PQBI_BEFORE) ? PQBI_USE_BEFORE : PQBI_USE_AFTER))
        return PQBI_WHY_TRIGGER_TABLE;
    /* Independent statements commit as a chunk, so a later write could mend an earlier one. */
    if ((table->defers_references || table->defers_uniqueness) &&
        (events != PQBI_ON_INSERT || table->refers_to_itself))
        return PQBI_WHY_TRIGGER_TABLE;
    if ((table->is_referred_to && changes_keys(trigger, write, table)) ||
        (pqbi_verb_does(write->verb, PQBI_INSERTS) && is_parent_of_written(facts, table)) ||
        (pqbi_shape_does(facts->shape, PQBI_INSERTS | PQBI_DELETES) &&
         pqbi_oids_have(table->parents, pqbi_target(facts)->root)))
        return PQBI_WHY_TRIGGER_TABLE;
    return PQBI_WHY_NONE;
}

/* ---- Sequences ---- */

static bool draws(const pqbi_facts *facts, const pqbi_table *table, const pqbi_column *column,
                  unsigned uses)
{
    return (column->default_calls.effect & PQBI_EFFECT_SEQUENCE) &&
           (table->uses & uses &
            ~(pqbi_shape_does(facts->shape, PQBI_INSERTS) ? 0U : PQBI_USE_WRITTEN));
}

/* True if a default of a table with one of these uses may draw from the sequence. */
static bool is_drawn_from(const pqbi_facts *facts, unsigned uses, Oid sequence)
{
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        for (size_t n = 0; n < table->column_count; n++) {
            const Oid own = table->columns[n].default_sequence;
            if (draws(facts, table, &table->columns[n], uses) &&
                (own == sequence || own == PQBI_ANY_SEQUENCE || sequence == PQBI_ANY_SEQUENCE))
                return true;
        }
    }
    return false;
}

/* early and late: the functions of that phase call nextval, on any sequence. */
static bool phases_share_sequence(const pqbi_facts *facts, bool early, bool late)
{
    const unsigned passing = PQBI_USE_WRITTEN | PQBI_USE_BEFORE;

    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        for (size_t n = 0; n < table->column_count; n++)
            if (draws(facts, table, &table->columns[n], PQBI_USE_AFTER) &&
                (early || is_drawn_from(facts, passing, table->columns[n].default_sequence)))
                return true;
    }
    return late && (early || is_drawn_from(facts, passing, PQBI_ANY_SEQUENCE));
}

/*
 * If both phases draw, lastval() could give what an earlier statement's AFTER trigger drew. It does
 * not if the last statement is sure to draw, and comes after those triggers.
 */
static pqbi_merge_reason judge_sequences(const pqbi_facts *facts, bool early, bool late,
                                         pqbi_recipe *recipe)
{
    if (phases_share_sequence(facts, early, late))
        return PQBI_WHY_TRIGGER_TABLE;
    recipe->last_goes_alone =
        (early || is_drawn_from(facts, PQBI_USE_WRITTEN | PQBI_USE_BEFORE, PQBI_ANY_SEQUENCE)) &&
        (late || is_drawn_from(facts, PQBI_USE_AFTER, PQBI_ANY_SEQUENCE));
    return recipe->last_goes_alone && !pqbi_always_draws(facts) ? PQBI_WHY_SEQUENCE : PQBI_WHY_NONE;
}

/* ---- The whole ---- */

static pqbi_merge_reason judge_body(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                    pqbi_effect *effect)
{
    pqbi_span tables[PQBI_MAX_WRITES];
    pqbi_merge_reason why = PQBI_WHY_NONE;

    *effect = pqbi_effect_of_calls(facts, pqbi_calls_of_trigger(trigger, tables));
    if (*effect >= PQBI_EFFECT_READS)
        return PQBI_WHY_TRIGGER;
    for (size_t i = 0; why == PQBI_WHY_NONE && i < trigger->body.write_count; i++)
        why = judge_write(facts, trigger, &trigger->body.writes[i]);
    return why;
}

static pqbi_merge_reason judge_trigger(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                       pqbi_effect *effect)
{
    const pqbi_stored_queries *const queries = &pqbi_target(facts)->queries;

    if (trigger->voucher != InvalidOid) {
        /* It would fire before the merged statement has put the planner's settings back. */
        if ((trigger->type & (PQBI_BEFORE | PQBI_FOR_EACH_ROW)) == PQBI_BEFORE)
            return PQBI_WHY_STATEMENT_TRIGGER;
        /* It may write any table. */
        return pqbi_reads_more(facts) ? PQBI_WHY_READS_WRITTEN : PQBI_WHY_NONE;
    }
    /* That its function is harmless says nothing of the order in which it may fire. */
    if (!pqbi_is_judged_by_body(trigger))
        return PQBI_WHY_TRIGGER;
    if (trigger->has_condition &&
        (!queries->is_known_format || queries->condition_calls.effect > PQBI_EFFECT_VARIES))
        return PQBI_WHY_TRIGGER;
    if (trigger->has_condition && queries->reads_traces)
        return PQBI_WHY_SYSTEM_COLUMN;
    return judge_body(facts, trigger, effect);
}

pqbi_merge_reason pqbi_judge_triggers(const pqbi_facts *facts, pqbi_effect drawn,
                                      pqbi_recipe *recipe)
{
    pqbi_effect late = PQBI_EFFECT_NONE;

    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        pqbi_effect effect = PQBI_EFFECT_NONE;
        if (!trigger->fires)
            continue;

        const pqbi_merge_reason why = judge_trigger(facts, trigger, &effect);
        if (why != PQBI_WHY_NONE)
            return why;
        *((trigger->type & PQBI_BEFORE) ? &drawn : &late) |= effect;
        recipe->may_skip_rows |= may_skip_row(facts, trigger);
        recipe->is_vouched_for |= trigger->voucher != InvalidOid;
        recipe->runs_other_queries = true;
        /* An upsert's trigger may change its key, so that the client cannot tell its repeats. */
        recipe->in_order |= !pqbi_is_judged_by_body(trigger) ||
                            trigger->kind == PQBI_TRIGGER_WRITES || effect != PQBI_EFFECT_NONE ||
                            pqbi_shape_does(facts->shape, PQBI_INSERTS);
    }
    return judge_sequences(facts, drawn & PQBI_EFFECT_SEQUENCE, late & PQBI_EFFECT_SEQUENCE,
                           recipe);
}

/*
 * In a merged statement BEFORE triggers fire as each row passes, but AFTER triggers only when all
 * have. So the work falls into two phases, each in statement order. Triggers cannot notice that if
 * they read no table, and if the phases share no table, foreign key or sequence.
 */
#include "speed/merge/recipe.h"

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

/* The statement's own foreign keys are checked at its end, and those of a trigger's write at once.
 */
static bool shares_foreign_key(const pqbi_touch *child, const pqbi_touch *parent)
{
    return (child->by_trigger || parent->by_trigger) && child->oid != parent->oid &&
           child->table != NULL && parent->table != NULL && (child->acts & PQBI_WRITES) &&
           (parent->acts & (PQBI_ADDS_PARENT | PQBI_DROPS_PARENT)) &&
           pqbi_oids_have(child->table->parents, parent->table->root);
}

pqbi_merge_reason pqbi_judge_triggers(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;

    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        const bool is_vouched_for = trigger->voucher != InvalidOid;
        if (!trigger->fires)
            continue;
        /* It would fire before the merged statement has put the planner's settings back. */
        if ((trigger->type & (PQBI_BEFORE | PQBI_FOR_EACH_ROW)) == PQBI_BEFORE)
            return PQBI_WHY_STATEMENT_TRIGGER;
        /* It may write any table. */
        if (is_vouched_for && pqbi_reads_more(facts))
            return PQBI_WHY_READS_WRITTEN;
        recipe->may_skip_rows |= may_skip_row(facts, trigger);
        recipe->is_vouched_for |= is_vouched_for;
        recipe->runs_other_queries = true;
        /* An upsert's trigger may change its key, so that the client cannot tell its repeats. */
        recipe->in_order |= is_vouched_for || trigger->kind == PQBI_TRIGGER_WRITES ||
                            footprint->effects[PQBI_IN_TRIGGERS] != PQBI_EFFECT_NONE ||
                            pqbi_shape_does(facts->shape, PQBI_INSERTS);
    }
    for (size_t i = 0; i < footprint->touch_count; i++)
        for (size_t j = 0; j < footprint->touch_count; j++)
            if (shares_foreign_key(&footprint->touches[i], &footprint->touches[j]))
                return PQBI_WHY_TRIGGER_TABLE;
    if (pqbi_sequences_meet(&footprint->early, &footprint->late))
        return PQBI_WHY_TRIGGER_TABLE;
    /*
     * If both phases draw, lastval() could give what an earlier statement's AFTER trigger drew. It
     * does not if the last statement is sure to draw, and comes after those triggers.
     */
    recipe->last_goes_alone = footprint->early.count > 0 && footprint->late.count > 0;
    return recipe->last_goes_alone && !footprint->always_draws ? PQBI_WHY_SEQUENCE : PQBI_WHY_NONE;
}

/*
 * A statement that cannot merge may still change places, and one that merges may not. So nothing
 * here relies on what merge/judge.c has refused. A function here that returns false has found
 * something whose reach it cannot tell.
 */
#include "catalog/footprint.h"

#include "catalog/dependencies.h"
#include "catalog/keys.h"

static bool has_any_name(pqbi_span span, pqbi_dialect dialect, const char *const *names)
{
    while (*names != NULL && !pqbi_span_has_name(span, dialect, *names))
        names++;
    return *names != NULL;
}

/* ---- Functions ---- */

static void add_sequence(pqbi_footprint *footprint, Oid sequence)
{
    if (sequence == PQBI_NO_SEQUENCE)
        return;
    if (footprint->sequence_count < PQBI_MOST_SEQUENCES)
        footprint->sequences[footprint->sequence_count++] = sequence;
    else
        footprint->sequences[0] = PQBI_ANY_SEQUENCE;
}

/* sequence is what the functions draw from, if they vary. */
static bool add_effect(pqbi_footprint *footprint, pqbi_effect effect, Oid sequence)
{
    if (effect & (PQBI_EFFECT_VARIES | PQBI_EFFECT_SEQUENCE))
        add_sequence(footprint, sequence);
    footprint->effect |= effect;
    return effect < PQBI_EFFECT_UNKNOWN;
}

static bool add_calls(pqbi_footprint *footprint, pqbi_calls calls)
{
    return add_effect(footprint, calls.effect, PQBI_ANY_SEQUENCE);
}

/* For the text of the statement, or of a trigger. */
static bool add_text(pqbi_footprint *footprint, const pqbi_facts *facts, pqbi_call_finder finder)
{
    /* These tell when a row was written, where it went, and who has locked it. */
    static const char *const traces[] = {"cmin", "cmax", "ctid", "xmax", NULL};
    /* All that vary, but for random UUIDs. */
    static const char *const ordered[] = {"nextval", "random",           "clock_timestamp",
                                          "uuidv7",  "uuid_generate_v1", NULL};

    return !has_any_name(finder.rest, finder.dialect, traces) &&
           add_effect(footprint, pqbi_effect_of_calls(facts, finder),
                      has_any_name(finder.rest, finder.dialect, ordered) ? PQBI_ANY_SEQUENCE
                                                                         : PQBI_NO_SEQUENCE);
}

static bool add_types(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->type_count; i++) {
        const pqbi_type *const type = &facts->types[i];
        if (!type->is_known_format || !add_calls(footprint, type->checks) ||
            !add_calls(footprint, type->casts))
            return false;
    }
    return true;
}

/* ---- Locks ---- */

static bool is_compared(const pqbi_facts *facts, const pqbi_column *column)
{
    for (size_t n = 0; n < facts->shape->equality_count; n++)
        if (pqbi_shape_names(facts->shape, facts->shape->equalities[n].column.end - 1,
                             column->name))
            return true;
    return false;
}

/* True if the statement names a row of its target by a whole unique key. */
static bool names_one_row(const pqbi_facts *facts)
{
    const pqbi_table *const table = pqbi_target(facts);
    uint64_t compared = 0;
    uint64_t incomplete = 0;

    for (size_t i = 0; i < table->column_count; i++)
        *(is_compared(facts, &table->columns[i]) ? &compared : &incomplete) |=
            table->columns[i].unique_indexes;
    return (compared & ~incomplete) != 0;
}

/* ---- Writes ---- */

static bool add_touch(pqbi_footprint *footprint, pqbi_touch touch)
{
    if (footprint->touch_count == PQBI_MOST_TOUCHES)
        return false;
    footprint->touches[footprint->touch_count++] = touch;
    return true;
}

/* Tables are told apart by their oids, so none may share its rows with another. */
static bool stands_alone(const pqbi_table *table)
{
    return table->is_ordinary && !table->is_partition && !table->has_children &&
           !table->is_distributed;
}

/* One of the statement's own, or of a trigger's. */
typedef struct write {
    const pqbi_table *table;
    pqbi_verb verb;
    pqbi_span assignments;
    const pqbi_trigger *trigger; /* NULL for the statement's own */
    bool meets_conflicts;        /* it has ON CONFLICT */
} write;

static bool updates(const pqbi_facts *facts, const write *made, const pqbi_column *column)
{
    if (pqbi_span_is_empty(made->assignments))
        return false;
    if (made->trigger == NULL)
        return column->is_generated || pqbi_is_updated(facts, column);
    return column->is_generated ||
           pqbi_span_assigns(made->assignments, made->trigger->body.dialect, column->name);
}

static bool may_take_default(const pqbi_facts *facts, const write *made, const pqbi_column *column)
{
    const pqbi_shape *const shape = facts->shape;

    if (pqbi_verb_does(made->verb, PQBI_INSERTS) &&
        (made->trigger != NULL || pqbi_span_mentions(shape->overriding, "user") ||
         pqbi_takes_default(facts, column)))
        return true;
    return pqbi_span_mentions(made->assignments, "default") && updates(facts, made, column);
}

static unsigned acts_of_update(const pqbi_table *table, const pqbi_column *column)
{
    /* One partition may have foreign keys of its own, which act on a row that leaves it. */
    const bool refers =
        table->is_partitioned || pqbi_oids_have(table->referring_columns, column->number);
    const bool is_unique = column->is_unique || column->is_partition_key;

    return (is_unique ? PQBI_TAKES_UNIQUE | PQBI_FREES_UNIQUE : 0U) |
           (refers ? PQBI_ADDS_CHILD | PQBI_DROPS_CHILD : 0U) |
           (pqbi_is_referred_to(table, column) ? PQBI_ADDS_PARENT | PQBI_DROPS_PARENT : 0U);
}

static bool add_write(pqbi_footprint *footprint, const pqbi_facts *facts, const write *made)
{
    const pqbi_table *const table = made->table;
    bool known = stands_alone(table) && table->is_known_format && !table->has_rules;
    unsigned acts = PQBI_WRITES;

    for (size_t i = 0; pqbi_verb_does(made->verb, PQBI_STORES) && i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        const unsigned if_updated = acts_of_update(table, column);
        if ((if_updated & ~acts) && updates(facts, made, column))
            acts |= if_updated;
        if (column->default_calls.effect != PQBI_EFFECT_NONE &&
            may_take_default(facts, made, column))
            known &= add_effect(footprint, column->default_calls.effect, column->default_sequence);
    }
    /* A foreign key may pass a changed key on. */
    known &= !(acts & PQBI_DROPS_PARENT);

    /* A search locks the rows that it finds, but not the place of those that others add. */
    if (pqbi_verb_does(made->verb, PQBI_SEARCHES) &&
        (made->trigger != NULL || !names_one_row(facts)))
        acts |= PQBI_READS_UNLOCKED;
    if (pqbi_verb_does(made->verb, PQBI_SEARCHES) || made->meets_conflicts)
        acts |= PQBI_LOCKS_ROWS;
    if (pqbi_verb_does(made->verb, PQBI_INSERTS))
        acts |= PQBI_TAKES_UNIQUE | PQBI_ADDS_PARENT | PQBI_ADDS_CHILD;
    if (pqbi_verb_does(made->verb, PQBI_DELETES))
        acts |= PQBI_FREES_UNIQUE | PQBI_DROPS_PARENT | PQBI_DROPS_CHILD;
    if (pqbi_verb_does(made->verb, PQBI_STORES))
        known &= add_calls(footprint, table->checks);
    return known && add_touch(footprint, (pqbi_touch){table->oid, table, acts});
}

static bool add_cascade(pqbi_footprint *footprint, const pqbi_cascade *cascade)
{
    const unsigned acts = PQBI_WRITES | PQBI_DROPS_PARENT | PQBI_DROPS_CHILD;

    for (size_t i = 0; i < cascade->tables.count; i++)
        if (!add_touch(footprint, (pqbi_touch){cascade->tables.oids[i], NULL, acts}))
            return false;
    return cascade->is_orderless && add_calls(footprint, cascade->checks);
}

/* ---- Triggers ---- */

/* True if the write may set off more, which the facts do not follow. */
static bool sets_off_more(const write *made)
{
    const pqbi_table *const table = made->table;
    const uint32_t events = pqbi_events_of_write(made->verb, made->assignments, table);

    return (table->trigger_events & events) || table->has_row_security ||
           (pqbi_verb_does(made->verb, PQBI_DELETES) && table->cascades_deletes);
}

/* That a trigger may merge says nothing of other statements. */
static bool add_body(pqbi_footprint *footprint, const pqbi_facts *facts,
                     const pqbi_trigger *trigger)
{
    pqbi_span tables[PQBI_MAX_WRITES];

    if (!pqbi_is_judged_by_body(trigger) || !(trigger->type & PQBI_FOR_EACH_ROW) ||
        (trigger->kind != PQBI_TRIGGER_ASSIGNS && trigger->kind != PQBI_TRIGGER_WRITES))
        return false;
    for (size_t i = 0; i < trigger->body.write_count; i++) {
        const pqbi_trigger_write *const found = &trigger->body.writes[i];
        const write made = {pqbi_written_table(facts, trigger, found), found->verb,
                            found->assignments, trigger, !pqbi_span_is_empty(found->assignments)};
        if (made.table == NULL || sets_off_more(&made) || !add_write(footprint, facts, &made))
            return false;
    }
    return add_text(footprint, facts, pqbi_calls_of_trigger(trigger, tables));
}

/* Deferred triggers fire in turn, and no statement_timeout ends them. */
static bool add_trigger(pqbi_footprint *footprint, const pqbi_facts *facts,
                        const pqbi_trigger *trigger)
{
    const pqbi_stored_queries *const queries = &pqbi_target(facts)->queries;

    if (trigger->is_deferred ||
        (trigger->has_condition && (!queries->is_known_format || queries->reads_traces ||
                                    !add_calls(footprint, queries->condition_calls))))
        return false;

    const pqbi_effect before = footprint->effect;
    const bool is_read = add_body(footprint, facts, trigger);
    if (trigger->is_harmless && (!is_read || (footprint->effect & PQBI_EFFECT_READS)))
        footprint->effect = before | PQBI_EFFECT_VOUCHED;
    return is_read || trigger->is_harmless;
}

/* ---- The whole ---- */

static bool add_own_write(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    const write made = {pqbi_target(facts), facts->shape->verb, facts->shape->assignments, NULL,
                        facts->shape->conflict != PQBI_CONFLICT_FAILS};

    if (!add_write(footprint, facts, &made))
        return false;
    footprint->always_draws = pqbi_always_draws(facts);
    for (size_t i = 0; i < facts->trigger_count; i++)
        if (facts->triggers[i].fires && !add_trigger(footprint, facts, &facts->triggers[i]))
            return false;
    return !pqbi_verb_does(made.verb, PQBI_DELETES) || !made.table->cascades_deletes ||
           add_cascade(footprint, &facts->cascade);
}

/* The tables of a view or a policy are among the facts' own. A name with no table is a WITH's. */
static bool add_reads(pqbi_footprint *footprint, const pqbi_table *table, unsigned acts)
{
    if (table->oid == InvalidOid || !(table->uses & (PQBI_USE_READ | PQBI_USE_WRITTEN)))
        return true;
    if ((table->is_view || pqbi_applies_policies(table)) &&
        (!table->queries.is_known_format || table->queries.reads_traces ||
         !add_calls(footprint, table->queries.calls)))
        return false;
    return table->is_view || !(table->uses & PQBI_USE_READ) ||
           (stands_alone(table) && add_touch(footprint, (pqbi_touch){table->oid, table, acts}));
}

static bool add_all(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    footprint->has_locking_read = pqbi_has_locking_read(facts);

    const bool locks_all_it_reads =
        footprint->has_locking_read && !pqbi_reads_more(facts) && names_one_row(facts);
    if (pqbi_shape_does(shape, PQBI_MODIFIES) && !add_own_write(footprint, facts))
        return false;
    for (size_t i = 0; i < facts->table_count; i++)
        if (!add_reads(footprint, &facts->tables[i], locks_all_it_reads ? 0 : PQBI_READS_UNLOCKED))
            return false;
    return add_text(footprint, facts, pqbi_calls_in(shape, shape->all)) &&
           add_types(footprint, facts);
}

/* Each session has its own, and its rows would stay there. */
static bool uses_temporary(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++)
        if (facts->tables[i].uses != 0 && facts->tables[i].is_temporary)
            return true;
    return false;
}

const pqbi_footprint *pqbi_footprint_of(pqbi_facts *facts)
{
    if (facts->footprint != NULL)
        return facts->footprint;

    pqbi_footprint footprint = {.facts = facts};
    const bool is_followed = add_all(&footprint, facts);
    footprint.is_known = is_followed && footprint.effect < PQBI_EFFECT_READS;
    footprint.is_harmless = is_followed && !uses_temporary(facts);
    footprint.may_share_transaction = is_followed && !(footprint.effect & PQBI_EFFECT_READS) &&
                                      pqbi_judge_sharing(facts, PQBI_AMONG_OTHERS) == PQBI_WHY_NONE;
    if (footprint.is_known && !pqbi_span_is_empty(facts->shape->target) &&
        footprint.touches[0].table == pqbi_target(facts))
        pqbi_find_keys(&footprint, facts);
    facts->footprint = pqbi_arena_copy(&facts->memory, &footprint, sizeof footprint);
    return facts->footprint;
}

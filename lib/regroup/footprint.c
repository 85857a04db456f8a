/*
 * A statement that cannot merge may still change places, and one that merges may not. So nothing
 * here relies on what merge/judge.c has refused.
 */
#include "regroup/footprint.h"

#include "regroup/keys.h"

static bool has_number(pqbi_oids numbers, uint32_t number)
{
    for (size_t i = 0; i < numbers.count; i++)
        if (numbers.oids[i] == number)
            return true;
    return false;
}

static bool has_name(const pqbi_shape *shape, pqbi_span span, const char *const *names)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        for (const char *const *name = names; *name != NULL; name++)
            if (pqbi_shape_names(shape, at, *name))
                return true;
    return false;
}

/* ---- Functions ---- */

static void add_source(pqbi_footprint *footprint, Oid source)
{
    if (source == PQBI_SOURCE_NONE)
        return;
    if (footprint->source_count < PQBI_MOST_SOURCES)
        footprint->sources[footprint->source_count++] = source;
    else
        footprint->sources[0] = PQBI_SOURCE_UNKNOWN;
}

/* False if the functions might read or write a table. */
static bool add_calls(pqbi_footprint *footprint, pqbi_calls calls, Oid source)
{
    if (calls.effect == PQBI_EFFECT_NONE)
        return true;
    add_source(footprint, source);
    return calls.effect == PQBI_EFFECT_VARIES || calls.effect == PQBI_EFFECT_SEQUENCE;
}

static bool takes_default(const pqbi_facts *facts, const pqbi_column *column)
{
    static const char *const user[] = {"user", NULL};
    static const char *const keyword[] = {"default", NULL};
    const pqbi_shape *const shape = facts->shape;

    if (shape->verb == PQBI_VERB_INSERT && (has_name(shape, shape->overriding, user) ||
                                            pqbi_span_is_empty(pqbi_column_value(facts, column))))
        return true;
    return has_name(shape, shape->assignments, keyword) && pqbi_shape_assigns(shape, column->name);
}

static bool add_functions(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    static const char *const ordered[] = {"nextval", "random",           "clock_timestamp",
                                          "uuidv7",  "uuid_generate_v1", NULL};
    const pqbi_shape *const shape = facts->shape;
    const pqbi_table *const table = pqbi_target(facts);
    const bool stores = shape->verb == PQBI_VERB_INSERT || shape->verb == PQBI_VERB_UPDATE;

    bool known = add_calls(
        footprint,
        (pqbi_calls){.effect = pqbi_effect_of_calls(facts, pqbi_calls_in(shape, shape->all))},
        has_name(shape, shape->all, ordered) ? PQBI_SOURCE_UNKNOWN : PQBI_SOURCE_NONE);
    for (size_t i = 0; i < facts->type_count; i++)
        known &= facts->types[i].is_known_format &&
                 add_calls(footprint, facts->types[i].checks, PQBI_SOURCE_UNKNOWN) &&
                 add_calls(footprint, facts->types[i].casts, PQBI_SOURCE_UNKNOWN);
    if (!stores)
        return known;
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (column->default_calls.effect != PQBI_EFFECT_NONE && takes_default(facts, column))
            known &= add_calls(footprint, column->default_calls, column->default_source);
    }
    return known && add_calls(footprint, table->checks, PQBI_SOURCE_UNKNOWN);
}

/* ---- Tables ---- */

/* Tables are told apart by their oids, so none may share its rows with another. */
static bool stands_alone(const pqbi_table *table)
{
    return table->is_ordinary && !table->is_partition && !table->has_children &&
           !table->is_distributed && !table->has_row_security;
}

static unsigned acts_of_change(const pqbi_table *table, const pqbi_column *column)
{
    /* One partition may have foreign keys of its own. */
    const bool refers =
        table->is_partitioned || has_number(table->referring_columns, column->number);
    const bool is_referred_to = table->is_partitioned
                                    ? table->is_referred_to && column->is_unique
                                    : has_number(table->referred_columns, column->number);

    return (column->is_unique ? PQBI_TAKES_UNIQUE | PQBI_FREES_UNIQUE : 0U) |
           (refers ? PQBI_ADDS_CHILD | PQBI_DROPS_CHILD : 0U) |
           (is_referred_to ? PQBI_ADDS_PARENT | PQBI_DROPS_PARENT : 0U);
}

static unsigned acts_of_assignments(const pqbi_facts *facts)
{
    const pqbi_table *const table = pqbi_target(facts);
    unsigned acts = 0;

    for (size_t i = 0; !pqbi_span_is_empty(facts->shape->assignments) && i < table->column_count;
         i++) {
        const pqbi_column *const column = &table->columns[i];
        const unsigned if_changed = acts_of_change(table, column);
        if ((if_changed & ~acts) &&
            (column->is_generated || pqbi_shape_assigns(facts->shape, column->name)))
            acts |= if_changed;
    }
    return acts;
}

static bool fires_trigger(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;
    const pqbi_table *const table = pqbi_target(facts);
    uint32_t events = 0;

    if (shape->verb != PQBI_VERB_UPDATE)
        events = shape->verb == PQBI_VERB_INSERT ? PQBI_ON_INSERT : PQBI_ON_DELETE;
    /* A row that moves to another partition is deleted and inserted. */
    if (!pqbi_span_is_empty(shape->assignments))
        events |= PQBI_ON_UPDATE | (table->is_partitioned ? PQBI_ON_INSERT | PQBI_ON_DELETE : 0);
    return (table->trigger_events & events) != 0;
}

/* False if the write may reach further than its table. */
static bool add_write(pqbi_touch *touch, const pqbi_facts *facts)
{
    const pqbi_verb verb = facts->shape->verb;
    const pqbi_table *const table = touch->table;
    const unsigned assigned = acts_of_assignments(facts);

    touch->acts = PQBI_WRITES | assigned;
    if (verb == PQBI_VERB_INSERT)
        touch->acts |= PQBI_TAKES_UNIQUE | PQBI_ADDS_PARENT | PQBI_ADDS_CHILD;
    if (verb == PQBI_VERB_DELETE)
        touch->acts |= PQBI_FREES_UNIQUE | PQBI_DROPS_PARENT | PQBI_DROPS_CHILD;

    const bool may_cascade =
        (assigned & PQBI_DROPS_PARENT) || (verb == PQBI_VERB_DELETE && table->cascades_deletes);
    return table->is_known_format && !table->has_rules && !may_cascade && !fires_trigger(facts);
}

static bool add_tables(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    if (pqbi_reads_more(facts))
        return false;
    for (size_t i = 0; i < facts->shape->table_count; i++) {
        if (i == PQBI_MOST_TOUCHES || !stands_alone(&facts->tables[i]))
            return false;
        footprint->touches[footprint->touch_count++] = (pqbi_touch){.table = &facts->tables[i]};
    }
    return facts->shape->verb == PQBI_VERB_SELECT || add_write(&footprint->touches[0], facts);
}

/* ---- The whole ---- */

const pqbi_footprint *pqbi_footprint_of(pqbi_facts *facts)
{
    /* These tell when a row was written, where it went, and who has locked it. */
    static const char *const traces[] = {"cmin", "cmax", "ctid", "xmax", NULL};

    if (facts->footprint != NULL)
        return facts->footprint;

    pqbi_footprint footprint = {0};
    footprint.is_known = !has_name(facts->shape, facts->shape->all, traces) &&
                         add_tables(&footprint, facts) && add_functions(&footprint, facts);
    if (footprint.is_known)
        pqbi_find_keys(&footprint, facts);
    facts->footprint = pqbi_arena_copy(&facts->memory, &footprint, sizeof footprint);
    return facts->footprint;
}

/* The one walk over all that a statement reaches. Merging, regrouping and the pool go by it. */
#include "catalog/footprint.h"

#include <string.h>

typedef struct walk {
    pqbi_footprint found;
    const pqbi_facts *facts;
    const pqbi_trigger *trigger; /* whose body is being followed, or NULL */
    bool uses_temporary;
} walk;

static void refuse_if(walk *w, bool holds, pqbi_merge_reason why)
{
    if (holds && w->found.why == PQBI_WHY_NONE)
        w->found.why = why;
}

/* ---- Functions ---- */

bool pqbi_sequences_meet(const pqbi_sequences *some, const pqbi_sequences *others)
{
    for (size_t i = 0; i < some->count; i++)
        for (size_t j = 0; j < others->count; j++)
            if (some->oids[i] == others->oids[j] || some->oids[i] == PQBI_ANY_SEQUENCE ||
                others->oids[j] == PQBI_ANY_SEQUENCE)
                return true;
    return false;
}

static void add_sequence(pqbi_sequences *all, Oid sequence)
{
    if (all->count < PQBI_MOST_SEQUENCES)
        all->oids[all->count++] = sequence;
    else
        all->oids[0] = PQBI_ANY_SEQUENCE;
}

/* sequence is what the functions draw from, if their order shows. */
static void add_effect(walk *w, pqbi_origin origin, pqbi_effect effect, Oid sequence)
{
    const bool is_late = w->trigger != NULL && !(w->trigger->type & PQBI_BEFORE);

    /* sharing.c follows where the time of a default goes. */
    w->found.tests_transaction |= origin != PQBI_IN_DEFAULTS && (effect & PQBI_SEES_TRANSACTION);
    effect &= ~(pqbi_effect)(PQBI_SEES_TRANSACTION | PQBI_SEES_CLOCK);
    if (effect & (PQBI_EFFECT_VARIES | PQBI_EFFECT_SEQUENCE))
        add_sequence(&w->found.sequences, sequence);
    if (effect & PQBI_EFFECT_SEQUENCE)
        add_sequence(is_late ? &w->found.late : &w->found.early, sequence);
    w->found.effects[origin] |= effect;
    w->found.effect |= effect;
}

static pqbi_effect effect_of_name(const pqbi_facts *facts, const char *name)
{
    for (size_t i = 0; i < facts->function_count; i++)
        if (strcmp(facts->functions[i].name, name) == 0)
            return facts->functions[i].calls.effect;
    return PQBI_EFFECT_UNKNOWN;
}

/* A chunk runs under some settings of the library's. The name of a custom setting has a dot. */
static bool may_read_server_setting(const pqbi_call *call, const pqbi_token *after_name)
{
    if (strcmp(call->name, "current_setting") != 0)
        return false;
    return call->is_field || after_name[1].kind != PQBI_TOKEN_STRING ||
           after_name[2].kind == PQBI_TOKEN_OPERATOR ||
           memchr(after_name[1].text, '.', after_name[1].length) == NULL;
}

/* For a part of the statement's text, or a trigger's. */
static void add_text(walk *w, pqbi_origin origin, pqbi_span text)
{
    /* These tell when a row was written, where it went, and who has locked it. */
    w->found.is_partial |= pqbi_names_any(text, "cmin cmax ctid xmax");
    const bool has_operators = w->facts->database.operators.count > 0;
    for (pqbi_call call = {0}; pqbi_next_call(&text, has_operators, &call);)
        add_effect(w, origin,
                   may_read_server_setting(&call, text.first) ? PQBI_EFFECT_UNKNOWN
                                                              : effect_of_name(w->facts, call.name),
                   PQBI_ANY_SEQUENCE);
}

static void add_own_text(walk *w)
{
    const pqbi_shape *const shape = w->facts->shape;
    pqbi_span rest = shape->all;
    const pqbi_token *start = rest.first;

    for (pqbi_span subquery;
         pqbi_shape_does(shape, PQBI_MODIFIES) && pqbi_next_subquery(&rest, &subquery);
         start = subquery.end) {
        add_text(w, PQBI_IN_TEXT, (pqbi_span){start, subquery.first});
        add_text(w, PQBI_IN_QUERIES, subquery);
    }
    add_text(w, PQBI_IN_TEXT, (pqbi_span){start, rest.end});
}

static void add_stored_queries(walk *w, pqbi_origin origin, const pqbi_stored_queries *queries)
{
    const pqbi_calls calls = origin == PQBI_IN_WHEN ? queries->condition_calls : queries->calls;

    refuse_if(w, !queries->is_known_format, PQBI_WHY_UNKNOWN_FORMAT);
    refuse_if(w, queries->reads_traces && pqbi_shape_does(w->facts->shape, PQBI_MODIFIES),
              PQBI_WHY_SYSTEM_COLUMN);
    w->found.is_partial |= queries->reads_traces;
    add_effect(w, origin, calls.effect, PQBI_ANY_SEQUENCE);
}

/* ---- Tables ---- */

/* table is NULL for one that a cascade reaches. */
static void add_touch(walk *w, Oid oid, const pqbi_table *table, unsigned acts)
{
    const bool is_full = w->found.touch_count == PQBI_MOST_TOUCHES;

    if (!is_full)
        w->found.touches[w->found.touch_count++] =
            (pqbi_touch){oid, table, acts, w->trigger != NULL};
    w->found.is_partial |= is_full;
    refuse_if(w, is_full && w->trigger != NULL, PQBI_WHY_MANY_TABLES);
    if (table == NULL)
        return;
    refuse_if(w, !table->is_ordinary, PQBI_WHY_NOT_A_TABLE);
    w->found.is_on_citus |= table->distribution.count > 0;
    /* Touches are told apart by their oids, and these share their rows with other tables. */
    refuse_if(w, table->has_children, PQBI_WHY_INHERITANCE);
    w->found.is_partial |= table->is_partition;
}

/* The tables of a view or a policy are among the facts' own. */
static void add_read(walk *w, size_t n, unsigned acts)
{
    const pqbi_table *const table = &w->facts->tables[n];

    /* Each session has its own, and its rows would stay there. */
    w->uses_temporary |= table->is_temporary;
    if (!(table->uses & (PQBI_USE_READ | PQBI_USE_WRITTEN)))
        return;
    /*
     * A name with no table is a WITH's. The guard makes sure, with the name in a string. A table or
     * a view that has no columns has no oid here either, but the session or a view has found it.
     */
    if (table->oid == InvalidOid) {
        const pqbi_oids own = w->facts->session.tables;
        refuse_if(w, !w->facts->shape->has_queries || n >= own.count || own.oids[n] != InvalidOid,
                  PQBI_WHY_NOT_A_TABLE);
        refuse_if(w, strpbrk(table->name, "'\\") != NULL, PQBI_WHY_UNSURE_NAME);
        return;
    }
    if (table->is_view || pqbi_applies_policies(table))
        add_stored_queries(w, table->is_view ? PQBI_IN_QUERIES : PQBI_IN_POLICIES, &table->queries);
    if (!table->is_view && (table->uses & PQBI_USE_READ))
        add_touch(w, table->oid, table, acts);
}

/* ---- Writes ---- */

static bool updates(const walk *w, pqbi_span assignments, const pqbi_column *column)
{
    if (pqbi_span_is_empty(assignments))
        return false;
    if (w->trigger == NULL)
        return column->is_generated || column->is_updated;
    return column->is_generated || pqbi_span_assigns(assignments, column->name);
}

static bool may_take_default(const walk *w, pqbi_verb verb, pqbi_span assignments,
                             const pqbi_column *column)
{
    if (pqbi_verb_does(verb, PQBI_INSERTS) &&
        (w->trigger != NULL || pqbi_span_mentions(w->facts->shape->overriding, "user") ||
         column->takes_default))
        return true;
    return pqbi_span_mentions(assignments, "default") && updates(w, assignments, column);
}

static unsigned acts_of_update(const pqbi_column *column)
{
    return (column->is_unique || column->is_partition_key ? PQBI_TAKES_UNIQUE | PQBI_FREES_UNIQUE
                                                          : 0U) |
           (column->refers ? PQBI_ADDS_CHILD | PQBI_DROPS_CHILD : 0U) |
           (column->is_referred_to ? PQBI_ADDS_PARENT | PQBI_DROPS_PARENT : 0U);
}

/* For the statement's own write, or a trigger's. Returns its acts. */
static unsigned add_write(walk *w, const pqbi_table *table, pqbi_verb verb, pqbi_span assignments,
                          pqbi_conflict conflict)
{
    unsigned acts = PQBI_WRITES;

    for (size_t i = 0; pqbi_verb_does(verb, PQBI_STORES) && i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (updates(w, assignments, column))
            acts |= acts_of_update(column);
        if (column->default_calls.effect != PQBI_EFFECT_NONE &&
            may_take_default(w, verb, assignments, column))
            add_effect(w, PQBI_IN_DEFAULTS, column->default_calls.effect, column->default_sequence);
    }
    /* A foreign key may pass a changed key on. */
    w->found.is_partial |= (acts & PQBI_DROPS_PARENT) != 0;

    /* A search locks the rows that it finds, but not the place of those that others add. */
    if (pqbi_verb_does(verb, PQBI_SEARCHES) &&
        (w->trigger != NULL || !pqbi_hold_unique_key(w->facts, PQBI_MATCHED)))
        acts |= PQBI_READS_UNLOCKED;
    if (pqbi_verb_does(verb, PQBI_SEARCHES) || conflict != PQBI_CONFLICT_FAILS)
        acts |= PQBI_LOCKS_ROWS;
    if (pqbi_verb_does(verb, PQBI_INSERTS))
        acts |= PQBI_TAKES_UNIQUE | PQBI_ADDS_PARENT | PQBI_ADDS_CHILD;
    if (pqbi_verb_does(verb, PQBI_DELETES))
        acts |= PQBI_FREES_UNIQUE | PQBI_DROPS_PARENT | PQBI_DROPS_CHILD;
    if (pqbi_verb_does(verb, PQBI_STORES))
        add_effect(w, PQBI_IN_CHECKS, table->checks.effect, PQBI_ANY_SEQUENCE);
    add_touch(w, table->oid, table, acts);
    refuse_if(w, table->has_rules, PQBI_WHY_RULE);
    refuse_if(w, !table->is_known_format, PQBI_WHY_UNKNOWN_FORMAT);
    return acts;
}

/* ---- Triggers ---- */

/* The facts do not follow what a trigger's write sets off in its turn. */
static void add_triggers_write(walk *w, const pqbi_trigger_write *text, size_t place)
{
    refuse_if(w, place == SIZE_MAX, PQBI_WHY_TRIGGER_PATH);
    if (place == SIZE_MAX)
        return;

    const pqbi_table *const table = &w->facts->tables[place];
    const uint32_t events = pqbi_events_of(table, text->verb, text->assignments);
    const unsigned acts = add_write(w, table, text->verb, text->assignments, text->conflict);
    refuse_if(w,
              (table->trigger_events & events) || table->has_row_security ||
                  (table->referred_columns.count > 0 && (acts & PQBI_DROPS_PARENT)),
              PQBI_WHY_TRIGGER_TABLE);
}

static void add_body(walk *w, const pqbi_trigger *trigger)
{
    w->trigger = trigger;
    for (size_t i = 0; i < trigger->body.write_count; i++)
        add_triggers_write(w, &trigger->body.writes[i], trigger->written[i]);
    add_text(w, PQBI_IN_TRIGGERS, trigger->body.all);
    w->trigger = NULL;
}

static void add_trigger(walk *w, const pqbi_trigger *trigger)
{
    /* Deferred triggers fire in turn, and no statement_timeout ends them. */
    w->found.is_partial |= trigger->is_deferred;
    if (trigger->has_condition && (trigger->voucher == InvalidOid || trigger->is_harmless))
        add_stored_queries(w, PQBI_IN_WHEN, &pqbi_target(w->facts)->queries);
    /* That a trigger may merge says nothing of other statements. */
    if (trigger->voucher != InvalidOid) {
        w->found.is_partial |= !trigger->is_harmless;
        w->found.effect |= PQBI_EFFECT_VOUCHED;
        return;
    }

    pqbi_footprint before = w->found;
    if (pqbi_is_judged_by_body(trigger))
        add_body(w, trigger);
    /* One that a user has called harmless is believed, where it cannot be followed. */
    if (trigger->is_harmless &&
        (!pqbi_is_judged_by_body(trigger) || w->found.effect >= PQBI_EFFECT_READS ||
         w->found.why != before.why || w->found.is_partial != before.is_partial)) {
        before.tests_transaction = w->found.tests_transaction;
        w->found = before;
        add_effect(w, PQBI_IN_TRIGGERS, PQBI_EFFECT_VOUCHED, PQBI_ANY_SEQUENCE);
    }
}

/* ---- The whole ---- */

static void add_own_write(walk *w)
{
    const pqbi_facts *const facts = w->facts;
    const pqbi_cascade *const cascade = &facts->cascade;
    const pqbi_table *const table = pqbi_target(facts);
    const bool is_one_row =
        pqbi_shape_does(facts->shape, PQBI_INSERTS) && pqbi_span_is_empty(facts->shape->query);

    (void)add_write(w, table, facts->shape->verb, facts->shape->assignments,
                    facts->shape->conflict);
    /* The defaults of one row of VALUES are evaluated whatever then becomes of it. */
    for (size_t i = 0; is_one_row && i < table->column_count; i++)
        w->found.always_draws |= table->columns[i].takes_default &&
                                 table->columns[i].default_sequence != PQBI_ANY_SEQUENCE;
    for (size_t i = 0; i < facts->trigger_count; i++)
        add_trigger(w, &facts->triggers[i]);
    if (!pqbi_shape_does(facts->shape, PQBI_DELETES) || !table->cascades_deletes)
        return;
    refuse_if(w, !cascade->is_orderless, PQBI_WHY_CASCADE);
    for (size_t i = 0; i < cascade->tables.count; i++)
        add_touch(w, cascade->tables.oids[i], NULL,
                  PQBI_WRITES | PQBI_DROPS_PARENT | PQBI_DROPS_CHILD);
}

static bool has_locking_read(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++)
        if (facts->tables[i].queries.has_locking_read)
            return true;
    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++)
        if (pqbi_token_is(*at, "for") && pqbi_is_keyword(at + 1, "update no share key"))
            return true;
    return false;
}

static void add_all(walk *w)
{
    const pqbi_facts *const facts = w->facts;

    w->found.has_locking_read = has_locking_read(facts);

    const bool locks_all_it_reads = w->found.has_locking_read && !pqbi_reads_more(facts) &&
                                    pqbi_hold_unique_key(facts, PQBI_MATCHED);
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        add_own_write(w);
    for (size_t i = 0; i < facts->table_count; i++)
        add_read(w, i, locks_all_it_reads ? 0 : PQBI_READS_UNLOCKED);
    add_own_text(w);
    for (size_t i = 0; i < facts->type_count; i++) {
        refuse_if(w, !facts->types[i].is_known_format, PQBI_WHY_UNKNOWN_FORMAT);
        add_effect(w, PQBI_IN_CHECKS, facts->types[i].checks.effect, PQBI_ANY_SEQUENCE);
        add_effect(w, PQBI_IN_CHECKS, facts->types[i].casts.effect, PQBI_ANY_SEQUENCE);
    }
}

const pqbi_footprint *pqbi_footprint_of(pqbi_facts *facts)
{
    if (facts->footprint != NULL)
        return facts->footprint;

    walk w = {{.facts = facts, .why = PQBI_WHY_NONE}, facts, NULL, false};
    pqbi_footprint *const found = &w.found;
    add_all(&w);

    const bool is_followed =
        found->why == PQBI_WHY_NONE && !found->is_partial && found->effect < PQBI_EFFECT_UNKNOWN;
    found->is_known = is_followed && found->effect < PQBI_EFFECT_READS;
    found->is_harmless = is_followed && !w.uses_temporary;
    found->may_share_transaction =
        is_followed && pqbi_judge_sharing(found, PQBI_AMONG_OTHERS) == PQBI_WHY_NONE;
    if (found->is_known && !pqbi_span_is_empty(facts->shape->target) &&
        found->touches[0].table == pqbi_target(facts))
        pqbi_find_keys(found, facts);
    /* A new order rests on a lock_timeout, which would not reach the workers. */
    found->is_known &= !found->is_on_citus;
    facts->footprint = pqbi_arena_copy(&facts->memory, found, sizeof *found);
    return facts->footprint;
}

#include "catalog/dependencies.h"

#include <stdio.h>
#include <string.h>

/* A dot, and three names in quotes in which every character is a quote. */
enum { SPELLING_SIZE = 3 * (2 * PQBI_NAME_SIZE + 2) };

typedef struct walk {
    pqbi_facts *facts;
    pqbi_dependencies *dependencies;
    bool marked; /* a table has gained a use */
    pqbi_merge_reason why;
} walk;

void pqbi_dependencies_free(pqbi_dependencies *dependencies)
{
    pqbi_buffer_free(&dependencies->tables.bytes);
    pqbi_buffer_free(&dependencies->calls.bytes);
    pqbi_buffer_free(&dependencies->fields.bytes);
    pqbi_buffer_free(&dependencies->words.bytes);
    pqbi_buffer_free(&dependencies->types.bytes);
    *dependencies = (pqbi_dependencies){0};
}

/* The name's place in the list; count if it is not there. */
static size_t find_name(const pqbi_names *names, const char *name)
{
    size_t n = 0;

    for (const char *at = names->bytes.bytes; n < names->count && strcmp(at, name) != 0; n++)
        at += strlen(at) + 1;
    return n;
}

static void add_name(pqbi_names *names, const char *name)
{
    if (find_name(names, name) < names->count)
        return;
    pqbi_buffer_append(&names->bytes, name, strlen(name) + 1);
    names->count += !names->bytes.failed;
}

/* ---- Tables ---- */

static bool spell(pqbi_span name, const char *prefix, char spelling[SPELLING_SIZE])
{
    size_t length = (size_t)snprintf(spelling, SPELLING_SIZE, "%s", prefix);

    for (const pqbi_token *at = name.first; at != name.end; at++) {
        if (at->length >= SPELLING_SIZE - length)
            return false;
        memcpy(spelling + length, at->text, at->length);
        length += at->length;
    }
    spelling[length] = '\0';
    return true;
}

static bool spell_written(const pqbi_trigger *trigger, pqbi_span name, char spelling[SPELLING_SIZE])
{
    if (pqbi_span_length(name) == 1)
        return !trigger->has_own_path && spell(name, "", spelling);
    return pqbi_span_length(name) == sizeof "s.t" - 1 && spell(name, ".", spelling);
}

const pqbi_table *pqbi_written_table(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                     const pqbi_trigger_write *write)
{
    char spelling[SPELLING_SIZE];
    const size_t place = spell_written(trigger, write->table, spelling)
                             ? find_name(&facts->dependencies.tables, spelling)
                             : SIZE_MAX;

    return place < facts->table_count && facts->tables[place].oid != InvalidOid
               ? &facts->tables[place]
               : NULL;
}

static void use_table(walk *w, const char *spelling, unsigned use, bool with_columns)
{
    const size_t place = find_name(&w->dependencies->tables, spelling);

    if (place >= PQBI_MAX_TABLES) {
        w->why = PQBI_WHY_MANY_TABLES;
        return;
    }
    add_name(&w->dependencies->tables, spelling);
    /* The simple questions find a table only by a name as SQL has it. */
    w->dependencies->complex |= (uint32_t)(strchr(".0123456789", spelling[0]) != NULL) << place;
    w->dependencies->with_columns |= (uint32_t)with_columns << place;
    if (place < w->facts->table_count) {
        w->marked |= (use & ~w->facts->tables[place].uses) != 0;
        w->facts->tables[place].uses |= use;
    }
}

static void follow_stored_queries(walk *w)
{
    do {
        w->marked = false;
        for (size_t i = 0; i < w->facts->table_count; i++) {
            const pqbi_table *const table = &w->facts->tables[i];
            /* A write to a view is refused, whatever that reads. */
            if (table->is_view ? !(table->uses & PQBI_USE_READ)
                               : !(table->uses & ~(unsigned)PQBI_USE_BY_TRIGGER) ||
                                     !pqbi_applies_policies(table))
                continue;
            w->dependencies->with_queries |= UINT32_C(1) << i;
            for (size_t n = 0; n < table->reads.count && w->why == PQBI_WHY_NONE; n++) {
                char spelling[SPELLING_SIZE];
                (void)snprintf(spelling, sizeof spelling, "%u", table->reads.oids[n]);
                use_table(w, spelling, PQBI_USE_READ | PQBI_USE_INDIRECT, false);
            }
        }
    } while (w->marked);
}

/* ---- Texts ---- */

/* A name before a dot is that of a schema or a table. */
static void follow_words(pqbi_names *words, pqbi_span text)
{
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *at = text.first; at != text.end; at++)
        if (!pqbi_token_is(at[1], ".") && !at->is_table && pqbi_token_name(*at, name))
            add_name(words, name);
}

static void follow_calls(walk *w, pqbi_span text)
{
    for (pqbi_call call = {0}; pqbi_next_call(&text, &call);)
        if (!call.is_sign || pqbi_has_own_operators(w->facts))
            add_name(call.is_field ? &w->dependencies->fields : &w->dependencies->calls, call.name);
}

static void follow_statement(walk *w)
{
    const pqbi_shape *const shape = w->facts->shape;

    for (size_t i = 0; i < shape->table_count; i++) {
        const bool is_target = i == 0 && !pqbi_span_is_empty(shape->target);
        char spelling[SPELLING_SIZE];
        if (!spell(shape->tables[i], "", spelling))
            w->why = PQBI_WHY_UNSURE_NAME;
        else
            use_table(w, spelling,
                      is_target && pqbi_shape_does(shape, PQBI_MODIFIES) ? PQBI_USE_WRITTEN
                                                                         : PQBI_USE_READ,
                      is_target);
    }
    if (w->dependencies->own_tables == 0)
        w->dependencies->own_tables = w->dependencies->tables.count;
    /* Only the full questions tell which columns a constraint has. */
    w->dependencies->complex |= !pqbi_span_is_empty(shape->arbiter_constraint);
    follow_words(&w->dependencies->words, shape->all);
    if (w->facts->session.names_type)
        follow_words(&w->dependencies->types, shape->all);
    follow_calls(w, shape->all);
}

/* ---- Triggers ---- */

static uint32_t events_of(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    switch (shape->verb) {
    case PQBI_VERB_SELECT:
        break;
    case PQBI_VERB_INSERT:
        return PQBI_ON_INSERT | (shape->conflict == PQBI_CONFLICT_UPDATES ? PQBI_ON_UPDATE : 0);
    case PQBI_VERB_UPDATE:
        /* A row that moves to another partition is deleted and inserted. */
        return PQBI_ON_UPDATE |
               (pqbi_target(facts)->is_partitioned ? PQBI_ON_INSERT | PQBI_ON_DELETE : 0);
    case PQBI_VERB_DELETE:
        return PQBI_ON_DELETE;
    }
    return 0;
}

/* A generated column counts as updated with those that it is derived from. */
static bool updates_any(const pqbi_facts *facts, pqbi_oids numbers)
{
    for (size_t i = 0; i < numbers.count; i++) {
        const pqbi_column *const column = pqbi_column_numbered(facts, numbers.oids[i]);
        if (column == NULL || column->is_generated ||
            pqbi_span_assigns(facts->shape->assignments, column->name))
            return true;
    }
    return numbers.count == 0;
}

static void follow_body(walk *w, const pqbi_trigger *trigger)
{
    follow_words(&w->dependencies->types, trigger->body.all);
    follow_calls(w, trigger->body.all);
    w->dependencies->with_queries |= trigger->has_condition;
    for (size_t i = 0; i < trigger->body.write_count; i++) {
        char spelling[SPELLING_SIZE];
        if (spell_written(trigger, trigger->body.writes[i].table, spelling))
            use_table(w, spelling, (trigger->type & PQBI_BEFORE) ? PQBI_USE_BEFORE : PQBI_USE_AFTER,
                      true);
    }
}

static void follow_triggers(walk *w)
{
    const uint32_t events = events_of(w->facts);

    for (size_t i = 0; i < w->facts->trigger_count; i++) {
        pqbi_trigger *const trigger = &w->facts->triggers[i];
        const uint32_t passed_by = updates_any(w->facts, trigger->columns) ? 0 : PQBI_ON_UPDATE;

        trigger->fires = trigger->is_enabled && (trigger->type & events & ~passed_by) != 0;
        w->dependencies->with_queries |=
            trigger->fires && trigger->is_harmless && trigger->has_condition;
        if (!pqbi_is_judged_by_body(trigger))
            continue;
        /* No further answer could help. */
        if (trigger->kind == PQBI_TRIGGER_UNKNOWN)
            w->why = PQBI_WHY_TRIGGER;
        else if (!(trigger->type & PQBI_FOR_EACH_ROW))
            w->why = PQBI_WHY_STATEMENT_TRIGGER;
        else
            follow_body(w, trigger);
    }
}

/* ---- The whole ---- */

/* Every member only grows, and so this does with any of them. */
static uint64_t total(const pqbi_dependencies *all)
{
    return (uint64_t)all->tables.count + all->calls.count + all->fields.count + all->types.count +
           all->with_columns + all->with_queries + all->with_triggers + all->with_cascade +
           all->with_parameters;
}

static bool lacks_parameter_type(const pqbi_facts *facts)
{
    for (size_t i = 0; facts->tables != NULL && i < facts->width; i++)
        if (facts->parameter_types[i] != InvalidOid &&
            pqbi_find_type(facts, facts->parameter_types[i]) == NULL)
            return true;
    return false;
}

pqbi_merge_reason pqbi_follow_answers(pqbi_facts *facts, bool *grew)
{
    pqbi_dependencies *const dependencies = &facts->dependencies;
    const uint64_t before = total(dependencies);
    walk w = {.facts = facts, .dependencies = dependencies, .why = PQBI_WHY_NONE};

    follow_statement(&w);
    if (facts->table_count > 0) {
        follow_triggers(&w);
        follow_stored_queries(&w);
        dependencies->with_triggers |=
            pqbi_shape_does(facts->shape, PQBI_MODIFIES) && pqbi_target(facts)->trigger_events != 0;
        dependencies->with_cascade |=
            pqbi_shape_does(facts->shape, PQBI_DELETES) && pqbi_target(facts)->cascades_deletes;
    }
    dependencies->with_parameters |= lacks_parameter_type(facts);
    *grew = total(dependencies) != before;
    return dependencies->tables.bytes.failed || dependencies->calls.bytes.failed ||
                   dependencies->fields.bytes.failed || dependencies->words.bytes.failed ||
                   dependencies->types.bytes.failed
               ? PQBI_WHY_NO_MEMORY
               : w.why;
}

void pqbi_follow_statement(pqbi_facts *facts)
{
    follow_statement(&(walk){.facts = facts, .dependencies = &facts->dependencies});
}

pqbi_merge_reason pqbi_follow_text(pqbi_facts *facts)
{
    bool grew = false;

    pqbi_facts_forget(facts);
    return pqbi_follow_answers(facts, &grew);
}

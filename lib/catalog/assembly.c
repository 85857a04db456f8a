/*
 * Builds a statement's facts from the answers at hand, and finds the questions that remain. It
 * follows all that the statement reaches: from a view to its tables, and from a trigger to what it
 * calls. Each series of answers lets it get further.
 *
 * The guard proves a table's versions, and so all that was read of the table after them. So a
 * further question is never joined to versions that were recalled from the store: another
 * connection read those, perhaps after this one took its snapshot. What is known of a statement's
 * tables and types is either all recalled, or all asked.
 */
#include "catalog/inquiry.h"

#include <stdio.h>
#include <string.h>

typedef struct walk {
    pqbi_inquiry *inquiry;
    pqbi_facts *facts;
    pqbi_intake intake;
    pqbi_table tables[PQBI_MAX_TABLES];
    /* Lists of names. */
    pqbi_buffer table_names;
    pqbi_buffer calls;  /* of functions, and the signs of users' operators */
    pqbi_buffer fields; /* see pqbi_call */
    pqbi_buffer types;  /* that may be those of users' types */

    bool marked; /* a table has gained a use */
    bool lacks_answer;
    bool recalls; /* and asks: of the answers that must not be mixed */
    bool asks;
} walk;

/* ---- Questions ---- */

#define SEPARATOR "\001"

static void add_name(walk *w, pqbi_buffer *list, const char *name)
{
    const size_t length = strlen(name);

    pqbi_fail_if(&w->intake, strstr(name, SEPARATOR) != NULL, PQBI_WHY_UNSURE_NAME);
    for (size_t at = 0; at < list->length; at += strcspn(list->bytes + at, SEPARATOR) + 1)
        if (strcspn(list->bytes + at, SEPARATOR) == length &&
            memcmp(list->bytes + at, name, length) == 0)
            return;
    pqbi_buffer_format(list, "%s%s", list->length > 0 ? SEPARATOR : "", name);
    pqbi_fail_if(&w->intake, list->failed, PQBI_WHY_NO_MEMORY);
}

static const char *text_of(const pqbi_buffer *list)
{
    return list->length > 0 ? list->bytes : "";
}

/* The values of a question. */
#define VALUES(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Functions bring their own versions. What rests on the database's lists of operators and casts is
 * no older than they are, unless it comes from an old snapshot.
 */
static bool may_be_mixed(const walk *w, pqbi_topic topic)
{
    const pqbi_session_facts *const session = &w->facts->session;

    return topic <= PQBI_ASK_SESSION ||
           (topic <= PQBI_ASK_OPERATORS && (session->context == NULL || session->fresh_snapshots));
}

/* The answer; or NULL, which leaves the question to be asked. */
static const PGresult *find(walk *w, pqbi_topic topic, const char *const *values)
{
    pqbi_inquiry *const inquiry = w->inquiry;
    pqbi_buffer question = {0};

    if (w->intake.why != PQBI_WHY_NONE)
        return NULL;
    pqbi_buffer_append(&question, &(char){(char)topic}, 1);
    for (; *values != NULL; values++)
        pqbi_buffer_append(&question, *values, strlen(*values) + 1);

    pqbi_answer *const answer = pqbi_answer_to(&inquiry->answers, &question);
    pqbi_buffer_free(&question);
    pqbi_fail_if(&w->intake, answer == NULL, PQBI_WHY_NO_MEMORY);
    if (answer == NULL)
        return NULL;
    answer->may_be_kept = topic >= PQBI_ASK_DATABASE;
    if (answer->result == NULL && inquiry->generation != 0)
        pqbi_store_recall(inquiry->store, inquiry->generation, answer);
    if (!may_be_mixed(w, topic))
        *(answer->is_recalled ? &w->recalls : &w->asks) = true;
    w->lacks_answer |= answer->result == NULL;
    return answer->result;
}

/* Returns a struct for each row. count may be NULL; it gets 0 if the answer has yet to come. */
static void *take(walk *w, pqbi_topic topic, const char *const *values, void *into, size_t *count)
{
    const PGresult *const answer = find(w, topic, values);
    void *const rows = answer != NULL ? pqbi_read_answer(&w->intake, topic, answer, into) : NULL;

    if (count != NULL)
        *count = rows != NULL && w->intake.why == PQBI_WHY_NONE ? (size_t)PQntuples(answer) : 0;
    return rows;
}

/* ---- One table ---- */

static void take_columns(walk *w, pqbi_table *table)
{
    size_t count = 0;

    table->columns = take(w, PQBI_ASK_COLUMNS, VALUES(table->name), table, &count);
    for (size_t i = 0; i < count; i++) {
        /* A dropped column has no type. */
        if (table->columns[i].type == InvalidOid)
            continue;
        table->is_complex |= pqbi_find_common_type(table->columns[i].type) == NULL;
        table->columns[i].is_deterministic = true;
        table->columns[table->column_count++] = table->columns[i];
    }
}

static void take_indexes(walk *w, pqbi_table *table)
{
    size_t count = 0;
    const pqbi_index *const indexes = take(w, PQBI_ASK_INDEXES, VALUES(table->name), table, &count);
    uint64_t bit = 1;

    for (size_t n = 0; n < count; n++) {
        for (size_t i = 0; indexes[n].owner == table->oid && i < table->column_count; i++) {
            pqbi_column *const column = &table->columns[i];
            column->starts_index |= indexes[n].first_column == column->number &&
                                    indexes[n].collation == column->collation;
            if (pqbi_oids_have(indexes[n].unique_key, column->number))
                column->unique_indexes |= bit;
        }
        bit <<= indexes[n].owner == table->oid && indexes[n].unique_key.count > 0;
    }
    table->has_odd_uniqueness |= bit == 0;
}

static bool lists(const pqbi_table *table, pqbi_oids numbers, const pqbi_column *column)
{
    return table->renumbers ? numbers.count > 0 : pqbi_oids_cover(numbers, column->number);
}

static void take_table(walk *w, pqbi_table *table)
{
    take_columns(w, table);
    take_indexes(w, table);
    (void)take(w, PQBI_ASK_KEYS, VALUES(table->name), table, NULL);
    (void)take(w, PQBI_ASK_CHECKS, VALUES(table->name), table, NULL);
    if (w->facts->database.has_citus)
        (void)take(w, PQBI_ASK_DISTRIBUTION, VALUES(table->name), table, NULL);
    if (table->is_complex) {
        (void)take(w, PQBI_ASK_COMPLEX, VALUES(table->name), table, NULL);
        /* By then the name may have stood for another table. */
        table->is_ordinary &= pqbi_oids_have(table->members, table->oid);
    } else if (table->oid != InvalidOid) {
        Oid *const itself = pqbi_allocate_fact(&w->intake, sizeof *itself);
        if (itself == NULL)
            return;
        *itself = table->root = table->oid;
        table->members = (pqbi_oids){itself, 1};
        table->is_ordinary = table->is_known_format = true;
    }
    for (size_t i = 0; i < table->column_count; i++) {
        pqbi_column *const column = &table->columns[i];
        column->is_partition_key = lists(table, table->partition_columns, column);
        /* One partition may have foreign keys of its own, which act on a row that leaves it. */
        column->refers = lists(table, table->referring_columns, column) ||
                         (column->is_partition_key && table->referring_columns.count > 0);
        column->is_referred_to = lists(table, table->referred_columns, column) ||
                                 (column->is_partition_key && table->referred_columns.count > 0);
        column->is_unique = lists(table, table->unique_columns, column) ||
                            lists(table, table->unique_operands, column);
        column->is_constrained = column->is_unique || lists(table, table->operands, column) ||
                                 lists(table, table->constrained_columns, column) || column->refers;
        column->is_tested = column->is_constrained || lists(table, table->checked_columns, column);
    }
}

/* If these are other columns than before, the table has changed, and the guard will fail. */
static void take_complex_columns(walk *w, pqbi_table *table)
{
    const pqbi_shape *const shape = w->facts->shape;
    char constraint[PQBI_NAME_SIZE] = "";

    if (table == w->tables && !pqbi_span_is_empty(shape->arbiter_constraint))
        (void)pqbi_token_name(*shape->arbiter_constraint.first, constraint);

    size_t count = 0;
    const pqbi_column *const more =
        take(w, PQBI_ASK_COMPLEX_COLUMNS, VALUES(table->name, constraint), NULL, &count);
    for (size_t i = 0; i < count && i < table->column_count; i++) {
        pqbi_column *const column = &table->columns[i];
        column->default_calls = more[i].default_calls;
        column->domain_version = more[i].domain_version;
        column->is_generated = more[i].is_generated;
        column->is_deterministic = more[i].is_deterministic;
        column->is_in_arbiter = more[i].is_in_arbiter;
        column->keeps_value &= more[i].keeps_value;
    }
}

/* Returns the table's place in the facts, or SIZE_MAX if it has none or does not exist. */
static size_t use_table(walk *w, const char *name, unsigned use, bool with_columns)
{
    size_t n = 0;

    while (name != NULL && n < w->facts->table_count && strcmp(w->tables[n].name, name) != 0)
        n++;
    pqbi_fail_if(&w->intake, n == PQBI_MAX_TABLES, PQBI_WHY_MANY_TABLES);
    if (name == NULL || w->intake.why != PQBI_WHY_NONE)
        return SIZE_MAX;

    pqbi_table *const table = &w->tables[n];
    if (n == w->facts->table_count) {
        /* Only complex.sql tells a constraint's columns. For a view's tables it saves a series. */
        *table = (pqbi_table){
            .name = name,
            .is_complex = strchr(".0123456789", name[0]) != NULL ||
                          (n == 0 && !pqbi_span_is_empty(w->facts->shape->arbiter_constraint))};
        w->facts->table_count++;
        add_name(w, &w->table_names, name);
        take_table(w, table);
    }
    if (with_columns && table->is_complex)
        take_complex_columns(w, table);
    w->marked |= (use & ~table->uses) != 0;
    table->uses |= use;
    return table->oid != InvalidOid ? n : SIZE_MAX;
}

/* ---- Texts ---- */

/* The name of a pqbi_table; NULL if memory ran out. */
static const char *spell(walk *w, const char *prefix, pqbi_span name)
{
    pqbi_buffer text = {0};

    pqbi_buffer_text(&text, prefix);
    for (const pqbi_token *at = name.first; at != name.end; at++)
        pqbi_buffer_append(&text, at->text, at->length);
    pqbi_fail_if(&w->intake, text.failed, PQBI_WHY_NO_MEMORY);

    const char *const spelling = pqbi_copy_fact(&w->intake, text_of(&text));
    pqbi_buffer_free(&text);
    return spelling;
}

/* A name before a dot is that of a schema or a table. */
static void follow_words(walk *w, pqbi_span text)
{
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *at = text.first; at != text.end; at++)
        if (!pqbi_token_is(at[1], ".") && !at->is_table && pqbi_token_name(*at, name))
            add_name(w, &w->types, name);
}

static void follow_calls(walk *w, pqbi_span text)
{
    const bool has_operators = w->facts->database.operators.count > 0;
    for (pqbi_call call = {0}; pqbi_next_call(&text, has_operators, &call);)
        add_name(w, call.is_field ? &w->fields : &w->calls, call.name);
}

static void take_description(walk *w)
{
    const PGresult *const answer = find(w, PQBI_ASK_DESCRIPTION, VALUES(NULL));
    const size_t width = (size_t)PQnfields(answer);
    const char **const names = pqbi_allocate_fact(&w->intake, width * sizeof *names);

    for (size_t i = 0; names != NULL && i < width; i++)
        names[i] = pqbi_copy_fact(&w->intake, PQfname(answer, (int)i));
    w->facts->result_names = names;
    w->facts->result_width = width;
}

static void follow_statement(walk *w)
{
    pqbi_facts *const facts = w->facts;
    const pqbi_shape *const shape = facts->shape;
    const char *names[PQBI_MAX_TABLES] = {0};

    take_description(w);
    for (size_t i = 0; i < shape->table_count; i++)
        if ((names[i] = spell(w, "", shape->tables[i])) != NULL)
            add_name(w, &w->table_names, names[i]);
    follow_words(w, shape->all);
    (void)take(w, PQBI_ASK_SESSION, VALUES(text_of(&w->table_names), text_of(&w->types)),
               &facts->session, NULL);
    if (!facts->session.names_type)
        pqbi_buffer_reset(&w->types);
    (void)take(w, PQBI_ASK_DATABASE, VALUES(NULL), &facts->database, NULL);

    for (size_t i = 0; i < shape->table_count; i++) {
        const bool is_target = i == 0 && !pqbi_span_is_empty(shape->target);
        const bool is_written = is_target && pqbi_shape_does(shape, PQBI_MODIFIES);
        (void)use_table(w, names[i], is_written ? PQBI_USE_WRITTEN : PQBI_USE_READ, is_target);
    }
    follow_calls(w, shape->all);
}

/* ---- Triggers, views and policies ---- */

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

static void follow_body(walk *w, pqbi_trigger *trigger)
{
    const unsigned use = (trigger->type & PQBI_BEFORE) ? PQBI_USE_BEFORE : PQBI_USE_AFTER;

    /* No further answer could help. */
    pqbi_fail_if(&w->intake, !trigger->body.is_read, PQBI_WHY_TRIGGER);
    pqbi_fail_if(&w->intake, !(trigger->type & PQBI_FOR_EACH_ROW), PQBI_WHY_STATEMENT_TRIGGER);
    if (w->intake.why != PQBI_WHY_NONE)
        return;
    follow_words(w, trigger->body.all);
    follow_calls(w, trigger->body.all);
    for (size_t i = 0; i < trigger->body.write_count; i++) {
        const pqbi_span name = trigger->body.writes[i].table;
        const bool has_schema = pqbi_span_length(name) == sizeof "s.t" - 1;
        const bool is_sure = has_schema || (pqbi_span_length(name) == 1 && !trigger->has_own_path);
        trigger->written[i] =
            use_table(w, is_sure ? spell(w, has_schema ? "." : "", name) : NULL, use, true);
    }
}

static void follow_triggers(walk *w, pqbi_table *target)
{
    pqbi_facts *const facts = w->facts;
    const uint32_t events = pqbi_events_of(target, facts->shape->verb, facts->shape->assignments);
    size_t count = 0;

    facts->triggers = take(w, PQBI_ASK_TRIGGERS, VALUES(target->name), NULL, &count);
    for (size_t i = 0; i < count; i++) {
        pqbi_trigger *const trigger = &facts->triggers[facts->trigger_count];
        *trigger = facts->triggers[i];
        trigger->type &=
            PQBI_FOR_EACH_ROW | PQBI_BEFORE |
            (updates_any(facts, trigger->columns) ? events : events & ~(uint32_t)PQBI_ON_UPDATE);
        if (!trigger->is_enabled || !(trigger->type & events))
            continue;
        facts->trigger_count++;
        const bool had_memory =
            pqbi_trigger_parse(&trigger->body, trigger->text, facts->shape->dialect);
        pqbi_fail_if(&w->intake, !had_memory, PQBI_WHY_NO_MEMORY);
        if (trigger->has_condition && (trigger->voucher == InvalidOid || trigger->is_harmless))
            (void)take(w, PQBI_ASK_QUERIES, VALUES(target->name), &target->queries, NULL);
        if (pqbi_is_judged_by_body(trigger))
            follow_body(w, trigger);
    }
}

static void follow_stored_queries(walk *w, pqbi_table *table)
{
    /* A write to a view is refused, whatever that reads. */
    if (table->is_view
            ? !(table->uses & PQBI_USE_READ)
            : !(table->uses & ~(unsigned)PQBI_USE_BY_TRIGGER) || !pqbi_applies_policies(table))
        return;
    (void)take(w, PQBI_ASK_QUERIES, VALUES(table->name), &table->queries, NULL);
    for (size_t n = 0; n < table->reads.count; n++) {
        char oid[sizeof "4294967295"];
        (void)snprintf(oid, sizeof oid, "%u", table->reads.oids[n]);
        (void)use_table(w, pqbi_copy_fact(&w->intake, oid), PQBI_USE_READ | PQBI_USE_INDIRECT,
                        false);
    }
}

/* ---- The whole ---- */

static void take_types(walk *w, const char *parameters)
{
    w->facts->types =
        take(w, PQBI_ASK_TYPES, VALUES(text_of(&w->table_names), text_of(&w->types), parameters),
             NULL, &w->facts->type_count);
}

static void follow_types(walk *w)
{
    const pqbi_facts *const facts = w->facts;
    bool has_others = w->types.length > 0 || facts->database.casts.count > 0;
    pqbi_buffer missing = {0};

    /* With simple tables, and nothing that users have made, the common types are all there are. */
    for (size_t i = 0; i < facts->table_count; i++)
        has_others |= w->tables[i].is_complex;
    if (has_others)
        take_types(w, "");
    for (size_t i = 0; !w->lacks_answer && i < facts->width; i++)
        if (pqbi_find_type(facts, facts->parameter_types[i]) == NULL)
            pqbi_buffer_format(&missing, SEPARATOR "%u", facts->parameter_types[i]);
    pqbi_fail_if(&w->intake, missing.failed, PQBI_WHY_NO_MEMORY);
    if (missing.length > 0)
        take_types(w, missing.bytes + 1);
    pqbi_buffer_free(&missing);
}

static void follow_all(walk *w)
{
    pqbi_facts *const facts = w->facts;
    pqbi_table *const target = w->tables;

    follow_statement(w);
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES) && target->trigger_events != 0)
        follow_triggers(w, target);
    if (pqbi_shape_does(facts->shape, PQBI_DELETES) && target->cascades_deletes)
        (void)take(w, PQBI_ASK_CASCADE, VALUES(target->name), &facts->cascade, NULL);
    while (w->marked) {
        w->marked = false;
        for (size_t i = 0; i < facts->table_count; i++)
            follow_stored_queries(w, &w->tables[i]);
    }
    if (w->calls.length + w->fields.length > 0)
        facts->functions = take(w, PQBI_ASK_FUNCTIONS,
                                VALUES(text_of(&w->calls), text_of(&w->fields),
                                       w->fields.length > 0 ? text_of(&w->table_names) : ""),
                                NULL, &facts->function_count);
    if (w->calls.length > 0 && facts->database.operators.count > 0)
        (void)take(w, PQBI_ASK_OPERATORS, VALUES(w->calls.bytes), &facts->operators, NULL);
    follow_types(w);
}

/*
 * Earlier answers count only if they were given in the same context, and of the same tables. A
 * temporary table can hide another, and a table can be dropped and made again.
 */
static bool is_stale(const walk *w)
{
    const pqbi_session_facts *const session = &w->facts->session;
    const char *const context = w->facts->database.context;

    for (size_t n = 0; n < session->tables.count && n < w->facts->table_count; n++)
        if (session->tables.oids[n] != w->tables[n].oid && (w->recalls || w->tables[n].oid != 0))
            return true;
    return session->context != NULL && context != NULL && strcmp(session->context, context) != 0;
}

pqbi_merge_reason pqbi_assemble_facts(pqbi_inquiry *inquiry)
{
    pqbi_facts *const facts = &inquiry->facts;

    for (;;) {
        walk w = {inquiry, facts, .intake = {&facts->memory, PQBI_WHY_NONE}};

        pqbi_facts_forget(facts);
        facts->tables = w.tables;
        follow_all(&w);
        pqbi_buffer_free(&w.table_names);
        pqbi_buffer_free(&w.calls);
        pqbi_buffer_free(&w.fields);
        pqbi_buffer_free(&w.types);
        facts->tables =
            pqbi_arena_copy(&facts->memory, w.tables,
                            (facts->table_count + (facts->table_count == 0)) * sizeof *w.tables);
        if (facts->tables == NULL)
            w.intake.why = PQBI_WHY_NO_MEMORY;
        if (w.intake.why == PQBI_WHY_NO_MEMORY || w.intake.why == PQBI_WHY_UNKNOWN_FORMAT) {
            pqbi_facts_forget(facts);
            return w.intake.why;
        }
        /* A refusal needs no further answers. */
        w.asks &= w.intake.why == PQBI_WHY_NONE;
        if (w.asks || is_stale(&w))
            inquiry->generation = 0;
        if (!(w.asks && w.recalls) && !is_stale(&w))
            return w.intake.why;
        pqbi_drop_answers(&inquiry->answers, PQBI_OWN_QUESTIONS);
    }
}

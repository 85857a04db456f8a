/*
 * The guard proves a table's versions, and so all that was read of the table after them. So a
 * further question about a table is never joined to versions that were recalled from the store:
 * another connection read those, perhaps after this one took its snapshot.
 */
#include "catalog/assembly.h"

#include "catalog/dependencies.h"

#include <string.h>

typedef struct walk {
    pqbi_assembly *assembly;
    pqbi_facts *facts;
    pqbi_merge_reason why;
    bool lacks_answer;
    uint32_t recalled; /* a bit for each table whose versions are from the store */
    bool must_ask_all; /* what was recalled is of no use */
} walk;

static void read_answer(walk *w, pqbi_topic topic, size_t table, const PGresult *result)
{
    if (w->why == PQBI_WHY_NONE)
        w->why = pqbi_read_answer(w->facts, topic, table, result);
}

/* Reads the answer into the facts; or returns NULL, and leaves its question to be asked. */
static pqbi_answer *take(walk *w, pqbi_topic topic, size_t table)
{
    pqbi_assembly *const assembly = w->assembly;
    pqbi_question question = pqbi_make_question(w->facts, topic, table);
    pqbi_answer *answer = pqbi_find_answer(&assembly->answers, &question);

    if (answer == NULL && !question.key.failed) {
        answer = pqbi_add_question(&assembly->answers, &question);
        if (answer != NULL && assembly->generation != 0) {
            answer->result = pqbi_store_recall(assembly->store, assembly->generation,
                                               &assembly->answers.context, &question);
            answer->is_recalled = answer->result != NULL;
        }
    }
    if (answer == NULL || question.key.failed)
        w->why = PQBI_WHY_NO_MEMORY;
    else if (answer->result != NULL)
        read_answer(w, topic, table, answer->result);
    pqbi_buffer_free(&question.key);
    if (w->why != PQBI_WHY_NONE || answer->result == NULL) {
        w->lacks_answer = true;
        return NULL;
    }
    answer->may_be_kept = true;
    return answer;
}

/* ---- Tables ---- */

static bool has_bit(uint32_t bits, size_t table)
{
    return (bits >> table & 1) != 0;
}

static bool take_versions(walk *w, pqbi_topic topic, size_t table)
{
    const pqbi_answer *const answer = take(w, topic, table);

    w->recalled |= (uint32_t)(answer != NULL && answer->is_recalled) << table;
    return answer != NULL;
}

static void take_details(walk *w, pqbi_topic topic, size_t table)
{
    const pqbi_answer *const answer = take(w, topic, table);

    w->must_ask_all |= has_bit(w->recalled, table) != (answer != NULL && answer->is_recalled);
}

static void take_table(walk *w, size_t n)
{
    pqbi_dependencies *const all = &w->facts->dependencies;
    pqbi_table *const table = &w->facts->tables[n];

    if (!has_bit(all->complex, n) && !w->facts->database.has_citus) {
        bool is_answered = true;
        for (pqbi_topic topic = PQBI_ASK_SIMPLE_COLUMNS; topic < PQBI_ASK_TABLE; topic++)
            is_answered &= take_versions(w, topic, n);
        if (!is_answered || !table->is_complex)
            return;
        all->with_triggers |=
            n == 0 && table->has_own_triggers && pqbi_shape_does(w->facts->shape, PQBI_MODIFIES);
        w->recalled &= ~(UINT32_C(1) << n);
        *table = (pqbi_table){0};
    }
    all->complex |= UINT32_C(1) << n;
    (void)take_versions(w, PQBI_ASK_TABLE, n);
    if (has_bit(all->with_columns, n))
        take_details(w, PQBI_ASK_COLUMNS, n);
    if (has_bit(all->with_queries, n))
        take_details(w, PQBI_ASK_QUERIES, n);
}

/* ---- Functions and types ---- */

/* The guard does not notice a new function of a name that had none. */
static bool names_only_functions(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->function_count; i++)
        if (facts->functions[i].name_literal[0] == '\0' &&
            strchr("+-*/<>=~!@#%^&|`?", facts->functions[i].name[0]) == NULL)
            return false;
    return true;
}

static void take_functions(walk *w)
{
    const pqbi_dependencies *const all = &w->facts->dependencies;

    if (all->calls.count + all->fields.count > 0) {
        pqbi_answer *const answer = take(w, PQBI_ASK_FUNCTIONS, 0);
        if (answer != NULL)
            answer->may_be_kept = names_only_functions(w->facts);
    }
    if (all->calls.count > 0 && pqbi_has_own_operators(w->facts))
        (void)take(w, PQBI_ASK_OPERATORS, 0);
}

static bool lists_column_types(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++)
        for (size_t n = 0; n < facts->tables[i].column_count; n++)
            if (pqbi_find_type(facts, facts->tables[i].columns[n].type) == NULL)
                return false;
    return true;
}

/* With simple tables, and nothing that users have made, the common types are all that there are. */
static void take_types(walk *w)
{
    const pqbi_dependencies *const all = &w->facts->dependencies;

    if (all->complex == 0 && all->types.count == 0 && !all->with_parameters &&
        !pqbi_has_own_casts(w->facts))
        return;

    pqbi_answer *const answer = take(w, PQBI_ASK_TYPES, 0);
    if (answer == NULL)
        return;
    answer->may_be_kept = answer->is_recalled || w->recalled == 0;
    if (answer->is_recalled)
        w->must_ask_all |= w->recalled != (UINT32_C(1) << all->tables.count) - 1;
    else
        w->must_ask_all |= w->recalled != 0 && !lists_column_types(w->facts);
}

/* ---- The whole ---- */

static void take_all(walk *w)
{
    pqbi_facts *const facts = w->facts;

    pqbi_facts_forget(facts);
    read_answer(w, PQBI_ASK_DESCRIPTION, 0, w->assembly->description);
    if (w->assembly->session != NULL)
        read_answer(w, PQBI_ASK_SESSION, 0, w->assembly->session);
    (void)take(w, PQBI_ASK_DATABASE, 0);
    for (size_t n = 0; w->why == PQBI_WHY_NONE && n < facts->table_count; n++)
        take_table(w, n);
    if (facts->dependencies.with_triggers)
        take_details(w, PQBI_ASK_TRIGGERS, 0);
    if (facts->dependencies.with_cascade)
        take_details(w, PQBI_ASK_CASCADE, 0);
    pqbi_follow_statement(facts);
    take_functions(w);
    take_types(w);
}

/* A temporary table can hide another, and a table can be dropped and made again. */
static bool recalls_other_table(const walk *w)
{
    const pqbi_oids found = w->facts->session.tables;

    for (size_t n = 0; n < found.count && n < w->facts->table_count; n++)
        if (has_bit(w->recalled, n) && found.oids[n] != w->facts->tables[n].oid)
            return true;
    return false;
}

/*
 * The guard proves the lists of users' operators and casts as it does a table's versions. True if
 * these were recalled, and what rests on them comes from a snapshot that may be older.
 */
static bool mixes_snapshots(const walk *w)
{
    const pqbi_answers *const answers = &w->assembly->answers;
    bool recalls = false;
    bool asks = false;

    for (size_t i = 0; i < answers->count; i++) {
        const pqbi_answer *const answer = &answers->items[i];
        const pqbi_topic topic = answer->question.topic;
        recalls |= answer->is_recalled;
        asks |= !answer->is_recalled &&
                (topic == PQBI_ASK_TYPES || topic == PQBI_ASK_OPERATORS ||
                 (topic == PQBI_ASK_FUNCTIONS && pqbi_has_own_operators(w->facts)));
    }
    return recalls && asks && w->assembly->session != NULL && !w->facts->session.fresh_snapshots;
}

pqbi_merge_reason pqbi_assemble_facts(pqbi_assembly *assembly, pqbi_facts *facts)
{
    pqbi_merge_reason why = pqbi_follow_text(facts);

    while (why == PQBI_WHY_NONE) {
        walk w = {assembly, facts, .why = PQBI_WHY_NONE};

        take_all(&w);
        if (w.why != PQBI_WHY_NONE)
            return w.why;
        if (w.must_ask_all || recalls_other_table(&w) || mixes_snapshots(&w)) {
            pqbi_answers_free(&assembly->answers);
            assembly->generation = 0;
            continue;
        }
        bool grew = false;
        if (!w.lacks_answer)
            why = pqbi_follow_answers(facts, &grew);
        if (!grew)
            break;
    }
    return why;
}

/*
 * Builds a statement's facts from the answers at hand, and finds the questions that remain.
 *
 * The guard proves a table's versions, and so all that was read of the table after them. So a
 * further question is never joined to versions that were recalled from the store: another
 * connection read those, perhaps after this one took its snapshot. What is known of a statement's
 * tables and types is either all recalled, or all asked.
 */
#include "catalog/inquiry.h"

#include "catalog/dependencies.h"

#include <string.h>

typedef struct walk {
    pqbi_inquiry *inquiry;
    pqbi_facts *facts;
    pqbi_merge_reason why;
    bool lacks_answer;
    bool recalls; /* and asks: of the answers that must not be mixed */
    bool asks;
} walk;

static void read_answer(walk *w, pqbi_topic topic, size_t table, const PGresult *result)
{
    if (w->why == PQBI_WHY_NONE)
        w->why = pqbi_read_answer(w->facts, topic, table, result);
}

/*
 * Functions bring their own versions. What rests on the database's lists of operators and casts is
 * no older than they are, unless it comes from an old snapshot.
 */
static bool may_be_mixed(const walk *w, pqbi_topic topic)
{
    return (topic == PQBI_ASK_DATABASE || topic == PQBI_ASK_FUNCTIONS ||
            topic == PQBI_ASK_OPERATORS) &&
           (w->inquiry->session == NULL || w->facts->session.fresh_snapshots);
}

/* Reads the answer into the facts; or returns NULL, and leaves its question to be asked. */
static pqbi_answer *take(walk *w, pqbi_topic topic, size_t table)
{
    pqbi_inquiry *const inquiry = w->inquiry;
    pqbi_question question = pqbi_make_question(w->facts, topic, table);
    pqbi_answer *answer = pqbi_find_answer(&inquiry->answers, &question);

    if (answer == NULL && !question.key.failed) {
        answer = pqbi_add_question(&inquiry->answers, &question);
        if (answer != NULL && inquiry->generation != 0) {
            answer->result = pqbi_store_recall(inquiry->store, inquiry->generation,
                                               &inquiry->answers.context, &question);
            answer->is_recalled = answer->result != NULL;
        }
    }
    if (answer == NULL || question.key.failed)
        w->why = PQBI_WHY_NO_MEMORY;
    else if (answer->result != NULL)
        read_answer(w, topic, table, answer->result);
    if (answer != NULL && !may_be_mixed(w, topic))
        *(answer->is_recalled ? &w->recalls : &w->asks) = true;
    pqbi_buffer_free(&question.key);
    if (w->why != PQBI_WHY_NONE || answer->result == NULL) {
        w->lacks_answer = true;
        return NULL;
    }
    answer->may_be_kept = true;
    return answer;
}

static bool has_bit(uint32_t bits, size_t table)
{
    return (bits >> table & 1) != 0;
}

static void take_table(walk *w, size_t n)
{
    pqbi_dependencies *const all = &w->facts->dependencies;
    pqbi_table *const table = &w->facts->tables[n];

    if (!has_bit(all->complex, n) && !w->facts->database.has_citus) {
        bool is_answered = true;
        for (pqbi_topic topic = PQBI_ASK_SIMPLE_COLUMNS; topic < PQBI_ASK_TABLE; topic++)
            is_answered &= take(w, topic, n) != NULL;
        if (!is_answered || !table->is_complex)
            return;
        all->with_triggers |=
            n == 0 && table->has_own_triggers && pqbi_shape_does(w->facts->shape, PQBI_MODIFIES);
        *table = (pqbi_table){0};
    }
    all->complex |= UINT32_C(1) << n;
    (void)take(w, PQBI_ASK_TABLE, n);
    if (has_bit(all->with_columns, n))
        (void)take(w, PQBI_ASK_COLUMNS, n);
    if (has_bit(all->with_queries, n))
        (void)take(w, PQBI_ASK_QUERIES, n);
}

/* The guard does not notice a new function of a name that had none. */
static bool names_only_functions(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->function_count; i++)
        if (facts->functions[i].name_literal[0] == '\0' &&
            strchr("+-*/<>=~!@#%^&|`?", facts->functions[i].name[0]) == NULL)
            return false;
    return true;
}

static void take_all(walk *w)
{
    pqbi_facts *const facts = w->facts;
    const pqbi_dependencies *const all = &facts->dependencies;

    pqbi_facts_forget(facts);
    read_answer(w, PQBI_ASK_DESCRIPTION, 0, w->inquiry->description);
    if (w->inquiry->session != NULL)
        read_answer(w, PQBI_ASK_SESSION, 0, w->inquiry->session);
    (void)take(w, PQBI_ASK_DATABASE, 0);
    for (size_t n = 0; w->why == PQBI_WHY_NONE && n < facts->table_count; n++)
        take_table(w, n);
    if (all->with_triggers)
        (void)take(w, PQBI_ASK_TRIGGERS, 0);
    if (all->with_cascade)
        (void)take(w, PQBI_ASK_CASCADE, 0);
    pqbi_follow_statement(facts);
    if (all->calls.count + all->fields.count > 0) {
        pqbi_answer *const answer = take(w, PQBI_ASK_FUNCTIONS, 0);
        if (answer != NULL)
            answer->may_be_kept = names_only_functions(facts);
    }
    if (all->calls.count > 0 && pqbi_has_own_operators(facts))
        (void)take(w, PQBI_ASK_OPERATORS, 0);
    /* With simple tables, and nothing that users have made, the common types are all there are. */
    if (all->complex != 0 || all->types.count > 0 || all->with_parameters ||
        pqbi_has_own_casts(facts))
        (void)take(w, PQBI_ASK_TYPES, 0);
}

/* A temporary table can hide another, and a table can be dropped and made again. */
static bool finds_other_table(const pqbi_facts *facts)
{
    const pqbi_oids found = facts->session.tables;

    for (size_t n = 0; n < found.count && n < facts->table_count; n++)
        if (found.oids[n] != facts->tables[n].oid)
            return true;
    return false;
}

pqbi_merge_reason pqbi_assemble_facts(pqbi_inquiry *inquiry)
{
    pqbi_facts *const facts = &inquiry->facts;
    pqbi_merge_reason why = pqbi_follow_text(facts);

    while (why == PQBI_WHY_NONE) {
        walk w = {inquiry, facts, .why = PQBI_WHY_NONE};

        take_all(&w);
        if (w.why != PQBI_WHY_NONE)
            return w.why;
        const bool must_ask = w.asks || (w.recalls && finds_other_table(facts));
        if (must_ask)
            inquiry->generation = 0;
        if (must_ask && w.recalls) {
            pqbi_answers_free(&inquiry->answers);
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

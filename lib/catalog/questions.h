/* What the server is asked about a statement, and how its answers become facts. */
#ifndef PQBI_CATALOG_QUESTIONS_H
#define PQBI_CATALOG_QUESTIONS_H

#include "batch/statement.h"
#include "catalog/template.h"

/* In the order in which they are asked. Each but the first has a question of its name. */
typedef enum {
    PQBI_ASK_DESCRIPTION, /* the statement itself: its parameters' types and columns' names */
    PQBI_ASK_SESSION,
    PQBI_ASK_DATABASE,
    /* These are asked for each table in turn: the first four, and for a complex one the rest. */
    PQBI_ASK_SIMPLE_COLUMNS,
    PQBI_ASK_SIMPLE_INDEXES,
    PQBI_ASK_SIMPLE_TRIGGERS,
    PQBI_ASK_SIMPLE_CHECKS,
    PQBI_ASK_TABLE,
    /*
     * The table's versions have been read by now. So if it changes during the rest, which no lock
     * may prevent, the guard fails.
     */
    PQBI_ASK_COLUMNS,
    PQBI_ASK_QUERIES,
    PQBI_ASK_TRIGGERS,
    PQBI_ASK_CASCADE,
    PQBI_ASK_FUNCTIONS,
    PQBI_ASK_OPERATORS,
    PQBI_ASK_TYPES
} pqbi_topic;

enum { PQBI_QUESTION_VALUES = 3 };

typedef struct pqbi_question {
    pqbi_topic topic;
    pqbi_buffer
        key; /* its values, each with a terminator, and then what else the answer rests on */
    int count;
    Oid types[PQBI_QUESTION_VALUES];
    int lengths[PQBI_QUESTION_VALUES];
} pqbi_question;

/* table is an index into the facts' tables. Free the key, which has failed if memory ran out. */
pqbi_question pqbi_make_question(const pqbi_facts *facts, pqbi_topic topic, size_t table);

/* The space in which a request is built. All zeroes is empty. */
typedef struct pqbi_question_space {
    pqbi_buffer sql;
    const char *values[PQBI_QUESTION_VALUES];
} pqbi_question_space;

/* For any question but the description. False if memory ran out. */
bool pqbi_write_question(pqbi_question_space *space, const pqbi_question *question,
                         const pqbi_facts *facts, pqbi_request *request);

/*
 * Adds an answer to the facts, in the order of the topics. The description makes room for their
 * tables. Returns PQBI_WHY_NONE, or the reason why the facts cannot be completed.
 */
pqbi_merge_reason pqbi_read_answer(pqbi_facts *facts, pqbi_topic topic, size_t table,
                                   const PGresult *answer);

#endif

/* What the server is asked about a statement, and how its answers become facts. */
#ifndef PQBI_CATALOG_QUESTIONS_H
#define PQBI_CATALOG_QUESTIONS_H

#include "base/util/buffer.h"
#include "base/util/request.h"
#include "catalog/facts.h"
#include "catalog/reason.h"

/* In the order in which they are asked. Each but the first has an SQL file of its name. */
typedef enum {
    PQBI_ASK_DESCRIPTION, /* the statement itself: its parameters' types and columns' names */
    /* These three are asked for each table in turn, as far as the dependencies call for them. */
    PQBI_ASK_TABLE,
    PQBI_ASK_COLUMNS,
    PQBI_ASK_QUERIES,
    /*
     * The tables' versions have been read by now. So if one changes during the rest, which no lock
     * may prevent, the guard fails.
     */
    PQBI_ASK_TRIGGERS,
    PQBI_ASK_CASCADE,
    PQBI_ASK_STATEMENT,
    PQBI_ASK_FUNCTIONS,
    PQBI_ASK_OPERATORS,
    PQBI_ASK_TYPES,
    PQBI_ASK_NOTHING
} pqbi_topic;

typedef struct pqbi_question {
    pqbi_topic topic;
    size_t table; /* an index into the dependencies' tables, for the topics that have one */
} pqbi_question;

/* Question n of the series that the facts' dependencies call for; PQBI_ASK_NOTHING after the last.
 */
pqbi_question pqbi_question_at(const pqbi_facts *facts, size_t n);

enum { PQBI_QUESTION_VALUES = 4 };

/* The space in which a question is built. All zeroes is empty. */
typedef struct pqbi_question_space {
    pqbi_buffer sql;
    pqbi_buffer bytes[PQBI_QUESTION_VALUES];
    Oid types[PQBI_QUESTION_VALUES];
    const char *values[PQBI_QUESTION_VALUES];
    int lengths[PQBI_QUESTION_VALUES];
    size_t count;
} pqbi_question_space;

/*
 * Builds any question but the description. Set with_citus only once an answer has shown that Citus
 * is installed. False if memory ran out.
 */
bool pqbi_write_question(pqbi_question_space *space, pqbi_question question,
                         const pqbi_facts *facts, bool with_citus, pqbi_request *request);
void pqbi_question_space_free(pqbi_question_space *space);

/*
 * Adds an answer to the facts; give it each in turn. The description drops those of earlier
 * questions, unless the facts count them as answered. Returns PQBI_WHY_NONE, or the reason why the
 * facts cannot be completed.
 */
pqbi_merge_reason pqbi_read_answer(pqbi_facts *facts, pqbi_question question,
                                   const PGresult *answer);

#endif

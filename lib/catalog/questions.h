/* The SQL files of this directory, as embed.pl turns them into C, and how answers become facts. */
#ifndef PQBI_CATALOG_QUESTIONS_H
#define PQBI_CATALOG_QUESTIONS_H

#include "catalog/facts.h"

#include <libpq-fe.h>

/* Each but the first has a question of its name. */
typedef enum {
    /* These are asked for each statement. */
    PQBI_ASK_DESCRIPTION, /* the statement itself: its parameters' types and columns' names */
    PQBI_ASK_SESSION,
    PQBI_ASK_FUNCTIONS, /* the guard would not notice a new one of a name that had none */
    /* The answers to the rest may come from a store. */
    PQBI_ASK_DATABASE,
    PQBI_ASK_OPERATORS,
    /* And the rest are about tables. */
    PQBI_ASK_COLUMNS,
    PQBI_ASK_INDEXES,
    PQBI_ASK_KEYS,
    PQBI_ASK_CHECKS,
    PQBI_ASK_COMPLEX,
    PQBI_ASK_COMPLEX_COLUMNS,
    PQBI_ASK_QUERIES,
    PQBI_ASK_DISTRIBUTION,
    PQBI_ASK_TRIGGERS,
    PQBI_ASK_CASCADE,
    PQBI_ASK_TYPES
} pqbi_topic;

/* A column of an answer, and the member that it fills. The last of a list has no name. */
typedef struct pqbi_field {
    const char *name;
    size_t offset;
    enum { PQBI_FLAG, PQBI_CHAR, PQBI_UINT32, PQBI_TEXT, PQBI_OIDS, PQBI_CALLS } kind;
} pqbi_field;

/* clang-format off */
#define PQBI_FIELD(record, member)                                                                 \
    {#member, offsetof(record, member),                                                            \
     _Generic(((record *)NULL)->member, bool: PQBI_FLAG, char: PQBI_CHAR, uint32_t: PQBI_UINT32,   \
              const char *: PQBI_TEXT, pqbi_oids: PQBI_OIDS, pqbi_calls: PQBI_CALLS)}
/* clang-format on */

typedef struct pqbi_template {
    const char *name;
    const char *text; /* with each blank's name between two @ */
    /* Of a question; either list may be NULL. */
    const pqbi_field *into;
    const pqbi_field *each;
    size_t row_size; /* of the struct that each row fills */
} pqbi_template;

extern const pqbi_template pqbi_questions[]; /* by topic */
extern const pqbi_template pqbi_templates[]; /* the last has no name */

/* What goes in a blank: the first of these that is not NULL, or else the number. */
typedef struct pqbi_filling {
    const char *blank;
    const char *sql;
    /* These become literals of no type yet. */
    const char *string; /* with no quote or backslash */
    const pqbi_oids *array;
    uint64_t number;
} pqbi_filling;

/* The fillings for one call. */
#define PQBI_FILL(...) ((const pqbi_filling[]){__VA_ARGS__, {0}})

/* The text of one of pqbi_templates. */
const char *pqbi_template_named(const char *name);

/* Appends a text. fillings may be NULL. A blank that has no filling makes the buffer fail. */
void pqbi_fill(pqbi_buffer *sql, const char *text, const pqbi_filling *fillings);

/* Appends an expression for the oid of the pqbi_table with this name, which name_sql gives. */
void pqbi_write_table(pqbi_buffer *sql, const char *name, const char *name_sql);

/* Where facts are put. */
typedef struct pqbi_intake {
    pqbi_arena *memory;
    pqbi_merge_reason why; /* the first failure */
} pqbi_intake;

void pqbi_fail_if(pqbi_intake *in, bool holds, pqbi_merge_reason why);

/* Zeroed room, or a copy, in its memory; or NULL. */
void *pqbi_allocate_fact(pqbi_intake *in, size_t size);
const char *pqbi_copy_fact(pqbi_intake *in, const char *text);

/*
 * Combines all rows in the struct that the question goes into: flags and numbers gain their bits,
 * and other members are read from the rows' texts, joined. Returns the structs for each row.
 */
void *pqbi_read_answer(pqbi_intake *in, pqbi_topic topic, const PGresult *answer, void *into);

#endif

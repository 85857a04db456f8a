/* The SQL files of this directory, as embed.pl turns them into C. */
#ifndef PQBI_CATALOG_TEMPLATE_H
#define PQBI_CATALOG_TEMPLATE_H

#include "catalog/facts.h"

/* A column of an answer, and the member that it fills. The last of a list has no name. */
typedef struct pqbi_field {
    const char *name;
    size_t offset;
    enum { PQBI_FLAG, PQBI_CHAR, PQBI_UINT32, PQBI_UINT64, PQBI_TEXT, PQBI_OIDS, PQBI_CALLS } kind;
} pqbi_field;

/* clang-format off */
#define PQBI_FIELD(record, member)                                                                 \
    {#member, offsetof(record, member),                                                            \
     _Generic(((record *)NULL)->member, bool: PQBI_FLAG, char: PQBI_CHAR, uint32_t: PQBI_UINT32,   \
              uint64_t: PQBI_UINT64, const char *: PQBI_TEXT, pqbi_oids: PQBI_OIDS,                \
              pqbi_calls: PQBI_CALLS)}
/* clang-format on */

typedef struct pqbi_template {
    const char *name;
    const char *text;            /* with each blank's name between two @ */
    const pqbi_field *fields[2]; /* of a question: for each type of struct that it fills */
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

#endif

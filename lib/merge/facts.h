/* All that is known of a statement once the server has answered, and ways to look things up. */
#ifndef PQBI_MERGE_FACTS_H
#define PQBI_MERGE_FACTS_H

#include "merge/catalog.h"

typedef struct pqbi_facts {
    const pqbi_shape *shape;
    size_t width;              /* the statement's parameters */
    const Oid *declared_types; /* 0 where the server infers one */
    const Oid *types;          /* as the server described them */
    PGresult *const *answers;  /* by pqbi_question */
} pqbi_facts;

bool pqbi_table_flag(const pqbi_facts *facts, pqbi_table_field field);
uint64_t pqbi_table_number(const pqbi_facts *facts, pqbi_table_field field);

/* Columns are counted from 0, in the table's order. */
int pqbi_column_count(const pqbi_facts *facts);
const char *pqbi_column_name(const pqbi_facts *facts, int column);
bool pqbi_column_flag(const pqbi_facts *facts, int column, pqbi_column_field field);
uint64_t pqbi_column_number(const pqbi_facts *facts, int column, pqbi_column_field field);

/* The column that a token names, or -1. */
int pqbi_column_named(const pqbi_facts *facts, const pqbi_token *token);

/* The column that item n of an INSERT's VALUES goes to, or -1. */
int pqbi_column_of_item(const pqbi_facts *facts, size_t n);

/* What an INSERT gives a column; empty if it leaves the column to its default. */
pqbi_span pqbi_column_value(const pqbi_facts *facts, int column);

/* A field of a type, or NULL if the answer does not cover that type. */
const char *pqbi_type_fact(const pqbi_facts *facts, Oid type, pqbi_type_field field);

/* A field that holds another type; InvalidOid if there is none. */
Oid pqbi_related_type(const pqbi_facts *facts, Oid type, pqbi_type_field field);

/* PQBI_TYPE_KIND, or a zero byte if the answer does not cover that type. */
char pqbi_type_kind(const pqbi_facts *facts, Oid type);

/* The type under any domains. */
Oid pqbi_base_type(const pqbi_facts *facts, Oid type);

/* The pqbi_effect of the checks and casts of all the types that the statement may touch. */
uint64_t pqbi_types_effect(const pqbi_facts *facts);

/* How often a parameter occurs in the statement. */
size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter);

#endif

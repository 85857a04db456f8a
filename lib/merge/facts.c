#include "merge/facts.h"

#include <stdlib.h>

/* libpq gives NULL for a field that is out of range. */
static const char *field_text(const pqbi_facts *facts, pqbi_question question, int row, int field)
{
    const PGresult *const answer = facts->answers[question];
    return row >= 0 && row < PQntuples(answer) && field < PQnfields(answer)
               ? PQgetvalue(answer, row, field)
               : "";
}

static uint64_t field_number(const pqbi_facts *facts, pqbi_question question, int row, int field)
{
    return strtoull(field_text(facts, question, row, field), NULL, 10);
}

bool pqbi_table_flag(const pqbi_facts *facts, pqbi_table_field field)
{
    return field_text(facts, PQBI_ASK_TABLE, 0, (int)field)[0] == 't';
}

uint64_t pqbi_table_number(const pqbi_facts *facts, pqbi_table_field field)
{
    return field_number(facts, PQBI_ASK_TABLE, 0, (int)field);
}

int pqbi_column_count(const pqbi_facts *facts)
{
    return PQntuples(facts->answers[PQBI_ASK_COLUMNS]);
}

const char *pqbi_column_name(const pqbi_facts *facts, int column)
{
    return field_text(facts, PQBI_ASK_COLUMNS, column, PQBI_COLUMN_NAME);
}

bool pqbi_column_flag(const pqbi_facts *facts, int column, pqbi_column_field field)
{
    return field_text(facts, PQBI_ASK_COLUMNS, column, (int)field)[0] == 't';
}

uint64_t pqbi_column_number(const pqbi_facts *facts, int column, pqbi_column_field field)
{
    return field_number(facts, PQBI_ASK_COLUMNS, column, (int)field);
}

int pqbi_column_named(const pqbi_facts *facts, const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (!pqbi_token_name(*token, facts->shape->dialect, name))
        return -1;
    for (int column = 0; column < pqbi_column_count(facts); column++)
        if (strcmp(pqbi_column_name(facts, column), name) == 0)
            return column;
    return -1;
}

int pqbi_column_of_item(const pqbi_facts *facts, size_t n)
{
    const pqbi_span columns = facts->shape->columns;

    if (pqbi_span_is_empty(columns))
        return n < (size_t)pqbi_column_count(facts) ? (int)n : -1;
    /* The list is single names with commas between. */
    return 2 * n < pqbi_span_length(columns) ? pqbi_column_named(facts, columns.first + 2 * n) : -1;
}

pqbi_span pqbi_column_value(const pqbi_facts *facts, int column)
{
    const pqbi_shape *const shape = facts->shape;
    const char *const name = pqbi_column_name(facts, column);
    pqbi_span names = shape->columns;
    pqbi_span values = shape->values;
    pqbi_span item;

    for (int n = 0; pqbi_span_next_item(&values, &item); n++) {
        pqbi_span listed;
        if (pqbi_span_next_item(&names, &listed) ? pqbi_shape_names(shape, listed.first, name)
                                                 : n == column)
            return pqbi_span_is(item, "default") ? (pqbi_span){0} : item;
    }
    return (pqbi_span){0};
}

const char *pqbi_type_fact(const pqbi_facts *facts, Oid type, pqbi_type_field field)
{
    for (int row = 0; row < PQntuples(facts->answers[PQBI_ASK_TYPES]); row++)
        if (field_number(facts, PQBI_ASK_TYPES, row, PQBI_TYPE_OID) == type)
            return field_text(facts, PQBI_ASK_TYPES, row, (int)field);
    return NULL;
}

Oid pqbi_related_type(const pqbi_facts *facts, Oid type, pqbi_type_field field)
{
    const char *const fact = pqbi_type_fact(facts, type, field);
    return fact == NULL ? InvalidOid : (Oid)strtoul(fact, NULL, 10);
}

char pqbi_type_kind(const pqbi_facts *facts, Oid type)
{
    const char *const fact = pqbi_type_fact(facts, type, PQBI_TYPE_KIND);
    return *(fact == NULL ? "" : fact);
}

Oid pqbi_base_type(const pqbi_facts *facts, Oid type)
{
    for (int depth = PQntuples(facts->answers[PQBI_ASK_TYPES]); depth > 0; depth--) {
        const Oid base = pqbi_related_type(facts, type, PQBI_TYPE_BASE);
        if (base == InvalidOid)
            break;
        type = base;
    }
    return type;
}

uint64_t pqbi_types_effect(const pqbi_facts *facts)
{
    uint64_t worst = PQBI_EFFECT_NONE;

    for (int row = 0; row < PQntuples(facts->answers[PQBI_ASK_TYPES]); row++) {
        for (int field = PQBI_TYPE_CHECK_EFFECT; field <= PQBI_TYPE_CAST_EFFECT; field++) {
            const uint64_t effect = field_number(facts, PQBI_ASK_TYPES, row, field);
            worst = effect > worst ? effect : worst;
        }
    }
    return worst;
}

size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter)
{
    size_t uses = 0;

    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++)
        uses += pqbi_parameter_index(at) == parameter;
    return uses;
}

#include "catalog/facts.h"

#include "batch/array.h"

#include <stdlib.h>
#include <string.h>

void pqbi_facts_forget(pqbi_facts *facts)
{
    while (facts->trigger_count > 0)
        free(facts->triggers[--facts->trigger_count].body.tokens);
    pqbi_arena_free(&facts->memory);
    *facts = (pqbi_facts){.shape = facts->shape,
                          .width = facts->width,
                          .declared_types = facts->declared_types,
                          .parameter_types = facts->parameter_types};
}

/* ---- Tables ---- */

bool pqbi_reads_more(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->table_count; i++)
        if ((facts->tables[i].uses & PQBI_USE_INDIRECT) || facts->tables[i].is_view)
            return true;
    return facts->shape->has_queries;
}

uint32_t pqbi_events_of(const pqbi_table *table, pqbi_verb verb, pqbi_span assignments)
{
    /* A row that moves to another partition is deleted and inserted. */
    const bool may_move = pqbi_verb_does(verb, PQBI_UPDATES) && table->is_partitioned;

    return (pqbi_verb_does(verb, PQBI_INSERTS) || may_move ? PQBI_ON_INSERT : 0) |
           (pqbi_verb_does(verb, PQBI_DELETES) || may_move ? PQBI_ON_DELETE : 0) |
           (pqbi_span_is_empty(assignments) ? 0 : PQBI_ON_UPDATE);
}

bool pqbi_oids_have(pqbi_oids list, Oid oid)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.oids[i] == oid)
            return true;
    return false;
}

bool pqbi_oids_cover(pqbi_oids list, Oid oid)
{
    return pqbi_oids_have(list, oid) || pqbi_oids_have(list, 0);
}

bool pqbi_oids_meet(pqbi_oids some, pqbi_oids others)
{
    for (size_t i = 0; i < some.count; i++)
        if (pqbi_oids_have(others, some.oids[i]))
            return true;
    return false;
}

/* ---- Columns ---- */

pqbi_column *pqbi_column_in(const pqbi_table *table, const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (!pqbi_token_name(*token, name))
        return NULL;
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return NULL;
}

const pqbi_column *pqbi_column_numbered(const pqbi_facts *facts, uint32_t number)
{
    const pqbi_table *const table = pqbi_target(facts);

    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].number == number)
            return &table->columns[i];
    return NULL;
}

pqbi_column *pqbi_column_of_item(const pqbi_facts *facts, size_t n)
{
    const pqbi_table *const table = pqbi_target(facts);
    const pqbi_span names = facts->shape->columns;

    if (pqbi_span_is_empty(names))
        return n < table->column_count ? &table->columns[n] : NULL;
    /* The list is single names with commas between. */
    return 2 * n < pqbi_span_length(names) ? pqbi_column_in(table, names.first + 2 * n) : NULL;
}

bool pqbi_hold_unique_key(const pqbi_facts *facts, pqbi_match least)
{
    uint64_t touched = 0;
    uint64_t incomplete = 0;

    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        *(column->match >= least ? &touched : &incomplete) |= column->unique_indexes;
    }
    return (touched & ~incomplete) != 0;
}

/* ---- Types ---- */

bool pqbi_is_integer_type(Oid type)
{
    return pqbi_codec_is_integer(pqbi_codec_of(type));
}

bool pqbi_is_string_type(Oid type)
{
    return type == PQBI_OID_TEXT || type == PQBI_OID_VARCHAR;
}

bool pqbi_are_alike(Oid one, Oid other)
{
    return one == other || (pqbi_is_integer_type(one) && pqbi_is_integer_type(other)) ||
           (pqbi_is_string_type(one) && pqbi_is_string_type(other));
}

#define TYPE(number, sql, letter, array, ...)                                                      \
    {                                                                                              \
        .oid = (number), .name = "pg_catalog." sql, .kind = (letter), .array_type = (array),       \
        .delimiter = ',', .is_known_format = true, .spellings = __VA_ARGS__                        \
    }
#define WITH_ARRAY(number, sql, array, ...)                                                        \
    TYPE(number, sql, 'b', array, __VA_ARGS__), TYPE(array, "_" sql, PQBI_KIND_ARRAY, 0, "")

/* The same in every database. Only a user's cast could add to this, and then they are asked for. */
static const pqbi_type common_types[] = {
    WITH_ARRAY(20, "int8", 1016, "bigint int8", .input = "int8in"),
    WITH_ARRAY(23, "int4", 1007, "integer int int4", .input = "int4in"),
    WITH_ARRAY(21, "int2", 1005, "smallint int2", .input = "int2in"),
    WITH_ARRAY(2950, "uuid", 2951, "uuid", .input = "uuid_in"),
    WITH_ARRAY(25, "text", 1009, "text", .input = "textin"),
    WITH_ARRAY(1043, "varchar", 1015, "varchar", .input = "varcharin", .takes_modifier = true),
    WITH_ARRAY(1042, "bpchar", 1014, "", .input = "bpcharin", .takes_modifier = true),
    WITH_ARRAY(1700, "numeric", 1231, "numeric decimal", .input = "numeric_in",
               .takes_modifier = true),
    WITH_ARRAY(700, "float4", 1021, "", .input = "float4in"),
    WITH_ARRAY(701, "float8", 1022, "float double float8", .input = "float8in"),
    WITH_ARRAY(16, "bool", 1000, "boolean bool", .input = "boolin"),
    WITH_ARRAY(17, "bytea", 1001, "bytea", .input = "byteain"),
    WITH_ARRAY(1082, "date", 1182, "date", .input = "date_in"),
    WITH_ARRAY(1114, "timestamp", 1115, "timestamp", .input = "timestamp_in",
               .takes_modifier = true),
    WITH_ARRAY(1184, "timestamptz", 1185, "timestamptz", .input = "timestamptz_in",
               .takes_modifier = true),
    WITH_ARRAY(3802, "jsonb", 3807, "jsonb", .input = "jsonb_in"),
    WITH_ARRAY(114, "json", 199, "json"),
    WITH_ARRAY(1186, "interval", 1187, "interval"),
    WITH_ARRAY(1083, "time", 1183, ""),
    WITH_ARRAY(869, "inet", 1041, ""),
};

Oid pqbi_type_spelled(const pqbi_token *word)
{
    for (size_t i = 0; i < sizeof common_types / sizeof *common_types; i++)
        if (pqbi_token_in(*word, common_types[i].spellings))
            return common_types[i].oid;
    return InvalidOid;
}

const pqbi_type *pqbi_find_common_type(Oid type)
{
    for (size_t i = 0; i < sizeof common_types / sizeof *common_types; i++)
        if (common_types[i].oid == type)
            return &common_types[i];
    return NULL;
}

const pqbi_type *pqbi_find_type(const pqbi_facts *facts, Oid type)
{
    for (size_t i = 0; i < facts->type_count; i++)
        if (facts->types[i].oid == type)
            return &facts->types[i];
    return facts->type_count == 0 ? pqbi_find_common_type(type) : NULL;
}

bool pqbi_is_of_kind(const pqbi_facts *facts, Oid type, char kind)
{
    const pqbi_type *const found = pqbi_find_type(facts, type);
    return found != NULL && found->kind == kind;
}

Oid pqbi_base_type(const pqbi_facts *facts, Oid type)
{
    for (size_t depth = 0; depth < facts->type_count; depth++) {
        const pqbi_type *const found = pqbi_find_type(facts, type);
        if (found == NULL || found->base_type == InvalidOid)
            break;
        type = found->base_type;
    }
    return type;
}

bool pqbi_has_own_equality(const pqbi_facts *facts, Oid type)
{
    return pqbi_oids_cover(facts->operators.equated, pqbi_base_type(facts, type));
}

bool pqbi_has_own_operator_on(const pqbi_facts *facts, Oid type)
{
    return pqbi_oids_cover(facts->operators.operands, pqbi_base_type(facts, type));
}

/* ---- Parameters ---- */

size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter)
{
    size_t uses = 0;

    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++)
        uses += pqbi_parameter_index(at) == parameter;
    return uses;
}

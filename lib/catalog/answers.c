/*
 * Reads the answers into facts. Each column fills the member of the same name. A column that is
 * missing, NULL or unreadable is a reason not to merge, since no default would be safe.
 */
#include "base/codec/digits.h"
#include "catalog/questions.h"

#include <stdalign.h>
#include <string.h>

typedef struct reader {
    pqbi_arena *memory;
    pqbi_merge_reason why; /* the first failure */
} reader;

static void fail(reader *r, pqbi_merge_reason why)
{
    if (r->why == PQBI_WHY_NONE)
        r->why = why;
}

static void require(reader *r, bool holds)
{
    if (!holds)
        fail(r, PQBI_WHY_UNKNOWN_FORMAT);
}

/* A zeroed array that lasts as long as the facts, or NULL. */
static void *allocate(reader *r, size_t count, size_t item_size)
{
    const size_t alignment = alignof(uint64_t);
    unsigned char *const room = count < (SIZE_MAX - alignment) / item_size
                                    ? pqbi_arena_reserve(r->memory, count * item_size + alignment)
                                    : NULL;
    if (room == NULL) {
        fail(r, PQBI_WHY_NO_MEMORY);
        return NULL;
    }
    const size_t padding = (alignment - (uintptr_t)room % alignment) % alignment;
    pqbi_arena_commit(r->memory, padding + count * item_size);
    return memset(room + padding, 0, count * item_size);
}

/* ---- Values ---- */

/* Takes a number, and the space after it, from a list. */
static uint64_t take_number(reader *r, const char **text, uint64_t most)
{
    uint64_t number = 0;
    const size_t length = strcspn(*text, " ");

    require(r,
            length > 0 && pqbi_scan_unsigned(*text, length, &number) == length && number <= most);
    *text += length + ((*text)[length] == ' ');
    return number;
}

static size_t count_words(const char *text)
{
    size_t count = *text != '\0';

    for (; *text != '\0'; text++)
        count += *text == ' ';
    return count;
}

static void read_flag(reader *r, const char *text, void *into)
{
    require(r, strcmp(text, "t") == 0 || strcmp(text, "f") == 0);
    *(bool *)into = text[0] == 't';
}

static void read_char(reader *r, const char *text, void *into)
{
    require(r, strlen(text) == 1);
    *(char *)into = text[0];
}

static void read_uint32(reader *r, const char *text, void *into)
{
    *(uint32_t *)into = (uint32_t)take_number(r, &text, UINT32_MAX);
    require(r, *text == '\0');
}

static void read_uint64(reader *r, const char *text, void *into)
{
    *(uint64_t *)into = take_number(r, &text, INT64_MAX);
    require(r, *text == '\0');
}

static void read_text(reader *r, const char *text, void *into)
{
    const char *const copy = pqbi_arena_copy(r->memory, text, strlen(text) + 1);

    if (copy == NULL)
        fail(r, PQBI_WHY_NO_MEMORY);
    *(const char **)into = copy;
}

static void read_oids(reader *r, const char *text, void *into)
{
    const size_t count = count_words(text);
    Oid *const oids = allocate(r, count, sizeof *oids);

    for (size_t i = 0; oids != NULL && i < count; i++)
        oids[i] = (Oid)take_number(r, &text, UINT32_MAX);
    *(pqbi_oids *)into = (pqbi_oids){oids, count};
}

static void read_calls(reader *r, const char *text, void *into)
{
    const uint64_t every_effect = 2 * (uint64_t)PQBI_EFFECT_UNKNOWN - 1;
    const bool sees_transaction = *text == 't';
    const bool reads_clock = text[sees_transaction] == 'c';

    text += sees_transaction + reads_clock;
    const pqbi_effect effect = (pqbi_effect)take_number(r, &text, every_effect);
    const size_t count = count_words(text) / 2;
    pqbi_function *const functions = allocate(r, count, sizeof *functions);

    for (size_t i = 0; functions != NULL && i < count; i++) {
        functions[i].oid = (Oid)take_number(r, &text, UINT32_MAX);
        functions[i].version = (uint32_t)take_number(r, &text, UINT32_MAX);
    }
    require(r, *text == '\0');
    *(pqbi_calls *)into = (pqbi_calls){effect, functions, count, sees_transaction, reads_clock};
}

/* ---- Rows ---- */

typedef struct field {
    const char *name;
    size_t offset;
    void (*read)(reader *r, const char *text, void *into);
} field;

/* clang-format off */
#define FIELD(record, member)                                                                      \
    {#member, offsetof(record, member),                                                            \
     _Generic(((record *)NULL)->member, bool: read_flag, char: read_char, uint32_t: read_uint32,   \
              uint64_t: read_uint64, const char *: read_text, pqbi_oids: read_oids,                \
              pqbi_calls: read_calls)}
/* clang-format on */

static const field statement_fields[] = {
    FIELD(pqbi_statement_facts, is_replica),
    FIELD(pqbi_statement_facts, same_encoding),
    FIELD(pqbi_statement_facts, array_nulls),
    FIELD(pqbi_statement_facts, may_guard_quickly),
    FIELD(pqbi_statement_facts, fresh_snapshots),
    FIELD(pqbi_statement_facts, has_citus),
    FIELD(pqbi_statement_facts, session_literal),
    FIELD(pqbi_statement_facts, operators_and_casts_literal),
    {0},
};

static const field function_fields[] = {
    FIELD(pqbi_named_calls, name),
    FIELD(pqbi_named_calls, calls),
    FIELD(pqbi_named_calls, may_return_row),
    FIELD(pqbi_named_calls, name_literal),
    FIELD(pqbi_named_calls, namesakes_literal),
    {0},
};

static const field query_fields[] = {
    FIELD(pqbi_stored_queries, calls),           FIELD(pqbi_stored_queries, condition_calls),
    FIELD(pqbi_stored_queries, reads_traces),    FIELD(pqbi_stored_queries, has_locking_read),
    FIELD(pqbi_stored_queries, is_known_format), {0},
};

static const field trigger_fields[] = {
    FIELD(pqbi_trigger, type),
    FIELD(pqbi_trigger, columns),
    FIELD(pqbi_trigger, is_deferred),
    FIELD(pqbi_trigger, has_condition),
    FIELD(pqbi_trigger, depends_on_role),
    FIELD(pqbi_trigger, is_enabled),
    FIELD(pqbi_trigger, voucher),
    FIELD(pqbi_trigger, function),
    FIELD(pqbi_trigger, version),
    FIELD(pqbi_trigger, has_own_path),
    FIELD(pqbi_trigger, text),
    {0},
};

static const field cascade_fields[] = {
    FIELD(pqbi_cascade, tables),
    FIELD(pqbi_cascade, is_orderless),
    FIELD(pqbi_cascade, defers),
    FIELD(pqbi_cascade, checks),
    FIELD(pqbi_cascade, triggers_literal),
    FIELD(pqbi_cascade, checks_literal),
    {0},
};

static const field operator_fields[] = {
    FIELD(pqbi_operator, name),          FIELD(pqbi_operator, left_type),
    FIELD(pqbi_operator, right_type),    FIELD(pqbi_operator, left_accepts),
    FIELD(pqbi_operator, right_accepts), {0},
};

static const field type_fields[] = {
    FIELD(pqbi_type, oid),
    FIELD(pqbi_type, name),
    FIELD(pqbi_type, kind),
    FIELD(pqbi_type, array_type),
    FIELD(pqbi_type, base_type),
    FIELD(pqbi_type, delimiter),
    FIELD(pqbi_type, has_cast_from_text),
    FIELD(pqbi_type, checks),
    FIELD(pqbi_type, is_known_format),
    FIELD(pqbi_type, version),
    FIELD(pqbi_type, checks_literal),
    FIELD(pqbi_type, casts),
    {0},
};

static const field table_fields[] = {
    FIELD(pqbi_table, oid),
    FIELD(pqbi_table, root),
    FIELD(pqbi_table, name_literal),
    FIELD(pqbi_table, members),
    FIELD(pqbi_table, is_ordinary),
    FIELD(pqbi_table, is_partitioned),
    FIELD(pqbi_table, is_partition),
    FIELD(pqbi_table, is_temporary),
    FIELD(pqbi_table, is_distributed),
    FIELD(pqbi_table, has_children),
    FIELD(pqbi_table, has_row_security),
    FIELD(pqbi_table, is_view),
    FIELD(pqbi_table, binds_role),
    FIELD(pqbi_table, reads),
    FIELD(pqbi_table, own_references),
    FIELD(pqbi_table, queries_literal),
    FIELD(pqbi_table, has_rules),
    FIELD(pqbi_table, has_checks),
    FIELD(pqbi_table, may_have_triggers),
    FIELD(pqbi_table, may_select),
    FIELD(pqbi_table, trigger_events),
    FIELD(pqbi_table, refers_to_itself),
    FIELD(pqbi_table, is_referred_to),
    FIELD(pqbi_table, cascades_deletes),
    FIELD(pqbi_table, defers_uniqueness),
    FIELD(pqbi_table, defers_references),
    FIELD(pqbi_table, parents),
    FIELD(pqbi_table, referring_columns),
    FIELD(pqbi_table, referred_columns),
    FIELD(pqbi_table, has_odd_uniqueness),
    FIELD(pqbi_table, derives_values),
    FIELD(pqbi_table, checks),
    FIELD(pqbi_table, is_known_format),
    FIELD(pqbi_table, definition_literal),
    FIELD(pqbi_table, triggers_literal),
    FIELD(pqbi_table, checks_literal),
    FIELD(pqbi_table, indexes_literal),
    {0},
};

static const field column_fields[] = {
    FIELD(pqbi_column, name),
    FIELD(pqbi_column, number),
    FIELD(pqbi_column, type),
    FIELD(pqbi_column, default_calls),
    FIELD(pqbi_column, default_source),
    FIELD(pqbi_column, is_generated),
    FIELD(pqbi_column, is_deterministic),
    FIELD(pqbi_column, is_unique),
    FIELD(pqbi_column, is_constrained),
    FIELD(pqbi_column, is_tested),
    FIELD(pqbi_column, is_in_arbiter),
    FIELD(pqbi_column, is_partition_key),
    FIELD(pqbi_column, keeps_value),
    FIELD(pqbi_column, may_select),
    FIELD(pqbi_column, may_insert),
    FIELD(pqbi_column, starts_index),
    FIELD(pqbi_column, unique_indexes),
    {0},
};

/* Fills a record for each row. The fields end with one that has no name. */
static void read_rows(reader *r, const PGresult *answer, const field *fields, void *records,
                      size_t record_size)
{
    for (; fields->name != NULL; fields++) {
        const int column = PQfnumber(answer, fields->name);
        require(r, column >= 0 && PQfformat(answer, column) == 0);
        for (int row = 0; r->why == PQBI_WHY_NONE && row < PQntuples(answer); row++) {
            require(r, !PQgetisnull(answer, row, column));
            fields->read(r, PQgetvalue(answer, row, column),
                         (char *)records + (size_t)row * record_size + fields->offset);
        }
    }
}

static void read_only_row(reader *r, const PGresult *answer, const field *fields, void *record)
{
    require(r, PQntuples(answer) == 1);
    read_rows(r, answer, fields, record, 0);
}

static void *read_list(reader *r, const PGresult *answer, const field *fields, size_t record_size)
{
    void *const records = allocate(r, (size_t)PQntuples(answer), record_size);

    if (records != NULL)
        read_rows(r, answer, fields, records, record_size);
    return records;
}

/* ---- Answers ---- */

static void read_description(reader *r, const PGresult *answer, pqbi_facts *facts)
{
    if (facts->answered.names == 0)
        pqbi_facts_forget(facts);
    if (answer != NULL && (size_t)PQnparams(answer) != facts->width) {
        fail(r, PQBI_WHY_VALUE_TYPE);
        return;
    }
    for (size_t i = 0; answer != NULL && i < facts->width; i++)
        facts->parameter_types[i] = PQparamtype(answer, (int)i);

    const char **const names = allocate(r, (size_t)PQnfields(answer), sizeof *names);
    for (int i = 0; names != NULL && i < PQnfields(answer); i++)
        read_text(r, PQfname(answer, i), (void *)&names[i]);
    facts->result_names = names;
    facts->result_width = (size_t)PQnfields(answer);

    pqbi_table *const tables = allocate(r, facts->dependencies.tables.count + 1, sizeof *tables);
    for (size_t i = 0; tables != NULL && i < facts->answered.tables; i++)
        tables[i] = facts->tables[i];
    facts->tables = tables;
    facts->table_count = facts->dependencies.tables.count;
}

static void read_triggers(reader *r, const PGresult *answer, pqbi_facts *facts)
{
    pqbi_forget_triggers(facts);
    facts->triggers = read_list(r, answer, trigger_fields, sizeof(pqbi_trigger));
    while (r->why == PQBI_WHY_NONE && facts->trigger_count < (size_t)PQntuples(answer)) {
        pqbi_trigger *const trigger = &facts->triggers[facts->trigger_count++];
        trigger->kind = pqbi_trigger_parse(&trigger->source, trigger->text, facts->shape->dialect);
        if (trigger->kind == PQBI_TRIGGER_NO_MEMORY)
            fail(r, PQBI_WHY_NO_MEMORY);
    }
}

pqbi_merge_reason pqbi_read_answer(pqbi_facts *facts, pqbi_question question,
                                   const PGresult *answer)
{
    reader r = {&facts->memory, PQBI_WHY_NONE};
    const size_t rows = (size_t)PQntuples(answer);

    switch (question.topic) {
    case PQBI_ASK_DESCRIPTION:
        read_description(&r, answer, facts);
        break;
    case PQBI_ASK_STATEMENT:
        read_only_row(&r, answer, statement_fields, &facts->statement);
        break;
    case PQBI_ASK_OPERATORS:
        facts->operators = read_list(&r, answer, operator_fields, sizeof(pqbi_operator));
        facts->operator_count = rows;
        break;
    case PQBI_ASK_TYPES:
        require(&r, rows > 0);
        facts->types = read_list(&r, answer, type_fields, sizeof(pqbi_type));
        facts->type_count = rows;
        break;
    case PQBI_ASK_TABLE:
        if (rows == 0)
            break;
        read_only_row(&r, answer, table_fields, &facts->tables[question.table]);
        require(&r, facts->tables[question.table].members.count > 0);
        break;
    case PQBI_ASK_QUERIES:
        read_only_row(&r, answer, query_fields, &facts->tables[question.table].queries);
        break;
    case PQBI_ASK_TRIGGERS:
        read_triggers(&r, answer, facts);
        break;
    case PQBI_ASK_CASCADE:
        read_only_row(&r, answer, cascade_fields, &facts->cascade);
        break;
    case PQBI_ASK_FUNCTIONS:
        facts->functions = read_list(&r, answer, function_fields, sizeof(pqbi_named_calls));
        facts->function_count = rows;
        break;
    case PQBI_ASK_COLUMNS:
        facts->tables[question.table].columns =
            read_list(&r, answer, column_fields, sizeof(pqbi_column));
        facts->tables[question.table].column_count = rows;
        break;
    case PQBI_ASK_NOTHING:
        break;
    }
    if (r.why != PQBI_WHY_NONE)
        pqbi_facts_forget(facts);
    return r.why;
}

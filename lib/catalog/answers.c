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

static const field session_fields[] = {
    FIELD(pqbi_session_facts, is_replica),
    FIELD(pqbi_session_facts, same_encoding),
    FIELD(pqbi_session_facts, array_nulls),
    FIELD(pqbi_session_facts, fresh_snapshots),
    FIELD(pqbi_session_facts, names_type),
    FIELD(pqbi_session_facts, tables),
    FIELD(pqbi_session_facts, role_name),
    FIELD(pqbi_session_facts, session_literal),
    {0},
};

static const field database_fields[] = {
    FIELD(pqbi_database_facts, has_citus),
    FIELD(pqbi_database_facts, may_guard_quickly),
    FIELD(pqbi_database_facts, operators_and_casts_literal),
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
    FIELD(pqbi_trigger, is_harmless),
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
    FIELD(pqbi_table, may_select_all),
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
    FIELD(pqbi_table, check_conditions),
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
    FIELD(pqbi_column, modifier),
    FIELD(pqbi_column, is_not_null),
    FIELD(pqbi_column, default_calls),
    FIELD(pqbi_column, default_sequence),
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

/* ---- Simple tables: see simple.sql ---- */

typedef struct simple_index {
    pqbi_oids columns;
    uint32_t key_count;
    bool is_unique;
    bool finds_equals;
} simple_index;

static const field simple_column_fields[] = {
    FIELD(pqbi_column, name),
    FIELD(pqbi_column, number),
    FIELD(pqbi_column, type),
    FIELD(pqbi_column, modifier),
    FIELD(pqbi_column, is_not_null),
    FIELD(pqbi_column, default_calls),
    FIELD(pqbi_column, default_sequence),
    FIELD(pqbi_column, keeps_value),
    FIELD(pqbi_column, may_select),
    FIELD(pqbi_column, may_insert),
    {0},
};

static const field simple_index_fields[] = {
    FIELD(simple_index, columns),
    FIELD(simple_index, key_count),
    FIELD(simple_index, is_unique),
    FIELD(simple_index, finds_equals),
    {0},
};

static const field combined_column_fields[] = {
    FIELD(pqbi_table, has_checks),
    FIELD(pqbi_table, is_complex),
    FIELD(pqbi_table, members),
    FIELD(pqbi_table, name_literal),
    FIELD(pqbi_table, definition_literal),
    FIELD(pqbi_table, is_temporary),
    FIELD(pqbi_table, may_have_triggers),
    FIELD(pqbi_table, may_select_all),
    {0},
};

static const field combined_index_fields[] = {
    FIELD(pqbi_table, is_complex),
    FIELD(pqbi_table, indexes_literal),
    {0},
};

static const field combined_trigger_fields[] = {
    FIELD(pqbi_table, is_complex),
    FIELD(pqbi_table, triggers_literal),
    FIELD(pqbi_table, parents),
    FIELD(pqbi_table, referring_columns),
    FIELD(pqbi_table, referred_columns),
    FIELD(pqbi_table, is_referred_to),
    FIELD(pqbi_table, cascades_deletes),
    FIELD(pqbi_table, defers_uniqueness),
    FIELD(pqbi_table, defers_references),
    FIELD(pqbi_table, has_own_triggers),
    {0},
};

static const field combined_check_fields[] = {
    FIELD(pqbi_table, is_complex),       FIELD(pqbi_table, checks_literal),
    FIELD(pqbi_table, checked_columns),  FIELD(pqbi_table, constrained_columns),
    FIELD(pqbi_table, check_conditions), {0},
};

/* Sets each flag that holds in any row, and reads each other member from all rows' texts. */
static void combine_rows(reader *r, const PGresult *answer, const field *fields, pqbi_table *table)
{
    pqbi_buffer text = {0};

    for (; fields->name != NULL && r->why == PQBI_WHY_NONE; fields++) {
        const int column = PQfnumber(answer, fields->name);
        void *const member = (char *)table + fields->offset;
        /* Versions need no escapes, and the name has its quotes. */
        const char *const quote =
            strstr(fields->name, "_literal") && member != (void *)&table->name_literal ? "'" : "";

        require(r, column >= 0 && PQfformat(answer, column) == 0);
        pqbi_buffer_reset(&text);
        pqbi_buffer_text(&text, quote);
        for (int row = 0; r->why == PQBI_WHY_NONE && row < PQntuples(answer); row++) {
            const char *const value = PQgetvalue(answer, row, column);
            require(r, !PQgetisnull(answer, row, column));
            if (fields->read == read_flag && strcmp(value, "f") != 0)
                read_flag(r, value, member);
            else if (fields->read != read_flag && *value != '\0')
                pqbi_buffer_format(&text, "%s%s", text.length > strlen(quote) ? " " : "", value);
        }
        pqbi_buffer_text(&text, quote);
        if (text.failed)
            fail(r, PQBI_WHY_NO_MEMORY);
        else if (fields->read != read_flag)
            fields->read(r, text.bytes, member);
    }
    pqbi_buffer_free(&text);
}

static void read_simple_columns(reader *r, const PGresult *answer, pqbi_table *table)
{
    combine_rows(r, answer, combined_column_fields, table);
    table->columns = read_list(r, answer, simple_column_fields, sizeof(pqbi_column));
    /* A table with no columns gives no rows, as does a name that no table has. */
    table->is_complex |= table->members.count != 1;
    if (r->why != PQBI_WHY_NONE || table->is_complex)
        return;
    table->oid = table->root = table->members.oids[0];
    table->is_ordinary = table->is_known_format = true;
    for (int row = 0; row < PQntuples(answer); row++) {
        pqbi_column column = table->columns[row];
        /* A dropped column has no type. */
        if (column.type == InvalidOid)
            continue;
        column.is_deterministic = true;
        table->is_complex |= pqbi_find_common_type(column.type) == NULL;
        table->columns[table->column_count++] = column;
    }
}

static void read_simple_indexes(reader *r, const PGresult *answer, pqbi_table *table)
{
    enum { MOST_INDEXES = 60 };
    const simple_index *const indexes = read_list(r, answer, simple_index_fields, sizeof *indexes);

    combine_rows(r, answer, combined_index_fields, table);
    table->is_complex |= PQntuples(answer) > MOST_INDEXES;
    for (int row = 0; r->why == PQBI_WHY_NONE && !table->is_complex && row < PQntuples(answer);
         row++) {
        const simple_index *const found = &indexes[row];
        const pqbi_oids keys = {found->columns.oids, found->key_count};
        require(r, keys.count > 0 && keys.count <= found->columns.count);
        for (size_t i = 0; r->why == PQBI_WHY_NONE && i < table->column_count; i++) {
            pqbi_column *const column = &table->columns[i];
            column->starts_index |= found->finds_equals && keys.oids[0] == column->number;
            column->is_unique |= found->is_unique && pqbi_oids_have(found->columns, column->number);
            if (found->is_unique && pqbi_oids_have(keys, column->number))
                column->unique_indexes |= UINT64_C(1) << row;
        }
    }
}

/* The last of the four. */
static void read_simple_checks(reader *r, const PGresult *answer, pqbi_table *table)
{
    combine_rows(r, answer, combined_check_fields, table);
    for (size_t i = 0; r->why == PQBI_WHY_NONE && i < table->column_count; i++) {
        pqbi_column *const column = &table->columns[i];
        column->is_constrained = column->is_unique ||
                                 pqbi_oids_have(table->constrained_columns, column->number) ||
                                 pqbi_oids_have(table->referring_columns, column->number);
        column->is_tested =
            column->is_constrained || pqbi_oids_have(table->checked_columns, column->number);
    }
}

/* ---- Answers ---- */

static void read_description(reader *r, const PGresult *answer, pqbi_facts *facts)
{
    const char **const names = allocate(r, (size_t)PQnfields(answer), sizeof *names);
    for (int i = 0; names != NULL && i < PQnfields(answer); i++)
        read_text(r, PQfname(answer, i), (void *)&names[i]);
    facts->result_names = names;
    facts->result_width = (size_t)PQnfields(answer);

    facts->tables = allocate(r, facts->dependencies.tables.count + 1, sizeof(pqbi_table));
    facts->table_count = facts->dependencies.tables.count;
}

static void read_triggers(reader *r, const PGresult *answer, pqbi_facts *facts)
{
    facts->triggers = read_list(r, answer, trigger_fields, sizeof(pqbi_trigger));
    while (r->why == PQBI_WHY_NONE && facts->trigger_count < (size_t)PQntuples(answer)) {
        pqbi_trigger *const trigger = &facts->triggers[facts->trigger_count++];
        trigger->kind = pqbi_trigger_parse(&trigger->body, trigger->text, facts->shape->dialect);
        if (trigger->kind == PQBI_TRIGGER_NO_MEMORY)
            fail(r, PQBI_WHY_NO_MEMORY);
    }
}

pqbi_merge_reason pqbi_read_answer(pqbi_facts *facts, pqbi_topic topic, size_t table,
                                   const PGresult *answer)
{
    reader r = {&facts->memory, PQBI_WHY_NONE};
    const size_t rows = (size_t)PQntuples(answer);

    switch (topic) {
    case PQBI_ASK_DESCRIPTION:
        read_description(&r, answer, facts);
        break;
    case PQBI_ASK_SESSION:
        read_only_row(&r, answer, session_fields, &facts->session);
        break;
    case PQBI_ASK_DATABASE:
        read_only_row(&r, answer, database_fields, &facts->database);
        break;
    case PQBI_ASK_SIMPLE_COLUMNS:
        read_simple_columns(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_INDEXES:
        read_simple_indexes(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_TRIGGERS:
        combine_rows(&r, answer, combined_trigger_fields, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_CHECKS:
        read_simple_checks(&r, answer, &facts->tables[table]);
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
        if (rows == 0 && PQnfields(answer) > 0)
            break;
        read_only_row(&r, answer, table_fields, &facts->tables[table]);
        require(&r, facts->tables[table].members.count > 0);
        break;
    case PQBI_ASK_QUERIES:
        read_only_row(&r, answer, query_fields, &facts->tables[table].queries);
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
        facts->tables[table].columns = read_list(&r, answer, column_fields, sizeof(pqbi_column));
        facts->tables[table].column_count = rows;
        break;
    }
    if (r.why != PQBI_WHY_NONE)
        pqbi_facts_forget(facts);
    return r.why;
}

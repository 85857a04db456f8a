/*
 * Reads the answers into facts. Each column fills the member of the same name. A column that is
 * missing, NULL or unreadable is a reason not to merge, since no default would be safe.
 */
#include "base/codec/digits.h"
#include "catalog/questions.h"

#include <string.h>

typedef struct reader {
    pqbi_arena *memory;
    const pqbi_field *const *fields; /* of the question */
    pqbi_merge_reason why;           /* the first failure */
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
    void *const room = pqbi_arena_allocate(r->memory, count * item_size);

    if (room != NULL)
        return memset(room, 0, count * item_size);
    fail(r, PQBI_WHY_NO_MEMORY);
    return NULL;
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

static const char *read_text(reader *r, const char *text)
{
    const char *const copy = pqbi_arena_copy(r->memory, text, strlen(text) + 1);

    if (copy == NULL)
        fail(r, PQBI_WHY_NO_MEMORY);
    return copy;
}

static pqbi_oids read_oids(reader *r, const char *text)
{
    const size_t count = count_words(text);
    Oid *const oids = allocate(r, count, sizeof *oids);

    for (size_t i = 0; oids != NULL && i < count; i++)
        oids[i] = (Oid)take_number(r, &text, UINT32_MAX);
    return (pqbi_oids){oids, count};
}

static pqbi_calls read_calls(reader *r, const char *text)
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
    return (pqbi_calls){effect, functions, count, sees_transaction, reads_clock};
}

/* ---- Rows ---- */

static void read_value(reader *r, const pqbi_field *field, const char *text, void *record)
{
    void *const member = (char *)record + field->offset;

    switch (field->kind) {
    case PQBI_FLAG:
        require(r, strcmp(text, "t") == 0 || strcmp(text, "f") == 0);
        *(bool *)member = text[0] == 't';
        break;
    case PQBI_CHAR:
        require(r, strlen(text) == 1);
        *(char *)member = text[0];
        break;
    case PQBI_UINT32:
        *(uint32_t *)member = (uint32_t)take_number(r, &text, UINT32_MAX);
        require(r, *text == '\0');
        break;
    case PQBI_UINT64:
        *(uint64_t *)member = take_number(r, &text, INT64_MAX);
        require(r, *text == '\0');
        break;
    case PQBI_TEXT:
        *(const char **)member = read_text(r, text);
        break;
    case PQBI_OIDS:
        *(pqbi_oids *)member = read_oids(r, text);
        break;
    case PQBI_CALLS:
        *(pqbi_calls *)member = read_calls(r, text);
        break;
    }
}

/* Fills a record for each row. */
static void read_rows(reader *r, const PGresult *answer, const pqbi_field *fields, void *records,
                      size_t record_size)
{
    for (; fields->name != NULL; fields++) {
        const int column = PQfnumber(answer, fields->name);
        require(r, column >= 0 && PQfformat(answer, column) == 0);
        for (int row = 0; r->why == PQBI_WHY_NONE && row < PQntuples(answer); row++) {
            require(r, !PQgetisnull(answer, row, column));
            read_value(r, fields, PQgetvalue(answer, row, column),
                       (char *)records + (size_t)row * record_size);
        }
    }
}

static void read_only_row(reader *r, const PGresult *answer, void *record)
{
    require(r, PQntuples(answer) == 1);
    read_rows(r, answer, r->fields[0], record, 0);
}

static void *read_list(reader *r, const PGresult *answer, const pqbi_field *fields,
                       size_t record_size)
{
    void *const records = allocate(r, (size_t)PQntuples(answer), record_size);

    if (records != NULL)
        read_rows(r, answer, fields, records, record_size);
    return records;
}

/* ---- Simple tables: see simple.sql ---- */

/* Sets each flag that holds in any row, and reads each other member from all rows' texts. */
static void combine_rows(reader *r, const PGresult *answer, pqbi_table *table)
{
    pqbi_buffer text = {0};

    for (const pqbi_field *fields = r->fields[0]; fields->name != NULL && r->why == PQBI_WHY_NONE;
         fields++) {
        const int column = PQfnumber(answer, fields->name);
        /* Versions need no escapes, and the name has its quotes. */
        const char *const quote =
            strstr(fields->name, "_literal") && strcmp(fields->name, "name_literal") != 0 ? "'"
                                                                                          : "";

        require(r, column >= 0 && PQfformat(answer, column) == 0);
        pqbi_buffer_reset(&text);
        pqbi_buffer_text(&text, quote);
        for (int row = 0; r->why == PQBI_WHY_NONE && row < PQntuples(answer); row++) {
            const char *const value = PQgetvalue(answer, row, column);
            require(r, !PQgetisnull(answer, row, column));
            if (fields->kind == PQBI_FLAG && strcmp(value, "f") != 0)
                read_value(r, fields, value, table);
            else if (fields->kind != PQBI_FLAG && *value != '\0')
                pqbi_buffer_format(&text, "%s%s", text.length > strlen(quote) ? " " : "", value);
        }
        pqbi_buffer_text(&text, quote);
        if (text.failed)
            fail(r, PQBI_WHY_NO_MEMORY);
        else if (fields->kind != PQBI_FLAG)
            read_value(r, fields, text.bytes, table);
    }
    pqbi_buffer_free(&text);
}

static void read_simple_columns(reader *r, const PGresult *answer, pqbi_table *table)
{
    combine_rows(r, answer, table);
    table->columns = read_list(r, answer, r->fields[1], sizeof(pqbi_column));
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
    const pqbi_simple_index *const indexes = read_list(r, answer, r->fields[1], sizeof *indexes);

    combine_rows(r, answer, table);
    table->is_complex |= PQntuples(answer) > MOST_INDEXES;
    for (int row = 0; r->why == PQBI_WHY_NONE && !table->is_complex && row < PQntuples(answer);
         row++) {
        const pqbi_simple_index *const found = &indexes[row];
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
    combine_rows(r, answer, table);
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
        names[i] = read_text(r, PQfname(answer, i));
    facts->result_names = names;
    facts->result_width = (size_t)PQnfields(answer);

    facts->tables = allocate(r, facts->dependencies.tables.count + 1, sizeof(pqbi_table));
    facts->table_count = facts->dependencies.tables.count;
}

static void read_triggers(reader *r, const PGresult *answer, pqbi_facts *facts)
{
    facts->triggers = read_list(r, answer, r->fields[0], sizeof(pqbi_trigger));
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
    reader r = {&facts->memory, pqbi_questions[topic].fields, PQBI_WHY_NONE};
    const size_t rows = (size_t)PQntuples(answer);

    switch (topic) {
    case PQBI_ASK_DESCRIPTION:
        read_description(&r, answer, facts);
        break;
    case PQBI_ASK_SESSION:
        read_only_row(&r, answer, &facts->session);
        break;
    case PQBI_ASK_DATABASE:
        read_only_row(&r, answer, &facts->database);
        break;
    case PQBI_ASK_SIMPLE_COLUMNS:
        read_simple_columns(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_INDEXES:
        read_simple_indexes(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_TRIGGERS:
        combine_rows(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_SIMPLE_CHECKS:
        read_simple_checks(&r, answer, &facts->tables[table]);
        break;
    case PQBI_ASK_OPERATORS:
        facts->operators = read_list(&r, answer, r.fields[0], sizeof(pqbi_operator));
        facts->operator_count = rows;
        break;
    case PQBI_ASK_TYPES:
        require(&r, rows > 0);
        facts->types = read_list(&r, answer, r.fields[0], sizeof(pqbi_type));
        facts->type_count = rows;
        break;
    case PQBI_ASK_TABLE:
        if (rows == 0 && PQnfields(answer) > 0)
            break;
        read_only_row(&r, answer, &facts->tables[table]);
        require(&r, facts->tables[table].members.count > 0);
        break;
    case PQBI_ASK_QUERIES:
        read_only_row(&r, answer, &facts->tables[table].queries);
        break;
    case PQBI_ASK_TRIGGERS:
        read_triggers(&r, answer, facts);
        break;
    case PQBI_ASK_CASCADE:
        read_only_row(&r, answer, &facts->cascade);
        break;
    case PQBI_ASK_FUNCTIONS:
        facts->functions = read_list(&r, answer, r.fields[0], sizeof(pqbi_named_calls));
        facts->function_count = rows;
        break;
    case PQBI_ASK_COLUMNS:
        facts->tables[table].columns = read_list(&r, answer, r.fields[0], sizeof(pqbi_column));
        facts->tables[table].column_count = rows;
        break;
    }
    if (r.why != PQBI_WHY_NONE)
        pqbi_facts_forget(facts);
    return r.why;
}

#include "merge/catalog/questions.h"

#include "merge/array.h"
#include "merge/catalog/template.h"

enum { TOPICS_PER_TABLE = 2 };

size_t pqbi_question_count(const pqbi_shape *shape)
{
    return PQBI_ASK_TABLE + TOPICS_PER_TABLE * shape->table_count;
}

pqbi_question pqbi_question_at(size_t n)
{
    if (n < PQBI_ASK_TABLE)
        return (pqbi_question){.topic = (pqbi_topic)n};
    n -= PQBI_ASK_TABLE;
    return (pqbi_question){(pqbi_topic)(PQBI_ASK_TABLE + n % TOPICS_PER_TABLE),
                           n / TOPICS_PER_TABLE};
}

/* ---- Their values, which are all binary ---- */

/* The buffer for the question's next value. */
static pqbi_buffer *next_value(pqbi_question_space *space, Oid type)
{
    space->types[space->count] = type;
    return &space->bytes[space->count++];
}

static void add_table_name(pqbi_buffer *out, pqbi_span name)
{
    for (const pqbi_token *at = name.first; at != name.end; at++)
        pqbi_buffer_append(out, at->text, at->length);
}

static void list_tables(pqbi_buffer *out, const pqbi_shape *shape)
{
    const pqbi_element element = {.type = PQBI_OID_TEXT};
    pqbi_buffer name = {0};

    pqbi_array_start(out, element.type, shape->table_count);
    for (size_t i = 0; i < shape->table_count; i++) {
        pqbi_buffer_reset(&name);
        add_table_name(&name, shape->tables[i]);
        pqbi_array_add_binary(out, &element,
                              (pqbi_param){.bytes = name.bytes, .length = name.length});
        out->failed |= name.failed;
    }
    pqbi_buffer_free(&name);
}

typedef enum { ALL_NAMES, CALLED_NAMES, FIELD_NAMES, OPERATORS } name_kind;

static bool is_listed(const pqbi_shape *shape, const pqbi_token *at, name_kind kind)
{
    if (at >= shape->target.first && at < shape->target.end)
        return false;
    switch (kind) {
    case ALL_NAMES:
        return pqbi_token_is_name(at);
    case CALLED_NAMES:
        return pqbi_token_is_name(at) && pqbi_token_is(at[1], "(");
    case FIELD_NAMES: /* t.f is another way to write f(t) */
        return pqbi_token_is_name(at) && pqbi_token_is(at[-1], ".");
    case OPERATORS:
        return at->kind == PQBI_TOKEN_OPERATOR;
    }
    return false;
}

/* The operators that the server looks up by name for a keyword, or for another sign. */
static const struct {
    const char *written;
    const char *sign;
} implied[] = {
    {"in", "="},       {"in", "<>"},      {"case", "="},     {"nullif", "="},  {"distinct", "="},
    {"using", "="},    {"natural", "="},  {"!=", "<>"},      {"between", "<"}, {"between", ">"},
    {"between", "<="}, {"between", ">="}, {"like", "~~"},    {"like", "!~~"},  {"ilike", "~~*"},
    {"ilike", "!~~*"}, {"similar", "~"},  {"similar", "!~"},
};

enum { IMPLIED_COUNT = sizeof implied / sizeof *implied };

/* The guard checks each user's function behind an operator, so none is listed without cause. */
static size_t find_implied(const pqbi_shape *shape, const char *signs[IMPLIED_COUNT])
{
    size_t count = 0;

    for (size_t i = 0; i < IMPLIED_COUNT; i++) {
        const pqbi_token *at = shape->all.first;
        while (at != shape->all.end && !pqbi_token_is(*at, implied[i].written))
            at++;
        if (at != shape->all.end)
            signs[count++] = implied[i].sign;
    }
    return count;
}

/* Writes the statement's names of one kind as a binary array. */
static void list_names(pqbi_buffer *out, const pqbi_shape *shape, name_kind kind)
{
    const char *signs[IMPLIED_COUNT];
    const size_t sign_count = kind == OPERATORS ? find_implied(shape, signs) : 0;
    const pqbi_element element = {.type = PQBI_OID_TEXT};
    size_t count = sign_count;

    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        count += is_listed(shape, at, kind);
    pqbi_array_start(out, element.type, count);
    for (size_t i = 0; i < sign_count; i++)
        pqbi_array_add_binary(out, &element,
                              (pqbi_param){.bytes = signs[i], .length = strlen(signs[i])});

    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++) {
        char name[PQBI_NAME_SIZE];
        pqbi_param value = {.bytes = at->text, .length = at->length};
        if (!is_listed(shape, at, kind))
            continue;
        if (pqbi_token_name(*at, shape->dialect, name))
            value = (pqbi_param){.bytes = name, .length = strlen(name)};
        pqbi_array_add_binary(out, &element, value);
    }
}

static void list_types(pqbi_buffer *out, const Oid *types, size_t count)
{
    pqbi_array_start(out, PQBI_OID_INT8, count);
    for (size_t i = 0; i < count; i++)
        pqbi_array_add_integer(out, sizeof(int64_t), types[i]);
}

static void add_constraint_name(pqbi_buffer *out, const pqbi_shape *shape)
{
    char name[PQBI_NAME_SIZE];
    const bool named = !pqbi_span_is_empty(shape->arbiter_constraint) &&
                       pqbi_token_name(*shape->arbiter_constraint.first, shape->dialect, name);
    pqbi_buffer_text(out, named ? name : "");
}

/* ---- The questions ---- */

static void write_table_question(pqbi_buffer *sql, bool with_citus)
{
    pqbi_buffer distributed = {0};

    if (with_citus)
        pqbi_add_template(&distributed, pqbi_is_distributed_sql,
                          PQBI_FILL({"tables", .sql = "ANY (tree.members)"}));
    else
        pqbi_buffer_text(&distributed, "false");
    pqbi_add_template(sql, pqbi_table_question_sql,
                      PQBI_FILL({"is_distributed", .sql = distributed.bytes}));
    sql->failed |= distributed.failed;
    pqbi_buffer_free(&distributed);
}

static void fill_space(pqbi_question_space *space, pqbi_question question, const pqbi_facts *facts,
                       bool with_citus)
{
    const pqbi_shape *const shape = facts->shape;

    switch (question.topic) {
    case PQBI_ASK_DESCRIPTION:
        break;
    case PQBI_ASK_STATEMENT:
        pqbi_add_template(&space->sql, pqbi_statement_question_sql, NULL);
        list_tables(next_value(space, PQBI_OID_TEXT_ARRAY), shape);
        list_names(next_value(space, PQBI_OID_TEXT_ARRAY), shape, CALLED_NAMES);
        list_names(next_value(space, PQBI_OID_TEXT_ARRAY), shape, FIELD_NAMES);
        list_names(next_value(space, PQBI_OID_TEXT_ARRAY), shape, OPERATORS);
        break;
    case PQBI_ASK_OPERATORS:
        pqbi_add_template(&space->sql, pqbi_operators_question_sql, NULL);
        list_names(next_value(space, PQBI_OID_TEXT_ARRAY), shape, OPERATORS);
        break;
    case PQBI_ASK_TYPES:
        pqbi_add_template(&space->sql, pqbi_types_question_sql, NULL);
        list_tables(next_value(space, PQBI_OID_TEXT_ARRAY), shape);
        list_names(next_value(space, PQBI_OID_TEXT_ARRAY), shape, ALL_NAMES);
        list_types(next_value(space, PQBI_OID_INT8_ARRAY), facts->parameter_types, facts->width);
        break;
    case PQBI_ASK_TABLE:
        write_table_question(&space->sql, with_citus);
        add_table_name(next_value(space, PQBI_OID_TEXT), shape->tables[question.table]);
        break;
    case PQBI_ASK_COLUMNS:
        pqbi_add_template(&space->sql, pqbi_columns_question_sql, NULL);
        add_table_name(next_value(space, PQBI_OID_TEXT), shape->tables[question.table]);
        add_constraint_name(next_value(space, PQBI_OID_TEXT), shape);
        break;
    case PQBI_ASK_TRIAL:
        pqbi_add_template(&space->sql, pqbi_trial_question_sql, NULL);
        pqbi_buffer_text(next_value(space, PQBI_OID_TEXT), shape->sql);
        add_table_name(next_value(space, PQBI_OID_TEXT), shape->tables[0]);
        break;
    }
}

bool pqbi_write_question(pqbi_question_space *space, pqbi_question question,
                         const pqbi_facts *facts, bool with_citus, pqbi_request *request)
{
    static const int formats[PQBI_QUESTION_VALUES] = {1, 1, 1, 1};

    pqbi_question_space_free(space);
    fill_space(space, question, facts, with_citus);

    bool failed = space->sql.failed;
    for (size_t i = 0; i < space->count; i++) {
        space->values[i] = space->bytes[i].bytes;
        space->lengths[i] = (int)space->bytes[i].length;
        failed |= space->bytes[i].failed;
    }
    *request = (pqbi_request){.sql = space->sql.bytes,
                              .count = (int)space->count,
                              .types = space->types,
                              .values = space->values,
                              .lengths = space->lengths,
                              .formats = formats};
    return !failed;
}

void pqbi_question_space_free(pqbi_question_space *space)
{
    pqbi_buffer_free(&space->sql);
    while (space->count > 0)
        pqbi_buffer_free(&space->bytes[--space->count]);
}

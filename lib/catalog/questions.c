#include "catalog/questions.h"

#include "batch/array.h"
#include "catalog/template.h"

static bool is_asked(const pqbi_facts *facts, pqbi_question question)
{
    const pqbi_extent *const all = &facts->dependencies.extent;
    const pqbi_extent *const old = &facts->answered;
    const bool has_news = all->tables > old->tables || all->names > old->names;

    switch (question.topic) {
    case PQBI_ASK_TABLE:
        return question.table < all->tables && question.table >= old->tables;
    case PQBI_ASK_COLUMNS:
        return (all->with_columns & ~old->with_columns) >> question.table & 1;
    case PQBI_ASK_QUERIES:
        return (all->with_queries & ~old->with_queries) >> question.table & 1;
    case PQBI_ASK_TRIGGERS:
        return all->with_triggers && !old->with_triggers;
    case PQBI_ASK_CASCADE:
        return all->with_cascade && !old->with_cascade;
    case PQBI_ASK_STATEMENT:
    case PQBI_ASK_OPERATORS:
        return old->names == 0;
    case PQBI_ASK_FUNCTIONS:
        return has_news && facts->dependencies.calls.count + facts->dependencies.fields.count > 0;
    case PQBI_ASK_TYPES:
        return has_news;
    default:
        return true;
    }
}

static pqbi_question next_question(const pqbi_facts *facts, pqbi_question question)
{
    do {
        if (question.topic == PQBI_ASK_QUERIES &&
            question.table + 1 < facts->dependencies.tables.count)
            question = (pqbi_question){PQBI_ASK_TABLE, question.table + 1};
        else if (question.topic >= PQBI_ASK_TYPES)
            question.topic = PQBI_ASK_NOTHING;
        else
            question.topic++;
    } while (!is_asked(facts, question));
    return question;
}

pqbi_question pqbi_question_at(const pqbi_facts *facts, size_t n)
{
    pqbi_question question = {.topic = PQBI_ASK_DESCRIPTION};

    while (n-- > 0)
        question = next_question(facts, question);
    return question;
}

/* ---- Their values, which are all binary ---- */

/* The buffer for the question's next value. */
static pqbi_buffer *next_value(pqbi_question_space *space, Oid type)
{
    space->types[space->count] = type;
    return &space->bytes[space->count++];
}

static void add_table_name(pqbi_question_space *space, const pqbi_facts *facts, size_t table)
{
    pqbi_buffer_text(next_value(space, PQBI_OID_TEXT),
                     pqbi_names_at(&facts->dependencies.tables, table));
}

static void list_names(pqbi_question_space *space, const pqbi_names *names)
{
    const pqbi_element element = {.type = PQBI_OID_TEXT};
    pqbi_buffer *const out = next_value(space, PQBI_OID_TEXT_ARRAY);
    const char *name = names->bytes.bytes;

    pqbi_array_start(out, element.type, names->count);
    for (size_t i = 0; i < names->count; i++, name = pqbi_names_after(name))
        pqbi_array_add_binary(out, &element, (pqbi_param){.bytes = name, .length = strlen(name)});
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
    const pqbi_dependencies *const dependencies = &facts->dependencies;

    switch (question.topic) {
    case PQBI_ASK_DESCRIPTION:
    case PQBI_ASK_NOTHING:
        break;
    case PQBI_ASK_TABLE:
        write_table_question(&space->sql, with_citus);
        add_table_name(space, facts, question.table);
        break;
    case PQBI_ASK_COLUMNS:
        pqbi_add_template(&space->sql, pqbi_columns_question_sql, NULL);
        add_table_name(space, facts, question.table);
        add_constraint_name(next_value(space, PQBI_OID_TEXT), facts->shape);
        break;
    case PQBI_ASK_QUERIES:
        pqbi_add_template(&space->sql, pqbi_queries_question_sql, NULL);
        add_table_name(space, facts, question.table);
        break;
    case PQBI_ASK_TRIGGERS:
        pqbi_add_template(&space->sql, pqbi_triggers_question_sql, NULL);
        add_table_name(space, facts, 0);
        break;
    case PQBI_ASK_CASCADE:
        pqbi_add_template(&space->sql, pqbi_cascade_question_sql, NULL);
        add_table_name(space, facts, 0);
        break;
    case PQBI_ASK_STATEMENT:
        pqbi_add_template(&space->sql, pqbi_statement_question_sql, NULL);
        break;
    case PQBI_ASK_FUNCTIONS:
        pqbi_add_template(&space->sql, pqbi_functions_question_sql, NULL);
        list_names(space, &dependencies->calls);
        list_names(space, &dependencies->fields);
        list_names(space, &dependencies->tables);
        break;
    case PQBI_ASK_OPERATORS:
        pqbi_add_template(&space->sql, pqbi_operators_question_sql, NULL);
        list_names(space, &dependencies->calls);
        break;
    case PQBI_ASK_TYPES:
        pqbi_add_template(&space->sql, pqbi_types_question_sql, NULL);
        list_names(space, &dependencies->tables);
        list_names(space, &dependencies->words);
        list_types(next_value(space, PQBI_OID_INT8_ARRAY), facts->parameter_types, facts->width);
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

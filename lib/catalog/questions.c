#include "catalog/questions.h"

#include "batch/array.h"

/* ---- Their values, which are all binary ---- */

/* For the value that has just been added to the key. */
static void end_value(pqbi_question *question, Oid type)
{
    size_t start = 0;

    for (int i = 0; i < question->count; i++)
        start += (size_t)question->lengths[i] + 1;
    question->types[question->count] = type;
    question->lengths[question->count++] = (int)(question->key.length - start);
    pqbi_buffer_append(&question->key, "", 1);
}

static void add_text(pqbi_question *question, const char *text)
{
    pqbi_buffer_text(&question->key, text);
    end_value(question, PQBI_OID_TEXT);
}

/* Adds the first count of the names, as an array of text or of name. */
static void add_names(pqbi_question *question, const pqbi_names *names, size_t count, Oid type)
{
    const pqbi_element element = {.type = type};
    const char *name = names->bytes.bytes;

    pqbi_array_start(&question->key, type, count);
    for (size_t i = 0; i < count; i++, name += strlen(name) + 1)
        pqbi_array_add_binary(&question->key, &element,
                              (pqbi_param){.bytes = name, .length = strlen(name)});
    end_value(question, type == PQBI_OID_NAME ? PQBI_OID_NAME_ARRAY : PQBI_OID_TEXT_ARRAY);
}

static void add_list(pqbi_question *question, const pqbi_names *names)
{
    add_names(question, names, names->count, PQBI_OID_TEXT);
}

static void add_constraint_name(pqbi_question *question, const pqbi_shape *shape)
{
    char name[PQBI_NAME_SIZE];
    const bool named = !pqbi_span_is_empty(shape->arbiter_constraint) &&
                       pqbi_token_name(*shape->arbiter_constraint.first, name);
    add_text(question, named ? name : "");
}

static void add_type_values(pqbi_question *question, const pqbi_facts *facts)
{
    const pqbi_dependencies *const all = &facts->dependencies;
    const size_t count = all->with_parameters ? facts->width : 0;

    add_list(question, &all->tables);
    add_list(question, &all->types);
    pqbi_array_start(&question->key, PQBI_OID_INT8, count);
    for (size_t i = 0; i < count; i++)
        pqbi_array_add_integer(&question->key, sizeof(int64_t), facts->parameter_types[i]);
    end_value(question, PQBI_OID_INT8_ARRAY);
    /* A table that turns out to be complex has its versions read anew, and the types must follow.
     */
    pqbi_buffer_append(&question->key, &all->complex, sizeof all->complex);
}

pqbi_question pqbi_make_question(const pqbi_facts *facts, pqbi_topic topic, size_t table)
{
    const pqbi_dependencies *const all = &facts->dependencies;
    pqbi_question question = {.topic = topic};

    if (topic >= PQBI_ASK_SIMPLE_COLUMNS && topic <= PQBI_ASK_CASCADE)
        add_text(&question, pqbi_table_name(facts, table));
    if (topic == PQBI_ASK_COLUMNS) {
        add_constraint_name(&question, facts->shape);
    } else if (topic == PQBI_ASK_SESSION) {
        add_names(&question, &all->tables, all->own_tables, PQBI_OID_TEXT);
        add_names(&question, &all->words, all->words.count, PQBI_OID_NAME);
    } else if (topic == PQBI_ASK_FUNCTIONS) {
        add_list(&question, &all->calls);
        add_list(&question, &all->fields);
        add_names(&question, &all->tables, all->fields.count > 0 ? all->tables.count : 0,
                  PQBI_OID_TEXT);
    } else if (topic == PQBI_ASK_OPERATORS) {
        add_list(&question, &all->calls);
    } else if (topic == PQBI_ASK_TYPES) {
        add_type_values(&question, facts);
    }
    /* Its SQL is another there, and it may be asked before the server is known to have Citus. */
    if (topic == PQBI_ASK_TABLE && facts->database.has_citus)
        pqbi_buffer_text(&question.key, "citus");
    return question;
}

/* ---- Their requests ---- */

bool pqbi_write_question(pqbi_question_space *space, const pqbi_question *question,
                         const pqbi_facts *facts, pqbi_request *request)
{
    static const int formats[PQBI_QUESTION_VALUES] = {1, 1, 1};
    const char *value = question->key.bytes;
    const char *const distribution =
        facts->database.has_citus ? pqbi_template_named("distribution") : "''";

    pqbi_buffer_reset(&space->sql);
    pqbi_fill(&space->sql, pqbi_questions[question->topic].text,
              PQBI_FILL({"distribution", .sql = distribution}));
    for (int i = 0; i < question->count; value += question->lengths[i++] + 1)
        space->values[i] = value;
    *request = (pqbi_request){space->sql.bytes, question->count,   question->types,
                              space->values,    question->lengths, .formats = formats};
    return !space->sql.failed;
}

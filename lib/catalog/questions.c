/* Fills in the blanks of the SQL files' templates, and reads the answers to their questions. */
#include "catalog/questions.h"
#include "base/codec/digits.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* ---- Templates ---- */

static void fill_blank(pqbi_buffer *sql, const char *blank, size_t length,
                       const pqbi_filling *filling)
{
    while (filling != NULL && filling->blank != NULL &&
           (strncmp(filling->blank, blank, length) != 0 || filling->blank[length] != '\0'))
        filling++;
    if (filling == NULL || filling->blank == NULL) {
        sql->failed = true;
    } else if (filling->sql != NULL) {
        pqbi_buffer_text(sql, filling->sql);
    } else if (filling->string != NULL) {
        pqbi_buffer_format(sql, "'%s'", filling->string);
    } else if (filling->array != NULL) {
        pqbi_buffer_text(sql, "'{");
        for (size_t i = 0; i < filling->array->count; i++)
            pqbi_buffer_format(sql, "%s%u", i > 0 ? "," : "", filling->array->oids[i]);
        pqbi_buffer_text(sql, "}'");
    } else {
        pqbi_buffer_format(sql, "'%" PRIu64 "'", filling->number);
    }
}

void pqbi_fill(pqbi_buffer *sql, const char *text, const pqbi_filling *fillings)
{
    for (const char *blank; (blank = strchr(text, '@')) != NULL;
         text = strchr(blank + 1, '@') + 1) {
        pqbi_buffer_append(sql, text, (size_t)(blank - text));
        fill_blank(sql, blank + 1, strcspn(blank + 1, "@"), fillings);
    }
    pqbi_buffer_text(sql, text);
}

const char *pqbi_template_named(const char *name)
{
    const pqbi_template *found = pqbi_templates;

    while (found->name != NULL && strcmp(found->name, name) != 0)
        found++;
    assert(found->name != NULL);
    return found->text;
}

void pqbi_write_table(pqbi_buffer *sql, const char *name, const char *name_sql)
{
    const char *const way = *name == '.'                   ? "in_schema"
                            : *name >= '0' && *name <= '9' ? "by_oid"
                                                           : "by_name";

    pqbi_fill(sql, pqbi_template_named(way), PQBI_FILL({"name", .sql = name_sql}));
}

/* ---- Room for facts ---- */

void pqbi_fail_if(pqbi_intake *in, bool holds, pqbi_merge_reason why)
{
    if (holds && in->why == PQBI_WHY_NONE)
        in->why = why;
}

static void require(pqbi_intake *in, bool holds)
{
    pqbi_fail_if(in, !holds, PQBI_WHY_UNKNOWN_FORMAT);
}

void *pqbi_allocate_fact(pqbi_intake *in, size_t size)
{
    void *const room = pqbi_arena_zeroes(in->memory, size);

    pqbi_fail_if(in, room == NULL, PQBI_WHY_NO_MEMORY);
    return room;
}

const char *pqbi_copy_fact(pqbi_intake *in, const char *text)
{
    const char *const copy = pqbi_arena_copy(in->memory, text, strlen(text) + 1);

    pqbi_fail_if(in, copy == NULL, PQBI_WHY_NO_MEMORY);
    return copy;
}

/* ---- Lists of words ---- */

/* Drops the spaces before the next word; false if there is none, or reading has failed. */
static bool has_word(const pqbi_intake *in, const char **text)
{
    *text += strspn(*text, " ");
    return **text != '\0' && in->why == PQBI_WHY_NONE;
}

/* Room for an item for each word, and so for each second character. */
static void *allocate_items(pqbi_intake *in, const char *text, size_t item_size)
{
    return pqbi_allocate_fact(in, (strlen(text) + 1) / 2 * item_size);
}

static uint32_t take_number(pqbi_intake *in, const char **text)
{
    uint64_t number = 0;
    const size_t length = has_word(in, text) ? strcspn(*text, " ") : 0;

    require(in, length > 0 && pqbi_scan_unsigned(*text, length, &number) == length &&
                    number <= UINT32_MAX);
    *text += length;
    return (uint32_t)number;
}

static pqbi_effect take_effect(pqbi_intake *in, const char **text)
{
    static const char *const words[] = {"uuid",    "varies",  "sequence",    "sets", "reads",
                                        "vouched", "unknown", "transaction", "clock"};

    for (size_t bit = 0; bit < sizeof words / sizeof *words; bit++) {
        if (strncmp(*text, words[bit], strlen(words[bit])) == 0) {
            *text += strlen(words[bit]);
            return UINT32_C(1) << bit;
        }
    }
    require(in, false);
    return PQBI_EFFECT_UNKNOWN;
}

static pqbi_oids read_oids(pqbi_intake *in, const char *text)
{
    Oid *const oids = allocate_items(in, text, sizeof *oids);
    size_t count = 0;

    while (oids != NULL && has_word(in, &text))
        oids[count++] = take_number(in, &text);
    return (pqbi_oids){oids, count};
}

static pqbi_calls read_calls(pqbi_intake *in, const char *text)
{
    pqbi_function *const functions = allocate_items(in, text, sizeof *functions);
    pqbi_calls calls = {.functions = functions};

    while (functions != NULL && has_word(in, &text)) {
        if (*text > '9') {
            calls.effect |= take_effect(in, &text);
        } else {
            functions[calls.function_count].oid = take_number(in, &text);
            functions[calls.function_count++].version = take_number(in, &text);
        }
    }
    return calls;
}

/* ---- Rows ---- */

static void read_value(pqbi_intake *in, const pqbi_field *field, const char *text, void *member)
{
    switch (field->kind) {
    case PQBI_FLAG:
        require(in, text[strspn(text, "tf ")] == '\0');
        *(bool *)member |= strchr(text, 't') != NULL;
        break;
    case PQBI_CHAR:
        require(in, strlen(text) == 1);
        *(char *)member = text[0];
        break;
    case PQBI_UINT32:
        while (has_word(in, &text))
            *(uint32_t *)member |= take_number(in, &text);
        break;
    case PQBI_TEXT:
        *(const char **)member = pqbi_copy_fact(in, text);
        break;
    case PQBI_OIDS:
        *(pqbi_oids *)member = read_oids(in, text);
        break;
    case PQBI_CALLS:
        *(pqbi_calls *)member = read_calls(in, text);
        break;
    }
}

static const char *value_at(pqbi_intake *in, const PGresult *answer, int row, int column)
{
    require(in, !PQgetisnull(answer, row, column));
    return PQgetvalue(answer, row, column);
}

static int find_column(pqbi_intake *in, const PGresult *answer, const pqbi_field *field)
{
    const int column = PQfnumber(answer, field->name);

    require(in, column >= 0 && PQfformat(answer, column) == 0);
    return column;
}

/* A column that is missing, NULL or unreadable is a failure, since no default would be safe. */
void *pqbi_read_answer(pqbi_intake *in, pqbi_topic topic, const PGresult *answer, void *into)
{
    const pqbi_template *const question = &pqbi_questions[topic];
    char *const rows = pqbi_allocate_fact(in, (size_t)PQntuples(answer) * question->row_size);

    for (const pqbi_field *field = question->into; field != NULL && field->name != NULL; field++) {
        const int column = find_column(in, answer, field);
        pqbi_buffer text = {0};
        for (int row = 0; in->why == PQBI_WHY_NONE && row < PQntuples(answer); row++)
            if (*value_at(in, answer, row, column) != '\0')
                pqbi_buffer_format(&text, " %s", PQgetvalue(answer, row, column));
        pqbi_fail_if(in, text.failed, PQBI_WHY_NO_MEMORY);
        read_value(in, field, text.length > 0 ? text.bytes + 1 : "", (char *)into + field->offset);
        pqbi_buffer_free(&text);
    }
    for (const pqbi_field *field = question->each; field != NULL && field->name != NULL; field++) {
        const int column = find_column(in, answer, field);
        for (int row = 0; in->why == PQBI_WHY_NONE && row < PQntuples(answer); row++)
            read_value(in, field, value_at(in, answer, row, column),
                       rows + (size_t)row * question->row_size + field->offset);
    }
    return rows;
}

/*
 * Reads an answer into structs. Each column fills the member of the same name. A column that is
 * missing, NULL or unreadable is a reason not to merge, since no default would be safe.
 */
#include "base/codec/digits.h"
#include "catalog/questions.h"

#include <string.h>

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
    void *const room = pqbi_arena_allocate(in->memory, size);

    pqbi_fail_if(in, room == NULL, PQBI_WHY_NO_MEMORY);
    return room != NULL ? memset(room, 0, size) : NULL;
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

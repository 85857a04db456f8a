#include "catalog/inquiry.h"

#include "base/codec/binary.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* More than a series has. */
    QUESTION_NUMBERS = 256,
    /* Each trigger, and each view within a view, takes one or two more series. */
    MOST_FOLLOW_UPS = 12
};

pqbi_merge_reason pqbi_inquiry_init(pqbi_inquiry *inquiry, const pqbi_form *form,
                                    pqbi_dialect dialect)
{
    const size_t width = form->value_count;

    *inquiry = (pqbi_inquiry){.sql = malloc(form->sql_length + 1),
                              .types = calloc(2 * width + 1, sizeof(Oid)),
                              .why = PQBI_WHY_NONE};
    if (inquiry->sql == NULL || inquiry->types == NULL)
        return PQBI_WHY_NO_MEMORY;
    memcpy(inquiry->sql, form->sql, form->sql_length);
    inquiry->sql[form->sql_length] = '\0';
    for (size_t i = 0; i < width; i++)
        inquiry->types[i] = inquiry->types[width + i] = form->types[i];
    inquiry->facts = (pqbi_facts){.shape = &inquiry->shape,
                                  .width = width,
                                  .declared_types = inquiry->types,
                                  .parameter_types = inquiry->types + width};

    if (form->what.traits & PQBI_SQL_NEVER_PREPARE)
        return PQBI_WHY_TIME_LITERAL;
    if (width > MAX_WIDTH)
        return PQBI_WHY_LARGE_VALUE;

    const pqbi_merge_reason why = pqbi_shape_parse(&inquiry->shape, inquiry->sql, dialect);
    const pqbi_span columns = inquiry->shape.columns;
    /* The facts know only of whole columns. */
    inquiry->is_readable = inquiry->shape.is_read && !pqbi_span_has(columns, ".");
    return why;
}

/* Frees all but the facts. */
static void end_asking(pqbi_inquiry *inquiry)
{
    inquiry->first_question += QUESTION_NUMBERS;
    inquiry->follow_ups = 0;
    inquiry->is_asking = false;
    pqbi_buffer_free(&inquiry->question_sql);
    pqbi_drop_answers(&inquiry->answers, 0);
}

void pqbi_inquiry_reset(pqbi_inquiry *inquiry)
{
    end_asking(inquiry);
    pqbi_facts_forget(&inquiry->facts);
    inquiry->why = PQBI_WHY_NONE;
}

void pqbi_inquiry_refute(pqbi_inquiry *inquiry)
{
    pqbi_store *const store = inquiry->store;

    /* Facts from an earlier generation say nothing against this one. */
    if (store != NULL &&
        (inquiry->answers.count > 0 || inquiry->last_generation == pqbi_store_generation(store)))
        pqbi_store_empty(store);
    pqbi_inquiry_reset(inquiry);
}

void pqbi_inquiry_free(pqbi_inquiry *inquiry)
{
    pqbi_inquiry_reset(inquiry);
    free(inquiry->shape.tokens);
    free(inquiry->types);
    free(inquiry->sql);
}

/* ---- Questions ---- */

static pqbi_answer *asked_at(const pqbi_inquiry *inquiry, unsigned place)
{
    pqbi_answer *answer = inquiry->answers.items;

    while (answer->place != place)
        answer++;
    return answer;
}

/* Brings the facts up to date with the answers, and lists the next series. */
static void plan_series(pqbi_inquiry *inquiry)
{
    pqbi_answers *const answers = &inquiry->answers;

    inquiry->why = pqbi_assemble_facts(inquiry);
    inquiry->length = 0;
    for (size_t i = 0; i < answers->count; i++) {
        const bool is_due = i < PQBI_OWN_QUESTIONS ||
                            (answers->items[i].result == NULL && inquiry->why == PQBI_WHY_NONE);
        answers->items[i].place = is_due ? inquiry->length++ : 0;
    }
}

unsigned pqbi_inquiry_start(pqbi_inquiry *inquiry, pqbi_store *store)
{
    /* Of a series that was dropped, some answers are missing, and the others may have come late. */
    if (inquiry->follow_ups == 0 || inquiry->is_asking || store != inquiry->store) {
        pqbi_inquiry_reset(inquiry);
        inquiry->store = store;
        const uint64_t generation = store != NULL ? pqbi_store_generation(store) : 0;
        inquiry->generation = generation != inquiry->last_generation ? generation : 0;
        plan_series(inquiry);
        /* What the store's answers forbid counts only once the session is known to be theirs. */
        if (inquiry->why != PQBI_WHY_NO_MEMORY && inquiry->length >= PQBI_OWN_QUESTIONS)
            inquiry->why = PQBI_WHY_NONE;
    }
    inquiry->is_asking = true;
    inquiry->answered = 0;
    return inquiry->first_question += QUESTION_NUMBERS;
}

bool pqbi_inquiry_question(pqbi_inquiry *inquiry, unsigned n, pqbi_request *request, bool *describe)
{
    static const Oid types[PQBI_QUESTION_VALUES] = {PQBI_OID_TEXT, PQBI_OID_TEXT, PQBI_OID_TEXT};
    const unsigned place = n - inquiry->first_question;
    pqbi_buffer *const sql = &inquiry->question_sql;
    pqbi_buffer table = {0};

    /* The description goes even after a failure, which its answer then reports. */
    *describe = place == 0;
    *request = (pqbi_request){
        .sql = inquiry->sql, .count = (int)inquiry->facts.width, .types = inquiry->types};
    if (*describe || !inquiry->is_asking || place >= inquiry->length ||
        inquiry->why != PQBI_WHY_NONE)
        return *describe;

    const pqbi_buffer *const question = &asked_at(inquiry, place)->question;
    int count = 0;
    for (size_t at = 1; at < question->length; at += (size_t)inquiry->lengths[count++] + 1) {
        inquiry->values[count] = question->bytes + at;
        inquiry->lengths[count] = (int)strlen(question->bytes + at);
    }
    pqbi_write_table(&table, question->bytes + 1, "$1");
    pqbi_buffer_reset(sql);
    pqbi_fill(sql, pqbi_questions[(size_t)question->bytes[0]].text,
              PQBI_FILL({"table", .sql = table.bytes}));
    if (sql->failed || table.failed)
        inquiry->why = PQBI_WHY_NO_MEMORY;
    pqbi_buffer_free(&table);
    *request =
        (pqbi_request){sql->bytes, count, types, inquiry->values, .lengths = inquiry->lengths};
    return inquiry->why == PQBI_WHY_NONE;
}

/* ---- Answers ---- */

static pqbi_merge_reason take_answer(pqbi_inquiry *inquiry, unsigned place, const PGresult *answer)
{
    pqbi_facts *const facts = &inquiry->facts;
    PGresult **const copy = &asked_at(inquiry, place)->result;

    /* A copy of the description lacks the parameters. */
    if (place == 0 && (size_t)PQnparams(answer) != facts->width)
        return PQBI_WHY_VALUE_TYPE;
    for (size_t i = 0; place == 0 && i < facts->width; i++)
        facts->parameter_types[i] = PQparamtype(answer, (int)i);
    PQclear(*copy);
    *copy = PQcopyResult(answer, PG_COPYRES_TUPLES);
    return *copy != NULL ? PQBI_WHY_NONE : PQBI_WHY_NO_MEMORY;
}

static pqbi_progress conclude_series(pqbi_inquiry *inquiry)
{
    plan_series(inquiry);
    if (inquiry->length > PQBI_OWN_QUESTIONS) {
        if (inquiry->follow_ups++ < MOST_FOLLOW_UPS)
            return PQBI_INQUIRY_GOES_ON;
        inquiry->why = PQBI_WHY_MANY_TABLES;
    }
    /* Answers that forbid merging are worth keeping too. */
    if (inquiry->store != NULL && inquiry->facts.tables != NULL)
        inquiry->last_generation = pqbi_store_keep(inquiry->store, &inquiry->answers);
    if (inquiry->why != PQBI_WHY_NONE)
        return PQBI_INQUIRY_FAILED;
    pqbi_bind_columns(&inquiry->facts);
    return PQBI_INQUIRY_DONE;
}

pqbi_progress pqbi_inquiry_answer(pqbi_inquiry *inquiry, unsigned n, const PGresult *answer)
{
    /* The questions may be dropped at any point, and only an unbroken series of answers counts. */
    if (!inquiry->is_asking || n - inquiry->first_question != inquiry->answered)
        return PQBI_INQUIRY_WAITS;
    if (inquiry->why == PQBI_WHY_NONE)
        inquiry->why = take_answer(inquiry, inquiry->answered++, answer);
    if (inquiry->why == PQBI_WHY_NONE && inquiry->answered < inquiry->length)
        return PQBI_INQUIRY_WAITS;

    const pqbi_progress progress =
        inquiry->why == PQBI_WHY_NONE ? conclude_series(inquiry) : PQBI_INQUIRY_FAILED;
    inquiry->is_asking = false;
    if (progress != PQBI_INQUIRY_GOES_ON)
        end_asking(inquiry);
    return progress;
}

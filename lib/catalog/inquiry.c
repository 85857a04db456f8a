#include "catalog/inquiry.h"

#include "catalog/dependencies.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* More than a series has. */
    QUESTION_NUMBERS = 256,
    /* Each series starts with the description and the session, whatever is known. */
    OWN_QUESTIONS = 2,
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
    pqbi_buffer_free(&inquiry->space.sql);
    pqbi_buffer_free(&inquiry->session_question.key);
    pqbi_answers_free(&inquiry->answers);
    PQclear(inquiry->description);
    PQclear(inquiry->session);
    inquiry->description = inquiry->session = NULL;
}

void pqbi_inquiry_reset(pqbi_inquiry *inquiry)
{
    end_asking(inquiry);
    pqbi_facts_forget(&inquiry->facts);
    pqbi_dependencies_free(&inquiry->facts.dependencies);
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
    pqbi_shape_free(&inquiry->shape);
    free(inquiry->types);
    free(inquiry->sql);
}

/* ---- Questions ---- */

/* The question of a series that has this place, after its own; NULL if it has no more. */
static pqbi_answer *asked_at(const pqbi_inquiry *inquiry, unsigned place)
{
    const pqbi_answers *const answers = &inquiry->answers;

    for (size_t i = 0; i < answers->count; i++)
        if (answers->items[i].place == place)
            return &answers->items[i];
    return NULL;
}

/* Brings the facts up to date with the answers, and returns the length of the next series. */
static unsigned plan_series(pqbi_inquiry *inquiry)
{
    pqbi_answers *const answers = &inquiry->answers;
    unsigned length = OWN_QUESTIONS;

    inquiry->why = pqbi_assemble_facts(inquiry);
    for (size_t i = 0; i < answers->count; i++)
        answers->items[i].place = answers->items[i].result == NULL ? length++ : 0;
    return length;
}

unsigned pqbi_inquiry_start(pqbi_inquiry *inquiry, pqbi_store *store)
{
    /* Of a series that was dropped, some answers are missing, and the others may have come late. */
    if (inquiry->follow_ups == 0 || inquiry->is_asking || store != inquiry->store) {
        pqbi_inquiry_reset(inquiry);
        inquiry->store = store;
        const uint64_t generation = store != NULL ? pqbi_store_generation(store) : 0;
        inquiry->generation = generation != inquiry->last_generation ? generation : 0;
        inquiry->length = plan_series(inquiry);
        /* What the store's answers forbid counts only once the session is known to be theirs. */
        if (inquiry->why != PQBI_WHY_NONE && inquiry->why != PQBI_WHY_NO_MEMORY &&
            inquiry->facts.tables != NULL) {
            pqbi_dependencies_free(&inquiry->facts.dependencies);
            inquiry->why = pqbi_follow_text(&inquiry->facts);
        }
        if (inquiry->why == PQBI_WHY_NONE)
            inquiry->session_question = pqbi_make_question(&inquiry->facts, PQBI_ASK_SESSION, 0);
    }
    inquiry->is_asking = true;
    inquiry->answered = 0;
    return inquiry->first_question += QUESTION_NUMBERS;
}

bool pqbi_inquiry_question(pqbi_inquiry *inquiry, unsigned n, pqbi_request *request, bool *describe)
{
    const pqbi_facts *const facts = &inquiry->facts;
    const unsigned place = n - inquiry->first_question;

    /* The description goes even after a failure, which its answer then reports. */
    *describe = place == 0;
    if (*describe) {
        *request = (pqbi_request){
            .sql = inquiry->sql, .count = (int)facts->width, .types = facts->declared_types};
        return true;
    }
    if (!inquiry->is_asking || place >= inquiry->length || inquiry->why != PQBI_WHY_NONE)
        return false;

    const pqbi_question *const question =
        place < OWN_QUESTIONS ? &inquiry->session_question : &asked_at(inquiry, place)->question;
    if (question->key.failed || !pqbi_write_question(&inquiry->space, question, facts, request))
        inquiry->why = PQBI_WHY_NO_MEMORY;
    return inquiry->why == PQBI_WHY_NONE;
}

/* ---- Answers ---- */

static pqbi_merge_reason copy_into(PGresult **copy, const PGresult *answer)
{
    PQclear(*copy);
    *copy = PQcopyResult(answer, PG_COPYRES_TUPLES);
    return *copy != NULL || answer == NULL ? PQBI_WHY_NONE : PQBI_WHY_NO_MEMORY;
}

static pqbi_merge_reason take_answer(pqbi_inquiry *inquiry, unsigned place, const PGresult *answer)
{
    pqbi_facts *const facts = &inquiry->facts;

    if (place >= OWN_QUESTIONS)
        return copy_into(&asked_at(inquiry, place)->result, answer);
    if (place > 0)
        return copy_into(&inquiry->session, answer);
    if (answer != NULL && (size_t)PQnparams(answer) != facts->width)
        return PQBI_WHY_VALUE_TYPE;
    for (size_t i = 0; answer != NULL && i < facts->width; i++)
        facts->parameter_types[i] = PQparamtype(answer, (int)i);
    return copy_into(&inquiry->description, answer);
}

/* Answers from before this series count only if they were given in the same context. */
static pqbi_merge_reason check_context(pqbi_inquiry *inquiry)
{
    const pqbi_session_facts *const session = &inquiry->facts.session;
    pqbi_buffer context = {0};
    const pqbi_merge_reason why =
        pqbi_read_answer(&inquiry->facts, PQBI_ASK_SESSION, 0, inquiry->session);

    if (why != PQBI_WHY_NONE)
        return why;
    pqbi_buffer_format(&context, "%d%s%s", session->is_replica, session->session_literal,
                       session->role_name);
    if (context.failed || inquiry->answers.context.failed) {
        pqbi_buffer_free(&context);
        return PQBI_WHY_NO_MEMORY;
    }
    if (inquiry->answers.context.length > 0 &&
        strcmp(context.bytes, inquiry->answers.context.bytes) != 0) {
        pqbi_answers_free(&inquiry->answers);
        pqbi_dependencies_free(&inquiry->facts.dependencies);
    }
    pqbi_buffer_free(&inquiry->answers.context);
    inquiry->answers.context = context;
    return PQBI_WHY_NONE;
}

static pqbi_progress conclude_series(pqbi_inquiry *inquiry)
{
    inquiry->why = check_context(inquiry);
    if (inquiry->why != PQBI_WHY_NONE)
        return PQBI_INQUIRY_FAILED;
    inquiry->length = plan_series(inquiry);
    if (inquiry->why == PQBI_WHY_NONE && inquiry->length > OWN_QUESTIONS) {
        if (inquiry->follow_ups++ < MOST_FOLLOW_UPS)
            return PQBI_INQUIRY_GOES_ON;
        inquiry->why = PQBI_WHY_MANY_TABLES;
    }
    /* Answers that forbid merging are worth keeping too. */
    if (inquiry->store != NULL && inquiry->length == OWN_QUESTIONS &&
        inquiry->facts.tables != NULL && inquiry->why != PQBI_WHY_NO_MEMORY)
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

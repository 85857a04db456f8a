#include "catalog/inquiry.h"

#include "catalog/dependencies.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* More than a series has. */
    QUESTION_NUMBERS = 128,
    /* Each trigger, and each view within a view, takes one or two more series. */
    MOST_FOLLOW_UPS = 8
};

static pqbi_merge_reason shape_reason(pqbi_shape_status status)
{
    static const pqbi_merge_reason reasons[] = {
        [PQBI_SHAPE_OK] = PQBI_WHY_NONE,
        [PQBI_SHAPE_NO_MEMORY] = PQBI_WHY_NO_MEMORY,
        [PQBI_SHAPE_UNKNOWN] = PQBI_WHY_GRAMMAR,
        [PQBI_SHAPE_UNSURE_NAME] = PQBI_WHY_UNSURE_NAME,
        [PQBI_SHAPE_WRITING_WITH] = PQBI_WHY_WRITING_WITH,
        [PQBI_SHAPE_MANY_TABLES] = PQBI_WHY_MANY_TABLES,
        [PQBI_SHAPE_JOINED_STAR] = PQBI_WHY_JOINED_STAR,
        [PQBI_SHAPE_SEVERAL_ROWS] = PQBI_WHY_SEVERAL_ROWS,
        [PQBI_SHAPE_NO_KEY] = PQBI_WHY_NO_KEY,
        [PQBI_SHAPE_MISPLACED_PARAMETER] = PQBI_WHY_MISPLACED_PARAMETER,
        [PQBI_SHAPE_SYSTEM_COLUMN] = PQBI_WHY_SYSTEM_COLUMN,
    };
    return reasons[status];
}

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

    const pqbi_shape_status status = pqbi_shape_parse(&inquiry->shape, inquiry->sql, dialect);
    inquiry->is_readable = status == PQBI_SHAPE_OK;
    return shape_reason(status);
}

void pqbi_inquiry_reset(pqbi_inquiry *inquiry)
{
    (void)pqbi_inquiry_start(inquiry);
    pqbi_question_space_free(&inquiry->question);
    pqbi_facts_forget(&inquiry->facts);
    pqbi_dependencies_free(&inquiry->facts.dependencies);
    inquiry->why = PQBI_WHY_NONE;
    inquiry->follow_ups = 0;
    inquiry->with_citus = false;
}

void pqbi_inquiry_free(pqbi_inquiry *inquiry)
{
    pqbi_inquiry_reset(inquiry);
    pqbi_shape_free(&inquiry->shape);
    free(inquiry->types);
    free(inquiry->sql);
}

unsigned pqbi_inquiry_start(pqbi_inquiry *inquiry)
{
    inquiry->answered = 0;
    return inquiry->first_question += QUESTION_NUMBERS;
}

bool pqbi_inquiry_question(pqbi_inquiry *inquiry, unsigned n, pqbi_request *request, bool *describe)
{
    pqbi_facts *const facts = &inquiry->facts;
    const pqbi_question question = pqbi_question_at(facts, n - inquiry->first_question);

    /* The description goes even after a failure, which its answer then reports. */
    *describe = question.topic == PQBI_ASK_DESCRIPTION;
    if (*describe) {
        if (inquiry->follow_ups == 0)
            inquiry->why = pqbi_follow_text(facts);
        *request = (pqbi_request){
            .sql = inquiry->sql, .count = (int)facts->width, .types = facts->declared_types};
        return true;
    }
    if (question.topic != PQBI_ASK_NOTHING && inquiry->why == PQBI_WHY_NONE) {
        if (pqbi_write_question(&inquiry->question, question, facts, inquiry->with_citus, request))
            return true;
        inquiry->why = PQBI_WHY_NO_MEMORY;
    }
    pqbi_question_space_free(&inquiry->question);
    return false;
}

static pqbi_progress fail(pqbi_inquiry *inquiry, pqbi_merge_reason why)
{
    (void)pqbi_inquiry_start(inquiry);
    inquiry->why = why;
    return PQBI_INQUIRY_FAILED;
}

static bool lists_parameter_types(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->width; i++)
        if (facts->parameter_types[i] != InvalidOid &&
            pqbi_find_type(facts, facts->parameter_types[i]) == NULL)
            return false;
    return true;
}

/*
 * The questions all leave before any answer comes, so they can lack three things: a parameter's
 * type that neither the tables nor the text led to, the knowledge that Citus's catalog is there,
 * and what the answers lead to.
 */
static pqbi_progress conclude_series(pqbi_inquiry *inquiry)
{
    pqbi_facts *const facts = &inquiry->facts;
    const bool missed_citus = facts->statement.has_citus && !inquiry->with_citus;
    const bool starts_over =
        inquiry->follow_ups == 0 && (missed_citus || !lists_parameter_types(facts));
    const pqbi_extent asked = facts->dependencies.extent;
    bool grew = false;
    const pqbi_merge_reason why = pqbi_follow_answers(facts, &grew);

    if (why != PQBI_WHY_NONE)
        return fail(inquiry, why);
    if (!grew && !starts_over)
        return missed_citus ? fail(inquiry, PQBI_WHY_DISTRIBUTED) : PQBI_INQUIRY_DONE;
    if (inquiry->follow_ups++ == MOST_FOLLOW_UPS)
        return fail(inquiry, PQBI_WHY_MANY_TABLES);
    facts->answered = starts_over ? (pqbi_extent){0} : asked;
    inquiry->with_citus = facts->statement.has_citus;
    return PQBI_INQUIRY_GOES_ON;
}

pqbi_progress pqbi_inquiry_answer(pqbi_inquiry *inquiry, unsigned n, const PGresult *answer)
{
    pqbi_facts *const facts = &inquiry->facts;

    /* The questions may be dropped at any point, and only an unbroken series of answers counts. */
    if (n - inquiry->first_question != inquiry->answered)
        return PQBI_INQUIRY_WAITS;
    if (inquiry->why == PQBI_WHY_NONE)
        inquiry->why = pqbi_read_answer(facts, pqbi_question_at(facts, inquiry->answered), answer);
    if (inquiry->why != PQBI_WHY_NONE)
        return fail(inquiry, inquiry->why);
    return pqbi_question_at(facts, ++inquiry->answered).topic == PQBI_ASK_NOTHING
               ? conclude_series(inquiry)
               : PQBI_INQUIRY_WAITS;
}

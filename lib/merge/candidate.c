/* The life of one candidate: its questions, its verdicts, and its rests after failures. */
#include "merge/candidate.h"

#include <stdlib.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* Another connection may have dropped the trigger, or added the index. */
    RUNS_BETWEEN_QUESTIONS = 1000,
    /* A success cancels one demerit. */
    DEMERITS_PER_FAILURE = 4,
    DEMERITS_TO_REST = 12,
    FIRST_REST_RUNS = 16,
    MOST_REST_DOUBLINGS = 6,
    /* So many in a row suggest that a parameter's type is stale. */
    BAD_ROWS_TO_ASK = 32
};

static pqbi_merge_reason shape_reason(pqbi_shape_status status)
{
    static const pqbi_merge_reason reasons[] = {
        [PQBI_SHAPE_OK] = PQBI_WHY_NONE,
        [PQBI_SHAPE_NO_MEMORY] = PQBI_WHY_NO_MEMORY,
        [PQBI_SHAPE_UNKNOWN] = PQBI_WHY_GRAMMAR,
        [PQBI_SHAPE_UNSURE_NAME] = PQBI_WHY_UNSURE_NAME,
        [PQBI_SHAPE_SUBQUERY] = PQBI_WHY_SUBQUERY,
        [PQBI_SHAPE_JOIN] = PQBI_WHY_JOIN,
        [PQBI_SHAPE_SEVERAL_ROWS] = PQBI_WHY_SEVERAL_ROWS,
        [PQBI_SHAPE_NO_KEY] = PQBI_WHY_NO_KEY,
        [PQBI_SHAPE_MISPLACED_PARAMETER] = PQBI_WHY_MISPLACED_PARAMETER,
        [PQBI_SHAPE_SYSTEM_COLUMN] = PQBI_WHY_SYSTEM_COLUMN,
    };
    return reasons[status];
}

static pqbi_merge_reason read_form(pqbi_candidate *candidate, const pqbi_form *form)
{
    candidate->sql = malloc(form->sql_length + 1);
    candidate->declared_types = calloc(2 * candidate->width + 1, sizeof(Oid));
    if (candidate->sql == NULL || candidate->declared_types == NULL)
        return PQBI_WHY_NO_MEMORY;
    memcpy(candidate->sql, form->sql, form->sql_length);
    candidate->sql[form->sql_length] = '\0';
    candidate->types = candidate->declared_types + candidate->width;
    for (size_t i = 0; i < candidate->width; i++)
        candidate->types[i] = candidate->declared_types[i] = form->types[i];

    if (form->what.traits & PQBI_SQL_NEVER_PREPARE)
        return PQBI_WHY_TIME_LITERAL;
    if (candidate->width > MAX_WIDTH)
        return PQBI_WHY_LARGE_VALUE;
    return shape_reason(pqbi_shape_parse(&candidate->shape, candidate->sql, candidate->dialect));
}

pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_candidate *const candidate = malloc(sizeof *candidate);
    if (candidate == NULL)
        return NULL;

    *candidate = (pqbi_candidate){.holders = 1,
                                  .hash = form->hash,
                                  .width = form->value_count,
                                  .result_format = form->result_format,
                                  .dialect = dialect};
    candidate->why = read_form(candidate, form);
    candidate->state =
        candidate->why == PQBI_WHY_NONE ? PQBI_CANDIDATE_UNASKED : PQBI_CANDIDATE_HOPELESS;
    if (candidate->why != PQBI_WHY_NO_MEMORY)
        return candidate;
    pqbi_candidate_release(candidate);
    return NULL;
}

static void drop_answers(pqbi_candidate *candidate)
{
    for (size_t i = 0; i < PQBI_QUESTION_COUNT; i++) {
        PQclear(candidate->answers[i]);
        candidate->answers[i] = NULL;
    }
    pqbi_question_space_free(&candidate->question);
}

void pqbi_candidate_hold(pqbi_candidate *candidate)
{
    candidate->holders++;
}

void pqbi_candidate_release(pqbi_candidate *candidate)
{
    if (candidate == NULL || --candidate->holders > 0)
        return;
    drop_answers(candidate);
    pqbi_recipe_free(&candidate->recipe);
    pqbi_shape_free(&candidate->shape);
    free(candidate->declared_types);
    free(candidate->sql);
    free(candidate);
}

/* The recipe stays until the next is made, since a chunk may still point into it. */
static void ask_again(pqbi_candidate *candidate)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return;
    candidate->state = PQBI_CANDIDATE_UNASKED;
    candidate->types_were_asked = false;
    candidate->bad_rows = 0;
}

void pqbi_candidate_forget(pqbi_candidate *candidate)
{
    ask_again(candidate);
    candidate->runs_to_wait = candidate->demerits = candidate->rests = 0;
}

/* ---- Questions ---- */

static void refuse(pqbi_candidate *candidate, pqbi_merge_reason why)
{
    candidate->state = PQBI_CANDIDATE_REFUSED;
    candidate->why = why;
    candidate->runs_to_wait = why == PQBI_WHY_NO_MEMORY ? 1 : RUNS_BETWEEN_QUESTIONS;
}

bool pqbi_candidate_question(pqbi_candidate *candidate, unsigned n, pqbi_request *request,
                             bool *describe)
{
    *describe = n == PQBI_ASK_DESCRIPTION;
    if (*describe) {
        drop_answers(candidate);
        *request = (pqbi_request){.sql = candidate->sql,
                                  .count = (int)candidate->width,
                                  .types = candidate->declared_types};
        return true;
    }
    if (n >= PQBI_QUESTION_COUNT)
        return false;
    if (pqbi_write_question(&candidate->question, (pqbi_question)n, &candidate->shape,
                            candidate->types, candidate->width, request))
        return true;
    refuse(candidate, PQBI_WHY_NO_MEMORY);
    return false;
}

static bool covers_all_types(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->width; i++)
        if (pqbi_type_fact(facts, facts->types[i], PQBI_TYPE_OID) == NULL)
            return false;
    return true;
}

static void judge(pqbi_candidate *candidate)
{
    const pqbi_facts facts = {&candidate->shape, candidate->width, candidate->declared_types,
                              candidate->types, candidate->answers};

    /* Seldom: a function's argument has a type that neither the table nor the text led to. */
    if (!covers_all_types(&facts) && !candidate->types_were_asked) {
        candidate->types_were_asked = true;
        return;
    }
    pqbi_recipe_free(&candidate->recipe);
    const pqbi_merge_reason why = pqbi_judge(&facts, &candidate->recipe);
    if (why == PQBI_WHY_NONE)
        candidate->state = PQBI_CANDIDATE_READY;
    else
        refuse(candidate, why);
}

void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer)
{
    if (candidate->state != PQBI_CANDIDATE_UNASKED || n >= PQBI_QUESTION_COUNT)
        return;
    if (n == PQBI_ASK_DESCRIPTION) {
        if ((size_t)PQnparams(answer) != candidate->width) {
            refuse(candidate, PQBI_WHY_VALUE_TYPE);
            return;
        }
        for (size_t i = 0; i < candidate->width; i++)
            candidate->types[i] = PQparamtype(answer, (int)i);
    }

    PQclear(candidate->answers[n]);
    candidate->answers[n] = PQcopyResult(answer, PG_COPYRES_ATTRS | PG_COPYRES_TUPLES);
    if (candidate->answers[n] == NULL) {
        refuse(candidate, PQBI_WHY_NO_MEMORY);
        return;
    }
    for (size_t i = 0; i < PQBI_QUESTION_COUNT; i++)
        if (candidate->answers[i] == NULL)
            return;
    judge(candidate);
    drop_answers(candidate);
}

/* ---- Verdicts ---- */

static pqbi_merge_reason obstacle(pqbi_candidate *candidate, size_t run_length)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return candidate->why;
    if (run_length <
        (candidate->state == PQBI_CANDIDATE_READY ? candidate->recipe.least_run : PQBI_LEAST_RUN))
        return candidate->state == PQBI_CANDIDATE_REFUSED ? candidate->why : PQBI_WHY_SHORT_RUN;
    if (candidate->runs_to_wait > 0) {
        candidate->runs_to_wait--;
        return candidate->state == PQBI_CANDIDATE_REFUSED ? candidate->why : PQBI_WHY_RESTING;
    }
    if (candidate->state == PQBI_CANDIDATE_REFUSED)
        ask_again(candidate);
    return PQBI_WHY_NONE;
}

pqbi_verdict pqbi_candidate_verdict(pqbi_candidate *candidate, size_t run_length,
                                    pqbi_merge_reason *why)
{
    const pqbi_merge_reason found = obstacle(candidate, run_length);

    if (found != PQBI_WHY_NONE) {
        *why = found;
        return PQBI_VERDICT_SINGLE;
    }
    return candidate->state == PQBI_CANDIDATE_READY ? PQBI_VERDICT_MERGE : PQBI_VERDICT_ASK;
}

/* ---- The record ---- */

void pqbi_candidate_succeeded(pqbi_candidate *candidate, bool needs_old_guard)
{
    candidate->recipe.guard_first = needs_old_guard && candidate->shape.verb != PQBI_VERB_SELECT;
    candidate->bad_rows = 0;
    if (candidate->demerits > 0)
        candidate->demerits--;
    else
        candidate->rests = 0;
}

static void add_demerits(pqbi_candidate *candidate)
{
    candidate->demerits += DEMERITS_PER_FAILURE;
    if (candidate->demerits < DEMERITS_TO_REST)
        return;
    /* One more failure after the rest starts a longer one. */
    candidate->demerits = DEMERITS_TO_REST - 1;
    candidate->runs_to_wait = (unsigned)FIRST_REST_RUNS << candidate->rests;
    candidate->rests += candidate->rests < MOST_REST_DOUBLINGS;
}

static bool has_prefix(const char *text, const char *prefix)
{
    return text != NULL && strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool quotes(const PGresult *error, const char *text)
{
    const char *const message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
    return message != NULL && strstr(message, text) != NULL;
}

bool pqbi_candidate_failed(pqbi_candidate *candidate, const PGresult *error, bool independent)
{
    const char *const state = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    if (quotes(error, PQBI_SNAPSHOT_TOO_OLD)) {
        candidate->recipe.guard_first = candidate->shape.verb != PQBI_VERB_SELECT;
        add_demerits(candidate);
        return false;
    }
    /* Conflicts, cancels and failed transactions say nothing about the statement. */
    if (has_prefix(state, "40") || has_prefix(state, "25P02") || has_prefix(state, "57"))
        return true;

    const bool broke_constraint = has_prefix(state, "23");
    const bool equal_keys = has_prefix(state, "21") || quotes(error, PQBI_KEYS_EQUAL);
    const bool bad_value =
        has_prefix(state, "22") && !equal_keys && !quotes(error, PQBI_TABLE_CHANGED);
    if (independent && (broke_constraint || bad_value)) {
        if (bad_value && ++candidate->bad_rows == BAD_ROWS_TO_ASK)
            ask_again(candidate);
        return true;
    }
    if (!broke_constraint && !equal_keys)
        ask_again(candidate);
    add_demerits(candidate);
    return true;
}

/* The life of one candidate: its questions, its verdicts, and how it backs off after failures. */
#include "merge/candidate.h"

#include "merge/catalog/guard.h"
#include "merge/rewrite/rewrite.h"

#include <stdlib.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* Another connection may have dropped the trigger, or added the index. */
    RUNS_BETWEEN_QUESTIONS = 1000,
    /* A success takes 1 off the score. */
    SCORE_PER_FAILURE = 4,
    SCORE_TO_BACK_OFF = 12,
    FIRST_BACKOFF_RUNS = 16,
    MOST_BACKOFF_DOUBLINGS = 6,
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
    const size_t width = form->value_count;

    candidate->sql = malloc(form->sql_length + 1);
    candidate->types = calloc(2 * width + 1, sizeof(Oid));
    if (candidate->sql == NULL || candidate->types == NULL)
        return PQBI_WHY_NO_MEMORY;
    memcpy(candidate->sql, form->sql, form->sql_length);
    candidate->sql[form->sql_length] = '\0';
    for (size_t i = 0; i < width; i++)
        candidate->types[i] = candidate->types[width + i] = form->types[i];
    candidate->facts = (pqbi_facts){.shape = &candidate->shape,
                                    .width = width,
                                    .declared_types = candidate->types,
                                    .parameter_types = candidate->types + width};

    if (form->what.traits & PQBI_SQL_NEVER_PREPARE)
        return PQBI_WHY_TIME_LITERAL;
    if (width > MAX_WIDTH)
        return PQBI_WHY_LARGE_VALUE;
    return shape_reason(pqbi_shape_parse(&candidate->shape, candidate->sql, candidate->dialect));
}

pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_candidate *const candidate = malloc(sizeof *candidate);
    if (candidate == NULL)
        return NULL;

    *candidate = (pqbi_candidate){
        .holders = 1, .hash = form->hash, .result_format = form->result_format, .dialect = dialect};
    candidate->why = read_form(candidate, form);
    candidate->state =
        candidate->why == PQBI_WHY_NONE ? PQBI_CANDIDATE_UNASKED : PQBI_CANDIDATE_HOPELESS;
    if (candidate->why != PQBI_WHY_NO_MEMORY)
        return candidate;
    pqbi_candidate_release(candidate);
    return NULL;
}

void pqbi_candidate_hold(pqbi_candidate *candidate)
{
    candidate->holders++;
}

void pqbi_candidate_release(pqbi_candidate *candidate)
{
    if (candidate == NULL || --candidate->holders > 0)
        return;
    pqbi_question_space_free(&candidate->question);
    pqbi_facts_forget(&candidate->facts);
    pqbi_recipe_free(&candidate->recipe);
    pqbi_shape_free(&candidate->shape);
    free(candidate->types);
    free(candidate->sql);
    free(candidate);
}

/* A chunk may still point into the recipe's SQL, so the recipe stays until the next is made. */
static void ask_again(pqbi_candidate *candidate)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return;
    candidate->state = PQBI_CANDIDATE_UNASKED;
    candidate->answered = 0;
    candidate->is_follow_up = candidate->with_citus = false;
    candidate->bad_rows = 0;
}

void pqbi_candidate_forget(pqbi_candidate *candidate)
{
    ask_again(candidate);
    candidate->runs_to_wait = candidate->failure_score = candidate->backoffs = 0;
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
    const pqbi_question question = pqbi_question_at(n);

    *describe = question.topic == PQBI_ASK_DESCRIPTION;
    if (*describe) {
        *request = (pqbi_request){.sql = candidate->sql,
                                  .count = (int)candidate->facts.width,
                                  .types = candidate->facts.declared_types};
        return true;
    }
    if (n < pqbi_question_count(&candidate->shape)) {
        if (pqbi_write_question(&candidate->question, question, &candidate->facts,
                                candidate->with_citus, request))
            return true;
        refuse(candidate, PQBI_WHY_NO_MEMORY);
    }
    pqbi_question_space_free(&candidate->question);
    return false;
}

static bool lists_parameter_types(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->width; i++)
        if (pqbi_find_type(facts, facts->parameter_types[i]) == NULL)
            return false;
    return true;
}

/*
 * The questions all leave before any answer comes, so they can lack two things: a parameter's type
 * that neither the tables nor the text led to, and the knowledge that Citus's catalog is there.
 */
static void judge(pqbi_candidate *candidate)
{
    const pqbi_facts *const facts = &candidate->facts;
    const bool missed_citus = facts->statement.has_citus && !candidate->with_citus;

    if (!candidate->is_follow_up && (missed_citus || !lists_parameter_types(facts))) {
        candidate->is_follow_up = true;
        candidate->with_citus = facts->statement.has_citus;
        return;
    }
    pqbi_recipe_free(&candidate->recipe);
    const pqbi_merge_reason why =
        missed_citus ? PQBI_WHY_DISTRIBUTED : pqbi_judge(facts, &candidate->recipe);
    if (why == PQBI_WHY_NONE)
        candidate->state = PQBI_CANDIDATE_READY;
    else
        refuse(candidate, why);
}

void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer)
{
    /* The questions may be dropped at any point, and only an unbroken series of answers counts. */
    if (candidate->state != PQBI_CANDIDATE_UNASKED || (n > 0 && n != candidate->answered))
        return;

    const pqbi_merge_reason why = pqbi_read_answer(&candidate->facts, pqbi_question_at(n), answer);
    candidate->answered = why == PQBI_WHY_NONE ? n + 1 : 0;
    if (why != PQBI_WHY_NONE)
        refuse(candidate, why);
    if (candidate->answered == pqbi_question_count(&candidate->shape)) {
        candidate->answered = 0;
        judge(candidate);
    }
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
        return candidate->state == PQBI_CANDIDATE_REFUSED ? candidate->why : PQBI_WHY_BACKING_OFF;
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

void pqbi_candidate_succeeded(pqbi_candidate *candidate, bool needs_age)
{
    candidate->recipe.guard_first = needs_age && candidate->shape.verb != PQBI_VERB_SELECT;
    candidate->bad_rows = 0;
    if (candidate->failure_score > 0)
        candidate->failure_score--;
    else
        candidate->backoffs = 0;
}

static void record_failure(pqbi_candidate *candidate)
{
    candidate->failure_score += SCORE_PER_FAILURE;
    if (candidate->failure_score < SCORE_TO_BACK_OFF)
        return;
    /* One more failure after this pause starts a longer one. */
    candidate->failure_score = SCORE_TO_BACK_OFF - 1;
    candidate->runs_to_wait = (unsigned)FIRST_BACKOFF_RUNS << candidate->backoffs;
    candidate->backoffs += candidate->backoffs < MOST_BACKOFF_DOUBLINGS;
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
        record_failure(candidate);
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
    record_failure(candidate);
    return true;
}

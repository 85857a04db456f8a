/* The life of one rule: its questions, its verdicts, and its rests after failures. */
#include "merge/rule.h"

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

static pqbi_merge_reason read_form(pqbi_rule *rule, const pqbi_form *form)
{
    rule->sql = malloc(form->sql_length + 1);
    rule->declared_types = calloc(2 * rule->width + 1, sizeof(Oid));
    if (rule->sql == NULL || rule->declared_types == NULL)
        return PQBI_WHY_NO_MEMORY;
    memcpy(rule->sql, form->sql, form->sql_length);
    rule->sql[form->sql_length] = '\0';
    rule->types = rule->declared_types + rule->width;
    for (size_t i = 0; i < rule->width; i++)
        rule->types[i] = rule->declared_types[i] = form->types[i];

    if (form->what.traits & PQBI_SQL_NEVER_PREPARE)
        return PQBI_WHY_TIME_LITERAL;
    if (rule->width > MAX_WIDTH)
        return PQBI_WHY_LARGE_VALUE;
    return shape_reason(pqbi_shape_parse(&rule->shape, rule->sql, rule->dialect));
}

pqbi_rule *pqbi_rule_new(const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_rule *const rule = malloc(sizeof *rule);
    if (rule == NULL)
        return NULL;

    *rule = (pqbi_rule){.holders = 1,
                        .hash = form->hash,
                        .width = form->value_count,
                        .result_format = form->result_format,
                        .dialect = dialect};
    rule->why = read_form(rule, form);
    rule->state = rule->why == PQBI_WHY_NONE ? PQBI_RULE_UNASKED : PQBI_RULE_HOPELESS;
    if (rule->why != PQBI_WHY_NO_MEMORY)
        return rule;
    pqbi_rule_release(rule);
    return NULL;
}

static void drop_answers(pqbi_rule *rule)
{
    for (size_t i = 0; i < PQBI_QUESTION_COUNT; i++) {
        PQclear(rule->answers[i]);
        rule->answers[i] = NULL;
    }
    pqbi_question_space_free(&rule->question);
}

void pqbi_rule_hold(pqbi_rule *rule)
{
    rule->holders++;
}

void pqbi_rule_release(pqbi_rule *rule)
{
    if (rule == NULL || --rule->holders > 0)
        return;
    drop_answers(rule);
    pqbi_recipe_free(&rule->recipe);
    pqbi_shape_free(&rule->shape);
    free(rule->declared_types);
    free(rule->sql);
    free(rule);
}

/* The recipe stays until the next is made, since a chunk may still point into it. */
static void ask_again(pqbi_rule *rule)
{
    if (rule->state == PQBI_RULE_HOPELESS)
        return;
    rule->state = PQBI_RULE_UNASKED;
    rule->types_were_asked = false;
    rule->bad_rows = 0;
}

void pqbi_rule_forget(pqbi_rule *rule)
{
    ask_again(rule);
    rule->runs_to_wait = rule->demerits = rule->rests = 0;
}

/* ---- Questions ---- */

static void refuse(pqbi_rule *rule, pqbi_merge_reason why)
{
    rule->state = PQBI_RULE_REFUSED;
    rule->why = why;
    rule->runs_to_wait = why == PQBI_WHY_NO_MEMORY ? 1 : RUNS_BETWEEN_QUESTIONS;
}

bool pqbi_rule_question(pqbi_rule *rule, unsigned n, pqbi_request *request, bool *describe)
{
    *describe = n == PQBI_ASK_DESCRIPTION;
    if (*describe) {
        drop_answers(rule);
        *request = (pqbi_request){
            .sql = rule->sql, .count = (int)rule->width, .types = rule->declared_types};
        return true;
    }
    if (n >= PQBI_QUESTION_COUNT)
        return false;
    if (pqbi_write_question(&rule->question, (pqbi_question)n, &rule->shape, rule->types,
                            rule->width, request))
        return true;
    refuse(rule, PQBI_WHY_NO_MEMORY);
    return false;
}

static bool covers_all_types(const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->width; i++)
        if (pqbi_type_fact(facts, facts->types[i], PQBI_TYPE_OID) == NULL)
            return false;
    return true;
}

static void judge(pqbi_rule *rule)
{
    const pqbi_facts facts = {&rule->shape, rule->width, rule->declared_types, rule->types,
                              rule->answers};

    /* Seldom: a function's argument has a type that neither the table nor the text led to. */
    if (!covers_all_types(&facts) && !rule->types_were_asked) {
        rule->types_were_asked = true;
        return;
    }
    pqbi_recipe_free(&rule->recipe);
    const pqbi_merge_reason why = pqbi_judge(&facts, &rule->recipe);
    if (why == PQBI_WHY_NONE)
        rule->state = PQBI_RULE_READY;
    else
        refuse(rule, why);
}

void pqbi_rule_answer(pqbi_rule *rule, unsigned n, const PGresult *answer)
{
    if (rule->state != PQBI_RULE_UNASKED || n >= PQBI_QUESTION_COUNT)
        return;
    if (n == PQBI_ASK_DESCRIPTION) {
        if ((size_t)PQnparams(answer) != rule->width) {
            refuse(rule, PQBI_WHY_VALUE_TYPE);
            return;
        }
        for (size_t i = 0; i < rule->width; i++)
            rule->types[i] = PQparamtype(answer, (int)i);
    }

    PQclear(rule->answers[n]);
    rule->answers[n] = PQcopyResult(answer, PG_COPYRES_ATTRS | PG_COPYRES_TUPLES);
    if (rule->answers[n] == NULL) {
        refuse(rule, PQBI_WHY_NO_MEMORY);
        return;
    }
    for (size_t i = 0; i < PQBI_QUESTION_COUNT; i++)
        if (rule->answers[i] == NULL)
            return;
    judge(rule);
    drop_answers(rule);
}

/* ---- Verdicts ---- */

static pqbi_merge_reason obstacle(pqbi_rule *rule, size_t run_length)
{
    if (rule->state == PQBI_RULE_HOPELESS)
        return rule->why;
    if (run_length < (rule->state == PQBI_RULE_READY ? rule->recipe.least_run : PQBI_LEAST_RUN))
        return rule->state == PQBI_RULE_REFUSED ? rule->why : PQBI_WHY_SHORT_RUN;
    if (rule->runs_to_wait > 0) {
        rule->runs_to_wait--;
        return rule->state == PQBI_RULE_REFUSED ? rule->why : PQBI_WHY_RESTING;
    }
    if (rule->state == PQBI_RULE_REFUSED)
        ask_again(rule);
    return PQBI_WHY_NONE;
}

pqbi_verdict pqbi_rule_verdict(pqbi_rule *rule, size_t run_length, pqbi_merge_reason *why)
{
    const pqbi_merge_reason found = obstacle(rule, run_length);

    if (found != PQBI_WHY_NONE) {
        *why = found;
        return PQBI_VERDICT_SINGLE;
    }
    return rule->state == PQBI_RULE_READY ? PQBI_VERDICT_MERGE : PQBI_VERDICT_ASK;
}

/* ---- The record ---- */

void pqbi_rule_succeeded(pqbi_rule *rule, bool needs_old_guard)
{
    rule->recipe.guard_first = needs_old_guard && rule->shape.verb != PQBI_VERB_SELECT;
    rule->bad_rows = 0;
    if (rule->demerits > 0)
        rule->demerits--;
    else
        rule->rests = 0;
}

static void add_demerits(pqbi_rule *rule)
{
    rule->demerits += DEMERITS_PER_FAILURE;
    if (rule->demerits < DEMERITS_TO_REST)
        return;
    /* One more failure after the rest starts a longer one. */
    rule->demerits = DEMERITS_TO_REST - 1;
    rule->runs_to_wait = (unsigned)FIRST_REST_RUNS << rule->rests;
    rule->rests += rule->rests < MOST_REST_DOUBLINGS;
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

bool pqbi_rule_failed(pqbi_rule *rule, const PGresult *error, bool independent)
{
    const char *const state = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    if (quotes(error, PQBI_SNAPSHOT_TOO_OLD)) {
        rule->recipe.guard_first = rule->shape.verb != PQBI_VERB_SELECT;
        add_demerits(rule);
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
        if (bad_value && ++rule->bad_rows == BAD_ROWS_TO_ASK)
            ask_again(rule);
        return true;
    }
    if (!broke_constraint && !equal_keys)
        ask_again(rule);
    add_demerits(rule);
    return true;
}

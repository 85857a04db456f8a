/* The life of one candidate: its questions, what their answers show, and how it backs off after
 * failures. */
#include "speed/merge/candidate.h"

#include "catalog/guard.h"
#include "catalog/leads.h"
#include "speed/merge/rewrite/rewrite.h"

#include <stdlib.h>

enum {
    MAX_WIDTH = 1600, /* a select list can hold little more */
    /* More than a series has. */
    QUESTION_NUMBERS = 128,
    /* Each trigger, and each view within a view, takes one or two more series. */
    MOST_FOLLOW_UPS = 8,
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
    pqbi_leads_free(&candidate->facts.leads);
    pqbi_recipe_free(&candidate->recipe);
    pqbi_shape_free(&candidate->shape);
    free(candidate->types);
    free(candidate->sql);
    free(candidate);
}

unsigned pqbi_candidate_first_question(pqbi_candidate *candidate)
{
    candidate->answered = 0;
    return candidate->first_question += QUESTION_NUMBERS;
}

/* A chunk may still point into the recipe's SQL, so the recipe stays until the next is made. */
void pqbi_candidate_ask_again(pqbi_candidate *candidate)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return;
    candidate->state = PQBI_CANDIDATE_UNASKED;
    (void)pqbi_candidate_first_question(candidate);
    pqbi_facts_forget(&candidate->facts);
    pqbi_leads_free(&candidate->facts.leads);
    candidate->follow_ups = 0;
    candidate->with_citus = candidate->is_doubted = false;
    candidate->account.prepaid = candidate->account.follows_up = false;
    candidate->bad_rows = 0;
}

void pqbi_candidate_forget(pqbi_candidate *candidate)
{
    pqbi_candidate_ask_again(candidate);
    candidate->runs_to_wait = candidate->failure_score = candidate->backoffs = 0;
}

/* ---- Questions ---- */

static void refuse(pqbi_candidate *candidate, pqbi_merge_reason why)
{
    candidate->state = PQBI_CANDIDATE_REFUSED;
    candidate->why = why;
    candidate->account.prepaid = candidate->account.follows_up = false;
}

bool pqbi_candidate_question(pqbi_candidate *candidate, unsigned n, pqbi_request *request,
                             bool *describe)
{
    const unsigned place = n - candidate->first_question;
    const pqbi_question question = pqbi_question_at(&candidate->facts, place);

    if (candidate->state == PQBI_CANDIDATE_READY)
        return false;
    *describe = question.topic == PQBI_ASK_DESCRIPTION;
    if (*describe) {
        const pqbi_merge_reason why =
            candidate->follow_ups == 0 ? pqbi_follow_text(&candidate->facts) : PQBI_WHY_NONE;
        /* The description must go even so, since a series is never empty. */
        if (why != PQBI_WHY_NONE)
            refuse(candidate, why);
        *request = (pqbi_request){.sql = candidate->sql,
                                  .count = (int)candidate->facts.width,
                                  .types = candidate->facts.declared_types};
        return true;
    }
    if (question.topic != PQBI_ASK_NOTHING && candidate->state != PQBI_CANDIDATE_REFUSED) {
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

/* Makes the recipe from facts that are whole. */
static void judge(pqbi_candidate *candidate)
{
    const pqbi_facts *const facts = &candidate->facts;

    pqbi_recipe_free(&candidate->recipe);
    const pqbi_merge_reason why = pqbi_judge(facts, &candidate->recipe);
    if (why != PQBI_WHY_NONE)
        refuse(candidate, why);
    else
        candidate->state = PQBI_CANDIDATE_READY;
}

/*
 * The questions all leave before any answer comes, so they can lack three things: a parameter's
 * type that neither the tables nor the text led to, the knowledge that Citus's catalog is there,
 * and what the answers lead to.
 */
static void conclude_series(pqbi_candidate *candidate)
{
    const pqbi_facts *const facts = &candidate->facts;
    const bool missed_citus = facts->statement.has_citus && !candidate->with_citus;
    const bool starts_over =
        candidate->follow_ups == 0 && (missed_citus || !lists_parameter_types(facts));
    const pqbi_extent asked = facts->leads.extent;
    bool leads_on = false;
    const pqbi_merge_reason why = pqbi_follow_leads(&candidate->facts, &leads_on);

    if (why != PQBI_WHY_NONE) {
        refuse(candidate, why);
    } else if (leads_on && candidate->follow_ups == MOST_FOLLOW_UPS) {
        refuse(candidate, PQBI_WHY_MANY_TABLES);
    } else if (leads_on || starts_over) {
        candidate->facts.answered = starts_over ? (pqbi_extent){0} : asked;
        candidate->follow_ups++;
        candidate->account.follows_up = true;
        candidate->with_citus = facts->statement.has_citus;
    } else if (missed_citus) {
        refuse(candidate, PQBI_WHY_DISTRIBUTED);
    } else {
        judge(candidate);
    }
}

void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer)
{
    /* The questions may be dropped at any point, and only an unbroken series of answers counts. */
    if (candidate->state == PQBI_CANDIDATE_REFUSED ||
        n - candidate->first_question != candidate->answered)
        return;

    const pqbi_merge_reason why = pqbi_read_answer(
        &candidate->facts, pqbi_question_at(&candidate->facts, candidate->answered), answer);
    if (why != PQBI_WHY_NONE)
        refuse(candidate, why);
    else if (pqbi_question_at(&candidate->facts, ++candidate->answered).topic == PQBI_ASK_NOTHING)
        conclude_series(candidate);
}

/*
 * A guard that fails sends the whole batch again unmerged. So facts are kept through a doubt only
 * where asking again would cost more, and their guard then goes first, to waste no work.
 */
void pqbi_candidate_refresh(pqbi_candidate *candidate, bool forced, bool repays)
{
    if (forced != candidate->is_forced || (candidate->is_doubted && forced))
        pqbi_candidate_forget(candidate);
    candidate->is_forced = forced;
    if (!candidate->is_doubted)
        return;
    if (repays || candidate->state == PQBI_CANDIDATE_REFUSED) {
        pqbi_candidate_ask_again(candidate);
    } else if (candidate->state == PQBI_CANDIDATE_READY) {
        candidate->is_doubted = false;
        if (!candidate->facts.outlasts_changes) {
            candidate->facts.outlasts_changes = true;
            judge(candidate);
        }
        candidate->recipe.guard_first = true;
    }
}

/* ---- The record ---- */

void pqbi_candidate_succeeded(pqbi_candidate *candidate, bool needs_age)
{
    candidate->recipe.guard_first = pqbi_guard_goes_first(&candidate->facts, needs_age);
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

void pqbi_candidate_timed(pqbi_candidate *candidate, size_t count, int64_t now)
{
    if (count == 0)
        candidate->timing.started = now;
    else
        pqbi_end_sample(&candidate->timing, count, now);
}

void pqbi_candidate_timed_out(pqbi_candidate *candidate, int64_t timeout)
{
    if (candidate->state == PQBI_CANDIDATE_READY && pqbi_is_timed(candidate))
        pqbi_pause(&candidate->timing, timeout);
    else
        record_failure(candidate);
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
        /* The guard that the quick guard runs is never old enough. */
        candidate->recipe.quick_guard.has_stamp = false;
        candidate->recipe.guard_first = pqbi_guard_goes_first(&candidate->facts, true);
        record_failure(candidate);
        return false;
    }
    /* Conflicts, cancels and failed transactions say nothing about the statement. */
    if (has_prefix(state, "40") || has_prefix(state, "25P02") || has_prefix(state, "57"))
        return true;

    const bool broke_constraint = has_prefix(state, "23");
    const bool gave_way = has_prefix(state, "55P03") || quotes(error, PQBI_ROW_CHANGED);
    const bool gave_up = gave_way || has_prefix(state, "21") || quotes(error, PQBI_GAVE_UP);
    const bool bad_value =
        has_prefix(state, "22") && !gave_up && !quotes(error, PQBI_TABLE_CHANGED);
    if (independent && (broke_constraint || bad_value || gave_way)) {
        if (bad_value && ++candidate->bad_rows == BAD_ROWS_TO_ASK)
            pqbi_candidate_ask_again(candidate);
        return true;
    }
    if (!broke_constraint && !gave_up)
        pqbi_candidate_ask_again(candidate);
    record_failure(candidate);
    return true;
}

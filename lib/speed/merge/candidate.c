/* The life of one candidate: its questions, their answers, and its pauses after failures. */
#include "speed/merge/merge.h"

#include "batch/batch.h"

#include <stdlib.h>

enum {
    /* So many in a row suggest that a parameter's type is stale. */
    BAD_ROWS_TO_ASK = 32
};

pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_candidate *const candidate = malloc(sizeof *candidate);
    if (candidate == NULL)
        return NULL;

    *candidate = (pqbi_candidate){.holders = 1, .asking = {PQBI_FORM_DELAY, .pauses = true}};
    candidate->why = pqbi_inquiry_init(&candidate->inquiry, form, dialect);
    candidate->state =
        candidate->why == PQBI_WHY_NONE ? PQBI_CANDIDATE_UNASKED : PQBI_CANDIDATE_HOPELESS;
    if (candidate->why != PQBI_WHY_NO_MEMORY)
        return candidate;
    pqbi_candidate_release(candidate);
    return NULL;
}

void pqbi_candidate_release(pqbi_candidate *candidate)
{
    if (candidate == NULL || --candidate->holders > 0)
        return;
    pqbi_recipe_free(&candidate->recipe);
    pqbi_inquiry_free(&candidate->inquiry);
    free(candidate);
}

unsigned pqbi_candidate_first_question(pqbi_merger *merger, pqbi_candidate *candidate)
{
    if (merger->store == NULL)
        merger->store = pqbi_store_new();
    return pqbi_inquiry_start(&candidate->inquiry, merger->store);
}

/* A chunk may still point into the recipe's SQL, so the recipe stays until the next is made. */
void pqbi_candidate_ask_again(pqbi_candidate *candidate)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return;
    candidate->state = PQBI_CANDIDATE_UNASKED;
    pqbi_inquiry_reset(&candidate->inquiry);
    candidate->is_doubted = false;
    candidate->bad_rows = 0;
}

void pqbi_candidate_doubt(pqbi_candidate *candidate, bool is_guarded)
{
    candidate->is_doubted |= is_guarded;
    if (is_guarded)
        return;
    pqbi_candidate_ask_again(candidate);
    candidate->failing = (pqbi_penalty){0};
}

/* ---- Questions ---- */

static void refuse(pqbi_candidate *candidate, pqbi_merge_reason why)
{
    candidate->state = PQBI_CANDIDATE_REFUSED;
    candidate->why = why;
    pqbi_penalise(&candidate->asking, PQBI_REFUSAL_COST, 0);
}

/* Makes the recipe from facts that are whole. A form that cannot merge needs its guard to move. */
static void judge(pqbi_candidate *candidate)
{
    const pqbi_footprint *const footprint = pqbi_footprint_of(&candidate->inquiry.facts);
    pqbi_recipe *const recipe = &candidate->recipe;

    pqbi_recipe_free(recipe);
    pqbi_write_guard(&recipe->guard_sql, &recipe->quick_guard.sql, &candidate->inquiry.facts);
    if (footprint == NULL || recipe->guard_sql.failed || recipe->quick_guard.sql.failed) {
        pqbi_inquiry_reset(&candidate->inquiry);
        refuse(candidate, PQBI_WHY_NO_MEMORY);
        return;
    }
    pqbi_judge(footprint, recipe);
    if (recipe->why != PQBI_WHY_NONE)
        refuse(candidate, recipe->why);
    else
        candidate->state = PQBI_CANDIDATE_READY;
}

void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer)
{
    switch (pqbi_inquiry_answer(&candidate->inquiry, n, answer)) {
    case PQBI_INQUIRY_WAITS:
        break;
    case PQBI_INQUIRY_GOES_ON:
        candidate->asking.pauses = false;
        break;
    case PQBI_INQUIRY_DONE:
        judge(candidate);
        break;
    case PQBI_INQUIRY_FAILED:
        refuse(candidate, candidate->inquiry.why);
        break;
    }
}

/*
 * A guard that fails sends the whole batch again unmerged. So facts are kept through a doubt only
 * where asking again would cost more.
 */
void pqbi_candidate_refresh(pqbi_candidate *candidate, bool forced, bool repays)
{
    if (forced != candidate->is_forced || (candidate->is_doubted && forced))
        pqbi_candidate_doubt(candidate, false);
    candidate->is_forced = forced;
    if (!candidate->is_doubted)
        return;
    if (repays || candidate->state == PQBI_CANDIDATE_REFUSED) {
        pqbi_candidate_ask_again(candidate);
    } else if (candidate->state == PQBI_CANDIDATE_READY) {
        candidate->is_doubted = false;
        if (!candidate->inquiry.facts.outlasts_changes) {
            candidate->inquiry.facts.outlasts_changes = true;
            judge(candidate);
        }
    }
}

const pqbi_footprint *pqbi_candidate_footprint(pqbi_candidate *candidate, bool forced)
{
    pqbi_candidate_refresh(candidate, forced, false);
    /* No guard would prove these. */
    if (candidate->is_doubted)
        pqbi_candidate_ask_again(candidate);
    return candidate->inquiry.facts.footprint;
}

/* ---- How its chunks fare ---- */

bool pqbi_candidate_failed(pqbi_candidate *candidate, const PGresult *error, bool independent,
                           size_t undone)
{
    if (pqbi_error_quotes(error, PQBI_SNAPSHOT_TOO_OLD)) {
        /* The guard that the quick guard runs is never old enough. */
        candidate->recipe.quick_guard.has_stamp = false;
        pqbi_penalise_failure(&candidate->failing, undone);
        return false;
    }
    /* Conflicts, cancels and failed transactions say nothing about the statement. */
    if (pqbi_error_is(error, "40") || pqbi_error_is(error, "25P02") || pqbi_error_is(error, "57"))
        return true;

    const bool broke_constraint =
        pqbi_error_is(error, "23") || pqbi_error_quotes(error, PQBI_BROKE_CHECK);
    const bool gave_way =
        pqbi_error_is(error, PQBI_LOCK_NOT_AVAILABLE) || pqbi_error_quotes(error, PQBI_ROW_CHANGED);
    const bool gave_up =
        gave_way || pqbi_error_is(error, "21") || pqbi_error_quotes(error, PQBI_GAVE_UP);
    const bool bad_value =
        pqbi_error_is(error, "22") && !gave_up && !pqbi_error_quotes(error, PQBI_TABLE_CHANGED);
    if (independent && (broke_constraint || bad_value || gave_way)) {
        if (bad_value && ++candidate->bad_rows == BAD_ROWS_TO_ASK)
            pqbi_candidate_ask_again(candidate);
        return true;
    }
    if (!broke_constraint && !gave_up) {
        /* A trigger that raises an error says nothing against what other forms have learnt. */
        if (!bad_value && !pqbi_error_is(error, "P0"))
            pqbi_inquiry_refute(&candidate->inquiry);
        pqbi_candidate_ask_again(candidate);
    }
    pqbi_penalise_failure(&candidate->failing, undone);
    return true;
}

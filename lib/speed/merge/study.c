#include "speed/merge/study.h"

#include "catalog/guard.h"
#include "speed/merge/candidate.h"

pqbi_merge_reason pqbi_candidate_obstacle(const pqbi_candidate *candidate)
{
    return candidate->state == PQBI_CANDIDATE_HOPELESS ? candidate->why : PQBI_WHY_NONE;
}

/* These are given only once every answer has been read. */
static bool is_about_merged_sql(pqbi_merge_reason why)
{
    return why == PQBI_WHY_UNIQUE_COLUMN || why == PQBI_WHY_SELF_REFERENCE ||
           why == PQBI_WHY_NO_KEY || why == PQBI_WHY_KEY_TYPE || why == PQBI_WHY_NO_INDEX ||
           why == PQBI_WHY_LOCKING_READ || why == PQBI_WHY_FILTER ||
           why == PQBI_WHY_SKIPPING_TRIGGER;
}

pqbi_facts *pqbi_candidate_facts(pqbi_candidate *candidate, bool forced)
{
    pqbi_candidate_refresh(candidate, forced, false);
    /* No guard would prove these. */
    if (candidate->is_doubted)
        pqbi_candidate_ask_again(candidate);

    switch (candidate->state) {
    case PQBI_CANDIDATE_HOPELESS:
    case PQBI_CANDIDATE_UNASKED:
        return NULL;
    case PQBI_CANDIDATE_REFUSED:
        return is_about_merged_sql(candidate->why) ? &candidate->inquiry.facts : NULL;
    case PQBI_CANDIDATE_READY:
        break;
    }
    return &candidate->inquiry.facts;
}

bool pqbi_candidate_may_merge(const pqbi_candidate *candidate)
{
    return candidate->state != PQBI_CANDIDATE_REFUSED;
}

bool pqbi_candidate_write_guard(const pqbi_candidate *candidate, pqbi_buffer *sql)
{
    const pqbi_recipe *const recipe = &candidate->recipe;

    if (candidate->state == PQBI_CANDIDATE_READY) {
        pqbi_buffer_append(sql, recipe->guard_sql.bytes, recipe->guard_sql.length);
        return recipe->guard_first;
    }
    const pqbi_facts *const facts = &candidate->inquiry.facts;
    pqbi_buffer quick_sql = {0};
    pqbi_write_guard(sql, &quick_sql, facts);
    pqbi_buffer_free(&quick_sql);
    return pqbi_guard_goes_first(facts, pqbi_guard_needs_age(facts));
}

bool pqbi_candidate_has_guard(const pqbi_candidate *candidate, const char *sql)
{
    return strcmp(candidate->recipe.guard_sql.bytes, sql) == 0;
}

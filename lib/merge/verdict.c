/* Decides how a run goes: merged, unmerged, or after questions. */
#include "merge/candidate.h"

static pqbi_verdict singly(size_t count, pqbi_merge_reason why)
{
    return (pqbi_verdict){.choice = PQBI_MERGE_NOT, .singles = count, .why = why};
}

static bool is_forced(pqbi_offer offer)
{
    return offer.least > 0;
}

static size_t least_length(const pqbi_candidate *candidate, pqbi_offer offer)
{
    const bool lacks_quick_guard =
        candidate->state == PQBI_CANDIDATE_READY && candidate->recipe.quick_guard.sql.length == 0;

    if (is_forced(offer))
        return offer.least;
    return offer.recurs && !lacks_quick_guard ? pqbi_least_quick_chunk(&candidate->facts)
                                              : pqbi_least_chunk(&candidate->facts);
}

/* Why no chunk of this run could reach the least length, or PQBI_WHY_NONE. */
static pqbi_merge_reason judge_length(const pqbi_candidate *candidate, pqbi_offer offer,
                                      size_t least)
{
    if (is_forced(offer))
        return offer.length < least ? PQBI_WHY_SHORT_RUN : PQBI_WHY_NONE;
    if (least > offer.chunk_limit || least * candidate->facts.width > PQBI_MAX_CHUNK)
        return PQBI_WHY_SMALL_CHUNKS;
    if (offer.length >= least)
        return PQBI_WHY_NONE;
    return offer.length < 2 * (size_t)PQBI_LEAST_RUN ? PQBI_WHY_SHORT_RUN : PQBI_WHY_COSTLY_CHUNK;
}

/* Only a run that would gain enough waits for the answers. Others go on behind the questions. */
static pqbi_verdict ask(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    if (!pqbi_pay_for_questions(&candidate->account, &merger->advances,
                                is_forced(offer) ? PQBI_HUGE_RUN : offer.length))
        return singly(offer.length, PQBI_WHY_NOT_REPAID);

    const bool waits = is_forced(offer) || offer.length >= PQBI_LARGE_RUN;
    return (pqbi_verdict){
        .choice = PQBI_MERGE_ASK, .singles = waits ? 0 : offer.length, .why = PQBI_WHY_LEARNING};
}

static pqbi_verdict decide(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    if (candidate->state == PQBI_CANDIDATE_HOPELESS)
        return singly(offer.length, candidate->why);
    pqbi_candidate_refresh(candidate, is_forced(offer), offer.length >= PQBI_HUGE_RUN);

    const size_t least = least_length(candidate, offer);
    const pqbi_merge_reason too_short = judge_length(candidate, offer, least);
    /* Another connection may have dropped the trigger, or added the index. */
    if (candidate->state == PQBI_CANDIDATE_REFUSED) {
        if (too_short != PQBI_WHY_NONE || !pqbi_has_earned_questions(&candidate->account)) {
            /* The next run may find memory. If this one asked again, it might never end. */
            candidate->account.prepaid = candidate->why == PQBI_WHY_NO_MEMORY;
            return singly(offer.length, candidate->why);
        }
        pqbi_candidate_ask_again(candidate);
    }
    if (too_short != PQBI_WHY_NONE)
        return singly(offer.length, too_short);
    if (candidate->runs_to_wait > 0) {
        candidate->runs_to_wait--;
        return singly(offer.length, PQBI_WHY_BACKING_OFF);
    }
    if (!offer.can_be_undone)
        return singly(offer.length, PQBI_WHY_SAVEPOINT_LIMIT);
    if (candidate->state != PQBI_CANDIDATE_READY)
        return ask(merger, candidate, offer);
    if (candidate->recipe.needs_deferral && !offer.defers)
        return singly(offer.length, PQBI_WHY_NOT_DEFERRED);
    if (offer.is_independent && pqbi_writes_temporary(&candidate->facts))
        return singly(offer.length, PQBI_WHY_TEMPORARY);

    const size_t chunk = offer.length < offer.chunk_limit ? offer.length : offer.chunk_limit;
    if (!is_forced(offer) && !pqbi_may_risk_planning(&candidate->account, chunk - least))
        return singly(offer.length, PQBI_WHY_NOT_PREPARED);
    candidate->recipe.least_run = least;
    candidate->recipe.round_cost = is_forced(offer) ? 0 : PQBI_ROUND_COST;
    return (pqbi_verdict){.choice = PQBI_MERGE_CHUNK};
}

bool pqbi_is_too_short(pqbi_offer offer)
{
    const size_t usual = offer.recurs ? PQBI_LEAST_QUICK_RUN : PQBI_LEAST_RUN;
    return offer.length < (is_forced(offer) ? offer.least : usual);
}

pqbi_verdict pqbi_merger_verdict(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    const pqbi_verdict verdict = decide(merger, candidate, offer);

    pqbi_note_sent(&candidate->account, &merger->advances, verdict.singles, false);
    return verdict;
}

bool pqbi_merger_asks_early(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    pqbi_candidate_refresh(candidate, is_forced(offer), offer.length >= PQBI_HUGE_RUN);
    return candidate->state == PQBI_CANDIDATE_UNASKED && candidate->runs_to_wait == 0 &&
           decide(merger, candidate, offer).choice == PQBI_MERGE_ASK;
}

void pqbi_merger_sent(pqbi_merger *merger, pqbi_candidate *candidate, size_t count, bool planned)
{
    const size_t least = candidate->recipe.least_run;
    unsigned *const calm_chunks = &candidate->recipe.quick_guard.calm_chunks;

    pqbi_note_sent(&candidate->account, &merger->advances, count, true);
    if (planned)
        pqbi_note_planning(&candidate->account, count > least ? count - least : 0);
    *calm_chunks = planned ? 0 : *calm_chunks + 1;
}

/* Decides how a run goes: merged, unmerged, or after questions. */
#include "speed/merge/candidate.h"

enum { SAMPLE_LENGTH = 25, LONGEST_SAMPLE = 1000 };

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
    return offer.recurs && !lacks_quick_guard ? pqbi_least_quick_chunk(&candidate->inquiry.facts)
                                              : pqbi_least_chunk(&candidate->inquiry.facts);
}

/* Why no chunk of this run could reach the least length, or PQBI_WHY_NONE. */
static pqbi_merge_reason judge_length(const pqbi_candidate *candidate, pqbi_offer offer,
                                      size_t least)
{
    if (is_forced(offer))
        return offer.length < least ? PQBI_WHY_SHORT_RUN : PQBI_WHY_NONE;
    if (least > offer.chunk_limit || least * candidate->inquiry.facts.width > PQBI_MAX_CHUNK)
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

static size_t at_most(size_t count, size_t most)
{
    return count < most ? count : most;
}

/* A chunk, if the statement's timing allows one. */
static pqbi_verdict judge_timing(pqbi_candidate *candidate, pqbi_offer offer, size_t least)
{
    pqbi_timing *const timing = &candidate->timing;
    const bool is_first = !pqbi_has_sample(timing);
    const bool is_large = offer.length + SAMPLE_LENGTH >= PQBI_LARGE_RUN;
    pqbi_verdict verdict = {.choice = PQBI_MERGE_CHUNK};

    if (is_first && candidate->awaits_sample && is_large) {
        /* It has no questions left, so this only waits. */
        verdict.choice = PQBI_MERGE_ASK;
    } else if (pqbi_is_paused(timing)) {
        verdict = singly(at_most(offer.length, LONGEST_SAMPLE), PQBI_WHY_SLOWER);
        verdict.is_sample = pqbi_take_sample(timing);
        pqbi_count_sent(timing, verdict.singles);
    } else if (pqbi_take_sample(timing)) {
        const bool is_all =
            is_first ? offer.length < PQBI_LARGE_RUN : offer.length < SAMPLE_LENGTH + least;
        verdict = singly(is_all ? offer.length : SAMPLE_LENGTH, PQBI_WHY_TIMING);
        verdict.is_sample = true;
    }
    candidate->awaits_sample = is_first && verdict.is_sample;
    /* Chunks are of even size, so each is at least half of this. */
    verdict.longest =
        pqbi_longest_chunk(timing) > 2 * least ? pqbi_longest_chunk(timing) : 2 * least;
    return verdict;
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
    if (offer.is_independent && candidate->recipe.why_not_shared != PQBI_WHY_NONE)
        return singly(offer.length, candidate->recipe.why_not_shared);

    const size_t chunk = at_most(offer.length, offer.chunk_limit);
    if (!is_forced(offer) && !pqbi_may_risk_planning(&candidate->account, chunk - least))
        return singly(offer.length, PQBI_WHY_NOT_PREPARED);
    candidate->recipe.is_independent = offer.is_independent;
    candidate->recipe.least_run = least;
    candidate->recipe.round_cost = is_forced(offer) ? 0 : PQBI_ROUND_COST;
    return pqbi_is_timed(candidate)
               ? judge_timing(candidate, offer, least)
               : (pqbi_verdict){.choice = PQBI_MERGE_CHUNK, .longest = SIZE_MAX};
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
    pqbi_count_sent(&candidate->timing, count);
    merger->knows_timeout = true;
    if (planned)
        pqbi_note_planning(&candidate->account, count > least ? count - least : 0);
    *calm_chunks = planned ? 0 : *calm_chunks + 1;
}

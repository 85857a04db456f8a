/* Decides how a run goes: merged, unmerged, or after questions. */
#include "speed/merge/merge.h"

enum { SAMPLE_LENGTH = 25, LONGEST_SAMPLE = 1000 };

static pqbi_verdict singly(size_t count, pqbi_merge_reason why)
{
    return (pqbi_verdict){.choice = PQBI_MERGE_NOT, .singles = count, .why = why};
}

static size_t at_most(size_t count, size_t most)
{
    return count < most ? count : most;
}

static bool is_forced(pqbi_offer offer)
{
    return offer.least > 0;
}

/* Merging saves an independent statement its commit too. */
static size_t worth_of(size_t count, bool is_independent)
{
    return is_independent ? count * PQBI_COMMIT_COST : count;
}

static size_t least_chunk(const pqbi_facts *facts, size_t fixed)
{
    size_t columns = facts->width;
    size_t partitions = 0;

    fixed += pqbi_shape_does(facts->shape, PQBI_DELETES) ? PQBI_DELETE_COST : 0;
    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        fixed += i > 0 ? PQBI_TABLE_COST : 0;
        columns = table->column_count > columns ? table->column_count : columns;
        partitions += table->members.count > 0 ? table->members.count - 1 : 0;
    }
    return fixed + columns / PQBI_COLUMNS_PER_STATEMENT + PQBI_PARTITION_COST * partitions;
}

static size_t least_length(const pqbi_candidate *candidate, pqbi_offer offer)
{
    const pqbi_facts *const facts = &candidate->inquiry.facts;
    const bool lacks_quick_guard =
        candidate->state == PQBI_CANDIDATE_READY && candidate->recipe.quick_guard.sql.length == 0;

    if (is_forced(offer))
        return offer.least;
    if (!offer.recurs || lacks_quick_guard)
        return least_chunk(facts, PQBI_CHUNK_COST);
    return least_chunk(facts,
                       PQBI_QUICK_CHUNK_COST +
                           (pqbi_shape_does(facts->shape, PQBI_UPDATES) ? PQBI_SETTINGS_COST : 0));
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
    return offer.length < 2 * (size_t)PQBI_CHUNK_COST ? PQBI_WHY_SHORT_RUN : PQBI_WHY_COSTLY_CHUNK;
}

static void note_unmerged(pqbi_candidate *candidate, size_t count)
{
    candidate->unmerged += count;
    pqbi_forgive(&candidate->asking, count);
    pqbi_forgive(&candidate->planning, count);
    pqbi_forgive(&candidate->failing, count);
    pqbi_forgive(&candidate->timing.penalty, count);
}

/* Whether a run of this length is likely to repay the questions. */
static bool repays_questions(const pqbi_merger *merger, const pqbi_candidate *candidate,
                             size_t length)
{
    /* To stop half way would waste the first series. */
    const bool can_afford = !merger->learning.pauses || candidate->inquiry.follow_ups > 0;

    return length >= PQBI_HUGE_RUN ||
           (can_afford && (length >= PQBI_LARGE_RUN || !candidate->asking.pauses));
}

/* Only a run that would gain enough waits for the answers. Others go on behind the questions. */
static pqbi_verdict ask(pqbi_merger *merger, pqbi_candidate *candidate, size_t length)
{
    pqbi_penalise(&merger->learning,
                  candidate->inquiry.follow_ups > 0 ? PQBI_FOLLOW_UP_COST : PQBI_QUESTIONS_COST,
                  PQBI_LEARNING_TOLERANCE);
    pqbi_penalise(&candidate->asking, PQBI_QUESTIONS_COST, 0);
    return (pqbi_verdict){.choice = PQBI_MERGE_ASK,
                          .singles = length < PQBI_LARGE_RUN ? length : 0,
                          .why = PQBI_WHY_LEARNING};
}

/* The first sample shares the questions' round trip: a short run behind them, or part of a large
 * one in front. */
static pqbi_verdict learn(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    const bool is_sampled = candidate->awaits_sample || pqbi_has_sample(&candidate->timing);
    const size_t length =
        is_forced(offer)
            ? PQBI_HUGE_RUN
            : worth_of(offer.length + (is_sampled ? SAMPLE_LENGTH : 0), offer.is_independent);

    if (!repays_questions(merger, candidate, length))
        return singly(offer.length, PQBI_WHY_NOT_REPAID);

    const bool samples = !is_forced(offer) &&
                         pqbi_shape_does(&candidate->inquiry.shape, PQBI_SEARCHES) && !is_sampled &&
                         pqbi_take_sample(&candidate->timing);
    candidate->awaits_sample = samples && length >= PQBI_LARGE_RUN;

    pqbi_verdict verdict = candidate->awaits_sample ? singly(SAMPLE_LENGTH, PQBI_WHY_TIMING)
                                                    : ask(merger, candidate, length);
    verdict.singles = at_most(verdict.singles, offer.length);
    verdict.is_sample = samples;
    return verdict;
}

/*
 * A lookup by a range or a pattern, and no unique key, is the likeliest to get a bad plan. Its
 * first chunk may then lose the whole allowance, so it waits until that is a small part of its
 * time.
 */
static bool is_too_risky(const pqbi_candidate *candidate)
{
    const pqbi_facts *const facts = &candidate->inquiry.facts;

    return candidate->chunks == 0 && !pqbi_shape_does(facts->shape, PQBI_MODIFIES) &&
           facts->width > facts->shape->equality_count && !pqbi_has_one_plan(facts) &&
           (double)candidate->unmerged * candidate->timing.unmerged <
               PQBI_RISK_FACTOR * PQBI_USUAL_ALLOWANCE_MS * 1000;
}

/* A chunk, if the statement's timing allows one. */
static pqbi_verdict judge_timing(pqbi_candidate *candidate, pqbi_offer offer, size_t least)
{
    pqbi_timing *const timing = &candidate->timing;
    const bool is_first = !pqbi_has_sample(timing);
    const bool is_large = offer.length + SAMPLE_LENGTH >= PQBI_LARGE_RUN;
    pqbi_verdict verdict = {.choice = PQBI_MERGE_CHUNK};

    timing->allowance = offer.allowance;
    if (is_first && candidate->awaits_sample && is_large) {
        /* It has no questions left, so this only waits. */
        verdict.choice = PQBI_MERGE_ASK;
    } else if (timing->penalty.pauses) {
        verdict = singly(at_most(offer.length, LONGEST_SAMPLE), PQBI_WHY_SLOWER);
        verdict.is_sample = pqbi_take_sample(timing);
    } else if (!is_first && is_too_risky(candidate)) {
        verdict = singly(at_most(offer.length, LONGEST_SAMPLE), PQBI_WHY_NOT_REPAID);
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
    /* Each further chunk would go to all the shards again. */
    if (candidate->recipe.citus.route == PQBI_SPREAD)
        verdict.longest = SIZE_MAX;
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
        if (too_short != PQBI_WHY_NONE || candidate->asking.pauses) {
            /* The next run may find memory. If this one asked again, it might never end. */
            candidate->asking.pauses &= candidate->why != PQBI_WHY_NO_MEMORY;
            return singly(offer.length, candidate->why);
        }
        pqbi_candidate_ask_again(candidate);
    }
    if (too_short != PQBI_WHY_NONE)
        return singly(offer.length, too_short);
    if (candidate->failing.pauses)
        return singly(offer.length, PQBI_WHY_BACKING_OFF);
    if (!offer.can_be_undone)
        return singly(offer.length, PQBI_WHY_SAVEPOINT_LIMIT);
    if (candidate->state != PQBI_CANDIDATE_READY)
        return learn(merger, candidate, offer);
    if (offer.is_independent && candidate->recipe.why_not_shared != PQBI_WHY_NONE)
        return singly(offer.length, candidate->recipe.why_not_shared);
    const pqbi_footprint *const footprint = candidate->inquiry.facts.footprint;
    if (!offer.may_draw && footprint->early.count + footprint->late.count > 0)
        return singly(offer.length, PQBI_WHY_DRAWS);

    const size_t chunk = at_most(offer.length, offer.chunk_limit);
    if (!is_forced(offer) && candidate->planning.pauses && chunk - least < PQBI_PLANNING_COST)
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
    const size_t usual = offer.recurs ? PQBI_QUICK_CHUNK_COST : PQBI_CHUNK_COST;
    return offer.length < (is_forced(offer) ? offer.least : usual);
}

pqbi_verdict pqbi_merger_verdict(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer)
{
    const pqbi_verdict verdict = decide(merger, candidate, offer);

    note_unmerged(candidate, verdict.singles);
    return verdict;
}

pqbi_verdict pqbi_merger_study(pqbi_merger *merger, pqbi_candidate *candidate, size_t share,
                               bool forced)
{
    /* The statements may yet keep their order, so no share is sure to repay the questions. */
    const size_t length = forced ? PQBI_HUGE_RUN : at_most(share, PQBI_LARGE_RUN);

    note_unmerged(candidate, share);
    if (candidate->state == PQBI_CANDIDATE_REFUSED) {
        if (candidate->asking.pauses)
            return singly(0, candidate->why);
        pqbi_candidate_ask_again(candidate);
    }
    if (candidate->state != PQBI_CANDIDATE_UNASKED)
        return singly(0, PQBI_WHY_BARRIER);
    if (candidate->failing.pauses)
        return singly(0, PQBI_WHY_BACKING_OFF);
    return repays_questions(merger, candidate, length) ? ask(merger, candidate, length)
                                                       : singly(0, PQBI_WHY_NOT_REPAID);
}

size_t pqbi_candidate_least_run(pqbi_candidate *candidate, size_t count, bool stays_prepared,
                                bool recurs)
{
    const bool is_planned = !stays_prepared || candidate->planning.pauses;
    const size_t least = candidate->failing.pauses || candidate->timing.penalty.pauses
                             ? SIZE_MAX
                             : least_length(candidate, (pqbi_offer){.recurs = recurs}) +
                                   (is_planned ? PQBI_PLANNING_COST : 0);

    if (count < least)
        note_unmerged(candidate, count);
    return least;
}

void pqbi_merger_sent(pqbi_merger *merger, pqbi_candidate *candidate, size_t count, bool planned)
{
    const size_t gain = worth_of(count - at_most(count, candidate->recipe.least_run),
                                 candidate->recipe.is_independent);
    unsigned *const calm_chunks = &candidate->recipe.quick_guard.calm_chunks;

    merger->knows_timeout = true;
    candidate->timing.until_sample -= at_most(count, candidate->timing.until_sample);
    *calm_chunks = planned ? 0 : *calm_chunks + 1;
    pqbi_reward(&merger->learning, gain);
    pqbi_reward(&candidate->asking, gain);
    pqbi_forgive(&candidate->planning, count);
    /* A form must be planned once, and once more for its sum. The next time begins a pause. */
    if (planned && gain < PQBI_PLANNING_COST) {
        const size_t needed = candidate->recipe.summed_sql.length > 0 ? 2 : 1;
        pqbi_penalise(&candidate->planning, PQBI_PLANNING_COST,
                      (2 * needed + 1) * PQBI_PLANNING_COST / 2);
        pqbi_penalise(&merger->learning, PQBI_PLANNING_COST, PQBI_LEARNING_TOLERANCE);
    }
}

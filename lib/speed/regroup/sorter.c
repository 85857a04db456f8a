/*
 * Sorts a stretch into runs, in one pass. The form sets take turns, in the order in which they
 * first come. Each statement joins the first run of its form set that is not ahead of any statement
 * which it may not pass. Their first turns stay empty, so that run 0 comes before all statements.
 */
#include "speed/regroup/stretch.h"

/* A key that finds no bucket counts as one that could not be read, which keeps the time linear. */
enum { MOST_BUCKETS = 128 * 1024, MOST_PROBES = 32 };

/* What a later form set's statements must know of an earlier one's. */
typedef struct pair {
    pqbi_passing passing;
    uint32_t unread_run; /* the last that holds an earlier statement with an unread key */
} pair;

/* The last run that holds an earlier statement of some pair with some key. */
typedef struct bucket {
    uint32_t tag; /* two keys with the same are taken for equal, which is safe */
    uint32_t run;
} bucket;

typedef struct lane {
    /* Each has a bit for the place of each such form set. */
    uint32_t stays_behind;
    uint32_t passes_by_key;
    uint32_t passed_by_key;
    pqbi_key_set keys; /* that any of those need */
    uint32_t last_run;
} lane;

typedef struct sorting {
    pair pairs[PQBI_MOST_FORM_SETS][PQBI_MOST_FORM_SETS]; /* by the earlier, and then the later */
    lane lanes[PQBI_MOST_FORM_SETS];
    uint32_t drawing; /* a bit for each form set that may draw from a sequence */
    bucket *buckets;
    size_t bucket_count;
} sorting;

/* ---- Before the pass ---- */

/* Returns the number of keys that will need a bucket. */
static size_t judge_pairs(sorting *sorter, const pqbi_stretch *stretch)
{
    lane *const lanes = sorter->lanes;
    size_t keys = 0;

    memset(lanes, 0, stretch->form_set_count * sizeof *lanes);
    sorter->drawing = 0;
    for (size_t earlier = 0; earlier < stretch->form_set_count; earlier++) {
        if (stretch->form_sets[earlier].footprint->sequences.count > 0)
            sorter->drawing |= UINT32_C(1) << earlier;
        for (size_t later = 0; later < stretch->form_set_count; later++) {
            const pqbi_passing passing = pqbi_judge_passing(stretch->form_sets[earlier].footprint,
                                                            stretch->form_sets[later].footprint);
            sorter->pairs[earlier][later] = (pair){.passing = passing};
            if (passing.rule == PQBI_STAYS)
                lanes[later].stays_behind |= UINT32_C(1) << earlier;
            if (passing.rule != PQBI_PASSES_OTHER_KEYS)
                continue;
            lanes[later].passes_by_key |= UINT32_C(1) << earlier;
            lanes[earlier].passed_by_key |= UINT32_C(1) << later;
            lanes[later].keys |= passing.later_keys;
            lanes[earlier].keys |= passing.earlier_keys;
            keys += stretch->form_sets[earlier].count;
        }
    }
    return keys;
}

/* ---- Keys ---- */

/* The bucket that holds these keys of a pair, or is free for them. NULL if they can have none. */
static bucket *find_bucket(const sorting *sorter, const pair *owner, const pqbi_key_values *values,
                           pqbi_key_set keys)
{
    uint64_t hash = pqbi_mix_hash(0, 1 + (uint64_t)((const char *)owner - (const char *)sorter));

    for (size_t n = 0; keys >> n != 0; n++)
        if (keys >> n & 1)
            hash = pqbi_mix_hash(hash, values->hashes[n]);
    hash = pqbi_mix_hash(hash, 0);

    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        bucket *const found = &sorter->buckets[((hash >> 32) + probe) & (sorter->bucket_count - 1)];
        if (found->run == 0)
            found->tag = (uint32_t)hash;
        if (found->tag == (uint32_t)hash)
            return found;
    }
    return NULL;
}

static uint32_t later_of(uint32_t run, uint32_t other)
{
    return run > other ? run : other;
}

/* The last run that holds a statement of the earlier form set which may have these keys. */
static uint32_t last_run_with_keys(const sorting *sorter, size_t earlier, size_t later,
                                   const pqbi_key_values *values)
{
    const pair *const both = &sorter->pairs[earlier][later];

    if (values->unread & both->passing.later_keys)
        return sorter->lanes[earlier].last_run;
    const bucket *const found = find_bucket(sorter, both, values, both->passing.later_keys);
    return later_of(both->unread_run, found != NULL ? found->run : 0);
}

static void note_keys(sorting *sorter, pair *both, const pqbi_key_values *values, uint32_t run)
{
    const pqbi_key_set keys = both->passing.earlier_keys;
    bucket *const found = (values->unread & keys) ? NULL : find_bucket(sorter, both, values, keys);
    uint32_t *const last = found != NULL ? &found->run : &both->unread_run;

    *last = later_of(*last, run);
}

/* ---- The pass ---- */

/* The last run that holds a source of statement n. Its keys that are references cannot be read. */
static uint32_t follow_references(const pqbi_stretch *stretch, size_t n, pqbi_key_values *values)
{
    const pqbi_extra *const extra = pqbi_extra_of(stretch->batch, stretch->first + n);
    const pqbi_footprint *const footprint =
        stretch->form_sets[pqbi_form_set_of(stretch, n)].footprint;
    uint32_t last = 0;

    for (size_t k = 0; extra != NULL && k < extra->ties.reference_count; k++) {
        const pqbi_reference *const reference = &extra->ties.references[k];
        const size_t source = reference->source->statement;
        if (source >= stretch->first)
            last = later_of(last, stretch->run_of[source - stretch->first]);
        for (size_t key = 0; key < footprint->key_count; key++)
            if (footprint->keys[key].parameter == reference->value)
                values->unread |= (pqbi_key_set)(1U << key);
    }
    return last;
}

/* lastval() tells which sequence was drawn from last, so what may be the last to draw passes no
 * other that draws. */
static uint32_t place_statement(sorting *sorter, const pqbi_stretch *stretch, size_t n,
                                bool may_be_last)
{
    const size_t place = pqbi_form_set_of(stretch, n);
    const uint32_t turn = (uint32_t)stretch->form_set_count;
    const uint32_t drawing = may_be_last && (sorter->drawing >> place & 1) ? sorter->drawing : 0;
    lane *const own = &sorter->lanes[place];
    uint32_t bound = turn;
    pqbi_key_values values;

    pqbi_read_keys(&values, stretch->form_sets[place].footprint, own->keys,
                   &stretch->batch->statements[stretch->first + n]);
    if (stretch->batch->reference_count > 0)
        bound = later_of(bound, follow_references(stretch, n, &values));
    for (uint32_t rest = own->stays_behind | drawing; rest != 0; rest &= rest - 1)
        bound = later_of(bound, sorter->lanes[__builtin_ctz(rest)].last_run);
    for (uint32_t rest = own->passes_by_key; rest != 0; rest &= rest - 1) {
        const size_t earlier = (size_t)__builtin_ctz(rest);
        if (sorter->lanes[earlier].last_run > bound)
            bound = later_of(bound, last_run_with_keys(sorter, earlier, place, &values));
    }

    const uint32_t run = bound + ((uint32_t)place + turn - bound % turn) % turn;
    own->last_run = later_of(own->last_run, run);
    for (uint32_t rest = own->passed_by_key; rest != 0; rest &= rest - 1)
        note_keys(sorter, &sorter->pairs[place][__builtin_ctz(rest)], &values, run);
    return run;
}

bool pqbi_sort(pqbi_stretch *stretch)
{
    sorting sorter;
    const size_t keys = judge_pairs(&sorter, stretch);
    size_t last_to_draw = stretch->count - 1; /* or one before it */

    while (last_to_draw > 0 &&
           !stretch->form_sets[pqbi_form_set_of(stretch, last_to_draw)].footprint->always_draws)
        last_to_draw--;
    sorter.bucket_count = 1;
    while (sorter.bucket_count < 2 * keys && sorter.bucket_count < MOST_BUCKETS)
        sorter.bucket_count *= 2;
    sorter.buckets = pqbi_arena_zeroes(&stretch->memory, sorter.bucket_count * sizeof(bucket));
    stretch->run_of = pqbi_arena_zeroes(&stretch->memory, stretch->count * sizeof(uint32_t));
    if (sorter.buckets == NULL || stretch->run_of == NULL)
        return false;

    uint32_t last_run = 0;
    for (size_t n = 0; n < stretch->count; n++) {
        stretch->run_of[n] = place_statement(&sorter, stretch, n, n >= last_to_draw);
        last_run = later_of(last_run, stretch->run_of[n]);
    }
    stretch->run_count = (size_t)last_run + 1;
    stretch->lengths = pqbi_arena_zeroes(&stretch->memory, stretch->run_count * sizeof(uint32_t));
    for (size_t n = 0; stretch->lengths != NULL && n < stretch->count; n++)
        stretch->lengths[stretch->run_of[n]]++;
    return stretch->lengths != NULL;
}

/* Each run's length becomes the place of its next statement. */
void pqbi_write_order(const pqbi_stretch *stretch, size_t *indexes)
{
    for (uint32_t run = 0, end = 0; run < stretch->run_count; run++) {
        end += stretch->lengths[run];
        stretch->lengths[run] = end - stretch->lengths[run];
    }
    for (size_t n = 0; n < stretch->count; n++)
        indexes[stretch->lengths[stretch->run_of[n]]++] = stretch->first + n;
}

/*
 * Sorts a stretch into runs, in one pass. Each statement joins the first run of its form set that
 * is not ahead of any statement which it may not pass. If there is none it starts one, at the end.
 * Runs are numbered from 1 here, so that 0 comes before them all.
 */
#include "speed/regroup/regrouper.h"

#include "catalog/passing.h"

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
    uint32_t *runs;    /* its form set's, in order */
    size_t run_count;
    uint32_t last_run;
} lane;

typedef struct sorting {
    pair pairs[PQBI_MOST_FORM_SETS][PQBI_MOST_FORM_SETS]; /* by the earlier, and then the later */
    lane lanes[PQBI_MOST_FORM_SETS];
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
    for (size_t earlier = 0; earlier < stretch->form_set_count; earlier++) {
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

static bool make_room(sorting *sorter, pqbi_stretch *stretch, size_t keys)
{
    sorter->bucket_count = 1;
    while (sorter->bucket_count < 2 * keys && sorter->bucket_count < MOST_BUCKETS)
        sorter->bucket_count *= 2;

    void *const room = pqbi_arena_allocate(
        &stretch->memory, sorter->bucket_count * sizeof(bucket) +
                              stretch->count * (sizeof(pqbi_sorted_run) + 2 * sizeof(uint32_t)));
    if (room == NULL)
        return false;
    sorter->buckets = memset(room, 0, sorter->bucket_count * sizeof(bucket));
    stretch->runs = (void *)(sorter->buckets + sorter->bucket_count);
    stretch->run_of = (void *)(stretch->runs + stretch->count);
    stretch->run_count = 0;

    uint32_t *next = stretch->run_of + stretch->count;
    for (size_t place = 0; place < stretch->form_set_count; place++) {
        sorter->lanes[place].runs = next;
        next += stretch->form_sets[place].count;
    }
    return true;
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

/* Returns the form set's first run from this one on, which may be new. */
static uint32_t join_run(sorting *sorter, pqbi_stretch *stretch, size_t place, uint32_t bound)
{
    lane *const own = &sorter->lanes[place];
    size_t low = 0;

    if (own->run_count == 0 || own->last_run < bound) {
        stretch->runs[stretch->run_count++] = (pqbi_sorted_run){.form_set = (uint32_t)place};
        own->last_run = own->runs[own->run_count++] = stretch->run_count;
    }
    for (size_t high = own->run_count - 1; low < high;) {
        const size_t middle = (low + high) / 2;
        if (own->runs[middle] < bound)
            low = middle + 1;
        else
            high = middle;
    }
    stretch->runs[own->runs[low] - 1].count++;
    return own->runs[low];
}

/* The last run that holds a source of statement n. Its keys that are references cannot be read. */
static uint32_t follow_references(const pqbi_stretch *stretch, size_t n, pqbi_key_values *values)
{
    const pqbi_references *const all = &stretch->batch->references;
    const pqbi_extra *const extra = pqbi_extra_of(stretch->batch, stretch->first + n);
    const pqbi_footprint *const footprint =
        stretch->form_sets[pqbi_form_set_of(stretch, n)].footprint;
    uint32_t last = 0;

    for (size_t k = 0; extra != NULL && k < extra->ties.reference_count; k++) {
        const pqbi_reference *const reference = &all->items[extra->ties.first_reference + k];
        const size_t source = all->sources[reference->source].statement;
        if (source >= stretch->first)
            last = later_of(last, stretch->run_of[source - stretch->first]);
        for (size_t key = 0; key < footprint->key_count; key++)
            if (footprint->keys[key].parameter == reference->value)
                values->unread |= (pqbi_key_set)(1U << key);
    }
    return last;
}

/* bound is a run that the statement may not be ahead of, whatever its footprint. */
static uint32_t place_statement(sorting *sorter, pqbi_stretch *stretch, size_t n, uint32_t bound)
{
    const size_t place = pqbi_form_set_of(stretch, n);
    const lane *const own = &sorter->lanes[place];
    pqbi_key_values values;

    pqbi_read_keys(&values, stretch->form_sets[place].footprint, own->keys,
                   &stretch->batch->statements[stretch->first + n]);
    if (stretch->batch->references.count > 0)
        bound = later_of(bound, follow_references(stretch, n, &values));
    bound = later_of(bound, own->run_count > 0 ? own->runs[0] : stretch->run_count);
    for (uint32_t rest = own->stays_behind; rest != 0; rest &= rest - 1)
        bound = later_of(bound, sorter->lanes[__builtin_ctz(rest)].last_run);
    for (uint32_t rest = own->passes_by_key; rest != 0; rest &= rest - 1) {
        const size_t earlier = (size_t)__builtin_ctz(rest);
        if (sorter->lanes[earlier].last_run > bound)
            bound = later_of(bound, last_run_with_keys(sorter, earlier, place, &values));
    }

    const uint32_t run = join_run(sorter, stretch, place, bound);
    for (uint32_t rest = own->passed_by_key; rest != 0; rest &= rest - 1)
        note_keys(sorter, &sorter->pairs[place][__builtin_ctz(rest)], &values, run);
    return run;
}

static bool draws(const pqbi_stretch *stretch, size_t place)
{
    return stretch->form_sets[place].footprint->sequences.count > 0;
}

/*
 * lastval() tells which sequence was drawn from last, so a statement that may be the last to draw
 * passes no other that draws. Returns a statement before which there is none such.
 */
static size_t find_last_to_draw(const pqbi_stretch *stretch)
{
    for (size_t n = stretch->count; n-- > 0;)
        if (stretch->form_sets[pqbi_form_set_of(stretch, n)].footprint->always_draws)
            return n;
    return 0;
}

static uint32_t last_run_that_draws(const sorting *sorter, const pqbi_stretch *stretch)
{
    uint32_t last = 0;

    for (size_t place = 0; place < stretch->form_set_count; place++)
        if (draws(stretch, place))
            last = later_of(last, sorter->lanes[place].last_run);
    return last;
}

bool pqbi_sort(pqbi_stretch *stretch)
{
    const size_t last_to_draw = find_last_to_draw(stretch);
    sorting sorter;

    if (!make_room(&sorter, stretch, judge_pairs(&sorter, stretch)))
        return false;
    for (size_t n = 0; n < stretch->count; n++) {
        const bool may_be_last = n >= last_to_draw && draws(stretch, pqbi_form_set_of(stretch, n));
        const uint32_t bound = may_be_last ? last_run_that_draws(&sorter, stretch) : 0;
        stretch->run_of[n] = place_statement(&sorter, stretch, n, bound);
    }
    return true;
}

/* Runs are numbered from 1 here, so that 0 comes before them all. */
#include "speed/regroup/sorter.h"

#include "catalog/passing.h"

#include <stdlib.h>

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

/* Some form sets, by their places. */
typedef struct form_sets {
    uint8_t places[PQBI_MOST_FORM_SETS];
    size_t count;
} form_sets;

typedef struct lane {
    form_sets stays_behind;
    form_sets passes_by_key;
    form_sets passed_by_key;
    pqbi_key_set keys; /* that any of those need */
    uint32_t *runs;    /* its form set's, in order */
    size_t run_count;
    uint32_t last_run;
} lane;

struct pqbi_sorter {
    pair pairs[PQBI_MOST_FORM_SETS][PQBI_MOST_FORM_SETS]; /* by the earlier, and then the later */
    lane lanes[PQBI_MOST_FORM_SETS];
    pqbi_buffer memory; /* for the arrays */
    bucket *buckets;
    size_t bucket_count;
    uint32_t *run_of; /* by statement */
    pqbi_sorted_run *runs;
    uint32_t run_count;
};

pqbi_sorter *pqbi_sorter_new(void)
{
    return calloc(1, sizeof(pqbi_sorter));
}

void pqbi_sorter_free(pqbi_sorter *sorter)
{
    if (sorter != NULL)
        pqbi_buffer_free(&sorter->memory);
    free(sorter);
}

/* ---- Before the pass ---- */

static void add_form_set(form_sets *list, size_t place)
{
    list->places[list->count++] = (uint8_t)place;
}

/* Returns the number of keys that will need a bucket. */
static size_t judge_pairs(pqbi_sorter *sorter, const pqbi_stretch *stretch)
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
                add_form_set(&lanes[later].stays_behind, earlier);
            if (passing.rule != PQBI_PASSES_OTHER_KEYS)
                continue;
            add_form_set(&lanes[later].passes_by_key, earlier);
            add_form_set(&lanes[earlier].passed_by_key, later);
            lanes[later].keys |= passing.later_keys;
            lanes[earlier].keys |= passing.earlier_keys;
            keys += stretch->form_sets[earlier].count;
        }
    }
    return keys;
}

static bool make_room(pqbi_sorter *sorter, const pqbi_stretch *stretch, size_t keys)
{
    sorter->bucket_count = 1;
    while (sorter->bucket_count < 2 * keys && sorter->bucket_count < MOST_BUCKETS)
        sorter->bucket_count *= 2;

    pqbi_buffer_reset(&sorter->memory);
    void *const room = pqbi_buffer_reserve(
        &sorter->memory, sorter->bucket_count * sizeof(bucket) +
                             stretch->count * (sizeof(pqbi_sorted_run) + 2 * sizeof(uint32_t)));
    if (room == NULL)
        return false;
    sorter->buckets = memset(room, 0, sorter->bucket_count * sizeof(bucket));
    sorter->runs = (void *)(sorter->buckets + sorter->bucket_count);
    sorter->run_of = (void *)(sorter->runs + stretch->count);
    sorter->run_count = 0;

    uint32_t *next = sorter->run_of + stretch->count;
    for (size_t place = 0; place < stretch->form_set_count; place++) {
        sorter->lanes[place].runs = next;
        next += stretch->form_sets[place].count;
    }
    return true;
}

/* ---- Keys ---- */

/* The bucket that holds these keys of a pair, or is free for them. NULL if they can have none. */
static bucket *find_bucket(const pqbi_sorter *sorter, const pair *owner,
                           const pqbi_key_values *values, pqbi_key_set keys)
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
static uint32_t last_run_with_keys(const pqbi_sorter *sorter, size_t earlier, size_t later,
                                   const pqbi_key_values *values)
{
    const pair *const both = &sorter->pairs[earlier][later];

    if (values->unread & both->passing.later_keys)
        return sorter->lanes[earlier].last_run;
    const bucket *const found = find_bucket(sorter, both, values, both->passing.later_keys);
    return later_of(both->unread_run, found != NULL ? found->run : 0);
}

static void note_keys(pqbi_sorter *sorter, pair *both, const pqbi_key_values *values, uint32_t run)
{
    const pqbi_key_set keys = both->passing.earlier_keys;
    bucket *const found = (values->unread & keys) ? NULL : find_bucket(sorter, both, values, keys);
    uint32_t *const last = found != NULL ? &found->run : &both->unread_run;

    *last = later_of(*last, run);
}

/* ---- The pass ---- */

/* Returns the form set's first run from this one on, which may be new. */
static uint32_t join_run(pqbi_sorter *sorter, size_t place, uint32_t bound)
{
    lane *const own = &sorter->lanes[place];
    size_t low = 0;

    if (own->run_count == 0 || own->last_run < bound) {
        sorter->runs[sorter->run_count++] = (pqbi_sorted_run){.form_set = (uint32_t)place};
        own->last_run = own->runs[own->run_count++] = sorter->run_count;
    }
    for (size_t high = own->run_count - 1; low < high;) {
        const size_t middle = (low + high) / 2;
        if (own->runs[middle] < bound)
            low = middle + 1;
        else
            high = middle;
    }
    sorter->runs[own->runs[low] - 1].count++;
    return own->runs[low];
}

/* The last run that holds a source of statement n. Its keys that are references cannot be read. */
static uint32_t follow_references(const pqbi_sorter *sorter, const pqbi_stretch *stretch, size_t n,
                                  pqbi_key_values *values)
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
            last = later_of(last, sorter->run_of[source - stretch->first]);
        for (size_t key = 0; key < footprint->key_count; key++)
            if (footprint->keys[key].parameter == reference->value)
                values->unread |= (pqbi_key_set)(1U << key);
    }
    return last;
}

/* bound is a run that the statement may not be ahead of, whatever its footprint. */
static uint32_t place_statement(pqbi_sorter *sorter, const pqbi_stretch *stretch, size_t n,
                                uint32_t bound)
{
    const size_t place = pqbi_form_set_of(stretch, n);
    const lane *const own = &sorter->lanes[place];
    pqbi_key_values values;

    pqbi_read_keys(&values, stretch->form_sets[place].footprint, own->keys,
                   &stretch->batch->statements[stretch->first + n]);
    if (stretch->batch->references.count > 0)
        bound = later_of(bound, follow_references(sorter, stretch, n, &values));
    bound = later_of(bound, own->run_count > 0 ? own->runs[0] : sorter->run_count);
    for (size_t i = 0; i < own->stays_behind.count; i++)
        bound = later_of(bound, sorter->lanes[own->stays_behind.places[i]].last_run);
    for (size_t i = 0; i < own->passes_by_key.count; i++) {
        const size_t earlier = own->passes_by_key.places[i];
        if (sorter->lanes[earlier].last_run > bound)
            bound = later_of(bound, last_run_with_keys(sorter, earlier, place, &values));
    }

    const uint32_t run = join_run(sorter, place, bound);
    for (size_t i = 0; i < own->passed_by_key.count; i++)
        note_keys(sorter, &sorter->pairs[place][own->passed_by_key.places[i]], &values, run);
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

static uint32_t last_run_that_draws(const pqbi_sorter *sorter, const pqbi_stretch *stretch)
{
    uint32_t last = 0;

    for (size_t place = 0; place < stretch->form_set_count; place++)
        if (draws(stretch, place))
            last = later_of(last, sorter->lanes[place].last_run);
    return last;
}

const pqbi_sorted_run *pqbi_sort(pqbi_sorter *sorter, const pqbi_stretch *stretch,
                                 size_t *run_count)
{
    const size_t last_to_draw = find_last_to_draw(stretch);

    if (!make_room(sorter, stretch, judge_pairs(sorter, stretch)))
        return NULL;
    for (size_t n = 0; n < stretch->count; n++) {
        const bool may_be_last = n >= last_to_draw && draws(stretch, pqbi_form_set_of(stretch, n));
        const uint32_t bound = may_be_last ? last_run_that_draws(sorter, stretch) : 0;
        sorter->run_of[n] = place_statement(sorter, stretch, n, bound);
    }
    *run_count = sorter->run_count;
    return sorter->runs;
}

void pqbi_write_order(pqbi_sorter *sorter, const pqbi_stretch *stretch, size_t *indexes)
{
    uint32_t end = 0;

    /* Each run's count becomes the place of its next statement. */
    for (size_t i = 0; i < sorter->run_count; i++) {
        const uint32_t start = end;
        end += sorter->runs[i].count;
        sorter->runs[i].count = start;
    }
    for (size_t n = 0; n < stretch->count; n++)
        indexes[stretch->first + sorter->runs[sorter->run_of[n] - 1].count++] = stretch->first + n;
}

/* Sorts a chunk's statements into rounds, so that no merged statement changes a row twice. */
#include "batch/batch.h"
#include "speed/merge/workspace.h"

/* Keys that were chosen to collide end the chunk, which keeps the time linear. */
enum { MOST_PROBES = 128 };
/* A summed UPDATE in the place of the first round, and its step for each statement. */
enum { PQBI_SUM_COST = 8, PQBI_STEPS_PER_STATEMENT = 2 };

/* ---- Equal keys ---- */

typedef struct search {
    const pqbi_workspace *work;
    size_t *keys; /* the parameters that are compared */
    size_t key_count;
} search;

static pqbi_param key_at(const search *s, size_t row, size_t n)
{
    return s->work->cells[row * s->work->recipe->width + s->keys[n]].binary;
}

static uint64_t hash_row(const search *s, size_t row)
{
    uint64_t hash = s->work->rows[row].round;

    for (size_t n = 0; n < s->key_count; n++) {
        const pqbi_param value = key_at(s, row, n);
        if (value.bytes != NULL)
            hash = pqbi_mix_hash(hash, pqbi_form_hash(value.bytes, value.length, NULL, 0));
    }
    return hash;
}

static bool are_equal(const search *s, size_t one, size_t other)
{
    for (size_t n = 0; n < s->key_count; n++) {
        const pqbi_param a = key_at(s, one, n);
        const pqbi_param b = key_at(s, other, n);
        if (a.bytes == NULL && b.bytes == NULL)
            continue;
        /* A string has the same bytes in both formats. */
        const bool comparable =
            a.binary == b.binary ||
            s->work->recipe->packings[s->keys[n]].element.codec == PQBI_CODEC_STRING;
        if (a.bytes == NULL || b.bytes == NULL || a.length != b.length || !comparable ||
            memcmp(a.bytes, b.bytes, a.length) != 0)
            return false;
    }
    return s->work->rows[one].round == s->work->rows[other].round;
}

size_t pqbi_find_equals(pqbi_workspace *work, size_t parameter)
{
    const pqbi_recipe *const recipe = work->recipe;
    search s = {work, pqbi_workspace_array(work, recipe->width, sizeof(size_t)), 0};
    size_t size = 16;

    while (size < 3 * work->count)
        size *= 2;
    /* Each holds 0, or 1 + the latest row with some key. */
    uint32_t *const buckets = pqbi_workspace_array(work, size, sizeof *buckets);
    if (buckets == NULL || s.keys == NULL)
        return 0;
    memset(buckets, 0, size * sizeof *buckets);
    for (size_t i = 0; i < recipe->width; i++)
        if (parameter == SIZE_MAX ? recipe->packings[i].is_key : i == parameter)
            s.keys[s.key_count++] = i;

    for (uint32_t i = 0; i < work->count; i++) {
        size_t at = hash_row(&s, i) & (size - 1);
        for (size_t probes = 1; buckets[at] != 0 && !are_equal(&s, i, buckets[at] - 1); probes++) {
            if (probes == MOST_PROBES)
                return i;
            at = (at + 1) & (size - 1);
        }
        work->rows[i].previous = buckets[at];
        buckets[at] = i + 1;
    }
    return work->count;
}

/* ---- Rounds ---- */

/* Gives each statement its round and follower. The equals of so many rows are known. */
static void follow_repeats(pqbi_workspace *work, size_t known)
{
    pqbi_row *const rows = work->rows;
    uint32_t current = 0;
    /* The rows of one statement stay together, since it must fail if they repeat a key. */
    const bool has_one_round = work->recipe->repeats == PQBI_REPEATS_NEW_CHUNK ||
                               pqbi_count_statements(work) < work->count;

    for (uint32_t i = 0; i < work->count; i++) {
        pqbi_row *const previous = rows[i].previous == 0 ? NULL : &rows[rows[i].previous - 1];
        if (i == known || (previous != NULL && has_one_round)) {
            while (i > 0 && rows[i - 1].owner == rows[i].owner)
                i--;
            work->count = i;
            return;
        }
        if (work->recipe->repeats == PQBI_REPEATS_REORDER)
            current = previous == NULL ? 0 : previous->round + 1;
        else if (previous != NULL && previous->round == current)
            current++;
        rows[i].round = current;
        work->round_count += current == work->round_count;
        if (previous != NULL)
            previous->follower = i;
        work->key_count += previous == NULL;
    }
}

/* Each statement is a step of the server's, and each repeat spares it a change of a row. */
static bool sum_repays(const pqbi_workspace *work)
{
    const size_t repeats = work->count - work->key_count;

    if (work->recipe->round_cost == 0 || repeats == 0)
        return repeats > 0;
    return (work->round_count - 1) * work->recipe->round_cost + repeats >
           PQBI_SUM_COST + work->count / PQBI_STEPS_PER_STATEMENT;
}

void pqbi_link_rounds(pqbi_workspace *work)
{
    work->round_count = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        const uint32_t number = work->is_summed ? 0 : work->rows[i].round;
        pqbi_round *const round = &work->rounds[number];
        if (number == work->round_count) {
            work->round_count++;
            *round = (pqbi_round){.first = i};
        } else {
            work->rows[round->last].next = i;
        }
        round->last = i;
        round->count++;
    }
}

void pqbi_schedule_rounds(pqbi_workspace *work)
{
    const pqbi_recipe *const recipe = work->recipe;

    if (recipe->repeats != PQBI_REPEATS_HARMLESS)
        follow_repeats(work, pqbi_find_equals(work, SIZE_MAX));
    if (recipe->last_goes_alone && work->count > 1)
        work->rows[work->count - 1].round = work->rows[work->count - 2].round + 1;
    work->is_summed = recipe->may_sum && sum_repays(work);
    work->rounds = pqbi_workspace_array(work, work->count, sizeof *work->rounds);
    if (work->rounds != NULL)
        pqbi_link_rounds(work);
}

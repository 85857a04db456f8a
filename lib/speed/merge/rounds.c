/* Sorts a chunk's statements into rounds, so that no merged statement changes a row twice. */
#include "batch/batch.h"
#include "speed/merge/workspace.h"

/* Keys that were chosen to collide end the chunk, which keeps the time linear. */
enum { MOST_PROBES = 128 };
/* A summed UPDATE in the place of the first round, and its step for each statement. */
enum { PQBI_SUM_COST = 8, PQBI_STEPS_PER_STATEMENT = 2 };

/* ---- Equal keys ---- */

typedef struct search {
    const pqbi_recipe *recipe;
    const pqbi_schedule *schedule;
    size_t *keys; /* the parameters that are compared */
    size_t key_count;
} search;

static pqbi_param key_at(const search *s, size_t row, size_t n)
{
    return s->schedule->cells[row * s->recipe->width + s->keys[n]].binary;
}

static uint64_t hash_row(const search *s, size_t row)
{
    uint64_t hash = s->schedule->rows[row].round;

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
        const bool comparable = a.binary == b.binary ||
                                s->recipe->packings[s->keys[n]].element.codec == PQBI_CODEC_STRING;
        if (a.bytes == NULL || b.bytes == NULL || a.length != b.length || !comparable ||
            memcmp(a.bytes, b.bytes, a.length) != 0)
            return false;
    }
    return s->schedule->rows[one].round == s->schedule->rows[other].round;
}

size_t pqbi_find_equals(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                        const pqbi_schedule *schedule, size_t parameter)
{
    search s = {recipe, schedule, pqbi_workspace_array(workspace, recipe->width, sizeof(size_t)),
                0};
    size_t size = 16;

    while (size < 3 * schedule->count)
        size *= 2;
    /* Each holds 0, or 1 + the latest row with some key. */
    uint32_t *const buckets = pqbi_workspace_array(workspace, size, sizeof *buckets);
    if (buckets == NULL || s.keys == NULL)
        return 0;
    memset(buckets, 0, size * sizeof *buckets);
    for (size_t i = 0; i < recipe->width; i++)
        if (parameter == SIZE_MAX ? recipe->packings[i].is_key : i == parameter)
            s.keys[s.key_count++] = i;

    for (uint32_t i = 0; i < schedule->count; i++) {
        size_t at = hash_row(&s, i) & (size - 1);
        for (size_t probes = 1; buckets[at] != 0 && !are_equal(&s, i, buckets[at] - 1); probes++) {
            if (probes == MOST_PROBES)
                return i;
            at = (at + 1) & (size - 1);
        }
        schedule->rows[i].previous = buckets[at];
        buckets[at] = i + 1;
    }
    return schedule->count;
}

/* ---- Rounds ---- */

/* Gives each statement its round and follower. The equals of so many rows are known. */
static void follow_repeats(const pqbi_recipe *recipe, pqbi_schedule *schedule, size_t known)
{
    pqbi_row *const rows = schedule->rows;
    uint32_t current = 0;
    /* The rows of one statement stay together, since it must fail if they repeat a key. */
    const bool has_one_round = recipe->repeats == PQBI_REPEATS_NEW_CHUNK ||
                               pqbi_count_statements(schedule) < schedule->count;

    for (uint32_t i = 0; i < schedule->count; i++) {
        pqbi_row *const previous = rows[i].previous == 0 ? NULL : &rows[rows[i].previous - 1];
        if (i == known || (previous != NULL && has_one_round)) {
            while (i > 0 && schedule->owners[i - 1] == schedule->owners[i])
                i--;
            schedule->count = i;
            return;
        }
        if (recipe->repeats == PQBI_REPEATS_REORDER)
            current = previous == NULL ? 0 : previous->round + 1;
        else if (previous != NULL && previous->round == current)
            current++;
        rows[i].round = current;
        if (previous != NULL)
            previous->follower = i;
        schedule->key_count += previous == NULL;
    }
}

/*
 * The amount that a statement adds, or -1 if it must be executed by itself. A NULL key conflicts
 * with nothing, and only amounts of one sign overflow together whenever they overflow in turn.
 */
static int64_t amount_of(const pqbi_recipe *recipe, const pqbi_operand *cells)
{
    for (size_t i = 0; i < recipe->width; i++)
        if (cells[i].given.bytes == NULL)
            return -1;
    if (recipe->counter.parameter == SIZE_MAX)
        return recipe->counter.constant;

    const pqbi_param amount = cells[recipe->counter.parameter].binary;
    const pqbi_codec codec = recipe->packings[recipe->counter.parameter].element.codec;
    return amount.binary && amount.length == pqbi_integer_size(codec)
               ? pqbi_binary_signed(amount.bytes, amount.length)
               : -1;
}

static bool sum_amounts(const pqbi_recipe *recipe, const pqbi_schedule *schedule)
{
    for (size_t i = schedule->count; i-- > 0;) {
        const int64_t amount = amount_of(recipe, schedule->cells + i * recipe->width);
        pqbi_row *const row = &schedule->rows[i];
        const int64_t later = row->follower > 0 ? schedule->rows[row->follower].sum : 0;
        if (amount < 0 || amount > INT64_MAX - later)
            return false;
        row->sum = amount + later;
    }
    return true;
}

/* Each statement is a step of the server's, and each repeat spares it a change of a row. */
static bool sum_repays(const pqbi_recipe *recipe, const pqbi_schedule *schedule)
{
    const size_t repeats = schedule->count - schedule->key_count;
    size_t last_round = 0;

    for (size_t i = 0; i < schedule->count; i++)
        if (schedule->rows[i].round > last_round)
            last_round = schedule->rows[i].round;
    if (recipe->round_cost == 0)
        return repeats > 0;
    return last_round * recipe->round_cost + repeats >
           PQBI_SUM_COST + schedule->count / PQBI_STEPS_PER_STATEMENT;
}

void pqbi_link_rounds(pqbi_schedule *schedule)
{
    schedule->round_count = 0;
    for (uint32_t i = 0; i < schedule->count; i++) {
        const uint32_t number =
            schedule->summed == PQBI_SUMMED_BY_SERVER ? 0 : schedule->rows[i].round;
        pqbi_round *const round = &schedule->rounds[number];
        if (schedule->summed == PQBI_SUMMED_BY_CLIENT && number > 0)
            continue;
        if (number == schedule->round_count) {
            schedule->round_count++;
            *round = (pqbi_round){.first = i};
        } else {
            schedule->rows[round->last].next = i;
        }
        round->last = i;
        round->count++;
    }
}

bool pqbi_schedule_rounds(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                          pqbi_schedule *schedule)
{
    schedule->rows = pqbi_workspace_array(workspace, schedule->count, sizeof(pqbi_row));
    schedule->rounds = pqbi_workspace_array(workspace, schedule->count, sizeof(pqbi_round));
    if (schedule->rows == NULL || schedule->rounds == NULL)
        return false;

    memset(schedule->rows, 0, schedule->count * sizeof(pqbi_row));
    if (recipe->repeats != PQBI_REPEATS_HARMLESS)
        follow_repeats(recipe, schedule, pqbi_find_equals(workspace, recipe, schedule, SIZE_MAX));
    if (recipe->last_goes_alone && schedule->count > 1)
        schedule->rows[schedule->count - 1].round = schedule->rows[schedule->count - 2].round + 1;
    if (recipe->counter.column != NULL && sum_amounts(recipe, schedule))
        schedule->summed = PQBI_SUMMED_BY_CLIENT;
    else if (recipe->sums_on_server && sum_repays(recipe, schedule))
        schedule->summed = PQBI_SUMMED_BY_SERVER;
    pqbi_link_rounds(schedule);
    return !workspace->failed;
}

/* Sorts a chunk's statements into rounds, so that no merged statement changes a row twice. */
#include "speed/merge/workspace.h"

/* Keys that were chosen to collide end the chunk, which keeps the time linear. */
enum { MOST_PROBES = 128 };
/* A summed UPDATE in the place of the first round, and its step for each statement. */
enum { PQBI_SUM_COST = 8, PQBI_STEPS_PER_STATEMENT = 2 };

static uint64_t hash_key(const pqbi_recipe *recipe, const pqbi_operand *cells)
{
    const uint64_t multiplier = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = 0;

    for (size_t i = 0; i < recipe->width; i++) {
        const pqbi_param value = cells[i].binary;
        if (!recipe->packings[i].is_key)
            continue;
        hash = (hash ^ value.length) * multiplier;
        for (size_t at = 0; at < value.length; at++)
            hash = (hash ^ (unsigned char)value.bytes[at]) * multiplier;
    }
    return (hash ^ hash >> 32) * multiplier >> 32;
}

static bool same_key(const pqbi_recipe *recipe, const pqbi_operand *some,
                     const pqbi_operand *others)
{
    for (size_t i = 0; i < recipe->width; i++) {
        const pqbi_param a = some[i].binary;
        const pqbi_param b = others[i].binary;
        if (!recipe->packings[i].is_key || (a.bytes == NULL && b.bytes == NULL))
            continue;
        /* A string has the same bytes in both formats. */
        const bool comparable =
            a.binary == b.binary || recipe->packings[i].element.codec == PQBI_CODEC_STRING;
        if (a.bytes == NULL || b.bytes == NULL || a.length != b.length || !comparable ||
            memcmp(a.bytes, b.bytes, a.length) != 0)
            return false;
    }
    return true;
}

/* The bucket for statement i's key. It holds 0, or 1 + the latest statement with that key. */
static uint32_t *find_bucket(const pqbi_recipe *recipe, const pqbi_schedule *schedule, size_t i,
                             uint32_t *buckets, size_t bucket_count)
{
    const pqbi_operand *const cells = schedule->cells + i * recipe->width;
    const uint64_t hash = hash_key(recipe, cells);

    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        uint32_t *const bucket = &buckets[(hash + probe) & (bucket_count - 1)];
        if (*bucket == 0 ||
            same_key(recipe, cells, schedule->cells + (*bucket - 1) * recipe->width))
            return bucket;
    }
    return NULL;
}

/* Gives each statement its round and leader. */
static bool find_repeats(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                         pqbi_schedule *schedule)
{
    pqbi_row *const rows = schedule->rows;
    size_t bucket_count = 16;
    uint32_t current = 0;
    /* The rows of one statement stay together, since it must fail if they repeat a key. */
    const bool has_one_round = recipe->repeats == PQBI_REPEATS_NEW_CHUNK ||
                               pqbi_count_statements(schedule) < schedule->count;

    while (bucket_count < 3 * schedule->count)
        bucket_count *= 2;
    uint32_t *const buckets =
        pqbi_workspace_array(&workspace->buckets, bucket_count, sizeof *buckets);
    if (buckets == NULL)
        return false;
    memset(buckets, 0, bucket_count * sizeof *buckets);

    for (uint32_t i = 0; i < schedule->count; i++) {
        uint32_t *const bucket = find_bucket(recipe, schedule, i, buckets, bucket_count);
        if (bucket == NULL || (*bucket != 0 && has_one_round)) {
            while (i > 0 && schedule->owners[i - 1] == schedule->owners[i])
                i--;
            schedule->count = i;
            break;
        }
        pqbi_row *const previous = *bucket == 0 ? NULL : &rows[*bucket - 1];
        if (recipe->repeats == PQBI_REPEATS_REORDER)
            current = previous == NULL ? 0 : previous->round + 1;
        else if (previous != NULL && previous->round == current)
            current++;
        rows[i] = (pqbi_row){.round = current, .leader = previous == NULL ? i : previous->leader};
        if (previous != NULL)
            previous->follower = i;
        schedule->key_count += previous == NULL;
        *bucket = i + 1;
    }
    return true;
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
    for (size_t i = 0; i < schedule->count; i++) {
        const int64_t amount = amount_of(recipe, schedule->cells + i * recipe->width);
        pqbi_row *const leader = &schedule->rows[schedule->rows[i].leader];
        if (amount < 0 || amount > INT64_MAX - leader->sum)
            return false;
        leader->sum += amount;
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

static void link_rounds(pqbi_schedule *schedule)
{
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
    schedule->rows = pqbi_workspace_array(&workspace->rows, schedule->count, sizeof(pqbi_row));
    schedule->rounds =
        pqbi_workspace_array(&workspace->rounds, schedule->count, sizeof(pqbi_round));
    if (schedule->rows == NULL || schedule->rounds == NULL)
        return false;

    if (recipe->repeats == PQBI_REPEATS_HARMLESS)
        memset(schedule->rows, 0, schedule->count * sizeof(pqbi_row));
    else if (!find_repeats(workspace, recipe, schedule))
        return false;
    if (recipe->last_goes_alone && schedule->count > 1)
        schedule->rows[schedule->count - 1].round = schedule->rows[schedule->count - 2].round + 1;
    if (recipe->counter.column != NULL && sum_amounts(recipe, schedule))
        schedule->summed = PQBI_SUMMED_BY_CLIENT;
    else if (recipe->sums_on_server && sum_repays(recipe, schedule))
        schedule->summed = PQBI_SUMMED_BY_SERVER;
    link_rounds(schedule);
    return true;
}

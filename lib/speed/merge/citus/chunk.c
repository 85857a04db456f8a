/* The rounds of a chunk on Citus, and the settings under which they run. */
#include "speed/merge/citus/forms.h"

/* ---- Rounds ---- */

/* Rounds are searched one by one, and this keeps the time linear. */
enum { MOST_ROUNDS = 1024 };

static bool have_same_value(const pqbi_recipe *recipe, const pqbi_schedule *schedule, size_t one,
                            size_t other)
{
    const pqbi_operand *const cells = schedule->cells + recipe->citus.parameter;
    const pqbi_param a = cells[one * recipe->width].binary;
    const pqbi_param b = cells[other * recipe->width].binary;

    if (a.bytes == NULL || b.bytes == NULL)
        return a.bytes == b.bytes;
    /* A string has the same bytes in both formats. */
    return (a.binary == b.binary ||
            recipe->packings[recipe->citus.parameter].element.codec == PQBI_CODEC_STRING) &&
           a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* A key's statements have one tenant, and its rounds are made in their order, so they keep that. */
static bool part_tenants(const pqbi_recipe *recipe, pqbi_schedule *schedule, size_t most_rounds)
{
    pqbi_row *const rows = schedule->rows;

    schedule->round_count = 0;
    for (uint32_t i = 0; i < schedule->count; i++) {
        pqbi_round *round = schedule->rounds;
        pqbi_round *const end = round + schedule->round_count;
        while (round != end && (rows[round->first].round != rows[i].round ||
                                !have_same_value(recipe, schedule, round->first, i)))
            round++;
        if (round != end)
            rows[round->last].next = i;
        else if (schedule->round_count++ < most_rounds)
            *round = (pqbi_round){.first = i};
        else
            return false;
        round->last = i;
        round->count++;
        rows[i].next = 0;
    }
    return true;
}

/* The most shards that a round can reach. */
static size_t count_shards(const pqbi_recipe *recipe, const pqbi_schedule *schedule,
                           const pqbi_round *round)
{
    enum { MOST_VALUES = 64 };
    const size_t shards = recipe->citus.shard_count;
    uint32_t seen[MOST_VALUES];
    size_t count = 0;

    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next) {
        if (recipe->citus.parameter == SIZE_MAX || count == MOST_VALUES || count == shards)
            return round->count < shards ? round->count : shards;

        size_t known = 0;
        while (known < count && !have_same_value(recipe, schedule, seen[known], i))
            known++;
        if (known == count)
            seen[count++] = i;
    }
    return count;
}

bool pqbi_citus_schedule(const pqbi_recipe *recipe, pqbi_schedule *schedule)
{
    const bool is_forced = recipe->round_cost == 0;
    const size_t gain =
        schedule->count > recipe->least_run ? schedule->count - recipe->least_run : 0;
    const size_t most_rounds = is_forced ? MOST_ROUNDS : 1 + gain / recipe->round_cost;
    size_t trips = 0;

    if (recipe->citus.route == PQBI_BY_TENANT &&
        !part_tenants(recipe, schedule, most_rounds < MOST_ROUNDS ? most_rounds : MOST_ROUNDS))
        return false;
    for (size_t r = 0; recipe->citus.route == PQBI_SPREAD && r < schedule->round_count; r++)
        trips += count_shards(recipe, schedule, &schedule->rounds[r]) - 1;
    return is_forced || trips * PQBI_SHARD_COST <= gain;
}

/* ---- Settings ---- */

/* clang-format off */
#define GET(name) "pg_catalog.current_setting('" name "')"
#define SET(name, value) "pg_catalog.set_config('" name "', " value ", true)"
#define CHANGE(name, value) SET("pqbatch." name, GET(name)) ", " SET(name, value)
#define PUT_BACK(name) SET(name, GET("pqbatch." name))
#define ERROR_UNLESS(condition, why)                                                               \
    PQBI_TEXT_TO_INT4("CASE WHEN " condition " THEN '0' ELSE '" PQBI_GAVE_UP why "' END")

/*
 * In this mode Citus uses one connection to each worker. And after parallel work it would refuse
 * some later statements of the transaction, such as a change to a table that this one refers to.
 */
#define MODE "citus.multi_shard_modify_mode"
/* With this on, a change of several shards locks them against its like. A chunk gives way. */
#define SHARD_LOCKS "citus.enable_deadlock_prevention"
#define PASS_ON "citus.propagate_set_commands"

/*
 * The workers' lock_timeout can be put back only to its default. So a caller who passes settings on
 * must have left it at that. A value of NULL sets the default, and returns it.
 */
#define HAS_DEFAULT_TIMEOUT                                                                        \
    "pg_catalog.texteq(" GET("pqbatch." PASS_ON) ", 'none') OR pg_catalog.texteq("                 \
    GET("pqbatch.lock_timeout") ", " GET("lock_timeout") ")"

/*
 * Citus writes the SQL anew, with the values in it and no schema before a built-in name, and has it
 * parsed again. The two functions that take any type would lose to a namesake in any schema.
 */
#define IS_READ_ALIKE                                                                              \
    "pg_catalog.texteq(" GET("standard_conforming_strings") ", 'on') AND pg_catalog.int4eq(1,"     \
    " COALESCE(pg_catalog.array_position(pg_catalog.current_schemas(false), 'pg_catalog'), 1))"    \
    " AND NOT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=)"         \
    " ANY ('{unnest,concat}') AND pg_catalog.oidne(pronamespace, '11'))"
#define BEGIN_ANY                                                                                  \
    "SELECT " ERROR_UNLESS(IS_READ_ALIKE, "Citus could read the merged SQL otherwise") ", "        \
    CHANGE(MODE, "'sequential'")

static const char *const before_lookup[] = {BEGIN_ANY, NULL};
static const char *const after_lookup[] = {"SELECT " PUT_BACK(MODE), NULL};
static const char *const before_write[] = {
    BEGIN_ANY ", " CHANGE(SHARD_LOCKS, "'off'") ", "
        CHANGE(PASS_ON, "'local'") ", " CHANGE("lock_timeout", "NULL") ", "
        ERROR_UNLESS(HAS_DEFAULT_TIMEOUT, "the workers have a lock_timeout of the caller''s"),
    "SET LOCAL lock_timeout = '1ms'", NULL};
static const char *const after_write[] = {
    "SET LOCAL lock_timeout TO DEFAULT",
    "SELECT " PUT_BACK(MODE) ", " PUT_BACK(SHARD_LOCKS) ", " PUT_BACK(PASS_ON) ", "
        PUT_BACK("lock_timeout"), NULL};

/* clang-format on */

size_t pqbi_citus_requests(pqbi_workspace *workspace, const pqbi_facts *facts,
                           const pqbi_recipe *recipe, const pqbi_schedule *schedule,
                           pqbi_chunk_request *requests)
{
    const bool writes = pqbi_shape_does(facts->shape, PQBI_MODIFIES);
    size_t count = 0;

    if (recipe->citus.rows_at > 0 &&
        !pqbi_citus_list_rows(workspace, facts, recipe, schedule, requests))
        return 0;
    memmove(requests + (writes ? 2 : 1), requests, schedule->round_count * sizeof *requests);
    for (const char *const *sql = writes ? before_write : before_lookup; *sql != NULL; sql++)
        requests[count++] = (pqbi_chunk_request){PQBI_CHUNK_CITUS, {.sql = *sql}};
    count += schedule->round_count;
    for (const char *const *sql = writes ? after_write : after_lookup; *sql != NULL; sql++)
        requests[count++] = (pqbi_chunk_request){PQBI_CHUNK_CITUS, {.sql = *sql}};
    return count;
}

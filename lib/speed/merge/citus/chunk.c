/* The rounds of a chunk on Citus, and the settings under which they run. */
#include "base/util/costs.h"
#include "speed/merge/citus/citus.h"

/* ---- Rounds ---- */

/* A key's statements have one tenant, and its rounds are made in their order, so they keep that. */
static void part_tenants(pqbi_schedule *schedule)
{
    pqbi_row *const rows = schedule->rows;
    uint32_t rounds = 0;

    for (size_t i = 0; i < schedule->count; i++)
        rows[i].round = rows[i].previous > 0 ? rows[rows[i].previous - 1].round : rounds++;
    pqbi_link_rounds(schedule);
}

/* The most shards that a round can reach. */
static size_t count_shards(const pqbi_citus_recipe *citus, const pqbi_schedule *schedule,
                           const pqbi_round *round)
{
    size_t count = 0;

    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next)
        count += citus->parameter == SIZE_MAX || schedule->rows[i].previous == 0;
    return count < citus->shard_count ? count : citus->shard_count;
}

bool pqbi_citus_schedule(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                         pqbi_schedule *schedule)
{
    const pqbi_citus_recipe *const citus = &recipe->citus;
    size_t cost = 0;

    if (citus->parameter != SIZE_MAX &&
        pqbi_find_equals(workspace, recipe, schedule, citus->parameter) < schedule->count)
        return false;
    if (citus->route == PQBI_BY_TENANT) {
        part_tenants(schedule);
        cost = (schedule->round_count - 1) * recipe->round_cost;
    }
    for (size_t r = 0; citus->route == PQBI_SPREAD && r < schedule->round_count; r++)
        cost += (count_shards(citus, schedule, &schedule->rounds[r]) - 1) * PQBI_SHARD_COST;
    return recipe->round_cost == 0 || cost == 0 || recipe->least_run + cost <= schedule->count;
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

void pqbi_citus_add_settings(pqbi_workspace *workspace, const pqbi_shape *shape, bool opens)
{
    const char *const *const before =
        pqbi_shape_does(shape, PQBI_MODIFIES) ? before_write : before_lookup;
    const char *const *const after = before == before_write ? after_write : after_lookup;

    for (const char *const *sql = opens ? before : after; *sql != NULL; sql++)
        pqbi_add_request(workspace, PQBI_CHUNK_CHECK, *sql, 0, 0);
}

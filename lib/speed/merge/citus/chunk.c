/* The rounds of a chunk on Citus, and the settings under which they run. */
#include "base/util/costs.h"
#include "speed/merge/citus/citus.h"

/* ---- Rounds ---- */

bool pqbi_citus_schedule(pqbi_workspace *work)
{
    const pqbi_citus_recipe *const citus = &work->recipe->citus;
    pqbi_row *const rows = work->rows;
    size_t further_shards = 0;

    if (citus->parameter != SIZE_MAX && pqbi_find_equals(work, citus->parameter) < work->count)
        return false;
    if (citus->route == PQBI_BY_TENANT) {
        /* A key's statements have one tenant, and keep their order, as its rounds do. */
        for (uint32_t i = 0, rounds = 0; i < work->count; i++)
            rows[i].round = rows[i].previous > 0 ? rows[rows[i].previous - 1].round : rounds++;
        pqbi_link_rounds(work);
        return pqbi_repays(work, (work->round_count - 1) * work->recipe->round_cost);
    }
    /* A round reaches at most one shard for each value. */
    for (size_t r = 0; r < work->round_count; r++) {
        size_t values = 0;
        for (uint32_t n = work->rounds[r].count, i = work->rounds[r].first; n > 0;
             n--, i = rows[i].next)
            values += citus->parameter == SIZE_MAX || rows[i].previous == 0;
        further_shards += (values < citus->shard_count ? values : citus->shard_count) - 1;
    }
    return pqbi_repays(work, further_shards * PQBI_SHARD_COST);
}

/* ---- Settings ---- */

/* clang-format off */
#define GET(name) "pg_catalog.current_setting('" name "')"
#define SET(name, value) "pg_catalog.set_config('" name "', " value ", true)"
#define CHANGE(name, value) SET("pqbatch." name, GET(name)) ", " SET(name, value)
#define PUT_BACK(name) SET(name, GET("pqbatch." name))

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

const char pqbi_citus_opening[] =
    PQBI_FAIL_UNLESS(IS_READ_ALIKE, PQBI_GAVE_UP "Citus could read the merged SQL otherwise") ", "
    CHANGE(MODE, "'sequential'");
const char pqbi_citus_closing[] = PUT_BACK(MODE);
const char pqbi_citus_write_opening[] =
    CHANGE(SHARD_LOCKS, "'off'") ", " CHANGE(PASS_ON, "'local'") ", " CHANGE("lock_timeout", "NULL")
    ", " PQBI_FAIL_UNLESS(HAS_DEFAULT_TIMEOUT,
                          PQBI_GAVE_UP "the workers have a lock_timeout of the caller''s");
const char pqbi_citus_write_closing[] =
    PUT_BACK(SHARD_LOCKS) ", " PUT_BACK(PASS_ON) ", " PUT_BACK("lock_timeout");
/* clang-format on */

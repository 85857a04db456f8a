/* The rounds of a chunk on Citus. */
#include "base/util/costs.h"
#include "speed/merge/citus/citus.h"

/* A key's statements have one tenant, and its rounds are made in their order, so they keep that. */
static void part_tenants(pqbi_workspace *work)
{
    pqbi_row *const rows = work->rows;
    uint32_t rounds = 0;

    for (size_t i = 0; i < work->count; i++)
        rows[i].round = rows[i].previous > 0 ? rows[rows[i].previous - 1].round : rounds++;
    pqbi_link_rounds(work);
}

/* The most shards that a round can reach. */
static size_t count_shards(const pqbi_workspace *work, const pqbi_round *round)
{
    const pqbi_citus_recipe *const citus = &work->recipe->citus;
    size_t count = 0;

    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = work->rows[i].next)
        count += citus->parameter == SIZE_MAX || work->rows[i].previous == 0;
    return count < citus->shard_count ? count : citus->shard_count;
}

bool pqbi_citus_schedule(pqbi_workspace *work)
{
    const pqbi_recipe *const recipe = work->recipe;
    const pqbi_citus_recipe *const citus = &recipe->citus;
    size_t cost = 0;

    if (citus->parameter != SIZE_MAX && pqbi_find_equals(work, citus->parameter) < work->count)
        return false;
    if (citus->route == PQBI_BY_TENANT) {
        part_tenants(work);
        cost = (work->round_count - 1) * recipe->round_cost;
    }
    for (size_t r = 0; citus->route == PQBI_SPREAD && r < work->round_count; r++)
        cost += (count_shards(work, &work->rounds[r]) - 1) * PQBI_SHARD_COST;
    return recipe->round_cost == 0 || cost == 0 || recipe->least_run + cost <= work->count;
}

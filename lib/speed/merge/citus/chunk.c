/* The rounds of a chunk on Citus. */
#include "base/util/costs.h"
#include "speed/merge/citus/citus.h"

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

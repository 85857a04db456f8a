/* A SELECT becomes a LATERAL subquery of the run. */
#include "speed/merge/rewrite/writer.h"

/* OFFSET keeps the original a subquery, which is executed once for each row of the run, in turn. */
void pqbi_start_lookup(const pqbi_writer *w)
{
    pqbi_put(w, "SELECT ");
    pqbi_put_results(w, PQBI_OWN("found"));
    pqbi_put(w, PQBI_RUN "." PQBI_POSITION " FROM");
    pqbi_put_outer_run(w, 0);
    pqbi_put(w, ", LATERAL (SELECT * FROM (");
}

void pqbi_end_lookup(const pqbi_writer *w)
{
    const size_t columns = w->facts->result_width;

    pqbi_put(w, ") " PQBI_OWN("one") " OFFSET 0) " PQBI_OWN("found"));
    for (size_t i = 0; i < columns; i++)
        pqbi_buffer_format(w->sql, "%sc%zu%s", i == 0 ? " (" : ", ", i,
                           i + 1 == columns ? ")" : "");
}

void pqbi_rewrite_lookup(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_writer w = {&recipe->sql, facts, facts->shape, recipe};

    recipe->numbered = recipe->returns_positions = true;
    /*
     * The server plans a statement on partitions each time, and so sees them grow. The merged one's
     * plan is kept, and must not be one that suits only small partitions.
     */
    recipe->disables_seqscan = pqbi_target(facts)->is_partitioned;
    pqbi_start_lookup(&w);
    pqbi_put_span(&w, facts->shape->all, PQBI_SEES_RUN);
    pqbi_end_lookup(&w);
}

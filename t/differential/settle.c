/* Warms the subject's connection up. All of it is rolled back, so the twin need not follow. */
#include "generate.h"

enum {
    SETTLED_SHAPES = 2,
    MOST_TRIES = 4,
    /* This repays each preparation by itself. */
    LATER_RUN = 260,
    LATER_RUNS = 20
};

static bool merges(world *w, const side *subject, const shape *form, size_t count, int times)
{
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE);
    const int next_key = form->on->next_key;
    const int next_tag = w->next_tag;
    bool merged = true;

    for (size_t i = 0; i < count; i++) {
        statement one = {0};
        fill_values(w, form, (temper){0}, &one);
        CHECK_OK(pqb_add_params(batch, one.sql, one.count, one.types, one.values, one.lengths,
                                one.formats, 0));
    }
    form->on->next_key = next_key;
    w->next_tag = next_tag;
    for (int n = 0; merged && n < times; n++) {
        test_query(subject->pg, "BEGIN");
        merged = pqb_run(subject->conn, batch) == PQB_OK && pqb_merged(batch, count - 1, NULL);
        test_query(subject->pg, "ROLLBACK");
    }
    pqb_batch_free(batch);
    return merged;
}

void settle_shapes(world *w, const side *subject)
{
    for (size_t i = 0; i < SETTLED_SHAPES; i++) {
        shape *const form = &w->shapes[i];
        bool merged = false;

        for (int tries = 0; !merged && tries < MOST_TRIES; tries++) {
            const size_t pattern = (size_t)roll(&w->dice, ordinary_pattern_count);
            *form = tries < MOST_TRIES / 2
                        ? random_shape(w)
                        : make_shape(w, &PICK(&w->dice, w->tables), ordinary_patterns[pattern]);
            merged = merges(w, subject, form, LONG_RUN, 1);
        }
        if (merged)
            (void)merges(w, subject, form, LATER_RUN, LATER_RUNS);
    }
    w->settled = true;
    for (size_t i = SETTLED_SHAPES; i < SHAPE_COUNT; i++)
        w->shapes[i] = w->shapes[i % SETTLED_SHAPES];
}

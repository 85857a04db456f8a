/* A pool's search for its width, among made-up times. */
#include "calls/pool/width.h"
#include "harness.h"

enum { CROWD = 64, WIDEST = 4, BATCHES = 1000000 };

/* Returns the percentage by which the batches took longer than they would at the best width. */
static int64_t waste(pqbi_width *width, const int64_t us[WIDEST + 1], int noise)
{
    int64_t least = us[0];
    int64_t sum = 0;
    uint64_t random = 1;

    for (size_t n = 1; n <= WIDEST; n++)
        least = us[n] < least ? us[n] : least;
    for (int n = 0; n < BATCHES; n++) {
        if (n % 1000 == 0)
            random = random * UINT64_C(6364136223846793005) + 1;
        CHECK(width->present <= WIDEST);
        sum += us[width->present];
        pqbi_width_note(width, us[width->present] * 10 * (100 + (int64_t)(random >> 40) % noise),
                        CROWD, WIDEST);
    }
    return 100 * sum / (least * BATCHES) - 100;
}

SCENARIO(the_width_follows_the_work)
{
    static const int64_t kinds[][WIDEST + 1] = {{700, 500, 600, 800, 1000},
                                                {320000, 160000, 80000, 40000, 20000},
                                                {500, 1000, 2000, 3500, 4000},
                                                {90000, 90000, 90000, 90000, 10000},
                                                {700, 500, 600, 800, 1000}};

    for (int noise = 1; noise <= 21; noise += 20) {
        pqbi_width width = {.present = WIDEST, .best = WIDEST};
        for (size_t n = 0; n < COUNT_OF(kinds); n++) {
            test_context("work %zu, with noise of %d%%", n, noise - 1);
            CHECK_RANGE(waste(&width, kinds[n], noise), 0, 4);
        }
    }
}

SCENARIO(one_caller_leaves_the_width_as_it_is)
{
    pqbi_width width = {.present = WIDEST, .best = WIDEST};

    for (int n = 0; n < BATCHES; n++)
        pqbi_width_note(&width, 1000000 - n / 2, 1, WIDEST);
    CHECK_INT(width.present, WIDEST);
}

/* Random inputs, distributed as the specification says. */
#include "tpcc.h"

#include <stdio.h>
#include <stdlib.h>

static int uniform(uint64_t *seed, int least, int most)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return least + (int)((*seed >> 33) % (uint64_t)(most - least + 1));
}

/* NURand, which makes some values far more common than others. */
static int skewed(uint64_t *seed, int spread, int least, int most)
{
    const int bits = uniform(seed, 0, spread);
    return (bits | uniform(seed, least, most)) % (most - least + 1) + least;
}

static int elsewhere(uint64_t *seed, scale size, int warehouse, int percent)
{
    if (size.warehouses == 1 || uniform(seed, 1, 100) > percent)
        return warehouse;
    return (warehouse - 1 + uniform(seed, 1, size.warehouses - 1)) % size.warehouses + 1;
}

static int by_stock_row(const void *one, const void *other)
{
    const order_line *a = one;
    const order_line *b = other;

    return a->item != b->item ? a->item - b->item : a->supplier - b->supplier;
}

order random_order(uint64_t *seed, scale size, int warehouse)
{
    order made = {.warehouse = warehouse};

    made.district = uniform(seed, 1, DISTRICTS);
    made.customer = skewed(seed, 1023, 1, size.customers);
    made.line_count = uniform(seed, LEAST_LINES, MOST_LINES);
    for (int n = 0; n < made.line_count; n++) {
        made.lines[n].item = skewed(seed, 8191, 1, size.items);
        made.lines[n].supplier = elsewhere(seed, size, warehouse, 1);
        made.lines[n].quantity = uniform(seed, 1, 10);
    }
    if (uniform(seed, 1, 100) == 1)
        made.lines[0].item = size.items + 1;

    /* Orders that lock their stock in the same order cannot deadlock over it. */
    qsort(made.lines, (size_t)made.line_count, sizeof *made.lines, by_stock_row);
    return made;
}

payment random_payment(uint64_t *seed, scale size, int warehouse)
{
    static const char *const syllables[] = {"BAR", "OUGHT", "ABLE",  "PRI",   "PRES",
                                            "ESE", "ANTI",  "CALLY", "ATION", "EING"};
    payment made = {.warehouse = warehouse};

    made.district = uniform(seed, 1, DISTRICTS);
    made.customers_warehouse = elsewhere(seed, size, warehouse, 15);
    made.customers_district =
        made.customers_warehouse == warehouse ? made.district : uniform(seed, 1, DISTRICTS);
    made.cents = uniform(seed, 100, 500000);
    if (uniform(seed, 1, 100) > 60) {
        made.customer = skewed(seed, 1023, 1, size.customers);
        return made;
    }

    const int name = skewed(seed, 255, 0, size.customers < 1000 ? size.customers - 1 : 999);
    snprintf(made.last_name, sizeof made.last_name, "%s%s%s", syllables[name / 100],
             syllables[name / 10 % 10], syllables[name % 10]);
    return made;
}

#include "catalog/footprint.h"

/* A table that a cascade reaches may be a partition. */
static bool may_be_partition_of(const pqbi_touch *one, const pqbi_touch *other)
{
    return one->table == NULL && other->table != NULL && other->table->is_partitioned;
}

static bool may_share_rows(const pqbi_touch *one, const pqbi_touch *other)
{
    return one->oid == other->oid || may_be_partition_of(one, other) ||
           may_be_partition_of(other, one);
}

static bool refers_to(const pqbi_touch *child, const pqbi_touch *parent)
{
    return child->table == NULL || pqbi_oids_have(child->table->parents, parent->oid);
}

/* True if a foreign key might hold only because the earlier statement came first. */
static bool clears_the_way(const pqbi_touch *earlier, const pqbi_touch *later)
{
    /* A deferred reference may come after its parent has gone, but RESTRICT would find it. */
    const bool defers = later->table != NULL && later->table->defers_references;
    const unsigned for_child = PQBI_ADDS_PARENT | (defers ? PQBI_DROPS_PARENT : 0U);

    if ((earlier->acts & for_child) && (later->acts & PQBI_ADDS_CHILD) && refers_to(later, earlier))
        return true;
    return (earlier->acts & PQBI_DROPS_CHILD) && (later->acts & PQBI_DROPS_PARENT) &&
           refers_to(earlier, later);
}

/*
 * A client may lock one row to have the sole use of others, as an order's row stands for its lines.
 * A statement that locks the one row that it names needs no such cover.
 */
static bool may_protect(const pqbi_touch *earlier, const pqbi_touch *later)
{
    return (earlier->acts & PQBI_LOCKS_ROWS) && (later->acts & PQBI_READS_UNLOCKED);
}

static pqbi_passing by_common_keys(const pqbi_footprint *earlier, const pqbi_footprint *later)
{
    /*
     * The later row may need a unique value that the earlier gives up. Between updates that is
     * rare, and it can only raise an error, after which they go again in order.
     */
    const bool hands_over = (earlier->touches[0].acts & PQBI_FREES_UNIQUE) &&
                            (later->touches[0].acts & PQBI_TAKES_UNIQUE) &&
                            !(pqbi_shape_does(earlier->facts->shape, PQBI_UPDATES) &&
                              pqbi_shape_does(later->facts->shape, PQBI_UPDATES));
    pqbi_passing passing = {.rule = PQBI_STAYS};

    for (size_t i = 0; i < earlier->key_count; i++) {
        for (size_t j = 0; j < later->key_count; j++) {
            const pqbi_key *const one = &earlier->keys[i];
            const pqbi_key *const other = &later->keys[j];
            if (one->column != other->column ||
                (hands_over && !(one->parts_unique && other->parts_unique)))
                continue;
            passing.rule = PQBI_PASSES_OTHER_KEYS;
            passing.earlier_keys |= (pqbi_key_set)(1U << i);
            passing.later_keys |= (pqbi_key_set)(1U << j);
        }
    }
    return passing;
}

pqbi_passing pqbi_judge_passing(const pqbi_footprint *earlier, const pqbi_footprint *later)
{
    const pqbi_passing stays = {.rule = PQBI_STAYS};
    pqbi_passing passing = {.rule = PQBI_PASSES};

    if (earlier->has_locking_read || pqbi_sequences_meet(&earlier->sequences, &later->sequences))
        return stays;
    for (size_t i = 0; i < earlier->touch_count; i++) {
        for (size_t j = 0; j < later->touch_count; j++) {
            const pqbi_touch *const one = &earlier->touches[i];
            const pqbi_touch *const other = &later->touches[j];
            if (clears_the_way(one, other) ||
                (may_protect(one, other) && !may_share_rows(one, other)))
                return stays;
            if (!may_share_rows(one, other) || !((one->acts | other->acts) & PQBI_WRITES))
                continue;
            if (i > 0 || j > 0)
                return stays;
            passing = by_common_keys(earlier, later);
        }
    }
    return passing;
}

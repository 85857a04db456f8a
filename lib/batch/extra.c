/* What few statements have: a row count to expect, a callback, COPY data or ties. */
#include "batch/batch.h"

static bool same_extra(const pqbi_extra *a, const pqbi_extra *b)
{
    return a->least == b->least && a->most == b->most && a->take_rows == b->take_rows &&
           a->source == b->source && a->sink == b->sink && a->data == b->data &&
           a->copy_bytes == b->copy_bytes && a->copy_length == b->copy_length &&
           a->ties.values == NULL;
}

bool pqbi_batch_set_extra(pqb_batch *batch, size_t i, const pqbi_extra *extra)
{
    const size_t recent = extra->ties.values == NULL ? 4 : 0; /* that it may share */
    pqbi_statement *const statement = &batch->statements[i];

    if (statement->extra != 0 && batch->extras[statement->extra - 1].ties.values != NULL) {
        batch->extras[statement->extra - 1] = *extra;
        return true;
    }
    for (size_t n = batch->extra_count; n > 0 && batch->extra_count - n < recent; n--) {
        if (same_extra(&batch->extras[n - 1], extra)) {
            statement->extra = (uint32_t)n;
            return true;
        }
    }
    if (batch->extra_count == UINT32_MAX ||
        !PQBI_GROW(batch->extras, batch->extra_capacity, batch->extra_count + 1))
        return false;
    batch->extras[batch->extra_count++] = *extra;
    statement->extra = (uint32_t)batch->extra_count;
    return true;
}

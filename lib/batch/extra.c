/* What few statements have: a row count to expect, a callback, COPY data or ties. */
#include "batch/batch.h"

bool pqbi_batch_append_extra(pqb_batch *batch, size_t i, const pqbi_extra *extra)
{
    if (batch->extra_count == UINT32_MAX ||
        !PQBI_GROW(batch->extras, batch->extra_capacity, batch->extra_count + 1))
        return false;
    batch->extras[batch->extra_count++] = *extra;
    batch->statements[i].extra = (uint32_t)batch->extra_count;
    return true;
}

static bool same_extra(const pqbi_extra *a, const pqbi_extra *b)
{
    return a->least == b->least && a->most == b->most && a->take_rows == b->take_rows &&
           a->source == b->source && a->sink == b->sink && a->data == b->data &&
           a->copy_bytes == b->copy_bytes && a->copy_length == b->copy_length &&
           !pqbi_is_tied(&a->ties);
}

bool pqbi_batch_set_extra(pqb_batch *batch, size_t i, const pqbi_extra *extra)
{
    enum { RECENT = 4 };
    pqbi_statement *const statement = &batch->statements[i];

    if (pqbi_is_tied(&extra->ties)) {
        batch->extras[statement->extra - 1] = *extra;
        return true;
    }
    for (size_t n = batch->extra_count; n > 0 && batch->extra_count - n < RECENT; n--) {
        if (same_extra(&batch->extras[n - 1], extra)) {
            statement->extra = (uint32_t)n;
            return true;
        }
    }
    return pqbi_batch_append_extra(batch, i, extra);
}

bool pqbi_batch_has_callbacks(const pqb_batch *batch)
{
    for (size_t n = 0; n < batch->extra_count; n++) {
        const pqbi_extra *const extra = &batch->extras[n];
        if (extra->take_rows != NULL || extra->source != NULL || extra->sink != NULL)
            return true;
    }
    return false;
}

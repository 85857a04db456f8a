#include "speed/merge/workspace.h"

void *pqbi_workspace_array(pqbi_buffer *buffer, size_t count, size_t item_size)
{
    pqbi_buffer_reset(buffer);
    return pqbi_buffer_reserve(buffer, count * item_size);
}

void pqbi_workspace_free(pqbi_workspace *workspace)
{
    pqbi_buffer *const buffers[] = {
        &workspace->cells,       &workspace->fits,        &workspace->rows,
        &workspace->rounds,      &workspace->buckets,     &workspace->requests,
        &workspace->types,       &workspace->formats,     &workspace->values,
        &workspace->lengths,     &workspace->bytes,       &workspace->opening_sql,
        &workspace->closing_sql, &workspace->dialect_sql, &workspace->owners,
        &workspace->lists,       &workspace->list_values};

    for (size_t i = 0; i < sizeof buffers / sizeof(pqbi_buffer *); i++)
        pqbi_buffer_free(buffers[i]);
}

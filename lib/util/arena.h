/* Memory that never moves, handed out in order and taken back all at once. */
#ifndef PQBI_UTIL_ARENA_H
#define PQBI_UTIL_ARENA_H

#include <stddef.h>

typedef struct pqbi_block pqbi_block;

/* All zeroes is an empty arena. */
typedef struct pqbi_arena {
    pqbi_block *first;
    pqbi_block *current;
    size_t used; /* of the current block */
} pqbi_arena;

/* Room for size bytes, or NULL. Only what is then committed is used up. */
unsigned char *pqbi_arena_reserve(pqbi_arena *arena, size_t size);

static inline void pqbi_arena_commit(pqbi_arena *arena, size_t size)
{
    arena->used += size;
}

/* A copy that is aligned for a pointer, or NULL. */
void *pqbi_arena_copy(pqbi_arena *arena, const void *bytes, size_t size);

/* Takes everything back, and keeps the memory. */
void pqbi_arena_reset(pqbi_arena *arena);
void pqbi_arena_free(pqbi_arena *arena);

#endif

/* Memory that never moves, handed out in order and taken back all at once. */
#ifndef PQBI_UTIL_ARENA_H
#define PQBI_UTIL_ARENA_H

#include <stddef.h>

typedef struct pqbi_block pqbi_block;

/* All zeroes is an empty arena. */
typedef struct pqbi_arena {
    pqbi_block *first;
    pqbi_block *current;
    unsigned char *unused; /* the rest of the current block */
    size_t room;           /* its size */
} pqbi_arena;

/* Moves on to a block with room for size bytes, and returns its start or NULL. */
unsigned char *pqbi_arena_advance(pqbi_arena *arena, size_t size);

/* Room for size bytes, or NULL. Only what is then committed is used up. */
static inline unsigned char *pqbi_arena_reserve(pqbi_arena *arena, size_t size)
{
    return arena->unused != NULL && size <= arena->room ? arena->unused
                                                        : pqbi_arena_advance(arena, size);
}

static inline void pqbi_arena_commit(pqbi_arena *arena, size_t size)
{
    arena->unused += size;
    arena->room -= size;
}

/* Room, or a copy, that is aligned for a pointer or an integer; or NULL. */
void *pqbi_arena_allocate(pqbi_arena *arena, size_t size);
void *pqbi_arena_zeroes(pqbi_arena *arena, size_t size);
void *pqbi_arena_copy(pqbi_arena *arena, const void *bytes, size_t size);

/* Takes everything back, and keeps the memory. */
void pqbi_arena_reset(pqbi_arena *arena);
void pqbi_arena_free(pqbi_arena *arena);

#endif

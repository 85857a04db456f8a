#include "base/util/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 1000, LARGEST_BLOCK = 1 << 20 };

struct pqbi_block {
    pqbi_block *next;
    size_t size;
    unsigned char bytes[];
};

static size_t size_of_next_block(const pqbi_block *current, size_t needed)
{
    size_t size = FIRST_BLOCK;
    if (current != NULL)
        size = current->size < LARGEST_BLOCK / 2 ? current->size * 2 : LARGEST_BLOCK;
    /* A large item gets a block that fits it, so that no block ends with much unused. */
    return needed > size || needed > LARGEST_BLOCK / 16 ? needed : size;
}

unsigned char *pqbi_arena_advance(pqbi_arena *arena, size_t size)
{
    pqbi_block *const current = arena->current;
    pqbi_block **const link = current != NULL ? &current->next : &arena->first;
    pqbi_block *const spare = *link;
    if (spare == NULL || spare->size < size) {
        const size_t block_size = size_of_next_block(current, size);
        if (block_size > SIZE_MAX - sizeof(pqbi_block))
            return NULL;
        pqbi_block *const block = malloc(sizeof(pqbi_block) + block_size);
        if (block == NULL)
            return NULL;
        /* It replaces a spare that is too small, or reuse would only ever add blocks. */
        block->next = spare != NULL ? spare->next : NULL;
        block->size = block_size;
        free(spare);
        *link = block;
    }
    arena->current = *link;
    arena->room = arena->current->size;
    return arena->unused = arena->current->bytes;
}

void *pqbi_arena_allocate(pqbi_arena *arena, size_t size)
{
    const size_t alignment = sizeof(int64_t);
    unsigned char *const room =
        size < SIZE_MAX - alignment ? pqbi_arena_reserve(arena, size + alignment) : NULL;
    if (room == NULL)
        return NULL;

    const size_t padding = (alignment - (uintptr_t)room % alignment) % alignment;
    pqbi_arena_commit(arena, padding + size);
    return room + padding;
}

void *pqbi_arena_zeroes(pqbi_arena *arena, size_t size)
{
    void *const room = pqbi_arena_allocate(arena, size);
    return room != NULL ? memset(room, 0, size) : NULL;
}

void *pqbi_arena_copy(pqbi_arena *arena, const void *bytes, size_t size)
{
    void *const copy = pqbi_arena_allocate(arena, size);
    return copy != NULL && size > 0 ? memcpy(copy, bytes, size) : copy;
}

void pqbi_arena_reset(pqbi_arena *arena)
{
    *arena = (pqbi_arena){.first = arena->first};
}

void pqbi_arena_free(pqbi_arena *arena)
{
    while (arena->first != NULL) {
        pqbi_block *const next = arena->first->next;
        free(arena->first);
        arena->first = next;
    }
    pqbi_arena_reset(arena);
}

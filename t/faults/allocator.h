/* Stands in for malloc in the whole program, libpq included, to count calls and to fail them. */
#ifndef ALLOCATOR_H
#define ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Lets this many allocations succeed. Then one fails, or every one if for_good. */
void allocator_fail_after(size_t successes, bool for_good);

/** Lets all succeed again. Returns how many failed. */
size_t allocator_relent(void);

/** Blocks, and bytes, allocated and not freed. Only differences mean anything. */
int64_t allocator_blocks(void);
int64_t allocator_bytes(void);

#endif

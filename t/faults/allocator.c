/* For programs with one thread. */
#include "allocator.h"

#include "interpose.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static bool armed, failing_for_good, sizing;
static size_t successes_left, failures;
static int64_t blocks, bytes;

void allocator_fail_after(size_t successes, bool for_good)
{
    successes_left = successes;
    failing_for_good = for_good;
    failures = 0;
    armed = true;
}

size_t allocator_relent(void)
{
    armed = false;
    return failures;
}

int64_t allocator_blocks(void)
{
    return blocks;
}

int64_t allocator_bytes(void)
{
    sizing = true;
    return bytes;
}

EARLY static bool must_fail(void)
{
    if (!armed)
        return false;
    if (successes_left > 0) {
        successes_left--;
        return false;
    }
    armed = failing_for_good;
    failures++;
    errno = ENOMEM;
    return true;
}

EARLY static void *counted(void *block, int sign)
{
    if (block) {
        blocks += sign;
        bytes += sizing ? sign * (int64_t)malloc_usable_size(block) : 0;
    }
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EARLY void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(real_malloc(size), 1);
}

EARLY void *calloc(size_t count, size_t size)
{
    if (must_fail())
        return NULL;
    return counted(real_calloc(count, size), 1);
}

EARLY void *realloc(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    counted(block, -1);
    return counted(real_realloc(block, size), 1);
}

EARLY void free(void *block)
{
    real_free(counted(block, -1));
}

/* AddressSanitizer's own strdup would go round malloc. */
char *strdup(const char *text)
{
    const size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

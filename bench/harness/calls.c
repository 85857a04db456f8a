/* Defining these functions here puts them in front of libc's, for libpq too. */
#include "calls.h"

#include "interpose.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

ssize_t send(int socket, const void *bytes, size_t length, int flags);
ssize_t recv(int socket, void *bytes, size_t length, int flags);

static _Thread_local call_counts counts;

call_counts calls_so_far(void)
{
    return counts;
}

ssize_t send(int socket, const void *bytes, size_t length, int flags)
{
    counts.sends++;
    return syscall(SYS_sendto, socket, bytes, length, flags, NULL, 0);
}

ssize_t recv(int socket, void *bytes, size_t length, int flags)
{
    const ssize_t received = syscall(SYS_recvfrom, socket, bytes, length, flags, NULL, NULL);
    counts.reads++;
    counts.empty_reads += received <= 0;
    return received;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EARLY void *malloc(size_t size)
{
    if (CALLER_IS_OURS())
        counts.allocations++;
    return real_malloc(size);
}

EARLY void *calloc(size_t count, size_t size)
{
    if (CALLER_IS_OURS())
        counts.allocations++;
    return real_calloc(count, size);
}

EARLY void *realloc(void *memory, size_t size)
{
    if (CALLER_IS_OURS())
        counts.allocations++;
    return real_realloc(memory, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/*
 * Defining send and recv here puts them in front of libc's, for libpq too. The
 * allocators are caught by the linker's --wrap, which reaches only the objects
 * of this program; libpqbatch is among them, as it is linked statically.
 */
#include "calls.h"

#include <stddef.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

ssize_t send(int socket, const void *bytes, size_t length, int flags);
ssize_t recv(int socket, void *bytes, size_t length, int flags);

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
char *real_strdup(const char *text) __asm__("__real_strdup");
void *counted_malloc(size_t size) __asm__("__wrap_malloc");
void *counted_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *counted_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
char *counted_strdup(const char *text) __asm__("__wrap_strdup");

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

void *counted_malloc(size_t size)
{
    counts.allocations++;
    return real_malloc(size);
}

void *counted_calloc(size_t count, size_t size)
{
    counts.allocations++;
    return real_calloc(count, size);
}

void *counted_realloc(void *memory, size_t size)
{
    counts.allocations++;
    return real_realloc(memory, size);
}

char *counted_strdup(const char *text)
{
    counts.allocations++;
    return real_strdup(text);
}

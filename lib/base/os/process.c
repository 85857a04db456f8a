#include "config.h"

#include "base/os/clock.h"
#include "base/os/process.h"

#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_SYS_RANDOM_H
#include <sys/random.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

int64_t pqbi_process_id(void)
{
    return getpid();
}

void pqbi_owner_init(pqbi_owner *owner)
{
    atomic_init(&owner->process, 0);
    owner->is_here = NULL;
#ifdef MADV_WIPEONFORK
    const size_t size = sizeof *owner->is_here;
    void *const page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return;
    if (madvise(page, size, MADV_WIPEONFORK) == 0)
        owner->is_here = page;
    else
        munmap(page, size);
#endif
}

void pqbi_owner_free(pqbi_owner *owner)
{
#ifdef MADV_WIPEONFORK
    if (owner->is_here != NULL)
        munmap((void *)owner->is_here, sizeof *owner->is_here);
#endif
    owner->is_here = NULL;
}

bool pqbi_owner_admits(pqbi_owner *owner, bool claims)
{
    if (owner->is_here != NULL && atomic_load(owner->is_here))
        return true;

    const int64_t self = pqbi_process_id();
    int64_t process = atomic_load(&owner->process);
    if (process == 0 && claims && atomic_compare_exchange_strong(&owner->process, &process, self))
        process = self;
    if (process == self && owner->is_here != NULL)
        atomic_store(owner->is_here, true);
    return process == 0 || process == self;
}

uint64_t pqbi_random(void)
{
    unsigned bits[2] = {0, 0};
#ifdef _WIN32
    const bool drawn = rand_s(&bits[0]) == 0 && rand_s(&bits[1]) == 0;
#else
    const bool drawn = getentropy(bits, sizeof bits) == 0;
#endif
    if (drawn)
        return (uint64_t)bits[0] << 32 | bits[1];
    /* A sandbox may forbid the call. */
    return ((uint64_t)pqbi_now_ns() ^ (uint64_t)pqbi_process_id() << 40 ^ (uintptr_t)bits) *
           UINT64_C(0x9e3779b97f4a7c15);
}

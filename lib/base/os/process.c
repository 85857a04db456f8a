#include "config.h"

#include "base/os/process.h"

#include <stddef.h>
#include <unistd.h>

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

static bool is_known_here(const pqbi_owner *owner)
{
    return owner->is_here != NULL && atomic_load(owner->is_here);
}

bool pqbi_owner_is_other(const pqbi_owner *owner)
{
    if (is_known_here(owner))
        return false;
    const int64_t process = atomic_load(&owner->process);
    return process != 0 && process != pqbi_process_id();
}

bool pqbi_owner_claim(pqbi_owner *owner)
{
    if (is_known_here(owner))
        return true;

    const int64_t self = pqbi_process_id();
    int64_t process = 0;
    if (!atomic_compare_exchange_strong(&owner->process, &process, self) && process != self)
        return false;
    if (owner->is_here != NULL)
        atomic_store(owner->is_here, true);
    return true;
}

#include "config.h"

#include "base/os/clock.h"
#include "base/os/process.h"

#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_SYS_RANDOM_H
#include <sys/random.h>
#endif

int64_t pqbi_process_id(void)
{
    return getpid();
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

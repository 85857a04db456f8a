#include "config.h"

#include "base/os/clock.h"
#include "base/os/process.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_SYS_RANDOM_H
#include <sys/random.h>
#endif

static bool draw(uint64_t *bits)
{
#ifdef _WIN32
    unsigned high = 0;
    unsigned low = 0;
    const bool drawn = rand_s(&high) == 0 && rand_s(&low) == 0;
    *bits = (uint64_t)high << 32 | low;
    return drawn;
#else
    return getentropy(bits, sizeof *bits) == 0;
#endif
}

/* A sandbox may forbid the call. */
uint64_t pqbi_random(void)
{
    uint64_t bits = 0;
    if (draw(&bits))
        return bits;
    return ((uint64_t)pqbi_now_ns() ^ (uint64_t)pqbi_process_id() << 40 ^ (uintptr_t)&bits) *
           UINT64_C(0x9e3779b97f4a7c15);
}

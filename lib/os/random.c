#include "config.h"

#include "os/clock.h"
#include "os/process.h"
#include "os/random.h"

#include <sys/random.h>

uint64_t pqbi_random(void)
{
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == (ssize_t)sizeof bits)
        return bits;
    return ((uint64_t)pqbi_now_ns() ^ (uint64_t)pqbi_process_id() << 40 ^ (uintptr_t)&bits) *
           UINT64_C(0x9e3779b97f4a7c15);
}

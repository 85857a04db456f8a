#include "config.h"

#include "os/clock.h"

#include <limits.h>
#include <time.h>

int64_t pqbi_now_ns(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t ns = (int64_t)now.tv_sec * 1000 * PQBI_NS_PER_MS + now.tv_nsec;
    return ns > 0 ? ns : 1;
}

int pqbi_ms_until(int64_t time_ns)
{
    const int64_t ms = (time_ns - pqbi_now_ns() + PQBI_NS_PER_MS - 1) / PQBI_NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

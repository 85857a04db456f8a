#include "config.h"

#include "base/os/clock.h"
#include "base/os/system.h"

#include <limits.h>
#include <time.h>

int64_t pqbi_now_ns(void)
{
#ifdef _WIN32
    LARGE_INTEGER ticks;
    LARGE_INTEGER per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);

    /* In two parts, since the product would overflow after some minutes of uptime. */
    const int64_t ns =
        ticks.QuadPart / per_second.QuadPart * PQBI_NS_PER_SECOND +
        ticks.QuadPart % per_second.QuadPart * PQBI_NS_PER_SECOND / per_second.QuadPart;
#else
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t ns = (int64_t)now.tv_sec * PQBI_NS_PER_SECOND + now.tv_nsec;
#endif
    return ns > 0 ? ns : 1;
}

int pqbi_ms_until(int64_t time_ns)
{
    const int64_t ms = (time_ns - pqbi_now_ns() + PQBI_NS_PER_MS - 1) / PQBI_NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

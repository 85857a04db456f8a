#include "config.h"

#include "base/os/clock.h"
#include "base/os/system.h"

int64_t pqbi_now_ns(void)
{
    LARGE_INTEGER ticks;
    LARGE_INTEGER per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);

    /* In two parts, since the product would overflow after some minutes of uptime. */
    const int64_t ns =
        ticks.QuadPart / per_second.QuadPart * PQBI_NS_PER_SECOND +
        ticks.QuadPart % per_second.QuadPart * PQBI_NS_PER_SECOND / per_second.QuadPart;
    return ns > 0 ? ns : 1;
}

#include "config.h"

#include "base/os/clock.h"

#include <limits.h>

int pqbi_ms_until(int64_t time_ns)
{
    const int64_t ms = (time_ns - pqbi_now_ns() + PQBI_NS_PER_MS - 1) / PQBI_NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

#include "config.h"

#include "base/os/clock.h"

#include <time.h>

int64_t pqbi_now_ns(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t ns = (int64_t)now.tv_sec * PQBI_NS_PER_SECOND + now.tv_nsec;
    return ns > 0 ? ns : 1;
}

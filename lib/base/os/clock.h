/* A clock that never goes back. */
#ifndef PQBI_OS_CLOCK_H
#define PQBI_OS_CLOCK_H

#include <limits.h>
#include <stdint.h>

enum { PQBI_NS_PER_MS = 1000000, PQBI_NS_PER_SECOND = 1000000000 };

/* It counts from before the process began, so 0 can stand for "no time set". */
int64_t pqbi_now_ns(void);

/* Rounded up; 0 if that time has come. */
static inline int pqbi_ms_until(int64_t time_ns)
{
    const int64_t ms = (time_ns - pqbi_now_ns() + PQBI_NS_PER_MS - 1) / PQBI_NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

static inline int64_t pqbi_earlier(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

#endif

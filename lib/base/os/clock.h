/* A clock that never goes back. */
#ifndef PQBI_OS_CLOCK_H
#define PQBI_OS_CLOCK_H

#include <stdint.h>

enum { PQBI_NS_PER_MS = 1000000, PQBI_NS_PER_SECOND = 1000000000 };

/* Never 0, which stands for "no time set". */
int64_t pqbi_now_ns(void);
/* Rounded up; 0 if that time has come. */
int pqbi_ms_until(int64_t time_ns);

static inline int64_t pqbi_earlier(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

#endif

#include "config.h"

#include "base/os/clock.h"
#include "base/os/lock.h"

#include <string.h>
#include <time.h>

#ifdef PQBI_HAS_FUTEX
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

bool pqbi_lock_init(pqbi_lock *lock)
{
    memset(lock, 0, sizeof *lock);
    return pthread_mutex_init(&lock->mutex, NULL) == 0;
}

void pqbi_lock_free(pqbi_lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

void pqbi_lock_take(pqbi_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

void pqbi_lock_release(pqbi_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

static struct timespec as_timespec(int64_t ns)
{
    return (struct timespec){(time_t)(ns / PQBI_NS_PER_SECOND), (long)(ns % PQBI_NS_PER_SECOND)};
}

#ifdef PQBI_HAS_FUTEX

/*
 * A thread that is woken takes the core of its waker, who may have many more to wake. So sleepers
 * share a futex, each with a bit of its own, and one call wakes any set of them. Two that have the
 * same place only wake each other in vain.
 */
enum { BITS = 32 };
/* Of linux/futex.h, which not every C library brings. */
enum { WAIT_BITSET_PRIVATE = 9 | 128, WAKE_BITSET_PRIVATE = 10 | 128 };

bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock)
{
    semaphore->place = atomic_fetch_add(&lock->places_given, 1) % (PQBI_FUTEXES * BITS);
    semaphore->futex = &lock->futexes[semaphore->place / BITS];
    atomic_init(&semaphore->is_posted, false);
    return true;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    (void)semaphore;
}

void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    uint32_t due[PQBI_FUTEXES] = {0};

    for (size_t n = 0; n < count; n++) {
        due[semaphores[n]->place / BITS] |= 1U << semaphores[n]->place % BITS;
        atomic_store(&semaphores[n]->is_posted, true);
    }
    for (size_t n = 0; n < count; n++) {
        const unsigned futex = semaphores[n]->place / BITS;
        if (due[futex] == 0)
            continue;
        atomic_fetch_add(semaphores[n]->futex, 1);
        (void)syscall(SYS_futex, semaphores[n]->futex, WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
                      due[futex]);
        due[futex] = 0;
    }
}

void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    atomic_uint *const futex = semaphore->futex;
    const struct timespec until = as_timespec(until_ns);

    for (bool is_late = false;;) {
        const unsigned seen = atomic_load(futex);
        if (atomic_exchange(&semaphore->is_posted, false) || is_late)
            return;
        is_late =
            syscall(SYS_futex, futex, WAIT_BITSET_PRIVATE, seen, until_ns != 0 ? &until : NULL,
                    NULL, 1U << semaphore->place % BITS) != 0 &&
            errno != EAGAIN && errno != EINTR;
    }
}

#else

/* macOS cannot wait by the monotonic clock, but it can wait for a length of time. */
static int sleep_until(pqbi_semaphore *semaphore, int64_t until_ns)
{
#ifdef HAVE_PTHREAD_CONDATTR_SETCLOCK
    const struct timespec until = as_timespec(until_ns);
    return pthread_cond_timedwait(&semaphore->condition, &semaphore->mutex, &until);
#else
    const int64_t left_ns = until_ns - pqbi_now_ns();
    const struct timespec left = as_timespec(left_ns > 0 ? left_ns : 0);
    return pthread_cond_timedwait_relative_np(&semaphore->condition, &semaphore->mutex, &left);
#endif
}

bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock)
{
    pthread_condattr_t attributes;
    bool made = pthread_condattr_init(&attributes) == 0;

    (void)lock;
    semaphore->is_posted = false;
    if (!made)
        return false;
#ifdef HAVE_PTHREAD_CONDATTR_SETCLOCK
    made = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) == 0;
#endif
    made = made && pthread_cond_init(&semaphore->condition, &attributes) == 0;
    pthread_condattr_destroy(&attributes);
    if (!made || pthread_mutex_init(&semaphore->mutex, NULL) == 0)
        return made;
    pthread_cond_destroy(&semaphore->condition);
    return false;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    pthread_cond_destroy(&semaphore->condition);
    pthread_mutex_destroy(&semaphore->mutex);
}

/* A sleeper that woke while the mutex was held would only go to sleep again. */
void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        pthread_mutex_lock(&semaphores[n]->mutex);
        semaphores[n]->is_posted = true;
        pthread_mutex_unlock(&semaphores[n]->mutex);
        pthread_cond_signal(&semaphores[n]->condition);
    }
}

void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    int error = 0;

    pthread_mutex_lock(&semaphore->mutex);
    while (!semaphore->is_posted && error == 0)
        error = until_ns != 0 ? sleep_until(semaphore, until_ns)
                              : pthread_cond_wait(&semaphore->condition, &semaphore->mutex);
    semaphore->is_posted = false;
    pthread_mutex_unlock(&semaphore->mutex);
}

#endif

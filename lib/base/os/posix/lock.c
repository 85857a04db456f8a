#include "config.h"

#include "base/os/clock.h"
#include "base/os/lock.h"

#include <time.h>

bool pqbi_lock_init(pqbi_lock *lock)
{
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

#ifdef HAVE_PTHREAD_CONDATTR_SETCLOCK

static bool init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes) != 0)
        return false;

    const bool made = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) == 0 &&
                      pthread_cond_init(condition, &attributes) == 0;
    pthread_condattr_destroy(&attributes);
    return made;
}

static int sleep_until(pqbi_semaphore *semaphore, int64_t until_ns)
{
    const struct timespec until = as_timespec(until_ns);
    return pthread_cond_timedwait(&semaphore->condition, &semaphore->mutex, &until);
}

#else

static bool init_condition(pthread_cond_t *condition)
{
    return pthread_cond_init(condition, NULL) == 0;
}

/* macOS cannot wait by the monotonic clock, but it can wait for a length of time. */
static int sleep_until(pqbi_semaphore *semaphore, int64_t until_ns)
{
    const int64_t left_ns = until_ns - pqbi_now_ns();
    const struct timespec left = as_timespec(left_ns > 0 ? left_ns : 0);
    return pthread_cond_timedwait_relative_np(&semaphore->condition, &semaphore->mutex, &left);
}

#endif

bool pqbi_semaphore_init(pqbi_semaphore *semaphore)
{
    semaphore->is_posted = false;
    if (!init_condition(&semaphore->condition))
        return false;
    if (pthread_mutex_init(&semaphore->mutex, NULL) == 0)
        return true;
    pthread_cond_destroy(&semaphore->condition);
    return false;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    pthread_cond_destroy(&semaphore->condition);
    pthread_mutex_destroy(&semaphore->mutex);
}

/* A sleeper that woke while the mutex was held would only go to sleep again. */
void pqbi_semaphore_post(pqbi_semaphore *semaphore)
{
    pthread_mutex_lock(&semaphore->mutex);
    semaphore->is_posted = true;
    pthread_mutex_unlock(&semaphore->mutex);
    pthread_cond_signal(&semaphore->condition);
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

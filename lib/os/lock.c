#include "config.h"

#include "os/lock.h"

#include <time.h>

enum { NS_PER_SECOND = 1000000000 };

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

bool pqbi_bell_init(pqbi_bell *bell)
{
    bell->has_rung = false;
    if (!init_condition(&bell->condition))
        return false;
    if (pthread_mutex_init(&bell->mutex, NULL) == 0)
        return true;
    pthread_cond_destroy(&bell->condition);
    return false;
}

void pqbi_bell_free(pqbi_bell *bell)
{
    pthread_cond_destroy(&bell->condition);
    pthread_mutex_destroy(&bell->mutex);
}

/* A sleeper that woke while the mutex was held would only go to sleep again. */
void pqbi_bell_ring(pqbi_bell *bell)
{
    pthread_mutex_lock(&bell->mutex);
    bell->has_rung = true;
    pthread_mutex_unlock(&bell->mutex);
    pthread_cond_signal(&bell->condition);
}

void pqbi_bell_wait(pqbi_bell *bell, int64_t until_ns)
{
    const struct timespec until = {(time_t)(until_ns / NS_PER_SECOND),
                                   (long)(until_ns % NS_PER_SECOND)};
    int error = 0;

    pthread_mutex_lock(&bell->mutex);
    while (!bell->has_rung && error == 0)
        error = until_ns != 0 ? pthread_cond_timedwait(&bell->condition, &bell->mutex, &until)
                              : pthread_cond_wait(&bell->condition, &bell->mutex);
    bell->has_rung = false;
    pthread_mutex_unlock(&bell->mutex);
}

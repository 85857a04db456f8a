/* What threads that share a pool need: a lock, and a semaphore to sleep on. */
#ifndef PQBI_OS_LOCK_H
#define PQBI_OS_LOCK_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#include "base/os/system.h"
typedef SRWLOCK pqbi_mutex;
typedef CONDITION_VARIABLE pqbi_condition;
#else
#include <pthread.h>
typedef pthread_mutex_t pqbi_mutex;
typedef pthread_cond_t pqbi_condition;
#endif

typedef struct pqbi_lock {
    pqbi_mutex mutex;
} pqbi_lock;

/* False if the system has no room for one. */
bool pqbi_lock_init(pqbi_lock *lock);
void pqbi_lock_free(pqbi_lock *lock);
void pqbi_lock_take(pqbi_lock *lock);
void pqbi_lock_release(pqbi_lock *lock);

/* It counts to one. One thread waits, and any may post. Unlike a pqbi_wake it needs no descriptor.
 */
typedef struct pqbi_semaphore {
    pqbi_mutex mutex;
    pqbi_condition condition;
    bool is_posted;
} pqbi_semaphore;

bool pqbi_semaphore_init(pqbi_semaphore *semaphore);
void pqbi_semaphore_free(pqbi_semaphore *semaphore);
/* The sleeper may wake before this returns, so it cannot be the one to free the semaphore. */
void pqbi_semaphore_post(pqbi_semaphore *semaphore);
/* Sleeps until it has been posted since the last sleep, or until a time of pqbi_now_ns (0: none).
 */
void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns);

#endif

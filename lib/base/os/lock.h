/* What threads that share a pool need: a lock, and a semaphore to sleep on. */
#ifndef PQBI_OS_LOCK_H
#define PQBI_OS_LOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#include "base/os/socket.h"
typedef SRWLOCK pqbi_mutex;
#else
#include <pthread.h>
typedef pthread_mutex_t pqbi_mutex;
#endif

/* On 32 bits the system call's time may have another size than the C library's. */
#if defined(__linux__) && defined(__LP64__)
#define PQBI_HAS_FUTEX 1
#include <stdatomic.h>
#endif

enum { PQBI_FUTEXES = 128 };

typedef struct pqbi_lock {
    pqbi_mutex mutex;
#ifdef PQBI_HAS_FUTEX
    atomic_uint futexes[PQBI_FUTEXES]; /* its semaphores sleep on these */
    atomic_uint places_given;
#endif
} pqbi_lock;

/* False if the system has no room for one. */
bool pqbi_lock_init(pqbi_lock *lock);
void pqbi_lock_free(pqbi_lock *lock);
void pqbi_lock_take(pqbi_lock *lock);
void pqbi_lock_release(pqbi_lock *lock);

/* It counts to one. One thread waits, and any may post. Unlike a wake it needs no descriptor. */
typedef struct pqbi_semaphore {
#ifdef PQBI_HAS_FUTEX
    atomic_uint *futex;
    unsigned place;
    atomic_bool is_posted;
#elif defined(_WIN32)
    HANDLE event;
#else
    pqbi_mutex mutex;
    pthread_cond_t condition;
    bool is_posted;
#endif
} pqbi_semaphore;

/* The lock must outlast it. Those that are posted together must have the same lock. */
bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock);
void pqbi_semaphore_free(pqbi_semaphore *semaphore);
/* A sleeper may wake before this returns, so it cannot be the one to free its semaphore. */
void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count);
/* Sleeps until it has been posted since the last sleep, or until until_ns, unless that is 0. */
void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns);

#endif

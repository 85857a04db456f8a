/* What threads that share a pool need: a lock, and a bell to sleep at. */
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

/* One thread sleeps at it, and any may ring. It needs no descriptor, as a pqbi_wake does. */
typedef struct pqbi_bell {
    pqbi_mutex mutex;
    pqbi_condition condition;
    bool has_rung;
} pqbi_bell;

bool pqbi_bell_init(pqbi_bell *bell);
void pqbi_bell_free(pqbi_bell *bell);
/* The sleeper may wake before this returns, so it cannot be the one to free the bell. */
void pqbi_bell_ring(pqbi_bell *bell);
/* Sleeps until it has rung since the last sleep, or until a time of pqbi_now_ns (0: none). */
void pqbi_bell_wait(pqbi_bell *bell, int64_t until_ns);

#endif

#include "config.h"

#include "base/os/clock.h"
#include "base/os/lock.h"

bool pqbi_lock_init(pqbi_lock *lock)
{
    InitializeSRWLock(&lock->mutex);
    return true;
}

/* These locks and conditions hold nothing of the system's. */
void pqbi_lock_free(pqbi_lock *lock)
{
    (void)lock;
}

void pqbi_lock_take(pqbi_lock *lock)
{
    AcquireSRWLockExclusive(&lock->mutex);
}

void pqbi_lock_release(pqbi_lock *lock)
{
    ReleaseSRWLockExclusive(&lock->mutex);
}

bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock)
{
    (void)lock;
    semaphore->is_posted = false;
    InitializeSRWLock(&semaphore->mutex);
    InitializeConditionVariable(&semaphore->condition);
    return true;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    (void)semaphore;
}

void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        AcquireSRWLockExclusive(&semaphores[n]->mutex);
        semaphores[n]->is_posted = true;
        ReleaseSRWLockExclusive(&semaphores[n]->mutex);
        WakeConditionVariable(&semaphores[n]->condition);
    }
}

/* A sleep is timed by a coarser clock than ours and can end early, so ours decides. */
void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    AcquireSRWLockExclusive(&semaphore->mutex);
    while (!semaphore->is_posted) {
        const DWORD left_ms = until_ns != 0 ? (DWORD)pqbi_ms_until(until_ns) : INFINITE;
        if (left_ms == 0)
            break;
        SleepConditionVariableSRW(&semaphore->condition, &semaphore->mutex, left_ms, 0);
    }
    semaphore->is_posted = false;
    ReleaseSRWLockExclusive(&semaphore->mutex);
}

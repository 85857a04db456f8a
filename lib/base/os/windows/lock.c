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

bool pqbi_bell_init(pqbi_bell *bell)
{
    bell->has_rung = false;
    InitializeSRWLock(&bell->mutex);
    InitializeConditionVariable(&bell->condition);
    return true;
}

void pqbi_bell_free(pqbi_bell *bell)
{
    (void)bell;
}

void pqbi_bell_ring(pqbi_bell *bell)
{
    AcquireSRWLockExclusive(&bell->mutex);
    bell->has_rung = true;
    ReleaseSRWLockExclusive(&bell->mutex);
    WakeConditionVariable(&bell->condition);
}

/* A sleep is timed by a coarser clock than ours and can end early, so ours decides. */
void pqbi_bell_wait(pqbi_bell *bell, int64_t until_ns)
{
    AcquireSRWLockExclusive(&bell->mutex);
    while (!bell->has_rung) {
        const DWORD left_ms = until_ns != 0 ? (DWORD)pqbi_ms_until(until_ns) : INFINITE;
        if (left_ms == 0)
            break;
        SleepConditionVariableSRW(&bell->condition, &bell->mutex, left_ms, 0);
    }
    bell->has_rung = false;
    ReleaseSRWLockExclusive(&bell->mutex);
}

/* Asks the system about this process: chiefly, whether it is a forked child. */
#ifndef PQBI_OS_PROCESS_H
#define PQBI_OS_PROCESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

int64_t pqbi_process_id(void);

/* The process that something belongs to: the first that claims it. */
typedef struct pqbi_owner {
    _Atomic int64_t process; /* 0 until then */
    atomic_bool *is_here;    /* in memory that a child finds zeroed; NULL if the system has none */
} pqbi_owner;

void pqbi_owner_init(pqbi_owner *owner);
void pqbi_owner_free(pqbi_owner *owner);
/* False if another process has claimed it. On Linux it costs no system call once this one has. */
bool pqbi_owner_admits(pqbi_owner *owner, bool claims);

/* A pooler has no one backend to name, and draws a number. Few of those could be a process's. */
static inline bool pqbi_pid_is_made_up(int pid)
{
    return pid <= 0 || pid > 1 << 22;
}

/* Random bits for names and pauses, not for secrets. Never fails. */
uint64_t pqbi_random(void);

/*
 * libpq cannot forget an event procedure, so this library must never be unloaded: the linker
 * sees to that with ELF, and elsewhere the loader is told as the library loads.
 */
typedef void (*pqbi_callable)(void);

/* The function of this name in the library that holds address; NULL if it has none. */
pqbi_callable pqbi_function_beside(const void *address, const char *name);

#endif

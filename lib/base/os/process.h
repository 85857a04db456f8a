/* Asks the system about this process: chiefly, whether it is a forked child. */
#ifndef PQBI_OS_PROCESS_H
#define PQBI_OS_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

int64_t pqbi_process_id(void);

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

/* Tells a forked child from its parent. */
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

#endif

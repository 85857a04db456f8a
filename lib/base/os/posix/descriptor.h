/* For systems whose calls cannot make a descriptor with its flags already set. */
#ifndef PQBI_OS_POSIX_DESCRIPTOR_H
#define PQBI_OS_POSIX_DESCRIPTOR_H

#include <fcntl.h>
#include <stdbool.h>

/* Makes it non-blocking, and keeps it from programs that this one starts. */
static inline bool pqbi_descriptor_set_flags(int fd)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

#endif

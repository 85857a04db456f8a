/* The calls of this folder that Windows has its own way to make, for every other system. */
#include "config.h"

#include "base/os/clock.h"
#include "base/os/lock.h"
#include "base/os/process.h"
#include "base/os/socket.h"
#include "base/os/wake.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef HAVE_SYS_EVENTFD_H
#include <sys/eventfd.h>
#endif
#ifdef PQBI_HAS_FUTEX
#include <sys/syscall.h>
#endif

int64_t pqbi_now_ns(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * PQBI_NS_PER_SECOND + now.tv_nsec;
}

static void *library_at(const void *address, int flags)
{
    Dl_info found;
    return dladdr(address, &found) != 0 ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | flags)
                                        : NULL;
}

pqbi_callable pqbi_function_beside(const void *address, const char *name)
{
    void *const library = library_at(address, 0);
    if (library == NULL)
        return NULL;

    const void *const symbol = dlsym(library, name);
    pqbi_callable function = NULL;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    dlclose(library);
    return function;
}

#ifndef __ELF__
__attribute__((constructor)) static void stay_loaded(void)
{
    static const char here = 0;
    (void)library_at(&here, RTLD_NODELETE);
}
#endif

/* ---- Sockets and the channel ---- */

/* A system that has eventfd can make a descriptor with its flags already set. */
#ifdef HAVE_SYS_EVENTFD_H

int pqbi_socket_open(int family, int type)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool pqbi_channel_open(pqbi_channel *channel)
{
    channel->read_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    channel->write_fd = channel->read_fd;
    return channel->read_fd >= 0;
}

#else

static bool set_flags(int fd)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

int pqbi_socket_open(int family, int type)
{
    const int fd = socket(family, type, 0);
    if (fd < 0 || set_flags(fd))
        return fd;
    close(fd);
    return -1;
}

bool pqbi_channel_open(pqbi_channel *channel)
{
    int ends[2];
    if (pipe(ends) != 0)
        return false;

    *channel = (pqbi_channel){ends[0], ends[1]};
    if (set_flags(ends[0]) && set_flags(ends[1]))
        return true;
    pqbi_channel_close(channel);
    return false;
}

#endif

void pqbi_socket_close(int fd)
{
    close(fd);
}

/* macOS has no flag for one send, but an option for the socket. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length)
{
#ifdef SO_NOSIGPIPE
    return setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int)) == 0 &&
           send(fd, bytes, length, 0) == (ssize_t)length;
#else
    return send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length;
#endif
}

short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms)
{
    struct pollfd watched[] = {{socket, events, 0}, {wake_fd, POLLIN, 0}};

    if (poll(watched, wake_fd >= 0 && timeout_ms != 0 ? 2 : 1, timeout_ms) <= 0)
        return 0;
    /* Only a read tells libpq what went wrong. */
    if (watched[0].revents & (POLLERR | POLLHUP | POLLNVAL))
        return POLLIN | POLLOUT;
    return watched[0].revents;
}

void pqbi_channel_close(const pqbi_channel *channel)
{
    close(channel->read_fd);
    if (channel->write_fd != channel->read_fd)
        close(channel->write_fd);
}

bool pqbi_channel_post(const pqbi_channel *channel)
{
    const int callers_errno = errno;
    const uint64_t one = 1;
    const bool posted = write(channel->write_fd, &one, sizeof one) > 0;
    errno = callers_errno;
    return posted;
}

bool pqbi_channel_take(const pqbi_channel *channel)
{
    uint64_t post = 0;
    return read(channel->read_fd, &post, sizeof post) > 0;
}

/* ---- Locks ---- */

bool pqbi_lock_init(pqbi_lock *lock)
{
    memset(lock, 0, sizeof *lock);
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

static struct timespec as_timespec(int64_t ns)
{
    return (struct timespec){(time_t)(ns / PQBI_NS_PER_SECOND), (long)(ns % PQBI_NS_PER_SECOND)};
}

#ifdef PQBI_HAS_FUTEX

/*
 * A thread that is woken takes the core of its waker, who may have many more to wake. So sleepers
 * share a futex, each with a bit of its own, and one call wakes any set of them. Two that have the
 * same place only wake each other in vain.
 */
enum { BITS = 32 };
/* Of linux/futex.h, which not every C library brings. */
enum { WAIT_BITSET_PRIVATE = 9 | 128, WAKE_BITSET_PRIVATE = 10 | 128 };

bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock)
{
    semaphore->place = atomic_fetch_add(&lock->places_given, 1) % (PQBI_FUTEXES * BITS);
    semaphore->futex = &lock->futexes[semaphore->place / BITS];
    atomic_init(&semaphore->is_posted, false);
    return true;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    (void)semaphore;
}

void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    uint32_t due[PQBI_FUTEXES] = {0};

    for (size_t n = 0; n < count; n++) {
        due[semaphores[n]->place / BITS] |= 1U << semaphores[n]->place % BITS;
        atomic_store(&semaphores[n]->is_posted, true);
    }
    for (size_t n = 0; n < count; n++) {
        const unsigned futex = semaphores[n]->place / BITS;
        if (due[futex] == 0)
            continue;
        atomic_fetch_add(semaphores[n]->futex, 1);
        (void)syscall(SYS_futex, semaphores[n]->futex, WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
                      due[futex]);
        due[futex] = 0;
    }
}

void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    atomic_uint *const futex = semaphore->futex;
    const struct timespec until = as_timespec(until_ns);

    for (bool is_late = false;;) {
        const unsigned seen = atomic_load(futex);
        if (atomic_exchange(&semaphore->is_posted, false) || is_late)
            return;
        is_late =
            syscall(SYS_futex, futex, WAIT_BITSET_PRIVATE, seen, until_ns != 0 ? &until : NULL,
                    NULL, 1U << semaphore->place % BITS) != 0 &&
            errno != EAGAIN && errno != EINTR;
    }
}

#else

/* macOS cannot wait by the monotonic clock, but it can wait for a length of time. */
static int sleep_until(pqbi_semaphore *semaphore, int64_t until_ns)
{
#ifdef HAVE_PTHREAD_CONDATTR_SETCLOCK
    const struct timespec until = as_timespec(until_ns);
    return pthread_cond_timedwait(&semaphore->condition, &semaphore->mutex, &until);
#else
    const int64_t left_ns = until_ns - pqbi_now_ns();
    const struct timespec left = as_timespec(left_ns > 0 ? left_ns : 0);
    return pthread_cond_timedwait_relative_np(&semaphore->condition, &semaphore->mutex, &left);
#endif
}

bool pqbi_semaphore_init(pqbi_semaphore *semaphore, pqbi_lock *lock)
{
    pthread_condattr_t attributes;

    (void)lock;
    *semaphore = (pqbi_semaphore){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (pthread_condattr_init(&attributes) != 0)
        return false;
#ifdef HAVE_PTHREAD_CONDATTR_SETCLOCK
    (void)pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    const bool made = pthread_cond_init(&semaphore->condition, &attributes) == 0;
    pthread_condattr_destroy(&attributes);
    return made;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    pthread_cond_destroy(&semaphore->condition);
    pthread_mutex_destroy(&semaphore->mutex);
}

/* A sleeper that woke while the mutex was held would only go to sleep again. */
void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        pthread_mutex_lock(&semaphores[n]->mutex);
        semaphores[n]->is_posted = true;
        pthread_mutex_unlock(&semaphores[n]->mutex);
        pthread_cond_signal(&semaphores[n]->condition);
    }
}

void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    int error = 0;

    pthread_mutex_lock(&semaphore->mutex);
    while (!semaphore->is_posted && error == 0)
        error = until_ns != 0 ? sleep_until(semaphore, until_ns)
                              : pthread_cond_wait(&semaphore->condition, &semaphore->mutex);
    semaphore->is_posted = false;
    pthread_mutex_unlock(&semaphore->mutex);
}

#endif

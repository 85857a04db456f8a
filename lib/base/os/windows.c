/* The calls of this folder that Windows has its own way to make. */
#include "config.h"

#include "base/os/clock.h"
#include "base/os/lock.h"
#include "base/os/process.h"
#include "base/os/socket.h"
#include "base/os/wake.h"

int64_t pqbi_now_ns(void)
{
    LARGE_INTEGER ticks;
    LARGE_INTEGER per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);

    /* In two parts, since the product would overflow after some minutes of uptime. */
    return ticks.QuadPart / per_second.QuadPart * PQBI_NS_PER_SECOND +
           ticks.QuadPart % per_second.QuadPart * PQBI_NS_PER_SECOND / per_second.QuadPart;
}

static HMODULE library_at(const void *address, DWORD flags)
{
    HMODULE library = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &library);
    return library;
}

pqbi_callable pqbi_function_beside(const void *address, const char *name)
{
    const HMODULE library = library_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return library != NULL ? (pqbi_callable)GetProcAddress(library, name) : NULL;
}

__attribute__((constructor)) static void stay_loaded(void)
{
    static const WCHAR here = 0;
    (void)library_at(&here, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

/* ---- Sockets ---- */

/* A SOCKET is as wide as a pointer, but only 32 bits of a handle count. */
int pqbi_socket_open(int family, int type)
{
    const SOCKET made =
        WSASocketW(family, type, 0, NULL, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);

    if (made == INVALID_SOCKET)
        return -1;
    if (ioctlsocket(made, (long)FIONBIO, &(u_long){1}) == 0)
        return (int)made;
    closesocket(made);
    return -1;
}

void pqbi_socket_close(int fd)
{
    closesocket((SOCKET)fd);
}

bool pqbi_socket_send(int fd, const void *bytes, size_t length)
{
    return send((SOCKET)fd, bytes, (int)length, 0) == (int)length;
}

static void watch(fd_set *set, int socket)
{
    if (socket >= 0)
        set->fd_array[set->fd_count++] = (SOCKET)socket;
}

static bool has(fd_set *set, int socket)
{
    return socket >= 0 && FD_ISSET((SOCKET)socket, set);
}

/* With select, since WSAPoll on all but recent Windows never tells of a refused connection. */
short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms)
{
    fd_set reading = {0};
    fd_set writing = {0};
    fd_set failing = {0};
    struct timeval limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};

    watch(&reading, events & POLLIN ? socket : -1);
    watch(&reading, timeout_ms != 0 ? wake_fd : -1);
    watch(&writing, events & POLLOUT ? socket : -1);
    watch(&failing, socket);

    /* Winsock refuses to wait for no socket. */
    if (reading.fd_count == 0 && failing.fd_count == 0) {
        if (timeout_ms != 0)
            Sleep(timeout_ms < 0 ? INFINITE : (DWORD)timeout_ms);
        return 0;
    }
    const int ready = select(0, &reading, &writing, &failing, timeout_ms < 0 ? NULL : &limit);
    /* Only a read tells libpq what went wrong. */
    if (ready < 0 ? socket >= 0 : has(&failing, socket))
        return POLLIN | POLLOUT;
    if (ready <= 0)
        return 0;
    return (short)((has(&reading, socket) ? POLLIN : 0) | (has(&writing, socket) ? POLLOUT : 0));
}

/* ---- The channel. Winsock waits only for sockets, so it sends datagrams to itself ---- */

/* Once it is connected to its own address, the socket takes no other program's datagrams. */
static bool connect_to_itself(SOCKET own)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int length = sizeof address;

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return bind(own, (const struct sockaddr *)&address, length) == 0 &&
           getsockname(own, (struct sockaddr *)&address, &length) == 0 &&
           connect(own, (const struct sockaddr *)&address, length) == 0;
}

/* A new pool has no connection yet, so libpq may not have started Winsock. */
bool pqbi_channel_open(pqbi_channel *channel)
{
    WSADATA started;
    if (WSAStartup(MAKEWORD(2, 2), &started) != 0)
        return false;

    channel->read_fd = pqbi_socket_open(AF_INET, SOCK_DGRAM);
    channel->write_fd = channel->read_fd;
    if (channel->read_fd >= 0 && connect_to_itself((SOCKET)channel->read_fd))
        return true;
    pqbi_channel_close(channel);
    return false;
}

void pqbi_channel_close(const pqbi_channel *channel)
{
    if (channel->read_fd >= 0)
        closesocket((SOCKET)channel->read_fd);
    WSACleanup();
}

bool pqbi_channel_post(const pqbi_channel *channel)
{
    return pqbi_socket_send(channel->write_fd, "", 1);
}

bool pqbi_channel_take(const pqbi_channel *channel)
{
    char post;
    return recv((SOCKET)channel->read_fd, &post, 1, 0) == 1;
}

/* ---- Locks ---- */

bool pqbi_lock_init(pqbi_lock *lock)
{
    InitializeSRWLock(&lock->mutex);
    return true;
}

/* This lock holds nothing of the system's. */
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
    semaphore->event = CreateEventW(NULL, FALSE, FALSE, NULL);
    return semaphore->event != NULL;
}

void pqbi_semaphore_free(pqbi_semaphore *semaphore)
{
    CloseHandle(semaphore->event);
}

void pqbi_semaphores_post(pqbi_semaphore *const *semaphores, size_t count)
{
    for (size_t n = 0; n < count; n++)
        SetEvent(semaphores[n]->event);
}

/* A sleep is timed by a coarser clock than ours and can end early, so ours decides. */
void pqbi_semaphore_wait(pqbi_semaphore *semaphore, int64_t until_ns)
{
    for (DWORD left_ms = INFINITE; left_ms > 0;) {
        left_ms = until_ns != 0 ? (DWORD)pqbi_ms_until(until_ns) : INFINITE;
        if (WaitForSingleObject(semaphore->event, left_ms) != WAIT_TIMEOUT)
            return;
    }
}

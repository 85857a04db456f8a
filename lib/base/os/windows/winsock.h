/* What the files of this folder share. */
#ifndef PQBI_OS_WINDOWS_WINSOCK_H
#define PQBI_OS_WINDOWS_WINSOCK_H

#include "base/os/system.h"

/*
 * A new socket that does not block, and that no child process inherits; or -1. A SOCKET is as wide
 * as a pointer, but only 32 bits of a handle count, so it fits an int, as in PQsocket.
 */
static inline int pqbi_winsock_open(int family, int type)
{
    const SOCKET made =
        WSASocketW(family, type, 0, NULL, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    u_long on = 1;

    if (made == INVALID_SOCKET)
        return -1;
    if (ioctlsocket(made, (long)FIONBIO, &on) == 0)
        return (int)made;
    closesocket(made);
    return -1;
}

#endif

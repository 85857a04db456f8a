/* The size of a socket's send buffer. */
#ifndef PQBI_OS_SEND_BUFFER_H
#define PQBI_OS_SEND_BUFFER_H

/* Both as SO_SNDBUF reports them. Each is 0 where it was not read or not set. */
typedef struct pqbi_send_buffer {
    int found;
    int set;
} pqbi_send_buffer;

/* Raises a TCP socket's send buffer if it is below minimum. Never lowers it, and never fails. */
pqbi_send_buffer pqbi_socket_raise_send_buffer(int fd, int minimum);

#endif

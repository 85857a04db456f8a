/* glibc's checked recv is an inline function, which could not be defined again. */
#undef _FORTIFY_SOURCE

#include "spy.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEADER_SIZE = 5 };

spy_counts spy;

static int watched = -1;
static bool awaiting_reply;
static struct {
    size_t count[UCHAR_MAX + 1];
    size_t header_seen, length, body_left;
} messages;

void spy_on(const PGconn *pg)
{
    watched = PQsocket(pg);
    awaiting_reply = false;
    spy = (spy_counts){0};
    memset(&messages, 0, sizeof messages);
}

size_t spy_messages(char type)
{
    return messages.count[(unsigned char)type];
}

static void read_header_byte(unsigned char byte)
{
    if (messages.header_seen == 0)
        messages.count[byte]++;
    messages.length = messages.header_seen == 0 ? 0 : messages.length << CHAR_BIT | byte;
    if (++messages.header_seen == HEADER_SIZE) {
        messages.header_seen = 0;
        messages.body_left = messages.length - (HEADER_SIZE - 1);
    }
}

static void count_messages(const unsigned char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        const size_t skipped = messages.body_left < length - at ? messages.body_left : length - at;
        messages.body_left -= skipped;
        at += skipped;
        if (at < length)
            read_header_byte(bytes[at++]);
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    const ssize_t sent = syscall(SYS_sendto, fd, bytes, length, flags, NULL, 0);
    if (fd != watched)
        return sent;
    spy.sends++;
    if (sent > 0) {
        spy.bytes_sent += (size_t)sent;
        awaiting_reply = true;
        count_messages(bytes, (size_t)sent);
    }
    return sent;
}

ssize_t recv(int fd, void *bytes, size_t capacity, int flags)
{
    const ssize_t received = syscall(SYS_recvfrom, fd, bytes, capacity, flags, NULL, NULL);
    if (fd != watched)
        return received;
    spy.reads++;
    if (received <= 0) {
        spy.empty_reads++;
    } else if (awaiting_reply) {
        spy.round_trips++;
        awaiting_reply = false;
    }
    return received;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Each link has two threads, one for each direction, so that plain blocking calls will do. */
#include "relay.h"
#include "sweep.h"
#include "system.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINKS = 64, CHUNK = 16384, HEADER_LENGTH = 5 };

typedef struct link link_state;

typedef struct {
    link_state *link;
    direction way;
    pthread_t thread;
} pump;

struct link {
    relay *owner;
    int client, server;
    bool is_target;
    pump pumps[2];
};

/* Where the server's stream stands within a message. */
typedef struct {
    size_t seen;
    uint32_t length;
} framing;

struct relay {
    char dsn[1024];
    int listener, port;
    pthread_t acceptor;
    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    link_state links[MAX_LINKS];
    size_t link_count;
    bool next_is_target, struck, holding, is_closing;
    link_fault fault;
    size_t counts[2];
    framing frame;
};

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Sockets that a listener accepts inherit the option. */
static int prompt_socket(void)
{
    const int on = 1;
    const int fd = open_tcp_socket();
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, (const char *)&on, sizeof on) == 0);
    return fd;
}

int loopback_listen(int *port)
{
    struct sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    const int fd = prompt_socket();

    CHECK(bind(fd, (struct sockaddr *)&address, length) == 0 && listen(fd, MAX_LINKS) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

int loopback_connect(int port)
{
    const struct sockaddr_in address = loopback(port);
    const int fd = prompt_socket();

    CHECK(connect(fd, (const struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

int loopback_connect_to_server(void)
{
    const char *dsn = getenv("PQB_TEST_DSN_tcp");
    const char *port = dsn ? strstr(dsn, "port=") : NULL;
    CHECK(port != NULL);
    return loopback_connect((int)strtol(port + strlen("port="), NULL, 10));
}

void send_all(int fd, const char *bytes, size_t length)
{
    while (length > 0) {
        const ssize_t sent = send(fd, bytes, length, MSG_NOSIGNAL);
        if (sent < 0)
            return;
        bytes += sent;
        length -= (size_t)sent;
    }
}

static void frame_byte(framing *frame, unsigned char byte)
{
    if (frame->seen > 0 && frame->seen < HEADER_LENGTH)
        frame->length = frame->length << 8 | byte;
    if (++frame->seen >= HEADER_LENGTH && frame->seen == (size_t)frame->length + 1)
        *frame = (framing){0};
}

/* Counts the bytes, and returns the fault if it falls among them, with its offset in them. */
static link_fault meet_fault(relay *r, direction way, const char *bytes, size_t length)
{
    link_fault met = {.kind = FAULT_NONE, .offset = length};

    pthread_mutex_lock(&r->lock);
    for (size_t i = 0; r->fault.kind != FAULT_NONE && r->fault.way == way && !r->struck; i++) {
        if (r->counts[way] + i >= r->fault.offset && r->frame.seen == 0) {
            met = r->fault;
            met.offset = i;
            r->struck = true;
            r->holding = met.kind == FAULT_STALL || met.kind == FAULT_OUTAGE;
        } else if (i == length) {
            break;
        } else if (r->fault.kind == FAULT_FAREWELL) {
            frame_byte(&r->frame, (unsigned char)bytes[i]);
        }
    }
    r->counts[way] += length;
    pthread_mutex_unlock(&r->lock);
    return met;
}

static void wait_while_held(relay *r, bool only_in_outage)
{
    pthread_mutex_lock(&r->lock);
    while (r->holding && (!only_in_outage || r->fault.kind == FAULT_OUTAGE))
        pthread_cond_wait(&r->changed, &r->lock);
    pthread_mutex_unlock(&r->lock);
}

/* Returns false if nothing more may pass this way. */
static bool strike(const link_state *link, int to, link_fault fault)
{
    /* Linux resets a socket that is connected to AF_UNSPEC. Others refuse, and it is shut. */
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    switch (fault.kind) {
    case FAULT_NONE:
        return true;
    case FAULT_SPLIT:
        test_sleep_ms(1);
        return true;
    case FAULT_STALL:
    case FAULT_OUTAGE:
        wait_while_held(link->owner, false);
        return true;
    case FAULT_RESET:
        if (connect(link->client, &nowhere, sizeof nowhere) != 0)
            shutdown(link->client, SHUT_RDWR);
        break;
    case FAULT_FAREWELL:
        send_all(to, fault.last_words, fault.last_words_length);
        break;
    case FAULT_CLOSE:
        break;
    }
    shutdown(to, SHUT_WR);
    return false;
}

static void *run_pump(void *data)
{
    const pump *self = data;
    const link_state *link = self->link;
    const int from = self->way == TO_SERVER ? link->client : link->server;
    const int to = self->way == TO_SERVER ? link->server : link->client;
    char bytes[CHUNK];
    bool open = true;
    ssize_t got;

    if (!link->is_target)
        wait_while_held(link->owner, true);
    while ((got = recv(from, bytes, sizeof bytes, 0)) > 0) {
        link_fault met = {.kind = FAULT_NONE, .offset = (size_t)got};
        if (!open)
            continue;
        if (link->is_target)
            met = meet_fault(link->owner, self->way, bytes, (size_t)got);
        send_all(to, bytes, met.offset);
        open = strike(link, to, met);
        if (open)
            send_all(to, bytes + met.offset, (size_t)got - met.offset);
    }
    /* The library leaves a cancel request open that it has given up, so the server's end counts. */
    shutdown(to, !link->is_target && self->way == TO_CLIENT ? SHUT_RDWR : SHUT_WR);
    return NULL;
}

static void *run_acceptor(void *data)
{
    relay *r = data;
    struct pollfd listener = {.fd = r->listener, .events = POLLIN};

    /* Accepting under the lock leaves no moment at which a caller is nowhere to be seen. */
    while (poll(&listener, 1, -1) > 0 && listener.revents == POLLIN) {
        pthread_mutex_lock(&r->lock);
        if (r->is_closing) {
            pthread_mutex_unlock(&r->lock);
            break;
        }
        const int client = accept_socket(r->listener);
        CHECK(r->link_count < MAX_LINKS);
        link_state *link = &r->links[r->link_count++];
        *link = (link_state){.owner = r,
                             .client = client,
                             .server = loopback_connect_to_server(),
                             .is_target = r->next_is_target};
        r->next_is_target = false;
        for (direction way = TO_SERVER; way <= TO_CLIENT; way++) {
            link->pumps[way] = (pump){.link = link, .way = way};
            CHECK_INT(pthread_create(&link->pumps[way].thread, NULL, run_pump, &link->pumps[way]),
                      0);
        }
        pthread_mutex_unlock(&r->lock);
    }
    return NULL;
}

/* Signals are for the thread that uses the library. A new thread takes its maker's mask. */
static void start_acceptor(relay *r)
{
#ifdef _WIN32
    CHECK_INT(pthread_create(&r->acceptor, NULL, run_acceptor, r), 0);
#else
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    CHECK_INT(pthread_create(&r->acceptor, NULL, run_acceptor, r), 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
#endif
}

relay *relay_open(void)
{
    relay *r = test_alloc(sizeof *r);

    pthread_mutex_init(&r->lock, NULL);
    pthread_cond_init(&r->changed, NULL);
    r->listener = loopback_listen(&r->port);
    start_acceptor(r);
    return r;
}

const char *relay_next_dsn(relay *r)
{
    relay_arm(r, (link_fault){.kind = FAULT_NONE});
    pthread_mutex_lock(&r->lock);
    r->next_is_target = true;
    pthread_mutex_unlock(&r->lock);
    snprintf(r->dsn, sizeof r->dsn, "%s port=%d", test_dsn(NULL), r->port);
    return r->dsn;
}

PGconn *relay_connect(relay *r)
{
    return without_notices(test_connect_to(relay_next_dsn(r)));
}

void relay_arm(relay *r, link_fault fault)
{
    pthread_mutex_lock(&r->lock);
    r->fault = fault;
    r->struck = false;
    r->counts[TO_SERVER] = r->counts[TO_CLIENT] = 0;
    r->frame = (framing){0};
    pthread_mutex_unlock(&r->lock);
}

size_t relay_count(relay *r, direction way)
{
    pthread_mutex_lock(&r->lock);
    const size_t count = r->counts[way];
    pthread_mutex_unlock(&r->lock);
    return count;
}

bool relay_has_struck(relay *r)
{
    pthread_mutex_lock(&r->lock);
    const bool struck = r->struck;
    pthread_mutex_unlock(&r->lock);
    return struck;
}

void relay_release(relay *r)
{
    pthread_mutex_lock(&r->lock);
    r->holding = false;
    r->fault.kind = FAULT_NONE;
    pthread_cond_broadcast(&r->changed);
    pthread_mutex_unlock(&r->lock);
}

/* A cancel request that is still on its way must not be taken for the next target. */
static bool has_caller(const relay *r)
{
    struct pollfd listener = {.fd = r->listener, .events = POLLIN};
    return poll(&listener, 1, 0) > 0 && listener.revents == POLLIN;
}

void relay_await_quiet(relay *r)
{
    relay_release(r);
    pthread_mutex_lock(&r->lock);
    for (size_t done = 0; done < r->link_count || has_caller(r);) {
        const link_state *link = done < r->link_count ? &r->links[done++] : NULL;
        pthread_mutex_unlock(&r->lock);
        if (link) {
            pthread_join(link->pumps[TO_SERVER].thread, NULL);
            pthread_join(link->pumps[TO_CLIENT].thread, NULL);
            close_socket(link->client);
            close_socket(link->server);
        } else {
            test_sleep_ms(1);
        }
        pthread_mutex_lock(&r->lock);
    }
    r->link_count = 0;
    pthread_mutex_unlock(&r->lock);
}

void relay_close(relay *r)
{
    relay_await_quiet(r);
    pthread_mutex_lock(&r->lock);
    r->is_closing = true;
    pthread_mutex_unlock(&r->lock);
    /* Only a caller wakes the acceptor on every system. */
    close_socket(loopback_connect(r->port));
    pthread_join(r->acceptor, NULL);
    close_socket(r->listener);
}

#include "gateway.h"
#include "../faults/relay.h"
#include "system.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_LINKS = 64, CHUNK = 16384, TICK_MS = 5 };
enum { CLIENT, SERVER };

typedef enum { PASSING, DELAYING, FORGOTTEN, ENDED } link_state;

typedef struct {
    int ends[2];
    link_state state;
} relayed_link;

struct gateway {
    int listener, port;
    pthread_t thread;
    pthread_mutex_t lock; /* for all that follows */
    int server_port;
    relayed_link links[MOST_LINKS];
    size_t count;
    size_t swallowed;
    bool is_closing;
};

static void end_link(relayed_link *link)
{
    if (link->state == ENDED)
        return;
    close_socket(link->ends[CLIENT]);
    close_socket(link->ends[SERVER]);
    link->state = ENDED;
}

static bool is_heard(const relayed_link *link, size_t end)
{
    return link->state == PASSING || (link->state != ENDED && end == CLIENT);
}

static void pass_on(gateway *way, relayed_link *link, size_t from)
{
    char bytes[CHUNK];
    const ssize_t got = recv(link->ends[from], bytes, sizeof bytes, 0);

    if (got <= 0) {
        end_link(link);
    } else if (link->state == FORGOTTEN) {
        way->swallowed += (size_t)got;
    } else {
        send_all(link->ends[1 - from], bytes, (size_t)got);
        link->state = PASSING;
    }
}

static void turn_gateway(gateway *way)
{
    struct pollfd watched[2 * MOST_LINKS + 1] = {{way->listener, POLLIN, 0}};
    size_t ends[COUNT_OF(watched)];
    size_t count = 1;

    for (size_t n = 0; n < 2 * way->count; n++) {
        if (!is_heard(&way->links[n / 2], n % 2))
            continue;
        ends[count] = n;
        watched[count++] = (struct pollfd){way->links[n / 2].ends[n % 2], POLLIN, 0};
    }
    pthread_mutex_unlock(&way->lock);
    poll(watched, count, TICK_MS);
    pthread_mutex_lock(&way->lock);

    for (size_t n = 1; n < count; n++)
        if (watched[n].revents != 0 && is_heard(&way->links[ends[n] / 2], ends[n] % 2))
            pass_on(way, &way->links[ends[n] / 2], ends[n] % 2);
    if (watched[0].revents != 0) {
        CHECK(way->count < MOST_LINKS);
        way->links[way->count++] = (relayed_link){
            {accept_socket(way->listener), loopback_connect(way->server_port)}, PASSING};
    }
}

static void *run_gateway(void *data)
{
    gateway *const way = data;

    pthread_mutex_lock(&way->lock);
    while (!way->is_closing)
        turn_gateway(way);
    pthread_mutex_unlock(&way->lock);
    return NULL;
}

gateway *gateway_open(void)
{
    gateway *const way = test_alloc(sizeof *way);

    pthread_mutex_init(&way->lock, NULL);
    way->listener = loopback_listen(&way->port);
    way->server_port = (int)strtol(PQport(test_observer()), NULL, 10);
    CHECK_INT(pthread_create(&way->thread, NULL, run_gateway, way), 0);
    return way;
}

const char *gateway_dsn(const gateway *way)
{
    return test_format("%s port=%d", test_dsn(NULL), way->port);
}

void gateway_lead_to(gateway *way, int port)
{
    pthread_mutex_lock(&way->lock);
    way->server_port = port;
    pthread_mutex_unlock(&way->lock);
}

static void change_links(gateway *way, link_state state)
{
    pthread_mutex_lock(&way->lock);
    for (size_t n = 0; n < way->count; n++)
        if (way->links[n].state == PASSING)
            way->links[n].state = state;
    pthread_mutex_unlock(&way->lock);
}

void gateway_forget(gateway *way)
{
    change_links(way, FORGOTTEN);
}

void gateway_delay_server(gateway *way)
{
    change_links(way, DELAYING);
}

size_t gateway_swallowed(gateway *way)
{
    pthread_mutex_lock(&way->lock);
    const size_t swallowed = way->swallowed;
    pthread_mutex_unlock(&way->lock);
    return swallowed;
}

void gateway_close(gateway *way)
{
    pthread_mutex_lock(&way->lock);
    way->is_closing = true;
    pthread_mutex_unlock(&way->lock);
    pthread_join(way->thread, NULL);
    for (size_t n = 0; n < way->count; n++)
        end_link(&way->links[n]);
    close_socket(way->listener);
}

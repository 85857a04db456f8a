/*
 * A link shortener on libmicrohttpd, with a thread for each client. No request knows of any other,
 * and the pool gathers their statements.
 *
 *     POST /        stores the URL in the body, and answers with its path
 *     GET /NUMBER   counts a visit, and redirects
 *     GET /stats    shows the pool's counters
 *
 * usage: links PORT [CONNECTION_STRING]
 *
 * It listens on 127.0.0.1 until it is interrupted; port 0 takes any free one. To load it:
 *
 *     curl -d https://www.postgresql.org/ http://127.0.0.1:8080/
 *     wrk -c 64 -d 10 http://127.0.0.1:8080/1
 */
#include "common.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONNECTIONS = 2, DEADLINE_MS = 2000, LONGEST_URL = 2000, TEXT_SIZE = 256 };

typedef struct {
    char url[LONGEST_URL + 1];
    size_t length; /* of the whole body, which may not fit */
} upload;

static enum MHD_Result reply(struct MHD_Connection *client, unsigned status, const char *text,
                             const char *location)
{
    struct MHD_Response *const response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (response == NULL)
        return MHD_NO;
    if (location != NULL)
        MHD_add_response_header(response, MHD_HTTP_HEADER_LOCATION, location);
    const enum MHD_Result result = MHD_queue_response(client, status, response);
    MHD_destroy_response(response);
    return result;
}

/* A client may try again after a 503 with no fear of doubling a write. */
static enum MHD_Result reply_to_failure(struct MHD_Connection *client, const pqb_batch *batch)
{
    fprintf(stderr, "links: %s\n", pqb_error_message(batch));
    return pqb_nothing_kept(batch)
               ? reply(client, MHD_HTTP_SERVICE_UNAVAILABLE, "try again\n", NULL)
               : reply(client, MHD_HTTP_INTERNAL_SERVER_ERROR, "it may have been stored\n", NULL);
}

static bool is_url(const upload *body)
{
    for (size_t n = 0; n < body->length && n < LONGEST_URL; n++)
        if (body->url[n] <= ' ' || body->url[n] > '~')
            return false;
    return body->length <= LONGEST_URL && (strncmp(body->url, "http://", strlen("http://")) == 0 ||
                                           strncmp(body->url, "https://", strlen("https://")) == 0);
}

static enum MHD_Result store(pqb_pool *pool, pqb_batch *batch, struct MHD_Connection *client,
                             const upload *body)
{
    char path[TEXT_SIZE];
    int64_t id = 0;

    if (!is_url(body))
        return reply(client, MHD_HTTP_BAD_REQUEST, "the body must be an HTTP URL in ASCII\n", NULL);
    pqb_add(batch, "INSERT INTO link (url) VALUES ($1) RETURNING id", pqb_text(body->url));
    if (pqb_pool_run(pool, batch) != PQB_OK)
        return reply_to_failure(client, batch);
    pqb_get_int(batch, 0, 0, 0, &id);
    snprintf(path, sizeof path, "/%" PRId64 "\n", id);
    return reply(client, MHD_HTTP_CREATED, path, NULL);
}

static enum MHD_Result visit(pqb_pool *pool, pqb_batch *batch, struct MHD_Connection *client,
                             int64_t id)
{
    const char *url = NULL;

    pqb_add(batch, "SELECT url FROM link WHERE id = $1", pqb_int(id));
    pqb_add(batch, "INSERT INTO visit (link) VALUES ($1)", pqb_int(id));
    if (pqb_pool_run(pool, batch) != PQB_OK)
        return reply_to_failure(client, batch);
    if (pqb_get_text(batch, 0, 0, 0, &url, NULL) != PQB_OK)
        return reply(client, MHD_HTTP_NOT_FOUND, "no such link\n", NULL);
    return reply(client, MHD_HTTP_FOUND, "", url);
}

static enum MHD_Result show_counters(pqb_pool *pool, struct MHD_Connection *client)
{
    char text[TEXT_SIZE];

    snprintf(text, sizeof text,
             "sends %" PRId64 "\nbatches %" PRId64 "\nstatements %" PRId64 "\nmerged %" PRId64 "\n",
             pqb_pool_counter(pool, PQB_POOL_COUNT_SENDS),
             pqb_pool_counter(pool, PQB_POOL_COUNT_BATCHES),
             pqb_pool_counter(pool, PQB_POOL_COUNT_STATEMENTS),
             pqb_pool_counter(pool, PQB_POOL_COUNT_MERGED));
    return reply(client, MHD_HTTP_OK, text, NULL);
}

static enum MHD_Result route(pqb_pool *pool, struct MHD_Connection *client, const char *method,
                             const char *path, const upload *body)
{
    const bool gets = strcmp(method, MHD_HTTP_METHOD_GET) == 0;
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE | PQB_REGROUP);
    enum MHD_Result result;
    int64_t id = 0;

    pqb_batch_set_deadline(batch, DEADLINE_MS);
    if (strcmp(method, MHD_HTTP_METHOD_POST) == 0 && strcmp(path, "/") == 0)
        result = store(pool, batch, client, body);
    else if (gets && strcmp(path, "/stats") == 0)
        result = show_counters(pool, client);
    else if (gets && path[0] == '/' && parse_integer(path + 1, 1, INT64_MAX, &id))
        result = visit(pool, batch, client, id);
    else
        result = reply(client, MHD_HTTP_NOT_FOUND, "no such page\n", NULL);
    pqb_batch_free(batch);
    return result;
}

/* It is called once for the headers, once for each piece of the body, and once at the end. */
static enum MHD_Result on_request(void *pool, struct MHD_Connection *client, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    upload *const body = *state;

    (void)version;
    if (body == NULL) {
        *state = calloc(1, sizeof *body);
        return *state != NULL ? MHD_YES : MHD_NO;
    }
    if (*piece_size == 0)
        return route(pool, client, method, path, body);
    if (body->length + *piece_size <= LONGEST_URL)
        memcpy(body->url + body->length, piece, *piece_size);
    body->length += *piece_size;
    *piece_size = 0;
    return MHD_YES;
}

static void on_request_end(void *unused, struct MHD_Connection *client, void **state,
                           enum MHD_RequestTerminationCode why)
{
    (void)unused, (void)client, (void)why;
    free(*state);
}

/* A visit to a link that does not exist is kept too, since it shows a broken page elsewhere. */
static bool create_tables(pqb_pool *pool)
{
    pqb_batch *const batch = pqb_batch_new(0);

    pqb_batch_set_deadline(batch, DEADLINE_MS);
    pqb_add(batch, "SET LOCAL client_min_messages = warning");
    pqb_add(batch, "CREATE TABLE IF NOT EXISTS link (id bigserial PRIMARY KEY, url text NOT NULL)");
    pqb_add(batch, "CREATE TABLE IF NOT EXISTS visit (link bigint, at timestamptz DEFAULT now())");
    const bool created = pqb_pool_run(pool, batch) == PQB_OK;
    if (!created)
        fprintf(stderr, "links: %s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    return created;
}

static bool serve(pqb_pool *pool, uint16_t port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    sigset_t ending;
    int received = 0;

    /* The server's threads inherit the mask, and so leave these signals to sigwait. */
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    struct MHD_Daemon *const server = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ERROR_LOG, port,
        NULL, NULL, on_request, pool, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, NULL, MHD_OPTION_END);
    if (server == NULL)
        return false;

    printf("listening on http://127.0.0.1:%u/\n",
           (unsigned)MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    sigwait(&ending, &received);
    MHD_stop_daemon(server);
    return true;
}

int main(int argc, char **argv)
{
    int64_t port = 0;

    if (argc < 2 || argc > 3 || !parse_integer(argv[1], 0, UINT16_MAX, &port)) {
        fputs("usage: links PORT [CONNECTION_STRING]\n", stderr);
        return 2;
    }
    pqb_pool *const pool = pqb_pool_new(argc > 2 ? argv[2] : "", CONNECTIONS);
    const bool served = create_tables(pool) && serve(pool, (uint16_t)port);
    pqb_pool_free(pool);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}

/*
 * A TLS peer that sends records of 16 kB, as proxies do and PostgreSQL does not.
 * libpq may read part of one, and poll cannot see the rest inside OpenSSL.
 */
#include "relay.h"
#include "sweep.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#ifdef HAVE_OPENSSL

#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BUFFER = 256 * 1024, STEP = 8192, MULTIPLES = 9, SSL_REQUEST_LENGTH = 8, MARGIN = 160 };

static bool ends_ready(const char *bytes, size_t length)
{
    return length >= 6 && memcmp(bytes + length - 6, "Z\0\0\0\5", 5) == 0;
}

/* Holds each reply until it is whole, so that OpenSSL cuts it into full records. */
static void shuttle(SSL *client, int server)
{
    struct pollfd watch[] = {{.fd = SSL_get_fd(client), .events = POLLIN},
                             {.fd = server, .events = POLLIN}};
    static char request[BUFFER];
    static char reply[BUFFER];
    size_t held = 0;

    while (poll(watch, COUNT_OF(watch), -1) > 0) {
        if (watch[0].revents) {
            const int got = SSL_read(client, request, sizeof request);
            if (got <= 0)
                return;
            send_all(server, request, (size_t)got);
        } else {
            const ssize_t got = recv(server, reply + held, sizeof reply - held, 0);
            if (got <= 0)
                return;
            held += (size_t)got;
        }
        if (ends_ready(reply, held)) {
            CHECK_INT(SSL_write(client, reply, (int)held), held);
            held = 0;
        }
    }
}

static void *serve_one_client(void *listener)
{
    const char *data_dir = getenv("PQB_TEST_DATA_DIR");
    const int fd = accept(*(int *)listener, NULL, NULL);
    const int server = loopback_connect_to_server();
    SSL *client = NULL;
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    char request[SSL_REQUEST_LENGTH];

    CHECK(SSL_CTX_use_certificate_chain_file(context, test_format("%s/server.crt", data_dir)) == 1);
    CHECK(SSL_CTX_use_PrivateKey_file(context, test_format("%s/server.key", data_dir),
                                      SSL_FILETYPE_PEM) == 1);
    CHECK_INT(recv(fd, request, sizeof request, MSG_WAITALL), sizeof request);
    send_all(fd, "S", 1);
    client = SSL_new(context);
    CHECK(SSL_set_fd(client, fd) == 1 && SSL_accept(client) == 1);
    shuttle(client, server);
    SSL_free(client);
    SSL_CTX_free(context);
    close(server);
    close(fd);
    return NULL;
}

static void run_in_event_loop(pqb_conn *conn, pqb_batch *batch)
{
    CHECK_OK(pqb_seal(conn, batch));
    while (!pqb_next_done(conn)) {
        poll(&(struct pollfd){.fd = pqb_socket(conn), .events = pqb_events(conn)}, 1,
             pqb_timeout_ms(conn));
        CHECK_OK(pqb_process(conn));
    }
    CHECK_OK(pqb_status(batch));
}

/* On a new connection, since libpq's buffer never shrinks once a large reply has grown it. */
static void fetch_reply(int listener, int port, int64_t length, int64_t rows, bool blocking)
{
    pthread_t peer;
    CHECK_INT(pthread_create(&peer, NULL, serve_one_client, &listener), 0);

    PGconn *pg = test_connect_to(test_format("%s port=%d", test_dsn("tls"), port));
    test_session s = {pg, pqb_attach(pg), pqb_batch_new(0)};

    /* Each row has 11 bytes around its value. */
    pqb_add(s.batch, "SELECT repeat('x', $1) FROM generate_series(1, $2)",
            pqb_int(length / rows - 11), pqb_int(rows));
    blocking ? CHECK_RUN(s.conn, s.batch, PQB_OK) : run_in_event_loop(s.conn, s.batch);
    CHECK_INT(pqb_row_count(s.batch, 0), rows);
    test_close(&s);
    pthread_join(peer, NULL);
}

/*
 * libpq reads into 16 kB. The first record ends in the middle of a row, whose start stays there,
 * so the second and last record does not fit. A sweep seldom draws such a reply.
 */
static void fetch_replies_that_outgrow_the_room(int listener, int port)
{
    for (int64_t rows = 3; rows <= 7; rows += 2) {
        test_watchdog(20);
        test_context("two records that share one of %d rows", (int)rows);
        fetch_reply(listener, port, 4 * STEP - 2 * MARGIN, rows, true);
        fetch_reply(listener, port, 4 * STEP - 2 * MARGIN, rows, false);
    }
}

SCENARIO(replies_near_each_multiple_of_8_kb)
{
    const size_t stride = sweep_size(40, 1);
    dice d = dice_for(0);
    size_t count = 0;
    int port = 0;
    const int listener = loopback_listen(&port);

    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    fetch_replies_that_outgrow_the_room(listener, port);
    for (int64_t edge = STEP; edge <= (int64_t)STEP * MULTIPLES; edge += STEP) {
        for (int64_t length = edge - MARGIN; length < edge + MARGIN;
             length += 1 + (int64_t)roll(&d, 2 * stride - 1)) {
            const int64_t rows = roll(&d, 2) ? 1 : 1 + (int64_t)roll(&d, 8);
            test_watchdog(20);
            test_context("%d bytes in %d rows", (int)length, (int)rows);
            if (sweep_takes(count++))
                fetch_reply(listener, port, length, rows, count % 2);
        }
    }
    printf("records: %zu reply sizes, before any slicing\n", count);
    close(listener);
}

#else

SCENARIO(replies_near_each_multiple_of_8_kb)
{
    test_skip("built without OpenSSL");
}

#endif

/*
 * Several clients take orders and payments, and then the books are checked. It shows references,
 * row counts, and pqb_transact.
 *
 *     tpcc [--dsn DSN] [--clients N] [--transactions N] [--warehouses N] [--percent N]
 *          [--serializable]
 *
 * It replaces the schema tpcc. --transactions is for each client, and 0 only checks the books.
 * --percent is the part of the specification's customers and items to make.
 */
#include "../common.h"
#include "tpcc.h"

#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CLIENTS = 64, MOST_TRIES = 200, BACKOFF_MS = 1 };

typedef struct {
    const char *dsn;
    int64_t clients, transactions, warehouses, percent;
    unsigned flags;
    scale size;
} options;

typedef struct {
    int64_t orders, refused, payments, retries, round_trips;
} tally;

typedef struct {
    const options *given;
    pthread_t thread;
    int number;
    bool failed;
    tally done;
} client;

static int take_order(client *self, pqb_conn *conn, pqb_batch *batch, const order *wanted)
{
    int tries = 1;

    pqb_batch_clear(batch);
    add_new_order(batch, wanted);
    const int code = pqb_run_retrying(conn, batch, MOST_TRIES, BACKOFF_MS, &tries);
    const bool refused = code == PQB_E_STATEMENT && has_unknown_item(batch);

    self->done.orders += code == PQB_OK;
    self->done.refused += refused;
    self->done.retries += tries - 1;
    return refused ? PQB_OK : code;
}

static int take_payment(client *self, pqb_conn *conn, pqb_batch *batch, payment *made)
{
    int tries = 1;
    const int code = pqb_transact(conn, batch, pay, made, MOST_TRIES, BACKOFF_MS, &tries);

    self->done.payments += code == PQB_OK;
    self->done.retries += tries - 1;
    return code;
}

static void *serve(void *data)
{
    client *self = data;
    const scale size = self->given->size;
    const int warehouse = self->number % size.warehouses + 1;
    uint64_t seed = (uint64_t)self->number;
    PGconn *pg = connect_or_report(self->given->dsn);
    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *batch = pqb_batch_new(self->given->flags);

    for (int64_t n = 0; n < self->given->transactions && !self->failed; n++) {
        const order wanted = random_order(&seed, size, warehouse);
        payment made = random_payment(&seed, size, warehouse);

        self->failed = (n % 2 == 0 ? take_order(self, conn, batch, &wanted)
                                   : take_payment(self, conn, batch, &made)) != PQB_OK;
        if (self->failed)
            fprintf(stderr, "client %d: %s\n", self->number, pqb_error_message(batch));
    }
    self->done.round_trips = pqb_counter(conn, PQB_COUNT_WAITS);
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    return NULL;
}

static bool run_clients(const options *given)
{
    client clients[MOST_CLIENTS];
    tally sum = {0};
    int started = 0;

    for (; started < given->clients; started++) {
        clients[started] = (client){.given = given, .number = started};
        if (pthread_create(&clients[started].thread, NULL, serve, &clients[started]) != 0) {
            fputs("cannot start a thread\n", stderr);
            break;
        }
    }

    bool succeeded = started == given->clients;
    for (int n = 0; n < started; n++) {
        pthread_join(clients[n].thread, NULL);
        succeeded &= !clients[n].failed;
        sum.orders += clients[n].done.orders;
        sum.refused += clients[n].done.refused;
        sum.payments += clients[n].done.payments;
        sum.retries += clients[n].done.retries;
        sum.round_trips += clients[n].done.round_trips;
    }
    printf("%" PRId64 " orders, %" PRId64 " refused, %" PRId64 " payments; %" PRId64
           " retries, %" PRId64 " round trips\n",
           sum.orders, sum.refused, sum.payments, sum.retries, sum.round_trips);
    return succeeded;
}

static bool take_option(options *given, int letter)
{
    switch (letter) {
    case 'd':
        given->dsn = optarg;
        return true;
    case 'c':
        return parse_integer(optarg, 1, MOST_CLIENTS, &given->clients);
    case 't':
        return parse_integer(optarg, 0, INT32_MAX, &given->transactions);
    case 'w':
        return parse_integer(optarg, 1, 1000, &given->warehouses);
    case 'p':
        return parse_integer(optarg, 1, 100, &given->percent);
    case 's':
        given->flags = PQB_SERIALIZABLE;
        return true;
    default:
        return false;
    }
}

static bool read_options(int argc, char **argv, options *given)
{
    static const struct option known[] = {{"dsn", required_argument, NULL, 'd'},
                                          {"clients", required_argument, NULL, 'c'},
                                          {"transactions", required_argument, NULL, 't'},
                                          {"warehouses", required_argument, NULL, 'w'},
                                          {"percent", required_argument, NULL, 'p'},
                                          {"serializable", no_argument, NULL, 's'},
                                          {0}};

    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;)
        if (!take_option(given, letter))
            return false;
    given->size =
        (scale){(int)given->warehouses, 30 * (int)given->percent, 1000 * (int)given->percent};
    return optind == argc;
}

int main(int argc, char **argv)
{
    options given = {"", .clients = 4, .transactions = 1000, .warehouses = 2, .percent = 10};

    if (!read_options(argc, argv, &given)) {
        fputs(
            "usage: tpcc [--dsn DSN] [--clients 1..64] [--transactions N] [--warehouses 1..1000]\n"
            "            [--percent 1..100] [--serializable]\n",
            stderr);
        return 2;
    }
    PGconn *pg = connect_or_report(given.dsn);
    if (pg == NULL)
        return EXIT_FAILURE;

    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *batch = pqb_batch_new(0);
    const bool only_checks = given.transactions == 0;
    const bool ready = only_checks || create_database(conn, batch, given.size) == PQB_OK;
    const bool served = ready && (only_checks || run_clients(&given));
    const bool consistent = ready && check_database(conn, batch) == PQB_OK;

    if (consistent)
        puts("the books are consistent");
    else
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    return served && consistent ? EXIT_SUCCESS : EXIT_FAILURE;
}

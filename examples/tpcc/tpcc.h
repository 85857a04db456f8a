/*
 * TPC-C's New-Order and Payment, written from the specification. It is no conforming benchmark: the
 * other three transactions, the terminals, the addresses and the first orders are left out.
 */
#ifndef TPCC_H
#define TPCC_H

#include <pqbatch.h>

enum { DISTRICTS = 10, LEAST_LINES = 5, MOST_LINES = 15, LAST_NAME_SIZE = 17 };

/* The specification has 3,000 customers in a district, and 100,000 items. */
typedef struct {
    int warehouses;
    int customers;
    int items;
} scale;

typedef struct {
    int item;
    int supplier; /* a warehouse */
    int quantity;
} order_line;

typedef struct {
    int warehouse, district, customer;
    int line_count;
    order_line lines[MOST_LINES];
} order;

typedef struct {
    int warehouse, district;
    int customers_warehouse, customers_district;
    int customer; /* 0 to find one by name */
    char last_name[LAST_NAME_SIZE];
    int cents;
} payment;

/* database.c. Each runs the batch, and returns its status. */
/* Replaces the schema tpcc. */
int create_database(pqb_conn *conn, pqb_batch *batch, scale size);
/* PQB_OK if the consistency conditions hold. Otherwise the batch's error names the first. */
int check_database(pqb_conn *conn, pqb_batch *batch);

/* inputs.c. Any number is a seed. One order in a hundred has an item that does not exist. */
order random_order(uint64_t *seed, scale size, int warehouse);
payment random_payment(uint64_t *seed, scale size, int warehouse);

/* transactions.c */
void add_new_order(pqb_batch *batch, const order *wanted);
/* For a batch that has run. */
bool has_unknown_item(const pqb_batch *batch);
/* For pqb_transact; data is a payment. */
int pay(void *data, pqb_conn *conn, pqb_batch *batch);

#endif

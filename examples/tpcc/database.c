/* The tables, their first rows, and the consistency conditions. */
#include "tpcc.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static const char *const tables[] = {
    "SET LOCAL client_min_messages = warning",
    "DROP SCHEMA IF EXISTS tpcc CASCADE",
    "CREATE SCHEMA tpcc",
    "CREATE TABLE tpcc.warehouse (id int PRIMARY KEY, name varchar(10), tax numeric(4, 4),"
    " ytd numeric(12, 2))",
    "CREATE TABLE tpcc.district (warehouse int, id int, name varchar(10), tax numeric(4, 4),"
    " ytd numeric(12, 2), next_order int, PRIMARY KEY (warehouse, id))",
    "CREATE TABLE tpcc.customer (warehouse int, district int, id int, first_name varchar(16),"
    " last_name varchar(16), credit char(2), discount numeric(4, 4), balance numeric(12, 2),"
    " ytd numeric(12, 2), payments int, data varchar(500), PRIMARY KEY (warehouse, district, id))",
    "CREATE INDEX ON tpcc.customer (warehouse, district, last_name)",
    "CREATE TABLE tpcc.history (customers_warehouse int, customers_district int, customer int,"
    " warehouse int, district int, paid timestamptz, amount numeric(6, 2), data varchar(24))",
    "CREATE TABLE tpcc.item (id int PRIMARY KEY, name varchar(24), price numeric(5, 2),"
    " data varchar(50))",
    "CREATE TABLE tpcc.stock (warehouse int, item int, quantity int, district_info char(24)[],"
    " ytd int, orders int, remote_orders int, data varchar(50), PRIMARY KEY (warehouse, item))",
    "CREATE TABLE tpcc.orders (warehouse int, district int, id int, customer int,"
    " entered timestamptz, lines int, all_local bool, PRIMARY KEY (warehouse, district, id))",
    "CREATE TABLE tpcc.new_order (warehouse int, district int, id int,"
    " PRIMARY KEY (warehouse, district, id))",
    "CREATE TABLE tpcc.order_line (warehouse int, district int, order_id int, number int, item int,"
    " supplier int, quantity int, amount numeric(6, 2), district_info char(24),"
    " PRIMARY KEY (warehouse, district, order_id, number))",
};

/* Each customer has made one payment of 10. */
int create_database(pqb_conn *conn, pqb_batch *batch, scale size)
{
    pqb_batch_clear(batch);
    for (size_t n = 0; n < COUNT_OF(tables); n++)
        pqb_add(batch, tables[n]);
    pqb_add(batch,
            "INSERT INTO tpcc.warehouse SELECT id, left(md5('w' || id), 8), random() / 5, $2"
            " FROM generate_series(1, $1) id",
            pqb_int(size.warehouses), pqb_int((int64_t)size.customers * DISTRICTS * 10));
    pqb_add(batch,
            "INSERT INTO tpcc.district SELECT w.id, d, left(md5('d' || d), 8), random() / 5,"
            " w.ytd / $1::int, 1 FROM tpcc.warehouse w, generate_series(1, $1) d",
            pqb_int(DISTRICTS));
    pqb_add(batch,
            "INSERT INTO tpcc.customer SELECT d.warehouse, d.id, n + 1, left(md5(n::text), 12),"
            " s[n / 100 % 10 + 1] || s[n / 10 % 10 + 1] || s[n % 10 + 1],"
            " CASE WHEN random() < 0.1 THEN 'BC' ELSE 'GC' END, random() / 2, -10, 10, 1,"
            " repeat(md5(n::text), 12) FROM tpcc.district d, generate_series(0, $1 - 1) n,"
            " string_to_array('BAR OUGHT ABLE PRI PRES ESE ANTI CALLY ATION EING', ' ') s",
            pqb_int(size.customers));
    pqb_add(batch, "INSERT INTO tpcc.history SELECT warehouse, district, id, warehouse, district,"
                   " now(), 10, 'the first payment' FROM tpcc.customer");
    pqb_add(batch,
            "INSERT INTO tpcc.item SELECT id, left(md5(id::text), 20), 1 + random() * 99,"
            " md5('i' || id) FROM generate_series(1, $1) id",
            pqb_int(size.items));
    pqb_add(batch,
            "INSERT INTO tpcc.stock SELECT w.id, i.id, 10 + random() * 90,"
            " ARRAY(SELECT left(md5(concat(w.id, i.id, d)), 24) FROM generate_series(1, $1) d),"
            " 0, 0, 0, i.data FROM tpcc.warehouse w, tpcc.item i",
            pqb_int(DISTRICTS));
    pqb_add(batch, "ANALYZE tpcc.warehouse, tpcc.district, tpcc.customer, tpcc.item, tpcc.stock");
    return pqb_run(conn, batch);
}

/* Each finds what breaks a condition. Those with numbers are the specification's. */
static const char *const violations[] = {
    "/* 1: a warehouse's takings are its districts' */ SELECT FROM tpcc.warehouse w"
    " WHERE ytd <> (SELECT sum(ytd) FROM tpcc.district WHERE warehouse = w.id)",

    "/* 2 and 3: orders are numbered without gaps */ SELECT FROM tpcc.district d,"
    " LATERAL (SELECT count(*), coalesce(max(id), 0) AS max FROM tpcc.orders"
    "  WHERE warehouse = d.warehouse AND district = d.id) o,"
    " LATERAL (SELECT count(*), coalesce(max(id), 0) AS max FROM tpcc.new_order"
    "  WHERE warehouse = d.warehouse AND district = d.id) n"
    " WHERE next_order - 1 <> ANY (ARRAY[o.count, o.max, n.count, n.max])",

    "/* 4 and 6: an order has its lines */ SELECT FROM tpcc.orders FULL JOIN"
    " (SELECT warehouse, district, order_id AS id, count(*) FROM tpcc.order_line GROUP BY 1, 2, 3) "
    "l"
    " USING (warehouse, district, id) WHERE lines IS DISTINCT FROM count",

    "/* 8 and 9: takings are in the history */ SELECT FROM tpcc.district d WHERE ytd <>"
    " (SELECT sum(amount) FROM tpcc.history WHERE warehouse = d.warehouse AND district = d.id)",

    "/* 10 and 12: so is a customer's balance */ SELECT FROM tpcc.customer c FULL JOIN"
    " (SELECT customers_warehouse AS warehouse, customers_district AS district, customer AS id,"
    "  sum(amount) FROM tpcc.history GROUP BY 1, 2, 3) h USING (warehouse, district, id)"
    " WHERE (balance = -h.sum AND ytd = h.sum) IS NOT TRUE",

    "/* a line has its item's price and its stock's text */ SELECT FROM tpcc.order_line l"
    " JOIN tpcc.item i ON i.id = l.item"
    " JOIN tpcc.stock s ON s.warehouse = l.supplier AND s.item = l.item"
    " WHERE (amount = l.quantity * price AND l.district_info = s.district_info[district]) IS NOT "
    "TRUE",

    "/* what has left the stock is in the lines */ SELECT WHERE (SELECT sum(ytd) FROM tpcc.stock)"
    " <> (SELECT coalesce(sum(quantity), 0) FROM tpcc.order_line)",
};

int check_database(pqb_conn *conn, pqb_batch *batch)
{
    pqb_batch_clear(batch);
    for (size_t n = 0; n < COUNT_OF(violations); n++) {
        pqb_add(batch, violations[n]);
        pqb_expect(batch, 0, 0);
    }
    return pqb_run(conn, batch);
}

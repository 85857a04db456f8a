/* The two transactions. Each statement that needs an earlier one's answer refers to it. */
#include "tpcc.h"

#include <string.h>

static const char find_item[] = "SELECT price, name, data FROM tpcc.item WHERE id = $1";

/* The statement added last must find its row. Returns its index, for references to it. */
static size_t one_row(pqb_batch *batch)
{
    pqb_expect(batch, 1, 1);
    return pqb_last_index(batch);
}

static void add_line(pqb_batch *batch, const order *wanted, int n, pqb_value order_id)
{
    const order_line *line = &wanted->lines[n];

    pqb_add(batch, find_item, pqb_int(line->item));
    const pqb_value price = pqb_ref(one_row(batch), 0);

    pqb_add(batch,
            "UPDATE tpcc.stock SET ytd = ytd + $3, orders = orders + 1,"
            " quantity = quantity - $3 + CASE WHEN quantity >= $3 + 10 THEN 0 ELSE 91 END,"
            " remote_orders = remote_orders + $4"
            " WHERE warehouse = $1 AND item = $2 RETURNING district_info[$5], quantity, data",
            pqb_int(line->supplier), pqb_int(line->item), pqb_int(line->quantity),
            pqb_int(line->supplier != wanted->warehouse), pqb_int(wanted->district));
    const pqb_value district_info = pqb_ref(one_row(batch), 0);

    pqb_add(batch,
            "INSERT INTO tpcc.order_line VALUES ($1, $2, $3, $4, $5, $6, $7::int, $7 * $8::numeric,"
            " $9) RETURNING amount",
            pqb_int(wanted->warehouse), pqb_int(wanted->district), order_id, pqb_int(n + 1),
            pqb_int(line->item), pqb_int(line->supplier), pqb_int(line->quantity), price,
            district_info);
}

/* One batch, and so one round trip. */
void add_new_order(pqb_batch *batch, const order *wanted)
{
    const pqb_value warehouse = pqb_int(wanted->warehouse);
    const pqb_value district = pqb_int(wanted->district);
    bool all_local = true;

    for (int n = 0; n < wanted->line_count; n++)
        all_local &= wanted->lines[n].supplier == wanted->warehouse;

    pqb_add(batch, "SELECT tax FROM tpcc.warehouse WHERE id = $1", warehouse);
    one_row(batch);
    pqb_add(batch,
            "SELECT discount, last_name, credit FROM tpcc.customer"
            " WHERE warehouse = $1 AND district = $2 AND id = $3",
            warehouse, district, pqb_int(wanted->customer));
    one_row(batch);
    pqb_add(batch,
            "UPDATE tpcc.district SET next_order = next_order + 1"
            " WHERE warehouse = $1 AND id = $2 RETURNING next_order - 1, tax",
            warehouse, district);
    const pqb_value order_id = pqb_ref(one_row(batch), 0);

    pqb_add(batch, "INSERT INTO tpcc.orders VALUES ($1, $2, $3, $4, now(), $5, $6)", warehouse,
            district, order_id, pqb_int(wanted->customer), pqb_int(wanted->line_count),
            pqb_bool(all_local));
    pqb_add(batch, "INSERT INTO tpcc.new_order VALUES ($1, $2, $3)", warehouse, district, order_id);
    for (int n = 0; n < wanted->line_count; n++)
        add_line(batch, wanted, n, order_id);
}

bool has_unknown_item(const pqb_batch *batch)
{
    const size_t i = pqb_error_index(batch);
    return pqb_affected(batch, i) == 0 && strcmp(pqb_sql(batch, i), find_item) == 0;
}

/* By name, it is the middle one of those who have it. */
static pqb_value find_customer(pqb_batch *batch, const payment *made)
{
    if (made->customer != 0)
        return pqb_int(made->customer);

    pqb_add(batch,
            "SELECT (array_agg(id ORDER BY first_name))[(count(*) + 1) / 2] FROM tpcc.customer"
            " WHERE warehouse = $1 AND district = $2 AND last_name = $3",
            pqb_int(made->customers_warehouse), pqb_int(made->customers_district),
            pqb_text(made->last_name));
    return pqb_ref(pqb_last_index(batch), 0);
}

/* Two batches, since the program itself decides what to do about a customer with bad credit. */
int pay(void *data, pqb_conn *conn, pqb_batch *batch)
{
    const payment *made = data;
    const pqb_value warehouse = pqb_int(made->warehouse);
    const pqb_value district = pqb_int(made->district);
    const pqb_value home = pqb_int(made->customers_warehouse);
    const pqb_value home_district = pqb_int(made->customers_district);
    const pqb_value cents = pqb_int(made->cents);

    pqb_add(batch, "UPDATE tpcc.warehouse SET ytd = ytd + $2 / 100.0 WHERE id = $1 RETURNING name",
            warehouse, cents);
    const pqb_value warehouse_name = pqb_ref(one_row(batch), 0);
    pqb_add(batch,
            "UPDATE tpcc.district SET ytd = ytd + $3 / 100.0"
            " WHERE warehouse = $1 AND id = $2 RETURNING name",
            warehouse, district, cents);
    const pqb_value district_name = pqb_ref(one_row(batch), 0);

    const pqb_value wanted = find_customer(batch, made);
    pqb_add(batch,
            "UPDATE tpcc.customer SET balance = balance - $4 / 100.0, ytd = ytd + $4 / 100.0,"
            " payments = payments + 1"
            " WHERE warehouse = $1 AND district = $2 AND id = $3 RETURNING id, credit, balance",
            home, home_district, wanted, cents);
    const size_t customer = one_row(batch);
    pqb_add(batch,
            "INSERT INTO tpcc.history VALUES ($1, $2, $3, $4, $5, now(), $6 / 100.0,"
            " $7 || '    ' || $8)",
            home, home_district, pqb_ref(customer, 0), warehouse, district, cents, warehouse_name,
            district_name);

    int64_t id = 0;
    const char *credit = "";
    int code = pqb_run(conn, batch);
    if (code == PQB_OK)
        code = pqb_get_int(batch, customer, 0, pqb_column(batch, customer, "id"), &id);
    if (code == PQB_OK)
        code =
            pqb_get_text(batch, customer, 0, pqb_column(batch, customer, "credit"), &credit, NULL);
    if (code != PQB_OK || strcmp(credit, "BC") != 0)
        return code;

    /* What is left in the batch goes with the COMMIT. */
    pqb_batch_clear(batch);
    return pqb_add(batch,
                   "UPDATE tpcc.customer SET data = left(concat_ws(' ', id, district, warehouse,"
                   " $4::int, $5::int, round($6 / 100.0, 2), data), 500)"
                   " WHERE warehouse = $1 AND district = $2 AND id = $3",
                   home, home_district, pqb_int(id), district, warehouse, cents);
}

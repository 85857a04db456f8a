#include "services.h"

#include "../../examples/tpcc/tpcc.h"
#include "../harness/db.h"

#include <inttypes.h>

/* Most services tally their transactions, and the amounts in them. */
enum { COUNT, AMOUNT };

static void tally(caller *self, int64_t amount)
{
    self->tallies[COUNT]++;
    self->tallies[AMOUNT] += amount;
}

/* The table has a row for each transaction, and their amounts. */
static bool is_recorded(PGconn *admin, const char *table, const int64_t tallies[TALLIES])
{
    char sql[200];

    snprintf(sql, sizeof sql,
             "SELECT (count(*) = %" PRId64 " AND sum(amount) = %" PRId64 ")::int FROM %s",
             tallies[COUNT], tallies[AMOUNT], table);
    return db_integer(admin, sql) == 1;
}

/* A query for the rows of a table whose balance is not the sum of their amounts in another. */
#define UNBALANCED(table, balance, entries, key)                                                   \
    "SELECT 1 FROM " table " FULL JOIN (SELECT " key " AS id, sum(amount) FROM " entries           \
    " GROUP BY 1) e USING (id) WHERE " balance " IS DISTINCT FROM coalesce(sum, 0)"
#define NONE(query) "SELECT (NOT EXISTS (" query "))::int"

/* ---- Single statements ---- */

enum { ITEMS = 100000 };
enum { LOOK_UP_ITEM, INSERT_LOG, UPDATE_ITEM, LOOK_UP_RANGE, DELETE_LOG, SLOW_LOOK_UP, SLEEP };
enum { LOGGED, UPDATED };

static const statement item_statements[] = {
    [LOOK_UP_ITEM] = {"SELECT id, name FROM item WHERE id = $1", NULL, 1, 1, TRUSTS},
    [INSERT_LOG] = {"INSERT INTO log (id, note) VALUES ($1, 'a short note')", NULL, 1, 1, TRUSTS},
    [UPDATE_ITEM] = {"UPDATE item SET n = n + 1 WHERE id = $1", NULL, 1, 1, TRUSTS},
    [LOOK_UP_RANGE] = {"SELECT id, n FROM item WHERE id >= $1 ORDER BY id LIMIT 3", NULL, 1, 3,
                       TRUSTS},
    [DELETE_LOG] = {"DELETE FROM log WHERE id = $1", NULL, 1, 1, TRUSTS},
    [SLOW_LOOK_UP] = {"SELECT slowly(id) FROM item WHERE id = $1", NULL, 1, 1, TRUSTS},
    [SLEEP] = {"SELECT $1::bigint, pg_sleep(0.005)", NULL, 1, 1, TRUSTS},
    {0}};

static void create_items(PGconn *admin)
{
    db_execute(admin,
               "CREATE TABLE item (id bigint PRIMARY KEY, name text, n int) WITH (fillfactor = 70);"
               "INSERT INTO item SELECT id, 'item ' || id, 0 FROM generate_series(0, %d) id;"
               "CREATE TABLE log (id bigint PRIMARY KEY, note text);"
               "CREATE FUNCTION slowly(id bigint) RETURNS bigint STABLE LANGUAGE plpgsql"
               " AS 'BEGIN PERFORM pg_sleep(0.005); RETURN id; END'",
               ITEMS - 1);
    db_execute(admin, "VACUUM ANALYZE item");
}

static void run_single(caller *self, int what)
{
    if (what == INSERT_LOG)
        self->remembered = ++*self->last_id;

    const bool is_of_log = what == INSERT_LOG || what == DELETE_LOG;
    const int64_t key = is_of_log ? self->remembered : caller_random(self, ITEMS - 3);
    CALLER_ADD(self, what, key);
    caller_commit(self);
    if (!is_of_log && what != UPDATE_ITEM && self->steps[0].answer != key)
        fail("a wrong answer to %s, for %" PRId64, item_statements[what].sql, key);
    self->tallies[LOGGED] += (what == INSERT_LOG) - (what == DELETE_LOG);
    self->tallies[UPDATED] += what == UPDATE_ITEM;
}

static void look_up(caller *self)
{
    run_single(self, LOOK_UP_ITEM);
}

static void insert(caller *self)
{
    run_single(self, INSERT_LOG);
}

static void run_next_kind(caller *self)
{
    const int what = (int)((self->number + self->made) % (DELETE_LOG + 1));

    run_single(self, what == DELETE_LOG && self->remembered == 0 ? INSERT_LOG : what);
}

static void look_up_slowly(caller *self)
{
    run_single(self, SLOW_LOOK_UP);
}

static void sleep_briefly(caller *self)
{
    run_single(self, SLEEP);
}

static bool items_add_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    return db_integer(admin, "SELECT count(*) FROM log") == tallies[LOGGED] &&
           db_integer(admin, "SELECT sum(n) FROM item") == tallies[UPDATED];
}

const crowd_work single_lookups = {create_items, item_statements, look_up, items_add_up};
const crowd_work single_inserts = {create_items, item_statements, insert, items_add_up};
const crowd_work five_kinds = {create_items, item_statements, run_next_kind, items_add_up};
const crowd_work slow_lookups = {create_items, item_statements, look_up_slowly, items_add_up};
const crowd_work sleeps = {create_items, item_statements, sleep_briefly, items_add_up};

/* ---- TPC-B ---- */

enum { BRANCHES = 2, TELLERS = 20, TPCB_ACCOUNTS = 200000, MOST_DELTA = 5000 };
enum { CHANGE_ACCOUNT, READ_ACCOUNT, CHANGE_TELLER, CHANGE_BRANCH, ADD_HISTORY };

static const statement tpcb_statements[] = {
    [CHANGE_ACCOUNT] = {"UPDATE account SET balance = balance + $1 WHERE id = $2", NULL, 2, 1,
                        TRUSTS},
    [READ_ACCOUNT] = {"SELECT balance FROM account WHERE id = $1", NULL, 1, 1, TRUSTS},
    [CHANGE_TELLER] = {"UPDATE teller SET balance = balance + $1 WHERE id = $2", NULL, 2, 1,
                       TRUSTS},
    [CHANGE_BRANCH] = {"UPDATE branch SET balance = balance + $1 WHERE id = $2", NULL, 2, 1,
                       TRUSTS},
    [ADD_HISTORY] = {"INSERT INTO history (teller, branch, account, amount, at)"
                     " VALUES ($1, $2, $3, $4, CURRENT_TIMESTAMP)",
                     NULL, 4, 1, TRUSTS},
    {0}};

static void create_tpcb(PGconn *admin)
{
    db_execute(admin,
               "CREATE TABLE branch (id int PRIMARY KEY, balance int, filler char(88));"
               "CREATE TABLE teller (id int PRIMARY KEY, branch int, balance int, filler char(84));"
               "CREATE TABLE account (id int, branch int, balance int, filler char(84));"
               "CREATE TABLE history (teller int, branch int, account int, amount int,"
               " at timestamp, filler char(22));"
               "INSERT INTO branch SELECT id, 0 FROM generate_series(0, %d) id;"
               "INSERT INTO teller SELECT id, id / 10, 0 FROM generate_series(0, %d) id;"
               "INSERT INTO account SELECT id, id / 100000, 0, '' FROM generate_series(0, %d) id;"
               "ALTER TABLE account ADD PRIMARY KEY (id)",
               BRANCHES - 1, TELLERS - 1, TPCB_ACCOUNTS - 1);
    db_execute(admin, "VACUUM ANALYZE branch, teller, account");
}

static void run_tpcb(caller *self)
{
    const int64_t account = caller_random(self, TPCB_ACCOUNTS);
    const int64_t teller = caller_random(self, TELLERS);
    const int64_t branch = caller_random(self, BRANCHES);
    const int64_t delta = caller_random(self, 2 * MOST_DELTA + 1) - MOST_DELTA;

    CALLER_ADD(self, CHANGE_ACCOUNT, delta, account);
    CALLER_ADD(self, READ_ACCOUNT, account);
    CALLER_ADD(self, CHANGE_TELLER, delta, teller);
    CALLER_ADD(self, CHANGE_BRANCH, delta, branch);
    CALLER_ADD(self, ADD_HISTORY, teller, branch, account, delta);
    caller_commit(self);
    tally(self, delta);
}

static bool tpcb_adds_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    return is_recorded(admin, "history", tallies) &&
           db_integer(admin, NONE(UNBALANCED("account", "balance", "history", "account"))) &&
           db_integer(admin, NONE(UNBALANCED("teller", "balance", "history", "teller"))) &&
           db_integer(admin, NONE(UNBALANCED("branch", "balance", "history", "branch")));
}

const crowd_work tpcb = {create_tpcb, tpcb_statements, run_tpcb, tpcb_adds_up};

/* ---- Transfers ---- */

/* The hot accounts come first, and only they have money at the start. */
enum { HOT_ACCOUNTS = 10, ACCOUNTS = 100000, MOST_AMOUNT = 100, ONE_IN = 20 };
enum { DEBIT, DEBIT_OR_FAIL, CREDIT, RECORD, CALL };

#define OPENING "CASE WHEN id < 10 THEN 1000000000000 ELSE 0 END"
#define DEBIT_SQL "UPDATE account SET balance = balance - $1 WHERE id = $2 AND balance >= $1"

/* The plain pool pays for a check on the server only where a debit can be refused. */
static const statement transfer_statements[] = {
    [DEBIT] = {DEBIT_SQL, NULL, 2, 1, EXPECTS},
    [DEBIT_OR_FAIL] = {DEBIT_SQL,
                       "WITH d AS (" DEBIT_SQL " RETURNING 1) SELECT 1 / count(*) FROM d", 2, 1,
                       EXPECTS},
    [CREDIT] = {"UPDATE account SET balance = balance + $1 WHERE id = $2", NULL, 2, 1, EXPECTS},
    [RECORD] = {"INSERT INTO history (id, payer, payee, amount) VALUES ($1, $2, $3, $4)", NULL, 4,
                1, TRUSTS},
    [CALL] = {"SELECT pay_in($1, $2, $3)", NULL, 3, 1, TRUSTS},
    {0}};

static void create_accounts(PGconn *admin)
{
    db_execute(admin,
               "CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);"
               "INSERT INTO account SELECT id, " OPENING " FROM generate_series(0, %d) id;"
               "CREATE TABLE history (id bigint, payer int, payee int, amount bigint);"
               "CREATE FUNCTION pay_in(number bigint, payee int, amount bigint) RETURNS bigint"
               " LANGUAGE plpgsql AS 'BEGIN"
               "  UPDATE account SET balance = balance + amount WHERE id = payee;"
               "  INSERT INTO history VALUES (number, NULL, payee, amount);"
               "  RETURN number; END'",
               HOT_ACCOUNTS + ACCOUNTS - 1);
    db_execute(admin, "VACUUM ANALYZE account");
}

static void create_accounts_with_keyed_history(PGconn *admin)
{
    create_accounts(admin);
    db_execute(admin, "ALTER TABLE history ADD PRIMARY KEY (id)");
}

static void add_transfer(caller *self, int debit, int64_t id, int64_t amount)
{
    const int64_t payer = caller_random(self, HOT_ACCOUNTS);
    const int64_t payee = HOT_ACCOUNTS + caller_random(self, ACCOUNTS);

    CALLER_ADD(self, debit, amount, payer);
    CALLER_ADD(self, CREDIT, amount, payee);
    CALLER_ADD(self, RECORD, id, payer, payee, amount);
}

static void commit_transfer(caller *self, int debit)
{
    const int64_t amount = 1 + caller_random(self, MOST_AMOUNT);

    self->remembered = ++*self->last_id;
    add_transfer(self, debit, self->remembered, amount);
    caller_commit(self);
    tally(self, amount);
}

static void transfer(caller *self)
{
    commit_transfer(self, DEBIT);
}

static void transfer_or_overdraw(caller *self)
{
    if (caller_random(self, ONE_IN) != 0) {
        commit_transfer(self, DEBIT_OR_FAIL);
        return;
    }
    add_transfer(self, DEBIT_OR_FAIL, ++*self->last_id, INT64_C(2000000000000));
    caller_be_refused(self, 0);
}

static void transfer_or_repeat(caller *self)
{
    if (caller_random(self, ONE_IN) != 0 || self->remembered == 0) {
        commit_transfer(self, DEBIT);
        return;
    }
    add_transfer(self, DEBIT, self->remembered, 1);
    caller_be_refused(self, 2);
}

static void call_function(caller *self)
{
    const int64_t amount = 1 + caller_random(self, MOST_AMOUNT);
    const int64_t id = ++*self->last_id;

    CALLER_ADD(self, CALL, id, HOT_ACCOUNTS + caller_random(self, ACCOUNTS), amount);
    caller_commit(self);
    if (self->steps[0].answer != id)
        fail("the function gave another caller's answer");
    tally(self, amount);
}

static bool accounts_add_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    return is_recorded(admin, "history", tallies) &&
           db_integer(admin, NONE(UNBALANCED("account", "balance - " OPENING,
                                             "(SELECT payee, amount FROM history UNION ALL"
                                             " SELECT payer, -amount FROM history"
                                             " WHERE payer IS NOT NULL) h",
                                             "payee")));
}

const crowd_work transfers = {create_accounts, transfer_statements, transfer, accounts_add_up};
const crowd_work transfers_refused = {create_accounts, transfer_statements, transfer_or_overdraw,
                                      accounts_add_up};
const crowd_work transfers_repeated = {create_accounts_with_keyed_history, transfer_statements,
                                       transfer_or_repeat, accounts_add_up};
const crowd_work function_calls = {create_accounts, transfer_statements, call_function,
                                   accounts_add_up};

/* ---- Orders ---- */

enum { LINES = 3 };
enum { ADD_ORDER, ADD_LINE };

static const statement order_statements[] = {
    [ADD_ORDER] = {"INSERT INTO orders (amount) VALUES ($1) RETURNING id", NULL, 1, 1, TRUSTS},
    [ADD_LINE] = {"INSERT INTO line (n, amount, of) VALUES ($1, $2, $3)",
                  "INSERT INTO line (n, amount, of) VALUES ($1, $2, currval('orders_id_seq'))", 2,
                  1, REFERS},
    {0}};

static void create_orders(PGconn *admin)
{
    db_execute(admin, "CREATE TABLE orders (id bigserial PRIMARY KEY, amount bigint);"
                      "CREATE TABLE line (of bigint REFERENCES orders, n int, amount bigint,"
                      " PRIMARY KEY (of, n))");
}

static void place_order(caller *self)
{
    const int64_t price = 1 + caller_random(self, 1000000);

    CALLER_ADD(self, ADD_ORDER, price * LINES);
    for (int line = 0; line < LINES; line++)
        CALLER_ADD(self, ADD_LINE, line, price);
    caller_commit(self);
    tally(self, price * LINES);
}

static bool orders_add_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    return is_recorded(admin, "orders", tallies) &&
           db_integer(admin, NONE(UNBALANCED("orders", "amount", "line", "of")));
}

const crowd_work orders = {create_orders, order_statements, place_order, orders_add_up};

/* ---- Tenants ---- */

enum { TENANTS = 20, ITEMS_A_TENANT = 5000 };
enum { SET_TENANT, CHANGE_STOCK, LOG_CHANGE };

#define TENANT "current_setting('app.tenant')::int"

static const statement tenant_statements[] = {
    [SET_TENANT] = {"SELECT set_config('app.tenant', $1, true)", NULL, 1, 1, TRUSTS},
    [CHANGE_STOCK] = {"UPDATE stock SET n = n + $1 WHERE id = $2 AND tenant = " TENANT, NULL, 2, 1,
                      TRUSTS},
    [LOG_CHANGE] = {"INSERT INTO log (tenant, item, amount) VALUES (" TENANT ", $1, $2)", NULL, 2,
                    1, TRUSTS},
    {0}};

static void create_tenants(PGconn *admin)
{
    db_execute(admin,
               "CREATE TABLE stock (id int PRIMARY KEY, tenant int, n bigint);"
               "INSERT INTO stock SELECT id, id %% %d, 0 FROM generate_series(0, %d) id;"
               "CREATE TABLE log (tenant int, item int, amount bigint)",
               TENANTS, TENANTS * ITEMS_A_TENANT - 1);
    db_execute(admin, "VACUUM ANALYZE stock");
}

static void serve_tenant(caller *self)
{
    const int64_t item = caller_random(self, (int64_t)TENANTS * ITEMS_A_TENANT);
    const int64_t amount = 1 + caller_random(self, MOST_AMOUNT);

    CALLER_ADD(self, SET_TENANT, item % TENANTS);
    CALLER_ADD(self, CHANGE_STOCK, amount, item);
    CALLER_ADD(self, LOG_CHANGE, item, amount);
    caller_commit(self);
    tally(self, amount);
}

static bool tenants_add_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    return is_recorded(admin, "log", tallies) &&
           db_integer(admin, NONE(UNBALANCED("stock", "n", "log", "item"))) &&
           db_integer(admin, NONE("SELECT FROM log l JOIN stock s ON id = item"
                                  " WHERE l.tenant IS DISTINCT FROM s.tenant"));
}

const crowd_work tenants = {create_tenants, tenant_statements, serve_tenant, tenants_add_up};

/* ---- TPC-C ---- */

enum { PAYMENTS, NEW_ORDERS };

static const scale tpcc_size = {.warehouses = 2, .customers = 1000, .items = 10000};

static int create_tpcc_on(pqb_conn *conn, pqb_batch *batch)
{
    return create_database(conn, batch, tpcc_size);
}

static void run_attached(PGconn *admin, int (*work)(pqb_conn *conn, pqb_batch *batch))
{
    pqb_conn *const conn = pqb_attach(admin);
    pqb_batch *const batch = pqb_batch_new(0);

    if (work(conn, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    pqb_batch_free(batch);
    pqb_detach(conn);
}

static void create_tpcc(PGconn *admin)
{
    run_attached(admin, create_tpcc_on);
}

static int warehouse_of(const caller *self)
{
    return 1 + (int)self->number % tpcc_size.warehouses;
}

static void run_payment(caller *self)
{
    payment made = random_payment(&self->random, tpcc_size, warehouse_of(self));

    if (caller_transact(self, pay, &made) != PQB_OK)
        fail("%s", pqb_error_message(self->batch));
    self->tallies[PAYMENTS]++;
}

static void run_new_order(caller *self)
{
    const order wanted = random_order(&self->random, tpcc_size, warehouse_of(self));

    pqb_batch_clear(self->batch);
    add_new_order(self->batch, &wanted);
    if (caller_run_batch(self) == PQB_OK)
        self->tallies[NEW_ORDERS]++;
    else if (!has_unknown_item(self->batch))
        fail("%s", pqb_error_message(self->batch));
}

/* Each customer has one payment from the start. */
static bool tpcc_adds_up(PGconn *admin, const int64_t tallies[TALLIES])
{
    run_attached(admin, check_database);

    const int64_t payments = db_integer(admin, "SELECT sum(payments - 1) FROM tpcc.customer");
    const int64_t new_orders = db_integer(admin, "SELECT count(*) FROM tpcc.orders");
    db_execute(admin, "DROP SCHEMA tpcc CASCADE");
    return payments == tallies[PAYMENTS] && new_orders == tallies[NEW_ORDERS];
}

const crowd_work tpcc_payments = {create_tpcc, NULL, run_payment, tpcc_adds_up};
const crowd_work tpcc_new_orders = {create_tpcc, NULL, run_new_order, tpcc_adds_up};

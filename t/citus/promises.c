/* What a merged chunk on Citus leaves to other connections, and to the rest of its transaction. */
#include "../merge/twin.h"
#include "../pool/fixture.h"

#include <stdatomic.h>

static const char schema[] =
    "SET LOCAL citus.multi_shard_modify_mode = sequential;"
    "CREATE TABLE kind (id int PRIMARY KEY, n int);"
    "CREATE TABLE item (id int PRIMARY KEY, n int, kind int DEFAULT 1,"
    "                   setting text DEFAULT 'lock_timeout');"
    "CREATE TABLE line (tenant int, id int, n int, PRIMARY KEY (tenant, id));"
    "SELECT create_reference_table('kind'), "
    "  create_distributed_table('item', 'id', shard_count => 16),"
    "  create_distributed_table('line', 'tenant', colocate_with => 'item');"
    "ALTER TABLE item ADD FOREIGN KEY (kind) REFERENCES kind;"
    "INSERT INTO kind VALUES (1, 0); INSERT INTO item SELECT g, 0 FROM generate_series(1, 80) g;"
    "INSERT INTO line SELECT g % 4, g, 0 FROM generate_series(1, 80) g";

#define ON_WORKERS "SELECT max(current_setting(setting)) FROM item"

/* Each has keys of its own for the values 1 to 40, and for 41 to 80. */
static const struct {
    const char *sql;
    const char *values;
} runs[] = {
    {"INSERT INTO item VALUES ($1, 0)", "100 + g"},
    {"INSERT INTO item VALUES ($1, 0) RETURNING id", "100 + g"},
    {"INSERT INTO item VALUES ($1, 0) ON CONFLICT DO NOTHING", "100 + g"},
    {"INSERT INTO item VALUES ($1, 0) ON CONFLICT (id) DO UPDATE SET n = 1", "g"},
    {"SELECT n FROM item WHERE id = $1", "g"},
    {"UPDATE item SET n = 1 WHERE id = $1", "g"},
    {"DELETE FROM item WHERE id = $1", "g"},
    {"SELECT n FROM line WHERE tenant = $1 AND id = $2", "g % 4, g"},
    {"UPDATE line SET n = 1 WHERE tenant = $1 AND id = $2", "g % 4, g"},
    {"DELETE FROM line WHERE tenant = $1 AND id = $2", "g % 4, g"},
    {"INSERT INTO kind VALUES ($1)", "100 + g"},
};

static void run_forty(test_session *s, size_t run, int first)
{
    test_context("%s", runs[run].sql);
    pqb_batch_clear(s->batch);
    add_rows(s, runs[run].sql,
             test_format("SELECT %s FROM generate_series(%d, %d) g", runs[run].values, first,
                         first + 39));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
}

/* The run is merged, in a transaction that stays open. */
static test_session begin_with(size_t run)
{
    test_session s = test_open(PQB_MERGE);

    test_query(s.pg, "BEGIN");
    run_forty(&s, run, 1);
    check_merged(s.batch, NULL);
    return s;
}

static void roll_back(test_session *s)
{
    test_query(s->pg, "ROLLBACK");
    test_close(s);
}

/* A wait would last until the watchdog's time is up. */
SCENARIO(writers_of_other_keys_do_not_wait)
{
    observe(schema);
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        test_session s = begin_with(run);
        test_session other = test_open(0);

        for (size_t i = 0; i < 2 * COUNT_OF(runs); i++) {
            pqb_batch_free(other.batch);
            other.batch = pqb_batch_new(i % 2 == 0 ? PQB_MERGE : 0);
            test_query(other.pg, "BEGIN");
            run_forty(&other, i / 2, 41);
            test_query(other.pg, "ROLLBACK");
        }
        test_query(other.pg, "BEGIN; UPDATE item SET n = 2 WHERE id BETWEEN 41 AND 80");
        roll_back(&other);
        roll_back(&s);
    }
}

SCENARIO(each_worker_gets_one_connection)
{
    observe(schema);
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        test_session s = begin_with(run);
        CHECK_SEEN(test_format("SELECT max(result::int) FROM run_command_on_workers($$SELECT "
                               "count(*) FROM pg_stat_activity WHERE application_name ~ '=%s$'$$)",
                               test_query(s.pg, "SELECT citus_backend_gpid()")),
                   "1");
        roll_back(&s);
    }
}

/* Citus refuses most of these after work that it has done in parallel. */
SCENARIO(later_statements_succeed)
{
    /* Citus's planner turns that one off for the rest of any transaction. */
    static const char settings[] =
        "SELECT name, setting FROM pg_settings WHERE setting <> reset_val"
        " AND name <> 'enable_self_join_elimination'";

    PGconn *const fresh = test_connect();
    const char *const usual = test_query(fresh, settings);

    PQfinish(fresh);
    observe(schema);
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        test_session s = begin_with(run);
        CHECK_STR(test_query(s.pg, settings), usual);
        test_query(s.pg, "UPDATE kind SET n = 1");
        CHECK_STR(test_query(s.pg, ON_WORKERS), "0");
        test_queries(s.pg, "ALTER TABLE kind ADD more int; "
                           "SELECT count(*) FROM item JOIN line USING (id) WHERE tenant = item.id; "
                           "SET LOCAL client_min_messages = warning; TRUNCATE kind, item, line");
        roll_back(&s);
    }
}

/* Citus joins the texts of all SET LOCALs so far for a worker that it comes to later. */
SCENARIO(a_later_worker_has_the_usual_lock_timeout)
{
    observe(schema);
    test_session s = test_open(PQB_MERGE);
    /* Behind PgBouncer, each text that is prepared then gets a comment at its end. */
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    add_rows(&s, "UPDATE line SET n = 1 WHERE tenant = $1 AND id = $2", "SELECT 1, g" FORTY);
    pqb_add(s.batch, ON_WORKERS);
    for (int turn = 0; turn < 3; turn++) {
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(pqb_merged(s.batch, 0, NULL));
        CHECK_STR(first_value(s.batch, pqb_last_index(s.batch)), "0");
    }
    test_close(&s);
}

/* One at a time, the first statement would wait before the others had locked their rows. */
SCENARIO(a_chunk_holds_no_row_while_it_waits)
{
    observe(schema);
    test_session s = test_open(PQB_MERGE);
    PGconn *const holder = test_connect();

    test_query(holder, "BEGIN; UPDATE item SET n = 5 WHERE id = 1");
    add_rows(&s, "UPDATE item SET n = n + 1 WHERE id = $1", "SELECT g" FORTY);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (pqb_counter(s.conn, PQB_COUNT_RESENDS) == 0)
        turn(s.conn, 10);
    for (int id = 2; id <= 40; id++)
        test_query(holder, test_format("UPDATE item SET n = 5 WHERE id = %d", id));
    test_query(holder, "COMMIT");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN("SELECT count(*) FROM item WHERE n = 6", "40");
    PQfinish(holder);
    test_close(&s);
}

/* ---- A rebalance ---- */

static atomic_bool is_moving = true;

/* Empties a worker, and fills it again. */
static void *rebalance(void *mode)
{
    PGconn *const pg = test_connect();
    const char *const worker = test_query(
        pg, "SELECT format('%L, %s', node_name, node_port) FROM citus_get_active_worker_nodes() "
            "LIMIT 1");

    test_query(pg, "SET client_min_messages = error");
    test_query(pg, test_format("SELECT citus_drain_node(%s, '%s')", worker, (char *)mode));
    test_query(pg,
               test_format("SELECT citus_set_node_property(%s, 'shouldhaveshards', true)", worker));
    test_query(pg, "CALL citus_cleanup_orphaned_resources()");
    test_query(pg, test_format("SELECT rebalance_table_shards('item', shard_transfer_mode => '%s', "
                               "rebalance_strategy => 'by_shard_count')",
                               (char *)mode));
    PQfinish(pg);
    is_moving = false;
    return NULL;
}

/* Citus may fail a statement whose shard has just moved. Its batch must then have kept nothing. */
static void check_rebalance(const char *mode)
{
    static const char *const statements[] = {
        "INSERT INTO item VALUES ($1, 1)", "UPDATE item SET n = n + 1 WHERE id = $1",
        "INSERT INTO item AS i VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = i.n + 1",
        "SELECT n FROM item WHERE id = $1 AND n = 3"};
    enum { RUN = 40 };
    int kept = 0;
    int merged = 0;
    pthread_t mover;

    test_watchdog(300);
    observe("CREATE TABLE item (id int PRIMARY KEY, n int);"
            "SELECT create_distributed_table('item', 'id', shard_count => 4)");
    test_session s = test_open(PQB_MERGE);
    CHECK_INT(pthread_create(&mover, NULL, rebalance, test_format("%s", mode)), 0);
    while (is_moving) {
        pqb_batch_clear(s.batch);
        for (size_t i = 0; i < COUNT_OF(statements) * RUN; i++)
            pqb_add(s.batch, statements[i / RUN], pqb_int(kept + (int)(i % RUN)));
        if (pqb_run(s.conn, s.batch) != PQB_OK) {
            CHECK(pqb_nothing_kept(s.batch));
            continue;
        }
        for (size_t i = 0; i < COUNT_OF(statements) * RUN; i++)
            CHECK_INT(pqb_affected(s.batch, i), 1);
        kept += RUN;
        merged += pqb_merged(s.batch, 0, NULL) ? RUN : 0;
        test_sleep_ms(10);
    }
    CHECK_INT(pthread_join(mover, NULL), 0);
    CHECK_SEEN("SELECT count(*), min(n), max(n) FROM item", test_format("%d|3|3", kept));
    CHECK_RANGE(merged, RUN, kept);
    printf("%d rows were kept, %d of them merged\n", kept, merged);
    test_close(&s);
}

SCENARIO(a_rebalance_that_blocks_writes_loses_nothing)
{
    check_rebalance("block_writes");
}

SCENARIO(a_rebalance_by_replication_loses_nothing)
{
    if (*observe("SELECT bool_and(result = 'logical') FROM run_command_on_workers('SHOW "
                 "wal_level')") != 't')
        test_skip("the workers' wal_level is not logical");
    check_rebalance("force_logical");
}

/* Batches that begin with settings for their transaction share one, and each keeps its own. */
#include "fixture.h"

enum { CALLERS = 24, TENANTS = 3 };

#define COMMITS "SELECT count(DISTINCT xmin::text) FROM log"
#define SETTING(name) "coalesce(current_setting('" name "', true), '')"
#define LOG "INSERT INTO log (id) VALUES ($1) RETURNING concat_ws('/', a, b, who)"

static void create_log(void)
{
    observe("CREATE TABLE log (id int, a text DEFAULT " SETTING(
        "app.a") ","
                 " b text DEFAULT " SETTING(
                     "app.b") ", who name DEFAULT current_user);"
                              "GRANT USAGE ON SCHEMA public TO PUBLIC; GRANT ALL ON log TO PUBLIC");
}

static void add_tenant(pqb_batch *batch, int spelling, const char *tenant)
{
    if (spelling == 0)
        pqb_add(batch, "SELECT set_config('app.a', $1, true)", pqb_text(tenant));
    else if (spelling == 1)
        pqb_add(batch, "select pg_catalog.set_config($1, $2::text, TRUE) AS t;", pqb_text("App.A"),
                pqb_text(tenant));
    else
        pqb_add(batch, test_format(spelling == 2 ? "SET LOCAL app.a = '%s'"
                                                 : "SELECT set_config('app.a', '%s', true)",
                                   tenant));
}

SCENARIO(tenants_share_a_commit_and_merge_among_themselves)
{
    pqb_batch *batches[CALLERS];
    create_log();
    pqb_pool *const pool = open_pool_with(1, "SET app.a = nobody");
    const char *const me = observe("SELECT current_user");

    for (int spelling = 0; spelling < 4; spelling++) {
        const int64_t merged = COUNTER(pool, MERGED);
        test_context("spelling %d", spelling);
        for (int n = 0; n < CALLERS; n++) {
            batches[n] = pqb_batch_new(PQB_MERGE);
            if (n % (TENANTS + 1) < TENANTS)
                add_tenant(batches[n], spelling, test_format("t%d", n % (TENANTS + 1)));
            pqb_add(batches[n], LOG, pqb_int(n));
        }
        run_together(pool, batches, CALLERS);
        for (int n = 0; n < CALLERS; n++) {
            const bool has_tenant = n % (TENANTS + 1) < TENANTS;
            const char *const tenant =
                has_tenant ? test_format("t%d", n % (TENANTS + 1)) : "nobody";
            CHECK_OUTCOMES(batches[n], has_tenant ? "CC" : "C");
            CHECK_STR(first_value(batches[n], has_tenant), test_format("%s//%s", tenant, me));
            if (has_tenant && spelling != 2)
                CHECK_STR(first_value(batches[n], 0), tenant);
        }
        CHECK_SEEN(COMMITS, test_format("%d", spelling + 1));
        CHECK_INT(COUNTER(pool, MERGED) - merged, CALLERS);
        CHECK_STR(pool_value(pool, "SHOW app.a"), "nobody");
        free_batches(batches, CALLERS);
    }
    CHECK_INT(COUNTER(pool, SHARED_COMMITS), 4);
    pqb_pool_free(pool);
}

/* Each of these goes twice, among all the others, and must log what it would by itself. */
SCENARIO(no_caller_runs_under_anothers_setting)
{
    static const char *const openings[][2] = {
        {NULL},
        {"SET LOCAL app.a = 1"},
        {"SET LOCAL app.b TO two"},
        {"SET LOCAL app.a = 3", "SET LOCAL app.b = 4"},
        {"SELECT set_config('app.b', '5', true), set_config('app.a', '6', true)"},
        {"SELECT set_config('app.a', NULL, true)"},
        {"SET LOCAL app.a TO DEFAULT"},
        {"SELECT set_config('app.a', " SETTING("app.a") " || '+', true)"},
        {"SELECT set_config('app.a', '7', true) WHERE false"},
        {"SELECT 1", "SET LOCAL app.a = 8"},
        {"SET LOCAL ROLE pg_monitor"},
        {"SET LOCAL ROLE 'pg_signal_backend'", "SET LOCAL app.a = 9"},
        {"SELECT set_config('role', 'pg_monitor', true), set_config('app.b', '10', true)"},
        {"SET LOCAL ROLE NONE"},
        {"SET LOCAL ROLE nobody_at_all"},
        {"SET LOCAL SESSION AUTHORIZATION pg_monitor"},
        {"SET LOCAL transaction_read_only = on"},
        {"SET LOCAL search_path = pg_catalog"}};
    pqb_batch *batches[2 * COUNT_OF(openings)];
    create_log();
    pqb_pool *const pool = open_pool(1);
    test_session alone = test_open(0);

    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        for (size_t n = 0; n < COUNT_OF(batches); n++) {
            const char *const *const opening = openings[n % COUNT_OF(openings)];
            batches[n] = pqb_batch_new(flags);
            for (size_t i = 0; i < 2 && opening[i] != NULL; i++)
                pqb_add(batches[n], opening[i]);
            pqb_add(batches[n], LOG, pqb_int((int64_t)n));
        }
        run_together(pool, batches, COUNT_OF(batches));
        for (size_t n = 0; n < COUNT_OF(batches); n++) {
            const size_t last = pqb_batch_size(batches[n]) - 1;
            const int status = pqb_status(batches[n]);
            const char *const said =
                test_format("%s", status == PQB_OK ? first_value(batches[n], last)
                                                   : pqb_error_message(batches[n]));
            test_context("flags %u, %s", flags, pqb_sql(batches[n], 0));
            CHECK_RUN(alone.conn, batches[n], status);
            CHECK_STR(said, status == PQB_OK ? first_value(batches[n], last)
                                             : pqb_error_message(batches[n]));
        }
        free_batches(batches, COUNT_OF(batches));
    }
    CHECK(COUNTER(pool, SHARED) >= 16);
    test_close(&alone);
    pqb_pool_free(pool);
}

static void run_as(pqb_pool *pool, const char *role, const char *sql, const char *expected)
{
    pqb_batch *batches[4];

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], "SELECT set_config('role', $1, true), set_config('app.a', $2, true)",
                pqb_text(role), pqb_text(n % 2 ? "odd" : "even"));
        pqb_add(batches[n], sql, pqb_int(1));
    }
    run_together(pool, batches, COUNT_OF(batches));
    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        CHECK_STATUS(batches[n], PQB_OK);
        CHECK_STR(first_value(batches[n], 1), expected != NULL ? expected : n % 2 ? "odd" : "even");
    }
    free_batches(batches, COUNT_OF(batches));
}

/* The pool's own role is spared the policies, so what is known under that says nothing. */
SCENARIO(a_role_is_judged_by_its_own_policies_and_schemas)
{
    static const char read[] = "SELECT min(owner) FROM doc WHERE id = $1";
    observe("CREATE TABLE doc AS SELECT 1 id, unnest('{odd,even}'::text[]) AS owner;"
            "ALTER TABLE doc ENABLE ROW LEVEL SECURITY; GRANT USAGE ON SCHEMA public TO PUBLIC;"
            "CREATE POLICY own ON doc USING (owner = current_setting('app.a'));"
            "CREATE ROLE resident; CREATE SCHEMA AUTHORIZATION resident;"
            "CREATE TABLE resident.doc AS SELECT 1 id, 'resident' AS owner;"
            "GRANT SELECT ON doc, resident.doc TO PUBLIC");
    pqb_pool *const pool = open_pool(1);

    for (int round = 0; round < 3; round++) {
        run_as(pool, "none", read, "even");
        run_as(pool, "pg_monitor", read, NULL);
        run_as(pool, "resident", read, "resident");
    }
    CHECK_INT(COUNTER(pool, SHARED_COMMITS), 6);
    CHECK_INT(COUNTER(pool, RESENDS), 0);

    observe("CREATE FUNCTION mark() RETURNS bool LANGUAGE sql"
            " AS $$ SELECT set_config('app.b', 'left', false) <> '' $$;"
            "CREATE POLICY marks ON doc AS RESTRICTIVE USING (mark())");
    run_as(pool, "pg_monitor", read, NULL);
    CHECK_INT(COUNTER(pool, SHARED_COMMITS), 6);
    CHECK_STR(pool_value(pool, "SELECT " SETTING("app.b")), "");
    pqb_pool_free(pool);
    observe("SET client_min_messages = error; DROP SCHEMA resident CASCADE; DROP ROLE resident");
}

SCENARIO(a_users_own_set_config_is_not_taken_for_the_servers)
{
    pqb_batch *batches[2];
    create_log();
    observe("CREATE FUNCTION public.set_config(text, int8, bool) RETURNS text LANGUAGE sql"
            " AS $$ SELECT pg_catalog.set_config('app.b', $2::text, false) $$");
    pqb_pool *const pool = open_pool(1);

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        pqb_add(batches[n], "SELECT set_config('app.a', $1, true)",
                pqb_typed(INT8_OID, pqb_text("7")));
        pqb_add(batches[n], LOG, pqb_int(1));
    }
    run_together(pool, batches, COUNT_OF(batches));
    CHECK_SEEN("SELECT b FROM log", "7,7");
    CHECK_STR(pool_value(pool, "SELECT " SETTING("app.b")), "");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

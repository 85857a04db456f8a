/* The catalog layer by itself: what it asks a real server, what it keeps, and what it concludes. */
#include "harness.h"

#include "catalog/footprint.h"
#include "catalog/inquiry.h"
#include "core/layer.h"

#include <string.h>

typedef enum { NOTHING, RENAMED, GARBLED, NULLED, MISSING, DAMAGE_COUNT } damage;

static PGresult *damaged(const PGresult *answer, int field, damage how)
{
    PGresult *const copy = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    PGresAttDesc *const columns = test_alloc((size_t)PQnfields(answer) * sizeof *columns);
    const int count = how == MISSING ? field : PQnfields(answer);

    for (int i = 0; i < count; i++)
        columns[i].name =
            test_format("%s%s", PQfname(answer, i), i == field && how == RENAMED ? "2" : "");
    CHECK(PQsetResultAttrs(copy, count, columns));
    for (int row = 0; row < PQntuples(answer); row++) {
        for (int i = 0; i < count; i++) {
            char *const value = test_format("%s%s", PQgetvalue(answer, row, i),
                                            i == field && how == GARBLED ? "?!" : "");
            CHECK(PQsetvalue(copy, row, i, value,
                             i == field && how == NULLED ? -1 : (int)strlen(value)));
        }
    }
    return copy;
}

enum { MOST_QUESTIONS = 40, DESCRIPTION_AND_SESSION = 2 };

static struct {
    PGresult *answers[MOST_QUESTIONS];
    unsigned count;
    unsigned series;
} asked;

static PGconn *pg; /* on which it asks; the observer, unless a scenario sets another */

static void forget_answers(void)
{
    while (asked.count > 0)
        PQclear(asked.answers[--asked.count]);
    asked.series = 0;
}

static void start(pqbi_inquiry *inquiry, const char *sql)
{
    const pqbi_form form = {.sql = sql, .sql_length = strlen(sql)};

    test_context("%s", sql);
    pg = pg != NULL ? pg : test_observer();
    (void)pqbi_inquiry_init(inquiry, &form, (pqbi_dialect){.standard_strings = true});
    CHECK(inquiry->is_readable);
}

static pqbi_progress ask(pqbi_inquiry *inquiry, pqbi_store *store)
{
    pqbi_progress progress = PQBI_INQUIRY_GOES_ON;

    for (forget_answers(); progress == PQBI_INQUIRY_GOES_ON; asked.series++) {
        pqbi_request request;
        bool describe = false;
        progress = PQBI_INQUIRY_WAITS;
        for (unsigned n = pqbi_inquiry_start(inquiry, store); progress == PQBI_INQUIRY_WAITS; n++) {
            CHECK(pqbi_inquiry_question(inquiry, n, &request, &describe));
            CHECK(asked.count < MOST_QUESTIONS);
            if (describe)
                PQclear(PQprepare(pg, "", request.sql, request.count, request.types));

            PGresult *const answer =
                describe ? PQdescribePrepared(pg, "")
                         : PQexecParams(pg, request.sql, request.count, request.types,
                                        request.values, request.lengths, request.formats, 0);
            CHECK_STR(PQresultErrorMessage(answer), "");
            progress = pqbi_inquiry_answer(inquiry, n, asked.answers[asked.count++] = answer);
        }
    }
    return progress;
}

static bool guard_passes(const pqbi_inquiry *inquiry)
{
    pqbi_buffer guard = {0};
    pqbi_buffer quick = {0};

    pqbi_write_guard(&guard, &quick, &inquiry->facts);
    PGresult *const result = PQexec(pg, guard.bytes);
    const bool passed = PQresultStatus(result) == PGRES_TUPLES_OK;
    CHECK(passed || strstr(PQresultErrorMessage(result), PQBI_TABLE_CHANGED) != NULL);
    PQclear(result);
    pqbi_buffer_free(&guard);
    pqbi_buffer_free(&quick);
    return passed;
}

/* Returns the number of questions that it took to learn facts which the guard proves. */
static unsigned learn(pqbi_store *store, const char *sql)
{
    pqbi_inquiry inquiry;

    start(&inquiry, sql);
    CHECK_INT(ask(&inquiry, store), PQBI_INQUIRY_DONE);
    CHECK(guard_passes(&inquiry));
    pqbi_inquiry_free(&inquiry);

    const unsigned count = asked.count;
    forget_answers();
    return count;
}

static pqbi_progress replay(const char *sql, unsigned hit, const PGresult *wrong)
{
    pqbi_inquiry inquiry;
    pqbi_progress progress = PQBI_INQUIRY_GOES_ON;

    start(&inquiry, sql);
    for (unsigned i = 0, n = 0; i < asked.count && progress != PQBI_INQUIRY_FAILED; i++, n++) {
        if (progress == PQBI_INQUIRY_GOES_ON)
            n = pqbi_inquiry_start(&inquiry, NULL);
        progress = pqbi_inquiry_answer(&inquiry, n, i == hit ? wrong : asked.answers[i]);
    }
    pqbi_inquiry_free(&inquiry);
    return progress;
}

SCENARIO(answers_of_another_shape)
{
    static const char sql[] = "INSERT INTO t VALUES ((1 = 1)::int)";
    pqbi_inquiry inquiry;

    observe("CREATE TABLE t (n int UNIQUE REFERENCES t (n) CHECK (abs(n) > 0));"
            "CREATE OPERATOR = (FUNCTION = int4eq, LEFTARG = int, RIGHTARG = int)");
    start(&inquiry, sql);
    CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_DONE);
    pqbi_inquiry_free(&inquiry);
    for (unsigned hit = 1; hit < asked.count; hit++) {
        for (int i = 0; i < PQnfields(asked.answers[hit]) * DAMAGE_COUNT; i++) {
            const int field = i / DAMAGE_COUNT;
            const damage how = (damage)(i % DAMAGE_COUNT);
            const char *const name = PQfname(asked.answers[hit], field);
            /* Any text could be a name, or SQL. */
            if (how == GARBLED &&
                (strstr(name, "name") || strstr(name, "literal") || strstr(name, "versions") ||
                 strstr("modifier check_conditions context", name)))
                continue;

            PGresult *const wrong = damaged(asked.answers[hit], field, how);
            const pqbi_progress progress = replay(sql, hit, wrong);
            test_context("question %u, column %s, damage %d", hit, name, (int)how);
            CHECK_INT(progress, how == NOTHING ? PQBI_INQUIRY_DONE : PQBI_INQUIRY_FAILED);
            PQclear(wrong);
        }
    }
    forget_answers();
}

static bool have_same_oids(pqbi_oids some, pqbi_oids others)
{
    bool same = true;

    for (size_t i = 0; i < some.count; i++)
        same &= pqbi_oids_have(others, some.oids[i]);
    for (size_t i = 0; i < others.count; i++)
        same &= pqbi_oids_have(some, others.oids[i]);
    return same;
}

static void check_same_column(const pqbi_column *one, const pqbi_column *other)
{
    test_context("column %s", other->name);
    CHECK_STR(one->name, other->name);
    CHECK(one->number == other->number && one->type == other->type);
    CHECK_INT(one->default_calls.effect, other->default_calls.effect);
    CHECK_INT(one->default_sequence, other->default_sequence);
    CHECK(one->is_deterministic == other->is_deterministic && one->is_unique == other->is_unique);
    CHECK(one->is_constrained == other->is_constrained && one->is_tested == other->is_tested);
    CHECK_STR(one->modifier, other->modifier);
    CHECK(one->is_not_null == other->is_not_null);
    CHECK(one->keeps_value == other->keeps_value && one->starts_index == other->starts_index);
    CHECK(one->may_select == other->may_select);
    CHECK((one->unique_indexes != 0) == (other->unique_indexes != 0));
}

/* A statement that names a constraint always gets the full questions. */
SCENARIO(simple_questions_agree_with_full_ones)
{
    pqbi_inquiry simple;
    pqbi_inquiry full;

    observe("CREATE TABLE parent (id int PRIMARY KEY);"
            "CREATE TABLE t (gone int, id serial PRIMARY KEY, n bigint DEFAULT 0,"
            " m int GENERATED ALWAYS AS IDENTITY, u uuid DEFAULT gen_random_uuid(),"
            " s varchar(9) DEFAULT 'x', at timestamp DEFAULT now(), day date DEFAULT CURRENT_DATE,"
            " seen timestamptz DEFAULT CURRENT_TIMESTAMP, p int REFERENCES parent DEFERRABLE,"
            " price numeric(9, 2) DEFAULT 1, tags text[], doc jsonb, UNIQUE (n, s) DEFERRABLE);"
            "ALTER TABLE t ADD CHECK (price >= 0 AND m IN (1, 2)), ADD CHECK (length(s) > 0);"
            "ALTER TABLE t DROP gone; CREATE INDEX ON t USING hash (u);"
            "CREATE INDEX ON t USING gin (doc);"
            "CREATE TABLE child (t int REFERENCES t ON DELETE CASCADE)");
    start(&simple, "INSERT INTO t DEFAULT VALUES");
    CHECK_INT(ask(&simple, NULL), PQBI_INQUIRY_DONE);
    CHECK_INT(asked.series, 1);
    start(&full, "INSERT INTO t DEFAULT VALUES ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING");
    CHECK_INT(ask(&full, NULL), PQBI_INQUIRY_DONE);
    CHECK(!pqbi_target(&simple.facts)->is_complex && pqbi_target(&full.facts)->is_complex);

    const pqbi_table *const one = pqbi_target(&simple.facts);
    const pqbi_table *const other = pqbi_target(&full.facts);
    CHECK_STR(one->column_versions, other->column_versions);
    CHECK_STR(one->trigger_versions, other->trigger_versions);
    CHECK_STR(one->check_versions, other->check_versions);
    CHECK_STR(one->check_conditions, other->check_conditions);
    CHECK(*one->check_versions != '\0' && other->checks.effect == PQBI_EFFECT_NONE);
    CHECK_STR(one->index_versions, other->index_versions);
    CHECK(have_same_oids(one->parents, other->parents));
    CHECK(have_same_oids(one->referring_columns, other->referring_columns));
    CHECK(have_same_oids(one->referred_columns, other->referred_columns));
    CHECK(one->referred_columns.count > 0 && one->cascades_deletes);
    CHECK(one->defers_references && one->defers_uniqueness);
    CHECK(one->column_count == other->column_count);
    for (size_t i = 0; i < one->column_count; i++)
        check_same_column(&one->columns[i], &other->columns[i]);
    for (size_t i = 0; i < full.facts.type_count; i++) {
        const pqbi_type *const type = &full.facts.types[i];
        const pqbi_type *const common = pqbi_find_common_type(type->oid);
        CHECK(common == NULL ||
              (common->kind == type->kind && common->array_type == type->array_type));
    }
    pqbi_inquiry_free(&simple);
    pqbi_inquiry_free(&full);
    forget_answers();
}

SCENARIO(a_partition_numbers_its_columns_by_itself)
{
    static const char *const orders[] = {"k int, a int, b int", "k int, b int, a int"};

    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        pqbi_inquiry inquiry;
        observe(test_format("CREATE TABLE t (k int, a int, b int) PARTITION BY LIST (k);"
                            "CREATE TABLE part (%s, UNIQUE (a));"
                            "ALTER TABLE t ATTACH PARTITION part DEFAULT;"
                            "CREATE TABLE child (a int REFERENCES part (a))",
                            orders[i]));
        start(&inquiry, "UPDATE t SET a = 1");
        CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_DONE);
        CHECK(guard_passes(&inquiry));

        const pqbi_column *const columns = pqbi_target(&inquiry.facts)->columns;
        CHECK(pqbi_target(&inquiry.facts)->has_odd_uniqueness);
        CHECK(columns[0].is_partition_key && columns[0].is_referred_to);
        CHECK(columns[1].is_unique && columns[1].is_referred_to);
        CHECK(i > 0 || !columns[2].is_tested);
        pqbi_inquiry_free(&inquiry);
        observe("DROP TABLE child, t");
    }
    forget_answers();
}

SCENARIO(a_name_with_the_separator_is_not_asked_about)
{
    pqbi_inquiry inquiry;

    observe("CREATE FUNCTION \"a\001b\"() RETURNS int VOLATILE RETURN 1");
    start(&inquiry, "SELECT \"a\001b\"()");
    CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_FAILED);
    CHECK_INT(inquiry.why, PQBI_WHY_UNSURE_NAME);
    pqbi_inquiry_free(&inquiry);
    forget_answers();
}

SCENARIO(a_known_table_is_not_asked_about)
{
    pqbi_store *const store = pqbi_store_new();

    observe("CREATE TABLE t (id int PRIMARY KEY, n int);"
            "CREATE TABLE checked (id int PRIMARY KEY, n int CHECK (abs(n) > 0))");
    for (int i = 0; i < 2; i++) {
        const char *const table = i == 0 ? "t" : "checked";
        CHECK(learn(store, test_format("INSERT INTO %s VALUES (1, 1)", table)) >
              DESCRIPTION_AND_SESSION);
        CHECK_INT(learn(store, test_format("UPDATE %s SET n = n + 1 WHERE id = 1", table)),
                  DESCRIPTION_AND_SESSION);
        CHECK_INT(learn(store, test_format("SELECT * FROM %s", table)), DESCRIPTION_AND_SESSION);
    }
    pqbi_store_free(store);
}

SCENARIO(what_is_kept_gives_way_to_another_table_of_that_name)
{
    static const char *const changes[] = {
        "CREATE TEMP TABLE t (s text)",
        "DROP TABLE pg_temp.t",
        "DROP TABLE t; CREATE TABLE t (m int)",
        "SET client_encoding = 'LATIN1'",
        "SET session_replication_role = replica",
        "GRANT SELECT ON t TO PUBLIC; SET search_path = pg_catalog, public, information_schema"};
    pqbi_store *const store = pqbi_store_new();

    observe("CREATE TABLE public.t (n int)");
    (void)learn(store, "SELECT * FROM t");
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        observe(changes[i]);
        CHECK(learn(store, "SELECT * FROM t") > DESCRIPTION_AND_SESSION);
        CHECK_INT(learn(store, "SELECT * FROM t"), DESCRIPTION_AND_SESSION);
    }
    pqbi_store_free(store);
}

SCENARIO(a_failed_guard_empties_the_store)
{
    pqbi_store *const store = pqbi_store_new();
    pqbi_inquiry inquiry;

    observe("CREATE TABLE t (n int)");
    (void)learn(store, "SELECT * FROM t");
    observe("ALTER TABLE t ADD CHECK (n > 0)");
    start(&inquiry, "INSERT INTO t VALUES (1)");
    CHECK_INT(ask(&inquiry, store), PQBI_INQUIRY_DONE);
    CHECK(!guard_passes(&inquiry));
    pqbi_inquiry_refute(&inquiry);
    pqbi_inquiry_free(&inquiry);
    CHECK(learn(store, "INSERT INTO t VALUES (2)") > DESCRIPTION_AND_SESSION);
    pqbi_store_free(store);
}

SCENARIO(statements_that_cannot_merge_have_a_footprint)
{
    static const struct {
        const char *sql;
        bool may_share;
    } cases[] = {
        {"SELECT 1", true},
        {"UPDATE t SET n = n + 1", true},
        {"INSERT INTO t VALUES (1, 1), (2, 2)", true},
        {"INSERT INTO locking (n, m) VALUES (1, true), (2, true)", true},
        {"INSERT INTO locking (n, m) VALUES (1, true), (2, DEFAULT)", false},
        {"INSERT INTO locking (n) VALUES (1), (2)", false},
        {"SELECT set_config('a.b', 'c', false)", false},
        {"SELECT n FROM t WHERE now() > '2000-01-01'", false},
    };

    observe("CREATE TABLE t (id int PRIMARY KEY, n int);"
            "CREATE TABLE locking (n int, m bool DEFAULT pg_try_advisory_lock(1))");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pqbi_inquiry inquiry;
        start(&inquiry, cases[i].sql);
        CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_DONE);
        CHECK(pqbi_footprint_of(&inquiry.facts)->may_share_transaction == cases[i].may_share);
        CHECK(guard_passes(&inquiry));
        pqbi_inquiry_free(&inquiry);
    }
    forget_answers();
}

SCENARIO(names_that_the_footprint_cannot_follow)
{
    pqbi_inquiry inquiry;

    observe("CREATE TABLE t (n int); CREATE TABLE log (n int);"
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
            " AS 'BEGIN INSERT INTO log VALUES (NEW.n); RETURN NEW; END';"
            "COMMENT ON FUNCTION f IS 'pqbatch: harmless';"
            "CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()");
    start(&inquiry, "INSERT INTO t VALUES (1)");
    CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_DONE);
    CHECK(pqbi_footprint_of(&inquiry.facts)->is_harmless);
    pqbi_inquiry_free(&inquiry);

    /* The guard would have this name in a string. */
    start(&inquiry, "WITH \"a'b\" AS (SELECT 1) SELECT FROM \"a'b\"");
    CHECK_INT(ask(&inquiry, NULL), PQBI_INQUIRY_DONE);
    CHECK(!pqbi_footprint_of(&inquiry.facts)->is_harmless);
    pqbi_inquiry_free(&inquiry);
    forget_answers();
}

SCENARIO(a_second_connection_starts_warm)
{
    pqbi_store *const store = pqbi_store_new();
    test_session other = test_open(0);

    observe("SET client_min_messages = warning; DROP ROLE IF EXISTS catalog_reader;"
            "CREATE ROLE catalog_reader; GRANT USAGE ON SCHEMA public TO catalog_reader;"
            "CREATE TABLE t (n int); ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    CHECK(learn(store, "INSERT INTO t VALUES (1)") > DESCRIPTION_AND_SESSION);
    pg = other.pg;
    CHECK_INT(learn(store, "DELETE FROM t"), DESCRIPTION_AND_SESSION);
    /* Row security binds this role, so the owner's facts would fail the guard. */
    test_query(pg, "SET ROLE catalog_reader");
    CHECK(learn(store, "DELETE FROM t") > DESCRIPTION_AND_SESSION);
    test_close(&other);
    pqbi_store_free(store);
}

/* Otherwise the store would hold the new trigger's version, and a list of triggers that lacks it.
 */
SCENARIO(an_old_snapshot_adds_nothing_to_newer_answers)
{
    pqbi_store *const store = pqbi_store_new();
    test_session other = test_open(0);
    pqbi_inquiry inquiry;

    observe("CREATE TABLE t (n int); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RETURN NEW; END';"
            "CREATE TRIGGER one BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()");
    test_query(other.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    observe("CREATE TRIGGER two AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()");
    (void)learn(store, "SELECT * FROM t");

    pg = other.pg;
    start(&inquiry, "INSERT INTO t VALUES (1)");
    CHECK_INT(ask(&inquiry, store), PQBI_INQUIRY_DONE);
    CHECK(inquiry.facts.trigger_count == 1);
    test_query(pg, "COMMIT");
    CHECK(!guard_passes(&inquiry));
    pqbi_inquiry_free(&inquiry);
    forget_answers();
    test_close(&other);
    pqbi_store_free(store);
}

SCENARIO(a_kept_refusal_is_given_again)
{
    pqbi_store *const store = pqbi_store_new();

    observe("CREATE TABLE t (n int)");
    for (int i = 0; i < 40; i++)
        observe(
            test_format("CREATE FUNCTION f%d() RETURNS trigger LANGUAGE plpgsql"
                        " AS 'BEGIN INSERT INTO log%d VALUES (1); RETURN NEW; END';"
                        "CREATE TRIGGER g%d AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f%d()",
                        i, i, i, i));
    for (int turn = 0; turn < 2; turn++) {
        pqbi_inquiry inquiry;
        start(&inquiry, "INSERT INTO t VALUES (1)");
        CHECK_INT(ask(&inquiry, store), PQBI_INQUIRY_FAILED);
        CHECK_INT(inquiry.why, PQBI_WHY_MANY_TABLES);
        CHECK((asked.count == DESCRIPTION_AND_SESSION) == (turn == 1));
        pqbi_inquiry_free(&inquiry);
    }
    forget_answers();
    pqbi_store_free(store);
}

static void insert_forty(test_session *s, const char *sql)
{
    pqb_batch_clear(s->batch);
    for (int i = 0; i < 40; i++)
        pqb_add(s->batch, sql, pqb_int(i));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
}

/* The second session believes the first, until its guard finds the trigger. */
SCENARIO(sessions_that_share_a_store)
{
    pqbi_store *const store = pqbi_store_new();
    test_session sessions[] = {test_open(PQB_MERGE), test_open(PQB_MERGE)};

    observe("CREATE TABLE t (n int); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN INSERT INTO seen SELECT count(*) FROM t; RETURN NULL; END';"
            "CREATE TABLE seen (n int)");
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        pqbi_adopt(sessions[i].conn, store, false);
        CHECK_OK(pqb_set_option(sessions[i].conn, PQB_OPT_MERGE_LEAST, 2));
    }
    insert_forty(&sessions[0], "INSERT INTO t VALUES ($1)");
    CHECK_INT(pqb_counter(sessions[0].conn, PQB_COUNT_MERGED), 40);

    observe("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()");
    insert_forty(&sessions[1], "INSERT INTO t (n) VALUES ($1)");
    CHECK_INT(pqb_counter(sessions[1].conn, PQB_COUNT_RESENDS), 1);
    CHECK_SEEN("SELECT count(DISTINCT n) FROM seen", "40");

    insert_forty(&sessions[0], "INSERT INTO t (n) VALUES ($1 + 1)");
    CHECK_INT(pqb_counter(sessions[0].conn, PQB_COUNT_RESENDS), 0);
    CHECK_SEEN("SELECT count(DISTINCT n) FROM seen", "80");
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        test_close(&sessions[i]);
    pqbi_store_free(store);
}

/* By default a run merges only where that repays its questions, its planning and its chunks. */
#include "support.h"
#include "thrift.h"

static const char table[] = "CREATE TABLE t (id int PRIMARY KEY, n int);"
                            "INSERT INTO t SELECT g, 0 FROM generate_series(1, 1000) g; ANALYZE t;"
                            "CREATE TABLE log (n int)";
static const char insert[] = "INSERT INTO log VALUES ($1)";
static const char lookup[] = "SELECT n FROM t WHERE id = $1";
static const char update[] = "UPDATE t SET n = n + 1 WHERE id = $1";
static const char *const plain_cases[] = {insert, lookup, update};

/* The statements that the server times before any but an INSERT merges. */
enum { SAMPLE = 25 };

SCENARIO(a_new_connection_asks_once_it_has_sent_enough)
{
    static const struct {
        unsigned flags;
        int length;
        int unmerged_batches;
    } cases[] = {{0, 1000, 2}, {0, 3000, 0}, {PQB_INDEPENDENT, 600, 0}};

    observe(table);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        thrift t = {.session = test_open(PQB_MERGE | cases[i].flags)};
        CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_LEAST, 0));
        for (int batch = 0; batch <= cases[i].unmerged_batches; batch++) {
            test_context("case %zu, batch %d", i, batch);
            thrift_send(&t, insert, "g", cases[i].length);
            CHECK_INT(t.questions, batch == cases[i].unmerged_batches);
            CHECK_INT(t.merged, t.questions * cases[i].length);
        }
        thrift_close(&t);
    }
}

SCENARIO(large_runs_merge_from_their_first_batch)
{
    observe(table);
    thrift t = thrift_open(0);
    for (size_t i = 0; i < COUNT_OF(plain_cases); i++) {
        thrift_send(&t, plain_cases[i], "g", 600);
        CHECK_INT(t.merged, plain_cases[i] == insert ? 600 : 600 - SAMPLE);
        CHECK_INT(t.questions, 1);
        thrift_send(&t, plain_cases[i], "g", 20);
        CHECK_INT(t.merged, 20);
        CHECK_INT(t.waits, 1);
        thrift_send(&t, plain_cases[i], "g", 19);
        CHECK_CONTAINS(thrift_reason(&t), "too short");
    }
    thrift_close(&t);
}

SCENARIO(large_runs_wait_once_for_their_answers_and_samples)
{
    observe(table);
    thrift t = thrift_open(0);
    for (size_t i = 0; i < 2 * COUNT_OF(plain_cases); i++)
        thrift_add(&t, plain_cases[i % COUNT_OF(plain_cases)], "g", 600);
    thrift_run(&t);
    CHECK_INT(t.merged, 6 * 600 - 2 * SAMPLE);
    CHECK_INT(t.questions, 3);
    CHECK_INT(t.waits, 3 + 1);
    thrift_close(&t);
}

SCENARIO(a_run_behind_a_definition_is_asked_about_in_its_turn)
{
    observe(table);
    thrift t = thrift_open(0);
    thrift_add(&t, insert, "g", 600);
    pqb_add(t.session.batch, "CREATE TABLE later (n int)");
    thrift_send(&t, "INSERT INTO later VALUES ($1)", "g", 600);
    CHECK_INT(t.merged, 2 * 600);
    CHECK_INT(t.resends, 0);
    thrift_close(&t);
}

/* The other connection keeps to the batch's own order: first the lock, and then the table. */
SCENARIO(a_run_behind_a_lock_leaves_its_table_alone_until_then)
{
    static const struct {
        const char *sql;
        int count;
    } locks[] = {{"SELECT pg_advisory_xact_lock(1)", 1},
                 {"SELECT pg_advisory_xact_lock(1)", 40},
                 {"LOCK mutex", 1},
                 {"UPDATE mutex SET n = 1", 1}};

    observe(table);
    observe("CREATE TABLE later (n int); CREATE TABLE mutex AS SELECT 0 AS n");
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        test_context("%d of %s", locks[i].count, locks[i].sql);
        thrift t = thrift_open(0);
        thrift_add(&t, insert, "g", 600);
        for (int n = 0; n < locks[i].count; n++)
            pqb_add(t.session.batch, locks[i].sql);
        thrift_add(&t, "INSERT INTO later VALUES ($1)", "g", 600);
        observe(test_format("BEGIN; %s", locks[i].sql));
        CHECK_OK(pqb_seal(t.session.conn, t.session.batch));
        run_until_blocked(&t.session);
        observe("LOCK later NOWAIT; COMMIT");
        CHECK_OK(pqb_wait(t.session.conn, t.session.batch));
        CHECK_INT(pqb_counter(t.session.conn, PQB_COUNT_MERGED), 2 * 600);
        thrift_close(&t);
    }
}

SCENARIO(a_later_run_that_cannot_be_asked_about_fails_by_itself)
{
    observe(table);
    thrift t = thrift_open(PQB_INDEPENDENT);
    thrift_add(&t, insert, "g", 600);
    thrift_add(&t, "INSERT INTO absent VALUES ($1)", "g", 600);
    CHECK_RUN(t.session.conn, t.session.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(t.session.batch), 600);
    CHECK(pqb_merged(t.session.batch, 599, NULL));
    CHECK_SEEN("SELECT count(*) FROM log", "600");
    thrift_close(&t);
}

SCENARIO(short_independent_runs_take_few_round_trips)
{
    observe(table);
    thrift t = thrift_open(PQB_INDEPENDENT);
    thrift_send(&t, insert, "g", 600);
    thrift_send(&t, lookup, "g", 600);
    for (int n = 0; n < 20; n++) {
        thrift_add(&t, insert, "g", 25);
        thrift_add(&t, lookup, "g", 25);
    }
    thrift_run(&t);
    CHECK_RANGE(t.waits, 9, 11);
    CHECK_INT(t.merged, t.waits * 25);
    const char *why = NULL;
    CHECK(!pqb_merged(t.session.batch, 900, &why));
    CHECK_CONTAINS(why, "round trip");
    CHECK_SEEN("SELECT count(*) FROM log", "1100");
    thrift_close(&t);
}

SCENARIO(deletes_need_longer_runs)
{
    static const char sql[] = "DELETE FROM t WHERE id = $1";

    observe(table);
    thrift t = thrift_open(0);
    thrift_send(&t, sql, "g", 600);
    thrift_send(&t, sql, "g", 29);
    CHECK_CONTAINS(thrift_reason(&t), "too short");
    thrift_send(&t, sql, "g", 30);
    CHECK_INT(t.merged, 30);
    thrift_close(&t);
}

SCENARIO(shorter_runs_are_asked_about_together_and_with_no_wait)
{
    observe(table);
    thrift t = thrift_open(0);
    for (int batch = 0; batch < 4; batch++) {
        test_context("batch %d", batch);
        for (size_t i = 0; i < COUNT_OF(plain_cases); i++)
            thrift_add(&t, plain_cases[i], "g", 100);
        thrift_run(&t);
        CHECK_INT(t.waits, 1);
        CHECK_INT(t.questions, batch == 1 ? 3 : 0);
        if (batch == 0)
            check_merged(t.session.batch, "not yet sent enough");
        else if (batch > 1)
            check_merged(t.session.batch, NULL);
    }
    CHECK_SEEN("SELECT sum(n) FROM t", "400");
    thrift_close(&t);
}

/* Sends so many statements that the next run of 100 has the questions go in front of it. */
static void earn_questions(thrift *t, const char *sql)
{
    thrift_send(t, sql, "g", 100);
}

static const char stamped[] =
    "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN NEW.n := abs(NEW.n); RETURN NEW; END';"
    "CREATE TRIGGER f BEFORE INSERT ON log FOR EACH ROW EXECUTE FUNCTION f()";

SCENARIO(short_runs_take_a_batch_for_each_further_series)
{
    int sent = 0;

    observe(table);
    observe(stamped);
    thrift t = thrift_open(0);
    for (; t.merged == 0 && sent < 20000; sent += 500)
        thrift_send(&t, insert, "g", 500);
    CHECK_RANGE(sent, 4 * 500, 6 * 500);
    thrift_close(&t);
}

SCENARIO(many_forms_in_short_runs_soon_merge)
{
    enum { FORMS = 24, BATCHES = 12, RUN = 100 };

    observe(table);
    thrift t = thrift_open(0);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int form = 0; form < FORMS; form++)
            thrift_add(&t,
                       test_format(form % 2 ? "UPDATE t SET n = %d WHERE id = $1"
                                            : "SELECT n + %d FROM t WHERE id = $1",
                                   form),
                       "g", RUN);
        thrift_run(&t);
        CHECK_INT(t.waits, 1);
    }
    CHECK(pqb_counter(t.session.conn, PQB_COUNT_MERGED) >= FORMS * BATCHES * RUN * 7 / 10);
    thrift_close(&t);
}

SCENARIO(answers_from_before_a_definition_do_not_count)
{
    observe(table);
    thrift t = thrift_open(0);
    earn_questions(&t, update);
    thrift_add(&t, update, "g", 100);
    pqb_add(t.session.batch,
            "CREATE OPERATOR = (FUNCTION = int4eq, LEFTARG = int, RIGHTARG = int)");
    thrift_run(&t);
    CHECK_INT(t.questions, 1);
    thrift_send(&t, update, "g", 1000);
    CHECK_CONTAINS(thrift_reason(&t), "an operator of your own");
    thrift_close(&t);
}

SCENARIO(a_failure_behind_the_questions_is_the_statements_own)
{
    observe(table);
    for (int independent = 0; independent < 2; independent++) {
        observe("TRUNCATE log");
        thrift t = thrift_open(independent ? PQB_INDEPENDENT : 0);
        earn_questions(&t, insert);
        thrift_add(&t, insert, "CASE g WHEN 50 THEN 'x' ELSE '1' END", 100);
        CHECK(pqb_run(t.session.conn, t.session.batch) != PQB_OK);
        CHECK_INT(pqb_error_index(t.session.batch), 49);
        CHECK_SEEN("SELECT count(*) FROM log", independent ? "199" : "100");
        thrift_close(&t);
    }
}

SCENARIO(a_refusal_is_asked_about_seldom)
{
    int64_t questions = 0;

    observe("CREATE TABLE log (n int); CREATE RULE r AS ON DELETE TO log DO NOTHING");
    thrift t = thrift_open(0);
    for (int batch = 0; batch < 36; batch++) {
        thrift_send(&t, insert, "g", 1000);
        CHECK_CONTAINS(thrift_reason(&t), "rule");
        questions += t.questions;
    }
    CHECK_RANGE(questions, 2, 3);
    observe("DROP TABLE log; CREATE TABLE log (n int)");
    for (int batch = 0; batch < 16 && t.merged == 0; batch++)
        thrift_send(&t, insert, "g", 1000);
    CHECK_INT(t.merged, 1000);
    thrift_close(&t);
}

SCENARIO(many_texts_cost_few_questions)
{
    int64_t questions = 0;

    observe(table);
    thrift t = thrift_open(0);
    for (int batch = 0; batch < 2; batch++) {
        for (int text = 0; text < 300; text++)
            thrift_add(&t, test_format("%s RETURNING %d", insert, text), "g", 20);
        thrift_run(&t);
        CHECK_INT(t.questions, 0);
        CHECK_INT(t.waits, 1);
    }
    observe("CREATE RULE r AS ON DELETE TO log DO NOTHING");
    for (int text = 300; text < 400; text++) {
        thrift_send(&t, test_format("%s RETURNING %d", insert, text), "g", 600);
        questions += t.questions;
    }
    CHECK_RANGE(questions, 8, 59);
    thrift_close(&t);
}

SCENARIO(short_runs_do_not_repay_planning_each_time)
{
    observe(table);
    thrift t = thrift_open(0);
    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_CACHE_SIZE, 0));
    thrift_send(&t, insert, "g", 600);
    for (int batch = 0; batch < 10; batch++) {
        thrift_send(&t, insert, "g", 50);
        check_merged(t.session.batch, batch < 2 ? NULL : "does not stay prepared");
    }
    thrift_send(&t, insert, "g", 300);
    CHECK_INT(t.merged, 300);
    thrift_close(&t);
}

SCENARIO(planning_a_sum_once_begins_no_pause)
{
    observe(table);
    thrift t = thrift_open(0);
    thrift_send(&t, update, "g", 150);
    thrift_send(&t, update, "g", 150);
    for (int batch = 0; batch < 4; batch++) {
        thrift_send(&t, update, batch % 2 ? "g % 5" : "g", 100);
        CHECK_INT(t.merged, 100);
    }
    thrift_close(&t);
}

static void create_parted(const char *name, int partitions)
{
    observe(test_format("CREATE TABLE %s (id int PRIMARY KEY) PARTITION BY LIST (id)", name));
    observe(observe(test_format("SELECT string_agg(format('CREATE TABLE %s_%%s PARTITION OF %s"
                                " FOR VALUES IN (%%1$s)', g), ';') FROM generate_series(1, %d) g",
                                name, name, partitions)));
}

SCENARIO(partitions_need_longer_runs)
{
    static const char sql[] = "SELECT * FROM p WHERE id = $1";

    create_parted("p", 50);
    thrift t = thrift_open(0);
    thrift_send(&t, sql, "g", 600);
    CHECK_INT(t.merged, 600 - SAMPLE);
    thrift_send(&t, sql, "g", 100);
    CHECK_CONTAINS(thrift_reason(&t), "so many partitions");
    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_CHUNK, 100));
    thrift_send(&t, sql, "g", 600);
    CHECK_CONTAINS(thrift_reason(&t), "no chunk can hold");
    thrift_close(&t);
}

SCENARIO(wide_rows_need_longer_runs)
{
    enum { WIDTH = 1500 };
    static const char *const nulls[WIDTH];
    static const char sql[] = "SELECT c1 FROM w WHERE id = $1";

    observe(observe("SELECT 'CREATE TABLE w (id int UNIQUE' || string_agg(', c' || g || ' int', '')"
                    " || ')' FROM generate_series(1, 1499) g"));
    const char *const wide = observe("SELECT 'INSERT INTO w VALUES (' || string_agg('$' || g, ', ')"
                                     " || ')' FROM generate_series(1, 1500) g");
    thrift t = thrift_open(0);
    for (int i = 0; i < 600; i++)
        pqb_add_params(t.session.batch, wide, WIDTH, NULL, nulls, NULL, NULL, 0);
    thrift_run(&t);
    CHECK_INT(t.questions, 0);
    CHECK_CONTAINS(thrift_reason(&t), "no chunk can hold");

    thrift_send(&t, sql, "g", 600);
    CHECK_INT(t.merged, 600 - SAMPLE);
    thrift_send(&t, sql, "g", 100);
    CHECK_CONTAINS(thrift_reason(&t), "partitions or columns");
    thrift_close(&t);
}

SCENARIO(hot_keys_merge_in_full_rounds_or_summed)
{
    static const char assign[] = "UPDATE t SET n = 0 WHERE id = $1";

    observe(table);
    thrift t = thrift_open(0);
    thrift_send(&t, assign, "g % 50", 600);
    CHECK_INT(t.merged, 600 - SAMPLE);
    thrift_send(&t, assign, "g % 5", 100);
    CHECK_CONTAINS(thrift_reason(&t), "repeats keys");
    thrift_send(&t, update, "g % 50", 600);
    thrift_send(&t, update, "g % 5", 100);
    CHECK_INT(t.merged, 100);

    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_LEAST, 2));
    thrift_send(&t, update, "1", 2);
    CHECK_INT(t.merged, 2);
    CHECK_SEEN("SELECT n FROM t WHERE id = 1", "34");
    thrift_close(&t);
}

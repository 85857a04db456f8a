/* Independent statements share a transaction only if nothing can tell. */
#include "twin.h"

#define T(columns) "CREATE TABLE t (k int, n int, " columns ");"
#define PLAIN T("at timestamptz, PRIMARY KEY (k)") "INSERT INTO t SELECT g, 0" FORTY ";"
#define CREATED T("at timestamptz DEFAULT now(), PRIMARY KEY (k)")
#define TRIGGER(when, body)                                                                        \
    "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " body "; RETURN NEW; END$$;" \
    "CREATE TRIGGER f " when " ON t FOR EACH ROW EXECUTE FUNCTION f();"
#define LOG(rest) "CREATE TABLE log (id serial PRIMARY KEY, k int, at timestamptz" rest ");"
#define UPSERT "INSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET n = $2"

static const char insert[] = "INSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT DO NOTHING";
static const char update[] = "UPDATE t SET n = $2 WHERE k = $1";
static const char tells[] = "transaction of its own";

typedef struct {
    const char *schema;
    const char *sql;
} example;

/* Forty statements for ten keys. */
static void run_examples(const example *examples, size_t count, const char *why)
{
    for (const example *at = examples; at != examples + count; at++) {
        test_context("%s on %s", at->sql, at->schema);
        observe(
            "SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        observe(at->schema);
        test_session s = test_open(PQB_MERGE | PQB_INDEPENDENT);
        add_rows(&s, at->sql, "SELECT g % 10, g" FORTY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, why);
        test_close(&s);
    }
}

SCENARIO(the_time_in_a_key)
{
#define KEYED(time) T("at timestamptz DEFAULT " time ", PRIMARY KEY (k, at)")
    static const example examples[] = {
        {KEYED("now()"), insert},
        {KEYED("transaction_timestamp()"), insert},
        {KEYED("CURRENT_TIMESTAMP"), insert},
        {KEYED("LOCALTIMESTAMP(6)"), insert},
        {KEYED("'now'::text::timestamptz"), insert},
        {"CREATE DOMAIN d AS timestamptz DEFAULT now();" T("at d, UNIQUE (k, at)"), insert},
        {KEYED("NULL"), "INSERT INTO t VALUES ($1, $2, now()) ON CONFLICT DO NOTHING"},
        {KEYED("NULL"),
         "INSERT INTO t VALUES ($1, $2, (SELECT CURRENT_TIMESTAMP)) ON CONFLICT DO NOTHING"},
        {KEYED("NULL") TRIGGER("BEFORE INSERT", "NEW.at := now()"), insert},
        {KEYED("NULL") TRIGGER("BEFORE INSERT", "NEW.at := 'now'::text"), insert},
        {T("at timestamp DEFAULT now(), g timestamp GENERATED ALWAYS AS (at) STORED, UNIQUE (k, "
           "g)"),
         insert},
        {T("made timestamptz DEFAULT now(), at timestamptz, UNIQUE (k, at)")
             TRIGGER("BEFORE INSERT", "NEW.at := NEW.made"),
         insert},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        run_examples(&examples[i], 1, tells);
        CHECK_SEEN("SELECT count(*) FROM t", "40");
    }
}

SCENARIO(the_time_in_a_key_of_another_table)
{
#define HISTORY(row) TRIGGER("AFTER UPDATE", "INSERT INTO log " row " ON CONFLICT DO NOTHING")
    static const example examples[] = {
        {PLAIN LOG(" DEFAULT now(), UNIQUE (k, at)") HISTORY("(k) VALUES (NEW.k)"), update},
        {PLAIN LOG(", UNIQUE (k, at)") HISTORY("VALUES (DEFAULT, NEW.k, now())"), update},
        {PLAIN LOG(", UNIQUE (k, at)") HISTORY("(at, k) SELECT NEW.at, NEW.k"),
         "UPDATE t SET n = $2, at = now() WHERE k = $1"},
        {PLAIN
         "CREATE TABLE log (k int, n int, at timestamptz, UNIQUE (k, at));" HISTORY("SELECT NEW.*"),
         "UPDATE t SET n = $2, at = now() WHERE k = $1"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        run_examples(&examples[i], 1, tells);
        CHECK_SEEN("SELECT count(*) FROM log", "36");
    }
}

SCENARIO(the_time_or_the_id_in_a_condition)
{
#define TOUCH "UPDATE t SET at = now() WHERE k = $1 AND $2 > 0"
    static const example examples[] = {
        {CREATED, UPSERT ", at = excluded.at WHERE t.at < excluded.at"},
        {PLAIN, "UPDATE t SET n = $2 WHERE k = $1 AND at < now()"},
        {PLAIN, "UPDATE t SET n = CASE WHEN at < now() THEN $2 ELSE 0 END WHERE k = $1"},
        {PLAIN, "SELECT n + $2 FROM t WHERE k = $1 AND at < LOCALTIMESTAMP"},
        {PLAIN, "UPDATE t SET n = $2 WHERE k = $1 RETURNING xmin"},
        {PLAIN "ALTER TABLE t ADD CHECK (at <= now())", update},
        {PLAIN "CREATE VIEW v AS SELECT * FROM t WHERE at < now()",
         "SELECT n + $2 FROM v WHERE k = $1"},
        {PLAIN "CREATE VIEW v AS SELECT k, xmin AS x FROM t",
         "SELECT x, $2::int AS n FROM v WHERE k = $1"},
        {PLAIN "CREATE FUNCTION g() RETURNS timestamptz STABLE RETURN now()",
         "SELECT n + $2 FROM t WHERE k = $1 AND at < g()"},
        {PLAIN "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (at < now());"
               "CREATE VIEW v AS TABLE t",
         "SELECT n + $2 FROM v WHERE k = $1"},
        {PLAIN TRIGGER("BEFORE UPDATE", "IF NEW.at > OLD.at THEN NEW.n := 1; END IF"), TOUCH},
        {PLAIN TRIGGER("BEFORE UPDATE", "IF NEW <> OLD THEN NEW.n := 1; END IF"), TOUCH},
        {PLAIN TRIGGER("BEFORE UPDATE", "NEW.n := OLD.xmin::text"), update},
        {PLAIN TRIGGER("BEFORE DELETE", "NULL") "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW "
                                                "WHEN (NEW.at > OLD.at) EXECUTE FUNCTION f()",
         TOUCH},
        {PLAIN "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW"
               " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
         TOUCH},
        {PLAIN TRIGGER(
             "AFTER UPDATE",
             "PERFORM txid_current()") "COMMENT ON TRIGGER f ON t IS 'pqbatch: may merge'",
         update},
    };
    run_examples(examples, COUNT_OF(examples), tells);
}

SCENARIO(functions_that_never_merge)
{
    static const example examples[] = {
        {KEYED("statement_timestamp()"), insert},
        {T("x int8 DEFAULT txid_current()"), insert},
        {T("x xid8 DEFAULT pg_current_xact_id()"), insert},
    };
    run_examples(examples, COUNT_OF(examples), "a default");
}

SCENARIO(the_time_in_a_plain_column)
{
    static const example examples[] = {
        {CREATED, insert},
        {CREATED, UPSERT ", at = excluded.at RETURNING *, at, xmax = 0"},
        {CREATED "ALTER TABLE t ADD g int GENERATED ALWAYS AS (k) STORED UNIQUE", insert},
        {PLAIN, "INSERT INTO t (at, k, n) VALUES (now() + interval '1 day', $2 + 100, $1)"},
        {PLAIN, TOUCH},
        {PLAIN TRIGGER("BEFORE UPDATE", "IF NEW.n <> OLD.n THEN NEW.at := now(); END IF"), update},
        {PLAIN LOG("") HISTORY("(k, at) VALUES (NEW.k, now())"), update},
        {PLAIN LOG(" DEFAULT now()") HISTORY("(k) VALUES (NEW.k)"), update},
        {KEYED("now()"), "INSERT INTO t VALUES ($1, 0, to_timestamp($2))"},
        {T("day date DEFAULT CURRENT_DATE, UNIQUE (k, day)"), insert},
    };
    run_examples(examples, COUNT_OF(examples), NULL);
}

SCENARIO(the_time_as_a_value)
{
    static const char sql[] = "INSERT INTO t VALUES (1, 1, $1, $2) ON CONFLICT DO NOTHING";

    observe(T("at timestamptz UNIQUE, word text"));
    test_session s = test_open(PQB_MERGE | PQB_INDEPENDENT);
    add_rows(&s, sql, "SELECT ' NOW', ''" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, tells);
    CHECK_SEEN("SELECT count(*) FROM t", "40");

    pqb_batch_clear(s.batch);
    add_rows(&s, sql, "SELECT to_timestamp(g), 'now'" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    test_close(&s);
}

SCENARIO(one_transaction_has_one_time_anyway)
{
    static const twin_verdict cases[] = {
        VERDICT(PLAIN, "UPDATE t SET n = $2 WHERE k = $1 AND now() IS NOT NULL", NULL)};

    twin_verdicts(cases, COUNT_OF(cases));
}

/* Merged rows can share a microsecond, whether or not the statements are independent. */
SCENARIO(the_clock_in_a_key)
{
#define KEEP "INSERT INTO log (k, at) VALUES (NEW.k, NEW.at) ON CONFLICT DO NOTHING"
#define CLOCKED T("at timestamptz DEFAULT clock_timestamp()")
    static const example tested[] = {
        {KEYED("clock_timestamp()"), insert},
        {KEYED("NULL"), "INSERT INTO t VALUES ($1, $2, clock_timestamp()) ON CONFLICT DO NOTHING"},
        {KEYED("NULL") TRIGGER("BEFORE INSERT", "NEW.at := clock_timestamp()"), insert},
        {CLOCKED LOG(", UNIQUE (k, at)") TRIGGER("AFTER INSERT", KEEP), insert},
    };
    static const example stored = {CLOCKED LOG("") TRIGGER("AFTER INSERT", KEEP), insert};

    run_examples(tested, COUNT_OF(tested), "one microsecond");
    run_examples(&stored, 1, NULL);
}

#include "generate.h"

#include "../harness/db.h"
#include "dice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(char text[TEXT_SIZE], const char *format, ...) PRINTF_LIKE(2);

static void append(char text[TEXT_SIZE], const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(text + used, TEXT_SIZE - used, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= TEXT_SIZE - used)
        fail("too long: %s", text);
}

/* ---- The table ---- */

/* In a key of two columns, ord is 0 for the first rows, and tells each of the others apart. */
#define ORD(id) "CASE WHEN " id " <= 1000 THEN 0 ELSE " id " END"
static const char simple_key[] = "id";
static const char skewed_key[] = "ord, id";

static void add_rows(char sql[TEXT_SIZE], dice *d, int first, int last)
{
    static const char *const spreads[] = {"g % 3", "g % 100", "g / 4",
                                          "CASE WHEN g % 50 = 0 THEN g / 50 ELSE 0 END"};
    const char *const a = PICK(d, spreads);
    const char *const b = PICK(d, spreads);

    append(
        sql,
        "INSERT INTO t SELECT g, %s, %s, CASE g %% 200 WHEN 0 THEN 'new' ELSE 'done' END,"
        " md5(g::text), g, 0, " ORD("g") " FROM generate_series(%d, %d) g ON CONFLICT DO NOTHING; ",
        a, b, first, last);
}

static void add_table(specimen *s, dice *d, int rows, const char *key)
{
    static const int partition_counts[] = {0, 0, 0, 0, 4, 60, 128};
    static const char *const indexes[] = {"(a)",
                                          "(b)",
                                          "(a, b)",
                                          "(a, at)",
                                          "(at)",
                                          "(status)",
                                          "(at) WHERE status = 'new'",
                                          "(a) WHERE status = 'new'",
                                          "(name text_pattern_ops)",
                                          "(a, name text_pattern_ops)",
                                          "USING hash (b)",
                                          "USING brin (at)"};
    const int partitions = PICK(d, partition_counts);
    const int first_rows = chance(d, 35) ? 20 : rows;

    append(s->schema,
           "CREATE TABLE t (id int, a int, b int, status text, name text, at int, n int DEFAULT 0,"
           " ord int DEFAULT 0, PRIMARY KEY (%s))",
           key);
    if (partitions > 0)
        append(s->schema, " PARTITION BY HASH (%s)", key);
    append(s->schema, "; ");
    if (partitions > 0)
        append(s->schema,
               "DO $$BEGIN FOR i IN 1..%d LOOP EXECUTE format('CREATE TABLE t%%s PARTITION OF t FOR"
               " VALUES WITH (MODULUS %d, REMAINDER %%s)', i, i - 1); END LOOP; END$$; ",
               partitions, partitions);
    add_rows(s->schema, d, 1, first_rows);
    for (int n = roll(d, 5); n > 0; n--)
        append(s->schema, "CREATE INDEX ON t %s; ", PICK(d, indexes));
    if (chance(d, 85))
        append(s->schema, "ANALYZE t; ");
    add_rows(chance(d, 30) ? s->schema : s->growth, d, first_rows + 1, rows);
    append(s->growth, chance(d, 40) ? "ANALYZE t" : "SELECT");
}

/* The table o has a row for each value of t.a, and the rest may hang on t. */
static void add_surroundings(specimen *s, dice *d, int rows, const char *key)
{
    static const char *const features[] = {
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := NEW.n + 1; RETURN"
        " NEW; END'; CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES"
        " (NEW.id); RETURN NULL; END'; CREATE TRIGGER f AFTER INSERT OR UPDATE OR DELETE ON t FOR"
        " EACH ROW EXECUTE FUNCTION f()",
        "CREATE UNIQUE INDEX ON t (ord, id, n)", "SELECT", "SELECT"};
    static const char *const references[] = {
        "CREATE TABLE c (id int REFERENCES t ON DELETE CASCADE); CREATE INDEX ON c (id);"
        " INSERT INTO c SELECT id FROM t",
        "ALTER TABLE t ADD up int REFERENCES t; CREATE INDEX ON t (up)"};
    const char *const feature =
        key == simple_key && chance(d, 30) ? PICK(d, references) : PICK(d, features);
    const bool is_small = chance(d, 30);

    append(s->schema,
           "CREATE TABLE o (k int%s, label text); CREATE TABLE log (k int);"
           " INSERT INTO o SELECT g, g %% 10 FROM generate_series(0, %d) g; %s"
           " CREATE VIEW v AS SELECT t.*, label FROM t JOIN o ON k = a; %s; ",
           is_small && chance(d, 50) ? "" : " PRIMARY KEY", is_small ? 9 : rows / 4,
           chance(d, 80) ? "ANALYZE o;" : "", feature);
}

/* ---- The statement ---- */

typedef struct {
    specimen *specimen;
    dice *dice;
    int keys; /* how many of the table's the values come from */
    const char *key;
    int parameters;
} writer;

/* Adds SQL that ends with a parameter. In the value's expression, k is a random key. */
static void add_parameter(writer *w, const char *sql, const char *value)
{
    append(w->specimen->sql, "%s$%d", sql, ++w->parameters);
    append(w->specimen->values,
           "%s(SELECT %s FROM (SELECT 1 + floor(random() * %d)::int + 0 * g) r (k))",
           w->parameters > 1 ? ", " : "", value, w->keys);
}

static void add_conditions(writer *w)
{
    static const struct {
        const char *sql;
        const char *value;
    } conditions[] = {{"id = ", "k"},
                      {"id = ", "k"},
                      {"id = ", "k"},
                      {"a = ", "1 + k % 99"},
                      {"a = ", "k / 4"},
                      {"b = ", "1 + k % 99"},
                      {"status = ", "'new'"},
                      {"at > ", "k"},
                      {"at < ", "k % 20"},
                      {"at = ", "k"},
                      {"name LIKE ", "left(md5(k::text), 4) || '%'"}};

    if (w->key == skewed_key && chance(w->dice, 70)) {
        add_parameter(w, " WHERE ord = ", "0");
        add_parameter(w, " AND id = ", "1 + k % 1000");
        return;
    }
    for (int n = 0, count = 1 + roll(w->dice, 2); n < count; n++) {
        const int chosen = roll(w->dice, COUNT_OF(conditions));
        append(w->specimen->sql, n == 0 ? " WHERE " : " AND ");
        add_parameter(w, conditions[chosen].sql, conditions[chosen].value);
    }
}

static void add_statement(writer *w)
{
    static const char *const conflicts[] = {"NOTHING", "UPDATE SET n = t.n + 1",
                                            "UPDATE SET at = excluded.at"};
    static const char *const endings[] = {" LIMIT 5", " ORDER BY at LIMIT 1",
                                          " ORDER BY id DESC LIMIT 3"};
    char *const sql = w->specimen->sql;
    const int kind = roll(w->dice, 10);

    if (kind < 2) {
        add_parameter(w, "INSERT INTO t (id, at) VALUES (", "k");
        add_parameter(w, ", ", "k");
        append(sql, ") ON CONFLICT (%s) DO %s", w->key, PICK(w->dice, conflicts));
    } else if (kind < 5) {
        append(sql, kind == 2 ? "DELETE FROM t" : "UPDATE t SET n = n + 1");
        add_conditions(w);
    } else {
        append(sql, kind == 5 ? "SELECT count(*) FROM t" : "SELECT id, name FROM t");
        add_conditions(w);
        append(sql, "%s", kind == 5 ? "" : PICK(w->dice, endings));
    }
}

static void add_statement_on_two_tables(writer *w)
{
    static const char *const forms[][2] = {
        {"SELECT id, label FROM t JOIN o ON k = a", " LIMIT 5"},
        {"SELECT id, (SELECT label FROM o WHERE k = a) FROM t", " LIMIT 5"},
        {"SELECT id, label FROM v", " ORDER BY at LIMIT 3"},
        {"SELECT count(*) FROM o WHERE k IN (SELECT a FROM t", ")"},
        {"WITH w AS MATERIALIZED (SELECT a FROM t", " LIMIT 3) SELECT label FROM w, o WHERE k = a"},
        {"INSERT INTO log SELECT a FROM t", " LIMIT 2"},
        {"INSERT INTO log VALUES ((SELECT max(a) FROM t", "))"},
        {"UPDATE t SET n = n + 1", " AND a IN (SELECT k FROM o WHERE label <> '3')"},
        {"DELETE FROM t", " AND id IN (SELECT k FROM o GROUP BY k HAVING sum(length(label)) < 0)"},
        {"UPDATE t SET n = c FROM (SELECT k, count(*) AS c FROM o GROUP BY k) g", " AND k = a"},
        {"SELECT id, c FROM t JOIN (SELECT k, count(*) AS c FROM o GROUP BY k) g ON k = a",
         " LIMIT 5"},
        {"UPDATE t SET n = length(label) FROM o", " AND k = a"},
        {"DELETE FROM t USING o", " AND k = a AND label = '3'"}};
    const int chosen = roll(w->dice, COUNT_OF(forms));

    append(w->specimen->sql, "%s", forms[chosen][0]);
    add_conditions(w);
    append(w->specimen->sql, "%s", forms[chosen][1]);
}

specimen generate(uint64_t seed)
{
    static const int row_counts[] = {100, 3000, 20000};
    static const int run_lengths[] = {20, 30, 50, 200, 600};
    static const unsigned flags[] = {0, 0, 0, 0, PQB_INDEPENDENT, PQB_NO_PREPARE};
    dice d = {seed};
    specimen s = {0};
    const int rows = PICK(&d, row_counts);
    writer w = {.specimen = &s, .dice = &d, .keys = chance(&d, 25) ? 2 + roll(&d, 12) : rows};

    w.key = chance(&d, 25) ? skewed_key : simple_key;
    add_table(&s, &d, rows, w.key);
    add_surroundings(&s, &d, rows, w.key);
    if (chance(&d, 45))
        add_statement_on_two_tables(&w);
    else
        add_statement(&w);
    s.run_length = PICK(&d, run_lengths);
    s.flags = PICK(&d, flags);
    s.sets_role = chance(&d, 15);
    return s;
}

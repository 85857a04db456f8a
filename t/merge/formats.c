/* What the library cannot read with certainty, it takes as a reason not to merge. */
#include "twin.h"

/*
 * The server skips the names of fields when it reads a stored expression, and reads only those
 * expressions that it needs. So it still works after edits that imitate another release's format.
 */
SCENARIO(stored_expressions_in_another_format)
{
    static const struct {
        const char *catalog, *column, *rows, *from, *to;
    } edits[] = {
#define DEFAULTS "pg_attrdef", "adbin", "adrelid = 't'::regclass"
#define CHECKS "pg_constraint", "conbin", "conrelid = 't'::regclass"
        {DEFAULTS, ":funcid", ":function"},
        {DEFAULTS, "{FUNCEXPR", "{CALLEXPR"},
        {DEFAULTS, "{", "<"},
        {CHECKS, ":opfuncid", ":function"},
        {CHECKS, ":resulttype", ":type"},
        {"pg_constraint", "conbin", "contypid = 'd'::regtype", ":opfuncid", ":function"},
        {"pg_type", "typdefaultbin", "oid = 'd'::regtype", ":funcid", ":function"},
        {"pg_index", "indexprs", "indrelid = 't'::regclass", ":varattno", ":column"},
        {"pg_index", "indpred", "indrelid = 't'::regclass", ":varattno", ":column"},
    };

    observe("CREATE CAST (text AS pg_node_tree) WITHOUT FUNCTION");
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        test_context("%s.%s with %s", edits[i].catalog, edits[i].column, edits[i].to);
        observe("CREATE DOMAIN d AS int DEFAULT abs(1) CHECK (VALUE > 0);"
                "CREATE TABLE t (n int DEFAULT abs(1) CHECK (n::d > 0));"
                "CREATE UNIQUE INDEX ON t ((n + 1)) WHERE n > 0");
        observe(test_format("UPDATE %s SET %s = replace(%s, '%s', '%s')::pg_node_tree WHERE %s",
                            edits[i].catalog, edits[i].column, edits[i].column, edits[i].from,
                            edits[i].to, edits[i].rows));
        test_session s = test_open(PQB_MERGE);
        add_rows(&s, "INSERT INTO t VALUES ($1)", "SELECT g" FORTY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, "does not know");
        test_close(&s);
        observe("DROP TABLE t; DROP DOMAIN d");
    }
    observe("DROP CAST (text AS pg_node_tree)");
}

SCENARIO(ordinary_expressions_are_known)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO t VALUES ($1)", .values = "SELECT g" FORTY}};

    twin_table(
        "CREATE TYPE pair AS (a int, b text); CREATE DOMAIN d AS int CHECK (VALUE > 0);"
        "CREATE TABLE t (n int, v varchar(9) DEFAULT current_user, p pair DEFAULT ROW(1, 'x'),"
        " at bool DEFAULT (current_timestamp IS NULL), a int8[] DEFAULT ARRAY[1]::int4[],"
        " i interval DEFAULT make_interval(days => 1), x int GENERATED ALWAYS AS (-n) STORED,"
        " CHECK (n IN (1, 2) OR n IS NOT NULL AND (n > 0) IS TRUE),"
        " CHECK (CASE n WHEN 0 THEN false ELSE coalesce(nullif(n, 0), a[1]) > 0 END),"
        " CHECK (greatest(n::d, 1) IS DISTINCT FROM 0 AND (n, (p).a) > (0, 0)),"
        " CHECK (n::text COLLATE \"C\" <> v AND a::int4[] <> '{}'));"
        "CREATE INDEX ON t (lower(v)) WHERE n BETWEEN 1 AND 9",
        cases, COUNT_OF(cases));
}

/*
 * Random tables, and the features that make statements on them depend on each other.
 *
 *   @t the name that statements use   @b the table that holds the rows   @o the other such table
 *   @l a partition of it, or itself   @k its key's columns               @i the type of id
 *   @c, @d two columns of any type    @s the serial column, or nothing
 *
 * tag is different in every row. seen is for defaults and triggers to write to.
 */
#include "generate.h"

#include <string.h>

static const char *const ordinary_changes[] = {
    "CREATE INDEX ON @b ({n|n, tag|(n + 1)|owner})",
    "ALTER TABLE @b ADD CHECK (n > -100)",
    "ALTER TABLE @b ADD FOREIGN KEY (owner) REFERENCES public.owner",
    "ALTER TABLE @b ALTER seen SET DEFAULT {7|length(now()::text) * 0|length(current_user)}",
    "ANALYZE @b",
    "CREATE TRIGGER mark BEFORE {UPDATE|UPDATE OF n|INSERT OR UPDATE} ON @b FOR EACH ROW "
    "EXECUTE FUNCTION mark_row()",
    "CREATE TRIGGER log AFTER {INSERT|INSERT OR UPDATE OR DELETE} ON {@b|@l} FOR EACH ROW "
    "{|WHEN (pg_trigger_depth() = 0) }EXECUTE FUNCTION log_row()",
    "CREATE TRIGGER idle AFTER {UPDATE OF up|TRUNCATE} ON @l EXECUTE FUNCTION audit_change()",
    "CREATE TABLE main.child (id @i, part int, FOREIGN KEY (@k) REFERENCES @b ON DELETE "
    "CASCADE); INSERT INTO main.child SELECT id, part FROM @b; "
    "ALTER TABLE main.child OWNER TO app",
    "ALTER TABLE @b ENABLE ROW LEVEL SECURITY{|, FORCE ROW LEVEL SECURITY}; "
    "CREATE POLICY open ON @b USING ({part < 9|owner IN (SELECT id FROM public.owner) IS NOT "
    "FALSE})",
};

static const char *const changes[] = {
    "CREATE UNIQUE INDEX ON @b ({@c|@c|tag|@c, n|(tag / 2), n}){| WHERE n > 4| NULLS NOT DISTINCT}",
    "ALTER TABLE @b ADD UNIQUE ({@c|@d}) DEFERRABLE{| INITIALLY DEFERRED}",
    "ALTER TABLE @b ADD EXCLUDE (@c WITH =){| DEFERRABLE}",
    "ALTER TABLE @b ADD CHECK ({n < 25|public.rows_before('@b') % 41 < 40}) NOT VALID",
    "ALTER TABLE @b ALTER {@d|n} SET NOT NULL",
    "ALTER TABLE @b ADD FOREIGN KEY (owner) REFERENCES public.owner DEFERRABLE INITIALLY DEFERRED",
    "ALTER TABLE @b ADD FOREIGN KEY (up) REFERENCES {@b|@o} (id)"
    "{| ON DELETE CASCADE| ON DELETE SET NULL| ON UPDATE CASCADE ON DELETE CASCADE}"
    "{|| DEFERRABLE INITIALLY DEFERRED} NOT VALID",
    "UPDATE @b SET up = NULL; ALTER TABLE @b ADD FOREIGN KEY (up) REFERENCES {@b|@o} (id)"
    "{| ON DELETE CASCADE| ON DELETE SET NULL}",
    "ALTER TABLE @b ALTER seen SET DEFAULT "
    "{public.rows_now('@b')|public.rows_before('@b')|public.noted(1)}",
    "CREATE TRIGGER stamp BEFORE INSERT ON {@b|@l} FOR EACH ROW EXECUTE FUNCTION stamp_row()",
    "CREATE TRIGGER skip BEFORE {INSERT|UPDATE} ON {@b|@l} FOR EACH ROW WHEN (NEW.n = 3) "
    "EXECUTE FUNCTION skip_row()",
    "CREATE TRIGGER audit AFTER {INSERT|UPDATE|DELETE|INSERT OR UPDATE OR DELETE} ON {@b|@l} "
    "FOR EACH {ROW|STATEMENT} EXECUTE FUNCTION audit_change()",
    "CREATE CONSTRAINT TRIGGER late AFTER INSERT OR UPDATE ON @b INITIALLY DEFERRED FOR EACH ROW "
    "WHEN (NEW.tag % 50 = 0) EXECUTE FUNCTION refuse_row()",
    "CREATE CONSTRAINT TRIGGER later AFTER INSERT OR DELETE ON @b INITIALLY {DEFERRED|IMMEDIATE} "
    "FOR EACH ROW EXECUTE FUNCTION audit_change()",
    "CREATE TRIGGER early BEFORE {INSERT|UPDATE|DELETE|INSERT OR UPDATE} ON {@b|@l} FOR EACH ROW "
    "EXECUTE FUNCTION log_row()",
    "CREATE TRIGGER odd BEFORE {INSERT|INSERT OR UPDATE} ON {@b|@l} FOR EACH ROW "
    "EXECUTE FUNCTION {count_row|move_row|move_row}()",
    "CREATE TRIGGER told AFTER INSERT OR UPDATE ON @b FOR EACH ROW EXECUTE FUNCTION "
    "log_row_dynamically(){|; COMMENT ON TRIGGER told ON @b IS 'pqbatch: may merge'}",
    "CREATE TRIGGER audit AFTER INSERT ON main.trail FOR EACH ROW EXECUTE FUNCTION audit_change()",
    "ALTER TABLE @b ALTER seen SET DEFAULT nextval('main.trail_sn_seq') * 0",
    "DROP TRIGGER {stamp|skip|audit|mark|log} ON @b",
    "ALTER TABLE @b {DISABLE|ENABLE} TRIGGER USER",
    "CREATE RULE also AS ON {INSERT|UPDATE|DELETE} TO @t DO ALSO "
    "INSERT INTO main.audit (what) VALUES ('rule')",
    "CREATE RULE instead AS ON DELETE TO @t DO INSTEAD UPDATE @b SET n = 0 WHERE tag = OLD.tag",
    "ALTER TABLE @b ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; "
    "CREATE POLICY p ON @b USING ({n <> 7|n < 12|tag % 7 <> (SELECT count(*) FROM main.audit) % 9})"
    "{| WITH CHECK (true)}",
    "ALTER TABLE @b DISABLE ROW LEVEL SECURITY",
    "CREATE TABLE main.heir () INHERITS (@b); INSERT INTO main.heir (id, part, tag, n, @c, @d, up) "
    "SELECT id, part, -1 - tag, n, @c, @d, up FROM @b ORDER BY tag LIMIT 9; "
    "ALTER TABLE main.heir OWNER TO app",
    "ALTER TABLE @b ADD {extra int DEFAULT 5|twice bigint GENERATED ALWAYS AS (n * 2) STORED}",
    "ALTER TABLE @b ADD {ordinality|u|p1|unnest|ord|column1} int",
    "ALTER TABLE @b DROP {extra|twice}",
    "ALTER TABLE @b ALTER n TYPE bigint",
    "ALTER TABLE @b RENAME n TO x; ALTER TABLE @b RENAME owner TO n; "
    "ALTER TABLE @b RENAME x TO owner",
    "ALTER TABLE @b DROP CONSTRAINT @n CASCADE",
    "{REVOKE {SELECT|UPDATE|DELETE} ON @t FROM app; "
    "GRANT SELECT (id, part, n), UPDATE (n) ON @t TO app|GRANT ALL ON @t TO app}",
    "REVOKE INSERT ON @t FROM app; GRANT INSERT (id, part, tag, @c, @d, owner, up{|, n|, seen}) ON "
    "@t TO app",
    "{GRANT INSERT ON @t TO clerk|REVOKE {INSERT|SELECT|UPDATE} ({n|seen|@c}) ON @t FROM clerk}",
    "DELETE FROM @b WHERE n < 1 OR n > 19 OR n IS NULL; "
    "CREATE TABLE main.whole (LIKE @b) PARTITION BY RANGE (n); "
    "ALTER TABLE main.whole ATTACH PARTITION @b FOR VALUES FROM (1) TO (20)",
};

const char *make_change(world *w)
{
    dice *d = &w->dice;
    const table *on = &PICK(d, w->tables);
    const bool ordinary = w->ordinary || chance(d, 25);

    return expand(d, &on->words, ordinary ? PICK(d, ordinary_changes) : PICK(d, changes));
}

static void name_table(world *w, table *t, int number)
{
    static const char *const names[][4] = {{"t", "my_values", "\"Odd \"\"T\"\"\"", "main.u"},
                                           {"v", "main.\"select\"", "unnest", "excluded_rows"}};
    static const char *const c_names[] = {"c", "value", "\"Mixed Case\"", "k", "\"$1\""};
    static const char *const d_names[] = {"d", "key", "\"order\"", "i", "p2"};
    dice *d = &w->dice;
    const char **word = t->words.of;
    const bool two_columns = chance(d, w->on_citus ? 50 : 25);

    word['t'] = PICK(d, names[number]);
    word['b'] = test_format("%s%s", strchr(word['t'], '.') ? "" : "main.", word['t']);
    word['n'] = test_format("key%d", number);
    word['i'] = w->key_type->name;
    word['k'] = two_columns ? "id, part" : "id";
    word['w'] = two_columns ? "{id = ?k AND part = ?p|(id, part) = (?k, ?p)}" : "{id = ?k|?k = id}";
    word['W'] = two_columns ? "id = ?k AND part = ?p" : "id = ?k";
    word['c'] = PICK(d, c_names);
    word['d'] = PICK(d, d_names);
    t->c_type = w->type_names ? type_named(w->type_names[1]) : pick_column_type(d);
    t->d_type = w->type_names ? type_named(w->type_names[2]) : pick_column_type(d);
    word['C'] = t->c_type->name;
    word['D'] = t->d_type->name;
    word['s'] = chance(d, 70) ? ", sn" : "";
    t->next_key = FIRST_KEY;
}

static const char *create_table(world *w, table *t, int number)
{
    dice *d = &w->dice;
    const char **word = t->words.of;
    const bool partitioned = chance(d, 20);
    const bool behind_view = !w->ordinary && chance(d, 8);

    if (behind_view)
        word['b'] = test_format("main.base%d", number);
    word['l'] = partitioned ? test_format("main.leaf%d", number) : word['b'];
    t->dump =
        expand(d, &t->words,
               *word['s'] ? "SELECT * FROM @b ORDER BY sn, tag" : "SELECT * FROM @b ORDER BY tag");

    /* Partitions that are made after it have other numbers for their columns, and so merge less. */
    const char *const drop = " ALTER TABLE @b DROP gone;";
    const char *sql = test_format(
        "CREATE TABLE @b (id @i, gone int, part int NOT NULL DEFAULT 0, tag int, n int DEFAULT 1, "
        "@c @C, @d @D, owner int, up @i, seen int%s, CONSTRAINT @n {PRIMARY KEY|PRIMARY KEY|%s} "
        "(@k))%s;%s",
        *word['s'] ? ", sn {serial|bigint GENERATED {ALWAYS|BY DEFAULT} AS IDENTITY}" : "",
        w->ordinary ? "PRIMARY KEY" : "UNIQUE", partitioned ? " PARTITION BY HASH (id)" : "",
        w->ordinary ? "" : drop);
    if (partitioned)
        sql = test_format("%s CREATE TABLE @l PARTITION OF @b FOR VALUES WITH (MODULUS 2, "
                          "REMAINDER 0); CREATE TABLE @l_1 PARTITION OF @b FOR VALUES WITH "
                          "(MODULUS 2, REMAINDER 1);",
                          sql);
    if (w->ordinary)
        sql = test_format("%s%s", sql, drop);
    if (behind_view)
        sql = test_format("%s CREATE VIEW @t AS SELECT * FROM @b"
                          "{| WHERE n <> 7| WHERE n < 12 WITH CHECK OPTION};",
                          sql);
    return expand(d, &t->words, sql);
}

/* The schema "shadow" has another table of the same name, for a change of search_path to find. */
static const char *create_shadow(world *w, const table *t)
{
    if (strchr(t->words.of['t'], '.'))
        return "";
    return expand(&w->dice, &t->words,
                  "CREATE TABLE shadow.@t (LIKE @b INCLUDING ALL);"
                  "{|CREATE TRIGGER stamp BEFORE INSERT ON shadow.@t FOR EACH ROW "
                  "EXECUTE FUNCTION stamp_row();}");
}

/* The clerk lacks a privilege or two on this table. */
static const char *grant_to_clerk(world *w, const table *t)
{
    return expand(&w->dice, &t->words,
                  "REVOKE ALL ON @t FROM clerk; GRANT DELETE, "
                  "INSERT (id, part, tag, @c, @d, owner, up{|, n|, n|, n, seen}), "
                  "SELECT (id, part, tag, @c, @d, owner, up, seen@s{|, n|, n|, n}), "
                  "UPDATE (id, part, @d, owner, up, seen, {n|@c|n, @c|n, @c}) ON @t TO clerk;");
}

/* The bounds of a partition are a check on n that no constraint shows. */
static const char *create_tally(world *w)
{
    const char *const sql = "CREATE TABLE main.tally (id @i UNIQUE, n {int|bigint|smallint|numeric}"
                            "{||| CHECK (n % 29 <> 28)}, sn {int|int|serial});";
    const char *const bounds = "CREATE TABLE main.tallies (LIKE main.tally) PARTITION BY RANGE (n);"
                               "ALTER TABLE main.tallies ATTACH PARTITION main.tally FOR VALUES "
                               "FROM (1) TO ({40|MAXVALUE});";

    return expand(&w->dice, &w->tables[0].words,
                  test_format("%s%s", sql, !w->ordinary && chance(&w->dice, 40) ? bounds : ""));
}

const char *make_schema(world *w)
{
    const char *sql = "CREATE TABLE main.audit (what text, sn serial);"
                      "CREATE TABLE main.trail (what text, sn serial);"
                      "CREATE VIEW main.named AS SELECT id, upper(name) AS name FROM public.owner;";

    do
        w->key_type =
            w->type_names ? type_named(w->type_names[0]) : pick_key_type(&w->dice, w->ordinary);
    while (w->on_citus && !strstr("int bigint text varchar(5) uuid", w->key_type->name) &&
           chance(&w->dice, 75));
    for (int i = 0; i < TABLE_COUNT; i++) {
        name_table(w, &w->tables[i], i);
        sql = test_format("%s\n%s", sql, create_table(w, &w->tables[i], i));
    }
    sql = test_format("%s\n%s\nGRANT USAGE ON SCHEMA main, shadow TO clerk;"
                      "GRANT ALL ON ALL TABLES IN SCHEMA main TO clerk;"
                      "GRANT ALL ON ALL SEQUENCES IN SCHEMA main TO clerk;",
                      sql, create_tally(w));
    for (int i = 0; i < TABLE_COUNT; i++)
        sql = test_format("%s\n%s", sql, grant_to_clerk(w, &w->tables[i]));
    for (int i = 0; i < TABLE_COUNT; i++)
        w->tables[i].words.of['o'] = w->tables[(i + 1) % TABLE_COUNT].words.of['b'];
    return test_format("%s\n%s", sql, create_shadow(w, &w->tables[0]));
}

/*
 * Statements, as patterns. schema.c explains the words for a table; these are the values:
 *
 *   ?k a key that may exist   ?K a new key   ?U either   ?u a key near it   ?p its second column
 *   ?c, ?d for @c and @d      ?g a new tag   ?o an owner ?n a small number
 *
 * Every ORDER BY ends in tag or names every column, so that the order of rows is settled. LIMIT
 * comes only with one.
 */
#include "generate.h"

#define COLUMNS "(id, part, tag, n, @c, @d, owner, up)"
#define ROW "(?K, ?p, ?g, ?n, ?c, ?d, ?o, ?u)"
#define UPSERT                                                                                     \
    "INSERT INTO @t AS x (id, part, tag, n, @c, @d, up) VALUES (?U, ?p, ?g, ?n, ?c, ?d, ?u) "
#define INSERT "INSERT INTO @t (id, part, tag, up, @c, @d, n) VALUES (?K, ?p, ?g, ?u, ?c, ?d, "
#define RETURNING "{|| RETURNING *| RETURNING id@s| RETURNING n, @c, n + 1 AS ord}"
#define ODD_RETURNING                                                                              \
    " RETURNING {n + ?n|?c::@C, tag|'x', NULL, 1|n, n|(SELECT count(*) FROM @b)|"                  \
    "rows_before('@b')|rows_now('@b')|old.n, new.n|xmax = 0 AND false|tableoid::regclass::text}"

const char *const ordinary_patterns[] = {
    "INSERT INTO @t {|" COLUMNS " }VALUES " ROW,
    "INSERT INTO @t " COLUMNS " VALUES " ROW " RETURNING {*|id@s}",
    UPSERT "ON CONFLICT {|(@k) }DO NOTHING{| RETURNING id@s}",
    UPSERT "ON CONFLICT (@k) DO UPDATE SET {n = x.n + excluded.n|@c = excluded.@c}" RETURNING,
    "INSERT INTO tally (id, n) VALUES (?U, {1|?n}) ON CONFLICT (id) "
    "DO UPDATE SET n = tally.n + {excluded.n|excluded.n|1}",
    "SELECT {*|n|@c, @d@s} FROM @t WHERE @W",
    "SELECT {*|id, n} FROM @t WHERE n = ?n ORDER BY tag{| DESC}{| LIMIT 3}",
    "UPDATE @t SET {n = n + ?n|@c = ?c|@d = ?d, n = ?n} WHERE @W" RETURNING,
    "SELECT x.n, o.name FROM (SELECT * FROM @t WHERE @W) x {|LEFT }JOIN {public.owner|named} o "
    "ON o.id = x.owner",
    "WITH w AS (SELECT n FROM @t WHERE @W) SELECT n FROM w UNION ALL SELECT id FROM named "
    "WHERE id = ?o ORDER BY 1",
    "INSERT INTO @t (id, part, tag, up, @c, @d, n) VALUES (?K, ?p, ?g, ?u, ?c, ?d, (SELECT "
    "length(name) FROM named WHERE id = ?o))" RETURNING,
    "UPDATE @t SET n = {?n|(SELECT max(id) FROM named WHERE id < ?o)} WHERE @W "
    "AND EXISTS (SELECT FROM public.owner o WHERE o.id = owner)" RETURNING,
    "DELETE FROM @t WHERE {@W|id IN (?k) AND part IN (?p)}" RETURNING,
};
const size_t ordinary_pattern_count = COUNT_OF(ordinary_patterns);

static const char *const odd_patterns[] = {
    INSERT "{DEFAULT|NULL|7|'8'|-?n::int|?n + 1|(?n)|CAST(?n AS smallint)|coalesce(?n, 0)|$3|"
           "/* $9 /* ' */ */ ?n -- )\n|length($q$ $1) '$q$)|length(E'\\'$2')})" RETURNING "{|;}",
    INSERT "{(SELECT count(*) FROM @b)|(SELECT max(n) FROM @t) % 9|rows_now('@b')|"
           "rows_before('@b')|noted(?n)|10 / nullif(?n, 0)})" RETURNING,
    "INSERT INTO {@t|@t|@l} (id, part, tag, n, seen) VALUES (?K, ?p, ?g, {?n|DEFAULT}, DEFAULT)"
    "{| ON CONFLICT DO NOTHING| ON CONFLICT (@k) DO UPDATE SET n = ?n}" RETURNING,
    "{UPDATE @l SET n = n + ?n|DELETE FROM @l} WHERE @W" RETURNING,
    "INSERT INTO tally AS x VALUES (?k, ?n) ON CONFLICT (id) DO UPDATE SET n = x.n + excluded.n",
    INSERT "?n)" ODD_RETURNING,
    "INSERT INTO @t " COLUMNS " {VALUES " ROW ", " ROW "|OVERRIDING USER VALUE VALUES " ROW
    "}" RETURNING,
    "INSERT INTO @t (id, part, tag) SELECT ?U::@i, ?p, ?g "
    "WHERE NOT EXISTS (SELECT FROM @b WHERE id = $1::@i)" RETURNING,
    "INSERT INTO main.audit {DEFAULT VALUES|VALUES ('constant')|(what) VALUES (?n)}{| RETURNING *}",
    UPSERT "ON CONFLICT {|(@k) |(@c) |(tag) |ON CONSTRAINT @n }DO NOTHING" RETURNING,
    UPSERT
    "ON CONFLICT {(@k)|(@k)|(@c)|ON CONSTRAINT @n} DO UPDATE SET "
    "{n = ?n|n = x.n + ?n|n = x.n * 2 % 11 + excluded.n|id = excluded.id|id = excluded.up|"
    "(n, @d) = (excluded.n, excluded.@d)|@c = ?c|n = DEFAULT|seen = excluded.seen|"
    "n = (SELECT sum(n) % 10 FROM @b)|n = (SELECT max(id) FROM named WHERE id <= {?n|excluded.n})}"
    "{|| WHERE x.n < excluded.n| WHERE x.n <> ?n}{" RETURNING "|" ODD_RETURNING "}",
    "INSERT INTO tally AS x VALUES (?k, {?n::int * 999|?n::int - 5|?n|9999}) ON CONFLICT (id) "
    "DO UPDATE SET n = {x.n + excluded.n|excluded.n + x.n|x.n + $2}{|| RETURNING n}",
    "SELECT {*|x.*|x.n AS ord, id|x.id IS NULL|n, n|?n|?c::@C, n|'a', NULL|n + ?n|1|} "
    "FROM {|ONLY }@t x WHERE @w{|| AND n > ?n| OR n = ?n| FOR UPDATE| FOR SHARE OF x}",
    "SELECT {count(*)|max(n), count(@c)|sum(n) + ?n|DISTINCT owner|count(*) OVER ()|"
    "generate_series(1, n % 3)|EXISTS (SELECT FROM @o WHERE n = x.n)|rows_before('@b')} "
    "FROM @t x WHERE {@w|n = ?n|n > ?n}",
    "SELECT noted(?n){| FROM @t WHERE @w}",
    "SELECT {owner, count(*)|owner} FROM @t WHERE n = ?n GROUP BY {owner|1}{| HAVING count(*) > 1}",
    /* The server may take the first column for a constant, and not sort by it. */
    "SELECT ?n::text{| AS label}, owner, count(*) FROM @t WHERE n < ?n "
    "GROUP BY {CUBE |ROLLUP |GROUPING SETS }($1::text, owner) ORDER BY 1, 2, 3, grouping($1::text)",
    "SELECT {id, n, tag|n AS id, id AS n, tag|@c, owner, tag} FROM @t WHERE "
    "{n = ?n|n BETWEEN ?n AND ?n|id > ?k|@c = ?c|n IN (?n, ?n)|up IS NOT DISTINCT FROM ?u|"
    "n = ANY (ARRAY[?n::int, 1])} ORDER BY {|n DESC, |2, |id NULLS FIRST, |(tag + ?n) % 5, }tag"
    "{| LIMIT 2| LIMIT ?n| LIMIT 2 OFFSET ?n| FETCH FIRST ROW ONLY| LIMIT 1 FOR UPDATE}",
    "SELECT {x.id, o.name|*} FROM @t x {|LEFT }JOIN public.owner o ON o.id = x.owner "
    "WHERE x.{id = ?k|n = ?n}",
    "SELECT {?n|?n::int + 1|?c::@C|?k::@i, ?d::@D|?n::text @+ 'x'}",
    "SELECT id FROM @t WHERE id = ?k UNION{| ALL} SELECT id FROM @o WHERE id = {$1|?k}",
    "UPDATE {|ONLY }@t{| x| AS u} SET {n = n * 2 % 11 + ?n|n = DEFAULT|(n, @c) = (?n, ?c)|"
    "@c = coalesce(?c, @c)|n = owner, owner = n % 10|owner = ?o|up = ?u|id = ?U|part = ?p|"
    "n = (SELECT sum(n) % 10 FROM @b)|n = rows_before('@b')|seen = DEFAULT|n = noted(?n)} "
    "WHERE @w{|| AND n = ?n| AND n < 8| AND n <> ?n}{" RETURNING "|" ODD_RETURNING "}",
    "UPDATE @t SET {n = ?n|n = n + 1|owner = ?o} WHERE "
    "{n = ?n|owner = ?o|@c = ?c|up = ?k|id = ?k OR id = ?k|id IN (?k, ?k)|id = ?k AND id = "
    "?k}" RETURNING,
    "UPDATE @t x SET n = y.n + ?n FROM {@b|@o} y WHERE x.id = ?k AND y.tag - x.tag BETWEEN 1 AND 1",
    "DELETE FROM {|ONLY }@t WHERE @w{| AND n > ?n| AND NOT EXISTS (SELECT FROM @b y WHERE y.up = "
    "$1)}"
    "{" RETURNING "|" ODD_RETURNING "}",
    "DELETE FROM @t WHERE {@c = ?c|up = ?k|n = ?n AND owner = ?o|id BETWEEN ?k AND $1}" RETURNING,
    "UPDATE @t SET id = ?k, part = ?p, n = ?n, @c = ?c, @d = ?d, up = ?u WHERE id = {$1|$1|?k} "
    "AND part = $2" RETURNING,
    "{UPDATE @t x SET n = o.id + ?n FROM|DELETE FROM @t x USING} public.owner o WHERE o.id = "
    "x.owner "
    "AND x.id = ?k AND part = ?p{| AND o.id > ?n| AND o.id = 3}{| RETURNING x.n, o.name}",
    "DELETE FROM @t WHERE id = ?k AND {n < ?n|owner = 3|n IN (SELECT n FROM "
    "{@o|main.tally})}" RETURNING,
    "INSERT INTO main.audit (what) SELECT {n|'x'|NULL|count(*) OVER ()} FROM {@t|@o|main.audit, "
    "@t} "
    "WHERE @w ORDER BY tag LIMIT 2{| RETURNING what}",
    INSERT "(SELECT count(*) % 9 FROM {@o|main.trail|main.audit|@l} WHERE ?n > 3))" RETURNING,
    "WITH w AS {|MATERIALIZED }(SELECT {max(n) % 9|count(*)|length(min(owner::text))} FROM "
    "{@o|@b|@o owner} WHERE n < {?n|?n|5}), v AS (TABLE {w|w|w|w|named LIMIT 0}) "
    "{DELETE FROM @t WHERE @w AND n {=|<} ANY (TABLE w)|UPDATE @t SET n = (TABLE w) WHERE @w"
    "{| AND EXISTS (TABLE v)}|UPDATE @t SET n = m FROM w y (m) WHERE @w|"
    "INSERT INTO main.audit (what) {TABLE w|SELECT * FROM w|VALUES ((TABLE w))}}",
    "WITH gone AS (DELETE FROM @t WHERE @w RETURNING n) SELECT count(*), sum(n) FROM gone",
    "{SELEC ?n|SELECT missing FROM @t WHERE @w|SELECT n FROM @t WHERE @w; SELECT 1|"
    "SELECT n FROM @t WHERE @w AND n = $9|DELETE FROM @t WHERE @w AND ordinality = 1|"
    "SELECT ord FROM @t WHERE @w|UPDATE @t SET n = p1 WHERE @w}",
};

static const char *const citus_patterns[] = {
    "INSERT INTO @t " COLUMNS " VALUES " ROW "{|, " ROW "}" RETURNING,
    INSERT "{DEFAULT|7|?n + 1|coalesce(?n, 0)})" RETURNING,
    UPSERT "ON CONFLICT {|(@k) }DO NOTHING" RETURNING,
    UPSERT "ON CONFLICT {(@k)|ON CONSTRAINT @n} DO UPDATE SET {n = x.n + excluded.n|n = $4|"
           "@c = excluded.@c}{|| WHERE x.n < excluded.n}" RETURNING,
    "INSERT INTO tally AS x VALUES (?U, {1|?n}) ON CONFLICT (id) DO UPDATE SET n = x.n + "
    "{excluded.n|1}",
    "SELECT {*|n, @c|n + ?n|count(*)|@d@s} FROM @t WHERE @w{|| AND n > ?n}",
    "SELECT id, n, tag FROM @t WHERE part = ?p AND n > ?n ORDER BY tag{| LIMIT 3}",
    "UPDATE @t SET {n = n * 2 % 11 + ?n|@c = ?c|@d = ?d, n = ?n|up = ?u} WHERE @w"
    "{|| AND n < ?n}" RETURNING,
    "DELETE FROM @t WHERE @w{|| AND n > ?n}" RETURNING,
};

shape make_shape(world *w, table *on, const char *pattern)
{
    return (shape){.on = on, .text = expand_statement(&w->dice, &on->words, pattern)};
}

shape random_shape(world *w)
{
    dice *d = &w->dice;
    table *on = &w->tables[chance(d, 25)];
    shape made = make_shape(w, on,
                            w->on_citus && chance(d, 80) ? PICK(d, citus_patterns)
                            : chance(d, 50)              ? PICK(d, ordinary_patterns)
                                                         : PICK(d, odd_patterns));

    made.typed = chance(d, 15);
    made.sized = chance(d, made.typed ? 50 : 5);
    return made;
}

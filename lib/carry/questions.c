/* The library's own queries for carrying. */
#include "carry/carry.h"
#include "carry/pieces.h"

#define IS " OPERATOR(pg_catalog.=) "

/* Citus would run a statement on a worker, whose settings the coordinator does not see. */
#define HAS_CITUS "pg_catalog.current_setting('citus.version', true) IS NOT NULL"
#define NOT_ON_CITUS "nothing is carried on Citus"

/*
 * For each type, the SQL that goes before and after a text to read it as a parameter is read: by
 * the type's input function. A cast would not do: users can create one, and a cast to a domain over
 * varchar(n) cuts the text short. Where SQL cannot call that function, the input of an array does.
 */
/* clang-format off */
const char pqbi_conversions_sql[] =
    "WITH answer AS (SELECT"
    " CASE WHEN " HAS_CITUS " THEN NULL"
    "  WHEN way.is_text THEN ''"
    "  WHEN way.is_call"
    "   THEN pg_catalog.format('%I.%I(pg_catalog.textout(', ps.nspname, p.proname)"
    "  WHEN way.is_cast AND way.is_array THEN 'CAST('"
    "  WHEN way.is_cast THEN '(CAST(pg_catalog.concat(ARRAY[' END,"
    " CASE WHEN way.is_text THEN ''"
    "  WHEN way.is_call AND p.pronargs" IS "1 THEN '))'"
    "  WHEN way.is_call THEN pg_catalog.format('), %L::pg_catalog.oid, -1)', t.oid)"
    "  WHEN way.is_array THEN pg_catalog.format(' AS %I.%I)', s.nspname, a.typname)"
    "  ELSE pg_catalog.format(']) AS %I.%I))[1]', s.nspname, a.typname) END"
    " FROM pg_catalog.unnest($1) WITH ORDINALITY given (type, place)"
    " LEFT JOIN pg_catalog.pg_type t ON t.oid" IS "given.type"
    " LEFT JOIN pg_catalog.pg_proc p ON p.oid" IS "t.typinput"
    " LEFT JOIN pg_catalog.pg_namespace ps ON ps.oid" IS "p.pronamespace"
    " LEFT JOIN pg_catalog.pg_type a"
    "  ON a.oid" IS "CASE WHEN t.typarray" IS "0 THEN t.oid ELSE t.typarray END"
    " LEFT JOIN pg_catalog.pg_namespace s ON s.oid" IS "a.typnamespace,"
    " LATERAL (SELECT t.oid" IS "25, a.oid" IS "t.oid,"
    "  t.typtype" IS "'b' AND p.prorettype" IS "t.oid"
    "   AND (p.pronargs" IS "1 OR p.pronargs" IS "3 AND t.typelem" IS "0)"
    "   AND pg_catalog.has_function_privilege(p.oid, 'EXECUTE')"
    "   AND pg_catalog.has_schema_privilege(ps.oid, 'USAGE'),"
    "  NOT t.typtype" IS "'p' AND NOT a.typelem" IS "0"
    "   AND pg_catalog.has_schema_privilege(s.oid, 'USAGE')"
    "   AND pg_catalog.current_setting('array_nulls')" IS "'on'"
    "   AND NOT EXISTS (SELECT FROM pg_catalog.pg_cast c"
    "    WHERE c.castsource" IS "25 AND c.casttarget" IS "a.oid))"
    "  way (is_text, is_array, is_call, is_cast)"
    " ORDER BY given.place) "
    "SELECT * FROM answer" PQBI_STAY_ON_PRIMARY;

#define COUNT PQBI_COUNT_IN("pg_catalog.concat('" PQBI_COUNT_SLOT "', bounds.slot)", "$1")

const char pqbi_check_counts_sql[] =
    "SELECT CASE WHEN " HAS_CITUS " THEN " PQBI_RAISE(NOT_ON_CITUS)
    " ELSE " PQBI_RAISE("a row count is not the expected one") " END"
    " FROM ROWS FROM (pg_catalog.unnest($2), pg_catalog.unnest($3))"
    "  WITH ORDINALITY bounds (fewest, most, slot)"
    " WHERE " HAS_CITUS
    "  OR pg_catalog.int8lt(" COUNT ", bounds.fewest)"
    "  OR pg_catalog.int8gt(" COUNT ", bounds.most)" PQBI_STAY_ON_PRIMARY;

const char pqbi_set_count_sql[] =
    "SELECT pg_catalog.set_config($1, pg_catalog.concat($2, $3), true)" PQBI_STAY_ON_PRIMARY;

#define IS_USERS " OPERATOR(pg_catalog.>=) 16384"
#define IS_CALLED(name) \
    "pg_catalog.int4gt(pg_catalog.strpos($2, pg_catalog.concat(' ', " name ", ' ')), 0)"

/*
 * A given column is evaluated again, and a view, a rule or a user's function may hide something
 * volatile in it. An INSTEAD rule may return rows that the command tag does not count; it can lie
 * beneath any view.
 */
const char pqbi_vet_write_sql[] =
    "SELECT " PQBI_RAISE("this write cannot carry")
    " WHERE EXISTS (SELECT FROM pg_catalog.pg_class c"
    "  WHERE c.oid" IS "pg_catalog.to_regclass($1) AND c.relhasrules"
    "  AND ($3 OR EXISTS (SELECT FROM pg_catalog.pg_rewrite r"
    "   WHERE r.oid" IS_USERS " AND r.is_instead AND NOT r.ev_type" IS "'1')))"
    " OR NOT $2" IS "'' AND EXISTS (SELECT FROM pg_catalog.pg_proc p"
    "  WHERE p.oid" IS_USERS " AND p.provolatile" IS "'v' AND (" IS_CALLED("p.proname")
    "   OR p.oid" IS "ANY (SELECT o.oprcode FROM pg_catalog.pg_operator o"
    "    WHERE o.oid" IS_USERS " AND " IS_CALLED("o.oprname") ")"
    "   OR " IS_CALLED("'::'") " AND p.oid" IS "ANY (SELECT k.castfunc FROM pg_catalog.pg_cast k)))"
    PQBI_STAY_ON_PRIMARY;
/* clang-format on */

bool pqbi_shows_citus(const PGresult *error)
{
    const char *const message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
    return message != NULL && strstr(message, NOT_ON_CITUS) != NULL;
}

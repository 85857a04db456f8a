/* The library's own queries for carrying. */
#include "speed/carry/carry.h"
#include "speed/carry/pieces.h"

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

#define TABLE "pg_catalog.regclassin(pg_catalog.textout($1))"

/*
 * A new column comes last, so a text that merely grows shows no change of a type. A snapshot that is
 * older than a change still sees the old row, but with another xmax.
 */
#define COLUMNS \
    "(SELECT pg_catalog.concat(pg_catalog.string_agg(pg_catalog.concat(" \
    "pg_catalog.hashname(a.attname), ' ', a.atttypid, ' ', a.xmax, ','), '' ORDER BY a.attnum))" \
    " FROM pg_catalog.pg_attribute a WHERE a.attrelid" IS TABLE \
    " AND a.attnum OPERATOR(pg_catalog.>) 0)"

/* With partitions or children, the planner needs the key's value to leave the other tables out. */
const char pqbi_columns_sql[] =
    "SELECT " COLUMNS ", EXISTS (SELECT FROM pg_catalog.pg_index i, pg_catalog.pg_class c"
    " WHERE c.oid" IS TABLE " AND NOT c.relhassubclass AND i.indrelid" IS "c.oid"
    "  AND i.indisunique AND i.indisvalid AND i.indpred IS NULL"
    "  AND i.indnkeyatts" IS "(SELECT pg_catalog.count(*) FROM pg_catalog.pg_attribute k"
    "   WHERE k.attrelid" IS "c.oid AND k.attname" IS "ANY ($2)"
    "   AND pg_catalog.array_position(i.indkey, k.attnum) OPERATOR(pg_catalog.<) i.indnkeyatts))"
    PQBI_STAY_ON_PRIMARY;

const char pqbi_check_columns_sql[] =
    "SELECT " PQBI_RAISE("the columns of a table have changed")
    " WHERE NOT pg_catalog.starts_with(" COLUMNS ", $2)" PQBI_STAY_ON_PRIMARY;

/* A transaction's snapshot may be older than a rule, and then sees a row that has been replaced. */
const char pqbi_check_rules_sql[] =
    "SELECT " PQBI_RAISE("a view or a rule cannot carry")
    " WHERE EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.oid" IS TABLE
    " AND (c.relhasrules OR NOT c.xmax" IS "0"
    "  AND NOT pg_catalog.current_setting('transaction_isolation')" IS "'read committed'))"
    PQBI_STAY_ON_PRIMARY;
/* clang-format on */

bool pqbi_shows_citus(const PGresult *error)
{
    const char *const message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
    return message != NULL && strstr(message, NOT_ON_CITUS) != NULL;
}

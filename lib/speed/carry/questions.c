/* The library's own queries for carrying. */
#include "speed/carry/carry.h"
#include "speed/carry/pieces.h"

#define IS " OPERATOR(pg_catalog.=) "

/* Citus would run a statement on a worker, whose settings the coordinator does not see. */
#define HAS_CITUS "pg_catalog.current_setting('citus.version', true) IS NOT NULL"

/* clang-format off */
#define COUNT PQBI_COUNT_IN("pg_catalog.concat('" PQBI_COUNT_SLOT "', bounds.slot)", "$1")

const char pqbi_check_counts_sql[] =
    "SELECT CASE WHEN " HAS_CITUS " THEN " PQBI_RAISE(PQBI_NOT_CARRIED_ON_CITUS)
    " ELSE " PQBI_RAISE("a row count is not the expected one") " END"
    " FROM ROWS FROM (pg_catalog.unnest($2), pg_catalog.unnest($3))"
    "  WITH ORDINALITY bounds (fewest, most, slot)"
    " WHERE " HAS_CITUS
    "  OR pg_catalog.int8lt(" COUNT ", bounds.fewest)"
    "  OR pg_catalog.int8gt(" COUNT ", bounds.most)" PQBI_STAY_ON_PRIMARY;

/* With partitions or children, the planner needs the key's value to leave the other tables out. */
const char pqbi_key_sql[] =
    "SELECT EXISTS (SELECT FROM pg_catalog.pg_index i, pg_catalog.pg_class c"
    " WHERE c.oid" IS "pg_catalog.regclassin(pg_catalog.textout($1))"
    "  AND NOT c.relhassubclass AND i.indrelid" IS "c.oid"
    "  AND i.indisunique AND i.indisvalid AND i.indpred IS NULL"
    "  AND i.indnkeyatts" IS "(SELECT pg_catalog.count(*) FROM pg_catalog.pg_attribute k"
    "   WHERE k.attrelid" IS "c.oid AND k.attname" IS "ANY ($2)"
    "   AND pg_catalog.array_position(i.indkey, k.attnum) OPERATOR(pg_catalog.<) i.indnkeyatts))"
    " WHERE NOT " HAS_CITUS
    PQBI_STAY_ON_PRIMARY;
/* clang-format on */

/*
 * A new table can hide one that lies later in the search path, and the server tells no prepared
 * statement. So one that names such a table serves a single batch.
 */
#include "core/session/cache.h"

#include <string.h>

#define IS " OPERATOR(pg_catalog.=) "

/* Any word that does not follow a dot may name a table. */
const char pqbi_first_schema_sql[] =
    "SELECT pg_catalog.split_part(" PQBI_PATH_SQL ", ',', 1)" IS
    "pg_catalog.current_schema() AND NOT EXISTS"
    " (SELECT FROM pg_catalog.regexp_matches($1, '(?<![.[:alnum:]_\"])(\"[^\"]+\"|[[:alnum:]_]+)', "
    "'g') w"
    " WHERE (SELECT n.nspname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n"
    " WHERE c.oid" IS "pg_catalog.to_regclass(w[1])::pg_catalog.oid AND n.oid" IS
    "c.relnamespace)" IS "ANY ((pg_catalog.current_schemas(false))[2:]))";

void pqbi_cache_note_path(pqbi_cache *cache, pqbi_cached *entry, bool is_about_entry,
                          const PGresult *answer)
{
    const bool holds = PQntuples(answer) == 1 && strcmp(PQgetvalue(answer, 0, 0), "t") == 0;

    /* The entry is retired if the path has changed since. */
    if (entry->state != PQBI_LIVE)
        return;
    if (is_about_entry)
        entry->tables = holds ? PQBI_TABLES_COME_FIRST : PQBI_TABLES_CAN_BE_HIDDEN;
    else
        cache->path = holds ? PQBI_PATH_ONE_SCHEMA : PQBI_PATH_SEVERAL;
}

/* Which changes a guard can see. */
#include "speed/merge/merge.h"
#include "sql/reader.h"

bool pqbi_guard_sees_change(const char *sql, pqbi_dialect dialect)
{
    pqbi_reader reader = pqbi_reader_start(sql, dialect);

    /* A query changes a meaning by set_config, or by INTO. */
    if (pqbi_reader_take(&reader, "set") || pqbi_reader_take(&reader, "reset") ||
        pqbi_reader_take(&reader, "select"))
        return true;
    if (pqbi_reader_take(&reader, "discard"))
        return !pqbi_reader_take(&reader, "all");
    if (!pqbi_reader_take(&reader, "create") && !pqbi_reader_take(&reader, "drop"))
        return false;
    (void)(pqbi_reader_take(&reader, "local") || pqbi_reader_take(&reader, "global"));
    (void)(pqbi_reader_take(&reader, "temp") || pqbi_reader_take(&reader, "temporary"));
    return pqbi_reader_take(&reader, "table");
}

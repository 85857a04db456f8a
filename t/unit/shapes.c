/* What a statement is found to name, whether or not it can merge. */
#include "harness.h"

#include "sql/shape.h"

#include <stdlib.h>

/* Each table with a space before it, or "?" if they are not known. */
static const char *tables_of(const pqbi_shape *shape)
{
    const char *all = shape->is_read ? "" : "?";

    for (size_t i = 0; shape->is_read && i < shape->table_count; i++) {
        const pqbi_token last = shape->tables[i].end[-1];
        all = test_format("%s %.*s", all, (int)last.length, last.text);
    }
    return all;
}

SCENARIO(tables_are_named_apart_from_merging)
{
    static const struct {
        const char *sql;
        pqbi_merge_reason status;
        const char *tables;
    } cases[] = {
        {"SELECT 1", PQBI_WHY_NO_KEY, ""},
        {"SELECT * FROM a x, s.b y FOR UPDATE OF x, y", PQBI_WHY_NO_KEY, " a b"},
        {"INSERT INTO a VALUES (1), ((SELECT n FROM b))", PQBI_WHY_SEVERAL_ROWS, " a b"},
        {"UPDATE ONLY a x SET n = (TABLE b) FROM c, d", PQBI_WHY_OTHER_ROWS, " a b c d"},
        {"DELETE FROM a USING b JOIN c USING (k) WHERE k = $1 RETURNING *", PQBI_WHY_OTHER_ROWS,
         " a b c"},
        {"UPDATE a SET n = 1 WHERE k = $1 RETURNING $2, (TABLE b)", PQBI_WHY_MISPLACED_PARAMETER,
         " a b"},
        {"DELETE FROM a WHERE ctid = $1", PQBI_WHY_SYSTEM_COLUMN, " a"},
        {"DELETE FROM a * AS x WHERE k = $1", PQBI_WHY_NONE, " a"},
        {"WITH w AS (DELETE FROM a) SELECT 1", PQBI_WHY_WRITING_WITH, "?"},
        {"MERGE INTO a USING b ON true WHEN MATCHED THEN DELETE", PQBI_WHY_GRAMMAR, "?"},
        {"WITH w AS (TABLE b) MERGE INTO a USING w ON true WHEN MATCHED THEN DELETE",
         PQBI_WHY_GRAMMAR, "?"},
        {"SELECT 1 INTO a", PQBI_WHY_GRAMMAR, "?"},
        {"SELECT 1; DELETE FROM a", PQBI_WHY_GRAMMAR, "?"},
        {"SELECT U&\"f\"()", PQBI_WHY_UNSURE_NAME, "?"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pqbi_shape shape;
        test_context("%s", cases[i].sql);
        CHECK_INT(pqbi_shape_parse(&shape, cases[i].sql, (pqbi_dialect){.standard_strings = true}),
                  cases[i].status);
        CHECK_STR(tables_of(&shape), cases[i].tables);
        free(shape.tokens);
    }
}

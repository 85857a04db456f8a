#include "catalog/questions.h"

#include "base/util/assertion.h"

#include <inttypes.h>
#include <string.h>

static void fill_blank(pqbi_buffer *sql, const char *blank, size_t length,
                       const pqbi_filling *filling)
{
    while (filling != NULL && filling->blank != NULL &&
           (strncmp(filling->blank, blank, length) != 0 || filling->blank[length] != '\0'))
        filling++;
    if (filling == NULL || filling->blank == NULL) {
        sql->failed = true;
    } else if (filling->sql != NULL) {
        pqbi_buffer_text(sql, filling->sql);
    } else if (filling->string != NULL) {
        pqbi_buffer_format(sql, "'%s'", filling->string);
    } else if (filling->array != NULL) {
        pqbi_buffer_text(sql, "'{");
        for (size_t i = 0; i < filling->array->count; i++)
            pqbi_buffer_format(sql, "%s%u", i > 0 ? "," : "", filling->array->oids[i]);
        pqbi_buffer_text(sql, "}'");
    } else {
        pqbi_buffer_format(sql, "'%" PRIu64 "'", filling->number);
    }
}

void pqbi_fill(pqbi_buffer *sql, const char *text, const pqbi_filling *fillings)
{
    for (const char *blank; (blank = strchr(text, '@')) != NULL;
         text = strchr(blank + 1, '@') + 1) {
        pqbi_buffer_append(sql, text, (size_t)(blank - text));
        fill_blank(sql, blank + 1, strcspn(blank + 1, "@"), fillings);
    }
    pqbi_buffer_text(sql, text);
}

const char *pqbi_template_named(const char *name)
{
    const pqbi_template *found = pqbi_templates;

    while (found->name != NULL && strcmp(found->name, name) != 0)
        found++;
    PQBI_ASSERT(found->name != NULL);
    return found->text;
}

void pqbi_write_table(pqbi_buffer *sql, const char *name, const char *name_sql)
{
    const char *const way = *name == '.'                   ? "in_schema"
                            : *name >= '0' && *name <= '9' ? "by_oid"
                                                           : "by_name";

    pqbi_fill(sql, pqbi_template_named(way), PQBI_FILL({"name", .sql = name_sql}));
}

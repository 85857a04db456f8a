#include "catalog/template.h"

#include "base/util/assertion.h"

#include <inttypes.h>
#include <string.h>

static void fill_blank(pqbi_buffer *sql, const char *blank, const pqbi_filling *filling)
{
    while (filling != NULL && filling->blank != NULL && strcmp(filling->blank, blank) != 0)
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

void pqbi_add_pieces(pqbi_buffer *sql, const pqbi_piece_of_sql *pieces,
                     const pqbi_filling *fillings)
{
    for (; pieces->text != NULL || pieces->blank != NULL; pieces++) {
        if (pieces->text != NULL)
            pqbi_buffer_text(sql, pieces->text);
        else
            fill_blank(sql, pieces->blank, fillings);
    }
}

void pqbi_add_template(pqbi_buffer *sql, const char *name, const pqbi_filling *fillings)
{
    const pqbi_template *found = pqbi_templates;

    while (found->name != NULL && strcmp(found->name, name) != 0)
        found++;
    PQBI_ASSERT(found->name != NULL);
    if (found->name != NULL)
        pqbi_add_pieces(sql, found->pieces, fillings);
    else
        sql->failed = true;
}

#include "catalog/template.h"

#include <inttypes.h>
#include <string.h>

static void fill_blank(pqbi_buffer *sql, const char *blank, const pqbi_filling *filling)
{
    for (; filling != NULL && filling->blank != NULL; filling++) {
        if (strcmp(filling->blank, blank) != 0)
            continue;
        if (filling->sql != NULL)
            pqbi_buffer_text(sql, filling->sql);
        else
            pqbi_buffer_format(sql, "'%" PRIu64 "'", filling->number);
        return;
    }
    sql->failed = true;
}

void pqbi_add_template(pqbi_buffer *sql, const pqbi_template *pieces, const pqbi_filling *fillings)
{
    for (; pieces->text != NULL || pieces->blank != NULL; pieces++) {
        if (pieces->text != NULL)
            pqbi_buffer_text(sql, pieces->text);
        else
            fill_blank(sql, pieces->blank, fillings);
    }
}

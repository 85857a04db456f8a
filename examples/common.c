#include "common.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

PGconn *connect_or_report(const char *dsn)
{
    const char *const keywords[] = {"dbname", NULL};
    const char *const values[] = {dsn, NULL};
    PGconn *pg = PQconnectdbParams(keywords, values, 1);

    if (PQstatus(pg) == CONNECTION_OK)
        return pg;
    fprintf(stderr, "cannot connect: %s", PQerrorMessage(pg));
    PQfinish(pg);
    return NULL;
}

bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *out)
{
    char *end = NULL;

    errno = 0;
    const long long value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || value < least || value > most)
        return false;
    *out = value;
    return true;
}

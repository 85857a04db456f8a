#include "catalog/names.h"

#include <string.h>

const char *pqbi_names_after(const char *name)
{
    return name + strlen(name) + 1;
}

size_t pqbi_names_find(const pqbi_names *names, const char *name)
{
    const char *at = names->bytes.bytes;
    size_t n = 0;

    for (; n < names->count && strcmp(at, name) != 0; n++)
        at = pqbi_names_after(at);
    return n;
}

size_t pqbi_names_add(pqbi_names *names, const char *name)
{
    const size_t place = pqbi_names_find(names, name);

    if (place == names->count) {
        pqbi_buffer_append(&names->bytes, name, strlen(name) + 1);
        names->count += !names->bytes.failed;
    }
    return place;
}

const char *pqbi_names_at(const pqbi_names *names, size_t n)
{
    const char *at = names->bytes.bytes;

    while (n-- > 0)
        at = pqbi_names_after(at);
    return at;
}

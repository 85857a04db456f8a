/* Which values are safe from the types that the server once inferred for a cached statement. */
#include "base/codec/binary.h"
#include "base/codec/digits.h"
#include "batch/array.h"
#include "core/session/cache.h"

#include <string.h>

enum { FIRST_USER_OID = 10000 };

/* As the server would write it, and too short to overflow a type of so many digits. */
static bool is_plain_integer(const char *text, size_t most_digits)
{
    const char *const digits = text + (text[0] == '-');
    uint64_t number = 0;
    const size_t length = pqbi_scan_unsigned(digits, PQBI_TERMINATED, &number);

    return digits[length] == '\0' && length > 0 && length <= most_digits &&
           (digits[0] != '0' || text[1] == '\0');
}

static bool is_only_stored(const pqbi_cached *entry, int n)
{
    return entry->reliance == PQBI_RELIES_ON_TARGETS ||
           (n < PQBI_MOST_STORED && (entry->stored >> n & 1U));
}

/*
 * The server casts a value of the old type to the new one, or refuses the statement. That shows
 * nowhere if the old type keeps the value as it was written, and every cast from it is exact.
 *
 * A value that meets a column can also have the column cast to its own type, as a NULL does in
 * COALESCE($1, price). So but for these few types, it must be one that is only stored.
 */
static bool reads_alike(const pqbi_cached *entry, int n, const char *value)
{
    const Oid type = entry->types[n];
    char uuid[PQBI_UUID_SIZE];

    switch (type) {
    case PQBI_OID_INT2:
        return value == NULL || is_plain_integer(value, 4);
    case PQBI_OID_INT4:
        return value == NULL || is_plain_integer(value, 9);
    case PQBI_OID_INT8:
        return value == NULL || is_plain_integer(value, 18);
    case PQBI_OID_BOOL:
        return value == NULL || strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
    case PQBI_OID_UUID:
        return value == NULL ||
               (pqbi_uuid_to_binary(value, strlen(value), uuid) && !strpbrk(value, "ABCDEF"));
    case PQBI_OID_TEXT:
    case PQBI_OID_VARCHAR:
        return is_only_stored(entry, n);
    default:
        /* A domain can refuse a NULL. */
        return is_only_stored(entry, n) && value == NULL && type != 0 && type < FIRST_USER_OID;
    }
}

bool pqbi_cached_reads_alike(const pqbi_cached *entry, const pqbi_request *request)
{
    for (int n = 0; n < entry->count; n++)
        if (request->types[n] == 0 && ((request->formats != NULL && request->formats[n]) ||
                                       !reads_alike(entry, n, request->values[n])))
            return false;
    return true;
}

/* The names of reasons.def, which are stored in one byte. */
#ifndef PQBI_UTIL_REASON_H
#define PQBI_UTIL_REASON_H

typedef enum {
#define REASON(name, sentence) name,
#include "base/util/reasons.def"
#undef REASON
    PQBI_WHY_NONE /* nothing stands in the way; never stored */
} pqbi_merge_reason;

#endif

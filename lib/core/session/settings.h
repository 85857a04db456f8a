/* A connection handle's options and counters. */
#ifndef PQBI_SESSION_SETTINGS_H
#define PQBI_SESSION_SETTINGS_H

#include "pqbatch.h"

enum {
    PQBI_OPTION_END = PQB_OPT_MERGE_SEQUENCES + 1,
    PQBI_COUNTER_END = PQB_COUNT_SEND_BUFFER_SET + 1
};

typedef struct pqbi_settings {
    int64_t option[PQBI_OPTION_END];
    int64_t counter[PQBI_COUNTER_END];
} pqbi_settings;

#endif
